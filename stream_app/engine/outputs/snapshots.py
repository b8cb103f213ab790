"""Snapshots for the estimates topic, within a budget.

A key's first snapshot and a change in its alarm never wait, and no change waits past the deadline.
Beyond those, a shard has an allowance, which goes to the keys that changed most. Rows add
to it, but their part is spent only within a share of the time.
"""

import heapq
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from stream_app.config import ModelSettings, Settings
from stream_app.engine.outputs.output import Budget, Needs, Write
from stream_app.engine.pace import Clocks
from stream_app.wire.rows import KeyRows
from stream_app.wire.snapshot import Snapshot, encode_snapshot
from stream_app.wire.stored import Summary

if TYPE_CHECKING:
    from stream_app.engine.curve import Curve
    from stream_app.engine.model import Model

# These cost about as much to route as a snapshot does to make, so they earn one.
ROWS_FOR_A_SNAPSHOT = 1000
_PART_OF_CPU_SHARE = 0.5  # the rest is for learning rows and writing states
_REMEMBERED_SNAPSHOTS = 16


@dataclass(slots=True)
class _Change:
    since: float
    rows: int


class Snapshots:
    def __init__(
        self, settings: Settings, summaries: Mapping[bytes, Summary], clocks: Clocks
    ) -> None:
        now, self._clock = clocks.wall(), clocks.work
        self._settings = settings.snapshots
        self._summaries = summaries
        # Oldest first. Nobody knows how long the last owner's have waited, so they go at once.
        self._waiting: dict[bytes, _Change] = {}
        self._chosen = {
            key: now for key, summary in summaries.items() if summary.n > summary.published
        }
        self._allowance = math.inf
        self._deleted: set[bytes] = set()  # in this checkpoint
        self._chosen_at = self._heard_at = now
        self._new_rows = 0
        self._cost = 0.0  # seconds for a snapshot, lately

    @staticmethod
    def needs(model: ModelSettings) -> Needs:
        return Needs()

    @property
    def waiting_since(self) -> float | None:
        oldest = (change.since for change in islice(self._waiting.values(), 1))
        return min((*oldest, *self._chosen.values()), default=None)

    def note(self, key: bytes, model: "Model", rows: KeyRows, arrived: float) -> bool:
        self._new_rows += len(rows.values)
        if change := self._waiting.get(key):
            change.rows += len(rows.values)
        elif key in self._summaries and key not in self._chosen and key not in self._deleted:
            self._waiting[key] = _Change(arrived, len(rows.values))
        else:
            self._chosen.setdefault(key, arrived)
        return model.has_alarm

    def choose(self, now: float, budget: Budget) -> Iterable[bytes]:
        self._deleted.clear()
        count = min(self._afford(now, budget), len(self._waiting))
        self._allowance -= count
        for key in heapq.nlargest(count, self._waiting, self._movement):
            self._chosen[key] = self._waiting.pop(key).since
        for key in list(islice(self._waiting, self._falling_due(now))):
            self._chosen[key] = self._waiting.pop(key).since
        return list(self._chosen)

    def write(self, key: bytes, curve: "Curve", summary: Summary) -> list[Write]:
        is_due = key in self._chosen or (
            key in self._waiting and curve.model.has_alarm and curve.alarm() != summary.alarm
        )
        if not is_due or curve.estimator.n == summary.published:
            return []
        began = self._clock()
        snapshot = curve.snapshot()
        value = encode_snapshot(snapshot)
        self._cost += (self._clock() - began - self._cost) / _REMEMBERED_SNAPSHOTS
        _summarise(snapshot, summary)
        if summary.published == summary.n:  # or else some rows are still parked
            self.drop(key, deleted=False)
        return [Write("estimates", key, value)]

    def drop(self, key: bytes, deleted: bool) -> list[Write]:
        self._chosen.pop(key, None)
        self._waiting.pop(key, None)
        if not deleted:
            return []
        self._deleted.add(key)
        return [Write("estimates", key, None)]

    def _afford(self, now: float, budget: Budget) -> int:
        """How many keys the allowance covers now. It saves up to one snapshot for each key."""
        settings, elapsed = self._settings, max(now - self._chosen_at, 0)
        self._chosen_at, rows, self._new_rows = now, self._new_rows, 0
        self._heard_at = now if rows else self._heard_at
        if budget.share == math.inf:
            return len(self._waiting)
        steady = settings.per_interval * budget.share * elapsed / settings.every_seconds
        earned = steady + rows / ROWS_FOR_A_SNAPSHOT
        self._allowance = min(self._allowance, len(self._summaries)) + earned
        # When the stream has stopped, waiting saves nothing. But it may only have paused, so the
        # allowance is overdrawn, and must be paid back before the next time.
        if now - self._heard_at > settings.every_seconds / 2 and self._allowance >= 0:
            return len(self._waiting)
        # Even with no backlog, a burst would make the other shards late for their deadlines.
        span = _PART_OF_CPU_SHARE * elapsed if budget.is_behind else settings.every_seconds
        in_time = settings.cpu_share * budget.share * span / max(self._cost, 1e-9)
        return min(max(int(self._allowance), 0), math.ceil(steady + in_time))

    def _movement(self, key: bytes) -> float:
        """By how many standard errors, in proportion, the new rows can have moved the curve."""
        rows, summary = self._waiting[key].rows, self._summaries[key]
        return rows / math.sqrt(summary.published + rows)

    def _falling_due(self, now: float) -> int:
        """How many of the oldest must go now, if later checkpoints are to do no more than a part.

        An interval is left for the rows' way here, and for the turns of the other shards.
        """
        settings = self._settings
        turns = settings.max_wait_seconds / settings.every_seconds - 1
        part = math.ceil(len(self._summaries) / max(math.floor(turns), 1))
        ages = now - np.array([change.since for change in self._waiting.values()])
        later_turns = np.floor(turns - ages / settings.every_seconds).clip(0)
        return int(np.max(np.arange(1, len(ages) + 1) - part * later_turns, initial=0))


def _summarise(snapshot: Snapshot, summary: Summary) -> None:
    summary.published = snapshot.n
    summary.mse, summary.cmse, summary.cmse_basis = snapshot.mse, snapshot.cmse, snapshot.cmse_basis
    summary.quantiles = snapshot.quantiles
    summary.drift = snapshot.drift.score if snapshot.drift else None
    summary.alarm = bool(snapshot.drift and snapshot.drift.alarm)
    summary.set_aside = snapshot.set_aside
    summary.set_aside_values = tuple(snapshot.set_aside_values)
