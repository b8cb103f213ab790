"""Avro values in a schema registry's framing: a zero byte, a schema's id, then the datum.

A few bytes of Avro can stand for any number of values. So each schema is measured once for the
most values that a byte can give, and a record that could pass the limit is refused unread.
"""

import io
import json
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import fastavro
import numpy as np
from fastavro.read import LOGICAL_READERS

from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.records import VALUE_SIZE, VALUE_START, Records

MAX_VALUES = 10_000_000  # more than a flat schema can fit in a record
MAX_DECIMAL_BYTES = 128  # 308 digits, as many as a float holds

_FRAME_BYTES = 5
_RECORD_VALUES = 8  # what a dict costs, in values
_FIXED_SIZES = {"null": 0, "float": 4, "double": 8}
_read_decimal = LOGICAL_READERS["bytes-decimal"]


def _read_short_decimal(data: bytes, *schemas: Any) -> Decimal:
    """The time to convert a decimal is quadratic in its length."""
    if len(data) > MAX_DECIMAL_BYTES:
        raise ValueError(f"a decimal of {len(data)} bytes, over {MAX_DECIMAL_BYTES}")
    return _read_decimal(data, *schemas)


LOGICAL_READERS["bytes-decimal"] = LOGICAL_READERS["fixed-decimal"] = _read_short_decimal


class Schema(NamedTuple):
    parsed: Any
    top_values: int
    values_per_byte: float

    @classmethod
    def parse(cls, texts: Sequence[str]) -> "Schema":
        """The last of the texts, which follows those that it refers to. Raises Unusable."""
        named: dict[str, Any] = {}
        try:
            for text in texts:
                parsed = fastavro.parse_schema(json.loads(text), named, _ignore_default_error=True)
            top, density = _measure(parsed, named)
        except Exception as error:  # fastavro lets out whatever a malformed schema causes
            raise Unusable(Reason.INVALID_AVRO, f"is not usable Avro: {_cause(error)}") from None
        if density == math.inf:
            raise Unusable(Reason.INVALID_AVRO, "has an array whose items take no bytes")
        return cls(parsed, top, density)

    def read(self, value: bytes) -> dict[str, Any]:
        if self.top_values + len(value) * self.values_per_byte > MAX_VALUES:
            raise Unusable(Reason.TOO_LARGE, f"it could hold over {MAX_VALUES} values")
        stream = io.BytesIO(value)
        stream.seek(_FRAME_BYTES)
        try:
            datum = fastavro.schemaless_reader(stream, self.parsed)
        except RecursionError:
            raise Unusable(Reason.TOO_DEEP, "nested too deeply to read") from None
        except Exception as error:  # likewise for malformed data
            raise Unusable(Reason.INVALID_AVRO, _cause(error)) from None
        if left := len(value) - stream.tell():
            raise Unusable(Reason.INVALID_AVRO, f"{left} bytes follow the datum")
        if not isinstance(datum, dict):
            raise Unusable(Reason.NOT_AN_OBJECT, "the datum is not a record or a map")
        return datum


def schema_id(value: bytes) -> int:
    return int.from_bytes(value[1:_FRAME_BYTES], "big")


def schema_ids(records: Records) -> set[int]:
    """The ids that the framed values name."""
    starts = records.index[VALUE_START][records.index[VALUE_SIZE] >= _FRAME_BYTES]
    framed = starts[records.buffer[starts] == 0]
    ids = records.buffer[framed[:, None] + np.arange(1, _FRAME_BYTES)].view(">u4")
    return set(np.unique(ids).tolist())


def _measure(schema: Any, named: dict[str, Any]) -> tuple[int, float]:
    """The values that every datum has, and the most that each of its bytes can add.

    What varies comes in parts of fixed shape: array items, map entries and union branches.
    """
    parts: list[tuple[Any, float]] = []  # each with the bytes that announce it
    records: dict[str, tuple[int, float]] = {}

    def measure(shape: Any) -> tuple[int, float]:
        """The values in a shape, and its fewest bytes, without the parts that it holds."""
        if isinstance(shape, list):
            parts.extend((branch, 0.5) for branch in shape)
            return 0, 0.5  # its one byte is shared with the branch
        if isinstance(shape, str):
            return measure(named[shape]) if shape in named else (1, _FIXED_SIZES.get(shape, 1))
        kind = shape["type"]
        if kind in ("record", "error"):
            if shape["name"] not in records:
                fields = [measure(field["type"]) for field in shape["fields"]]
                values, size = sum(v for v, _ in fields), sum(b for _, b in fields)
                records[shape["name"]] = _RECORD_VALUES + values, size
            return records[shape["name"]]
        if kind in ("array", "map"):
            parts.append((shape["items"], 0) if kind == "array" else (shape["values"], 1))
            return 1, 1
        return (1, max(shape["size"], 0)) if kind == "fixed" else measure(kind)

    (top, _), densest = measure(schema), 0.0
    while parts:
        shape, announced = parts.pop()
        values, size = measure(shape)
        densest = max(densest, values / (size + announced) if size + announced else math.inf)
    return top, densest


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": ")
