"""Leader epochs, which tell a log that was cut and refilled from the one that was read (KIP-320).

Each batch carries the epoch of the leader that took it, and one leader never writes an offset
twice. So a reader keeps the epoch of the furthest record that it has seen. While records have that
epoch, nothing was cut. When one has another, the leader can say where the old epoch now ends.
"""

import struct

from aiokafka import TopicPartition

from stream_app.kafka.brokers import Brokers
from stream_app.kafka.protocol import EpochEndRequest
from stream_app.wire.catalog import NO_LEADER_EPOCH, Seen

_HEADER = struct.Struct(">8xii")  # a batch's length from here on, and its leader epoch
_LENGTH_END = 12


def of_one_epoch(fetched: bytes) -> tuple[bytes, int]:
    """The first batches, for as long as they share a leader epoch, and that epoch."""
    at, last, first = 0, len(fetched) - _HEADER.size, NO_LEADER_EPOCH
    while at <= last:
        length, epoch = _HEADER.unpack_from(fetched, at)
        if not at:
            first = epoch
        elif epoch != first:
            return fetched[:at], first
        at += _LENGTH_END + max(length, 0)
    return fetched, first


async def epoch_end(brokers: Brokers, tp: TopicPartition, epoch: int) -> int | None:
    """Where the records of this epoch and earlier ones end now; None if the cluster cannot say."""
    if epoch == NO_LEADER_EPOCH or not brokers.features.leader_epochs:
        return None
    ends = await brokers.ask_leaders(
        tp.topic,
        [tp.partition],
        lambda _: EpochEndRequest(tp.topic, tp.partition, epoch),
        lambda answer: [(number, code, end) for code, number, _, end in answer.topics[0][1]],
    )
    return ends[tp.partition] if ends[tp.partition] >= 0 else None


async def follows(brokers: Brokers, tp: TopicPartition, seen: Seen, start: int, epoch: int) -> bool:
    """Whether records of `epoch`, fetched from `start`, are of the log that was seen."""
    is_history = epoch < seen.leader_epoch and start < seen.offset
    if epoch == seen.leader_epoch or is_history:
        return True
    end = await epoch_end(brokers, tp, seen.leader_epoch)
    return end is None or end >= seen.offset
