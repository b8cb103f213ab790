"""Committed snapshots from the estimates topic. No consumer group is joined or left behind."""

import asyncio
from collections.abc import Iterator

import msgspec
from aiokafka import TopicPartition, errors

from stream_app.errors import UserError
from stream_app.kafka import connection
from stream_app.kafka.cluster import Batch, Cluster
from stream_app.wire.snapshot import Snapshot, decode_snapshot

# By model and key. None means that the curve was deleted.
Changes = dict[tuple[str, str], Snapshot | None]


class Follower:
    def __init__(self, cluster: Cluster, model: str | None, key: str | None) -> None:
        self._cluster = cluster
        self._topic = cluster.kafka.estimates
        self._model, self._key = model, key
        self._offsets: dict[TopicPartition, int] = {}
        self._caught_up = False

    async def poll(self, wait_seconds: float) -> Changes:
        """The newest snapshot of each curve that changed; at first, of every curve."""
        newest: dict[tuple[str, str], bytes | None] = {}
        clock = asyncio.get_running_loop().time
        patience = clock() + connection.REQUEST_SECONDS
        while True:
            try:
                if await self._fetch(newest, wait_seconds if self._caught_up else 0):
                    break
            except connection.PASSING as error:
                connection.raise_if_refused(error, f'to let us read "{self._topic}"')
                if clock() > patience:
                    raise UserError(
                        f'Lost Kafka at {self._cluster.kafka.brokers}: "{self._topic}" could not be'
                        f" read for {connection.REQUEST_SECONDS} seconds."
                    ) from error
                await asyncio.sleep(0.5)
        return {name: self._decode(name, value) for name, value in newest.items()}

    async def _fetch(self, newest: dict[tuple[str, str], bytes | None], wait: float) -> bool:
        """Returns whether there is nothing more to read for now."""
        if not self._offsets:
            if not (topic := (await self._cluster.topics(self._topic)).get(self._topic)):
                self._caught_up = True
                await asyncio.sleep(wait)
                return True
            starts = await self._cluster.offsets(self._topic, topic.leaders, end=False)
            self._offsets = {TopicPartition(self._topic, p): at for p, at in starts.items()}
        batches = await self._cluster.fetch(self._offsets, wait)
        behind = len(batches) < len(self._offsets)
        for partition, batch in batches.items():
            if batch is None:  # the topic was emptied or made anew
                self._offsets = {}
                return False
            newest.update(self._wanted(batch))
            self._offsets[partition] = batch.end
            behind |= batch.lag > 0
        if not batches:
            if not await self._cluster.topics(self._topic):
                self._offsets = {}
            raise errors.LeaderNotAvailableError(self._topic)
        self._caught_up |= not behind
        return self._caught_up

    def _wanted(self, batch: Batch) -> Iterator[tuple[tuple[str, str], bytes | None]]:
        for record in range(batch.records.size):
            name = (batch.records.key(record) or b"").decode(errors="replace")
            model, _, key = name.partition("/")
            if self._model in (None, model) and self._key in (None, key):
                yield (model, key), batch.records.value(record)

    def _decode(self, name: tuple[str, str], value: bytes | None) -> Snapshot | None:
        try:
            return None if value is None else decode_snapshot(value)
        except msgspec.DecodeError as error:
            raise UserError(
                f'Topic "{self._topic}" holds something other than a snapshot under the key '
                f"{'/'.join(name)!r} ({error}). Check kafka.estimates, or upgrade livecurve."
            ) from None
