"""Record keys to text. Each distinct key of a batch is read once.

Bytes do not say that they are an integer, so only `kafka.key_format` makes one of them. A key that
looks like one without that setting is refused, and not taken for text.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from stream_app.formats.columns import Labels
from stream_app.formats.encodings import LONG_BYTES, Encodings
from stream_app.formats.limits import MAX_KEY_LENGTH, Reason, Unusable
from stream_app.formats.records import Records
from stream_app.formats.typed import connect
from stream_app.formats.typed.framing import Framed
from stream_app.formats.values import as_text, key_part

_INTEGER_BYTES = (4, LONG_BYTES)  # as Kafka's IntegerSerializer and LongSerializer write them
_MOST_BYTES = 16 * MAX_KEY_LENGTH  # with a schema, which may give each field a name
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # bytes that no text has
_IF_INTEGERS = 'if keys are integers, set kafka.key_format = "integer"'


def read_keys(records: Records, encodings: Encodings, rejects: dict[int, Unusable]) -> Labels:
    """Each record's key. A record whose key cannot be read is put in `rejects`."""
    codes, keys = records.distinct_keys()
    may_be_typed = encodings.key_format == "integer" or records.schema_headers is not None
    if not may_be_typed and (texts := _plain_texts(keys)):
        return Labels(codes, texts)
    read = {"auto": _untyped, "text": _text, "integer": _integer}[encodings.key_format]
    found = _each(read, keys)
    for group in encodings.framed_keys(records):
        own_codes, bodies = group.bodies(records.keys_as_values()).keys_as_values().distinct_keys()
        codes[group.places] = len(found) + own_codes
        found += _each(partial(_by_schema, encodings, group), bodies)
    faults = [code for code, key in enumerate(found) if isinstance(key, Unusable)]
    for record in np.flatnonzero(np.isin(codes, faults)).tolist():
        rejects.setdefault(record, found[codes[record]])
    # Different bytes can be one key, as under two versions of its schema.
    return Labels.of(key if isinstance(key, str) else None for key in found).take(codes)


def _plain_texts(keys: list[bytes]) -> list[str | None] | None:
    """The keys as text, if a look at all of them together shows that they are nothing else."""
    joined = b" ".join(keys)
    if not _CONTROL.search(joined) and b'"payload"' not in joined:
        with suppress(UnicodeDecodeError):
            if max(map(len, keys), default=0) <= MAX_KEY_LENGTH:
                return list(map(bytes.decode, keys))
    return None


def _each(read: Callable[[bytes], object], keys: list[bytes]) -> list:
    """Each key's text, or why it has none."""
    found: list[str | Unusable] = []
    for key in keys:
        try:
            found.append(_spelled(read(key)))
        except Unusable as fault:
            found.append(Unusable(fault.reason, f"the record's key: {fault.detail}"))
    return found


def _spelled(key: object) -> str:
    """A key with fields is spelled as a model's `key` of the same fields would be."""
    parts = [as_text(part) for part in (key.values() if isinstance(key, dict) else [key])]
    return as_text(parts[0] if len(parts) == 1 else "/".join(map(key_part, parts))) or ""


def _text(key: bytes) -> str:
    try:
        return key.decode()
    except UnicodeDecodeError:
        way_out = f"; {_IF_INTEGERS}" * (len(key) in _INTEGER_BYTES)
        raise Unusable(Reason.INVALID_UTF8, f"{_hex(key)} is not UTF-8{way_out}") from None


def _integer(key: bytes) -> int | None:
    if key and len(key) not in _INTEGER_BYTES:
        detail = f'{_hex(key)} is not of 4 or 8 bytes, as kafka.key_format = "integer" needs'
        raise Unusable(Reason.WRONG_TYPE, detail)
    return int.from_bytes(key, "big", signed=True) if key else None


def _untyped(key: bytes) -> object:
    text = _text(key)
    if len(key) in _INTEGER_BYTES and _CONTROL.search(key):
        detail = f'{_hex(key)} may be the integer {_integer(key)}; {_IF_INTEGERS}, or else "text"'
        raise Unusable(Reason.AMBIGUOUS_KEY, detail)
    if '"payload"' in text and len(key) <= _MOST_BYTES and (envelope := connect.unwrap(key)):
        return connect.parse(envelope.schema).whole(envelope.payload, b"")
    return text


def _by_schema(encodings: Encodings, group: Framed, body: bytes) -> object:
    if len(body) > _MOST_BYTES:
        raise Unusable(Reason.KEY_TOO_LONG, f"{len(body)} bytes, over {_MOST_BYTES}")
    try:
        return encodings.schema(group).whole(body, group.suffix)
    except Unusable as fault:
        if group.in_header or len(group.frame + body) != LONG_BYTES:
            raise
        raise Unusable(fault.reason, f"{fault.detail}; {_IF_INTEGERS}") from None


def _hex(key: bytes) -> str:
    return f"0x{key[:16].hex()}{'...' * (len(key) > 16)}"
