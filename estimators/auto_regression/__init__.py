"""The automatic regression: local polynomials from cells. See docs/regression.md."""

from estimators.auto_regression.method import AutoRegression

__all__ = ["AutoRegression"]
