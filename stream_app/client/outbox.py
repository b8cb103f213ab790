"""Records to the observations topic: each key in order, on the partition that Java would choose."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from aiokafka import AIOKafkaProducer
from aiokafka.partitioner import murmur2

from stream_app.config import KafkaSettings
from stream_app.errors import UserError
from stream_app.kafka import connection
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.plans import observations_plan
from stream_app.kafka.topics import ensure_topics

# A caller that runs this far ahead of the broker is made to wait.
MAX_WAITING_BYTES = 4 << 20
_BYTES_PER_RECORD = 32


class Outbox:
    """`put` and `flush` are for any thread; the rest runs on the event loop.

    One round takes all that is waiting and ends when all of it is acknowledged, so records gather
    into batches while the previous round is in flight. A failure is raised by every later call.
    """

    def __init__(self, cluster: Cluster, producer: AIOKafkaProducer) -> None:
        self._kafka = cluster.kafka
        self._producer = producer
        self._loop = asyncio.get_running_loop()
        self._has_work = asyncio.Event()
        self._changed = threading.Condition()
        self._keys: list[str | None] = []
        self._values: list[bytes] = []
        self._waiting_bytes = 0
        self._given = 0
        self._failure: Exception | None = None
        self.acknowledged = 0
        self._task = asyncio.create_task(self._run())

    @classmethod
    async def start(cls, cluster: Cluster) -> "Outbox":
        kafka = cluster.kafka
        try:
            await ensure_topics(cluster, [observations_plan(kafka)])
            return cls(cluster, await connection.start_producer(kafka, compression_type="zstd"))
        except connection.PASSING as error:
            raise _not_taken(kafka, error, 0) from error

    async def close(self) -> None:
        self._task.cancel()
        await connection.discard(self._producer)

    def put(self, keys: Sequence[str | None], values: Sequence[bytes]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._failure or self._waiting_bytes < MAX_WAITING_BYTES)
            self._raise_failure()
            if not self._values:
                self._loop.call_soon_threadsafe(self._has_work.set)
            self._keys += keys
            self._values += values
            self._given += len(values)
            self._waiting_bytes += sum(map(len, values)) + _BYTES_PER_RECORD * len(values)

    def flush(self) -> None:
        with self._changed:
            given = self._given
            self._changed.wait_for(lambda: self._failure or self.acknowledged >= given)
            self._raise_failure()

    def _raise_failure(self) -> None:
        if isinstance(self._failure, connection.PASSING):
            raise _not_taken(self._kafka, self._failure, self.acknowledged) from self._failure
        if self._failure:
            raise self._failure

    async def _run(self) -> None:
        try:
            while True:
                await self._has_work.wait()
                with self._changed:
                    self._has_work.clear()
                    keys, values = self._keys, self._values
                    self._keys, self._values, self._waiting_bytes = [], [], 0
                    self._changed.notify_all()
                await self._send_round(keys, values)
                with self._changed:
                    self.acknowledged += len(values)
                    self._changed.notify_all()
        except Exception as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()

    async def _send_round(self, keys: list[str | None], values: list[bytes]) -> None:
        partitions = len(await self._producer.partitions_for(self._kafka.observations))
        # Keys and values alternate in a queue: a tuple for each would keep the collector busy.
        queues: dict[int, list[bytes | None]] = defaultdict(list)
        routes = {}
        for key in set(keys):
            encoded, hashed = _encode_and_hash(key)
            routes[key] = encoded, queues[hashed % partitions]
        for key, value in zip(keys, values, strict=True):
            encoded, queue = routes[key]
            queue += encoded, value
        sends = (self._send_partition(p, queue[::2], queue[1::2]) for p, queue in queues.items())
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if outcome:
                raise outcome

    async def _send_partition(
        self, partition: int, keys: list[bytes | None], values: list[bytes | None]
    ) -> None:
        now = int(time.time() * 1000)
        done = 0
        while done < len(values):
            batch = self._producer.create_batch()
            for key, value in zip(keys[done:], values[done:], strict=True):
                if batch.append(timestamp=now, key=key, value=value) is None:
                    break
            done += batch.record_count()
            async with asyncio.timeout(connection.REQUEST_SECONDS):
                topic = self._kafka.observations
                await (await self._producer.send_batch(batch, topic, partition=partition))


def _not_taken(kafka: KafkaSettings, error: Exception, stored: int) -> UserError:
    stalled = f"no answer in {connection.REQUEST_SECONDS} seconds"
    cause = stalled if isinstance(error, TimeoutError) else connection.describe(error)
    return UserError(
        f'Kafka at {kafka.brokers} did not take records for "{kafka.observations}": {cause}.'
        + (f" The first {stored:,} are stored; later ones may not be." if stored else "")
    )


@lru_cache(maxsize=1 << 17)
def _encode_and_hash(key: str | None) -> tuple[bytes | None, int]:
    """Records with no key all go to the first partition, which keeps their order."""
    if key is None:
        return None, 0
    encoded = key.encode()
    return encoded, murmur2(encoded) & 0x7FFFFFFF
