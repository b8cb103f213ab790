"""What a curve of one input does between its cells, where the data cannot say.

A spline may swing far between two values of x, to keep a slope that it has at both. So it is read
only at the cells, its *nodes*, and from each to the next the curve only rises or only falls.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import compiled, inlined
from estimators.numerics.vectors import sum_of
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.reading import ESTIMATE, FREEDOM, NOISE, SLOPE, VARIANCE

UNRESOLVED = 0.8
"""Midway between two nodes, the variance is raised by this share of the squared errors with which
their neighbours predict them. That is nothing on a smooth curve, and much at a jump. With too few
nodes for that, the curve is taken to be anywhere between the two values."""
AROUND = 3
"""Round a circle, this many nodes are repeated past each end."""


class Nodes(NamedTuple):
    x: Floats
    reading: Floats
    """At x, with slopes that keep the curve monotone between nodes."""
    doubt: Floats
    """(curves, nodes): the variance that is added midway to the next node."""
    period: float


def nodes_of(design: Design, reading: Floats) -> Nodes:
    """From a reading at the cells, which is used up."""
    x, period = design.x[0], design.period[0]
    if period:
        turns, own = np.divmod(np.arange(-AROUND, len(x) + AROUND), len(x))
        x, reading = x[own] + period * turns, reading.take(own, axis=2)
    return Nodes(x, reading, _make_monotone(x, reading), period)


@compiled
def heed_cells(reading: Floats, design: Design) -> None:
    """Raise the variance at the cells whose own rows contradict a smooth curve."""
    y, scatter, weight, unit = design.mean[-1], design.scatter, design.weight, design.unit
    middle, scale = design.middle[0], design.scale[0]
    estimate, own = reading[ESTIMATE, 0], np.empty(len(y))  # The rows' variance about their line.
    for cell in range(len(y)):
        along = scatter[cell, 0, 1] ** 2 / scatter[cell, 0, 0] if scatter[cell, 0, 0] > 0 else 0.0
        own[cell] = (scatter[cell, 1, 1] - along) / weight[cell] * scale**2
    for cell in range(len(y)):
        noise, tied = reading[NOISE, 0, cell], scatter[cell, 0, 0] == 0
        if tied and own[cell] > 0:
            # Different readings at one x, such as a subject's, may be that value's true mean and
            # not one more error. If chance cannot explain their miss, the band reaches them.
            reach = (middle + scale * y[cell] - estimate[cell]) ** 2 / 4
            chance = 3 * (noise + own[cell]) * unit[cell] / weight[cell]
            reading[VARIANCE, 0, cell] += reach if reach > chance else 0.0
        elif 0 < cell < len(y) - 1:
            # On a steep rise, rows that scatter thrice as widely as their neighbours hold a jump.
            rise = (estimate[cell + 1] - estimate[cell - 1]) / 2
            if own[cell] > max(2 * noise, 9 * own[cell - 1], 9 * own[cell + 1]) and rise**2 > noise:
                reading[VARIANCE, 0, cell] += min(4 * own[cell], rise**2 / 4)


@compiled
def _make_monotone(x: Floats, reading: Floats) -> Floats:
    """Limit the slopes, and return the doubt."""
    curves, count = reading.shape[1:]
    doubt, misses = np.zeros((curves, count)), np.zeros(count)
    for curve in range(curves):
        values, slopes = reading[ESTIMATE, curve], reading[SLOPE, curve]
        for node in range(2, count - 2):
            misses[node] = _squared_miss(x, values, node)
        for node in range(count - 1):
            rise = values[node + 1] - values[node]
            first, last = min(max(node, 2), count - 3), min(max(node + 1, 2), count - 3)
            unresolved = UNRESOLVED * (misses[first] + misses[last]) if count > 4 else rise**2 / 12
            doubt[curve, node] = min(unresolved, rise**2 / 4)
            # Hyman's filter: a cubic is monotone if its end slopes are 0 to 3 times its chord's.
            limit = 3 * rise / max(x[node + 1] - x[node], 1e-30)
            for end in (node, node + 1):
                slopes[end] = min(max(slopes[end], min(limit, 0.0)), max(limit, 0.0))
    return doubt


@inlined
def _squared_miss(x: Floats, values: Floats, node: int) -> float:
    """Of Lagrange's cubic through two nodes on each side, less what uneven spacing adds to it."""
    miss, magnified = values[node], 1.0
    for a in (node - 2, node - 1, node + 1, node + 2):
        above = below = 1.0
        for b in (node - 2, node - 1, node + 1, node + 2):
            if b != a:
                above, below = above * (x[node] - x[b]), below * (x[a] - x[b])
        miss, magnified = miss - above / below * values[a], magnified + (above / below) ** 2
    return miss**2 / magnified if magnified < math.inf else 0.0


@compiled
def interpolate(nodes: Nodes, places: Floats) -> Floats:
    """A reading from the nodes: Hermite's cubic between them, and a line past the ends."""
    x, known, doubt, period = nodes
    reading, node = np.zeros((len(known), known.shape[1], len(places))), 0
    for point in range(len(places)):
        place = x[AROUND] + (places[point] - x[AROUND]) % period if period else places[point]
        while node > 0 and place < x[node]:
            node -= 1
        while node < len(x) - 2 and place >= x[node + 1]:
            node += 1
        following = min(node + 1, len(x) - 1)
        width = max(x[following] - x[node], 1e-30)
        along = (place - x[node]) / width
        s = min(max(along, 0.0), 1.0)
        for curve in range(known.shape[1]):
            rise = known[ESTIMATE, curve, following] - known[ESTIMATE, curve, node]
            first, last = width * known[SLOPE, curve, node], width * known[SLOPE, curve, following]
            square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
            slope = first + s * (2 * square + 3 * s * cube)
            change = s * (first + s * (square + s * cube)) + (along - s) * slope
            reading[ESTIMATE, curve, point] = known[ESTIMATE, curve, node] + change
            reading[SLOPE, curve, point] = slope / width
            for part in (VARIANCE, NOISE, FREEDOM):
                start, end = known[part, curve, node], known[part, curve, following]
                reading[part, curve, point] = start + s * (end - start)
                if part == VARIANCE and (along - s) * (end - start) > 0:
                    # Past the ends the standard error goes on growing, if it was.
                    start, end = math.sqrt(start), math.sqrt(end)
                    reading[part, curve, point] = (start + along * (end - start)) ** 2
            reading[VARIANCE, curve, point] += 4 * s * (1 - s) * doubt[curve, node]
    return reading


@compiled
def mean_variance(nodes: Nodes, weight: Floats, extent: Floats) -> float:
    """The variance, summed over curves and averaged over the data. NaN if there is no freedom."""
    known, doubt, total = nodes.reading, nodes.doubt, 0.0
    for cell in range(len(weight)):
        node = cell + (AROUND if nodes.period else 0)
        has_width = extent[0, 0, cell] < extent[1, 0, cell]
        for curve in range(len(doubt)):
            # The mean of 4 s (1 - s) is 2 / 3, and the cell has half of the step on each side.
            unresolved = (doubt[curve, max(node - 1, 0)] + doubt[curve, node]) / 3
            total += weight[cell] * (known[VARIANCE, curve, node] + has_width * unresolved)
    return total / sum_of(weight) if known[FREEDOM, 0, 0] > 0 else math.nan
