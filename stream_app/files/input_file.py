"""A file or a pipe, as blocks of whole lines."""

import codecs
import gzip
import io
import select
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from stream_app.errors import UserError

BLOCK_BYTES = 4 << 20
MAX_LINE_CHARACTERS = 8 << 20
# How long to gather a slow pipe's lines before passing them on.
GATHER_SECONDS = 0.25


class InputFile:
    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self._is_stdin = str(path) == "-"
        self.name = "standard input" if self._is_stdin else str(path)
        self.size = path.stat().st_size if not self._is_stdin and path.is_file() else None
        self.ended = False
        self._encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            try:
                target = sys.stdin.fileno() if self._is_stdin else self.path
                self._file = resources.enter_context(io.FileIO(target, closefd=not self._is_stdin))
            except OSError as error:
                raise UserError(f"{self.name}: {error.strerror}.") from None
            self._zipped = self.path.suffix.lower() == ".gz"
            self._stream = gzip.GzipFile(fileobj=self._file) if self._zipped else self._file
            self.head = self._read_block()
            if not self.head:
                raise UserError(f"{self.name} is empty.")
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @property
    def fraction_read(self) -> float | None:
        return self._file.tell() / self.size if self.size else None

    def texts(self) -> Iterator[str]:
        """The file in pieces, with "\\n" for each line end. `ended` is true from the last on."""
        try:
            characters = codecs.getincrementaldecoder(self._encoding)()
        except LookupError:
            raise UserError(f'"{self._encoding}" is not an encoding; try cp1252.') from None
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        data = self.head
        while True:
            try:
                text = decoder.decode(data, final=self.ended)
            except UnicodeError as error:
                raise UserError(
                    f"{self.name} is not {self._encoding.removesuffix('-sig')} text ({error}). "
                    "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
                ) from None
            yield text
            if self.ended:
                return
            data = self._read_block()

    def blocks(self, texts: Iterable[str] | None = None) -> Iterator[str]:
        """Runs of lines, each ended by "\\n". `texts` are its own, if reading them has begun."""
        rest = ""
        for piece in self.texts() if texts is None else texts:
            text = rest + piece
            if self.ended:
                yield text if text.endswith("\n") else text + "\n"
                return
            lines, end, rest = text.rpartition("\n")
            if len(rest) > MAX_LINE_CHARACTERS:
                raise UserError(
                    f"{self.name} has a line of over {MAX_LINE_CHARACTERS:,} characters; "
                    "write one row on each line."
                )
            if end:
                yield lines + end

    def seekable_path(self) -> Path:
        """The bytes as a file on disk, for a format whose index is at its end."""
        if self.size is not None and not self._zipped:
            return self.path
        copy = Path(self._resources.enter_context(tempfile.TemporaryDirectory())) / "input"
        with copy.open("wb") as spool:
            spool.write(self.head)
            shutil.copyfileobj(self._stream, spool)
        return copy

    def _read_block(self) -> bytes:
        block = bytearray()
        deadline = time.monotonic() + GATHER_SECONDS
        while len(block) < BLOCK_BYTES and not self.ended:
            if block and self.size is None:
                wait = deadline - time.monotonic()
                if wait <= 0 or not select.select([self._file], [], [], wait)[0]:
                    break
            try:
                data = self._stream.read(BLOCK_BYTES - len(block))
            except (OSError, EOFError, zlib.error) as error:
                raise UserError(f"{self.name} cannot be read: {error}.") from None
            if not block:
                deadline = time.monotonic() + GATHER_SECONDS
            self.ended = not data
            block += data
        return bytes(block)
