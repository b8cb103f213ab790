"""What the routed topic carries: one model's usable rows, on their way to the keys' owner."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_app.errors import UserError
from stream_app.messages.columns import Floats, Integers, Labels

# Under Kafka's default limit of 1 MB a message.
_PARCEL_BYTES = 900_000


def shard_of(key: str, shards: int) -> int:
    """Part of the stored format: a key's state lives in this partition of the changelog."""
    return zlib.crc32(key.encode()) % shards


class Rows(NamedTuple):
    """Row i belongs to `keys[codes[i]]`. Its values are the estimator's arguments, then time."""

    keys: list[str]
    codes: Integers
    values: Floats

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        numbered = Labels.of(key for part in parts for key in part.keys)
        firsts = np.cumsum([0, *(len(part.keys) for part in parts)]).tolist()
        codes = [numbered.codes[first:][part.codes] for first, part in zip(firsts, parts)]  # noqa: B905
        keys = [key or "" for key in numbered.names]
        return cls(keys, np.concatenate(codes), np.concatenate([part.values for part in parts]))

    def take(self, rows: slice | NDArray[np.bool_]) -> "Rows":
        return Rows(self.keys, self.codes[rows], self.values[rows])

    def by_key(self) -> Iterator[tuple[str, Floats]]:
        """Each key that has rows, with them in their order."""
        order, bounds = sort_by_group(self.codes, len(self.keys))
        values = self.values.take(order, axis=0)
        for code, key in enumerate(self.keys):
            if bounds[code] < bounds[code + 1]:
                yield key, values[bounds[code] : bounds[code + 1]]


def sort_by_group(groups: Integers, count: int) -> tuple[Integers, list[int]]:
    """A stable order by group, and where each group starts in it."""
    narrow = groups.astype(np.min_scalar_type(count))  # numpy sorts up to 16 bits by radix
    sizes = np.bincount(groups, minlength=count)
    return narrow.argsort(kind="stable"), [0, *np.cumsum(sizes).tolist()]


class Parcel(msgspec.Struct, tag=1, array_like=True):
    generation: int
    source: str  # a source partition and its epoch
    keys: list[str]
    # Little-endian arrays: uint32, float64, and int64 positions that rise within a source.
    codes: memoryview
    values: memoryview
    positions: memoryview

    def open(self) -> tuple[Rows, Integers]:
        codes = np.frombuffer(self.codes, "<u4")
        values = np.frombuffer(self.values, "<f8").reshape(len(codes), -1)
        return Rows(self.keys, codes, values), np.frombuffer(self.positions, "<i8")


class DeleteKey(msgspec.Struct, tag=2, array_like=True):
    generation: int
    key: str


encode_routed = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(Parcel | DeleteKey)


def decode_routed(value: bytes) -> Parcel | DeleteKey:
    try:
        return _decoder.decode(value)
    except msgspec.DecodeError as error:
        raise UserError(
            f"The routed topic has a record that this release cannot read ({error}). Only"
            " livecurve may write there; if a newer release did, upgrade."
        ) from None


def pack(generation: int, source: str, rows: Rows, positions: Integers) -> list[bytes]:
    """The rows as parcels, in order."""
    arrays = (rows.codes.astype("<u4"), rows.values, positions)
    parcel = encode_routed(Parcel(generation, source, rows.keys, *(a.data for a in arrays)))
    if len(parcel) <= _PARCEL_BYTES or len(rows.keys) == len(positions) == 1:
        return [parcel]
    step = -(-len(positions) // (len(parcel) // _PARCEL_BYTES + 1))
    parcels = []
    for start in range(0, len(positions), step):
        part = slice(start, start + step)
        used, codes = np.unique(rows.codes[part], return_inverse=True)
        smaller = Rows([rows.keys[code] for code in used.tolist()], codes, rows.values[part])
        parcels += pack(generation, source, smaller, positions[part])
    return parcels
