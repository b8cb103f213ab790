"""The frame around a stored state: a mark, a version, the parts, and a checksum."""

import struct
from collections.abc import Iterable
from typing import NoReturn

import google_crc32c
import numpy as np
from numpy.typing import DTypeLike

MARK = b"LCRV"
VERSION = 2
"""The format that is written. Every earlier one is read: each `load` asks `Reader.version`."""
MAX_STATE_BYTES = 7_000_000

_HEAD = struct.Struct("<4sH")
_CHECKSUM = struct.Struct("<I")
_RESIDUE = 0x48674BC7
"""The CRC-32C of any bytes that end in their own."""


class StateError(ValueError):
    """Stored bytes are damaged, are not an estimator's, or come from a newer version."""


def refuse(what: str) -> NoReturn:
    """Refuse a state in which `what` is wrong."""
    raise StateError(f"the stored state is damaged ({what}); restore or rebuild it") from None


def require(condition: object, what: str) -> None:
    """Refuse a state unless the condition holds."""
    if not condition:
        refuse(what)


def seal(parts: Iterable[bytes | np.ndarray]) -> bytes:
    """Join C-contiguous parts into a framed state."""
    body = b"".join([_HEAD.pack(MARK, VERSION), *parts])  # type: ignore[list-item]
    return body + _CHECKSUM.pack(google_crc32c.value(body))


class Reader:
    """Checks the frame of a state, then hands out its parts in the order they were written."""

    __slots__ = ("_data", "_position", "version")

    def __init__(self, data: bytes) -> None:
        view = memoryview(data)
        if len(view) < _HEAD.size + _CHECKSUM.size or view[: len(MARK)] != MARK:
            raise StateError("these bytes are not an estimator's state; pass what to_bytes() gave")
        self._data = view[: -_CHECKSUM.size]
        self._position = _HEAD.size
        self.version = version = _HEAD.unpack_from(view)[1]
        if version > VERSION:
            raise StateError(
                f"the stored state has format version {version}, from a newer livecurve than this "
                f"one, which reads up to version {VERSION}; upgrade livecurve"
            )
        require(version >= 1, "format version")
        require(google_crc32c.value(bytes(data)) == _RESIDUE, "checksum")

    def raw(self, size: int) -> memoryview:
        """The next `size` bytes."""
        start, end = self._position, self._position + size
        require(start <= end <= len(self._data), "length")
        self._position = end
        return self._data[start:end]

    def unpack(self, layout: struct.Struct) -> tuple:
        """The next few numbers."""
        return layout.unpack(self.raw(layout.size))

    def take(self, dtype: DTypeLike, *shape: int) -> np.ndarray:
        """A writable copy of the next array."""
        require(min(shape) >= 0, "length")
        try:
            array = np.ndarray(shape, dtype, self._data, self._position)
        except (TypeError, ValueError):
            refuse("length")
        self._position += array.nbytes
        return array.copy()

    def finish(self) -> None:
        """Check that nothing is left over."""
        require(self._position == len(self._data), "length")
