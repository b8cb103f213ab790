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


class Records(NamedTuple):
    data: bytes
    index: Integers  # type: ignore[assignment]  # shape (6, records)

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
        starts = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
        index[[KEY_START, VALUE_START]] += starts.repeat([part.size for part in parts])
        return cls(b"".join(part.data for part in parts), index)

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

    def part(self, start: int, stop: int) -> "Records":
        return Records(self.data, np.ascontiguousarray(self.index[:, start:stop]))

    def distinct_keys(self) -> tuple[Integers, list[bytes]]:
        """Each record's number in the list of distinct keys. A null key is the empty key."""
        starts, sizes = self.index[KEY_START], self.index[KEY_SIZE].clip(0)
        codes, first = _number_spans(self.buffer, starts, sizes)
        spans = zip(starts[first].tolist(), (starts + sizes)[first].tolist(), strict=True)
        return codes, [self.data[start:stop] for start, stop in spans]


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
