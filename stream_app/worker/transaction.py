"""A checkpoint's writes to the changelog and the outputs' topics, all or nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiokafka import AIOKafkaProducer
from aiokafka.errors import IllegalOperation

from stream_app.config import KafkaSettings
from stream_app.engine.outputs import Write
from stream_app.kafka import connection
from stream_app.wire.stored import Entry
from stream_app.worker.hooks import gzip_batch

_TRANSACTION_SECONDS = 600
_PATIENCE_SECONDS = 2 * connection.REQUEST_SECONDS
# A checkpoint larger than this is not held in memory: RocksDB gets it back from the changelog.
HELD_BYTES = 32 << 20


async def take_over(kafka: KafkaSettings, shard: int) -> AIOKafkaProducer:
    """Abort what the shard's last owner had begun, and have the broker refuse it from now on."""
    async with asyncio.timeout(_PATIENCE_SECONDS):
        return await connection.start_producer(
            kafka,
            transactional_id=kafka.transactional_id(shard),
            transaction_timeout_ms=_TRANSACTION_SECONDS * 1000,
        )


class Transaction:
    """Begins with its first write. Its last is to the changelog."""

    def __init__(
        self, producer: AIOKafkaProducer, kafka: KafkaSettings, shard: int, output_partitions: int
    ) -> None:
        self._output_partition = shard % output_partitions
        self._producer = producer
        self._kafka = kafka
        self._shard = shard
        self._sent: list[asyncio.Future[Any]] = []
        self._batches: dict[str, Any] = {}  # still filling, by output topic
        self._size = 0
        self.has_begun = False
        self.entries: list[Entry] | None = []  # None past HELD_BYTES

    async def send(self, writes: list[Write]) -> None:
        with self._plain_failures():
            for topic, key, value in writes:
                if not self.has_begun:
                    self.has_begun = True
                    await self._producer.begin_transaction()
                if topic == "changelog":
                    await self._send_entry(key, value)
                else:
                    await self._send_output(getattr(self._kafka, topic), key, value)

    async def flush(self) -> int:
        """Wait until Kafka has every write. Returns the changelog offset that follows them."""
        last = self._sent[-1]
        with self._plain_failures():
            async with asyncio.timeout(_PATIENCE_SECONDS):
                for topic in list(self._batches):
                    await self._send_batch(topic)
                await connection.acknowledged(self._sent)
        return int(last.result().offset) + 1

    async def commit(self) -> None:
        with self._plain_failures():
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._producer.commit_transaction()

    @contextmanager
    def _plain_failures(self) -> Iterator[None]:
        """aiokafka reports a producer that failed in the background as misuse. Find the cause."""
        try:
            yield
        except (AssertionError, IllegalOperation):
            causes = (sent.exception() for sent in self._sent if sent.done())
            lost = ConnectionError("the transaction was ended by the broker or another worker")
            raise next(filter(None, causes), lost) from None

    async def _send_entry(self, key: bytes, value: bytes | None) -> None:
        self._sent.append(await self._producer.send(self._kafka.changelog, value, key, self._shard))
        self._size += len(value or b"")
        if self.entries is not None and self._size <= HELD_BYTES:
            self.entries.append((key, value))
        else:
            self.entries = None

    async def _send_output(self, topic: str, key: bytes, value: bytes | None) -> None:
        """Outputs are compressed, which states are not worth, so they get batches of their own."""
        if topic not in self._batches:
            self._batches[topic] = gzip_batch()
        if self._batches[topic].append(timestamp=None, key=key, value=value) is None:
            await self._send_batch(topic)
            await self._send_output(topic, key, value)  # an empty batch takes any record

    async def _send_batch(self, topic: str) -> None:
        batch, partition = self._batches.pop(topic), self._output_partition
        self._sent.append(await self._producer.send_batch(batch, topic, partition=partition))
