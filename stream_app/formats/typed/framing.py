"""Where a record names its schema: in a header, or else in a prefix of the key or the value.

A prefix is a zero byte and a four-byte id. A header holds the same, or a one and a 16-byte GUID.
"""

from typing import NamedTuple
from uuid import UUID

import numpy as np

from stream_app.formats.columns import Integers
from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.records import VALUE_SIZE, VALUE_START, Records, distinct_spans

SchemaId = int | UUID

_ID_BYTES, _GUID_BYTES = 5, 17  # with the byte that tells them apart


class Framed(NamedTuple):
    """The records of a batch that name their schema in the same bytes."""

    frame: bytes
    in_header: bool
    places: Integers

    @property
    def schema_id(self) -> SchemaId:
        """Raises Unusable."""
        if self.frame[:1] == b"\0" and len(self.frame) >= _ID_BYTES:
            return int.from_bytes(self.frame[1:_ID_BYTES], "big")
        if self.frame[:1] == b"\1" and len(self.frame) >= _GUID_BYTES:
            return UUID(bytes=self.frame[1:_GUID_BYTES])
        detail = f"the schema's header, {self.frame[:20].hex()}, is neither an id nor a GUID"
        raise Unusable(Reason.UNKNOWN_SCHEMA, detail)

    @property
    def suffix(self) -> bytes:
        return self.frame[_GUID_BYTES if self.frame[0] else _ID_BYTES :]

    def bodies(self, records: Records) -> Records:
        bodies = records.take(self.places)
        if not self.in_header:
            bodies.index[VALUE_START] += _ID_BYTES
            bodies.index[VALUE_SIZE] -= _ID_BYTES
        return bodies


def framed(records: Records) -> list[Framed]:
    """The records whose values name a schema. For keys, give `records.keys_as_values()`."""
    starts, sizes = records.index[VALUE_START], records.index[VALUE_SIZE]
    if not records.data:
        return []
    prefixed = (records.buffer.take(starts, mode="clip") == 0) & (sizes >= _ID_BYTES)
    groups = []
    if records.schema_headers is not None:
        header_starts, header_sizes = records.schema_headers[-2:]
        headed = (header_sizes > 0) & (sizes >= 0)
        groups += _grouped(records, headed, header_starts, header_sizes, in_header=True)
        prefixed &= ~headed
    if prefixed.any():
        groups += _grouped(
            records, prefixed, starts, np.full_like(starts, _ID_BYTES), in_header=False
        )
    return groups


def _grouped(
    records: Records, chosen: np.ndarray, starts: Integers, sizes: Integers, *, in_header: bool
) -> list[Framed]:
    places = np.flatnonzero(chosen)
    codes, frames = distinct_spans(records.data, starts[places], sizes[places])
    parts = np.split(places[codes.argsort(kind="stable")], np.bincount(codes).cumsum())
    return [Framed(frame, in_header, part) for frame, part in zip(frames, parts, strict=False)]
