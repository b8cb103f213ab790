"""The owner of one shard of the keys: recovery, then checkpoint after checkpoint.

A checkpoint is one Kafka transaction of states, snapshots and progress, so they always agree.
Opening a shard takes over its transactional id, after which the broker refuses any earlier owner.
After a failure the shard forgets everything and opens again.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from typing import NoReturn

from aiokafka import AIOKafkaProducer

from stream_app.engine.inbox import Change, Inbox, Pending
from stream_app.errors import UserError
from stream_app.formats.records import Records
from stream_app.kafka import connection
from stream_app.wire import stored
from stream_app.wire.stored import PROGRESS_KEY, Progress, State, Summary
from stream_app.worker.context import Context
from stream_app.worker.feed import Cursor, Delivery
from stream_app.worker.store import DamagedStore, Entry, ShardStore
from stream_app.worker.transaction import Transaction, take_over

log = logging.getLogger(__name__)

_REBUILDS = 3


class Shard:
    def __init__(self, context: Context, number: int, store: ShardStore) -> None:
        self._context = context
        self._kafka = context.settings.kafka
        self.number = number
        self.store = store
        self.cursor: Cursor | None = None  # None until it has recovered
        self.summaries: dict[bytes, Summary] = {}
        self.durable = 0  # the routed offset that checkpoints have reached
        self._inbox = Inbox(Progress())
        self._first_checkpoint_at = 0
        self._lost = False
        # When the oldest row in the inbox, and in the checkpoint under way, arrived.
        self._waiting_since: float | None = None
        self._folding_since: float | None = None

    @property
    def pending_bytes(self) -> int:
        return self._inbox.pending.size

    @property
    def unpublished_since(self) -> float | None:
        return self._folding_since or self._waiting_since

    async def run(self) -> NoReturn:
        rebuilds = 0
        while True:
            try:
                await self._own()
            except connection.PASSING as error:
                connection.raise_if_refused(error, f"a checkpoint of shard {self.number}")
                log.warning("Shard %d starts over: %s", self.number, connection.describe(error))
                self._context.metrics.checkpoint_failures.inc()
                await asyncio.sleep(1)
            except DamagedStore as error:
                if (rebuilds := rebuilds + 1) > _REBUILDS:
                    raise UserError(f"The disk keeps damaging {error}. Nothing is lost.") from None
                log.warning("Rebuilding shard %d from its changelog: %s", self.number, error)
                self.store.wipe()

    def accept(self, delivery: Delivery) -> None:
        if self.cursor is None or not delivery.admit(self.cursor):
            return
        self.cursor.position = delivery.batch.end
        accepted = self._inbox.accept(delivery.batch.records, delivery.batch.end)
        self._context.count_accepted(accepted)
        self._waiting_since = self._waiting_since or time.monotonic()

    async def _own(self) -> None:
        producer = await take_over(self._kafka, self.number)
        try:
            await self._recover()
            while not self._lost:
                await self._context.pacer.tick(self.number)
                if self._is_due():
                    await self._checkpoint(producer)
        finally:
            self.cursor, self.summaries, self._inbox = None, {}, Inbox(Progress())
            self._waiting_since = self._folding_since = None
            self.store.close()
            await connection.discard(producer)

    async def _recover(self) -> None:
        started, cluster, shard = time.monotonic(), self._context.cluster, self.number
        end = (await cluster.offsets(self._kafka.changelog, [shard], end=True))[shard]
        self.store.open(end)
        await self._follow_changelog(end)
        progress = self.store.progress()
        first, last = await cluster.span(self._kafka.routed, shard)
        if not first <= progress.offset <= last:
            if end != (await cluster.offsets(self._kafka.changelog, [shard], end=True))[shard]:
                raise ConnectionError("another worker has taken the shard over")
            raise UserError(
                f'Shard {shard} needs "{self._kafka.routed}" from offset {progress.offset}, but it'
                f" runs from {first} to {last}: it or the changelog lost records."
                " Start again with a new kafka.id."
            )
        await self._context.refresh_models()
        self.summaries = self.store.summaries()
        self._inbox, self.durable, self._lost = Inbox(progress), progress.offset, False
        # Readers of uncommitted records may have seen the last owner's aborted snapshots. Catching
        # up first keeps `n` from going back even for them.
        self._first_checkpoint_at = last
        self.cursor = Cursor(progress.offset, lambda: setattr(self, "_lost", True))
        self._context.metrics.recovery_seconds.observe(time.monotonic() - started)

    async def _follow_changelog(self, end: int) -> None:
        changelog = self._kafka.changelog
        async for batch in self._context.cluster.read(
            changelog, self.number, self.store.offset, end
        ):
            self.store.write(_changelog_entries(batch.records), batch.end)

    def _is_due(self) -> bool:
        offset = self._inbox.progress.offset
        if offset < self._first_checkpoint_at and not self._context.pacer.is_hurried(self.number):
            return False
        return self._waiting_since is not None or any(self._obsolete(offset))

    async def _checkpoint(self, producer: AIOKafkaProducer) -> None:
        context = self._context
        # 1. Fold the waiting rows into their states, and send states and snapshots.
        async with context.pacer.turn(self.number):
            started = time.monotonic()
            pending, progress = self._inbox.take()
            self._folding_since, self._waiting_since = self._waiting_since, None
            if (
                max([*pending.rows, *pending.deleted], default=-1)
                >= context.catalog_topic.catalog.offset
            ):
                await context.refresh_models()
            partitions = context.catalog_topic.binding.snapshot_partitions
            transaction = Transaction(producer, self._kafka, self.number, partitions)
            await transaction.begin()
            async for changes in context.pacer.slices(self._changes(pending, progress.offset)):
                await transaction.send(changes)
        progress.counted = {g: at for g, at in progress.counted.items() if g in context.models}
        # 2. Commit them with the progress. Now the checkpoint has happened, whatever becomes of us.
        end = await transaction.commit(progress)
        # 3. Only now write RocksDB.
        if transaction.entries is None:
            await self._follow_changelog(end)
        else:
            self.store.write(transaction.entries, end)
        for key, summary in transaction.summaries.items():
            if summary:
                context.metrics.log_set_aside(self.summaries.get(key), summary)
                self.summaries[key] = summary
            else:
                self.summaries.pop(key, None)
        # 4. The routed records are no longer needed: their offset may be committed and purged.
        self.durable, self._folding_since = progress.offset, None
        context.metrics.count_checkpoint(transaction.summaries.values(), time.monotonic() - started)

    def _changes(self, pending: Pending, offset: int) -> Iterator[Change]:
        obsolete = set(self._obsolete(offset))
        for change in pending.fold(self._context.models, self.store.state, time.time()):
            obsolete.discard(change.key)
            yield change
        yield from map(Change, obsolete)

    def _obsolete(self, offset: int) -> Iterator[bytes]:
        """Keys of deleted models, and keys known to be idle once the shard reaches `offset`."""
        live, horizon = self._context.models, self._context.horizon
        if horizon and offset < horizon.routed[self.number]:
            horizon = None
        return (
            key
            for key, summary in self.summaries.items()
            if summary.generation not in live or (horizon and horizon.has_expired(summary))
        )


def _changelog_entries(records: Records) -> Iterator[Entry]:
    for record in range(records.size):
        key, value = records.key(record) or b"", records.value(record)
        summary = stored.load(State, value).summary if value and key != PROGRESS_KEY else None
        yield key, value, summary
