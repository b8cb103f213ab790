"""Routing fetched batches: their parcels and dead letters go out, and their sources move on.

A partition's next parcels leave only when its last have arrived, so that a shard never gets a later
row without an earlier one.
"""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from stream_app.engine.positions import Positions
from stream_app.engine.router import Routed, Unrouted
from stream_app.formats.limits import Unusable
from stream_app.formats.records import OFFSET, VALUE_SIZE, Records
from stream_app.worker.context import Context
from stream_app.worker.feed import Cursor, Delivery
from stream_app.worker.sender import Outgoing
from stream_app.worker.source import Source

# A batch is decoded in parts of about this size, which bounds memory.
_PART_BYTES = 1 << 20
_MAX_PART_RECORDS = 50_000


class _Part(NamedTuple):
    source: Source
    cursor: Cursor
    positions: Positions
    records: Records
    end: int  # the offset that follows it

    @property
    def epoch(self) -> str:
        return self.positions.epoch_at(self.records.offset(0) if self.records.size else self.end)


async def route(
    context: Context, sources: Mapping[int, Source], deliveries: Sequence[Delivery]
) -> None:
    batches = []
    for delivery in deliveries:
        source, batch = sources.get(delivery.tp.partition), delivery.batch
        if source and source.positions and source.cursor and delivery.admit(source.cursor):
            source.cursor.position = batch.end
            parts = _split(batch.records, batch.end, source.positions.cuts)
            batches.append([_Part(source, source.cursor, source.positions, *p) for p in parts])
    for together in zip_longest(*batches):
        await _route_together(context, [part for part in together if part])
        await asyncio.sleep(0)


async def _route_together(context: Context, parts: list[_Part]) -> None:
    for part in parts:
        await context.learn_schemas(part.records)
        await part.source.flush()
        if part.positions.is_outdated and part.cursor is part.source.cursor:
            part.source.lose_place()
    parts = [part for part in parts if part.cursor is part.source.cursor]
    if context.is_leaving or not parts:
        return
    unrouted = [
        Unrouted(part.records, part.source.partition, part.epoch, part.positions.unseen)
        for part in parts
    ]
    routed = await context.decoding.run(partial(context.router.route, unrouted, time.time()))
    if context.is_leaving or any(part.cursor is not part.source.cursor for part in parts):
        return await _route_together(context, parts)  # without those that were given up meanwhile
    context.metrics.count_routed(routed)
    context.notices.tell_routed(routed)
    reached = [(part.positions, part.positions.advance(part.end)) for part in parts]
    sending = context.spawn(_send(context, _waves(context, routed, unrouted), reached))
    for part in parts:
        part.source.sending = sending


async def _send(
    context: Context, waves: list[list[Outgoing]], reached: list[tuple[Positions, dict[int, int]]]
) -> None:
    for wave in waves:
        await context.sender.deliver(wave)
    for positions, offsets in reached:
        positions.acknowledge(offsets)


def _waves(context: Context, routed: Routed, batches: list[Unrouted]) -> list[list[Outgoing]]:
    """Messages that may go out together: for each model, no more than one parcel a shard."""
    queues = [
        [Outgoing(context.settings.kafka.routed, parcel, None, shard) for parcel in parcels]
        for (_, shard), parcels in routed.parcels.items()
    ]
    waves = [list(filter(None, wave)) for wave in zip_longest(*queues)] or [[]]
    records = {batch.partition: batch.records for batch in batches}
    for (partition, record), fault in sorted(routed.dead_letters.items()):
        waves[0].append(_dead_letter(context, records[partition], partition, record, fault))
    return waves


def _dead_letter(
    context: Context, records: Records, partition: int, record: int, fault: Unusable
) -> Outgoing:
    kafka, key, value = context.settings.kafka, records.key(record), records.value(record)
    headers = {
        "reason": fault.reason,
        "detail": fault.detail[:500],
        "topic": kafka.observations,
        "partition": partition,
        "offset": records.offset(record),
    }
    room = context.dead_letter_bytes
    if len(key or b"") + len(value or b"") > room:
        headers["truncated"] = "true"
        key, value = key and key[: room // 2], value and value[: room // 2]
    if key is None and value is None:
        key = b""  # aiokafka sends no record without either
    encoded = [(name, str(text).encode(errors="replace")) for name, text in headers.items()]
    return Outgoing(kafka.dead_letters, value, key, None, encoded + records.headers(record))


def _split(records: Records, end: int, at_offsets: list[int]) -> list[tuple[Records, int]]:
    """The records in parts, each with the offset that follows it."""
    if len(records.data) <= _PART_BYTES and records.size <= _MAX_PART_RECORDS and not at_offsets:
        return [(records, end)]
    weights = records.index[VALUE_SIZE].clip(_PART_BYTES // _MAX_PART_RECORDS)
    by_size = (np.flatnonzero(np.diff(np.cumsum(weights) // _PART_BYTES)) + 1).tolist()
    asked = records.index[OFFSET].searchsorted(at_offsets).tolist()
    cuts = sorted({*by_size, *asked} - {0, records.size})
    spans = zip([0, *cuts], [*cuts, records.size], [*map(records.offset, cuts), end], strict=True)
    return [(records.part(start, stop), following) for start, stop, following in spans]
