"""Fetches. Each names its own offsets, so there is no position to lose.

They have connections of their own, because a broker mutes one that has exceeded a quota.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from aiokafka import TopicPartition, errors
from aiokafka.protocol.fetch import FetchRequest

from stream_app.errors import UserError
from stream_app.formats.records import Records
from stream_app.kafka import connection
from stream_app.kafka.batches import Piece, unpack
from stream_app.kafka.brokers import NO_LEADER, Brokers
from stream_app.kafka.compression import Unreadable
from stream_app.kafka.epochs import follows, of_one_epoch
from stream_app.wire.catalog import NO_LEADER_EPOCH, Seen

PARTITION_FETCH_BYTES = 1 << 20
FETCH_BYTES = 32 << 20
_LEAST_FETCH_BYTES = 16 << 10  # a broker sends the first batch whatever its size
_READ_COMMITTED = 1
_OWN_CONNECTIONS = "fetch"  # aiokafka keeps a connection for each broker and such a name
_CORRUPT_ATTEMPTS = 5
_REMOTE_SECONDS = 10
_LONGEST_MUTE_SECONDS = 11  # over which a broker measures a quota, by default


class Batch(NamedTuple):
    """All committed records of one partition with offsets in [start, end)."""

    records: Records
    start: int
    end: int
    lag: int  # offsets that could be read beyond `end`
    leader_epoch: int = NO_LEADER_EPOCH  # of all its records

    @property
    def seen(self) -> Seen:
        return Seen(self.end, self.leader_epoch)


class Fetched(NamedTuple):
    """One partition's answer to a fetch. Each batch is inflated only when it is taken."""

    batches: Iterator[Batch]  # end to end; some may be empty
    lag: int  # offsets that could be read from the first on


class Cause(StrEnum):
    BROKER_ERROR = "broker_error"
    OPEN_TRANSACTION = "open_transaction"
    QUOTA = "quota"


class Stall(NamedTuple):
    """Why fetches of a partition bring nothing, though it may not have been read to its end."""

    cause: Cause
    detail: str
    offset: int
    since: float  # by time.monotonic
    until: float  # at least: a partition that is not being fetched may have come free

    @property
    def seconds(self) -> float:
        return min(time.monotonic(), self.until) - self.since


