"""Rows as bytes, for the routed topic and for the journal.

A run is six variable-length integers: its key's code, its length, its place in its record, and how
far its partition, its offset and its time's bits are from the last run's. That is about ten bytes.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from estimators.numerics.compiling import compiled, inlined
from stream_app.formats.observations import ROW_BITS
from stream_app.formats.records import Bytes
from stream_app.wire.rows import RUN, Rows, Runs

# Under Kafka's default limit of 1 MB a message.
PACKED_BYTES = 900_000

_RUN_NUMBERS = 6
_NUMBER_BYTES = 10  # at most
_ROW_MASK = (1 << ROW_BITS) - 1


class Packed(msgspec.Struct, array_like=True, gc=False):
    keys: list[str]
    width: int
    runs: memoryview
    values: memoryview  # little-endian float64, `width` for each row

    def open(self) -> Rows:
        """A copy, which is aligned and keeps no fetch alive. Raises ValueError if unsound."""
        return self.with_runs(_read_runs(np.frombuffer(self.runs, np.uint8)))

    def with_runs(self, runs: Runs) -> Rows:
        """Compiled code checks no index, so the parts must be seen to agree."""
        values = np.frombuffer(bytearray(self.values), "<f8").reshape(-1, self.width)
        if not _is_whole(runs, len(self.keys), len(values)):
            raise ValueError("its runs do not match its keys and values")
        return Rows(self.keys, runs, values)


def pack(rows: Rows) -> Iterator[Packed]:
    """The rows in order, in parts that each fit in a message."""
    keys, runs, values = rows
    packed = Packed(keys, values.shape[1], _write_runs(runs).data, values.data)
    size = len(packed.runs) + values.nbytes + len(msgspec.msgpack.encode(keys))
    if size <= PACKED_BYTES or len(keys) == len(runs) == 1:
        yield packed
    else:
        for half in rows.halves():
            yield from pack(half)


@inlined
def _write(data: Bytes, at: int, number: int) -> int:
    """Zigzag, so that small numbers of either sign are short, and then seven bits a byte."""
    rest = np.uint64((number << 1) ^ (number >> 63))
    while rest >= np.uint64(0x80):
        data[np.uint64(at)] = np.uint8(rest | np.uint64(0x80))
        rest, at = rest >> np.uint64(7), at + 1
    data[np.uint64(at)] = np.uint8(rest)
    return at + 1


@inlined
def _read(data: Bytes, at: int) -> tuple[int, int]:
    """The number, and where the next one starts. The caller knows that it ends within `data`."""
    whole, shift, byte = np.uint64(0), np.uint64(0), np.uint64(0x80)
    while byte >= np.uint64(0x80):
        byte = np.uint64(data[np.uint64(at)])
        whole |= (byte & np.uint64(0x7F)) << (shift & np.uint64(63))
        shift, at = shift + np.uint64(7), at + 1
    return np.int64(whole >> np.uint64(1)) ^ -np.int64(whole & np.uint64(1)), at  # type: ignore[return-value]


@compiled
def _write_runs(runs: Runs) -> Bytes:
    data = np.empty(len(runs) * _RUN_NUMBERS * _NUMBER_BYTES, np.uint8)
    at = partition = offset = stamp = 0
    for run in runs:
        own_stamp = int(np.float64(run["time"]).view(np.int64))
        at = _write(data, at, np.int64(run["code"]))
        at = _write(data, at, np.int64(run["length"]))
        at = _write(data, at, run["position"] & _ROW_MASK)
        at = _write(data, at, run["partition"] - partition)
        at = _write(data, at, (run["position"] >> ROW_BITS) - offset)
        at = _write(data, at, own_stamp - stamp)
        partition, offset, stamp = run["partition"], run["position"] >> ROW_BITS, own_stamp
    return data[:at]


@compiled
def _read_runs(data: Bytes) -> Runs:
    ends = 0
    for byte in data:
        ends += byte < 0x80
    runs = np.empty(ends // _RUN_NUMBERS, RUN)
    at = partition = offset = stamp = 0
    for run in runs:
        run["code"], at = _read(data, at)
        run["length"], at = _read(data, at)
        row, at = _read(data, at)
        partitions, at = _read(data, at)
        offsets, at = _read(data, at)
        stamps, at = _read(data, at)
        partition, offset, stamp = partition + partitions, offset + offsets, stamp + stamps
        run["partition"], run["position"] = partition, (offset << ROW_BITS) + row
        run["time"] = np.int64(stamp).view(np.float64)
    return runs


@compiled
def _is_whole(runs: Runs, keys: int, rows: int) -> bool:
    for run in runs:
        if run["code"] >= keys or run["length"] == 0:
            return False
        rows -= run["length"]
    return rows == 0 and len(runs) > 0
