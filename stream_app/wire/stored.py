"""What the changelog and RocksDB hold: a state per curve, and each shard's progress.

Each value is a format version, a CRC-32C and MessagePack.
"""

import struct
from typing import TypeVar

import google_crc32c
import msgspec

from stream_app.errors import UserError
from stream_app.wire.snapshot import SetAside

VERSION = 1
PROGRESS_KEY = b"!progress"  # no model's name starts with "!"
_HEADER = struct.Struct("<BI")
_encode = msgspec.msgpack.Encoder().encode


class Summary(msgspec.Struct, array_like=True, gc=False):
    """What listings and metrics need of a curve, without loading its estimator."""

    model: str
    key: str
    generation: int
    fingerprint: str
    n: int
    time: float | None  # the latest event time
    updated: float  # by the worker's clock
    mse: float | None
    cmse: float | None
    cmse_basis: str
    quantiles: dict[str, float | None] | None
    drift: float | None
    alarm: bool
    # Members are stored by position, so a new one goes last, with a default for older states.
    set_aside: int = 0
    set_aside_values: tuple[SetAside, ...] = ()


class State(msgspec.Struct, array_like=True):
    summary: Summary
    estimator: bytes


class Progress(msgspec.Struct, array_like=True):
    """All routed records before `offset` are in the shard's states, and none after."""

    offset: int = 0
    # By generation and source: the position of the last row counted.
    counted: dict[int, dict[str, int]] = {}


Stored = TypeVar("Stored", State, Summary, Progress)


def dump(value: State | Summary | Progress) -> bytes:
    body = _encode(value)
    return _HEADER.pack(VERSION, google_crc32c.value(body)) + body


def load(kind: type[Stored], data: bytes) -> Stored:
    try:
        version, checksum = _HEADER.unpack_from(data)
        body = data[_HEADER.size :]
        if version > VERSION:
            raise UserError(
                f"Stored state has format version {version}, and this release reads up to"
                f" {VERSION}. Upgrade livecurve."
            )
        if version == VERSION and google_crc32c.value(body) == checksum:
            return msgspec.msgpack.decode(body, type=kind)
    except (struct.error, msgspec.DecodeError):
        pass
    raise UserError("Stored state is damaged. Only livecurve may write to its changelog topic.")
