"""The owner of one shard: recovery, then checkpoint after checkpoint.

A checkpoint is one Kafka transaction of states, journal, outputs and progress, so they always
agree. Opening a shard takes over its transactional id, after which the broker refuses any earlier
owner. After a failure the owner forgets everything and opens again.
"""

import asyncio
import logging
import time
from typing import NoReturn

from aiokafka import AIOKafkaProducer

from stream_app.engine.checkpoint import Checkpoint
from stream_app.engine.ledger import Ledger
from stream_app.engine.pace import Clocks
from stream_app.engine.shard import Shard
from stream_app.errors import UserError
from stream_app.kafka import connection
from stream_app.wire.catalog import Seen
from stream_app.worker.context import Context
from stream_app.worker.feed import Cursor, Delivery
from stream_app.worker.store import DamagedStore, ShardStore
from stream_app.worker.transaction import Transaction, take_over

log = logging.getLogger(__name__)

_REBUILDS = 3
_CLOCKS = Clocks(time.time, time.thread_time)


class Owner:
    def __init__(self, context: Context, number: int, store: ShardStore) -> None:
        self._context = context
        self._kafka = context.settings.kafka
        self.number = number
        self.store = store
        # Both are None until it has recovered.
        self.shard: Shard | None = None
        self.cursor: Cursor | None = None
        self._caught_up_at = 0  # a routed offset
        self._is_new = False  # it has yet to checkpoint any rows
        self.is_in_checkpoint = False
        self._lost = False
        self._last_cursor: Cursor | None = None

    @property
    def seen(self) -> Seen:
        """Of the routed topic. It outlasts a failure, which a cut may have caused."""
        return self._last_cursor.seen if self._last_cursor else Seen()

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
        if not (self.shard and self.cursor and delivery.admit(self.cursor)):
            return
        self.cursor.position = delivery.batch.end
        self._context.count_accepted(self.shard.accept(delivery.batch.records, delivery.batch.end))
        if self._is_new and self.cursor.position >= self._caught_up_at:
            self._is_new = False
            self._context.pacer.wake(self.number)  # its keys have waited through the handover

    def _lose_place(self) -> None:
        self._lost = True
        self._context.pacer.wake(self.number)

    async def _own(self) -> None:
        context, producer = self._context, await take_over(self._kafka, self.number)
        try:
            shard = context.shards[self.number] = await self._recover()
            while not self._lost:
                if self._is_due(shard):
                    await self._checkpoint(shard, producer)
                    self.is_in_checkpoint = False
                await context.pacer.tick(self.number, at_once=shard.unfinished)
        finally:
            self.shard, self.cursor, self.is_in_checkpoint = None, None, False
            context.shards.pop(self.number, None)
            self.store.close()
            await connection.discard(producer)

    async def _recover(self) -> Shard:
        started, context, number = time.monotonic(), self._context, self.number
        changelog_end = await self._restore_store()
        await context.refresh_models()
        progress = self.store.progress()
        progress.offset = max(
            progress.offset, context.catalog_topic.catalog.restarts.get(number, 0)
        )
        seen, last = await self._check_routed(progress.offset, changelog_end)
        async with context.pacer.alone():
            ledger = Ledger(self.store.read, self.store.summaries())
            ledger.recover(self.store.pages(), context.models)
        self.shard = Shard(context.settings, ledger, progress, _CLOCKS)
        self._caught_up_at, self._is_new, self._lost = last, True, False
        self.cursor = Cursor(progress.offset, self._lose_place, seen)
        self._last_cursor = self.cursor
        context.metrics.recovery_seconds.observe(time.monotonic() - started)
        return self.shard

    async def _restore_store(self) -> int:
        """Bring the local copy up to the changelog's end, and return that."""
        cluster, changelog, number = self._context.cluster, self._kafka.changelog, self.number
        end = await self._end_of_changelog()
        self.store.open(self._context.tombstone_seconds)
        if (cut := await cluster.cut(changelog, number, self.store.seen)) is not None:
            log.warning(
                'Topic "%s" lost records: partition %d reached offset %d, and was cut at %d.'
                " The shard is rebuilt from what is left.",
                *(changelog, number, self.store.seen.offset, cut),
            )
            self.store.wipe()
        await self._follow_changelog(end)
        return end

    async def _check_routed(self, needed: int, changelog_end: int) -> tuple[Seen, int]:
        """What was seen of the routed topic, and its end. Stops if it has lost records."""
        catalog_topic, routed, number = self._context.catalog_topic, self._kafka.routed, self.number
        committed = (await catalog_topic.committed([number], routed))[number]
        seen = catalog_topic.catalog.seen_in_routed(number, max(committed.seen, self.seen))
        cut = await self._context.cluster.cut(routed, number, seen)
        first, last = await self._context.cluster.span(routed, number)
        if cut is None and first <= needed <= last:
            return seen, last
        if changelog_end != await self._end_of_changelog():
            raise ConnectionError("another worker has taken the shard over")
        fate = f"had been read to offset {seen.offset}, and was cut at {cut}"
        if cut is None:
            fate = f"is needed from offset {needed}, and runs from {first} to {last}"
        message = (
            f'Topic "{routed}" lost records{", or the changelog did" if needed < first else ""}:'
            f" partition {number} {fate}. Run `livecurve resume` to read them from the source."
        )
        await catalog_topic.report_loss(routed, number, seen, message)
        raise ConnectionError("the loss has just been accepted")

    async def _end_of_changelog(self) -> int:
        ends = await self._context.cluster.offsets(self._kafka.changelog, [self.number], end=True)
        return ends[self.number]

    async def _follow_changelog(self, end: int) -> None:
        changelog, seen = self._kafka.changelog, self.store.seen
        async for batch in self._context.cluster.read(
            changelog, self.number, seen.offset, end, seen
        ):
            records = batch.records
            entries = ((records.key(at) or b"", records.value(at)) for at in range(records.size))
            self.store.write(entries, batch.seen)

    async def _has_same_leader(self, end: int) -> bool:
        """Whether the changelog, up to `end`, is still of the leader epoch of the local copy."""
        cluster, seen = self._context.cluster, self.store.seen
        if not cluster.features.leader_epochs:
            return True
        reach = await cluster.epoch_end(self._kafka.changelog, self.number, seen.leader_epoch)
        if reach is not None and reach < seen.offset:
            raise ConnectionError("its changelog has lost an earlier checkpoint")
        return reach is not None and reach >= end

    def _is_due(self, shard: Shard) -> bool:
        # Readers of uncommitted records may have seen the last owner's aborted snapshots. Catching
        # up first keeps `n` from going back even for them.
        context = self._context
        cannot_wait = shard.unfinished or context.pacer.is_hurried(self.number)
        if shard.inbox.end < self._caught_up_at and not cannot_wait:
            return False
        return shard.has_work(context.models, context.expiry(self.number))

    async def _checkpoint(self, shard: Shard, producer: AIOKafkaProducer) -> None:
        context = self._context
        # 1. Have the shard make its writes, and send them as they come.
        async with context.pacer.turn(self.number):
            if context.has_left:
                return
            started, self.is_in_checkpoint = time.monotonic(), True
            while shard.inbox.newest_generation >= context.models_offset:
                await context.refresh_models()
            budget, expiry = context.budget_of(shard), context.expiry(self.number)
            checkpoint = shard.checkpoint(context.models, budget, expiry)
            partitions = context.catalog_topic.binding.snapshot_partitions
            transaction = Transaction(producer, self._kafka, self.number, partitions)
            async for writes in context.pacer.slices(checkpoint.steps()):
                await transaction.send(writes)
        if transaction.has_begun:
            # 2. Commit them. Now the checkpoint has happened, whatever becomes of us.
            end = await transaction.flush()
            is_known = await self._has_same_leader(end)
            await transaction.commit()
            # 3. Only now write RocksDB. Reading the writes back tells their leader epoch.
            if transaction.entries is None or not is_known:
                await self._follow_changelog(end)
            else:
                self.store.write(transaction.entries, self.store.seen._replace(offset=end))
            self._report(shard, checkpoint, time.monotonic() - started)
        # 4. Show it to queries. The routed records may now be committed and purged.
        shard.commit(checkpoint)

    def _report(self, shard: Shard, checkpoint: Checkpoint, seconds: float) -> None:
        before = shard.ledger.summaries
        changes = [(before.get(key), after) for key, after in checkpoint.summaries.items() if after]
        self._context.metrics.count_checkpoint(changes, checkpoint.refused, seconds)
        self._context.notices.tell_checkpoint(changes, checkpoint.refused, checkpoint.faults)
