"""Batches of source records to parcels for the keys' owners, and dead letters.

Small batches of several partitions are decoded as one and share their parcels, so that the cost of
a light load does not grow with the partitions times the shards.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_app.engine.model import Model
from stream_app.engine.plan import Plan
from stream_app.engine.selection import Selection, Skip, select
from stream_app.formats.columns import Fields
from stream_app.formats.encodings import Encodings
from stream_app.formats.limits import Unusable
from stream_app.formats.observations import ROW_BITS, Decoded, ObservationDecoder
from stream_app.formats.records import OFFSET, Records
from stream_app.wire.parcel import Parcel, encode_parcel, shard_of


class Unrouted(NamedTuple):
    """Records of one source partition."""

    records: Records
    partition: int
    epoch: str
    positions: Mapping[int, int]  # by generation: the first offset that each model has yet to see


@dataclass
class Routed:
    # By generation and shard. Each list must reach its shard in order.
    parcels: dict[tuple[int, int], list[bytes]] = field(default_factory=lambda: defaultdict(list))
    # By partition, and place in its records.
    dead_letters: dict[tuple[int, int], Unusable] = field(default_factory=dict)
    kept: Counter[str] = field(default_factory=Counter)  # rows, by model
    skipped: dict[str, Counter[Skip]] = field(default_factory=lambda: defaultdict(Counter))


class Router:
    def __init__(self, plan: Plan, shards: int, encodings: Encodings | None = None) -> None:
        self._plan = plan
        self._shards = shards
        self._decoders = {fields: ObservationDecoder(fields, encodings) for fields in plan.readings}
        # Newest first: a later model's fields usually include an earlier one's.
        self._models = sorted(plan.models, key=lambda model: -model.generation)

    def route(self, batches: Sequence[Unrouted], now: float = math.inf) -> Routed:
        """Each batch is of another partition."""
        alike: dict[tuple[str, int, tuple[Model, ...]], list[Unrouted]] = defaultdict(list)
        for batch in batches:
            for first, models in self._by_first_record(batch).items():
                alike[batch.epoch, first, tuple(models)].append(batch)
        routed = Routed()
        for (epoch, first, together), group in alike.items():
            self._route(group, epoch, first, together, now, routed)
        return routed

    def select(
        self, records: Records, models: Sequence[Model], now: float
    ) -> Iterator[tuple[Model, Decoded, Selection]]:
        """What each model makes of the records."""
        done: dict[Fields, Decoded] = {}
        for model in models:
            decoded = self._decode_once(records, self._plan.judged[model], done)
            yield model, decoded, select(model.settings, decoded.columns, now)

    def _by_first_record(self, batch: Unrouted) -> dict[int, list[Model]]:
        """The models that have records to see, by the place of the first of those."""
        offsets, found = batch.records.index[OFFSET], defaultdict(list)
        for model in self._models:
            if model.generation in batch.positions:
                found[int(offsets.searchsorted(batch.positions[model.generation]))].append(model)
        found.pop(len(offsets), None)
        return found

    def _route(
        self,
        batches: list[Unrouted],
        epoch: str,
        first: int,
        models: Sequence[Model],
        now: float,
        routed: Routed,
    ) -> None:
        parts = [batch.records.part(first, batch.records.size) for batch in batches]
        sizes = [part.size for part in parts]
        partitions = np.repeat([batch.partition for batch in batches], sizes)
        offsets = np.concatenate([part.index[OFFSET] for part in parts])
        shifts = (offsets - np.arange(len(offsets))) << ROW_BITS
        starts = np.repeat(np.cumsum(sizes) - sizes - first, sizes)
        for model, decoded, (rows, skipped) in self.select(Records.joined(parts), models, now):
            for record, fault in decoded.rejects.items():
                routed.dead_letters[int(partitions[record]), record - int(starts[record])] = fault
            routed.kept[model.name] += len(rows.values)
            routed.skipped[model.name] += skipped
            # From places in the joined records back to places in the source.
            records = rows.runs["position"] >> ROW_BITS
            rows.runs["partition"] = partitions[records]
            rows.runs["position"] += shifts[records]
            shards = [shard_of(key, self._shards) for key in rows.keys]
            for shard, part in rows.split(shards, self._shards):
                parcel = Parcel(model.generation, epoch, any(model.needs), part)
                routed.parcels[model.generation, shard] += encode_parcel(parcel)

    def _decode_once(
        self, records: Records, fields: Fields, done: dict[Fields, Decoded]
    ) -> Decoded:
        for wider, decoded in done.items():
            if wider == fields or (decoded.plain and fields | wider == wider):
                return decoded
        done[fields] = self._decoders[fields].decode(records)
        return done[fields]
