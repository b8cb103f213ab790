"""The one policy on absurd values, for every method. See docs/automatic.md."""

from estimators.screen.screen import Passed, Screen, most_bytes

__all__ = ["Passed", "Screen", "most_bytes"]
