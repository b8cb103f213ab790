"""The cells as the smoothers read them."""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells.fields import FOLDS, MEAN, WEIGHT, WEIGHT2, fold_at, scatter_at
from estimators.cells.layout import END, LOW, StoreArrays
from estimators.cells.strips import next_float
from estimators.numerics.compiling import compiled, inlined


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
    slot: Integers
    """(m, inputs): which strip of each input the cell lies in."""
    fold_weight: Floats
    """(m, FOLDS): the weight of each fold, a fold being every FOLDS-th run of rows."""
    fold_sum: Floats
    """(m, FOLDS, len(z) - inputs): each fold's sum of w (value - mean), for covariates and y."""


# With no fused multiply-add, the fold sums of a cell of one row come out exactly 0.
@compiled
def unpack(store: StoreArrays, inputs: int) -> tuple:
    """The arrays of `Cells`. Loops run over the cells innermost, since all else is short."""
    strips0, strips1, table, origin, _ = store
    others, columns, size = len(origin), table.shape[1], table.shape[2]
    values, fields = inputs + others, table.reshape((len(table) * columns, size))
    cells, count = np.empty(len(fields), np.uint32), 0
    for cell in range(len(fields)):
        cells[count] = cell
        count += fields[cell, WEIGHT] > 0
    weight, weight2 = np.empty(count), np.empty(count)
    for cell in range(count):
        weight[cell], weight2[cell] = fields[cells[cell], WEIGHT], fields[cells[cell], WEIGHT2]

    mean, slot = np.empty((count, values)), np.empty((count, inputs), np.int64)
    low, high = np.empty((count, inputs)), np.empty((count, inputs))
    across = np.uint32(columns)
    for a in range(inputs):
        strips = strips1 if a else strips0
        for cell in range(count):
            slot[cell, a] = k = cells[cell] % across if a else cells[cell] // across
            low[cell, a], high[cell, a] = strips[LOW, k], next_float(strips[END, k], -1)
            ahead = max(fields[cells[cell], MEAN + a], 0.0)
            mean[cell, a] = min(low[cell, a] + ahead, high[cell, a])
    for a in range(others):
        for cell in range(count):
            mean[cell, inputs + a] = origin[a] + fields[cells[cell], MEAN + inputs + a]

    scatter = np.empty((count, values, values))
    for a in range(values):
        for b in range(a + 1):
            place, least = scatter_at(values, a, b), 0.0 if a == b else -np.inf
            for cell in range(count):
                scatter[cell, a, b] = scatter[cell, b, a] = max(fields[cells[cell], place], least)

    # The last fold is what the others leave of the whole.
    fold_weight, fold_sum = np.empty((count, FOLDS)), np.empty((count, FOLDS, others))
    for cell in range(count):
        rest = weight[cell]
        for fold in range(FOLDS - 1):
            fold_weight[cell, fold] = fields[cells[cell], np.uint64(fold_at(inputs, values, fold))]
            rest -= fold_weight[cell, fold]
        fold_weight[cell, FOLDS - 1] = rest if rest > 1e-12 * weight[cell] else 0.0
    for a in range(others):
        for cell in range(count):
            rest, centre = 0.0, fields[cells[cell], MEAN + inputs + a]
            for fold in range(FOLDS - 1):
                total = fields[cells[cell], np.uint64(fold_at(inputs, values, fold) + 1 + a)]
                fold_sum[cell, fold, a] = total - fold_weight[cell, fold] * centre
                rest -= fold_sum[cell, fold, a]
            fold_sum[cell, FOLDS - 1, a] = rest
    return weight, weight2, mean, scatter, low, high, slot, fold_weight, fold_sum


@inlined
def strip_count(slot: Integers, axis: int) -> int:
    """One more than the highest `Cells.slot` of an input. Some strips may hold nothing."""
    count = 0
    for cell in range(len(slot)):
        count = max(count, slot[cell, axis] + 1)
    return count
