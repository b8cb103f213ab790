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
from stream_app.wire.catalog import Seen

log = logging.getLogger(__name__)

# With no backlog, fetches start this far apart, since a batch costs more than its records do. While
# they bring less than a bundle, the pause doubles, up to a part of the checkpoints' interval.
_SHORTEST_PAUSE_SECONDS = 0.15
_FETCHES_AN_INTERVAL = 5
_LONGEST_PAUSE_SECONDS = 1
_BUNDLE_BYTES = 256 << 10


class Cursor:
    """A reader's place in a partition. Fetches run ahead of it; `admit` keeps them in line."""

    def __init__(
        self, position: int, out_of_range: Callable[[], None], seen: Seen | None = None
    ) -> None:
        self.position = position
        self.fetched = position
        self.lag = 0  # beyond `fetched`
        self.lap = 0
        self.seen = seen or Seen()  # the furthest that anyone has fetched, which the log must keep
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
    interval: float,
) -> AsyncIterator[tuple[TopicPartition, list[Delivery]]]:
    """Fetch for ever for whichever cursors `readers` returns. Small batches come in bundles."""
    longest = min(interval / _FETCHES_AN_INTERVAL, _LONGEST_PAUSE_SECONDS)
    waiting: dict[TopicPartition, _Waiting] = {}
    pause = _SHORTEST_PAUSE_SECONDS
    while True:
        started, cursors, stocked = time.monotonic(), readers(), {tp.topic for tp in waiting}
        asked = {tp: cursor for tp, cursor in cursors.items() if tp.topic not in stocked}
        answered = await _fetch(cluster, asked, check_topics)
        waiting |= answered
        moved, size = False, 0
        for bundle in _bundles(_next_batches(waiting, cursors)):
            moved, size = True, size + sum(len(each.batch.records.data) for each in bundle)
            if bundle := [each for each in bundle if each.batch.end > each.batch.start]:
                yield bundle[0].tp, bundle
            await asyncio.sleep(0)
        unanswered = asked.keys() - answered.keys()  # their lag is no reason to ask again at once
        is_backlog = moved and any(at.lag for tp, at in readers().items() if tp not in unanswered)
        is_light = size < _BUNDLE_BYTES and not (is_backlog or unanswered)
        pause = max(min(2 * pause, longest) if is_light else 0, _SHORTEST_PAUSE_SECONDS)
        while not is_backlog and (left := started + pause - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 2 * _SHORTEST_PAUSE_SECONDS))
            if readers() != cursors:  # as after a rebalance, when rows have waited long enough
                pause = _SHORTEST_PAUSE_SECONDS / 2


def _bundles(found: Iterator[Delivery]) -> Iterator[list[Delivery]]:
    """Batches of one topic that are small together, each of another partition."""
    bundle: dict[TopicPartition, Delivery] = {}
    size = 0
    for delivery in found:
        own = len(delivery.batch.records.data) or PIECE_BYTES
        topics = {tp.topic for tp in bundle} - {delivery.tp.topic}
        if bundle and (topics or delivery.tp in bundle or size + own > _BUNDLE_BYTES):
            yield list(bundle.values())
            bundle, size = {}, 0
        bundle[delivery.tp], size = delivery, size + own
        if size >= _BUNDLE_BYTES:
            yield list(bundle.values())
            bundle, size = {}, 0
    if bundle:
        yield list(bundle.values())


async def _fetch(
    cluster: Cluster,
    cursors: dict[TopicPartition, Cursor],
    check_topics: Callable[[], Awaitable[None]],
) -> dict[TopicPartition, _Waiting]:
    laps = {tp: cursor.lap for tp, cursor in cursors.items()}
    try:
        answers = await cluster.fetch_lazily(
            {tp: cursor.fetched for tp, cursor in cursors.items()},
            seen={tp: cursor.seen for tp, cursor in cursors.items()},
        )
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
) -> Iterator[Delivery]:
    """Up to a fetch's worth of each topic that is being read, so that none holds up another.

    A partition leaves `waiting` when it is used up, or its reader has gone or disowned it.
    """
    room = Counter({tp.topic: FETCH_BYTES for tp in cursors})
    for tp, entry in sorted(waiting.items(), key=lambda pair: pair[0].topic):
        while room[tp.topic] > 0:
            wanted = cursors.get(tp) is entry.cursor and entry.lap == entry.cursor.lap
            if not (wanted and (batch := next(entry.batches, None))):
                del waiting[tp]
                break
            room[tp.topic] -= len(batch.records.data) or PIECE_BYTES  # that much was passed over
            entry.cursor.fetched, entry.cursor.lag = batch.end, batch.lag
            if batch.end > batch.start:
                entry.cursor.seen = max(entry.cursor.seen, batch.seen)
            yield Delivery(tp, entry.cursor, entry.lap, batch)
