"""Finding the strip that a value lies in."""

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, fused

OUTER_EDGES = 4
"""A guide of even buckets shortens the search for many values. It spans at most twice the range
without this many edges at each end, so that outliers cannot stretch it."""


@borrowing
def _search(edges: Floats, values: Floats, found: NDArray[np.int64], span: int) -> None:
    """Move each of `found` on to the last of `span` edges that is not above its value.

    All the binary searches advance together, which leaves no branch to mispredict. An
    unsigned index spares the check for a negative one.
    """
    while span > 1:
        half = span // 2
        for row in range(len(values)):
            found[row] += half * (edges[np.uint64(found[row] + half)] <= values[row])
        span -= half


@fused
def locate(edges: Floats, values: Floats, found: NDArray[np.int64]) -> None:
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
def find_strips(
    found: NDArray[np.int64], values: Floats, edges: Floats, guide: NDArray[np.int32], scale: tuple
) -> None:
    """`locate`, with a guide."""
    low, pace, span = scale
    for row in range(len(values)):
        found[row] = _bucket(values[row], low, pace, len(guide))
    for row in range(len(values)):
        found[row] = guide[np.uint64(found[row])]
    _search(edges, values, found, span)
