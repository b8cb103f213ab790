"""A file that is one JSON array, turned into one element a line as it is read.

Elements are only told apart here, not parsed. Each is then judged as a line of JSON Lines is.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from stream_app.errors import UserError
from stream_app.files.input_file import MAX_LINE_CHARACTERS

_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[[*b"[{"]], _DEPTH_CHANGE[[*b"]}"]] = 1, -1
_QUOTE, _COMMA, _NEWLINE, _RETURN, _SPACE = b'",\n\r '


def element_lines(texts: Iterable[str], name: str) -> Iterator[str]:
    """Runs of lines, each ended by "\\n". `texts` are the file's pieces after the opening "["."""
    rest, texts = b"", iter(texts)
    for text in texts:
        lines, rest, is_closed = _split(rest + text.encode())
        if lines:
            yield lines.decode()
        if is_closed:
            if rest.strip() or any(later.strip() for later in texts):
                raise UserError(
                    f"{name} goes on after its JSON array ends; write one array of objects, or "
                    "one object on each line."
                )
            return
        if len(rest) > MAX_LINE_CHARACTERS:
            raise UserError(
                f"{name} has an element of over {MAX_LINE_CHARACTERS:,} bytes, or a quotation "
                "mark or bracket that is never closed."
            )
    raise UserError(
        f"{name} ends inside its JSON array: it was cut short, or a quotation mark or bracket is "
        "never closed."
    )


def _split(data: bytes) -> tuple[bytes, bytes, bool]:
    """The whole elements as lines, what follows them, and whether the array has ended.

    `data` starts where an element may.
    """
    characters = np.frombuffer(_ESCAPE.sub(b"__", data), np.uint8)
    outside = ~np.logical_xor.accumulate(characters == _QUOTE)
    depth = np.cumsum(_DEPTH_CHANGE[characters] * outside, dtype=np.int32)
    closing = np.flatnonzero(depth < 0)[:1]
    commas = np.flatnonzero(outside & (depth == 0) & (characters == _COMMA))
    ends = np.append(commas[commas < closing[0]], closing) if len(closing) else commas
    size = int(ends[-1]) + 1 if len(ends) else 0
    lines = np.frombuffer(data, np.uint8)[:size].copy()
    # Within a string a line end is not JSON, and a carriage return keeps it so.
    [breaks] = (lines == _NEWLINE).nonzero()
    lines[breaks] = np.where(outside[breaks], _SPACE, _RETURN)
    lines[ends] = _NEWLINE
    return lines.tobytes(), data[size:], bool(len(closing))
