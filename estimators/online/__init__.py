"""Kong and Xia's estimators: running kernel sums at fixed points, and a small solve at each.

`recursion.py` gives each row its bandwidth and weight, `direct.py` or `series.py` adds it to the
sums, and `fit.py` solves them. See docs/methods.md.
"""

from estimators.online.sums import SumsAtPoints

__all__ = ["SumsAtPoints"]
