"""Telling absurd values of y, or of a covariate, from a heavy tail or a change of regime.

Each column has an origin and a reach: the furthest from the origin that an accepted value has been.
A value further out waits, and is judged here with the other waiting rows.
"""

import numpy as np
from numpy.typing import NDArray

from estimators.arrays import Floats
from estimators.cells.layout import LARGEST
from estimators.compiling import fused

ORIGIN, REACH = range(2)

LEAP = 1000.0
"""A value is suspect if it lies this many times further out than any before it. A Cauchy tail does
that at one record in LEAP; a lower figure would catch milder sentinels and more of such tails."""
BURST = 32
BURST_ROWS = 32_000
"""BURST suspects within BURST_ROWS rows are data: timeouts that recur, or a turbine that starts to
run. Fewer rows would lose rarer events, and more would take in rarer glitches."""
SENTINELS = [1.0 - 10**digits for digits in range(3, 10)]
"""-999, -9999 and so on mean "no value", so they make no burst however often they come."""
WILD = 1e12
"""A burst this far out is still suspect: it is a stuck sensor far more often than a regime."""
COMMON = 0.2
"""Suspects that make up this share of the whole stream are its data, however far out."""


def first_fence(values: Floats) -> Floats:
    """Each column's median, and its median distance from that, which absurd values cannot move."""
    fence = np.empty((2, values.shape[1]))
    values = values[:: 1 + len(values) // 128]  # An even sample is enough, and quicker.
    middle = (len(values) - 1) // 2
    fence[ORIGIN] = np.sort(values, axis=0)[middle]
    fence[REACH] = np.sort(np.abs(values - fence[ORIGIN]), axis=0)[middle]
    return fence


@fused
def too_large(rows: Floats) -> bool:
    """Whether any number is beyond LARGEST."""
    count, numbers = 0, rows.reshape(rows.size)
    for k in range(len(numbers)):
        count += abs(numbers[k]) > LARGEST
    return count > 0


@fused
def _widen(rows: Floats, first: int, fence: Floats) -> bool:
    """Widen the fence to each column that makes no leap. Return whether any does."""
    leaps = False
    for column in range(fence.shape[1]):
        furthest = 0.0
        for row in range(len(rows)):
            furthest = max(furthest, abs(rows[row, first + column] - fence[ORIGIN, column]))
        if furthest > LEAP * fence[REACH, column]:
            leaps = True
        else:
            fence[REACH, column] = max(fence[REACH, column], furthest)
    return leaps


def screen(rows: Floats, inputs: int, fence: Floats, dropped: int) -> NDArray[np.bool_] | None:
    """Widen the fence to take in what is believable. Mark the other rows, or None if all pass.

    `rows` are waiting rows, and `dropped` counts earlier suspects.
    """
    if not _widen(rows, inputs, fence):
        return None
    values, numbers = rows[:, inputs:-2], rows[:, -1]
    distances = np.abs(values - fence[ORIGIN])
    for column, reach in enumerate(fence[REACH].tolist()):
        own = values[:, column], distances[:, column]
        fence[REACH, column] = _believable(*own, numbers, reach, dropped)
    return (distances > fence[REACH]).any(axis=1)


def _believable(
    values: Floats, distances: Floats, numbers: Floats, reach: float, dropped: int
) -> float:
    """The furthest distance that can be reached from `reach` with no unexplained leap."""
    for distance in np.unique(distances[distances > reach]).tolist():
        if distance > (LEAP * reach or WILD):
            suspects = distances >= distance
            places = numbers[suspects & ~np.isin(values, SENTINELS)]
            spans = places[BURST - 1 :] - places[: max(len(places) - BURST + 1, 0)]
            burst = distance < WILD and (spans < BURST_ROWS).any()
            common = dropped + suspects.sum() > COMMON * (numbers[-1] + 1)
            if not (burst or common):
                break
        reach = distance
    return reach
