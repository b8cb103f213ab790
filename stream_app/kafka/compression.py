"""Kafka's four codecs, read a little at a time: a megabyte on the wire can stand for gigabytes."""

import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cramjam
import lz4.frame
from aiokafka.errors import CorruptRecordException

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# A snappy block can only be inflated whole. Java's are 32 kB; librdkafka makes one of each batch.
MAX_SNAPPY_BLOCK_BYTES = 256 << 20

_CHUNK_BYTES = 1 << 20
_JAVA_SNAPPY, _JAVA_SNAPPY_HEADER_BYTES = b"\x82SNAPPY\0", 16
_DAMAGE = (zlib.error, zstd.ZstdError, cramjam.DecompressionError, RuntimeError)  # lz4's is last


class Unreadable(Exception):
    """A batch that may be sound, but that this release cannot read."""


class Inflating:
    """The bytes that a batch's body stands for, in order. Only those asked for are inflated."""

    def __init__(self, codec: int, body: memoryview) -> None:
        if codec not in _CODECS:
            raise Unreadable(f"is compressed with the unknown codec {codec}")
        self._chunks = _CODECS[codec](body)
        self._held = memoryview(b"")

    def peek(self, size: int) -> memoryview:
        """The next `size` bytes, or all that are left. They stay next."""
        parts = [self._held] if self._held else []
        missing = size - len(self._held)
        try:
            while missing > 0 and (chunk := next(self._chunks, None)) is not None:
                parts.append(memoryview(chunk))
                missing -= len(parts[-1])
        except _DAMAGE as error:
            raise CorruptRecordException(f"a batch cannot be inflated ({error})") from None
        self._held = parts[0] if len(parts) == 1 else memoryview(b"".join(parts))
        return self._held[:size]

    def read(self, size: int) -> memoryview:
        """Exactly the next `size` bytes."""
        data = self.peek(size)
        if len(data) != size:
            raise CorruptRecordException("a batch is shorter than it says")
        self._held = self._held[size:]
        return data


def _gzip(body: memoryview | bytes) -> Iterator[bytes]:
    while body:
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        while not member.eof and (chunk := member.decompress(body, _CHUNK_BYTES)):
            yield chunk
            body = member.unconsumed_tail
        body = member.unused_data


def _frames(new_frame: Callable[[], Any], body: memoryview | bytes) -> Iterator[bytes]:
    """lz4 and zstd, whose libraries share the interface of `bz2.BZ2Decompressor`."""
    while body:
        frame = new_frame()
        yield frame.decompress(body, _CHUNK_BYTES)
        while not frame.eof and (chunk := frame.decompress(b"", _CHUNK_BYTES)):
            yield chunk
        body = frame.unused_data


def _snappy(body: memoryview) -> Iterator[Any]:
    """One block, or in Java's framing many, each after its length."""
    if body[: len(_JAVA_SNAPPY)] != _JAVA_SNAPPY:
        yield _snappy_block(body)
        return
    at = _JAVA_SNAPPY_HEADER_BYTES
    while at < len(body):
        start = at + 4
        at = start + int.from_bytes(body[at:start], "big")
        yield _snappy_block(body[start:at])


def _snappy_block(block: memoryview) -> Any:
    if (size := cramjam.snappy.decompress_raw_len(block)) > MAX_SNAPPY_BLOCK_BYTES:
        raise Unreadable(
            f"has a snappy block that inflates to {size:,} bytes, over {MAX_SNAPPY_BLOCK_BYTES:,};"
            " its producer needs a smaller batch.size or another codec"
        )
    return cramjam.snappy.decompress_raw(block)


_CODECS: dict[int, Callable[[memoryview], Iterator[Any]]] = {
    1: _gzip,
    2: _snappy,
    3: partial(_frames, lz4.frame.LZ4FrameDecompressor),
    4: partial(_frames, zstd.ZstdDecompressor),
}
