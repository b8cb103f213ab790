"""Fetching for the agents: whole partition batches, each exactly where the last one ended."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from aiokafka import TopicPartition

from stream_app.kafka import connection
from stream_app.kafka.cluster import Batch, Cluster

log = logging.getLogger(__name__)

# With no backlog, fetches start this far apart, since a batch costs more than its records do.
_FETCH_EVERY_SECONDS = 0.15


class Cursor:
    """A reader's place in a partition. Fetches run ahead of it; `admit` keeps them in line."""

    def __init__(self, position: int, out_of_range: Callable[[], None]) -> None:
        self.position = position
        self.fetched = position
        self.lag = 0  # beyond `fetched`
        self.lap = 0
        self.out_of_range = out_of_range

    @property
    def unread(self) -> int:
        return self.fetched + self.lag - self.position

    def rewind(self) -> None:
        """Disown the batches under way, and fetch from the position again."""
        self.fetched = self.position
        self.lap += 1


class Delivery(NamedTuple):
    tp: TopicPartition
    cursor: Cursor
    lap: int
    batch: Batch

    def admit(self, cursor: Cursor | None) -> bool:
        """Whether this is the very batch that the reader at `cursor` needs next."""
        if cursor is not self.cursor or self.lap != cursor.lap:
            return False
        if self.batch.start != cursor.position:
            cursor.rewind()
            return False
        return True


async def deliveries(
    cluster: Cluster,
    readers: Callable[[], dict[TopicPartition, Cursor]],
    check_topics: Callable[[], Awaitable[None]],
) -> AsyncIterator[tuple[TopicPartition, Delivery]]:
    """Fetch for ever for whichever cursors `readers` returns."""
    while True:
        due = time.monotonic() + _FETCH_EVERY_SECONDS
        asked = {tp: (cursor, cursor.lap) for tp, cursor in readers().items()}
        try:
            batches = await cluster.fetch({tp: cursor.fetched for tp, (cursor, _) in asked.items()})
            # A fetch names its topic only by name. Only a look afterwards proves which one it was.
            if any(batch and batch.end > batch.start for batch in batches.values()):
                await check_topics()
        except connection.PASSING as error:
            connection.raise_if_refused(error, "a fetch")
            log.debug("Fetch failed: %s", connection.describe(error))
            batches = {}
        moved = False
        for tp, batch in batches.items():
            cursor, lap = asked[tp]
            if lap != cursor.lap:
                continue
            if batch is None:
                cursor.out_of_range()
                continue
            cursor.fetched, cursor.lag = batch.end, batch.lag
            if batch.end > batch.start:
                moved = True
                yield tp, Delivery(tp, cursor, lap, batch)
        unanswered = asked.keys() - batches.keys()  # their lag is no reason to ask again at once
        if not (moved and any(at.lag for tp, at in readers().items() if tp not in unanswered)):
            await asyncio.sleep(due - time.monotonic())
