"""The cells as the smoothers read them."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.cells.layout import END, FOLDS, LOW, MEAN, WEIGHT, WEIGHT2
from estimators.cells.strips import next_float


class Cells(NamedTuple):
    """The m cells that hold anything, in order, with z = (inputs, covariates, y). Read-only."""

    weight: Floats
    """(m,): the sum of the rows' weights w."""
    weight2: Floats
    """(m,): the sum of w^2. A divided cell may hold a fraction of a row."""
    mean: Floats
    """(m, len(z))."""
    scatter: Floats
    """(m, len(z), len(z)): the sum of w (z - mean)(z - mean)^T."""
    low: Floats
    """(m, inputs): with `high`, the closed extent of the cell's strips. Equal for one value."""
    high: Floats
    slot: NDArray[np.int64]
    """(m, inputs): which strip of each input the cell lies in."""
    fold_weight: Floats
    """(m, FOLDS): the weight of each fold, a fold being every FOLDS-th block of rows."""
    fold_sum: Floats
    """(m, FOLDS, len(z) - inputs): each fold's sum of w (value - mean), for covariates and y."""
    set_aside: int
    """How many absurd rows are left out."""


@njit(cache=True, error_model="numpy")
def unpack(table: Floats, strips0: Floats, strips1: Floats, origin: Floats, inputs: int) -> tuple:
    """The arrays of `Cells`."""
    others = len(origin)
    values = inputs + others
    count = 0
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            count += table[i, j, WEIGHT] > 0
    weight, weight2 = np.empty(count), np.empty(count)
    mean, scatter = np.empty((count, values)), np.empty((count, values, values))
    low, high = np.empty((count, inputs)), np.empty((count, inputs))
    slot = np.empty((count, inputs), np.int64)
    fold_weight, fold_sum = np.empty((count, FOLDS)), np.empty((count, FOLDS, others))

    cell = 0
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            if not table[i, j, WEIGHT] > 0:
                continue
            weight[cell], weight2[cell] = table[i, j, WEIGHT], table[i, j, WEIGHT2]
            slot[cell, 0], low[cell, 0], high[cell, 0] = i, strips0[LOW, i], strips0[END, i]
            if inputs == 2:
                slot[cell, 1], low[cell, 1], high[cell, 1] = j, strips1[LOW, j], strips1[END, j]
            for a in range(inputs):
                high[cell, a] = next_float(high[cell, a], -1)
                mean[cell, a] = min(low[cell, a] + max(table[i, j, MEAN + a], 0.0), high[cell, a])
            for a in range(others):
                mean[cell, inputs + a] = origin[a] + table[i, j, MEAN + inputs + a]

            place = MEAN + values
            for a in range(values):
                for b in range(a + 1):
                    scatter[cell, a, b] = scatter[cell, b, a] = table[i, j, place]
                    place += 1
                scatter[cell, a, a] = max(scatter[cell, a, a], 0.0)

            # The last fold is what the others leave of the whole.
            rest = weight[cell]
            for a in range(others):
                fold_sum[cell, FOLDS - 1, a] = 0.0
            for fold in range(FOLDS - 1):
                fold_weight[cell, fold] = table[i, j, place]
                rest -= table[i, j, place]
                for a in range(others):
                    expected = table[i, j, place] * table[i, j, MEAN + inputs + a]
                    fold_sum[cell, fold, a] = table[i, j, place + 1 + a] - expected
                    fold_sum[cell, FOLDS - 1, a] -= fold_sum[cell, fold, a]
                place += 1 + others
            fold_weight[cell, FOLDS - 1] = rest if rest > 1e-12 * weight[cell] else 0.0
            cell += 1
    return weight, weight2, mean, scatter, low, high, slot, fold_weight, fold_sum
