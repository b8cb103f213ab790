"""Kafka's record batch format (magic 2) to Records, keeping committed records only.

aiokafka makes several Python objects of each record, which costs more than all the rest of an
observation's journey. It also inflates a batch whole, and here that is done a piece at a time.
"""

import struct
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import google_crc32c
import numpy as np
from aiokafka.errors import CorruptRecordException
from aiokafka.record.util import decode_varint_py, encode_varint

from estimators.numerics.compiling import compiled, inlined
from stream_app.errors import UserError
from stream_app.formats import records as layout
from stream_app.formats.columns import Integers
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.formats.records import Bytes, Records
from stream_app.kafka.compression import Inflating

# offset, length, magic, CRC, attributes, last offset delta, first and last time, producer, count
_HEADER = struct.Struct(">qi4xbIhiqqq6xi")
_LENGTH_END, _CRC_END = 12, 21
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_VARINT_BYTES = 10
_KEY_HEADER, _VALUE_HEADER = (np.frombuffer(name, np.uint8) for name in layout.SCHEMA_HEADERS)
# About how much is inflated at a time. The stock clients' batches are at most half of this.
PIECE_BYTES = 2 << 20

# Where some records start and stop in a buffer, and their count. Then, from their batch: its
# offset, its time, and whether each record adds a delta to that time.
_Span = tuple[int, int, int, int, int, bool]


class Piece(NamedTuple):
    records: Records
    end: int  # the offset to read next


def unpack(fetched: bytes, start: int, aborted: Iterable[tuple[int, int]]) -> Iterator[Piece]:
    """The committed records from offset `start` on, in pieces that are inflated when asked for.

    `aborted` is the broker's list of (producer, first offset) for aborted transactions. Each piece
    takes little time and memory. So some may be empty, while records before `start`, or the excess
    of a huge one, are passed over.
    """
    batches, codecs, end = _committed_batches(fetched, start, aborted)
    if not any(codecs):
        if end > start:
            yield Piece(_records(fetched, batches, start), end)
        return
    parts: list[bytes | memoryview] = []
    spans: list[_Span] = []
    size, view = 0, memoryview(fetched)
    for (first, stop, count, offset, time, deltas), codec in zip(batches, codecs, strict=True):
        body = view[first:stop]
        for part, held in _inflate(Inflating(codec, body), count) if codec else [(body, count)]:
            if size >= PIECE_BYTES or not held:
                records = _records(b"".join(parts), spans, start)
                start = records.offset(-1) + 1 if records.size else start
                parts, spans, size = [], [], 0
                yield Piece(records, start)
            parts.append(part)
            spans.append((size, size := size + len(part), held, offset, time, deltas))
    yield Piece(_records(b"".join(parts), spans, start), end)


def warm_up() -> None:
    """Compile what `unpack` may need."""
    _records(b"", [], 0)
    _whole_records(np.frombuffer(b"", np.uint8), 0)


def _committed_batches(
    fetched: bytes, start: int, aborted: Iterable[tuple[int, int]]
) -> tuple[list[_Span], list[int], int]:
    """The whole batches whose records count, their codecs, and the offset to fetch next."""
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting = set()
    buffer = np.frombuffer(fetched, np.uint8)  # the checksum takes its slices uncopied
    batches: list[_Span] = []
    codecs = []
    at, end = 0, start
    while at + _HEADER.size <= len(fetched):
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
            stamped = flags & _APPEND_TIME
            time = last_time if stamped else first_time
            batches.append((batch + _HEADER.size, at, count, offset, time, not stamped))
            codecs.append(flags & _CODEC)
    return batches, codecs, end


def _records(data: bytes, spans: list[_Span], start: int) -> Records:
    """The records in these spans of `data`, from offset `start` on."""
    table = np.fromiter(chain.from_iterable(spans), np.int64, 6 * len(spans)).reshape(-1, 6)
    firsts, stops, counts = table.T[:3]
    if not (counts > stops - firsts).any():
        index = np.empty((6, counts.sum()), np.int64)
        headers = np.empty((4, counts.sum()), np.int64)
        sound, named = _index_records(np.frombuffer(data, np.uint8), table, index, headers)
        if sound:
            records = Records(data, index, headers if named else None)
            early = int(index[layout.OFFSET].searchsorted(start))
            return records.part(early, records.size) if early else records
    raise CorruptRecordException(f"a batch after offset {start} is shorter than it says")


def _inflate(body: Inflating, count: int) -> Iterator[tuple[bytes | memoryview, int]]:
    """A batch's `count` records in parts, each with the number of whole records that it holds."""
    while count:
        ahead = body.peek(PIECE_BYTES)
        if len(ahead) < PIECE_BYTES:
            yield ahead, count
            return
        held, size = _whole_records(np.frombuffer(ahead.toreadonly(), np.uint8), count)
        if held:
            yield body.read(size), held
        else:
            yield (yield from _long_record(body)), 1
        count -= held or 1


