"""From one input's strips to the bins on which its density is smoothed."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import compiled, section
from estimators.numerics.search import locate
from estimators.numerics.vectors import sum_of
from estimators.smoothers.density.rounding import LEFT, RIGHT, SOURCE, TIP, WEIGHT, Intervals
from estimators.smoothers.density.warp import Scale

FAR = 0.5
"""A gap is far if it is this share of the bulk of the data. No gap or strip gets more bins than two
such, so far clusters stay resolved. Lower lets more of the smoothing leak across a gap."""


@compiled
def bin_edges(spans: Intervals, ends: tuple[float, float], scale: Scale, bins: int) -> Floats:
    """Edges from one end to the other, evenly spaced in v once long gaps have been shortened."""
    (starts, stops, _, _), (first, last), (centre, knee, bulk) = spans, ends, scale
    knots = np.empty(2 * len(starts) + 2)
    knots[0], knots[-1] = first, last
    for k in range(len(starts)):
        knots[2 * k + 1], knots[2 * k + 2] = starts[k], stops[k]
    previous = math.nan
    for k in range(len(knots)):
        repeated, previous = knots[k] == previous, knots[k]
        knots[k] = knots[k - 1] if repeated else math.asinh((knots[k] - centre) / knee)

    cap, length = 2 * FAR * bulk, 0.0
    for k in range(len(knots) - 1):
        length += min(knots[k + 1] - knots[k], cap)
    edges = np.empty(bins + 1)
    edges[0], edges[bins] = first, last
    k, covered = 0, 0.0
    for edge in range(1, bins):
        wanted = length * edge / bins
        while k < len(knots) - 2 and covered + min(knots[k + 1] - knots[k], cap) < wanted:
            covered += min(knots[k + 1] - knots[k], cap)
            k += 1
        v = knots[k] + (wanted - covered) * max((knots[k + 1] - knots[k]) / cap, 1.0)
        x = centre + knee * math.sinh(v)
        edges[edge] = min(x, last) if x > edges[edge - 1] else edges[edge - 1]
    return edges


@compiled
def rebin(table: Floats, spans: Intervals, edges: Floats) -> Floats:
    """Share (before, strips, after) values among the bins, giving (before, bins, after)."""
    starts, stops, weight, heaps = spans
    base = weight.copy()
    for heap in range(heaps.shape[1]):
        base[int(heaps[SOURCE, heap])] -= heaps[WEIGHT, heap]
    before, _, after = table.shape
    binned = np.zeros((before, len(edges) - 1, after))
    for source, target, moved in _overlaps(starts, stops, base, edges), _heaped(heaps, edges):
        for k in range(len(moved)):
            moved[k] /= weight[source[k]]
        for line in range(before):
            for k in range(len(moved)):
                if after == 1:  # or starting the loop below would take most of the time
                    binned[line, target[k], 0] += moved[k] * table[line, source[k], 0]
                    continue
                for column in range(after):
                    binned[line, target[k], column] += moved[k] * table[line, source[k], column]
    return binned


@section
def _heaped(heaps: Floats, edges: Floats) -> tuple:
    """Like `_overlaps`, for the triangles of the heaps."""
    first, last = np.empty((2, heaps.shape[1]), np.int64)
    locate(edges[:-1], heaps[LEFT], first)
    locate(edges[:-1], heaps[RIGHT], last)
    size = 0
    for heap in range(len(first)):
        size += last[heap] + 1 - first[heap]
    source, target, moved = np.empty(size, np.uintp), np.empty(size, np.uintp), np.empty(size)
    found = 0
    for heap in range(len(first)):
        left, tip, right, done = heaps[LEFT, heap], heaps[TIP, heap], heaps[RIGHT, heap], 0.0
        for place in range(first[heap], last[heap] + 1):
            edge, share = edges[place + 1], 1.0
            if place < last[heap] and edge < right:
                foot = left if edge < tip else right
                corner = (edge - foot) / (tip - foot) * ((edge - foot) / (right - left))
                share = corner if edge < tip else 1 + corner
            source[found], target[found] = heaps[SOURCE, heap], place
            moved[found], done, found = (share - done) * heaps[WEIGHT, heap], share, found + 1
    return source, target, moved[:found]


@compiled
def heap_sizes(heaps: Floats, weight: Floats, edges: Floats) -> tuple[float, float, float]:
    """The heaps' share of the weight, the sum of their squares by strip, and a step in bins."""
    tips, by_strip = np.empty(heaps.shape[1], np.int64), np.zeros(len(weight))
    locate(edges[:-1], heaps[TIP], tips)
    squares = logs = 0.0
    for heap in range(len(tips)):
        by_strip[int(heaps[SOURCE, heap])] += heaps[WEIGHT, heap]
    heaped, total = sum_of(by_strip), sum_of(weight)
    for heap in range(len(tips)):
        square = heaps[WEIGHT, heap] * by_strip[int(heaps[SOURCE, heap])]
        step = (heaps[RIGHT, heap] - heaps[LEFT, heap]) / 2
        step /= edges[tips[heap] + 1] - edges[tips[heap]]
        if 0 < step < math.inf:
            squares, logs = squares + square, logs + square * math.log(min(step, len(edges)))
    return (heaped / total, squares, math.exp(logs / squares)) if squares else (0.0, 0.0, 0.0)


@section
def _overlaps(starts: Floats, stops: Floats, weight: Floats, edges: Floats) -> tuple:
    """Each strip and bin that overlap, and the weight that goes from that strip to that bin.

    Within a strip the cumulative weight is a monotone cubic whose slope at each end is the density
    there, so that the strips leave no staircase for the smoother to find.
    """
    count, bins = len(starts), len(edges) - 1
    source, target = np.empty(count + bins, np.uintp), np.empty(count + bins, np.uintp)
    moved, found = np.empty(count + bins), 0
    place = 0
    for k in range(count):
        width = stops[k] - starts[k]
        left = _end_slope(starts, stops, weight, k, -1)
        right = _end_slope(starts, stops, weight, k, 1)
        while place < bins - 1 and edges[place + 1] <= starts[k]:
            place += 1
        done = 0.0
        while done < 1.0:
            share = 1.0
            if place < bins - 1 and edges[place + 1] < stops[k]:
                t = (edges[place + 1] - starts[k]) / width
                share = t * t * (3 - 2 * t) + t * (1 - t) * (left * (1 - t) - right * t)
            source[found], target[found], moved[found] = k, place, (share - done) * weight[k]
            done, found = share, found + 1
            place += done < 1.0
    return source, target, moved[:found]


@section
def _end_slope(starts: Floats, stops: Floats, weight: Floats, k: int, side: int) -> float:
    """The density at one end of strip k, over its mean density. Up to 3 keeps the cubic monotone.

    It is interpolated from the strips beside it, of which narrow ones are taken together.
    """
    width = stops[k] - starts[k]
    other, beside, reach = k, 0.0, 0.0
    while reach < width / 2 and 0 <= other + side < len(starts):
        if starts[max(other, other + side)] - stops[min(other, other + side)] > 1e-6 * width:
            break
        other += side
        beside += weight[other]
        reach += stops[other] - starts[other]
    if not (reach > width / 8 and weight[k] > 0):
        return 1.0
    ratio = (beside / weight[k]) * (width / reach)
    return min((reach + ratio * width) / (width + reach), 3.0)