class Fetcher:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self.stalls: dict[TopicPartition, Stall] = {}
        self._corrupt: Counter[tuple[TopicPartition, int]] = Counter()
        self._muted_until: dict[int, float] = defaultdict(float)  # by broker
        self._fetch_bytes: dict[int, int] = defaultdict(lambda: FETCH_BYTES)  # likewise
        self._maybe_remote: set[TopicPartition] = set()

    async def fetch(
        self,
        wanted: Mapping[TopicPartition, int],
        wait_seconds: float,
        seen: Mapping[TopicPartition, Seen],
    ) -> dict[TopicPartition, Fetched | None]:
        leaders = await self._brokers.by_leader(wanted)
        for tp in leaders.pop(NO_LEADER, ()):
            self._note_stall(tp, wanted[tp], Cause.BROKER_ERROR, "it has no leader")
        # A muted broker must not hold up the others.
        free = max(time.monotonic(), min((self._muted_until[node] for node in leaders), default=0))
        await asyncio.sleep(free - time.monotonic())
        answers = await asyncio.gather(
            *(
                self._fetch_from(node, {tp: wanted[tp] for tp in led}, wait_seconds, seen)
                for node, led in leaders.items()
                if self._muted_until[node] <= free
            )
        )
        return {tp: fetched for answer in answers for tp, fetched in answer.items()}

    async def _fetch_from(
        self,
        node: int,
        starts: dict[TopicPartition, int],
        wait_seconds: float,
        seen: Mapping[TopicPartition, Seen],
    ) -> dict[TopicPartition, Fetched | None]:
        found: dict[TopicPartition, Fetched | None] = {}
        topics = await self._ask(node, starts, wait_seconds)
        has_records = any(answer[-1] for _, partitions in topics for answer in partitions)
        for topic, partitions in topics:
            for partition, code, end, stable_end, _, aborted, *_, data in partitions:
                tp = TopicPartition(topic, partition)
                start = starts[tp]
                if code == errors.OffsetOutOfRangeError.errno:
                    found[tp] = None
                elif code == errors.CorruptRecordException.errno:
                    self._note_corruption(tp, start, "the broker reports it")
                elif code:
                    name = type(self._brokers.note_error(tp, code)).__name__
                    self._note_stall(tp, start, Cause.BROKER_ERROR, f"broker {node} answers {name}")
                elif not data:
                    self._note_nothing(tp, start, stable_end, end, has_records)
                    found[tp] = Fetched(iter(()), max(stable_end - start, 0))
                else:
                    self.stalls.pop(tp, None)
                    epoch = NO_LEADER_EPOCH
                    if self._brokers.features.leader_epochs:
                        data, epoch = of_one_epoch(data)
                    found[tp] = None
                    if await follows(self._brokers, tp, seen.get(tp, Seen()), start, epoch):
                        pieces = unpack(data, start, aborted or ())
                        batches = self._batches(tp, start, stable_end, pieces, epoch)
                        found[tp] = Fetched(batches, max(stable_end - start, 0))
        return found

    async def _ask(
        self, node: int, starts: dict[TopicPartition, int], wait_seconds: float
    ) -> list[Any]:
        """The broker's answer by topic. It is empty after a failure, which is noted."""
        topics = defaultdict(list)
        for tp, start in starts.items():
            topics[tp.topic].append((tp.partition, start, PARTITION_FETCH_BYTES))
        least_bytes = 1
        if not self._maybe_remote.isdisjoint(starts):
            # Before Kafka 3.8 a read of tiered storage gets only the fetch's own wait (KIP-1018).
            # With no least size, an answer from local disk still comes at once.
            wait_seconds, least_bytes = _REMOTE_SECONDS, 0
        most_bytes = self._fetch_bytes[node]
        request = FetchRequest(
            int(wait_seconds * 1000), least_bytes, most_bytes, _READ_COMMITTED, [*topics.items()]
        )
        try:
            answer = await self._brokers.client.send(node, request, group=_OWN_CONNECTIONS)
            if code := getattr(answer, "error_code", 0):
                raise errors.for_code(code)()
        except errors.KafkaError as error:
            self._brokers.forget_leaders()
            cause, detail = Cause.BROKER_ERROR, f"broker {node}: {connection.describe(error)}"
        else:
            self._muted_until[node] = time.monotonic() + answer.throttle_time_ms / 1000
            self._fetch_bytes[node] = _next_fetch_bytes(most_bytes, answer)
            if answer.topics or not answer.throttle_time_ms:
                return list(answer.topics)
            if answer.throttle_time_ms > 1000 * _LONGEST_MUTE_SECONDS:
                # That is the price of an answer that was withheld and not charged: it can be
                # minutes. The next fetch asks for less, and the quota holds for it as before.
                self._muted_until[node] = time.monotonic() + _LONGEST_MUTE_SECONDS
                self._brokers.client._conns[node, _OWN_CONNECTIONS].close()
            cause, detail = Cause.QUOTA, f"broker {node} holds fetches back for a quota"
        for tp, start in starts.items():
            self._note_stall(tp, start, cause, detail, self._muted_until[node])
        return []

    def _batches(
        self,
        tp: TopicPartition,
        start: int,
        stable_end: int,
        pieces: Iterable[Piece],
        epoch: int,
    ) -> Iterator[Batch]:
        """The pieces up to any damage, which the next fetch then tries again."""
        try:
            for records, end in pieces:
                yield Batch(records, start, end, max(stable_end - end, 0), epoch)
                start = end
        except errors.CorruptRecordException as error:
            self._note_corruption(tp, start, error.args[0])
        except Unreadable as error:
            raise UserError(
                f'Topic "{tp.topic}" cannot be read in partition {tp.partition}: a batch from'
                f" offset {start} on {error}. To go on without it, delete the partition's records"
                " up to its end and run `livecurve resume`."
            ) from None

    def _note_nothing(
        self, tp: TopicPartition, start: int, stable_end: int, end: int, others_had: bool
    ) -> None:
        """An answer with no records for this partition. `end` is the high watermark."""
        if start < stable_end:
            self._maybe_remote.add(tp)
        else:
            self._maybe_remote.discard(tp)
        if start < stable_end and not others_had:  # which may just have filled the answer
            detail = "the broker has records but sends none, as when tiered storage is slow"
            self._note_stall(tp, start, Cause.BROKER_ERROR, detail)
        elif stable_end <= start < end:
            detail = f"a producer's transaction is open from offset {stable_end}"
            self._note_stall(tp, start, Cause.OPEN_TRANSACTION, detail)
        else:
            self.stalls.pop(tp, None)

    def _note_stall(
        self, tp: TopicPartition, offset: int, cause: Cause, detail: str, until: float = 0
    ) -> None:
        known, now = self.stalls.get(tp), time.monotonic()
        since = known.since if known and known.offset == offset else now
        self.stalls[tp] = Stall(cause, detail, offset, since, max(now, until))

    def _note_corruption(self, tp: TopicPartition, start: int, cause: str) -> None:
        """Once may be the network's doing. Again and again is the broker's disk."""
        self._corrupt[tp, start] += 1
        if self._corrupt[tp, start] >= _CORRUPT_ATTEMPTS:
            raise UserError(
                f'Topic "{tp.topic}" is corrupt in partition {tp.partition}: {cause},'
                f" reading from offset {start}. Restore it from a replica; or, for the source,"
                " delete its records past the damage and run `livecurve resume`."
            )


def _next_fetch_bytes(asked: int, answer: Any) -> int:
    """A broker withholds the whole of an answer that would exceed a quota.

    While others use a part of that quota, a large fetch would be refused each time, for ever.
    """
    if answer.throttle_time_ms and not answer.topics:
        return max(min(asked, PARTITION_FETCH_BYTES) // 4, _LEAST_FETCH_BYTES)
    size = sum(len(found[-1] or b"") for _, partitions in answer.topics for found in partitions)
    return min(max(asked, 2 * size), FETCH_BYTES)
