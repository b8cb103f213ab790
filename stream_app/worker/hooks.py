"""Faust, fitted to whole partition batches. The private names that this takes are all here.

Faust keeps what it does well: group membership on its own thread, agents, and a RocksDB store per
partition. Three parts are replaced, because each can lose or repeat records: its fetch loop, its
commits of acknowledged events, and its table recovery.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import aiokafka
import faust
import rocksdict
from aiokafka.codec import gzip_encode
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record._crecords import default_records
from aiokafka.structs import OffsetAndMetadata, TopicPartition
from faust.app import base
from faust.stores import rocksdb
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, Message
from mode.threads import WorkerThread

# How long the main loop may be stuck before the worker leaves the group.
_STALL_MS = 300_000
_GZIP, _GZIP_BATCH_BYTES = 1, 900_000

# aiokafka has no setting for the level. Its own, 9, takes six times as long on digits, for 5% less.
default_records.gzip_encode = partial(gzip_encode, compresslevel=1)


def gzip_batch() -> BatchBuilder:
    """For a transaction. Gzip is the one codec that every client reads with nothing added."""
    return BatchBuilder(_GZIP_BATCH_BYTES, _GZIP, is_transactional=1)


class BatchApp(faust.App):
    """An app whose agents receive whatever `batches` yields."""

    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False
        enable_web = False  # and with it the routes that expose tables

    batches: Callable[[], AsyncIterator[tuple[TopicPartition, Any]]]
    route: Callable[[Any], Awaitable[None]]
    apply: Callable[[Any], None]
    fail: Callable[[BaseException], None]
    group_options: dict[str, Any]

    def _new_transport(self) -> "Transport":
        return Transport(self.conf.broker_consumer, self)

    async def _on_agent_error(self, agent: Any, exc: BaseException) -> None:
        self.fail(exc)  # Faust would restart the agent, and carry on without the batch

    async def wait_for_crash(self) -> BaseException | None:
        await self._crashed.wait()
        return self.crash_reason


class PassThrough(faust.Schema):
    def loads_key(self, app: Any, message: Message, **_: Any) -> None:
        return None

    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        return message.value


class _Listener(driver.ConsumerRebalanceListener):
    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._thread._ensure_consumer().pause(*assigned)  # it is a member only; we fetch
        await super().on_partitions_assigned(assigned)


class _DaemonThread(WorkerThread):
    """A goodbye to a broker that is away must not keep the process past its deadline."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.daemon = True


class _MemberThread(driver.AIOKafkaConsumerThread):
    Worker = _DaemonThread

    async def on_start(self) -> None:
        while not self.should_stop:
            try:
                return await super().on_start()
            except aiokafka.errors.KafkaConnectionError:
                await self._ensure_consumer().stop()
                await asyncio.sleep(1)

    def _create_consumer(self, loop: Any) -> aiokafka.AIOKafkaConsumer:
        assert isinstance(self.app, BatchApp)
        return aiokafka.AIOKafkaConsumer(
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            enable_auto_commit=False,
            max_poll_interval_ms=_STALL_MS,
            **self.app.group_options,
        )


class Consumer(driver.Consumer):
    RebalanceListener = _Listener

    def _new_consumer_thread(self) -> _MemberThread:
        return _MemberThread(self, loop=self.loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        assert isinstance(self.app, BatchApp)
        async for (topic, partition), batch in self.app.batches():
            tp = TP(topic, partition)
            message = Message(topic, partition, 0, 0, 0, None, None, batch, None, 0, 0, tp)
            message.generation_id = self.app.consumer_generation_id
            # A rebalance drops events. Cursors notice, and fetch them again.
            await self.wait_first(self.callback(message), self.suspend_flow.wait())

    async def force_commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        return False

    def verify_event_path(self, now: float, tp: TP) -> None:
        pass

    async def commit_offsets(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        """Commit as a member of the group. This also tells the group that the main loop lives."""
        await self._on_member_thread(_commit, offsets)

    async def _on_member_thread(self, function: Any, *arguments: Any) -> None:
        # Not call_thread: it runs calls one at a time, and a rebalance holds this one up.
        work = function(self._thread._ensure_consumer(), *arguments)
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))


async def _commit(
    member: aiokafka.AIOKafkaConsumer, offsets: Mapping[TopicPartition, OffsetAndMetadata]
) -> None:
    await member.getmany()
    if owned := {tp: offsets[tp] for tp in offsets.keys() & member.assignment()}:
        await member.commit(owned)


class Transport(driver.Transport):
    Consumer = Consumer


class Tables(TableManager):
    """Leaves recovery to each shard, so that one that recovers holds up no other."""

    async def on_start(self) -> None:
        self._tables_registered.set()

    def on_partitions_revoked(self, revoked: Any) -> None:
        pass

    async def on_rebalance(self, *_: Any) -> None:
        self.app.flow_control.resume()
        self.app.consumer.resume_flow()
        self.app.on_rebalance_end()
        await self.app._fetcher.maybe_start()  # type: ignore[attr-defined]

    async def wait_until_recovery_completed(self) -> bool:
        return False


class Store(rocksdb.Store):
    """Faust's RocksDB store, with options of ours and direct access to one partition."""

    database_options: rocksdict.Options

    def open(self, partition: int) -> rocksdict.Rdict:
        return self._db_for_partition(partition)

    def close(self, partition: int) -> None:
        if (database := self._dbs.pop(partition, None)) is not None:
            database.close()

    def _open_for_partition(self, partition: int) -> rocksdict.Rdict:
        return rocksdict.Rdict(str(self.partition_path(partition)), self.database_options)


class StateTable(faust.Table):
    def _new_store(self) -> Store:
        return Store("rocksdb://", self.app, self, table_name=self.name, loop=self.loop)
