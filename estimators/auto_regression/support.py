"""Where there is data to speak from.

The void about a point is a gap if it is too large to be chance: if a neighbourhood twice as wide
holds many observations, the void itself should have held some.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design, Frame, placed
from estimators.auto_regression.window import first_above, offset

NEAR, FAR = 0.02, 1.0
"""A point always has an estimate within NEAR spans of a cell, and never beyond FAR."""
CROWD = (24.0, 90.0)
"""For one input and for two, how many observations about a void make it a gap. More bridges wider
gaps; fewer leaves holes in sparse data."""
TIED = 4.0
"""The most that one value counts for there, so that the steps of a rounded input are no gaps."""
OVERHANG = 0.15
"""The curve ends at most this many spans past the first or last observation."""


@compiled
def locate(design: Design, frame: Frame, points: Floats) -> tuple[Floats, Floats]:
    """The points in the design's units, and the radius about each that takes in two cells.

    The radius is NaN in a gap and beyond the data.
    """
    inputs, count = design.x.shape
    limits = np.zeros((2, inputs))
    for axis in range(inputs):
        for cell in range(count):
            limits[0, axis] = min(limits[0, axis], design.extent[0, axis, cell] - OVERHANG)
            limits[1, axis] = max(limits[1, axis], design.extent[1, axis, cell] + OVERHANG)

    places, radius = np.empty_like(points), np.empty(len(points))
    for place in range(len(points)):
        known = True
        for axis in range(inputs):
            x = placed(points[place, axis], frame.median[axis], frame.span[axis])
            known &= limits[0, axis] <= x <= limits[1, axis] or design.period[axis] > 0
            places[place, axis] = x
        void, second = _nearest(design, places[place])
        if known and void > NEAR:
            known = void <= FAR and _held(design, places[place], 2 * void) < CROWD[inputs - 1]
        radius[place] = (second if count > 1 else 1.0) if known else math.nan
    return places, radius


@inner
def _nearest(design: Design, point: Floats) -> tuple[float, float]:
    """The distance from `point` to the nearest cell's edge, and to the second nearest centroid."""
    inputs, count = design.x.shape
    middle = first_above(design.extent[1, 0], point[0])
    void = first = second = math.inf
    for step in (1, -1):
        cell = middle if step > 0 else middle - 1
        while 0 <= cell < count:
            ahead = step * (design.extent[int(step < 0), 0, cell] - point[0])
            if ahead > second and not design.period[0]:
                break
            distance = 0.0
            for axis in range(inputs):
                apart = offset(design.x[axis, cell] - point[axis], design.period[axis])
                distance = max(distance, abs(apart))
            first, second = min(first, distance), min(second, max(first, distance))
            void = min(void, _outside(design, cell, point))
            cell += step
    return void, second


@inner
def _held(design: Design, point: Floats, radius: float) -> float:
    """How many observations are in the cells within `radius` of `point`."""
    held = 0.0
    for cell in range(len(design.weight)):
        if _outside(design, cell, point) <= radius:
            count = design.weight[cell] / design.unit[cell]
            for axis in range(len(point)):
                if design.extent[0, axis, cell] == design.extent[1, axis, cell]:
                    count = min(count, TIED)
            held += count
    return held


@inner
def _outside(design: Design, cell: int, point: Floats) -> float:
    """How far `point` lies outside a cell's extent."""
    distance = 0.0
    for axis in range(len(point)):
        low, high = design.extent[0, axis, cell], design.extent[1, axis, cell]
        apart = offset(point[axis] - (low + high) / 2, design.period[axis])
        distance = max(distance, abs(apart) - (high - low) / 2)
    return distance
