"""A partition's records as spans of one buffer, so that no Python object is made per record."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from estimators.numerics.compiling import compiled
from stream_app.formats.columns import Integers

Bytes = NDArray[np.uint8]

# The rows of Records.index. A size of -1 is a null key or value.
OFFSET, TIMESTAMP, KEY_START, KEY_SIZE, VALUE_START, VALUE_SIZE = range(6)
# The headers in which Confluent's serializers may name the key's schema and the value's.
SCHEMA_HEADERS = (b"__key_schema_id", b"__value_schema_id")


class Records(NamedTuple):
    data: bytes
    index: Integers  # type: ignore[assignment]  # shape (6, records)
    # The start and the size of each of SCHEMA_HEADERS, in four rows; None if no record has one.
    schema_headers: Integers | None = None

    @classmethod
    def of(cls, pairs: Sequence[tuple[bytes | None, bytes | None]], offset: int = 0) -> "Records":
        """Records from (key, value) pairs, at consecutive offsets and time zero."""
        parts = [part for pair in pairs for part in pair]
        sizes = np.array([-1 if part is None else len(part) for part in parts], dtype=np.int64)
        starts = np.cumsum(sizes.clip(0)) - sizes.clip(0)
        offsets = offset + np.arange(len(pairs))
        index = np.array([offsets, 0 * offsets, starts[::2], sizes[::2], starts[1::2], sizes[1::2]])
        return cls(b"".join(filter(None, parts)), index)

    @classmethod
    def end_to_end(cls, values: Sequence[bytes], sizes: Integers) -> "Records":
        """Records with null keys, from values of known sizes, at offsets from 0 and time zero."""
        index = np.zeros((6, len(values)), np.int64)
        index[OFFSET], index[KEY_SIZE] = np.arange(len(values)), -1
        index[VALUE_START], index[VALUE_SIZE] = sizes.cumsum() - sizes, sizes
        return cls(b"".join(values), index)

    @classmethod
    def joined(cls, parts: Sequence["Records"]) -> "Records":
        """Several batches as one, whose offsets are the records' places in it."""
        index = np.concatenate([part.index for part in parts], axis=1)
        index[OFFSET] = np.arange(index.shape[1])
        if len(parts) == 1:
            return cls(parts[0].data, index, parts[0].schema_headers)
        starts = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
        shifts = starts.repeat([part.size for part in parts])
        index[[KEY_START, VALUE_START]] += shifts
        headers = None
        if any(part.schema_headers is not None for part in parts):
            headers = np.concatenate([part._headers_or_zeros() for part in parts], axis=1)
            headers[::2] += shifts
        return cls(b"".join(part.data for part in parts), index, headers)

    @property
    def size(self) -> int:
        return self.index.shape[1]

    @property
    def buffer(self) -> Bytes:
        return np.frombuffer(self.data, np.uint8)

    def offset(self, record: int) -> int:
        return int(self.index[OFFSET, record])

    def key(self, record: int) -> bytes | None:
        start, size = self.index[KEY_START : KEY_SIZE + 1, record].tolist()
        return None if size < 0 else self.data[start : start + size]

    def value(self, record: int) -> bytes | None:
        start, size = self.index[VALUE_START : VALUE_SIZE + 1, record].tolist()
        return None if size < 0 else self.data[start : start + size]

    def values(self) -> Iterator[memoryview]:
        """Every value, uncopied. A null one is empty."""
        data = memoryview(self.data)
        for start, size in self.index[VALUE_START:].T.tolist():
            yield data[start : start + max(size, 0)]

    def copied_values(self) -> list[bytes | None]:
        spans = zip(*self.index[VALUE_START:].tolist(), strict=True)
        return [None if size < 0 else self.data[start : start + size] for start, size in spans]

    def headers(self, record: int) -> list[tuple[str, bytes]]:
        """Those that name the record's schemas, without which a copy of it cannot be read."""
        if self.schema_headers is None:
            return []
        spans = zip(SCHEMA_HEADERS, self.schema_headers[:, record].reshape(2, 2), strict=True)
        return [(name.decode(), self.data[at : at + size]) for name, (at, size) in spans if size]

    def part(self, start: int, stop: int) -> "Records":
        return self.take(slice(start, stop))

    def take(self, places: Integers | slice) -> "Records":
        index, headers = np.ascontiguousarray(self.index[:, places]), self.schema_headers
        return Records(self.data, index, None if headers is None else headers[:, places])

    def keys_as_values(self) -> "Records":
        """The records with keys and values exchanged, so that what reads one reads the other."""
        index = self.index[[OFFSET, TIMESTAMP, VALUE_START, VALUE_SIZE, KEY_START, KEY_SIZE]]
        headers = self.schema_headers
        return Records(self.data, index, None if headers is None else headers[[2, 3, 0, 1]])

    def distinct_keys(self) -> tuple[Integers, list[bytes]]:
        """Each record's number in the list of distinct keys. A null key is the empty key."""
        return distinct_spans(self.data, self.index[KEY_START], self.index[KEY_SIZE].clip(0))

    def _headers_or_zeros(self) -> Integers:
        headers = self.schema_headers
        return np.zeros((4, self.size), np.int64) if headers is None else headers


def distinct_spans(data: bytes, starts: Integers, sizes: Integers) -> tuple[Integers, list[bytes]]:
    """Each span's number in the list of the distinct ones."""
    codes, first = _number_spans(np.frombuffer(data, np.uint8), starts, sizes)
    spans = zip(starts[first].tolist(), (starts + sizes)[first].tolist(), strict=True)
    return codes, [data[start:stop] for start, stop in spans]


@compiled
def _number_spans(data: Bytes, starts: Integers, sizes: Integers) -> tuple[Integers, Integers]:
    """Number equal spans alike, through an open-addressing table on their FNV-1a hashes."""
    slots = 2
    while slots < 2 * len(starts):
        slots *= 2
    table = np.zeros(slots, np.int32)  # a span's number plus one
    codes = np.empty(len(starts), np.int64)
    first = np.empty(len(starts), np.int64)
    distinct = 0
    for span in range(len(starts)):
        # Unsigned indices spare the check for negative ones.
        start, size = np.uint64(starts[span]), np.uint64(sizes[span])
        digest = 0
        for place in range(size):
            digest = (digest ^ data[start + place]) * 0x100000001B3
        slot = (digest ^ (digest >> 32)) & (slots - 1)
        while table[slot]:
            other = first[table[slot] - 1]
            if sizes[other] == sizes[span]:
                other_start, differences = np.uint64(starts[other]), 0
                for place in range(size):
                    differences |= data[start + place] ^ data[other_start + place]
                if not differences:
                    break
            slot = (slot + 1) & (slots - 1)
        if not table[slot]:
            first[distinct] = span
            distinct += 1
            table[slot] = distinct
        codes[span] = table[slot] - 1
    return codes, first[:distinct]
