"""The partitions that the group has given this worker, and which of them to read now."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from stream_app.config.settings import MEGABYTE
from stream_app.kafka.fetcher import Cause
from stream_app.wire.catalog import Committed
from stream_app.worker.context import Context
from stream_app.worker.feed import Cursor
from stream_app.worker.metrics import Status
from stream_app.worker.owner import Owner
from stream_app.worker.source import Source
from stream_app.worker.stalls import Stalls
from stream_app.worker.store import ShardStore

log = logging.getLogger(__name__)

_NEARLY_FULL = 0.75  # of the memory for waiting rows

Cursors = dict[TopicPartition, Cursor]


class Partitions:
    def __init__(self, context: Context, open_store: Callable[[int], ShardStore]) -> None:
        self._context = context
        self._kafka = context.settings.kafka
        self._open_store = open_store
        self._running: dict[TopicPartition, asyncio.Task[Any]] = {}
        self._stalls = Stalls(context)
        self.sources: dict[int, Source] = {}
        self.owners: dict[int, Owner] = {}

    async def assign(self, assigned: set[TopicPartition]) -> None:
        """Partitions that stay with us carry on. Those that leave are simply dropped."""
        revoked = self._running.keys() - assigned
        for tp in revoked:
            del (self.owners if tp.topic == self._kafka.routed else self.sources)[tp.partition]
            self._running[tp].cancel()
        await asyncio.gather(*map(self._running.pop, revoked), return_exceptions=True)
        for tp in sorted(assigned - self._running.keys()):
            self._running[tp] = self._context.spawn(self._new_reader(tp).run())
        for cursor in self._cursors().values():
            cursor.rewind()
        log.info("Serving %d source partitions and %d shards", len(self.sources), len(self.owners))

    @property
    def have_recovered(self) -> bool:
        return len(self._cursors()) == len(self._running)

    @property
    def are_behind(self) -> bool:
        return any(cursor.unread for cursor in self._cursors().values())

    def to_read(self) -> Cursors:
        """The back-pressure: sources wait for the shards, and shards for room in memory."""
        shards = self._shard_cursors()
        if self._filled() > 1:
            return {}
        behind = len(shards) < len(self.owners) or any(cursor.lag for cursor in shards.values())
        return shards if behind or self._context.is_leaving else self._cursors()

    def make_room(self) -> None:
        """Checkpoint early when waiting rows are about to fill their memory."""
        shards, filled = self._context.shards, self._filled()
        fullest = sorted(shards, key=lambda number: -shards[number].pending_bytes)
        if filled > 1:
            self._context.pacer.hurry(number for number in fullest if shards[number].pending_bytes)
        elif not self._context.is_leaving:
            self._context.pacer.hurry(fullest[:1] if filled > _NEARLY_FULL else ())

    def committable(self) -> dict[TopicPartition, OffsetAndMetadata]:
        offsets = {
            TopicPartition(self._kafka.observations, partition): offset
            for partition, source in self.sources.items()
            if (offset := source.committable())
        }
        # These offsets are for tools that show lag. Recovery reads the changelog's progress.
        for number, owner in self.owners.items():
            if owner.shard:
                metadata = msgspec.json.encode(Committed("", {}, owner.seen)).decode()
                routed = TopicPartition(self._kafka.routed, number)
                offsets[routed] = OffsetAndMetadata(owner.shard.durable, metadata)
        return offsets

    async def look_for_stalls(self) -> None:
        """Log why partitions stand still, and find out how much waits in the source."""
        self._stalls.tell(self._cursors())
        cluster, topic = self._context.cluster, self._kafka.observations
        stalls = cluster.stalls.items()
        away = {tp for tp, stall in stalls if stall.cause is Cause.BROKER_ERROR}
        asked = {n: s for n, s in self.sources.items() if TopicPartition(topic, n) not in away}
        for number, end in (await cluster.offsets(topic, asked, end=True)).items():
            asked[number].end = end

    def status(self) -> Status:
        now, shards = time.time(), self._context.shards.values()
        return Status(
            summaries=(each for shard in shards for each in shard.ledger.summaries.values()),
            lags={number: source.lag for number, source in self.sources.items()},
            stalled_seconds=self._stalls.seconds(self._cursors()),
            unpublished_seconds=now
            - min((s.unpublished_since or now for s in shards), default=now),
            pending_bytes=sum(shard.pending_bytes for shard in shards),
            journal_bytes=sum(shard.ledger.journal.weight for shard in shards),
            ready_shards=len(shards),
            recovering_shards=len(self.owners) - len(shards),
        )

    def _new_reader(self, tp: TopicPartition) -> Source | Owner:
        number = tp.partition
        if tp.topic == self._kafka.observations:
            return self.sources.setdefault(number, Source(self._context, number))
        owner = Owner(self._context, number, self._open_store(number))
        return self.owners.setdefault(number, owner)

    def _filled(self) -> float:
        room = self._context.settings.state.pending_megabytes * MEGABYTE
        return sum(shard.pending_bytes for shard in self._context.shards.values()) / room

    def _cursors(self) -> Cursors:
        return self._source_cursors() | self._shard_cursors()

    def _source_cursors(self) -> Cursors:
        topic = self._kafka.observations
        return {TopicPartition(topic, n): s.cursor for n, s in self.sources.items() if s.cursor}

    def _shard_cursors(self) -> Cursors:
        topic = self._kafka.routed
        return {TopicPartition(topic, n): o.cursor for n, o in self.owners.items() if o.cursor}
