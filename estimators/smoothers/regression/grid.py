"""The points of a snapshot that was given none, and the share of the data at each."""

import math

import numpy as np

from estimators.arrays import Floats, mesh
from estimators.numerics.compiling import compiled
from estimators.smoothers.regression.design import Design, quantile

POINTS = (100, 32)
"""Along each input, for one input and for two."""
STRAY = 4.0
"""The grid leaves out what is this many spans from the median and not in the central 96%."""
LONG_TAILED = 12.0
"""A range of more interquartile ranges than this gets points that thin out along its tails."""


def grid(design: Design, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """(m, inputs) points, the last input running fastest, and the data's weight nearest to each."""
    lines, nearest, most = [], np.zeros(len(design.weight), np.intp), POINTS[len(design.x) - 1]
    for axis, strips in enumerate(design.strips[: len(design.x)]):
        if period := design.period[axis]:
            ticks = (lower[axis] - strips.median) / strips.span + period / most * np.arange(most)
        else:
            low, high = design.extent[0, axis], design.extent[1, axis]
            ticks = _ticks(strips.x, strips.weight, low, high, most)
        nearest = nearest * len(ticks) + ((ticks[1:] + ticks[:-1]) / 2).searchsorted(design.x[axis])
        line = np.maximum(strips.median + strips.span * ticks, lower[axis])
        lines.append(np.minimum(line, upper[axis]))
    points = mesh(lines)
    return points, np.bincount(nearest, design.weight, len(points)).astype(float)


@compiled
def _ticks(x: Floats, weight: Floats, low: Floats, high: Floats, most: int) -> Floats:
    """Along an open input, from its strips and its cells' extents."""
    least, greatest = min(quantile(x, weight, 0.02), -STRAY), max(quantile(x, weight, 0.98), STRAY)
    first = last = 0.0
    for cell in range(len(low)):
        if high[cell] >= least and low[cell] <= greatest:
            first, last = min(first, low[cell]), max(last, high[cell])
    quartiles = quantile(x, weight, 0.75) - quantile(x, weight, 0.25)
    bend = quartiles / 2 if last - first > LONG_TAILED * quartiles else 0.0
    if bend:
        first, last = math.asinh(first / bend), math.asinh(last / bend)
    ticks = np.empty(most if first < last else 1)
    for tick in range(len(ticks)):
        value = first + (last - first) * tick / (most - 1)
        ticks[tick] = bend * math.sinh(value) if bend else value
    return ticks
