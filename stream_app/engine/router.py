"""A batch of source records to parcels for the keys' owners, and dead letters."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stream_app.engine.model import Model
from stream_app.engine.selection import Skip, fields_of, select
from stream_app.formats.columns import Fields
from stream_app.formats.encodings import Encodings
from stream_app.formats.limits import Unusable
from stream_app.formats.observations import Decoded, ObservationDecoder
from stream_app.formats.records import OFFSET, Records
from stream_app.wire.parcel import pack, shard_of


@dataclass
class Routed:
    # By generation and shard. Each list must reach its shard in order.
    parcels: dict[tuple[int, int], list[bytes]] = field(default_factory=dict)
    dead_letters: dict[int, Unusable] = field(default_factory=dict)  # by place in the batch
    kept: Counter[str] = field(default_factory=Counter)  # rows, by model
    skipped: dict[str, Counter[Skip]] = field(default_factory=lambda: defaultdict(Counter))


class Router:
    def __init__(
        self, models: list[tuple[Model, Fields]], shards: int, encodings: Encodings | None = None
    ) -> None:
        """Each model comes with the fields by which it judges a record."""
        self._models = [(model, _completed(fields, models)) for model, fields in models]
        self._shards = shards
        self._decoders = {
            fields: ObservationDecoder(fields, encodings) for _, fields in self._models
        }

    def route(
        self, records: Records, source: str, positions: Mapping[int, int], now: float = math.inf
    ) -> Routed:
        """`positions` gives, by generation, the first offset that each model has yet to see."""
        routed = Routed()
        decoded: dict[Fields, Decoded] = {}
        # Newest first: a later model's fields usually include an earlier one's.
        for model, fields in sorted(self._models, key=lambda pair: -pair[0].generation):
            if model.generation not in positions:
                continue
            first = int(np.searchsorted(records.index[OFFSET], positions[model.generation]))
            if first == records.size:
                continue
            if first:
                columns, rejects, _ = self._decoders[fields].decode(
                    records.part(first, records.size)
                )
            else:
                columns, rejects, _ = self._decode_once(records, fields, decoded)
            routed.dead_letters |= {first + record: fault for record, fault in rejects.items()}
            rows, skipped = select(model.settings, columns, now)
            routed.kept[model.name] += len(rows.values)
            routed.skipped[model.name] += skipped
            shards = [shard_of(key, self._shards) for key in rows.keys]
            label = model.generation, source, model.settings.forgets_by_time
            for shard, part in rows.split(shards, self._shards):
                routed.parcels[model.generation, shard] = pack(*label, part)
        return routed

    def _decode_once(
        self, records: Records, fields: Fields, done: dict[Fields, Decoded]
    ) -> Decoded:
        for wider, decoded in done.items():
            if wider == fields or (decoded.plain and fields | wider == wider):
                return decoded
        done[fields] = self._decoders[fields].decode(records)
        return done[fields]


def _completed(stored: Fields, models: list[tuple[Model, Fields]]) -> Fields:
    """Stored fields, with all that their models read now. Version 0.1 listed times as numbers."""
    needed = fields_of(*(model.settings for model, fields in models if fields == stored))
    moved = {time.name for time in needed.times} - {time.name for time in stored.times}
    return replace(stored, numbers=tuple(set(stored.numbers) - moved)) | needed
