"""Where there is data to speak from.

The void about a point is a gap if it is too large to be chance: if a neighbourhood twice as wide
holds many observations, the void itself should have held some.
"""

import math

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.auto_regression.design import Design, Frame, placed
from estimators.auto_regression.window import first_above, index, offset, reached
from estimators.compiling import compiled, inlined, section
from estimators.lanes import (
    LANES,
    LaneArray,
    Lanes,
    Mask,
    as_lanes,
    counting,
    every,
    least_of,
    load,
    some,
    store,
    where,
)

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
def unsupported(design: Design, frame: Frame, points: Floats) -> NDArray[np.bool_]:
    """Which points are in a gap or beyond the data."""
    _, radius = locate(design, frame, points)
    blank = np.empty(len(points), np.bool_)
    for place in range(len(points)):
        blank[place] = math.isnan(radius[place])
    return blank


@section
def locate(design: Design, frame: Frame, points: Floats) -> tuple[Floats, Floats]:
    """The points in the design's units, (inputs, points), and the radius about each that takes in
    two cells. The radius is NaN in a gap and beyond the data.
    """
    inputs, count = design.x.shape
    limits = np.empty((2, inputs))
    for axis in range(inputs):
        limits[0, axis], limits[1, axis] = -math.inf, math.inf
        if not design.period[axis]:
            lowest = highest = every(0.0)
            for cell in range(0, count, LANES):
                lowest = min(lowest, load(design.extent[0, axis], cell))
                highest = max(highest, load(design.extent[1, axis], cell))
            limits[0, axis] = least_of(lowest) - OVERHANG
            limits[1, axis] = OVERHANG - least_of(0.0 - highest)

    places, radius = np.empty((inputs, len(points))), np.empty(len(points))
    point = as_lanes(np.empty((inputs, LANES)))
    for place in range(0, len(points), LANES):
        known = counting(place) < len(points)
        for axis in range(inputs):
            point[axis] = x = placed(
                load(points[:, axis], place), frame.median[axis], frame.span[axis]
            )
            known &= (x >= limits[0, axis]) & (x <= limits[1, axis])
            store(places[axis], place, x)
        void, second = _nearest(design, point, known)
        known &= void <= FAR
        apart = known & (void > NEAR)
        if some(apart):
            held = _held(design, point, where(apart, 2.0 * void, -1.0))
            known &= held < CROWD[inputs - 1]
        store(radius, place, where(known, second if count > 1 else every(1.0), math.nan))
    return places, radius


@inlined
def _nearest(design: Design, point: LaneArray, wanted: Mask) -> tuple[Lanes, Lanes]:
    """The distance from `point` to the nearest cell's edge, and to the second nearest centroid."""
    inputs, count = design.x.shape
    middle = first_above(design.extent[1, 0], point[0][0])
    void = first = second = every(math.inf)
    for side in range(2):
        cell, step = middle - side, 1 - 2 * side
        while 0 <= cell < count:
            ahead = step * (design.extent[side, 0, index(cell)] - point[0])
            if not (some(wanted & (ahead <= second)) or design.period[0]):
                break
            distance = every(0.0)
            for axis in range(inputs):
                apart = offset(design.x[axis, index(cell)] - point[axis], design.period[axis])
                distance = max(distance, abs(apart))
            first, second = min(first, distance), min(second, max(first, distance))
            void = min(void, _outside(design, index(cell), point))
            cell += step
    return void, second


@inlined
def _held(design: Design, point: LaneArray, radius: Lanes) -> Lanes:
    """How many observations are in the cells within `radius` of `point`."""
    held = every(0.0)
    start, stop = reached(design, where(radius < 0.0, math.nan, point[0]), radius)
    for cell in range(start, stop):
        within = _outside(design, cell, point) <= radius
        if some(within):
            count = design.weight[cell] / design.unit[cell]
            for axis in range(len(point)):
                if design.extent[0, axis, cell] == design.extent[1, axis, cell]:
                    count = min(count, TIED)
            held += where(within, count, 0.0)
    return held


@inlined
def _outside(design: Design, cell: int, point: LaneArray) -> Lanes:
    """How far `point` lies outside a cell's extent."""
    distance = every(0.0)
    for axis in range(len(point)):
        low, high = design.extent[0, axis, cell], design.extent[1, axis, cell]
        apart = offset(point[axis] - (low + high) / 2, design.period[axis])
        distance = max(distance, abs(apart) - (high - low) / 2)
    return distance
