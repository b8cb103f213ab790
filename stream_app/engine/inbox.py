"""A shard's rows between their arrival and a checkpoint.

A router sends each source partition's rows in order, from a point that has already arrived. So a
row is new exactly when its position is past the last one seen from that partition.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass, field

import numpy as np

from stream_app.formats.records import Records
from stream_app.wire.parcel import DeleteKey, Parcel, decode_routed
from stream_app.wire.rows import Rows
from stream_app.wire.stored import Progress

# Roughly what Python spends on a parcel's objects, and on each of its keys.
_PARCEL_OVERHEAD, _KEY_OVERHEAD = 1000, 64
_WORTH_MERGING = 100  # runs saved


def weight_of(rows: Rows) -> int:
    """The bytes of memory that they take while they wait."""
    return rows.runs.nbytes + rows.values.nbytes + _PARCEL_OVERHEAD + _KEY_OVERHEAD * len(rows.keys)


@dataclass
class Taken:
    """What one checkpoint works on. A deletion applies to the state, and not to these rows."""

    arrived: float | None = None  # when the first of it did
    rows: dict[int, list[Rows]] = field(default_factory=lambda: defaultdict(list))
    deleted: list[DeleteKey] = field(default_factory=list)


class Inbox:
    def __init__(self, progress: Progress) -> None:
        self.end = progress.offset
        self.size = 0  # bytes
        self.newest_generation = -1
        self._seen = progress.counted
        self._waiting = Taken()

    @property
    def waiting_since(self) -> float | None:
        return self._waiting.arrived

    def accept(self, records: Records, end: int, now: float) -> Counter[int]:
        """Take in routed records up to offset `end`. Returns the new rows of each generation."""
        accepted: Counter[int] = Counter()
        for message in map(decode_routed, records.values()):
            self.newest_generation = max(self.newest_generation, message.generation)
            parts = self._waiting.rows[message.generation]
            if isinstance(message, DeleteKey):
                parts[:] = [rows.without(message.key) for rows in parts]
                self._waiting.deleted.append(message)
                self.size += _PARCEL_OVERHEAD
            elif (rows := self._unseen(message)) is not None:
                if not message.detailed and len(rows.runs) - len(rows.keys) > _WORTH_MERGING:
                    rows = rows.merged()
                parts.append(rows)
                self.size += weight_of(rows)
                accepted[message.generation] += len(rows.values)
        self._waiting.arrived = self._waiting.arrived or (now if self.size else None)
        self.end = end
        return accepted

    def take(self, live: Container[int]) -> tuple[Taken, Progress]:
        """All that waits, and the progress that it completes. A deleted model's is dropped."""
        taken, self._waiting, self.size = self._waiting, Taken(), 0
        self._seen = {g: at for g, at in self._seen.items() if g in live}
        taken.rows = {g: parts for g, parts in taken.rows.items() if g in live and parts}
        taken.deleted = [order for order in taken.deleted if order.generation in live]
        return taken, Progress(self.end, copy.deepcopy(self._seen))

    def _unseen(self, parcel: Parcel) -> Rows | None:
        """The parcel's new rows, if it has any."""
        rows, seen = parcel.rows, self._seen.setdefault(parcel.generation, {})
        repeated, has_news = {}, False
        for partition, first, last in rows.stretches():
            source = f"{parcel.epoch}/{partition}"
            before = seen.get(source, -1)
            if first <= before:
                repeated[partition] = before
            if last > before:
                seen[source], has_news = last, True
        if repeated and has_news:
            partitions = rows.runs["partition"].tolist()
            rows = rows.after(np.array([repeated.get(each, -1) for each in partitions]))
        return rows if has_news else None
