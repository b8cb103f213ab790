"""What the routed topic carries: one model's usable rows, on their way to the keys' owner."""

import zlib
from contextlib import suppress

import msgspec
import numpy as np

from estimators.numerics.compiling import compiled
from stream_app.errors import UserError
from stream_app.wire.rows import RUN, Rows, Runs

# Under Kafka's default limit of 1 MB a message.
_PARCEL_BYTES = 900_000


def shard_of(key: str, shards: int) -> int:
    """Part of the stored format: a key's state lives in this partition of the changelog."""
    return zlib.crc32(key.encode()) % shards


class Parcel(msgspec.Struct, tag=3, array_like=True):
    generation: int
    source: str  # a source partition and its epoch; positions rise within it
    timed: bool  # the model needs the time of every row, not only the latest
    keys: list[str]
    width: int
    runs: memoryview
    values: memoryview  # little-endian float64, `width` for each row

    def open(self) -> Rows:
        """A copy, which is aligned and does not keep the whole fetch alive."""
        with suppress(ValueError):
            runs = np.frombuffer(bytearray(self.runs), RUN)
            values = np.frombuffer(bytearray(self.values), "<f8").reshape(-1, self.width)
            if _is_whole(runs, len(self.keys), len(values)):  # compiled code checks no index
                return Rows(self.keys, runs, values)
        raise _unreadable("its runs do not match its keys and values")


class DeleteKey(msgspec.Struct, tag=2, array_like=True):
    generation: int
    key: str


encode_routed = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(Parcel | DeleteKey)


def decode_routed(value: bytes | memoryview) -> Parcel | DeleteKey:
    try:
        return _decoder.decode(value)
    except msgspec.DecodeError as error:
        raise _unreadable(str(error)) from None


def pack(generation: int, source: str, timed: bool, rows: Rows) -> list[bytes]:
    """The rows as parcels, in order."""
    keys, runs, values = rows
    parcel = Parcel(
        generation, source, timed, keys, values.shape[1], runs.view("u1").data, values.data
    )
    encoded = encode_routed(parcel)
    if len(encoded) <= _PARCEL_BYTES or len(keys) == len(runs) == 1:
        return [encoded]
    return [part for half in rows.halves() for part in pack(generation, source, timed, half)]


def _unreadable(why: str) -> UserError:
    return UserError(
        f"The routed topic has a record that this release cannot read ({why}). Only"
        " livecurve may write there; if a newer release did, upgrade."
    )


@compiled
def _is_whole(runs: Runs, keys: int, rows: int) -> bool:
    for run in runs:
        if run["code"] >= keys or run["length"] == 0:
            return False
        rows -= run["length"]
    return rows == 0 and len(runs) > 0
