"""One partition of the observations topic: where to read it from, and what may be committed."""

import asyncio
import logging
from typing import NoReturn

import msgspec
from aiokafka.structs import OffsetAndMetadata

from stream_app.engine.positions import Positions
from stream_app.kafka import connection
from stream_app.wire.catalog import Committed
from stream_app.worker.context import Context
from stream_app.worker.feed import Cursor

log = logging.getLogger(__name__)


class Source:
    def __init__(self, context: Context, partition: int) -> None:
        self._context = context
        self._topic = context.settings.kafka.observations
        self.partition = partition
        self.cursor: Cursor | None = None
        self.positions: Positions | None = None
        self.sending: asyncio.Task[None] | None = None  # its latest parcels and dead letters
        self.end = 0  # of the partition, open transactions included, when last asked
        self._last_cursor = Cursor(0, self.lose_place)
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

    @property
    def lag(self) -> int:
        """Fetches cannot tell: they stop at an open transaction, and whenever routing does."""
        if not (self.positions and self.positions.unseen):
            return 0
        fetchable = self._last_cursor.fetched + self._last_cursor.lag
        return max(max(self.end, fetchable) - min(self.positions.unseen.values()), 0)

    def lose_place(self) -> None:
        self.cursor = None
        self._lost.set()

    async def flush(self) -> None:
        if sending := self.sending:
            await asyncio.wait([sending])
            if sending.cancelled() or sending.exception():
                self.cursor = None  # the worker is stopping

    def committable(self) -> OffsetAndMetadata | None:
        if not (positions := self.positions):
            return None
        metadata = msgspec.json.encode(self._committed(positions)).decode()
        return OffsetAndMetadata(positions.offset, metadata)

    def _committed(self, positions: Positions) -> Committed:
        committed = positions.committed
        committed.seen, committed.catalog = self._last_cursor.seen, self._context.catalog_topic.seen
        return committed

    async def _open(self) -> None:
        context, partition = self._context, self.partition
        await context.refresh_models()
        await context.check_topics()
        if self.positions:
            committed = self._committed(self.positions)
        else:
            committed = (await context.catalog_topic.committed([partition]))[partition]
        catalog = context.catalog_topic.catalog
        seen = catalog.seen_in(partition, committed)
        if (cut := await context.cluster.cut(self._topic, partition, seen)) is not None:
            message = (
                f'Topic "{self._topic}" lost records: partition {partition} had been read to offset'
                f" {seen.offset}, and was cut at {cut}, as by an unclean leader election. Run"
                " `livecurve resume` to go on from the cut; nothing is counted twice."
            )
            await context.catalog_topic.report_loss(self._topic, partition, seen, message)
        first, last = await context.cluster.span(self._topic, partition)
        seen = catalog.seen_in(partition, committed)  # a resume may have come meanwhile
        positions = Positions(catalog, partition, committed, context.configured)
        for generation, offsets in positions.fit_into(first, last).items():
            name = catalog.models[generation].definition["name"]
            context.notices.tell_lost_history(name, partition, offsets)
        self.positions, self.end = positions, last
        start = min(positions.unseen.values(), default=last)
        self.cursor = self._last_cursor = Cursor(start, self._lost.set, seen)
