"""Which event times a forgetting estimator believes, and when.

Fading cannot be undone, and one row cannot show whether the stream was quiet or the row's date is
wrong. The rows after it do: they go on either from the new time or from the old one. So a row
that is far ahead of the present *waits*, and the rows that follow vote:

- Each row that is also far ahead is a vote for a leap, and `WAITING` votes carry it.
- Each row that goes on from the present cancels a vote. The row that cast it is then *outvoted*:
  it counts only once the stream gets to its time, as when another partition catches up.
- `WAITING` rows that advance steadily are believed even if outvoted. They are the live stream, and
  the rows that outvoted them lag.
- Late rows pass with their own times, and the present never goes back. A *run* of them, with no
  long step between one and the next, cancels only the votes that were cast within that run.

A stream's first rows all wait, since there is no present yet. A reader cannot wait, so it calls
the vote early, on a copy. What is kept depends only on the sequence of rows.
"""

import math
import struct
from typing import Self

import numpy as np

from estimators.arrays import Floats
from estimators.forgetting import FORGOTTEN, Clock
from estimators.method import MAX_WEIGHT, Observations
from estimators.numerics.compiling import compiled
from estimators.settings import EstimatorSettings
from estimators.state import Reader, require

WAITING = 64
"""The votes, or the steady rows, that carry a leap for good."""
OUTVOTED = 256
"""The most outvoted rows that are kept. The others count as being on time."""
QUORUM = 3
"""The votes that carry a leap for a reader. Fewer rows are read as being on time."""
PACES = 16
"""A row is far ahead if it is more than a half-life and more than this many usual gaps ahead. So a
wrong time that is believed is caught up with in a half-life, or in about this many rows."""
_LATEST = 1e300  # so that a gap between two times is finite

# The latest believed time, and the usual gap between rows. Then the latest time of the run that is
# arriving, and how many of the votes were cast within it.
NOW, GAP, RUN, RUN_VOTES = range(4)
_COUNTS = struct.Struct("<qq")


@compiled
def _reach(present: Floats, half_life: float) -> float:
    """How far ahead of the present a time is believed at once."""
    return max(half_life, PACES * present[GAP])


@compiled
def _follow(present: Floats, times: Floats, half_life: float, due: float) -> tuple[int, bool]:
    """Pass rows until one is far ahead, cancels a vote, or brings the present near to `due`.

    Returns how many passed, and whether the last of them matters to the rows that wait.
    """
    for row in range(len(times)):
        time, reach = min(max(times[row], -_LATEST), _LATEST), _reach(present, half_life)
        if time > present[NOW] + reach:
            return row, False
        if abs(time - present[RUN]) > reach:
            present[RUN], present[RUN_VOTES] = time, 0
        matters = time >= present[RUN] and present[RUN_VOTES] > 0
        present[RUN] = max(present[RUN], time)
        if time >= present[NOW]:
            present[GAP] += (time - present[NOW] - present[GAP]) / PACES
            present[NOW] = time
            matters |= time + PACES * present[GAP] >= due
        if matters:
            return row + 1, True
    return len(times), False


