"""The Faust application: two agents and a table, wired to the partitions that they are given.

observations --route--> routed topic, by key --apply--> table, changelog and estimates
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import faust
from aiokafka import TopicPartition

from stream_app.config import Settings
from stream_app.engine.shard import Shard
from stream_app.kafka import connection
from stream_app.kafka.cluster import Cluster
from stream_app.worker import hooks, routing
from stream_app.worker.chores import start_chores
from stream_app.worker.context import Context
from stream_app.worker.feed import Delivery, deliveries
from stream_app.worker.metrics import Metrics
from stream_app.worker.pacer import Pacer
from stream_app.worker.partitions import Cursors, Partitions
from stream_app.worker.store import ShardStore, database_options

_QUEUED_BATCHES = 16
# How long a worker that leaves may publish what waits. The next owner would do so too.
_LAST_OUTPUTS_SECONDS = 3
_POLL_SECONDS = 0.02


def declare_app(settings: Settings, data_dir: Path) -> hooks.BatchApp:
    """The agents and the table. They do nothing until a Worker has given the app its work."""
    kafka = settings.kafka
    app = hooks.BatchApp(
        kafka.id,
        broker=[f"kafka://{address.strip()}" for address in kafka.brokers.split(",")],
        store="rocksdb://",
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
    app.Table("state", partitions=kafka.shards, help="Each curve's state, by <model>/<key>")

    def topic(name: str) -> faust.TopicT:
        return app.topic(name, schema=hooks.PassThrough(), acks=False)

    @app.agent(topic(kafka.observations), name="route")
    async def route(stream: faust.StreamT[list[Delivery]]) -> None:
        """Sends each model's rows to their keys' shards"""
        async for bundle in stream:
            await app.route(bundle)

    @app.agent(topic(kafka.routed), name="apply")
    async def apply(stream: faust.StreamT[list[Delivery]]) -> None:
        """Takes in a shard's rows for its next checkpoint"""
        async for bundle in stream:
            app.apply(bundle)

    return app


class Worker:
    def __init__(self, settings: Settings, cluster: Cluster, data_dir: Path) -> None:
        self.settings = settings
        self._kafka = settings.kafka
        self._joined = False
        names = [model.name for model in settings.model]
        self.metrics = Metrics(names, settings.metrics.max_keys, lambda: self.partitions.status())
        pacer = Pacer(settings.snapshots, self._kafka.shards, lambda: self.partitions.are_behind)
        self.context = Context(settings, cluster, self.metrics, pacer)
        self.partitions: Partitions = Partitions(self.context, self._open_store)
        self.app = self._build_app(data_dir)

    @property
    def ready(self) -> bool:
        """In the group, in touch with the broker, and with every partition recovered."""
        settled = self._joined and not self.context.is_leaving and self.context.in_touch
        return settled and self.partitions.have_recovered

    @property
    def has_lost_kafka(self) -> bool:
        return self._joined and not self.context.in_touch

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
        start_chores(self.context, self._commit, self.partitions)
        self.context.spawn(self._watch_faust())
        await self.app.start()

    async def drain(self) -> None:
        """Stop reading the source, and checkpoint everything that has been read."""
        context, owners = self.context, self.partitions.owners
        context.is_leaving = True
        if not self._joined:
            return
        for source in list(self.partitions.sources.values()):
            await source.flush()
        await self._commit()
        ends = await context.cluster.offsets(self._kafka.routed, owners, end=True)
        await self._hurry_until(lambda number, shard: shard.durable >= ends.get(number, 0))
        context.last_outputs_until = time.monotonic() + _LAST_OUTPUTS_SECONDS
        await self._hurry_until(lambda _, shard: shard.unpublished_since is None)
        # A transaction that is left open holds up the outputs' readers.
        while any(owner.is_in_checkpoint for owner in owners.values()):
            await asyncio.sleep(_POLL_SECONDS)
        await self._commit()

    async def stop(self) -> None:
        self.context.is_leaving = True
        await self.context.close()
        await self.app.stop()

    async def _hurry_until(self, is_done: Callable[[int, Shard], bool]) -> None:
        context, shards = self.context, self.context.shards
        while not context.has_left and (
            late := [
                n for n in self.partitions.owners if not (n in shards and is_done(n, shards[n]))
            ]
        ):
            context.pacer.hurry(late)
            await asyncio.sleep(_POLL_SECONDS)

    def _build_app(self, data_dir: Path) -> hooks.BatchApp:
        app = declare_app(self.settings, data_dir)
        app.fail, app.batches = self.context.fail, self._deliveries
        app.route, app.apply = self._route, self._apply
        app.on_partitions_assigned.connect(self._assign)  # type: ignore[arg-type]
        self._store = cast(hooks.Store, cast(faust.Table, app.tables["state"]).data)
        self._store.database_options = database_options(self.settings.state.cache_megabytes)
        return app

    async def _route(self, bundle: list[Delivery]) -> None:
        if not self.context.is_leaving:
            await routing.route(self.context, self.partitions.sources, bundle)

    def _apply(self, bundle: list[Delivery]) -> None:
        for delivery in bundle:
            if owner := self.partitions.owners.get(delivery.tp.partition):
                owner.accept(delivery)
        self.partitions.make_room()

    async def _assign(self, app: faust.App, given: Iterable[tuple[str, int]], **_: Any) -> None:
        if not self.context.is_leaving:
            await self.partitions.assign({TopicPartition(*tp) for tp in given})
            if not self._joined:
                self.context.spawn(self._look_for_rivals_again())
            self._joined = True

    async def _look_for_rivals_again(self) -> None:
        """Two ids that start together see each other only once they are in their groups."""
        with suppress(*connection.PASSING):
            await self.context.refuse_rivals()

    def _deliveries(self) -> AsyncIterator[tuple[TopicPartition, list[Delivery]]]:
        def readers() -> Cursors:
            return {} if self.app.rebalancing else self.partitions.to_read()

        context, interval = self.context, self.settings.snapshots.every_seconds
        return deliveries(context.cluster, readers, context.check_topics, interval)

    def _open_store(self, shard: int) -> ShardStore:
        changelog_id = self.context.catalog_topic.binding.topic_ids[self._kafka.changelog]
        return ShardStore(self._store, shard, changelog_id)

    async def _commit(self) -> None:
        assert isinstance(self.app.consumer, hooks.Consumer)
        if self.app.consumer.started and self.app.tables.started:
            await self.app.consumer.commit_offsets(self.partitions.committable())

    async def _watch_faust(self) -> None:
        raise await self.app.wait_for_crash() or RuntimeError("Faust stopped")
