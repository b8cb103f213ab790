"""The screen that stands between a stream and its method.

A row whose values are all near what is believed of their columns passes at once. Any other is held,
as are a key's first rows. When HELD rows wait they are judged together: some pass, some are
dropped, and half at most wait on. Verdicts depend on the rows alone, never on where a batch ends.
Reading judges a copy.
"""

import struct
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from estimators.arrays import Booleans, Floats
from estimators.method import MAX_WEIGHT, Observations, Unscreened
from estimators.numerics.compiling import unnamed
from estimators.screen import sift
from estimators.screen.codes import CODES
from estimators.screen.policy import HELD
from estimators.screen.sift import (
    DROPPED,
    GIVEN,
    HIGH,
    LEAST,
    LOW,
    MOST,
    NUMBER,
    PASSED,
    TIMES,
    WAITING,
    WEIGHT,
)
from estimators.settings import EstimatorSettings
from estimators.snapshot import SetAside
from estimators.state import Reader, require

NOTES = 4
"""How many dropped values are remembered."""
SIFTED_ROWS = 2048
"""After a row that cannot pass at once, this many are copied and sifted one by one."""

_HEAD = struct.Struct("<4q")


class Passed(NamedTuple):
    """Rows that have passed the screen."""

    rows: Observations
    """With the weights that a method is to give them."""
    given: Floats
    """Their weights as they were given, or 0 for rows that waited too long to count as recent."""
    void: bool = False
    """Whether all rows that passed before these have turned out to be absurd."""


def most_bytes(settings: EstimatorSettings) -> int:
    """The most that a screen adds to a stored state."""
    values = settings.inputs + settings.covariates + 1
    return _HEAD.size + 8 * (2 * values + 3 * NOTES + HELD * (values + 3))


@lru_cache(maxsize=256)
def _first_ranges(settings: EstimatorSettings, largest: tuple[float, float]) -> Floats:
    """Nothing is believed, except that an input between two `bounds` is the user's to vouch for."""
    inputs, others = settings.inputs, settings.values - settings.inputs
    ranges = np.empty((4, inputs + others))
    ranges[LOW], ranges[HIGH] = np.inf, -np.inf
    ranges[MOST] = np.minimum(np.repeat(largest, [inputs, others]), sys.float_info.max)
    ranges[LEAST] = -ranges[MOST]
    for a in np.flatnonzero(settings.period == 0):
        ends = settings.lower[a], settings.upper[a]
        ranges[LEAST, a], ranges[MOST, a] = np.clip(ends, ranges[LEAST, a], ranges[MOST, a])
        if np.isfinite(ends).all():
            ranges[:LEAST, a] = ranges[LEAST:, a]
    return ranges


