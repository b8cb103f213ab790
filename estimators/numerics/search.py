"""Finding a value's place among sorted ones, and the value that has a given place."""

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import borrowing, section

OUTER_EDGES = 4
"""A guide of even buckets shortens the search for many values. It spans at most twice the range
without this many edges at each end, so that outliers cannot stretch it."""


@section
def rank(edges: Floats, value: float, ties: bool) -> int:
    """How many of some sorted edges are below the value, or with `ties` not above it."""
    first, span = 0, len(edges) + 1
    while span > 1:
        half = span // 2
        edge = edges[np.uint64(first + half - 1)]
        first += half * ((edge < value) | (ties & (edge == value)))
        span -= half
    return first


@borrowing
def points_within(axis: Floats, here: float, radius: float) -> tuple[int, int]:
    """The run of sorted points within `radius` of `here`."""
    first = _guessed_rank(axis, here - radius, np.bool_(False))
    return first, _guessed_rank(axis, here + radius, np.bool_(True))


@borrowing
def _guessed_rank(axis: Floats, value: float, ties: bool) -> int:
    """`rank`, with no search if the points are evenly spaced."""
    pace = (len(axis) - 1) / max(axis[len(axis) - 1] - axis[0], 1e-200)
    guess = int(min(max(0.0, (value - axis[0]) * pace + 1), len(axis)))
    if (guess == 0 or axis[guess - 1] < value) and (guess == len(axis) or axis[guess] > value):
        return guess
    return rank(axis, value, ties)


@borrowing
def _search(edges: Floats, values: Floats, found: Integers, span: int) -> None:
    """Move each of `found` on to the last of `span` edges that is not above its value.

    These are the steps of `rank`, taken for all values together so that none waits for another's
    load. An unsigned index spares the check for a negative one.
    """
    while span > 1:
        half = span // 2
        for row in range(len(values)):
            found[row] += half * (edges[np.uint64(found[row] + half)] <= values[row])
        span -= half


@borrowing
def locate(edges: Floats, values: Floats, found: Integers) -> None:
    """For each value, the last of the sorted edges that is not above it, or else the first."""
    for row in range(len(values)):
        found[row] = 0
    _search(edges, values, found, len(edges))


@borrowing
def _bucket(value: float, low: float, pace: float, buckets: int) -> np.int32:
    """Which of some even buckets a value lies in or is nearest to."""
    return np.int32(min(max(0.0, (value - low) * pace), buckets - 1.0))


@borrowing
def fill_guide(guide: NDArray[np.int32], edges: Floats) -> tuple[float, float, int]:
    """For each bucket, where to start a search. Return the buckets' scale, and the span."""
    for bucket in range(len(guide)):
        guide[bucket] = 0
    if len(guide) == 1 or len(edges) <= 4 * OUTER_EDGES:
        return 0.0, 0.0, len(edges)
    low, high = edges[OUTER_EDGES], edges[len(edges) - OUTER_EDGES]
    low, high = max(edges[0], 1.5 * low - high / 2), min(edges[-1], 1.5 * high - low / 2)
    pace = len(guide) / max(high - low, 1e-200)
    span = 1
    for edge in range(1, len(edges)):
        own = np.uint64(_bucket(edges[edge], low, pace, len(guide)))
        guide[own] += 1
        span = max(span, guide[own] + 1)
    below = 0
    for bucket in range(len(guide)):
        guide[bucket], below = min(below, len(edges) - span), below + guide[bucket]
    return low, pace, span


@borrowing
def locate_guided(
    found: Integers, values: Floats, edges: Floats, guide: NDArray[np.int32], scale: tuple
) -> None:
    """`locate`, with a guide."""
    low, pace, span = scale
    for row in range(len(values)):
        found[row] = _bucket(values[row], low, pace, len(guide))
    for row in range(len(values)):
        found[row] = guide[np.uint64(found[row])]
    _search(edges, values, found, span)


@borrowing
def select(values: Floats, place: int) -> float:
    """The value that sorting would put at `place`, by Hoare's selection. Reorders the values."""
    first, last = 0, len(values) - 1
    while first < last:
        pivot, left, right = values[place], first, last
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        first, last = left if right < place else first, right if place < left else last
    return values[place]