class Timeline:
    """Passes rows on once their times are believed."""

    def __init__(self, settings: EstimatorSettings) -> None:
        assert settings.half_life
        self._half_life = settings.half_life
        self._inputs = settings.inputs
        self._present = np.array([-math.inf, 0.0, -math.inf, 0.0])
        # The waiting rows as they came, each followed by its time.
        self._table = np.empty((0, settings.table_width + 1))
        self._votes = 0  # cast by the last rows of the table; the others are outvoted

    @property
    def waiting(self) -> int:
        return len(self._table)

    @property
    def is_voting(self) -> bool:
        return self._votes > 0

    def admit(self, rows: Observations, times: Floats) -> tuple[Observations, Floats]:
        """The rows to count now, which may include some that waited, and their times."""
        stop, matters = self._follow(times)
        if stop == len(times) and not matters:
            return rows, times
        table = np.column_stack([*rows, times.clip(-_LATEST, _LATEST)])
        passed = [table[:stop]]
        while matters or stop < len(times):
            if matters:
                self._cancel_a_vote()
                passed += self._catch_up()
            else:
                stop += self._hold(table[stop : stop + WAITING - self._votes])
                if self._votes == WAITING:
                    passed += self._leap()
            count, matters = self._follow(times[stop:])
            passed.append(table[stop : stop + count])
            stop += count
        return self._as_rows(passed)

    def settle(self) -> tuple[Observations, Floats]:
        """Call the open vote now. Gives rows as `admit` does; only outvoted ones go on waiting."""
        passed = []
        while self._votes >= QUORUM or self._present[NOW] == -math.inf:
            passed += self._leap()
        self._table, voters = self._split()
        self._votes = self._present[RUN_VOTES] = 0
        return self._as_rows([*passed, self._on_time(voters)])

    def merge(self, other: Self) -> tuple[Observations, Floats]:
        """Go on from the later present. The votes that are open on either side stay open."""
        if other._present[NOW] > self._present[NOW]:
            self._present = other._present.copy()
        outvoted, voters = zip(self._split(), other._split(), strict=True)
        # By time, as far as each side's own order allows, so that neither outvotes the other.
        turns = np.concatenate([np.minimum.accumulate(each[::-1, -1])[::-1] for each in voters])
        self._table = np.vstack([*outvoted, np.vstack(voters)[turns.argsort(kind="stable")]])
        self._votes += other._votes
        passed = self._catch_up()
        while self._votes >= WAITING:
            passed += self._leap()
        return self._as_rows(passed)

    def _split(self) -> list[Floats]:
        """The outvoted rows and the voters."""
        return np.split(self._table, [self.waiting - self._votes])

    def _follow(self, times: Floats) -> tuple[int, bool]:
        """While there are votes, every row that goes on from the present has one to cancel."""
        due = self._table[:, -1].min() if self.waiting else math.inf
        return _follow(self._present, times, self._half_life, -math.inf if self._votes else due)

    def _hold(self, table: Floats) -> int:
        """Let the first rows wait, for as long as they are far ahead. Returns their number."""
        ahead = table[:, -1] > self._present[NOW] + _reach(self._present, self._half_life)
        count = len(ahead) if ahead.all() else int(ahead.argmin())
        self._table = np.concatenate([self._table, table[:count]])
        self._votes += count
        self._present[RUN_VOTES] += count
        return count

    def _cancel_a_vote(self) -> None:
        """The oldest of this run's, or else the oldest of all. Its row goes before the voters."""
        if run_votes := int(self._present[RUN_VOTES]):
            older = self._table[self.waiting - self._votes : self.waiting - run_votes + 1]
            older[:] = np.roll(older, 1, axis=0)
            self._present[RUN_VOTES] -= 1
        self._votes = max(self._votes - 1, 0)

    def _leap(self) -> list[Floats]:
        """Believe the earliest of the voters, and those that follow it without a long gap."""
        times = self._table[-self._votes :, -1]
        gaps = np.sort(np.diff(np.sort(times)))
        # The upper quartile is neither one of the ties nor the way to one of a few wrong times.
        self._present[GAP] = gaps[3 * (len(gaps) - 1) // 4] if len(gaps) else 0.0
        now = _end_of_run(times.min(), times, _reach(self._present, self._half_life))
        self._present[NOW] = self._present[RUN] = now
        self._present[RUN_VOTES] = 0
        passed = self._release()
        # The others vote again, as if these had been believed when they came.
        latest, self._votes = -math.inf, 0
        for time in times.tolist():
            if time > now:
                self._votes += 1
            elif time >= latest:
                latest, self._votes = time, max(self._votes - 1, 0)
        return [passed, *self._catch_up()]

    def _catch_up(self) -> list[Floats]:
        """Pass the rows that are steady or that the stream has got to, and any that overflow."""
        now, gap = self._present[[NOW, GAP]]
        # Steady rows fill a half-life by themselves, or come at least once in `PACES` usual gaps.
        times = np.sort(self._table[:, -1])
        ends = times[WAITING - 1 :]
        spans = ends - times[: len(ends)]
        steady = (spans > 0) & (spans <= max(self._half_life, WAITING * PACES * gap))
        now = ends[steady].max(initial=now)
        self._present[NOW] = _end_of_run(now, times, PACES * gap)
        passed = [self._release()]
        outvoted = self.waiting - self._votes
        if outvoted > OUTVOTED:  # the earliest would weigh least if they were right after all
            earliest = np.argsort(self._table[:outvoted, -1], kind="stable")[: outvoted - OUTVOTED]
            passed.append(self._on_time(self._table[earliest]))
            self._table = np.delete(self._table, earliest, axis=0)
        return passed

    def _release(self) -> Floats:
        """Take out the rows that are not ahead of the present."""
        reached = self._table[:, -1] <= self._present[NOW]
        self._votes -= int(np.count_nonzero(reached[self.waiting - self._votes :]))
        self._present[RUN_VOTES] = min(self._present[RUN_VOTES], self._votes)
        released, self._table = self._table[reached], self._table[~reached]
        return released

    def _on_time(self, table: Floats) -> Floats:
        return np.column_stack([table[:, :-1], np.full(len(table), self._present[NOW])])

    def _as_rows(self, parts: list[Floats]) -> tuple[Observations, Floats]:
        table = np.concatenate(parts)
        return Observations.from_table(table[:, :-1], self._inputs), table[:, -1].copy()

    def dump(self) -> bytes:
        counts = _COUNTS.pack(self.waiting, self._votes)
        return self._present.tobytes() + counts + self._table.tobytes()

    def load(self, reader: Reader, clock: Clock | None) -> None:
        if reader.version == 1:  # which has no timeline, so the clock gives the present
            assert clock
            now, gap = clock.now, self._half_life / max(clock.rows_per_half_life, 1 / FORGOTTEN)
            self._present[:] = now, gap, now, 0
            return
        self._present = reader.take(np.float64, 4)
        now, gap, run, run_votes = self._present
        waiting, self._votes = reader.unpack(_COUNTS)
        require(run <= now <= _LATEST and 0 <= gap <= 2 * _LATEST, "present time")
        require(0 <= run_votes <= self._votes and run_votes % 1 == 0, "waiting rows")
        require(
            0 <= self._votes < WAITING and 0 <= waiting - self._votes <= OUTVOTED, "waiting rows"
        )
        require(now > -math.inf or self._votes == waiting, "waiting rows")
        self._table = reader.take(np.float64, waiting, self._table.shape[1])
        weights, times = self._table[:, -2:].T
        sound = (weights >= 0) & (weights <= MAX_WEIGHT) & (times > now) & (abs(times) <= _LATEST)
        require(np.isfinite(self._table).all() and sound.all(), "waiting rows")


def _end_of_run(start: float, times: Floats, longest_gap: float) -> float:
    """How far the times lead from `start` without a longer gap."""
    run = np.sort(np.append(times[times > start], start))
    breaks = np.flatnonzero(np.diff(run) > longest_gap)
    return float(run[breaks[0] if len(breaks) else -1])
