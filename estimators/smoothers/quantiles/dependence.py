"""What serial correlation multiplies the variance of a quantile by.

Each fold knows the weight of its rows that lay above their cell's pivot. Over a few neighbouring
cells, as under a bandwidth, folds disagree about that more than chance allows only if rows that
came together are alike.
"""

import numpy as np

from estimators.arrays import Floats
from estimators.cells import FOLDS, Cells
from estimators.cells.histograms.record import ABOVE
from estimators.numerics.compiling import compiled
from estimators.numerics.vectors import sum_of
from estimators.smoothers.regression.dependence import correlation_of

GROUPS = 8
"""Of neighbouring cells. More give a steadier figure, and see less of the correlation."""


@compiled
def dependence_of(cells: Cells, records: Floats) -> float:
    """At least 1."""
    weight, count, ratios, groups = cells.weight, len(records), 0.0, 0.0
    unit = sum_of(cells.weight2) / sum_of(weight)
    for group in range(GROUPS):
        misses, variance = np.zeros(FOLDS), 0.0
        for cell in range(group * count // GROUPS, (group + 1) * count // GROUPS):
            above = min(sum_of(records[cell, ABOVE : ABOVE + FOLDS]) / weight[cell], 1.0)
            for fold in range(FOLDS):
                share = cells.fold_weight[cell, fold] / weight[cell]
                misses[fold] += (records[cell, ABOVE + fold] - above * share * weight[cell]) / unit
                rows = cells.weight2[cell] / unit / unit
                variance += above * (1 - above) * rows * share * (1 - share)
        # A group with a row or two to compare says little.
        worth = max(variance, 0.0) / max(variance, 1.0)
        for fold in range(FOLDS):
            ratios += misses[fold] ** 2 / max(variance, 1.0)
        groups += worth
    return correlation_of(ratios / groups - 1, groups * (FOLDS - 1)) if groups > 1 else 1.0
