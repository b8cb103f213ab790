"""Fetching for the agents: batches of a partition, each exactly where the last one ended.

What is fetched waits as it came, and is inflated only as fast as the agents take it. A topic is not
fetched again until none of it waits, so memory depends neither on partitions nor on compression.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import NamedTuple

from aiokafka import TopicPartition

from stream_app.kafka import connection
from stream_app.kafka.batches import PIECE_BYTES
from stream_app.kafka.cluster import FETCH_BYTES, Batch, Cluster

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


class _Waiting(NamedTuple):
    cursor: Cursor
    lap: int
    batches: Iterator[Batch]


async def deliveries(
    cluster: Cluster,
    readers: Callable[[], dict[TopicPartition, Cursor]],
    check_topics: Callable[[], Awaitable[None]],
) -> AsyncIterator[tuple[TopicPartition, Delivery]]:
    """Fetch for ever for whichever cursors `readers` returns."""
    waiting: dict[TopicPartition, _Waiting] = {}
    while True:
        due = time.monotonic() + _FETCH_EVERY_SECONDS
        cursors, stocked = readers(), {tp.topic for tp in waiting}
        asked = {tp: cursor for tp, cursor in cursors.items() if tp.topic not in stocked}
        answered = await _fetch(cluster, asked, check_topics)
        waiting |= answered
        moved = False
        for tp, (cursor, lap, _), batch in _next_batches(waiting, cursors):
            moved = True
            cursor.fetched, cursor.lag = batch.end, batch.lag
            if batch.end > batch.start:
                yield tp, Delivery(tp, cursor, lap, batch)
            await asyncio.sleep(0)
        unanswered = asked.keys() - answered.keys()  # their lag is no reason to ask again at once
        if not (moved and any(at.lag for tp, at in readers().items() if tp not in unanswered)):
            await asyncio.sleep(due - time.monotonic())


async def _fetch(
    cluster: Cluster,
    cursors: dict[TopicPartition, Cursor],
    check_topics: Callable[[], Awaitable[None]],
) -> dict[TopicPartition, _Waiting]:
    laps = {tp: cursor.lap for tp, cursor in cursors.items()}
    try:
        answers = await cluster.fetch_lazily({tp: cursor.fetched for tp, cursor in cursors.items()})
        # A fetch names its topic only by name. Only a look afterwards proves which one it was.
        if any(fetched and fetched.lag for fetched in answers.values()):
            await check_topics()
    except connection.PASSING as error:
        connection.raise_if_refused(error, "a fetch")
        log.debug("Fetch failed: %s", connection.describe(error))
        return {}
    waiting = {}
    for tp, fetched in answers.items():
        cursor = cursors[tp]
        if laps[tp] != cursor.lap:
            continue
        if fetched is None:
            cursor.out_of_range()
        else:
            cursor.lag = fetched.lag
            waiting[tp] = _Waiting(cursor, cursor.lap, fetched.batches)
    return waiting


def _next_batches(
    waiting: dict[TopicPartition, _Waiting], cursors: dict[TopicPartition, Cursor]
) -> Iterator[tuple[TopicPartition, _Waiting, Batch]]:
    """Up to a fetch's worth of each topic that is being read, so that none holds up another.

    A partition leaves `waiting` when it is used up, or its reader has gone or disowned it.
    """
    room = Counter({tp.topic: FETCH_BYTES for tp in cursors})
    for tp, entry in list(waiting.items()):
        while room[tp.topic] > 0:
            wanted = cursors.get(tp) is entry.cursor and entry.lap == entry.cursor.lap
            if not (wanted and (batch := next(entry.batches, None))):
                del waiting[tp]
                break
            room[tp.topic] -= len(batch.records.data) or PIECE_BYTES  # that much was passed over
            yield tp, entry, batch
