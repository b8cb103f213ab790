"""From the list of cells to a table of shares, and the strips along each of its sides."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.cells import FOLDS, Cells, strip_count
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.search import select

DUST = 1e-6
"""A few values are one if they are this close for their size, as a number and its float32 form are,
and a thousand times closer to each other than to the rest."""


class Margin(NamedTuple):
    """Each strip's extent along one input, and the sums of its rows' shares and their squares."""

    low: Floats
    high: Floats
    weight: Floats
    weight2: Floats

    def part(self, shares: Floats) -> "Margin":
        """So much of each strip's weight, without the strips that are left with none."""
        kept = shares.nonzero()[0]
        weight, weight2 = self.weight * shares, self.weight2 * shares
        return Margin(self.low[kept], self.high[kept], weight[kept], weight2[kept])


def tabulate(cells: Cells) -> tuple[Floats, list[Margin]]:
    """Each cell's share in each fold, (folds, strips of each input...), and each input's strips."""
    total = cells.weight.sum()
    weight, weight2 = cells.weight / total, cells.weight2 / total / total
    margins, places = [], []
    for axis in range(cells.low.shape[1]):
        low, high, mean, *sums, place = _margin(cells, axis, weight, weight2)
        _reopen(low, high, mean, sums[0])
        margins.append(Margin(low, high, *sums))
        places.append(place)
    shape = [len(strips.low) for strips in margins]
    place = places[0] if len(places) == 1 else places[0] * shape[1] + places[1]
    table = _gather(cells.fold_weight, place, math.prod(shape), total)
    return table.reshape(-1, *shape), margins


@borrowing
def touch(low: Floats, high: Floats, k: int) -> bool:
    """Whether strip k and the next have no gap between them, because one strip was cut in two."""
    return low[k + 1] - high[k] <= max(1e-9 * (high[k + 1] - low[k]), 3e-16 * abs(high[k]))


@compiled
def _reopen(low: Floats, high: Floats, mean: Floats, weight: Floats) -> None:
    """Give touching strips the gap that rounded values have elsewhere.

    A cut falls on a value, and so half a step from where that value's interval ends. The strips'
    means show on which side. Where values are not rounded, no gap recurs, and nothing changes.
    """
    gaps, count = np.empty(len(low)), 0
    for k in range(len(low) - 1):
        gaps[count] = low[k + 1] - high[k]
        count += not touch(low, high, k)
    step = select(gaps[:count], count // 4) if 0 < count < len(low) - 1 else 0.0
    steps = 0
    for k in range(count):
        steps += abs(gaps[k] - step) < 0.01 * step
    for k in range(len(low) - 1 if steps > max(count // 8, 3) else 0):
        if touch(low, high, k) and high[k + 1] - low[k] > 0.99 * step:
            middle = mean[k] + (mean[k + 1] - mean[k]) * (weight[k] / (weight[k] + weight[k + 1]))
            middle = min(max(middle, high[k] - step / 2), high[k] + step / 2)
            high[k] = min(max(middle - step / 2, mean[k], low[k]), high[k])
            low[k + 1] = max(min(middle + step / 2, mean[k + 1], high[k + 1]), low[k + 1])


@compiled
def _margin(cells: Cells, axis: int, weight: Floats, weight2: Floats) -> tuple:
    """One input's strips: their ends, means, weights and squares. Then the strip of each cell."""
    slot, low, high, mean = cells.slot, cells.low, cells.high, cells.mean
    slots = strip_count(slot, axis)
    example = np.full(slots, -1)
    for cell in range(len(slot)):
        example[slot[cell, axis]] = cell
    lows, highs, used, count = np.empty(slots), np.empty(slots), np.empty(slots, np.int64), 0
    for k in range(slots):
        if example[k] >= 0:
            lows[count], highs[count] = low[example[k], axis], high[example[k], axis]
            used[count], count = k, count + 1

    strip_of, first, size, before = np.empty(slots, np.int64), 0, 0, math.inf
    while first < count:
        last, start, end = first, lows[first], highs[first]
        for k in range(first, min(first + 8, count)):
            width = highs[k] - start
            if width > DUST * abs(start):
                break
            apart = min(before, lows[k + 1] - highs[k] if k < count - 1 else math.inf)
            if 1000 * width <= (apart if apart < math.inf else DUST**2 * abs(start)):
                last, end = k, start
        for k in range(first, last + 1):
            strip_of[used[k]] = size
        before = lows[last + 1] - highs[last] if last < count - 1 else math.inf
        lows[size], highs[size] = start, end
        first, size = last + 1, size + 1

    place = np.empty(len(slot), np.int64)
    means, shares, squares = np.zeros(size), np.zeros(size), np.zeros(size)
    for cell in range(len(slot)):
        place[cell] = k = strip_of[slot[cell, axis]]
        means[k] += weight[cell] * (mean[cell, axis] - lows[k])
        shares[k] += weight[cell]
        squares[k] += weight2[cell]
    for k in range(size):
        means[k] = min(lows[k] + means[k] / shares[k], highs[k])
    return lows[:size], highs[:size], means, shares, squares, place


@compiled
def _gather(fold_weight: Floats, place: Integers, size: int, total: float) -> Floats:
    table = np.zeros((FOLDS, size))
    for cell in range(len(place)):
        for fold in range(FOLDS):
            table[fold, place[cell]] += fold_weight[cell, fold] / total
    return table
