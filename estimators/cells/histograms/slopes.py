"""The line within each cell, from which its residuals are taken.

Without it, a steep curve would pass for noise. It follows the medians of the neighbouring cells,
so neither outliers nor a jump can tilt it.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Booleans, Floats, Integers
from estimators.cells.histograms.parts import Parts, Points
from estimators.cells.histograms.record import SLOPES, quantile_in
from estimators.numerics.compiling import borrowing, inlined, inner
from estimators.numerics.search import select

PASSES = 3
"""Medians and slopes are found in turn. Each pass leaves about a tenth of the last one's error."""


class Targets(NamedTuple):
    """The new cells, through the flattened table. Their parts and points are sorted by cell."""

    columns: int
    """The strips of the second input, or 1."""
    low: Floats
    centre: Floats
    wide: Booleans
    """(cells, inputs), like `low` and `centre`: whether the strip holds more than one value."""
    mean: Floats
    """Of y."""
    parts: Integers
    """Where each cell's begin, and then their number."""
    points: Integers


@inner
def find_slopes(targets: Targets, parts: Parts, points: Points, plain: Booleans) -> Floats:
    """(cells, inputs). Only the `plain` points count, which are no atoms."""
    cells, inputs = targets.centre.shape
    slopes, medians = np.zeros((cells, inputs)), np.empty(cells)
    values, own = np.empty(len(points.y)), np.empty((2, len(parts.cell)))
    for part in range(len(parts.cell)):
        median, weight = quantile_in(parts.record[part], 0.5)
        own[0, part], own[1, part] = median + lift_of(parts, part), weight * parts.share[part]
    for _ in range(PASSES):
        for cell in range(cells):
            centre, total, weight = targets.centre[cell], 0.0, 0.0
            for part in range(targets.parts[cell], targets.parts[cell + 1]):
                median = own[0, part] - along(slopes[cell], parts.centre[part], centre)
                total, weight = total + own[1, part] * median, weight + own[1, part]
            medians[cell], count = total / weight, 0
            for point in range(targets.points[cell], targets.points[cell + 1]):
                if plain[point]:
                    values[count] = points.y[point] - along(slopes[cell], points.x[point], centre)
                    weight, count = weight - points.weight[point], count + 1
            if weight < 0:  # Rows that waited are often outliers, so the heavier side speaks alone.
                lower = select(values[:count], (count - 1) // 2)
                medians[cell] = (lower + select(values[:count], count // 2)) / 2
        for cell in range(cells):
            for axis in range(inputs):
                if targets.wide[cell, axis] and not math.isnan(medians[cell]):
                    slopes[cell, axis] = _slope(targets, medians, cell, axis)
    return slopes


@inlined
def along(slopes: Floats, x: Floats, start: Floats) -> float:
    """The rise of a line from `start` to x."""
    rise = 0.0
    for axis in range(len(x)):
        rise += slopes[axis] * (x[axis] - start[axis])
    return rise


@inlined
def lift_of(parts: Parts, part: int) -> float:
    """What turns a part's residuals into values of y at its centre."""
    return along(parts.record[part, SLOPES:], parts.centre[part], parts.low[part])


@borrowing
def _slope(targets: Targets, medians: Floats, cell: int, axis: int) -> float:
    """The chord between the two neighbours, within twice that to either: van Leer's limiter."""
    before, after = _next(targets, medians, cell, axis, -1), _next(targets, medians, cell, axis, 1)
    first, middle, last = before, cell, after
    if before < 0 <= after:
        first, middle, last = cell, after, _next(targets, medians, after, axis, 1)
    elif after < 0 <= before:
        first, middle, last = _next(targets, medians, before, axis, -1), before, cell
    if min(first, last) < 0:
        return 0.0
    x = targets.centre[:, axis]
    left = (medians[middle] - medians[first]) / (x[middle] - x[first])
    right = (medians[last] - medians[middle]) / (x[last] - x[middle])
    chord = (medians[last] - medians[first]) / (x[last] - x[first])
    chord = left if first == cell else right if last == cell else chord
    size = min(abs(chord), 2 * abs(left), 2 * abs(right))
    sound = left * right > 0 and size * (x[last] - x[first]) < 1e100
    return math.copysign(size, chord) if sound else 0.0


@borrowing
def _next(targets: Targets, medians: Floats, cell: int, axis: int, side: int) -> int:
    """The nearest cell on one side along an input that has a median, or -1."""
    columns = targets.columns
    place, count = (cell % columns, columns) if axis else (cell // columns, len(medians) // columns)
    while 0 <= place + side < count:
        place, cell = place + side, cell + side * (1 if axis else columns)
        if not math.isnan(medians[cell]):
            return cell
    return -1
