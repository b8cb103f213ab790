"""Kafka's record batch format (magic 2) to Records, keeping committed records only.

aiokafka makes several Python objects of each record, which costs more than all the rest of an
observation's journey.
"""

import struct
from collections.abc import Iterable

import google_crc32c
import numba
import numpy as np
from aiokafka import codec
from aiokafka.errors import CorruptRecordException

from stream_app.errors import UserError
from stream_app.messages import records as layout
from stream_app.messages.columns import Integers
from stream_app.messages.records import Bytes, Records

# offset, length, magic, CRC, attributes, last offset delta, first and last time, producer, count
_HEADER = struct.Struct(">qi4xbIhiqqq6xi")
_LENGTH_END, _CRC_END = 12, 21
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_DECOMPRESS = {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode}
_DECOMPRESS[4] = codec.zstd_decode
# Past this, the rest of a highly compressed fetch is left for the next one.
_INFLATED_BYTES = 16 << 20


def unpack(fetched: bytes, start: int, aborted: Iterable[tuple[int, int]]) -> tuple[Records, int]:
    """The committed records from offset `start` on, and the offset to fetch next.

    `aborted` is the broker's list of (producer, first offset) for aborted transactions.
    """
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting = set()
    buffer = np.frombuffer(fetched, np.uint8)  # the checksum takes its slices uncopied
    # Plain batches are read where they lie, and compressed ones are inflated behind them.
    pieces, size = [fetched], len(fetched)
    headers: list[int] = []
    at, end = 0, start
    while at + _HEADER.size <= len(fetched) and size - len(fetched) < _INFLATED_BYTES:
        offset, length, magic, crc, flags, last, first_time, last_time, producer, count = (
            _HEADER.unpack_from(fetched, at)
        )
        if magic != 2:
            raise UserError(f"Offset {offset} is in a record format older than Kafka 0.11.")
        batch, at = at, at + _LENGTH_END + length
        if at > len(fetched):
            break
        if length <= 0 or google_crc32c.value(buffer[batch + _CRC_END : at]) != crc:
            raise CorruptRecordException(f"the batch at offset {offset} fails its checksum")
        end = max(end, offset + last + 1)
        while upcoming and upcoming[-1][1] <= offset + last:
            aborting.add(upcoming.pop()[0])
        if flags & _CONTROL:
            aborting.discard(producer)
        elif count > 0 and not (flags & _TRANSACTIONAL and producer in aborting):
            body, stop = batch + _HEADER.size, at
            if flags & _CODEC:
                pieces.append(_DECOMPRESS[flags & _CODEC](fetched[body:stop]))
                body, stop = size, (size := size + len(pieces[-1]))
            if count > stop - body:
                raise CorruptRecordException(
                    f"the batch at offset {offset} is shorter than it says"
                )
            stamped = flags & _APPEND_TIME
            headers += body, stop, count, offset, last_time if stamped else first_time, not stamped
    data = b"".join(pieces)
    batches = np.array(headers, np.int64).reshape(-1, 6)
    index = np.empty((6, batches[:, 2].sum()), np.int64)
    if not _index_records(np.frombuffer(data, np.uint8), batches, index):
        raise CorruptRecordException(f"a batch after offset {start} is shorter than it says")
    records = Records(data, index)
    if early := int(np.searchsorted(index[layout.OFFSET], start)):
        records = records.part(early, records.size)
    return records, end


@numba.njit(cache=True)
def _index_records(data: Bytes, batches: Integers, index: Integers) -> bool:
    def varint(at: int, stop: int) -> tuple[int, int]:
        """A zigzag variable-length integer, and the place after it."""
        value, shift = 0, 0
        while at < stop:
            byte = int(np.int64(data[np.uint64(at)]))
            at += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
            shift += 7
        return (value >> 1) ^ -(value & 1), at

    record = np.uint64(0)
    for batch in range(len(batches)):
        at, stop, count, offset, time, has_time_deltas = batches[batch]
        for _ in range(count):
            length, at = varint(at, stop)
            if not 0 < length <= stop - at:
                return False
            following = at + length
            time_delta, at = varint(at + 1, stop)
            offset_delta, at = varint(at, stop)
            key_size, key_start = varint(at, stop)
            if key_size > following - key_start:
                return False
            value_size, value_start = varint(key_start + max(key_size, 0), stop)
            if max(value_size, 0) > following - value_start:
                return False
            index[layout.OFFSET, record] = offset + offset_delta
            index[layout.TIMESTAMP, record] = time + has_time_deltas * time_delta
            index[layout.KEY_START, record] = key_start
            index[layout.KEY_SIZE, record] = key_size
            index[layout.VALUE_START, record] = value_start
            index[layout.VALUE_SIZE, record] = value_size
            record, at = record + np.uint64(1), following
    return True
