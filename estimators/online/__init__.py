"""Kong and Xia's estimators: running kernel sums at fixed points, and a small solve at each."""

from estimators.online.sums import SumsAtPoints

__all__ = ["SumsAtPoints"]
