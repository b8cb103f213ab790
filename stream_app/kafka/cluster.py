"""Questions to the cluster: its topics, where their partitions begin and end, and their records."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.offset import OffsetRequest

from stream_app.config import KafkaSettings
from stream_app.errors import UserError
from stream_app.formats.records import Records
from stream_app.kafka import connection
from stream_app.kafka.brokers import Brokers
from stream_app.kafka.epochs import epoch_end
from stream_app.kafka.features import Features
from stream_app.kafka.fetcher import FETCH_BYTES, Batch, Cause, Fetched, Fetcher, Stall
from stream_app.kafka.protocol import Topic
from stream_app.wire.catalog import Seen

_EARLIEST, _LATEST = -2, -1
_NOTHING = Seen()


class Cluster:
    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        options = connection.client_options(kafka) | {"client_id": kafka.id}
        self.admin = AIOKafkaAdminClient(**options)
        self.nodes = Brokers(AIOKafkaClient(**options))
        self._fetcher = Fetcher(self.nodes)

    @classmethod
    @asynccontextmanager
    async def connect(cls, kafka: KafkaSettings) -> AsyncIterator["Cluster"]:
        """Any failure of Kafka's that the body lets out becomes a one-line UserError."""
        await connection.reach(kafka)
        cluster = cls(kafka)
        try:
            await cluster.admin.start()
            await cluster.nodes.start()
            yield cluster
        except (errors.KafkaError, TimeoutError) as error:
            connection.raise_if_refused(error, "a request")
            cause = connection.describe(error)
            if isinstance(error, errors.NodeNotReadyError):
                cause = f"it advertises {', '.join(cluster.brokers)}, which cannot be reached"
            raise UserError(f"Kafka at {kafka.brokers}: {cause}.") from error
        finally:
            await cluster.nodes.client.close()
            await cluster.admin.close()

    @property
    def brokers(self) -> list[str]:
        """The addresses of those that are up."""
        return [f"{broker.host}:{broker.port}" for broker in self.nodes.client.cluster.brokers()]

    @property
    def features(self) -> Features:
        return self.nodes.features

    @property
    def stalls(self) -> Mapping[TopicPartition, Stall]:
        """The partitions whose last fetch was held up."""
        return self._fetcher.stalls

    async def topics(self, *names: str) -> dict[str, Topic]:
        """Those of the topics that exist now."""
        return await self.nodes.topics(*names)

    async def offsets(
        self, topic: str, partitions: Iterable[int], *, end: bool, settled: bool = False
    ) -> dict[int, int]:
        """Where each partition begins, or ends (after any open transaction, unless `settled`)."""
        time, isolation = _LATEST if end else _EARLIEST, int(settled)
        return await self.nodes.ask_leaders(
            topic,
            partitions,
            lambda led: OffsetRequest(-1, isolation, [(topic, [(p, time) for p in led])]),
            lambda answer: [(p, code, offset) for p, code, _, offset in answer.topics[0][1]],
        )

    async def span(self, topic: str, partition: int) -> tuple[int, int]:
        """Where one partition begins and ends."""
        first = await self.offsets(topic, [partition], end=False)
        last = await self.offsets(topic, [partition], end=True)
        return first[partition], last[partition]

    async def epoch_end(self, topic: str, partition: int, leader_epoch: int) -> int | None:
        """Where that leader's records end now; None if the cluster cannot say."""
        return await epoch_end(self.nodes, TopicPartition(topic, partition), leader_epoch)

    async def cut(self, topic: str, partition: int, seen: Seen) -> int | None:
        """Where the log was cut, if it lacks records that were seen."""
        if not seen.offset:
            return None
        end = await self.epoch_end(topic, partition, seen.leader_epoch)
        if end is None:
            end = (await self.offsets(topic, [partition], end=True))[partition]
        return end if end < seen.offset else None

    async def fetch(
        self, wanted: Mapping[TopicPartition, int], wait_seconds: float = 0
    ) -> dict[TopicPartition, Batch | None]:
        """Like `fetch_lazily`, but one batch a partition, and about FETCH_BYTES in all."""
        batches: dict[TopicPartition, Batch | None] = {}
        room = FETCH_BYTES
        for tp, fetched in (await self.fetch_lazily(wanted, wait_seconds)).items():
            batches[tp] = fetched and Batch(_NONE, wanted[tp], wanted[tp], fetched.lag)
            if fetched and room > 0 and (batch := next(filter(_advances, fetched.batches), None)):
                batches[tp] = batch
                room -= len(batch.records.data)
        return batches

    async def fetch_lazily(
        self,
        wanted: Mapping[TopicPartition, int],
        wait_seconds: float = 0,
        seen: Mapping[TopicPartition, Seen] | None = None,
    ) -> dict[TopicPartition, Fetched | None]:
        """What follows each offset; None if that is outside the log, or what was `seen` is gone.

        A partition whose leader does not answer is left out, and `stalls` says why.
        """
        return await self._fetcher.fetch(wanted, wait_seconds, seen or {})

    async def read(
        self,
        topic: str,
        partition: int,
        start: int,
        end: int | None = None,
        seen: Seen = _NOTHING,
    ) -> AsyncIterator[Batch]:
        """The committed records from `start` to at least `end`, by default the present end."""
        if end is None:
            end = (await self.offsets(topic, [partition], end=True))[partition]
        tp = TopicPartition(topic, partition)
        loop = asyncio.get_running_loop()
        moved = loop.time()
        while start < end:
            answer, asked = await self.fetch_lazily({tp: start}, 0, {tp: seen}), start
            if tp in answer and answer[tp] is None:
                raise errors.OffsetOutOfRangeError({tp: start})
            for batch in filter(_advances, fetched.batches if (fetched := answer.get(tp)) else ()):
                yield batch
                start, seen = batch.end, batch.seen
                await asyncio.sleep(0)
            stall = self.stalls.get(tp)
            if start > asked or (stall and stall.cause is Cause.QUOTA):
                moved = loop.time()
            elif loop.time() - moved > connection.REQUEST_SECONDS:
                cause = f": {stall.detail}" if stall else ""
                raise errors.RequestTimedOutError(
                    f"{topic}[{partition}] stalls at offset {start}{cause}"
                )
            if start == asked:
                await asyncio.sleep(0.1)

    async def read_settled(self, tp: TopicPartition, start: int) -> AsyncIterator[Batch]:
        """Like `read`, but it ends where an open transaction begins, and does not wait for it."""
        end = await self.offsets(tp.topic, [tp.partition], end=True, settled=True)
        async for batch in self.read(tp.topic, tp.partition, start, end[tp.partition]):
            yield batch


def _advances(batch: Batch) -> bool:
    return batch.end > batch.start


_NONE = Records.of([])
