"""The density that needs no settings, for one or two inputs. See docs/density.md."""

from estimators.auto_density.method import AutoDensity

__all__ = ["AutoDensity"]
