"""From one input's strips to the bins on which its density is smoothed."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.compiling import compiled, section

REAL_GAP = 4.0
"""Strips share the gap between them, which smooths over rounding, unless it is this many times both
a strip's width and its other gap. Higher smears the edge of a cluster further into empty space."""
LONGEST_GAP = 1.0
"""No gap or strip gets more bins than this share of the bulk does, so far clusters stay resolved.
Lower lets more of the smoothing leak across a gap."""
MOST_LENGTH = 16.0
"""The bins cover at most this many times the bulk, however many gaps there are."""


class Ranges(NamedTuple):
    """Sorted strips, each widened to the range that its rows stand for."""

    starts: Floats
    stops: Floats
    weight: Floats


@compiled
def widen(low: Floats, high: Floats, floor: float, ceiling: float) -> tuple[Floats, Floats]:
    """The range that each strip's rows stand for: its own, and a part of the gaps beside it."""
    count = len(low)
    starts, stops = np.empty(count), np.empty(count)
    for k in range(count):
        before = low[k] - high[k - 1] if k else math.inf
        after = low[k + 1] - high[k] if k < count - 1 else math.inf
        if count == 1:
            before = after = 0.0
        width = high[k] - low[k]
        left = before if before <= REAL_GAP * max(width, min(after, before)) else after
        right = after if after <= REAL_GAP * max(width, min(after, before)) else before
        starts[k] = max(low[k] - left / 2, floor, stops[k - 1] if k else floor)
        stops[k] = max(min(high[k] + right / 2, ceiling), starts[k])
    return starts, stops


@compiled
def bin_edges(
    starts: Floats,
    stops: Floats,
    first: float,
    last: float,
    centre: float,
    knee: float,
    bulk: float,
    bins: int,
) -> Floats:
    """Edges from `first` to `last`, evenly spaced in v once long gaps have been shortened."""
    knots = np.empty(2 * len(starts) + 2)
    knots[0], knots[-1] = first, last
    for k in range(len(starts)):
        knots[2 * k + 1], knots[2 * k + 2] = starts[k], stops[k]
    previous = math.nan
    for k in range(len(knots)):
        repeated, previous = knots[k] == previous, knots[k]
        knots[k] = knots[k - 1] if repeated else math.asinh((knots[k] - centre) / knee)

    cap = LONGEST_GAP * bulk
    for _ in range(20):
        length = 0.0
        for k in range(len(knots) - 1):
            length += min(knots[k + 1] - knots[k], cap)
        if length <= MOST_LENGTH * bulk:
            break
        cap /= 2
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
def rebin(table: Floats, starts: Floats, stops: Floats, weight: Floats, edges: Floats) -> Floats:
    """Share (before, strips, after) values among the bins, giving (before, bins, after)."""
    source, target, shares = _overlaps(starts, stops, weight, edges)
    before, _, after = table.shape
    binned = np.zeros((before, len(edges) - 1, after))
    for line in range(before):
        for k in range(len(shares)):
            if after == 1:  # or starting the loop below would take most of the time
                binned[line, target[k], 0] += shares[k] * table[line, source[k], 0]
                continue
            for column in range(after):
                binned[line, target[k], column] += shares[k] * table[line, source[k], column]
    return binned


@section
def _overlaps(starts: Floats, stops: Floats, weight: Floats, edges: Floats) -> tuple:
    """Each strip and bin that overlap, and the share of that strip that goes to that bin.

    Within a strip the cumulative weight is a monotone cubic whose slope at each end is the density
    there, so that the strips leave no staircase for the smoother to find.
    """
    count, bins = len(starts), len(edges) - 1
    source, target = np.empty(count + bins, np.uintp), np.empty(count + bins, np.uintp)
    shares, found = np.empty(count + bins), 0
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
            source[found], target[found], shares[found] = k, place, share - done
            done, found = share, found + 1
            place += done < 1.0
    return source, target, shares[:found]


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
    if not reach > width / 8:
        return 1.0
    ratio = (beside / weight[k]) * (width / reach)
    return min((reach + ratio * width) / (width + reach), 3.0)
