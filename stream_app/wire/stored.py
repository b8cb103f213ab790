"""What the changelog and RocksDB hold. Each value is a format version, a CRC-32C and MessagePack.

    <model>/<key>           State     a curve's estimator, as of some checkpoint
    #<model>/<key>          Summary   newer than the one in its state, if it comes later in the log
    ?<number>/<model>/<key> Parked    rows of one key that could not be learned yet
    +<slot>                 Page      rows of many keys that are in no state yet
    !progress               Progress

No model's name starts with one of these marks.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import TypeVar

import google_crc32c
import msgspec
import numpy as np

from stream_app.errors import UserError
from stream_app.wire.packing import Packed
from stream_app.wire.snapshot import SetAside

VERSION = 2
PROGRESS_KEY = b"!progress"
SUMMARY_MARK, PARKED_MARK, PAGE_MARK = b"#", b"?", b"+"
_ALL = -1  # format 1 stored and published every row at once
_HEADER = struct.Struct("<BI")
_encode = msgspec.msgpack.Encoder().encode


class Summary(msgspec.Struct, array_like=True, gc=False):
    """What is known of a curve without loading it. Its errors are those of its last snapshot."""

    model: str
    key: str
    generation: int
    fingerprint: str
    n: int = 0
    time: float | None = None  # the latest event time
    updated: float = 0  # by the worker's clock
    mse: float | None = None
    cmse: float | None = None
    cmse_basis: str = "estimated"
    quantiles: dict[str, float | None] | None = None
    drift: float | None = None
    alarm: bool = False
    # Members are stored by position, so a new one goes last, with a default for older states.
    set_aside: int = 0
    set_aside_values: tuple[SetAside, ...] = ()
    # Of the n rows, `stored` are in the state, then some may be parked, and the rest are in the
    # pages of the journal that are past the routed offset `through`.
    stored: int = _ALL
    parked: tuple[int, ...] = ()  # the rows in each record
    through: int = 0
    published: int = _ALL  # n in the last snapshot
    size: int = 0  # of the stored estimator, in bytes
    fault: str | None = None  # why the key is set aside
    first_parked: int = 0  # the number of that record

    def __post_init__(self) -> None:
        if self.stored == _ALL:
            self.stored = self.published = self.n

    @property
    def parked_numbers(self) -> range:
        return range(self.first_parked, self.first_parked + len(self.parked))


class State(msgspec.Struct, array_like=True):
    summary: Summary
    estimator: bytes


class _StateInPlace(msgspec.Struct, array_like=True, gc=False):
    summary: Summary
    estimator: memoryview


class Page(msgspec.Struct, array_like=True):
    """Rows that a checkpoint counted without rewriting their keys' states."""

    offset: int  # the routed offset that the checkpoint reached
    part: int  # its place among that checkpoint's pages
    generation: int
    written: float
    rows: Packed


class Parked(msgspec.Struct, array_like=True):
    """Rows of a slow key or a failed one, as little-endian float64 in the model's layout."""

    values: bytes


class Progress(msgspec.Struct, array_like=True):
    """All routed records before `offset` are in the shard's states or journal, and none after."""

    offset: int = 0
    # By generation and source: the position of the last row counted.
    counted: dict[int, dict[str, int]] = {}


Entry = tuple[bytes, bytes | None]
"""A changelog record's key and value."""
Stored = TypeVar("Stored", State, _StateInPlace, Summary, Page, Parked, Progress)


def indexed(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Changelog records, each state followed by its summary, so that a listing reads no state."""
    for key, value in entries:
        yield key, value
        if not key.startswith((PROGRESS_KEY, SUMMARY_MARK, PARKED_MARK, PAGE_MARK)):
            yield SUMMARY_MARK + key, value and dump(load(_StateInPlace, value).summary)


def parked_key(curve: bytes, number: int) -> bytes:
    return b"%b%d/%b" % (PARKED_MARK, number, curve)


def dump(value: State | Summary | Page | Parked | Progress) -> bytes:
    body = _encode(value)
    return _HEADER.pack(VERSION, google_crc32c.value(body)) + body


def load(kind: type[Stored], data: bytes) -> Stored:
    try:
        version, checksum = _HEADER.unpack_from(data)
        body = np.frombuffer(data, np.uint8, offset=_HEADER.size)  # the checksum takes it uncopied
        if version > VERSION:
            raise UserError(
                f"Stored state has format version {version}, and this release reads up to"
                f" {VERSION}. Upgrade livecurve."
            )
        if version and google_crc32c.value(body) == checksum:
            return msgspec.msgpack.decode(body.data, type=kind)
    except (struct.error, msgspec.DecodeError):
        pass
    raise UserError("Stored state is damaged. Only livecurve may write to its changelog topic.")
