"""The distribution of y within each cell, for quantile curves. See docs/quantiles.md."""
