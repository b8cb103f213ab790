"""The Faust application: two agents and a table, and the partitions that they have been given.

observations --route--> routed topic, by key --apply--> table, changelog and estimates
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn, cast

import faust
from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from aiokafka.structs import OffsetAndMetadata

from stream_app.config import Settings
from stream_app.config.settings import MEGABYTE
from stream_app.kafka import connection
from stream_app.kafka.cluster import Cluster
from stream_app.worker import hooks
from stream_app.worker.context import Context
from stream_app.worker.expiry import next_horizon
from stream_app.worker.feed import Cursor, Delivery, deliveries
from stream_app.worker.metrics import Metrics, Status
from stream_app.worker.pacer import Pacer
from stream_app.worker.shard import Shard
from stream_app.worker.source import Source
from stream_app.worker.store import ShardStore, database_options

log = logging.getLogger(__name__)

_UPKEEP_SECONDS = 1
_PURGE_SECONDS = 30
_QUEUED_BATCHES = 16
_NEARLY_FULL = 0.75  # of the memory for waiting rows


class Worker:
    def __init__(self, settings: Settings, cluster: Cluster, data_dir: Path) -> None:
        self.settings = settings
        self.sources: dict[int, Source] = {}
        self.shards: dict[int, Shard] = {}
        self._kafka = settings.kafka
        self._running: dict[TopicPartition, asyncio.Task[Any]] = {}
        self._leaving = False
        self._joined = False
        names = [model.name for model in settings.model]
        self.metrics = Metrics(names, settings.metrics.max_keys, self._status)
        pacer = Pacer(settings.snapshots, self._kafka.shards, self._is_behind)
        self.context = Context(settings, cluster, self.metrics, pacer)
        self.app = self._build_app(data_dir)

    @property
    def ready(self) -> bool:
        """In the group, in touch with the broker, and with every partition recovered."""
        readers: list[Source | Shard] = [*self.sources.values(), *self.shards.values()]
        settled = self._joined and not self._leaving and self.context.in_touch
        return settled and all(reader.cursor for reader in readers)

    async def start(self, url: str) -> None:
        """Join the group. The other workers find `url` in our client id."""
        session_ms = int(self._kafka.session_seconds * 1000)
        self.app.group_options = connection.client_options(self._kafka) | {
            "client_id": url,
            "session_timeout_ms": session_ms,
            "heartbeat_interval_ms": min(1000, session_ms // 3),
            "rebalance_timeout_ms": 20_000,
            "metadata_max_age_ms": 5000,  # how soon added partitions are noticed
        }
        for chore in (self._watch_topics, self._commit_regularly, self._purge, self._watch_faust):
            self.context.spawn(chore())
        if lifetime := self.settings.state.expire_seconds:
            self.context.spawn(self._advance_horizon(lifetime))
        await self.app.start()

    async def drain(self) -> None:
        """Stop reading the source, and checkpoint everything that has been read."""
        self._leaving = True
        if not self._joined:
            return
        for source in list(self.sources.values()):
            await source.flush()
        await self._commit()
        ends = await self.context.cluster.offsets(self._kafka.routed, self.shards, end=True)
        while late := [n for n, shard in self.shards.items() if shard.durable < ends.get(n, 0)]:
            self.context.pacer.hurry(late)
            await asyncio.sleep(0.02)
        await self._commit()

    async def stop(self) -> None:
        self._leaving = True
        await self.context.close()
        await self.app.stop()

    def _build_app(self, data_dir: Path) -> hooks.BatchApp:
        app = hooks.BatchApp(
            self._kafka.id,
            datadir=data_dir,
            tabledir=data_dir,
            Table=hooks.StateTable,
            TableManager=hooks.Tables,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_buffer_maxsize=_QUEUED_BATCHES,
            stream_wait_empty=False,
        )
        context = self.context
        app.fail = context.fail
        app.batches = lambda: deliveries(context.cluster, self._readers, context.check_topics)
        table = app.Table("state", partitions=self._kafka.shards)
        self._store = cast(hooks.Store, table.data)
        self._store.database_options = database_options(self.settings.state.cache_megabytes)

        def topic(name: str) -> faust.TopicT:
            return app.topic(name, schema=hooks.PassThrough(), acks=False)

        @app.agent(topic(self._kafka.observations), name="route")
        async def route(stream: faust.StreamT[Delivery]) -> None:
            async for delivery in stream:
                if (source := self.sources.get(delivery.tp.partition)) and not self._leaving:
                    await source.route(delivery)

        @app.agent(topic(self._kafka.routed), name="apply")
        async def apply(stream: faust.StreamT[Delivery]) -> None:
            async for delivery in stream:
                if shard := self.shards.get(delivery.tp.partition):
                    shard.accept(delivery)

        @app.on_partitions_assigned.connect  # type: ignore[arg-type]
        async def assigned(app: faust.App, partitions: Iterable[tuple[str, int]], **_: Any) -> None:
            await self._rebalance({TopicPartition(*tp) for tp in partitions})

        return app

    async def _rebalance(self, assigned: set[TopicPartition]) -> None:
        """Partitions that stay with us carry on. Those that leave are simply dropped."""
        if self._leaving:
            return
        revoked = self._running.keys() - assigned
        for tp in revoked:
            del (self.shards if tp.topic == self._kafka.routed else self.sources)[tp.partition]
            self._running[tp].cancel()
        await asyncio.gather(*map(self._running.pop, revoked), return_exceptions=True)
        for tp in sorted(assigned - self._running.keys()):
            self._running[tp] = self.context.spawn(self._new_reader(tp).run())
        for cursor in self._cursors(self.sources, self.shards).values():
            cursor.rewind()
        self._joined = True
        log.info("Serving %d source partitions and %d shards", len(self.sources), len(self.shards))

    def _new_reader(self, tp: TopicPartition) -> Source | Shard:
        if tp.topic == self._kafka.observations:
            return self.sources.setdefault(tp.partition, Source(self.context, tp.partition))
        changelog_id = self.context.catalog_topic.binding.topic_ids[self._kafka.changelog]
        store = ShardStore(self._store, tp.partition, changelog_id)
        return self.shards.setdefault(tp.partition, Shard(self.context, tp.partition, store))

    def _readers(self) -> dict[TopicPartition, Cursor]:
        """What to fetch now. This is the back-pressure: each stage waits for the next."""
        if self.app.rebalancing:
            return {}
        if self._leaving:
            return self._cursors({}, self.shards)
        filled = self._pending_bytes() / (self.settings.state.pending_megabytes * MEGABYTE)
        fullest = sorted(self.shards, key=lambda number: -self.shards[number].pending_bytes)
        if filled > 1:
            self.context.pacer.hurry(fullest)
            return {}
        self.context.pacer.hurry(fullest[:1] if filled > _NEARLY_FULL else ())
        if any(shard.cursor is None or shard.cursor.lag for shard in self.shards.values()):
            return self._cursors({}, self.shards)
        return self._cursors(self.sources, self.shards)

    def _cursors(
        self, sources: dict[int, Source], shards: dict[int, Shard]
    ) -> dict[TopicPartition, Cursor]:
        readers = ((self._kafka.observations, sources), (self._kafka.routed, shards))
        return {
            TopicPartition(topic, partition): reader.cursor
            for topic, by_partition in readers
            for partition, reader in by_partition.items()
            if reader.cursor
        }

    def _is_behind(self) -> bool:
        return any(cursor.unread for cursor in self._cursors(self.sources, self.shards).values())

    def _pending_bytes(self) -> int:
        return sum(shard.pending_bytes for shard in self.shards.values())

    def _status(self) -> Status:
        now, shards = time.monotonic(), self.shards.values()
        ready = sum(shard.cursor is not None for shard in shards)
        return Status(
            summaries=(summary for shard in shards for summary in shard.summaries.values()),
            lags={
                tp.partition: cursor.unread
                for tp, cursor in self._cursors(self.sources, {}).items()
            },
            unpublished_seconds=max(
                (now - (s.unpublished_since or now) for s in shards), default=0
            ),
            pending_bytes=self._pending_bytes(),
            ready_shards=ready,
            recovering_shards=len(shards) - ready,
        )

    async def _commit(self) -> None:
        offsets = {
            TopicPartition(self._kafka.observations, partition): offset
            for partition, source in self.sources.items()
            if (offset := source.committable())
        }
        for number, shard in self.shards.items():
            if shard.cursor:  # for tools that show lag; recovery reads the changelog's progress
                offsets[TopicPartition(self._kafka.routed, number)] = OffsetAndMetadata(
                    shard.durable, ""
                )
        assert isinstance(self.app.consumer, hooks.Consumer)
        await self.app.consumer.commit_offsets(offsets)

    async def _commit_regularly(self) -> NoReturn:
        while True:
            await asyncio.sleep(_UPKEEP_SECONDS)
            try:
                if self.app.consumer.started and self.app.tables.started:
                    await self._commit()
            except connection.PASSING as error:
                connection.raise_if_refused(error, f'membership of group "{self._kafka.id}"')

    async def _watch_topics(self) -> NoReturn:
        failed = False
        while True:
            try:
                await self.context.refresh_models()
                await self.context.check_topics()
            except connection.PASSING as error:
                connection.raise_if_refused(error, "a look at the topics")
                if not failed:
                    log.warning(
                        "Lost touch with Kafka, and waiting: %s", connection.describe(error)
                    )
                failed = True
            else:
                if failed:
                    log.info("In touch with Kafka again")
                failed = False
            await asyncio.sleep(_UPKEEP_SECONDS)

    async def _purge(self) -> NoReturn:
        """The routed topic has no retention: its records go when a checkpoint holds them."""
        while True:
            await asyncio.sleep(_PURGE_SECONDS)
            done = {
                TopicPartition(self._kafka.routed, number): RecordsToDelete(shard.durable)
                for number, shard in self.shards.items()
                if shard.durable
            }
            try:
                if done:
                    await self.context.cluster.admin.delete_records(done)
            except connection.PASSING as error:
                log.warning('Cannot purge "%s": %s', self._kafka.routed, connection.describe(error))

    async def _advance_horizon(self, lifetime: float) -> NoReturn:
        context = self.context
        while True:
            try:
                context.horizon = await next_horizon(
                    context.cluster, context.catalog_topic, context.configured, lifetime
                )
            except connection.PASSING as error:
                connection.raise_if_refused(error, "a look at the group's offsets")
            await asyncio.sleep(min(lifetime / 4, 60))

    async def _watch_faust(self) -> None:
        raise await self.app.wait_for_crash() or RuntimeError("Faust stopped")
