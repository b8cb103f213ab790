"""JSON values to fields: one msgspec call for a run of sound records, else one at a time.

Both ways accept the same records and give the same objects, so the result for a record never
depends on its neighbours.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from estimators.numerics.compiling import compiled, inlined
from stream_app.formats.columns import Fields, Integers, Values
from stream_app.formats.limits import MAX_NESTING, MAX_RECORD_BYTES, Reason, Unusable, require_value
from stream_app.formats.records import VALUE_SIZE, VALUE_START, Bytes, Records

# Takes any JSON, as Any does, but reads integers as floats and arrays of numbers more quickly.
_ANY_BUT_ARRAY = float | bool | str | dict | None
NUMERIC = _ANY_BUT_ARRAY | list[_ANY_BUT_ARRAY | list]

_OPEN_OBJECT, _CLOSE_OBJECT, _QUOTE, _BACKSLASH, _NEWLINE = b'{}"\\\n'
_WHITESPACE = tuple(b" \t\r\n")
_BRACKET_BIT = 0x20  # "[" and "]" are "{" and "}" without it
_ENVELOPE_STARTS = (tuple(b'"sche'), tuple(b'"payl'))  # of "schema" and "payload"
_RUN_BYTES = 1 << 15
_ONE_BY_ONE = 16  # records; a failing run longer than this is split and tried again


class Run(NamedTuple):
    """Some consecutive records of a batch. An unusable one has None in every field."""

    records: range
    values: Values
    wrapped: Integers  # the places, in the run, of those that begin as a Connect envelope does


class ObjectDecoder:
    """Decodes the named fields of each record's JSON object, and skips the rest."""

    def __init__(self, fields: Fields) -> None:
        self._names = fields.names
        heads = {name.partition(".")[0] for name in self._names}
        exact = {*fields.texts, *(time.name for time in fields.times if time.has_pattern)}
        numeric = set(self._names) - exact  # the others keep every digit of an integer
        members = sorted({*heads, *self._names})
        self._attributes = {member: f"member{place}" for place, member in enumerate(members)}
        self._type = msgspec.defstruct(
            "Observation",
            [(self._attributes[m], NUMERIC if m in numeric else Any, None) for m in members],
            rename={attribute: member for member, attribute in self._attributes.items()},
            gc=False,
        )
        self._json = msgspec.json.Decoder(self._type)

    def decode(self, records: Records, rejects: dict[int, Unusable]) -> Iterator[Run]:
        """A few records at a time, so that their objects stay in the processor's cache."""
        starts, sizes = records.index[VALUE_START], records.index[VALUE_SIZE]
        lines, bounds, suspect, wrapped = _join_lines(records.buffer, starts, sizes)
        cuts = bounds[:-1].searchsorted(np.arange(0, bounds[-1], _RUN_BYTES)).tolist()
        for start, stop in pairwise(sorted({*cuts, records.size})):
            objects = self._together(records, lines.data, bounds, range(start, stop), rejects)
            for place in suspect[start:stop].nonzero()[0].tolist():
                objects[place] = self._alone(records, start + place, rejects)
            values = {name: self._values_of(name, objects) for name in self._names}
            yield Run(range(start, stop), values, wrapped[start:stop].nonzero()[0])

    def _values_of(self, name: str, objects: list[Any]) -> list[Any]:
        values = list(map(attrgetter(self._attributes[name]), objects))
        head, _, rest = name.partition(".")
        if not rest:
            return values
        parents = map(attrgetter(self._attributes[head]), objects)
        return [
            reach(parent, rest) if value is None else value
            for value, parent in zip(values, parents, strict=True)
        ]

    def _together(
        self,
        records: Records,
        lines: memoryview,
        bounds: Integers,
        run: range,
        rejects: dict[int, Unusable],
    ) -> list[Any]:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            text = str(lines[bounds[run.start] : bounds[run.stop]], "utf-8")
            if len(objects := self._json.decode_lines(text)) == len(run):
                return objects
        if len(run) <= _ONE_BY_ONE:
            return [self._alone(records, record, rejects) for record in run]
        objects, step = [], max(_ONE_BY_ONE, len(run) // _ONE_BY_ONE + 1)
        for at in range(0, len(run), step):
            objects += self._together(records, lines, bounds, run[at : at + step], rejects)
        return objects

    def _alone(self, records: Records, record: int, rejects: dict[int, Unusable]) -> Any:
        try:
            return self._decode_one(require_value(records.value(record)))
        except Unusable as fault:
            rejects[record] = Unusable(*fault.args)  # its traceback would keep the batch alive
            return self._type()

    def _decode_one(self, value: bytes) -> Any:
        require_shallow(value)
        try:
            return self._decode_text(value.decode("utf-8-sig"))
        except UnicodeError as error:
            raise Unusable(Reason.INVALID_UTF8, str(error)) from None
        except msgspec.ValidationError as error:
            reason = Reason.OVERFLOW if "out of range" in str(error) else Reason.NOT_AN_OBJECT
            raise Unusable(reason, str(error)) from None
        except (msgspec.DecodeError, ValueError) as error:
            raise Unusable(Reason.INVALID_JSON, str(error)) from None

    def _decode_text(self, text: str) -> Any:
        try:
            return self._json.decode(text)
        except msgspec.DecodeError:
            if "NaN" not in text and "Infinity" not in text:
                raise
        # Python's json writes these tokens and msgspec refuses them: make them null.
        parsed = json.loads(text, parse_constant=lambda _: None, parse_float=msgspec.Raw)
        return self._json.decode(msgspec.json.encode(parsed))


def reach(parent: object, path: str) -> object:
    """The member that a dotted name leads to, or None."""
    if not isinstance(parent, dict):
        return None
    head, _, rest = path.partition(".")
    return parent.get(path) if path in parent or not rest else reach(parent.get(head), rest)


def require_shallow(text: bytes) -> bytes:
    """The JSON text, if it is safe to parse. Raises Unusable."""
    if _is_too_deep(np.frombuffer(text, np.uint8), 0, len(text)):
        raise Unusable(Reason.TOO_DEEP, f"nested more than {MAX_NESTING} levels deep")
    return text


@inlined
def _begins_as_envelope(data: Bytes, start: int, stop: int) -> bool:
    at = start + 1
    while at < stop and data[at] != _QUOTE:
        at += 1
    if stop - at < len(_ENVELOPE_STARTS[0]):
        return False
    first = data[at], data[at + 1], data[at + 2], data[at + 3], data[at + 4]
    return first in _ENVELOPE_STARTS


@compiled
def _is_too_deep(data: Bytes, start: int, stop: int) -> bool:
    depth, in_string, at = 0, False, start
    while at < stop and depth <= MAX_NESTING:
        byte = data[at]
        if byte == _QUOTE:
            in_string = not in_string
        elif in_string:
            at += byte == _BACKSLASH
        else:
            depth += (byte | _BRACKET_BIT) == _OPEN_OBJECT
            depth -= (byte | _BRACKET_BIT) == _CLOSE_OBJECT
        at += 1
    return depth > MAX_NESTING


@compiled
def _join_lines(
    data: Bytes, starts: Integers, sizes: Integers
) -> tuple[Bytes, Integers, NDArray[np.bool_], NDArray[np.bool_]]:
    """Copy each value onto a line, with `{}` in place of one that is suspect.

    Every line starts with "{" and ends with "}". No JSON value contains "}", newline, "{", so
    none can span two lines, and as many objects as lines means exactly one on each.
    """
    total = 0
    for size in sizes:
        total += max(size, 2) + 1
    lines = np.empty(total, np.uint8)
    bounds = np.zeros(len(starts) + 1, np.int64)
    suspect = np.zeros(len(starts), np.bool_)
    wrapped = np.zeros(len(starts), np.bool_)
    for record in range(len(starts)):
        start, size, at = starts[record], sizes[record], bounds[record]
        while size > 2 and data[start] in _WHITESPACE:
            start, size = start + 1, size - 1
        while size > 2 and data[start + size - 1] in _WHITESPACE:
            size -= 1
        sound = size >= 2 and sizes[record] <= MAX_RECORD_BYTES
        if sound and data[start] == _OPEN_OBJECT and data[start + size - 1] == _CLOSE_OBJECT:
            source, target, opened = np.uint64(start), np.uint64(at), 0
            for place in range(np.uint64(size)):
                lines[target + place] = byte = data[source + place]
                opened += (byte | _BRACKET_BIT) == _OPEN_OBJECT
            sound = opened <= MAX_NESTING or not _is_too_deep(data, start, start + size)
            wrapped[record] = _begins_as_envelope(data, start, start + size)
        else:
            sound = False
        if not sound:
            suspect[record] = True
            lines[at], lines[at + 1], size = _OPEN_OBJECT, _CLOSE_OBJECT, 2
        lines[at + size] = _NEWLINE
        bounds[record + 1] = at + size + 1
    return lines, bounds, suspect, wrapped
