"""The pieces that loops over neighbouring points share."""

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, inner

LANES = 8
"""Loops are widened to a multiple of this, which leaves nothing to a scalar remainder."""


@inner
def slight_decay(t: float) -> float:
    """exp(-t) to 12 digits for t from 0 to 0.3."""
    e = 1 / 720 - t * (1 / 5040 - t * (1 / 40320 - t * (1 / 362880)))
    return 1 - t * (1 - t * (1 / 2 - t * (1 / 6 - t * (1 / 24 - t * (1 / 120 - t * e)))))


@inner
def decay(t: float) -> float:
    """exp(-t) to 9 digits for t from 0 to 300, and 0 beyond, in arithmetic that vectorises."""
    e = slight_decay(min(t, 300.0) / 1024)
    for _ in range(10):
        e *= e
    return e if t < 300.0 else 0.0


@borrowing
def _rank(axis: Floats, value: float, ties: bool) -> int:
    """How many points lie below `value`. The first guess is right if they are evenly spaced."""
    pace = (len(axis) - 1) / max(axis[len(axis) - 1] - axis[0], 1e-200)
    guess = int(min(max(0.0, (value - axis[0]) * pace + 1), len(axis)))
    if (guess == 0 or axis[guess - 1] < value) and (guess == len(axis) or axis[guess] > value):
        return guess
    low, high = 0, len(axis)
    while low < high:
        middle = (low + high) >> 1
        below = axis[middle] < value or (ties and axis[middle] == value)
        low, high = (middle + 1, high) if below else (low, middle)
    return low


@borrowing
def window(axis: Floats, here: float, radius: float) -> tuple[int, int]:
    """The run of sorted points within `radius` of `here`."""
    return _rank(axis, here - radius, np.bool_(False)), _rank(axis, here + radius, np.bool_(True))


@inner
def aligned(height: int, width: int) -> Floats:
    """An empty array, at least this wide, whose rows start on cache lines."""
    width += -width % LANES
    spare = np.empty(height * width + LANES)
    skip = LANES - int(spare.ctypes.data // np.uint64(8) % np.uint64(LANES))
    return spare[skip : skip + height * width].reshape((height, width))
