"""From the list of cells to a table of shares, and the strips along each of its sides."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.cells import FOLDS, Cells
from estimators.compiling import compiled

DUST = 1e-15
"""Single values this close, for their size, are one value: 0.1 + 0.2 is 0.3."""


class Strips(NamedTuple):
    """Each strip's extent and its share of the weight, along one input."""

    low: Floats
    high: Floats
    weight: Floats


def tabulate(cells: Cells) -> tuple[Floats, list[Strips]]:
    """Each cell's share in each fold, (folds, strips of each input...), and each input's strips."""
    total = cells.weight.sum()
    margins, places = [], []
    for axis in range(cells.low.shape[1]):
        *strips, place = _margin(cells.slot, cells.low, cells.high, cells.weight / total, axis)
        margins.append(Strips(*strips))
        places.append(place)
    shape = [len(strips.low) for strips in margins]
    place = places[0] if len(places) == 1 else places[0] * shape[1] + places[1]
    return _gather(cells.fold_weight, place, math.prod(shape), total).reshape(-1, *shape), margins


@compiled
def _margin(
    slot: NDArray[np.int64], low: Floats, high: Floats, weight: Floats, axis: int
) -> tuple[Floats, Floats, Floats, NDArray[np.int64]]:
    """The strips of one input that hold anything, and which of them each cell is in."""
    slots = 0
    for cell in range(len(slot)):
        slots = max(slots, slot[cell, axis] + 1)
    example = np.full(slots, -1)
    for cell in range(len(slot)):
        example[slot[cell, axis]] = cell

    lows, highs, strip_of, count = np.empty(slots), np.empty(slots), np.empty(slots, np.int64), 0
    for k in range(slots):
        if example[k] >= 0:
            start, end = low[example[k], axis], high[example[k], axis]
            if not (count and end - lows[count - 1] <= DUST * abs(end)):
                lows[count], highs[count] = start, start if end - start <= DUST * abs(end) else end
                count += 1
            strip_of[k] = count - 1

    place, shares = np.empty(len(slot), np.int64), np.zeros(count)
    for cell in range(len(slot)):
        place[cell] = strip_of[slot[cell, axis]]
        shares[place[cell]] += weight[cell]
    return lows[:count], highs[:count], shares, place


@compiled
def _gather(fold_weight: Floats, place: NDArray[np.int64], size: int, total: float) -> Floats:
    table = np.zeros((FOLDS, size))
    for cell in range(len(place)):
        for fold in range(FOLDS):
            table[fold, place[cell]] += fold_weight[cell, fold] / total
    return table