def _long_record(body: Inflating) -> Generator[tuple[bytes, int], None, bytes]:
    """The next record, with its key and value cut to what a dead letter holds.

    Headers longer than a piece are left out. Yields an empty part for each piece passed over.
    """
    _, length = _read_varint(body)
    parts = [bytes(body.read(1)), _read_varint(body)[0], _read_varint(body)[0]]  # flags and deltas
    left = length - sum(map(len, parts))
    for _ in ("key", "value"):
        spelled, size = _read_varint(body)
        left -= len(spelled) + max(size, 0)
        if left < 0 or size < -1:
            raise CorruptRecordException("a record is shorter than it says")
        kept = min(size, MAX_MESSAGE_BYTES)
        parts += _varint_bytes(kept), bytes(body.read(max(kept, 0)))
        yield from _pass_over(body, size - kept)
    if left <= PIECE_BYTES:
        parts.append(bytes(body.read(left)))
    else:
        yield from _pass_over(body, left)
    return b"".join([_varint_bytes(sum(map(len, parts))), *parts])


def _pass_over(body: Inflating, size: int) -> Iterator[tuple[bytes, int]]:
    while size > PIECE_BYTES:
        size -= len(body.read(PIECE_BYTES))
        yield b"", 0
    body.read(size)


def _read_varint(body: Inflating) -> tuple[bytes, int]:
    """The next integer's bytes, and its value."""
    try:
        value, size = decode_varint_py(bytearray(body.peek(_VARINT_BYTES)))
    except (IndexError, ValueError):
        raise CorruptRecordException("a record has an integer with no end") from None
    return bytes(body.read(size)), value


def _varint_bytes(value: int) -> bytes:
    spelled = bytearray()
    encode_varint(value, spelled.append)
    return bytes(spelled)


@inlined
def _varint(data: Bytes, at: int, stop: int) -> tuple[int, int]:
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


@compiled
def _whole_records(data: Bytes, most: int) -> tuple[int, int]:
    """How many records lie wholly in `data`, up to `most`, and the bytes that they take."""
    count, size = 0, 0
    while count < most:
        length, at = _varint(data, size, len(data))
        if not 0 < length <= len(data) - at:
            break
        count, size = count + 1, at + length
    return count, size


@inlined
def _spells(data: Bytes, start: int, size: int, name: Bytes) -> bool:
    same = 0
    while size == len(name) and same < size and data[start + same] == name[same]:
        same += 1
    return same == len(name)


@inlined
def _note_schema_headers(
    data: Bytes, at: int, stop: int, headers: Integers, record: np.uint64, cleared: bool
) -> bool:
    """Put one record's in `headers`, which is cleared at the batch's first. Is it cleared now?"""
    _, at = _varint(data, at, stop)
    while at < stop:
        name_size, name = _varint(data, at, stop)
        if not 0 <= name_size <= stop - name:
            break
        size, start = _varint(data, name + name_size, stop)
        if size > stop - start:
            break
        of_value = _spells(data, name, name_size, _VALUE_HEADER)
        if of_value or _spells(data, name, name_size, _KEY_HEADER):
            for place in range(0 if cleared else headers.shape[1]):
                headers[0, place] = headers[1, place] = headers[2, place] = headers[3, place] = 0
            headers[2 * of_value, record] = start
            headers[2 * of_value + 1, record] = max(size, 0)
            cleared = True
        at = start + max(size, 0)
    return cleared


@compiled
def _index_records(
    data: Bytes, batches: Integers, index: Integers, headers: Integers
) -> tuple[bool, bool]:
    """Whether the records are sound, and whether any has a header that names a schema."""
    record, named = np.uint64(0), False
    for batch in range(len(batches)):
        at, stop, count, offset, time, has_time_deltas = batches[batch]
        for _ in range(count):
            length, at = _varint(data, at, stop)
            if not 0 < length <= stop - at:
                return False, False
            following = at + length
            time_delta, at = _varint(data, at + 1, stop)
            offset_delta, at = _varint(data, at, stop)
            key_size, key_start = _varint(data, at, stop)
            if key_size > following - key_start:
                return False, False
            value_size, value_start = _varint(data, key_start + max(key_size, 0), stop)
            if max(value_size, 0) > following - value_start:
                return False, False
            index[layout.OFFSET, record] = offset + offset_delta
            index[layout.TIMESTAMP, record] = time + has_time_deltas * time_delta
            index[layout.KEY_START, record] = key_start
            index[layout.KEY_SIZE, record] = key_size
            index[layout.VALUE_START, record] = value_start
            index[layout.VALUE_SIZE, record] = value_size
            at = value_start + max(value_size, 0)
            if following - at > 1:  # more than the count of no headers
                named = _note_schema_headers(data, at, following, headers, record, named)
            record, at = record + np.uint64(1), following
    return True, named
