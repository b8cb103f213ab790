"""What a recorded value stands for.

Ties are evidence about the recorder, not about the density. A value stands for the interval that
was rounded to it, and the step of a rounding shows as a gap that recurs between values of like
weight. Several steps may be mixed, so a value's weight is read in layers: as much as its neighbours
have stands for the finest step, and what rises above them for the step between the values that rise
as high. Those upper layers are its heaps. A value that no step explains is an atom.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import borrowing, compiled
from estimators.numerics.search import select
from estimators.smoothers.density.margins import Margin
from estimators.smoothers.density.noise import CHANCE

RECURRENCES = 3
"""A step is a gap that is found this often nearby. So up to three values that tower over the rest
are atoms however they are spaced."""
UNEVEN = 2.2
"""A gap up to this many steps is rounding too, as where units were converted."""
TOWERING = 5.0
"""Rounding makes no value this many times as heavy as the values a step away."""
CATEGORIES = 15
"""Up to so many tied values are all atoms, unless they thin out at both ends as a measure does."""

SOURCE, LEFT, TIP, RIGHT, WEIGHT = range(5)


class Intervals(NamedTuple):
    """Sorted strips, each widened to the interval that its rows stand for."""

    starts: Floats
    stops: Floats
    weight: Floats
    """Heaps included."""
    heaps: Floats
    """(5, heaps): the SOURCE strip, and the LEFT foot, TIP and RIGHT foot of the triangle over
    which that much WEIGHT of it is spread. The feet are at the next values that rise as high."""


@compiled
def row_weight(weight: Floats, weight2: Floats) -> float:
    """The weight of a typical row, leaving out the few heaviest strips, which may be atoms."""
    heaviest = select(weight.copy(), max(len(weight) - 1 - RECURRENCES, 0))
    total = squares = 0.0
    for k in range(len(weight)):
        if weight[k] <= heaviest:
            total, squares = total + weight[k], squares + weight2[k]
    return max(squares / total, 1e-300)


def atom_shares(strips: Margin, row: float) -> Floats:
    """The share of each strip's weight that is an atom."""
    low, high, weight, _ = strips
    shares = _towering(low, high, weight, _heights(low, high, weight, row), row)
    rest = shares == 0
    if np.count_nonzero(rest) <= CATEGORIES and (low == high)[rest].all():
        others = weight[rest]
        tied = len(others) <= 1 or others.sum() >= row * len(others) ** 2
        hill = len(others) >= 2 * RECURRENCES and 3 * max(others[0], others[-1]) < others.max()
        if tied and not hill:
            shares[:] = 1.0
    return shares


def intervals(strips: Margin, row: float, floor: float, ceiling: float) -> Intervals:
    """What strips that hold no atom stand for, within `floor` to `ceiling`."""
    low, high, weight, _ = strips
    heights = _heights(low, high, weight, row)
    tied = len(low) and heights.max() > CHANCE**2 * row
    order = heights.argsort(kind="stable") if tied else np.empty(0, np.int64)
    starts, stops, heaps = _layers(low, high, heights, order, row, (floor, ceiling))
    return Intervals(starts, stops, weight, heaps)


@compiled
def _heights(low: Floats, high: Floats, weight: Floats, row: float) -> Floats:
    """The weight of the heaviest value in each strip, as far as that can be told.

    The gaps beside a strip show how close its values lie, and so how many share its weight. What
    makes it clearly over twice as dense as both neighbours is taken to be on one value.
    """
    count = len(low)
    lengths, heights = np.empty(count), np.empty(count)
    for k in range(count):
        before, after = max(k, 1), min(k + 1, count - 1)
        gap = min(low[before] - high[before - 1], low[after] - high[after - 1]) if count > 1 else 0
        lengths[k] = high[k] - low[k] + gap
        heights[k] = weight[k] * (gap / lengths[k]) if high[k] > low[k] else weight[k]
    for k in range(1, count - 1):
        slack = CHANCE * row  # A row or two say little of the density around them.
        beside = max(
            (weight[k - 1] + slack) / lengths[k - 1], (weight[k + 1] + slack) / lengths[k + 1]
        )
        excess = weight[k] - beside * lengths[k]
        if excess > max(weight[k] / 2, CHANCE * math.sqrt(row * weight[k])):
            heights[k] += excess * (1 - heights[k] / weight[k])
    return heights


@borrowing
def _step(gaps: Floats, count: int) -> float:
    """The largest gap that RECURRENCES of the first `count` reach, or 0. Reorders them."""
    return select(gaps[:count], count - RECURRENCES) if count >= RECURRENCES else 0.0


