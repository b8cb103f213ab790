"""Where there is data to speak from.

The void about a point is a gap if it is too large to be chance: if a neighbourhood twice as wide
holds many observations, the void itself should have held some.
"""

import math

import numpy as np

from estimators.arrays import Booleans, Floats
from estimators.numerics.compiling import borrowing, compiled
from estimators.smoothers.regression.design import Design

NEAR = 0.02
"""A point always has an estimate within this many spans of a cell."""
CROWD = (24.0, 90.0)
"""For one input and for two, how many observations about a void make it a gap. More bridges wider
gaps; fewer leaves holes in sparse data."""
TIED = 4.0
"""The most that one value counts for there, so that the steps of a rounded input are no gaps."""
OVERHANG = 0.15
"""The curve ends at most this many spans past the first or last observation."""


def unsupported(design: Design, points: Floats) -> Booleans:
    """Which of some (n, inputs) points are in a gap or beyond the data. Quickest if sorted."""
    places = design.placed(points)
    return _unsupported(design.extent, design.weight, design.unit, design.period, places)


@compiled
def _unsupported(
    extent: Floats, weight: Floats, unit: Floats, period: Floats, places: Floats
) -> Booleans:
    inputs, count = extent.shape[1:]
    blank, middle = np.zeros(places.shape[1], np.bool_), 0
    for axis in range(inputs):
        low, high = math.inf, -math.inf
        for cell in range(count):
            low, high = min(low, extent[0, axis, cell]), max(high, extent[1, axis, cell])
        for point in range(0 if period[axis] else len(blank)):
            blank[point] |= not low - OVERHANG <= places[axis, point] <= high + OVERHANG

    for point in range(len(blank)):
        while middle > 0 and extent[1, 0, middle - 1] >= places[0, point]:
            middle -= 1
        while middle < count and extent[1, 0, middle] < places[0, point]:
            middle += 1
        # Walk out both ways along the first input: once for the nearest cell, once for the crowd.
        void, held = math.inf, 0.0
        for counting in range(0 if blank[point] else 2):
            for side in range(2):
                cell, step = middle - side, 1 - 2 * side
                while 0 <= cell < count and void > NEAR and held < CROWD[inputs - 1]:
                    ahead = step * (extent[side, 0, cell] - places[0, point])
                    if ahead > (1 + counting) * void and not period[0]:
                        break
                    distance, tied = _outside(extent, period, cell, places, point)
                    void = min(void, distance)
                    if counting and distance <= 2 * void:
                        held += min(weight[cell] / unit[cell], TIED if tied else math.inf)
                    cell += step
        blank[point] |= held >= CROWD[inputs - 1]
    return blank


@borrowing
def _outside(
    extent: Floats, period: Floats, cell: int, places: Floats, point: int
) -> tuple[float, bool]:
    """How far a point lies outside a cell, and whether the cell is one value of some input."""
    distance, tied = 0.0, False
    for axis in range(len(period)):
        low, high = extent[0, axis, cell], extent[1, axis, cell]
        apart = places[axis, point] - (low + high) / 2
        if period[axis]:
            apart -= period[axis] * np.rint(apart / period[axis])
        distance, tied = max(distance, abs(apart) - (high - low) / 2), tied or low == high
    return distance, tied
