"""`half_life`, for every method: weights that grow, and a state that is halved once a half-life.

A row at time t, counted in half-lives, gets the weight 2^(t - epoch), where the epoch is the
latest time seen, rounded up. Whenever the epoch advances, everything stored fades to match. So
weights relate as exact exponential decay, in any order of arrival, and nothing overflows.
"""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from estimators.arrays import Floats
from estimators.compiling import compiled
from estimators.state import Reader, require

LEAP = 64.0
"""A time further than this many half-lives from the clock may be a wrong one: believing a time in
milliseconds, say, would erase the history and leave every later row without weight."""
LEAP_ROWS = 3
"""The clock leaps forward on this many such rows in a row. Until then they count as on time."""
RETURN_ROWS = 1000
"""It goes back after this many rows in a row that are a leap behind, if they also outnumber the
rows that have agreed with it since it last leapt."""
_LATEST = 2.0**52

# The clock's fields. TICKS counts rows, and ELAPSED the half-lives they span.
TICKS, EPOCH, ELAPSED, AHEAD, BEHIND, AGREED = range(6)


@compiled
def _advance(clock: Floats, moments: Floats, half_life: float, fades: Floats) -> None:
    """Turn each moment into its row's weight, and note how the state fades before each row."""
    for row in range(len(moments)):
        now = min(max(moments[row] / half_life, -_LATEST), _LATEST)
        if clock[TICKS] == 0:
            clock[EPOCH] = np.ceil(now)
        clock[TICKS] += 1
        lead = now - clock[EPOCH]
        clock[AHEAD] = clock[AHEAD] + 1 if lead > LEAP else 0
        clock[BEHIND] = clock[BEHIND] + 1 if lead < -LEAP else 0
        fades[row] = 1.0
        if clock[AHEAD] >= LEAP_ROWS or clock[BEHIND] >= max(RETURN_ROWS, clock[AGREED]):
            fades[row] = clock[AHEAD] = clock[BEHIND] = clock[AGREED] = 0.0
            clock[EPOCH] = np.ceil(now)
        elif lead > LEAP:
            now = clock[EPOCH]
        elif lead > 0:
            fades[row] = np.exp2(-np.ceil(lead))
            clock[ELAPSED] += np.ceil(lead)
            clock[EPOCH] = np.ceil(now)
        clock[AGREED] += abs(lead) <= LEAP
        moments[row] = np.exp2(now - clock[EPOCH]) if now - clock[EPOCH] >= -LEAP else 0.0


class Clock:
    """Where a forgetting estimator stands in time, be that seconds or a count of rows."""

    def __init__(self, half_life: float, timed: bool) -> None:
        self._half_life = half_life
        self._timed = timed
        self._fields = np.zeros(6)

    def advance(self, count: int, times: Floats | None) -> Iterator[tuple[float, slice, Floats]]:
        """Split rows into runs. For each: the factor to fade by first, its rows, their weights."""
        weights = self._fields[TICKS] + np.arange(1.0, count + 1) if times is None else times.copy()
        fades = np.empty(count)
        _advance(self._fields, weights, self._half_life, fades)
        starts = [0, *(np.flatnonzero(fades[1:] != 1) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], count], strict=True):
            yield float(fades[start]), slice(start, stop), weights[start:stop]

    @property
    def rows_per_half_life(self) -> float:
        if not self._timed:
            return self._half_life
        return self._fields[TICKS] / self._fields[ELAPSED] if self._fields[ELAPSED] else math.inf

    def merge(self, other: Self) -> tuple[float, float]:
        """Agree on one clock. Return the factors by which this state and the other must fade.

        Times are compared as they are. Streams that count rows are taken to end together.
        """
        mine, theirs = self._fields, other._fields
        if not (mine[TICKS] and theirs[TICKS]):
            self._fields = (mine if mine[TICKS] else theirs).copy()
            return 1.0, 1.0
        lead = theirs[EPOCH] - mine[EPOCH]
        if not self._timed:
            lead -= (theirs[TICKS] - mine[TICKS]) / self._half_life
        self._fields = (theirs if lead > 0 else mine).copy()
        if self._timed:
            self._fields[TICKS] = mine[TICKS] + theirs[TICKS]
        factor = float(2.0 ** -abs(lead)) if abs(lead) <= LEAP else 0.0
        return (factor, 1.0) if lead > 0 else (1.0, factor)

    def dump(self) -> Floats:
        return self._fields

    def load(self, reader: Reader) -> None:
        self._fields = reader.take(np.float64, 6)
        require(np.abs(self._fields).max() <= 2.0**62, "clock")
        require(self._fields[TICKS] >= 0 and self._fields[ELAPSED] >= 0, "clock")