class Screen:
    """Sets aside rows that are absurd, outside `bounds`, or too large for the method's sums."""

    def __init__(self, settings: EstimatorSettings, largest: tuple[float, float]) -> None:
        """`largest` is the greatest size of an input, and of any other value."""
        self._inputs = settings.inputs
        self._state = sift.ScreenState(
            _first_ranges(settings, largest).copy(),
            np.zeros(3, np.int64),
            np.empty((HELD, settings.table_width + 2)),
            np.zeros((NOTES, 3)),
        )

    @property
    def n(self) -> int:
        """How many rows it was given."""
        return sum(self._state.counts.tolist())

    @property
    def passed(self) -> int:
        return int(self._state.counts[PASSED])

    @property
    def dropped(self) -> int:
        return int(self._state.counts[DROPPED])

    def dropped_values(self) -> list[SetAside]:
        """The values that were dropped most often, commonest first."""
        notes = sorted(self._state.notes.tolist(), key=lambda note: -note[TIMES])
        return [SetAside(int(column), value, int(n)) for column, value, n in notes if n]

    def pass_plain(self, rows: Observations, start: int = 0) -> int:
        """Pass the rows from `start` up to the first that needs `sift`, and return its number."""
        return sift.pass_plain(unnamed(rows), start, self._state.ranges, self._state.counts)

    def sift(self, rows: Observations, weights: Floats, start: int) -> Iterator[Passed]:
        """Screen the rows from `start` on, where `pass_plain` stopped. `weights` have faded."""
        while start < len(weights):
            run = slice(start, start + SIFTED_ROWS)
            yield self._sift(self._table(rows.part(run), weights[run]))
            start = min(run.stop, len(weights))
            run = slice(start, self.pass_plain(rows, start))
            if run.stop > start:
                plain = rows.part(run)
                yield Passed(plain._replace(weights=weights[run]), plain.weights)
            start = run.stop

    def closed(self) -> tuple["Screen", Passed | None]:
        """A screen that holds no rows, as if the stream ended here, and what it passed for that."""
        if not self._state.counts[WAITING]:
            return self, None
        screen = self._copy()
        passed = screen._sift(self._state.held[:0], closing=self.n)
        return screen, passed if passed.void or len(passed.given) else None

    def fade(self, factor: float) -> None:
        self._held()[:, WEIGHT] *= factor

    def merge(self, other: Self) -> tuple[bool, Passed]:
        """Take in another screen, leaving it unchanged. The held rows of both are screened again.

        Return whether the rows that the other passed still count, and the rows that pass now.
        """
        theirs = other._copy()
        theirs_void = theirs._doubt_start(self)
        ours_void = self._doubt_start(theirs)
        theirs._held()[:, NUMBER] += self.n
        held = np.vstack([self._held(), theirs._held()])
        ranges, counts, _, notes = self._state
        ranges[LOW] = np.minimum(ranges[LOW], theirs._state.ranges[LOW])
        ranges[HIGH] = np.maximum(ranges[HIGH], theirs._state.ranges[HIGH])
        counts += theirs._state.counts
        counts[WAITING] = 0
        for column, value, times in reversed(theirs.dropped_values()):
            sift.note(notes, column, value, float(times))
        passed = self._sift(held)
        return not (theirs_void or passed.void), passed._replace(void=ours_void or passed.void)

    def believes(self, rows: Observations) -> Booleans:
        """Which rows hold nothing absurd. This changes nothing."""
        return ~sift.are_absurd(rows.table(), self._state.ranges)

    def dump(self) -> list[bytes | np.ndarray]:
        ranges, counts, _, notes = self._state
        used = np.count_nonzero(notes[:, TIMES])
        return [_HEAD.pack(*counts.tolist(), used), ranges[:LEAST], notes[:used], self._held()]

    def load(self, reader: Reader) -> None:
        ranges, counts, held, notes = self._state
        passed, waiting, dropped, used = reader.unpack(_HEAD)
        require(min(passed, dropped) >= 0 and 0 <= waiting < HELD and 0 <= used <= NOTES, "screen")
        counts[:] = passed, waiting, dropped
        ranges[:LEAST] = reader.take(np.float64, LEAST, ranges.shape[1])
        if used:
            notes[:used] = reader.take(np.float64, used, 3)
        if waiting:
            held[:waiting] = reader.take(np.float64, waiting, held.shape[1])
        require(sift.is_sound(ranges, held[:waiting], notes), "screen")

    def inherit(self, old: Unscreened, n: int, outside: int) -> Passed:
        """Start from a state of format 1, of `n` rows, of which `outside` were out of bounds."""
        ranges, counts, _, _ = self._state
        counts[DROPPED] = old.dropped + outside
        counts[PASSED] = n - counts[DROPPED] - len(old.waiting.y)
        require(min(counts[PASSED], old.dropped) >= 0, "counts")
        if old.ranges is not None:
            typical = np.clip(old.ranges[:, : ranges.shape[1]], ranges[LEAST], ranges[MOST])
            for a, ends in enumerate(typical.T):
                # Format 1 may have counted a code. If only codes are typical, start anew.
                believed = ends[~np.isin(ends, CODES)].tolist()
                if len(set(believed)) == 1:  # One value must not be taken for a false start.
                    believed.append(np.clip(0.0, ranges[LEAST, a], ranges[MOST, a]))
                ranges[LOW, a] = np.min([ranges[LOW, a], *believed])
                ranges[HIGH, a] = np.max([ranges[HIGH, a], *believed])
        table = self._table(old.waiting, old.waiting.weights)
        require(sift.is_sound(ranges, table[:0], self._state.notes), "ranges")
        require(np.isfinite(table).all() and (table[:, WEIGHT] >= 0).all(), "waiting rows")
        require((table[:, WEIGHT] <= MAX_WEIGHT).all(), "waiting rows")
        return self._sift(table)

    def _held(self) -> Floats:
        return self._state.held[: self._state.counts[WAITING]]

    def _copy(self) -> "Screen":
        screen = Screen.__new__(Screen)
        screen._inputs = self._inputs
        screen._state = sift.ScreenState._make(array.copy() for array in self._state)
        return screen

    def _table(self, rows: Observations, weights: Floats) -> Floats:
        table = np.empty((len(weights), self._state.held.shape[1]))
        table[:, : self._inputs], table[:, self._inputs : WEIGHT - 1] = rows.x, rows.covariates
        table[:, WEIGHT - 1], table[:, WEIGHT], table[:, GIVEN] = rows.y, weights, rows.weights
        table[:, NUMBER] = np.arange(n := self.n, n + len(table))
        return table

    def _sift(self, table: Floats, closing: int = 0) -> Passed:
        passed, void = sift.sift(table, closing, unnamed(self._state))
        rows = Observations.from_table(passed[:, :GIVEN], self._inputs)
        return Passed(rows, passed[:, GIVEN], void)

    def _doubt_start(self, other: "Screen") -> bool:
        """If all that passed had one value that the other finds absurd, drop it all, and say so."""
        ranges, counts, _, notes = self._state
        theirs = other._state.ranges
        for a in np.flatnonzero(ranges[LOW] == ranges[HIGH]):
            value = ranges[LOW, a]
            if sift.are_absurd(np.array([[value]]), theirs[:, [a]].copy())[0]:
                sift.note(notes, a, value, float(counts[PASSED]))
                counts[DROPPED] += counts[PASSED]
                counts[PASSED], ranges[LOW], ranges[HIGH] = 0, np.inf, -np.inf
                return True
        return False
