"""Questions to the cluster. A fetch names its own offsets, so there is no position to lose."""

import asyncio
import logging
import random
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest

from stream_app.config import KafkaSettings
from stream_app.errors import UserError
from stream_app.formats.records import Records
from stream_app.kafka import connection
from stream_app.kafka.batches import Piece, unpack
from stream_app.kafka.compression import Unreadable
from stream_app.kafka.metadata import TopicMetadataRequest

log = logging.getLogger(__name__)

PARTITION_FETCH_BYTES = 1 << 20
FETCH_BYTES = 32 << 20
_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_EARLIEST, _LATEST = -2, -1
_LEADER_ATTEMPTS = 50
_CORRUPT_ATTEMPTS = 5


class Topic(NamedTuple):
    id: str
    leaders: dict[int, int]  # by partition


class Batch(NamedTuple):
    """All committed records of one partition with offsets in [start, end)."""

    records: Records
    start: int
    end: int
    lag: int  # offsets that could be read beyond `end`


class Fetched(NamedTuple):
    """One partition's answer to a fetch. Each batch is inflated only when it is taken."""

    batches: Iterator[Batch]  # end to end; some may be empty
    lag: int  # offsets that could be read from the first on


class Cluster:
    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        options = connection.client_options(kafka) | {"client_id": kafka.id}
        self.admin = AIOKafkaAdminClient(**options)
        self._client = AIOKafkaClient(**options)
        self._topics: dict[str, Topic] = {}
        self._corrupt: Counter[tuple[TopicPartition, int]] = Counter()

    @classmethod
    @asynccontextmanager
    async def connect(cls, kafka: KafkaSettings) -> AsyncIterator["Cluster"]:
        """Any failure of Kafka's that the body lets out becomes a one-line UserError."""
        await connection.reach(kafka)
        cluster = cls(kafka)
        try:
            await cluster.admin.start()
            await cluster._client.bootstrap()
            yield cluster
        except (errors.KafkaError, TimeoutError) as error:
            connection.raise_if_refused(error, "a request")
            cause = connection.describe(error)
            if isinstance(error, errors.NodeNotReadyError):
                cause = f"it advertises {', '.join(cluster.brokers)}, which cannot be reached"
            raise UserError(f"Kafka at {kafka.brokers}: {cause}.") from error
        finally:
            await cluster._client.close()
            await cluster.admin.close()

    @property
    def brokers(self) -> list[str]:
        return [f"{broker.host}:{broker.port}" for broker in self._client.cluster.brokers()]

    async def topics(self, *names: str) -> dict[str, Topic]:
        """Those of the topics that exist now."""
        request = TopicMetadataRequest(list(names))
        try:
            answer = await self._client.send(self._client.get_random_node(), request)
        except NotImplementedError:
            raise UserError(f"Kafka at {self.kafka.brokers} is older than 3.1.") from None
        found = {}
        for code, name, topic_id, _, partitions, *_ in answer.topics:
            if code == errors.UnknownTopicOrPartitionError.errno:
                continue
            if code:
                raise errors.for_code(code)(name)
            found[name] = Topic(topic_id, {row[1]: row[2] for row in partitions})
        self._topics |= found
        return found

    async def offsets(self, topic: str, partitions: Iterable[int], *, end: bool) -> dict[int, int]:
        """Where each partition begins, or ends (open transactions included)."""
        wanted = {TopicPartition(topic, partition): 0 for partition in partitions}
        found: dict[int, int] = {}
        failure: Exception = errors.LeaderNotAvailableError(topic)
        for _ in range(_LEADER_ATTEMPTS):
            try:
                for node, topics in (await self._by_leader(wanted)).items():
                    asked = [(number, _LATEST if end else _EARLIEST) for number in topics[topic]]
                    request = OffsetRequest(-1, _READ_UNCOMMITTED, [(topic, asked)])
                    answer = await self._client.send(node, request)
                    for partition, code, _, offset, *_ in answer.topics[0][1]:
                        if not self._failed(topic, code):
                            found[partition] = offset
            except (errors.NodeNotReadyError, errors.KafkaConnectionError) as error:
                failure = error
                self._topics.clear()  # the leader may have died
            except errors.RequestTimedOutError:
                self._topics.clear()
                raise
            if len(found) == len(wanted):
                return found
            await asyncio.sleep(0.1)
        raise failure

    async def span(self, topic: str, partition: int) -> tuple[int, int]:
        """Where one partition begins and ends."""
        first = await self.offsets(topic, [partition], end=False)
        last = await self.offsets(topic, [partition], end=True)
        return first[partition], last[partition]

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
        self, wanted: Mapping[TopicPartition, int], wait_seconds: float = 0
    ) -> dict[TopicPartition, Fetched | None]:
        """What follows each offset; None where that is outside the log.

        A partition whose leader is away is left out.
        """
        leaders = await self._by_leader(wanted)
        requests = (self._fetch_from(node, asked, wait_seconds) for node, asked in leaders.items())
        answers = await asyncio.gather(*requests)
        return {tp: fetched for answer in answers for tp, fetched in answer.items()}

    async def read(
        self, topic: str, partition: int, start: int, end: int | None = None
    ) -> AsyncIterator[Batch]:
        """The committed records from `start` to at least `end`, by default the present end."""
        if end is None:
            end = (await self.offsets(topic, [partition], end=True))[partition]
        tp = TopicPartition(topic, partition)
        loop = asyncio.get_running_loop()
        moved = loop.time()
        while start < end:
            answer, asked = await self.fetch_lazily({tp: start}), start
            if tp in answer and answer[tp] is None:
                raise errors.OffsetOutOfRangeError({tp: start})
            for batch in filter(_advances, fetched.batches if (fetched := answer.get(tp)) else ()):
                yield batch
                start = batch.end
                await asyncio.sleep(0)
            if start > asked:
                moved = loop.time()
            elif loop.time() - moved > connection.REQUEST_SECONDS:
                raise errors.RequestTimedOutError(f"{topic}[{partition}] stalls at offset {start}")
            else:
                await asyncio.sleep(0.1)

    async def _by_leader(
        self, wanted: Mapping[TopicPartition, int]
    ) -> dict[int, dict[str, dict[int, int]]]:
        if unknown := {tp.topic for tp in wanted if self._leader(tp) < 0}:
            await self.topics(*unknown)
        by_leader: dict[int, dict[str, dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
        # Shuffled, because the broker fills its answer in the order asked.
        for tp in random.sample(list(wanted), len(wanted)):
            if (leader := self._leader(tp)) >= 0:
                by_leader[leader][tp.topic][tp.partition] = wanted[tp]
        return by_leader

    def _leader(self, tp: TopicPartition) -> int:
        topic = self._topics.get(tp.topic)
        return topic.leaders.get(tp.partition, -1) if topic else -1

    def _failed(self, topic: str, code: int) -> bool:
        if code == errors.TopicAuthorizationFailedError.errno:
            raise errors.TopicAuthorizationFailedError(topic)
        if code:
            self._topics.pop(topic, None)
        return code != 0

    async def _fetch_from(
        self, node: int, asked: dict[str, dict[int, int]], wait_seconds: float
    ) -> dict[TopicPartition, Fetched | None]:
        topics: list[Any] = [
            (topic, [(*start, PARTITION_FETCH_BYTES) for start in starts.items()])
            for topic, starts in asked.items()
        ]
        request = FetchRequest(int(wait_seconds * 1000), 1, FETCH_BYTES, _READ_COMMITTED, topics)
        try:
            answer = await self._client.send(node, request)
        except errors.KafkaError as error:
            log.debug("Fetch from broker %d failed: %s", node, connection.describe(error))
            self._topics.clear()
            return {}
        found: dict[TopicPartition, Fetched | None] = {}
        for topic, partitions in answer.topics:
            for partition, code, _, stable_end, _, aborted, *_, data in partitions:
                tp, start = TopicPartition(topic, partition), asked[topic][partition]
                if code == errors.OffsetOutOfRangeError.errno:
                    found[tp] = None
                elif code == errors.CorruptRecordException.errno:
                    self._note_corruption(tp, start, "the broker reports it")
                elif not self._failed(topic, code):
                    pieces = unpack(data, start, aborted or ()) if data else ()
                    batches = self._batches(tp, start, stable_end, pieces)
                    found[tp] = Fetched(batches, max(stable_end - start, 0))
        return found

    def _batches(
        self, tp: TopicPartition, start: int, stable_end: int, pieces: Iterable[Piece]
    ) -> Iterator[Batch]:
        """The pieces up to any damage, which the next fetch then tries again."""
        try:
            for records, end in pieces:
                yield Batch(records, start, end, max(stable_end - end, 0))
                start = end
        except errors.CorruptRecordException as error:
            self._note_corruption(tp, start, error.args[0])
        except Unreadable as error:
            raise UserError(
                f'Topic "{tp.topic}" cannot be read in partition {tp.partition}: a batch from'
                f" offset {start} on {error}. To go on without it, delete the partition's records"
                " up to its end and run `livecurve resume`."
            ) from None

    def _note_corruption(self, tp: TopicPartition, start: int, cause: str) -> None:
        """Once may be the network's doing. Again and again is the broker's disk."""
        self._corrupt[tp, start] += 1
        if self._corrupt[tp, start] >= _CORRUPT_ATTEMPTS:
            raise UserError(
                f'Topic "{tp.topic}" is corrupt in partition {tp.partition}: {cause},'
                f" reading from offset {start}. Restore it from a replica; or, for the source,"
                " delete its records past the damage and run `livecurve resume`."
            )


def _advances(batch: Batch) -> bool:
    return batch.end > batch.start


_NONE = Records.of([])
