"""Quantile curves from the cells' histograms. See docs/quantiles.md."""

from estimators.smoothers.quantiles.method import QuantileCurves

__all__ = ["QuantileCurves"]