@compiled
def _towering(low: Floats, high: Floats, weight: Floats, heights: Floats, row: float) -> Floats:
    """Atoms are tied values with no rival, a value nearly as heavy, within a step of them.

    The step is sought among the rivals; then among theirs, since a coarse rounding leaves few; and
    then among those that are heaps, since finely rounded values may lie between them. An atom among
    rounded values leaves as much to them as its neighbours have.
    """
    count = len(low)
    heaped = np.zeros(count, np.bool_)
    for k in range(count):
        beside = min(heights[max(k - 1, 0)], heights[min(k + 1, count - 1)])
        heaped[k] = heights[k] - beside > max(beside, CHANCE * row)
    shares, gaps = np.zeros(count), np.empty(2 * RECURRENCES)
    for k in range(count):
        # A tie of under about root n rows would hardly show, as an atom or as a bump.
        if low[k] < high[k] or weight[k] <= max(TOWERING * row, math.sqrt(row / TOWERING)):
            continue
        # Rounding fills only half the interval of a value at an edge.
        rival = weight[k] * (1 if 0 < k < count - 1 else 2) / TOWERING
        explained = False
        for attempt in range(3):
            least, nearest, found = rival / TOWERING if attempt else rival, math.inf, 0
            for side in (-1, 1):
                other, last, wanted = k + side, k, found + RECURRENCES
                while 0 <= other < count and found < wanted:
                    if heights[other] >= least and (attempt < 2 or heaped[other]):
                        gaps[found] = abs((low[other] - low[last]) + (high[other] - high[last])) / 2
                        if heights[other] >= rival:
                            nearest = min(nearest, abs((low[other] + high[other]) / 2 - low[k]))
                        found, last = found + 1, other
                    other += side
            explained = nearest <= UNEVEN * _step(gaps, found)
            if explained:
                break
        if not explained:
            left = min(heights[k - 1], heights[k + 1]) if 0 < k < count - 1 else 0.0
            shares[k] = 1 - left / weight[k] if TOWERING * left < weight[k] else 1.0
    return shares


@borrowing
def _reach(k: int, low: Floats, high: Floats, links: Integers, gaps: Floats, reach: Floats) -> None:
    """Fill `reach` with the step on each side of strip k, among the strips that `links` chains.

    That is the gap to the next one, or where that is a real gap the step that recurs nearby.
    """
    found = 0
    for side in range(2):
        here, reach[side] = k, math.inf
        for _ in range(RECURRENCES):
            other = links[side, here]
            if other < 0:
                break
            gaps[found] = low[other] - high[here] if side else low[here] - high[other]
            reach[side] = gaps[found] if here == k else reach[side]
            here, found = other, found + 1
    step = _step(gaps, found)
    for side in range(2):
        if reach[side] > UNEVEN * max(step, high[k] - low[k]):
            reach[side] = step


@compiled
def _layers(
    low: Floats, high: Floats, heights: Floats, order: Integers, row: float, limits: tuple
) -> tuple:
    """The strips' starts and stops, within the `limits`, and their heaps.

    A level rises through the heights, in `order`. As it passes a strip, that one leaves the chain,
    and the two beside it reach further with the weight that they have above the level.
    """
    count, (floor, ceiling) = len(low), limits
    links, gaps, reach = np.empty((2, count), np.int64), np.empty(2 * RECURRENCES), np.empty(2)
    for k in range(count):
        links[0, k], links[1, k] = k - 1, k + 1 if k < count - 1 else -1
    starts, stops, reached = np.empty(count), np.empty(count), np.empty((2, count))
    for k in range(count):
        reach[0] = low[k] - high[k - 1] if k else math.inf
        reach[1] = low[k + 1] - high[k] if k < count - 1 else math.inf
        if max(reach[0], reach[1]) > high[k] - low[k]:
            _reach(k, low, high, links, gaps, reach)
        if count <= RECURRENCES:
            reach[0] = reach[1] = (high[-1] - low[0]) / count
        reached[0, k], reached[1, k] = reach[0], reach[1]
        limit = (high[k] + low[k + 1]) / 2 if k < count - 1 else ceiling
        starts[k] = max(low[k] - reach[0] / 2, stops[k - 1] if k else floor)
        stops[k] = max(min(high[k] + reach[1] / 2, limit), starts[k])

    heaps, size = np.empty((5, 2 * len(order))), 0
    top = np.full(count, -1)
    for passed in order:
        for side in range(2):
            if links[side, passed] >= 0:
                links[1 - side, links[side, passed]] = links[1 - side, passed]
        for side in range(2):
            k = links[side, passed]
            above = heights[k] - heights[passed]
            if k < 0 or (top[k] < 0 and above <= CHANCE * math.sqrt(row * heights[k])):
                continue
            _reach(k, low, high, links, gaps, reach)
            left, right = max(reach[0], reached[0, k]), max(reach[1], reached[1, k])
            if left + right <= (1 + 1e-3) * (reached[0, k] + reached[1, k]):
                continue
            if top[k] >= 0:
                heaps[WEIGHT, top[k]] -= above
            reached[0, k], reached[1, k], top[k] = left, right, size
            heaps[SOURCE, size], heaps[TIP, size] = k, (low[k] + high[k]) / 2
            heaps[LEFT, size] = max(low[k] - left, starts[0])
            heaps[RIGHT, size] = min(high[k] + right, stops[-1])
            heaps[WEIGHT, size] = above
            size += 1
    return starts, stops, heaps[:, :size].copy()
