"""A shard's rows between two checkpoints.

Rows wait here, not in estimators: a row takes 16 to 40 bytes and an estimator a thousand times
that, so memory does not depend on the number of keys, and a failed checkpoint has nothing to undo.

A router sends each source partition's rows in order, from a point that has already arrived. So a
row is new exactly when its position is past the last one counted from that source.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stream_app.engine.curve import Curve
from stream_app.engine.model import Model
from stream_app.formats.records import Records
from stream_app.wire import stored
from stream_app.wire.parcel import DeleteKey, Parcel, decode_routed
from stream_app.wire.rows import Rows, by_key
from stream_app.wire.snapshot import curve_key, encode_snapshot
from stream_app.wire.stored import Progress, State, Summary

# Roughly what Python spends on a parcel's objects, and on each of its keys.
_PARCEL_OVERHEAD, _KEY_OVERHEAD = 1000, 64
_WORTH_MERGING = 100  # runs saved


class Change(NamedTuple):
    """A curve's new state and snapshot, or None for all three if it is deleted."""

    key: bytes
    state: bytes | None = None
    snapshot: bytes | None = None
    summary: Summary | None = None


@dataclass
class Pending:
    rows: dict[int, list[Rows]] = field(default_factory=lambda: defaultdict(list))
    deleted: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    size: int = 0  # bytes

    def fold(
        self, models: Mapping[int, Model], read: Callable[[bytes], State | None], now: float
    ) -> Iterator[Change]:
        """Apply the rows to the stored states. Rows of a model that is gone are dropped."""
        for generation, model in models.items():
            deleted = set(self.deleted.get(generation, ()))
            parts = self.rows.get(generation)
            for key, values in by_key(parts) if parts else ():
                name = curve_key(model.name, key)
                before = None if key in deleted else read(name)
                deleted.discard(key)
                if before and before.summary.generation == generation:
                    curve = Curve.restore(model, before)
                else:
                    curve = Curve.new(model, key)
                curve.update(values)
                snapshot = curve.snapshot()
                state = curve.state(snapshot, now)
                yield Change(name, stored.dump(state), encode_snapshot(snapshot), state.summary)
            for key in deleted:
                yield Change(curve_key(model.name, key))


class Inbox:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.pending = Pending()

    def accept(self, records: Records, end: int) -> Counter[int]:
        """Take in routed records up to offset `end`. Returns the new rows of each generation."""
        accepted: Counter[int] = Counter()
        for message in map(decode_routed, records.values()):
            if isinstance(message, DeleteKey):
                self._delete(message)
            else:
                accepted[message.generation] += self._add(message)
        self.progress.offset = end
        return accepted

    def take(self) -> tuple[Pending, Progress]:
        """Hand over what is waiting, with the progress that it completes."""
        pending, self.pending = self.pending, Pending()
        return pending, copy.deepcopy(self.progress)

    def _add(self, parcel: Parcel) -> int:
        counted = self.progress.counted.setdefault(parcel.generation, {})
        rows = parcel.open().after(counted.get(parcel.source, -1))
        if len(rows.runs):
            counted[parcel.source] = rows.last_position
            if not parcel.timed and len(rows.runs) - len(rows.keys) > _WORTH_MERGING:
                rows = rows.merged()
            self.pending.rows[parcel.generation].append(rows)
            self.pending.size += rows.runs.nbytes + len(parcel.values)
            self.pending.size += _PARCEL_OVERHEAD + _KEY_OVERHEAD * len(rows.keys)
        return len(rows.values)

    def _delete(self, order: DeleteKey) -> None:
        self.pending.deleted[order.generation].add(order.key)
        waiting = self.pending.rows[order.generation]
        waiting[:] = [rows.without(order.key) for rows in waiting]
        self.pending.size += _PARCEL_OVERHEAD
