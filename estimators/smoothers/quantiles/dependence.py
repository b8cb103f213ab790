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
from estimators.smoothers.regression.dependence import correlation_of

GROUPS = 8
"""Of neighbouring cells. More give a steadier figure, and see less of the correlation."""


@compiled
def dependence_of(cells: Cells, records: Floats) -> float:
    """At least 1."""
    squares = expected = freedom = 0.0
    misses, count = np.empty(FOLDS), len(records)
    for group in range(GROUPS):
        misses[:], variance = 0.0, 0.0
        for cell in range(group * count // GROUPS, (group + 1) * count // GROUPS):
            weight, above = cells.weight[cell], 0.0
            for fold in range(FOLDS):
                above += records[cell, ABOVE + fold] / weight
            for fold in range(FOLDS):
                share = cells.fold_weight[cell, fold] / weight
                misses[fold] += records[cell, ABOVE + fold] - above * share * weight
                variance += above * (1 - above) * cells.weight2[cell] * share * (1 - share)
        # A group that holds few rows, or few folds, says little.
        worth = (
            min(
                variance
                / (cells.weight2[group * count // GROUPS] / cells.weight[group * count // GROUPS])
                ** 2,
                1.0,
            )
            if variance > 0
            else 0.0
        )
        for fold in range(FOLDS if worth else 0):
            squares += worth * misses[fold] ** 2 / variance
        expected, freedom = expected + worth, freedom + worth * (FOLDS - 1)
    return correlation_of(squares / expected - 1, freedom) if expected else 1.0
