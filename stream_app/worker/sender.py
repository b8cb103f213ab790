"""Writes that may be repeated but must not be lost: parcels and dead letters."""

import asyncio
import logging
from typing import NamedTuple

from aiokafka import AIOKafkaProducer

from stream_app.config import KafkaSettings
from stream_app.kafka import connection

log = logging.getLogger(__name__)


class Outgoing(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


class Sender:
    def __init__(self, kafka: KafkaSettings) -> None:
        self._kafka = kafka
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def deliver(self, messages: list[Outgoing]) -> None:
        """Return once the broker has acknowledged every message, in whatever order."""
        while messages:
            producer = None
            try:
                async with asyncio.timeout(2 * connection.REQUEST_SECONDS):
                    producer = self._producer or await self._start()
                    sent = [await producer.send(*m[:4], headers=m.headers) for m in messages]
                    await connection.acknowledged(sent)
                return
            except connection.PASSING as error:
                topics = " and ".join(sorted({f'"{message.topic}"' for message in messages}))
                connection.raise_if_refused(error, f"a write to {topics}")
                log.warning("Writing to %s again after: %s", topics, connection.describe(error))
                if producer is self._producer:
                    await self.close()
                await asyncio.sleep(0.5)

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await connection.discard(producer)

    async def _start(self) -> AIOKafkaProducer:
        async with self._starting:
            self._producer = self._producer or await connection.start_producer(self._kafka)
            return self._producer
