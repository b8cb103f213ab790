"""Small pieces of compiled loops: exp(-t) in arithmetic that vectorises, and sums and copies.

numpy's own sums and slice assignments take numba many times as long to compile as these loops.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import inlined, inner

LANES = 8
"""Loops are widened to a multiple of this, which leaves nothing to a scalar remainder."""


@inner
def _taylor(t: float, rest: float) -> float:
    """The series of exp(-t) up to t^5, plus `rest` t^6."""
    return 1 - t * (1 - t * (1 / 2 - t * (1 / 6 - t * (1 / 24 - t * (1 / 120 - t * rest)))))


@inner
def slight_decay(t: float) -> float:
    """exp(-t) to 12 digits for t from 0 to 0.3."""
    return _taylor(t, 1 / 720 - t * (1 / 5040 - t * (1 / 40320 - t * (1 / 362880))))


@inner
def decay(t: float) -> float:
    """exp(-t) to 9 digits for t from 0 to 300, and 0 beyond."""
    e = slight_decay(min(t, 300.0) / 1024)
    for _ in range(10):
        e *= e
    return e if t < 300.0 else 0.0


@inner
def near_bell(u: float) -> float:
    """`decay(u^2 / 4)` in fewer steps: to 9 digits for |u| < 6, to 6 at 10, and 0 beyond."""
    t = u * u / 1024
    e = _taylor(t, 1 / 720)
    for _ in range(8):
        e *= e
    return e if t < 100 / 1024 else 0.0


@inner
def aligned(height: int, width: int) -> Floats:
    """An empty array, at least this wide, whose rows start on cache lines."""
    width += -width % LANES
    spare = np.empty(height * width + LANES)
    skip = LANES - int(spare.ctypes.data // np.uint64(8) % np.uint64(LANES))
    return spare[skip : skip + height * width].reshape((height, width))


@inlined
def dot(first: Floats, second: Floats) -> float:
    """The sum of products of two arrays, over the length of the first."""
    a = b = c = d = 0.0  # Four sums, so that one addition need not wait for the last.
    whole = len(first) // 4 * 4
    for k in range(0, whole, 4):
        a, b = a + first[k] * second[k], b + first[k + 1] * second[k + 1]
        c, d = c + first[k + 2] * second[k + 2], d + first[k + 3] * second[k + 3]
    for k in range(whole, len(first)):
        a += first[k] * second[k]
    return (a + b) + (c + d)


@inlined
def sum_of(values: Floats) -> float:
    """Added in order, with no product to fuse, so it rounds alike for every kind of caller."""
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total


@inlined
def least_of(values: Floats) -> float:
    least = math.inf
    for k in range(len(values)):
        least = min(least, values[k])
    return least


@inlined
def copy_into(target: Floats, source: Floats) -> None:
    for k in range(len(source)):
        target[k] = source[k]
