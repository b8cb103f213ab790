"""The automatic regression: a penalised spline through the cells. See docs/regression.md."""

from estimators.auto_regression.method import AutoRegression

__all__ = ["AutoRegression"]
