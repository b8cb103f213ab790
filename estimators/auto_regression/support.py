"""Where there is data to speak from."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design, Frame, placed
from estimators.auto_regression.window import Window, first_above, new_window, offset, widen

NEAR = 0.02
"""A point within this many spans of a cell always has an estimate."""
NEIGHBORS = 4.0
"""Further off, it depends on the bandwidth about that cell that holds this many observations."""
TIED = 2.5
"""The most that one value counts for there, so that the steps of a rounded input are no gaps."""
MARGIN = 3.5
"""How many such bandwidths the curve reaches: about ten spacings of the data. More bridges wider
gaps; less leaves holes in sparse data."""
OVERHANG = 0.15
"""The curve ends at most this many spans past the first or last observation."""


@compiled
def locate(design: Design, frame: Frame, points: Floats) -> tuple[Floats, Floats]:
    """The points in the design's units, and the radius about each that takes in two cells.

    The radius is NaN in a gap and beyond the data.
    """
    inputs, count = design.x.shape
    window, limits, spacing = new_window(design, 0), np.zeros((2, inputs)), np.empty(count)
    for cell in range(count):
        tied = True
        for axis in range(inputs):
            limits[0, axis] = min(limits[0, axis], design.extent[0, axis, cell])
            limits[1, axis] = max(limits[1, axis], design.extent[1, axis, cell])
            tied &= design.extent[0, axis, cell] == design.extent[1, axis, cell]
        spacing[cell] = min(design.weight[cell] / design.unit[cell], TIED if tied else math.inf)

    places, radius = np.empty_like(points), np.empty(len(points))
    for place in range(len(points)):
        for axis in range(inputs):
            places[place, axis] = placed(points[place, axis], frame.median[axis], frame.span[axis])
        cell, second = _nearest(design, places[place])
        known = _has_data(design, cell, places[place], limits, spacing, window)
        radius[place] = (second if count > 1 else 1.0) if known else math.nan
    return places, radius


@inner
def _nearest(design: Design, point: Floats) -> tuple[int, float]:
    """The cell nearest to `point`, and the distance to the second nearest centroid."""
    inputs, count = design.x.shape
    middle = first_above(design.extent[1, 0], point[0])
    closest, least, first, second = 0, math.inf, math.inf, math.inf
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
            distance = _outside(design, cell, point)
            if distance < least:
                closest, least = cell, distance
            cell += step
    return closest, second


@inner
def _has_data(
    design: Design, cell: int, point: Floats, limits: Floats, spacing: Floats, window: Window
) -> bool:
    """Whether `point` is within the margin of its nearest `cell`.

    `limits` are each input's lowest and highest value, and `spacing` what each cell counts for.
    """
    inputs, distance = len(point), _outside(design, cell, point)
    for axis in range(inputs):
        beyond = max(limits[0, axis] - point[axis], point[axis] - limits[1, axis])
        if beyond > OVERHANG and not design.period[axis]:
            return False
    if distance <= NEAR or distance > 1:
        return distance <= NEAR
    for axis in range(inputs):
        window.point[axis], window.bandwidth[axis] = design.x[axis, cell], NEAR / MARGIN
    widen(design, window, spacing, NEIGHBORS)
    return distance <= MARGIN / math.sqrt(inputs) * window.bandwidth[0]


@inner
def _outside(design: Design, cell: int, point: Floats) -> float:
    """How far `point` lies outside a cell's extent."""
    distance = 0.0
    for axis in range(len(point)):
        low, high = design.extent[0, axis, cell], design.extent[1, axis, cell]
        apart = offset(point[axis] - (low + high) / 2, design.period[axis])
        distance = max(distance, abs(apart) - (high - low) / 2)
    return distance
