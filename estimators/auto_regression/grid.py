"""The points of a snapshot that was given none, and the share of the data at each."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.design import Design, Frame
from estimators.auto_regression.window import first_above
from estimators.compiling import compiled

POINTS = (100, 32)
"""Along each input, for one input and for two."""
LONG_TAILED = 12.0
"""A range of more interquartile ranges than this gets points that thin out along its tails."""


@compiled
def grid(design: Design, frame: Frame, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """(m, inputs) points, the last input running fastest, and the data's weight nearest to each."""
    inputs, count = design.x.shape
    most = POINTS[inputs - 1]
    ticks, sizes = np.empty((inputs, most)), np.empty(2, np.int64)
    sizes[1] = 1
    nearest = np.empty(count, np.int64)
    for axis in range(inputs):
        median, span = frame.median[axis], frame.span[axis]
        first, last, quartiles = frame.bulk[axis, 0], frame.bulk[axis, 1], frame.bulk[axis, 2]
        if design.period[axis]:
            first, quartiles = (lower[axis] - median) / span, 0.0
            last = first + design.period[axis] * (1 - 1 / most)
        bend = quartiles / 2 if last - first > LONG_TAILED * quartiles else 0.0
        if bend:
            first, last = math.asinh(first / bend), math.asinh(last / bend)
        sizes[axis] = size = most if first < last else 1
        for tick in range(size):
            value = first + (last - first) * tick / (most - 1)
            ticks[axis, tick] = bend * math.sinh(value) if bend else value

        for cell in range(count):
            x = design.x[axis, cell]
            tick = min(first_above(ticks[axis, :size], x), size - 1)
            if tick and x - ticks[axis, tick - 1] < ticks[axis, tick] - x:
                tick -= 1
            nearest[cell] = nearest[cell] * size + tick if axis else tick
        for tick in range(size):
            ticks[axis, tick] = min(
                max(median + span * ticks[axis, tick], lower[axis]), upper[axis]
            )

    points, mass = np.empty((sizes[0] * sizes[1], inputs)), np.zeros(sizes[0] * sizes[1])
    for place in range(len(points)):
        for axis in range(inputs):
            points[place, axis] = ticks[axis, place % sizes[1] if axis else place // sizes[1]]
    for cell in range(count):
        mass[nearest[cell]] += design.weight[cell]
    return points, mass
