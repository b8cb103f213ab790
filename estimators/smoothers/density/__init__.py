"""The density that needs no settings, for one or two inputs. See docs/density.md."""

from estimators.smoothers.density.method import AutoDensity

__all__ = ["AutoDensity"]
