"""Moving cells from one input's old strips to its new ones."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.cells.fields import FOLDS, MEAN, WEIGHT, WEIGHT2, fold_at, scatter_at
from estimators.cells.layout import END, LIGHTEST, LOW
from estimators.numerics.compiling import borrowing, fused
from estimators.numerics.search import locate
from estimators.numerics.vectors import copy_into

SOURCE, TARGET, SHARE, SHIFT = range(4)
"""A move: from and to which cell of the flattened tables, how much, and how far along the input."""
CELL_REACH = 2.5
"""A cell that must be divided is spread over its strip, but no further than this many of its
standard deviations from its mean. That bounds how far its own slope is extrapolated."""


@fused
def pour(table: Floats, old: Floats, new: Floats, axis: int, sizes: tuple, into: Floats) -> Floats:
    """Add the cells of `table`, on the `old` strips of input `axis`, to `into`, on the `new`.

    A cell inside one new strip moves exactly. One that straddles several is divided along its own
    regression line, which keeps every mean, and the spread of y about that line. Returns the moves.
    """
    inputs, values = sizes
    first = np.empty(old.shape[1], np.int64)
    locate(new[LOW], old[LOW], first)
    part, slope = np.empty(table.shape[2]), np.empty(values)
    moves, moved = np.empty(((old.shape[1] + new.shape[1]) * table.shape[1 - axis], 4)), 0
    for i in range(table.shape[0]):
        for j in range(table.shape[1]):
            weight = table[i, j, WEIGHT]
            if weight == 0:
                continue
            source = j if axis else i
            strip, origin = first[source], old[LOW, source]
            width = old[END, source] - origin
            last = new.shape[1] - 1
            low = high = mean = squares = 0.0
            if strip < last and new[LOW, strip + 1] < old[END, source]:
                mean = min(max(table[i, j, MEAN + axis], 0.0), width)
                squares = table[i, j, scatter_at(values, axis, axis)]
                reach = CELL_REACH * math.sqrt(max(squares, 0.0) / weight)
                low, high = max(mean - reach, 0.0), min(mean + reach, width)
                if not low < mean < high:
                    low = high = mean
                while strip < last and new[LOW, strip + 1] - origin <= low:
                    if new[LOW, strip + 1] >= old[END, source]:
                        break
                    strip += 1

            start = low
            while True:
                stop = high if strip == last else min(high, new[LOW, strip + 1] - origin)
                copy_into(part, table[i, j])
                share, shift = 1.0, 0.0
                if start > low or stop < high:
                    for a in range(values):
                        slope[a] = part[scatter_at(values, max(a, axis), min(a, axis))] / squares
                    share, shift = _portion(low - mean, high - mean, start - mean, stop - mean)
                    lost = max(squares - weight * (stop - start) ** 2 / 12, 0.0)
                    _narrow(part, slope, shift, lost, share, inputs)
                part[MEAN + axis] += origin - new[LOW, strip]
                if part[WEIGHT] >= LIGHTEST:
                    row, column = (i, strip) if axis else (strip, j)
                    _join(into, row, column, part, values)
                    moves[moved, SOURCE] = i * table.shape[1] + j
                    moves[moved, TARGET] = row * into.shape[1] + column
                    moves[moved, SHARE], moves[moved, SHIFT] = share, shift
                    moved += 1
                if not stop < high:
                    break
                start = stop
                strip += 1
    return moves[:moved]


@borrowing
def _portion(low: float, high: float, start: float, stop: float) -> tuple[float, float]:
    """The share and the mean from `start` to `stop`, of a cell from `low` to `high` with mean 0.

    The cell is taken as uniform on each side of its mean, which is enough to keep that mean.
    """
    middle = min(max(0.0, start), stop)
    left = (middle - start) / -low * (high / (high - low))
    right = (stop - middle) / high * (-low / (high - low))
    return left + right, (left * (start + middle) + right * (middle + stop)) / (2 * (left + right))


@borrowing
def _narrow(
    cell: Floats, slope: Floats, shift: float, lost: float, share: float, inputs: int
) -> None:
    """Make a cell a `share` of itself, `shift` along its line and with `lost` less scatter."""
    values = len(slope)
    for a in range(values):
        cell[MEAN + a] += slope[a] * shift
        for b in range(a + 1):
            cell[scatter_at(values, a, b)] -= (lost * slope[a]) * slope[b]
    for fold in range(FOLDS - 1):
        place = fold_at(inputs, values, fold)
        for a in range(values - inputs):
            cell[place + 1 + a] += cell[place] * (slope[inputs + a] * shift)
    cell[WEIGHT] *= share
    cell[WEIGHT2] *= share
    for k in range(scatter_at(values, 0, 0), len(cell)):
        cell[k] *= share


@borrowing
def _join(table: Floats, i: int, j: int, part: Floats, values: int) -> None:
    """Chan's rule for the mean and scatter of a union. Overwrites the mean of `part`."""
    before = table[i, j, WEIGHT]
    if before == 0:
        copy_into(table[i, j], part)
        return
    share = part[WEIGHT] / (before + part[WEIGHT])
    table[i, j, WEIGHT] += part[WEIGHT]
    table[i, j, WEIGHT2] += part[WEIGHT2]
    for k in range(scatter_at(values, 0, 0), len(part)):
        table[i, j, k] += part[k]
    for a in range(values):
        part[MEAN + a] -= table[i, j, MEAN + a]
        table[i, j, MEAN + a] += share * part[MEAN + a]
        for b in range(a + 1):
            between = before * share * part[MEAN + a] * part[MEAN + b]
            table[i, j, scatter_at(values, a, b)] += between
