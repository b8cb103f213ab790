"""Moving cells from one input's old strips to its new ones."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.cells.layout import END, FOLDS, LIGHTEST, LOW, MEAN, WEIGHT, WEIGHT2
from estimators.cells.search import locate
from estimators.numerics.compiling import borrowing, fused

SPREAD = 2.5
"""A cell that must be divided is spread over its strip, but no further than this many of its
standard deviations from its mean. That bounds how far its own slope is extrapolated."""


@fused
def pour(table: Floats, old: Floats, new: Floats, axis: int, values: int, into: Floats) -> None:
    """Add the cells of `table`, on the `old` strips of input `axis`, to `into`, on the `new`.

    A cell inside one new strip moves exactly. One that straddles several is divided along its own
    regression line, which keeps every mean, and the spread of y about that line.
    """
    size = table.shape[2]
    scatter = MEAN + values
    folds = scatter + values * (values + 1) // 2
    first = np.empty(old.shape[1], np.int64)
    locate(new[LOW], old[LOW], first)
    part, slope = np.empty(size), np.empty(values)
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
                squares = table[i, j, scatter + _pair(axis, axis)]
                reach = SPREAD * math.sqrt(max(squares, 0.0) / weight)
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
                for k in range(size):
                    part[k] = table[i, j, k]
                if start > low or stop < high:
                    for a in range(values):
                        slope[a] = part[scatter + _pair(a, axis)] / squares
                    share, shift = _portion(low - mean, high - mean, start - mean, stop - mean)
                    lost = max(squares - weight * (stop - start) ** 2 / 12, 0.0)
                    _narrow(part, slope, shift, lost, share, folds)
                part[MEAN + axis] += origin - new[LOW, strip]
                if part[WEIGHT] >= LIGHTEST:
                    _join(into, i if axis else strip, strip if axis else j, part, values)
                if not stop < high:
                    break
                start = stop
                strip += 1


@borrowing
def _pair(a: int, b: int) -> int:
    """Where entry (a, b) of a symmetric matrix lies in its lower triangle."""
    return max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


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
    cell: Floats, slope: Floats, shift: float, lost: float, share: float, folds: int
) -> None:
    """Make a cell a `share` of itself, `shift` along its line and with `lost` less scatter."""
    values = len(slope)
    for a in range(values):
        cell[MEAN + a] += slope[a] * shift
        for b in range(a + 1):
            cell[MEAN + values + _pair(a, b)] -= (lost * slope[a]) * slope[b]
    fold_size = (len(cell) - folds) // (FOLDS - 1)
    for fold in range(folds, len(cell), fold_size):
        for a in range(1, fold_size):
            cell[fold + a] += cell[fold] * (slope[values - fold_size + a] * shift)
    cell[WEIGHT] *= share
    cell[WEIGHT2] *= share
    for k in range(MEAN + values, len(cell)):
        cell[k] *= share


@borrowing
def _join(table: Floats, i: int, j: int, part: Floats, values: int) -> None:
    """Chan's rule for the mean and scatter of a union. Overwrites the mean of `part`."""
    before = table[i, j, WEIGHT]
    if before == 0:
        for k in range(len(part)):
            table[i, j, k] = part[k]
        return
    share = part[WEIGHT] / (before + part[WEIGHT])
    table[i, j, WEIGHT] += part[WEIGHT]
    table[i, j, WEIGHT2] += part[WEIGHT2]
    for k in range(MEAN + values, len(part)):
        table[i, j, k] += part[k]
    for a in range(values):
        part[MEAN + a] -= table[i, j, MEAN + a]
        table[i, j, MEAN + a] += share * part[MEAN + a]
        for b in range(a + 1):
            between = before * share * part[MEAN + a] * part[MEAN + b]
            table[i, j, MEAN + values + _pair(a, b)] += between
