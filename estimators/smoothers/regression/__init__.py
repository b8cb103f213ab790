"""The automatic regression: a penalised spline through the cells. See docs/regression.md."""

from estimators.smoothers.regression.method import AutoRegression

__all__ = ["AutoRegression"]
