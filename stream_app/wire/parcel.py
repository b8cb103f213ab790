"""What the routed topic carries: one model's usable rows, on their way to the keys' owner."""

import zlib
from typing import NamedTuple

import msgspec
import numpy as np

from stream_app.errors import UserError
from stream_app.wire.packing import Packed, pack
from stream_app.wire.rows import RUN, Rows

_RUN_OF_FORMAT_1 = np.dtype(
    [("code", "<u4"), ("length", "<u4"), ("position", "<i8"), ("time", "<f8")]
)


def shard_of(key: str, shards: int) -> int:
    """Part of the stored format: a key's state lives in this partition of the changelog."""
    return zlib.crc32(key.encode()) % shards


class Parcel(NamedTuple):
    generation: int
    epoch: str  # of the source; positions rise within each of its partitions
    detailed: bool  # the model needs each row's time or place, so runs must not be merged
    rows: Rows


class DeleteKey(msgspec.Struct, tag=2, array_like=True):
    generation: int
    key: str


class _ParcelOfFormat1(msgspec.Struct, tag=3, array_like=True):
    generation: int
    source: str  # "<epoch>/<partition>"
    detailed: bool
    keys: list[str]
    width: int
    runs: memoryview
    values: memoryview

    def open(self) -> Parcel:
        epoch, _, partition = self.source.rpartition("/")
        stored = np.frombuffer(self.runs, _RUN_OF_FORMAT_1)
        runs = np.empty(len(stored), RUN)
        runs[["code", "length", "position", "time"]], runs["partition"] = stored, int(partition)
        rows = Packed(self.keys, self.width, self.runs, self.values).with_runs(runs)
        return Parcel(self.generation, epoch, self.detailed, rows)


class _PackedParcel(msgspec.Struct, tag=4, array_like=True, gc=False):
    generation: int
    epoch: str
    detailed: bool
    rows: Packed

    def open(self) -> Parcel:
        return Parcel(self.generation, self.epoch, self.detailed, self.rows.open())


encode_routed = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(_PackedParcel | _ParcelOfFormat1 | DeleteKey)


def encode_parcel(parcel: Parcel) -> list[bytes]:
    """The messages that hold it, in order."""
    generation, epoch, detailed, rows = parcel
    return [encode_routed(_PackedParcel(generation, epoch, detailed, part)) for part in pack(rows)]


def decode_routed(value: bytes | memoryview) -> Parcel | DeleteKey:
    try:
        message = _decoder.decode(value)
        return message if isinstance(message, DeleteKey) else message.open()
    except (msgspec.DecodeError, ValueError) as error:
        raise UserError(
            f"The routed topic has a record that this release cannot read ({error}). Only"
            " livecurve may write there; if a newer release did, upgrade."
        ) from None
