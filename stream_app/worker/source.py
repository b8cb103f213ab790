"""One partition of the observations topic: route each batch, and note what may be committed.

An offset is committed only after everything before it is acknowledged, so a crash repeats rows,
which their owners drop, and never loses one.
"""

import asyncio
import time
from itertools import zip_longest
from typing import NoReturn

import msgspec
import numpy as np
from aiokafka.structs import OffsetAndMetadata

from stream_app.errors import UserError
from stream_app.formats.limits import Unusable
from stream_app.formats.records import VALUE_SIZE, Records
from stream_app.kafka import connection
from stream_app.wire.catalog import Committed
from stream_app.worker.context import Context
from stream_app.worker.feed import Cursor, Delivery
from stream_app.worker.sender import Outgoing

# A batch is decoded in parts of about this size, which bounds memory and the event loop's stalls.
_PART_BYTES = 1 << 20
_MAX_PART_RECORDS = 50_000


class Source:
    def __init__(self, context: Context, partition: int) -> None:
        self._context = context
        self._topic = context.settings.kafka.observations
        self.partition = partition
        self.cursor: Cursor | None = None
        self._acknowledged = Committed("", {})
        self._positions: dict[int, int] = {}  # of the configured models, by generation
        self._sending: asyncio.Task[None] | None = None
        self._lost = asyncio.Event()

    async def run(self) -> NoReturn:
        """Find where to read from, and again whenever the broker does not have that offset."""
        try:
            while True:
                try:
                    await self._open()
                    await self._lost.wait()
                    self._lost.clear()
                except connection.PASSING as error:
                    connection.raise_if_refused(error, f'reading "{self._topic}"')
                self.cursor = None
                await self.flush()
                await asyncio.sleep(0.5)
        finally:
            self.cursor = None
            if self._sending:
                self._sending.cancel()

    async def route(self, delivery: Delivery) -> None:
        context, cursor, batch = self._context, self.cursor, delivery.batch
        if cursor is None or not delivery.admit(cursor):
            return
        cursor.position = batch.end
        for records, end in _parts(batch.records, batch.end):
            await context.learn_schemas(records)
            await self.flush()
            if (
                self._acknowledged.epoch
                != context.catalog_topic.catalog.floor(self.partition).epoch
            ):
                self.cursor = None
                self._lost.set()
            if cursor is not self.cursor:
                return
            source = f"{self._acknowledged.epoch}/{self.partition}"
            routed = context.router.route(records, source, self._positions, time.time())
            context.metrics.count_routed(routed)
            # One parcel a shard at a time: a later one must not arrive without an earlier one.
            lanes = [
                [Outgoing(context.settings.kafka.routed, parcel, None, shard) for parcel in parcels]
                for (_, shard), parcels in routed.parcels.items()
            ]
            waves = [list(filter(None, wave)) for wave in zip_longest(*lanes)] or [[]]
            waves[0] += [
                self._dead_letter(records, *bad) for bad in sorted(routed.dead_letters.items())
            ]
            self._positions = {model: max(end, at) for model, at in self._positions.items()}
            self._sending = context.spawn(self._send(waves, self._positions))
            await asyncio.sleep(0)

    async def flush(self) -> None:
        if sending := self._sending:
            await asyncio.wait([sending])
            if sending.cancelled() or sending.exception():
                self.cursor = None  # the worker is stopping, or has lost the partition

    def committable(self) -> OffsetAndMetadata | None:
        if not self._acknowledged.epoch:
            return None
        offsets, live = self._acknowledged.offsets, self._context.catalog_topic.catalog.models
        kept = Committed(self._acknowledged.epoch, {g: offsets[g] for g in offsets if g in live})
        offset = min((offsets[g] for g in self._positions), default=0)
        return OffsetAndMetadata(offset, msgspec.json.encode(kept).decode())

    async def _open(self) -> None:
        context, partition = self._context, self.partition
        await context.refresh_models()
        await context.check_topics()
        catalog = context.catalog_topic.catalog
        committed = self._acknowledged
        if not committed.epoch:
            committed = (await context.catalog_topic.committed([partition]))[partition]
        everyone = catalog.positions(partition, committed)
        positions = {g: everyone[g] for g in context.configured if g in everyone}
        first, last = await context.cluster.span(self._topic, partition)
        for generation, position in positions.items():
            if not first <= position <= last:
                unsure = "" if committed.epoch else ", or the group's offsets were reset"
                raise UserError(
                    f'Topic "{self._topic}" was truncated{unsure}: model'
                    f' "{context.models[generation].name}" needs partition {partition} from offset'
                    f" {position}, but it now runs from {first} to {last}. Run `livecurve resume`"
                    " to go on from what is there; nothing is counted twice."
                )
        self._acknowledged = Committed(catalog.floor(partition).epoch, everyone)
        self._positions = positions
        self.cursor = Cursor(min(positions.values(), default=last), self._lost.set)

    async def _send(self, waves: list[list[Outgoing]], positions: dict[int, int]) -> None:
        for wave in waves:
            await self._context.sender.deliver(wave)
        self._acknowledged.offsets |= positions

    def _dead_letter(self, records: Records, record: int, fault: Unusable) -> Outgoing:
        key, value = records.key(record), records.value(record)
        headers = {
            "reason": fault.reason,
            "detail": fault.detail[:500],
            "topic": self._topic,
            "partition": self.partition,
            "offset": records.offset(record),
        }
        room = self._context.dead_letter_bytes
        if len(key or b"") + len(value or b"") > room:
            headers["truncated"] = "true"
            key, value = key and key[: room // 2], value and value[: room // 2]
        if key is None and value is None:
            key = b""  # aiokafka sends no record without either
        encoded = [(name, str(text).encode(errors="replace")) for name, text in headers.items()]
        encoded += records.headers(record)
        return Outgoing(self._context.settings.kafka.dead_letters, value, key, None, encoded)


def _parts(records: Records, end: int) -> list[tuple[Records, int]]:
    """The records in parts, each with the offset that follows it."""
    weights = records.index[VALUE_SIZE].clip(_PART_BYTES // _MAX_PART_RECORDS)
    cuts = (np.flatnonzero(np.diff(np.cumsum(weights) // _PART_BYTES)) + 1).tolist()
    if not cuts:
        return [(records, end)]
    spans = zip([0, *cuts], [*cuts, records.size], [*map(records.offset, cuts), end], strict=True)
    return [(records.part(start, stop), following) for start, stop, following in spans]
