"""A checkpoint's writes to the changelog and the estimates topic, all or nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import IllegalOperation

from stream_app.config import KafkaSettings
from stream_app.engine.inbox import Change
from stream_app.kafka import connection
from stream_app.wire import stored
from stream_app.wire.stored import PROGRESS_KEY, Progress, Summary
from stream_app.worker.store import Entry

_TRANSACTION_SECONDS = 600
_PATIENCE_SECONDS = 2 * connection.REQUEST_SECONDS
# A checkpoint larger than this is not held in memory: RocksDB gets it back from the changelog.
HELD_BYTES = 32 << 20


async def take_over(kafka: KafkaSettings, shard: int) -> AIOKafkaProducer:
    """Abort what the shard's last owner had begun, and have the broker refuse it from now on."""
    async with asyncio.timeout(_PATIENCE_SECONDS):
        return await connection.start_producer(
            kafka,
            transactional_id=f"{kafka.id}-shard-{shard}",
            transaction_timeout_ms=_TRANSACTION_SECONDS * 1000,
        )


class Transaction:
    def __init__(
        self, producer: AIOKafkaProducer, kafka: KafkaSettings, shard: int, snapshot_partitions: int
    ) -> None:
        self._snapshot_partitions = snapshot_partitions
        self._producer = producer
        self._kafka = kafka
        self._shard = shard
        self._sent: list[asyncio.Future[Any]] = []
        self._size = 0
        self.entries: list[Entry] | None = []  # None past HELD_BYTES
        self.summaries: dict[bytes, Summary | None] = {}

    async def begin(self) -> None:
        with self._plain_failures():
            await self._producer.begin_transaction()

    async def send(self, changes: list[Change]) -> None:
        topic, place = self._kafka.estimates, self._shard % self._snapshot_partitions
        with self._plain_failures():
            for key, state, snapshot, summary in changes:
                await self._send_entry((key, state, summary))
                self._sent.append(await self._producer.send(topic, snapshot, key, place))
                self.summaries[key] = summary

    async def commit(self, progress: Progress) -> int:
        """Returns the changelog offset that follows the checkpoint."""
        with self._plain_failures():
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._send_entry((PROGRESS_KEY, stored.dump(progress), None))
                *_, last = await connection.acknowledged(self._sent)
                await self._producer.commit_transaction()
        return int(last.offset) + 1

    @contextmanager
    def _plain_failures(self) -> Iterator[None]:
        """aiokafka reports a producer that failed in the background as misuse. Find the cause."""
        try:
            yield
        except (AssertionError, IllegalOperation):
            causes = (sent.exception() for sent in self._sent if sent.done())
            lost = ConnectionError("the transaction was ended by the broker or another worker")
            raise next(filter(None, causes), lost) from None

    async def _send_entry(self, entry: Entry) -> None:
        key, value, _ = entry
        self._sent.append(await self._producer.send(self._kafka.changelog, value, key, self._shard))
        self._size += len(value or b"")
        if self.entries is not None and self._size <= HELD_BYTES:
            self.entries.append(entry)
        else:
            self.entries = None
