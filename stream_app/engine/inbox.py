"""A shard's rows between their arrival and a checkpoint.

A router sends each source partition's rows in order, from a point that has already arrived. So a
row is new exactly when its position is past the last one seen from that partition.
"""

import copy
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_app.engine.model import Model
from stream_app.formats.records import OFFSET, Records
from stream_app.wire.parcel import DeleteKey, Parcel, decode_routed
from stream_app.wire.rows import Rows
from stream_app.wire.stored import Progress

# Roughly what Python spends on a parcel's objects, and on each of its keys.
_PARCEL_OVERHEAD, _KEY_OVERHEAD = 1000, 64
_WORTH_MERGING = 100  # runs saved


def weight_of(rows: Rows) -> int:
    """The bytes of memory that they take while they wait."""
    return rows.runs.nbytes + rows.values.nbytes + _PARCEL_OVERHEAD + _KEY_OVERHEAD * len(rows.keys)


class _Arrival(NamedTuple):
    offset: int
    time: float
    generation: int
    content: Rows | DeleteKey
    reached: dict[str, int]  # the last position, by source
    size: int


@dataclass
class Taken:
    """What one checkpoint works on. A deletion applies to the state, and not to these rows."""

    arrived: float  # when the first of it did
    rows: dict[int, list[Rows]] = field(default_factory=lambda: defaultdict(list))
    deleted: list[DeleteKey] = field(default_factory=list)


class Inbox:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress  # as of what has been taken
        self.end = progress.offset
        self.size = 0  # bytes
        self.newest_generation = -1
        self._seen = copy.deepcopy(progress.counted)
        self._arrivals: deque[_Arrival] = deque()

    @property
    def waiting_since(self) -> float | None:
        return self._arrivals[0].time if self._arrivals else None

    def accept(self, records: Records, end: int, now: float) -> Counter[int]:
        """Take in routed records up to offset `end`. Returns the new rows of each generation."""
        accepted: Counter[int] = Counter()
        for offset, value in zip(records.index[OFFSET].tolist(), records.values(), strict=True):
            message = decode_routed(value)
            if isinstance(message, DeleteKey):
                self._hold(_Arrival(offset, now, message.generation, message, {}, _PARCEL_OVERHEAD))
                continue
            rows, reached = self._unseen(message)
            if reached:
                if not message.detailed and len(rows.runs) - len(rows.keys) > _WORTH_MERGING:
                    rows = rows.merged()
                self._hold(
                    _Arrival(offset, now, message.generation, rows, reached, weight_of(rows))
                )
                accepted[message.generation] += len(rows.values)
        self.end = end
        return accepted

    def take(self, models: Mapping[int, Model], seconds: float, now: float) -> Taken:
        """The oldest arrivals, up to about `seconds` of learning. A deleted model's are dropped."""
        taken, counted = Taken(self.waiting_since or now), self.progress.counted
        while self._arrivals and seconds > 0:
            _, _, generation, content, reached, size = self._arrivals.popleft()
            self.size -= size
            if generation not in models:
                continue
            parts = taken.rows[generation]
            if isinstance(content, DeleteKey):
                parts[:] = [rows.without(content.key) for rows in parts]
                taken.deleted.append(content)
            else:
                parts.append(content)
                counted.setdefault(generation, {}).update(reached)
                seconds -= models[generation].pace.seconds(len(content.values))
        self.progress.offset = self._arrivals[0].offset if self._arrivals else self.end
        self.progress.counted = {g: at for g, at in counted.items() if g in models}
        return taken

    def _unseen(self, parcel: Parcel) -> tuple[Rows, dict[str, int]]:
        """The parcel's new rows, and the positions that they reach."""
        rows, seen = parcel.rows, self._seen.setdefault(parcel.generation, {})
        reached, repeated = {}, {}
        for partition, first, last in rows.stretches():
            source = f"{parcel.epoch}/{partition}"
            before = seen.get(source, -1)
            if first <= before:
                repeated[partition] = before
            if last > before:
                seen[source] = reached[source] = last
        if repeated and reached:
            partitions = rows.runs["partition"].tolist()
            rows = rows.after(np.array([repeated.get(each, -1) for each in partitions]))
        return rows, reached

    def _hold(self, arrival: _Arrival) -> None:
        self._arrivals.append(arrival)
        self.size += arrival.size
        self.newest_generation = max(self.newest_generation, arrival.generation)
