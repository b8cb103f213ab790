"""`half_life`, for every method: weights that grow, and a state that is halved once a half-life.

A row at time t, counted in half-lives, gets the weight 2^(t - epoch), where the epoch is the
latest time seen, rounded up. Whenever the epoch advances, everything stored fades to match. So
weights relate as exact exponential decay, in any order of arrival, and nothing overflows. The
epoch never goes back, so event times first pass a `Timeline`, which holds back the doubtful ones.
"""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import compiled
from estimators.state import Reader, require

FORGOTTEN = 64.0
"""After this many half-lives a row has no weight at all."""
_LATEST = 2.0**52

# The clock's fields. TICKS counts rows, and ELAPSED the half-lives they span.
TICKS, EPOCH, ELAPSED = range(3)


@compiled
def _advance(clock: Floats, moments: Floats, half_life: float, fades: Floats) -> None:
    """Turn each moment into its row's weight, and note how the state fades before each row."""
    for row in range(len(moments)):
        now = min(max(moments[row] / half_life, -_LATEST), _LATEST)
        if clock[TICKS] == 0:
            clock[EPOCH] = np.ceil(now)
        clock[TICKS] += 1
        fades[row] = 1.0
        if now > clock[EPOCH]:
            lead = np.ceil(now) - clock[EPOCH]
            fades[row] = np.exp2(-lead) if lead <= FORGOTTEN else 0.0
            clock[ELAPSED] += min(lead, FORGOTTEN)
            clock[EPOCH] += lead
        age = clock[EPOCH] - now
        moments[row] = np.exp2(-age) if age <= FORGOTTEN else 0.0


class Clock:
    """Where a forgetting estimator stands in time, be that seconds or a count of rows."""

    def __init__(self, half_life: float, timed: bool) -> None:
        self._half_life = half_life
        self._timed = timed
        self._fields = np.zeros(3)

    def advance(self, count: int, times: Floats | None) -> Iterator[tuple[float, slice, Floats]]:
        """Split rows into runs. For each: the factor to fade by first, its rows, their weights."""
        weights = self._fields[TICKS] + np.arange(1.0, count + 1) if times is None else times.copy()
        fades = np.empty(count)
        _advance(self._fields, weights, self._half_life, fades)
        if not count:
            return
        starts = [0, *(np.flatnonzero(fades[1:] != 1) + 1).tolist()]
        for start, stop in zip(starts, [*starts[1:], count], strict=True):
            yield float(fades[start]), slice(start, stop), weights[start:stop]

    @property
    def now(self) -> float:
        """The epoch, in the units of the half-life."""
        return self._fields[EPOCH] * self._half_life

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
        factor = float(2.0 ** -abs(lead)) if abs(lead) <= FORGOTTEN else 0.0
        return (factor, 1.0) if lead > 0 else (1.0, factor)

    def dump(self) -> Floats:
        return self._fields

    def load(self, reader: Reader) -> None:
        # Format 1 has three more fields, which counted rows far from the epoch.
        self._fields = reader.take(np.float64, 6 if reader.version == 1 else 3)[:3]
        require(np.abs(self._fields).max() <= 2.0**62, "clock")
        require(self._fields[TICKS] >= 0 and self._fields[ELAPSED] >= 0, "clock")
