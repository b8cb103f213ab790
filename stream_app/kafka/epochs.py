"""Leader epochs, which tell a log that was cut and refilled from the one that was read (KIP-320).

Each batch carries the epoch of the leader that took it, and one leader never writes an offset
twice. So a reader keeps the epoch of its last record. While the next record has the same, nothing
was cut. When it has another, the leader can say where the old epoch now ends.
"""

import struct
from bisect import bisect_left

from aiokafka import TopicPartition, errors

from stream_app.kafka.brokers import Brokers
from stream_app.kafka.protocol import EpochEndRequest

UNKNOWN = -1
_HEADER = struct.Struct(">qii")  # a batch's offset, its length from here on, its leader epoch
_LENGTH_END = 12


class FetchedEpochs:
    """The leader epochs in one partition's answer to a fetch."""

    def __init__(self, fetched: bytes) -> None:
        self._offsets: list[int] = []  # at which each begins
        self._epochs: list[int] = []
        at, last, previous = 0, len(fetched) - _HEADER.size, None
        while at <= last:
            offset, length, epoch = _HEADER.unpack_from(fetched, at)
            if epoch != previous:
                self._offsets.append(offset)
                self._epochs.append(previous := epoch)
            at += _LENGTH_END + max(length, 0)

    @property
    def first(self) -> int:
        return self._epochs[0] if self._epochs else UNKNOWN

    def before(self, offset: int) -> int:
        """The epoch of the last record before `offset`."""
        place = bisect_left(self._offsets, offset)
        return self._epochs[place - 1] if place else UNKNOWN


async def epoch_end(brokers: Brokers, tp: TopicPartition, epoch: int) -> int | None:
    """Where the records of this epoch and earlier ones end now; None if the cluster cannot say."""
    if epoch == UNKNOWN:
        return None
    try:
        ends = await brokers.ask_leaders(
            tp.topic,
            [tp.partition],
            lambda _: EpochEndRequest(tp.topic, tp.partition, epoch),
            lambda answer: [(number, code, end) for code, number, _, end in answer.topics[0][1]],
        )
    except (errors.IncompatibleBrokerVersion, NotImplementedError):
        return None
    return ends[tp.partition] if ends[tp.partition] >= 0 else None


async def find_cut(brokers: Brokers, tp: TopicPartition, offset: int, epoch: int) -> int | None:
    """Where the log was cut, if it lacks what a reader saw in `epoch` just before `offset`."""
    end = await epoch_end(brokers, tp, epoch)
    return end if end is not None and end < offset else None
