"""Avro, on fastavro.

fastavro is given only a schema's structure, and our conversions for the fields that are read. So
nothing else that a schema says, and no value of another field, can make it refuse a record.

A few bytes of Avro can stand for any number of values. So each schema is measured once for the
most values that a byte can give, and a record that could pass the limit is refused unread.
"""

import io
import json
import math
from collections.abc import Container, Sequence
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_app.formats.columns import Fields, Values
from stream_app.formats.limits import MAX_NESTING, MAX_VALUES, Reason, Unusable
from stream_app.formats.objects import reach
from stream_app.formats.records import Records
from stream_app.formats.typed.logical import avro_conversion, connect_conversion
from stream_app.formats.typed.schema import Document, cause, one_by_one

_RECORD_VALUES = 8  # what a dict costs, in values
_FIXED_SIZES = {"null": 0, "float": 4, "double": 8}
_STRUCTURE = ("type", "name", "namespace", "symbols", "size")
_OURS = "livecurve"  # a logical type whose schema carries its own conversion
_DATUM = "datum"  # the one field of the record that is put around any other kind of schema


def _convert(value: object, schema: Any, _: object) -> object:
    return schema[_OURS](value)


for _type in ("int", "long", "double", "bytes", "string", "fixed", "record"):
    LOGICAL_READERS[f"{_type}-{_OURS}"] = _convert


def parse(documents: Sequence[Document]) -> "AvroSchema":
    try:
        return AvroSchema([json.loads(document.text) for document in documents])
    except Unusable:
        raise
    except Exception as error:  # fastavro lets out whatever a malformed schema causes
        raise Unusable(Reason.INVALID_AVRO, f"is not usable Avro: {cause(error)}") from None


class AvroSchema:
    def __init__(self, declared: list[Any]) -> None:
        *referred, own = declared
        # fastavro keeps the named types that a schema refers to only if the schema is a record.
        self._wrapped = not (isinstance(own, dict) and own["type"] == "record")
        if self._wrapped:
            fields = [{"name": _DATUM, "type": own}]
            own = {"type": "record", "name": f"{_OURS}_{_DATUM}", "fields": fields}
        self._declared = [*referred, own]
        named: dict[str, Any] = {}
        self._whole = self._parse(None, named)
        self._partial: dict[Fields, Any] = {}
        self._top_values, self._values_per_byte = _measure(self._whole, named)
        if self._values_per_byte == math.inf:
            raise Unusable(Reason.INVALID_AVRO, "has an array whose items take no bytes")
        self._recursive = any(_holds_itself(shape, ()) for shape in named.values())

    def columns(
        self, bodies: Records, suffix: bytes, fields: Fields, rejects: dict[int, Unusable]
    ) -> Values:
        names = fields.names
        if fields not in self._partial:
            steps = {step for name in names for step in name.split(".")}
            self._partial[fields] = self._parse({_DATUM, *steps}, {})
        parsed = self._partial[fields]

        def read(body: bytes) -> list[object]:
            if not isinstance(datum := self._read(body, parsed), dict):
                raise Unusable(Reason.NOT_AN_OBJECT, "the datum is not a record or a map")
            return [datum[name] if name in datum else reach(datum, name) for name in names]

        return one_by_one(read, bodies, names, rejects)

    def whole(self, body: bytes, suffix: bytes) -> object:
        return self._read(body, self._whole)

    def _parse(self, wanted: Container[str] | None, named: dict[str, Any]) -> Any:
        for declared in self._declared:
            parsed = fastavro.parse_schema(_structure(declared, wanted, True, 0), named)
        return parsed

    def _read(self, body: bytes, parsed: Any) -> object:
        if self._top_values + len(body) * self._values_per_byte > MAX_VALUES:
            raise Unusable(Reason.TOO_LARGE, f"it could hold over {MAX_VALUES} values")
        stream = io.BytesIO(body)
        try:
            datum: Any = fastavro.schemaless_reader(stream, parsed)
            # Where the stack runs out depends on the caller, so that alone must not decide.
            too_deep = self._recursive and _is_too_deep(datum)
        except RecursionError:
            too_deep = True
        except EOFError:
            raise Unusable(Reason.INVALID_AVRO, "the record ends before its datum does") from None
        except Exception as error:  # likewise for malformed data
            raise Unusable(Reason.INVALID_AVRO, cause(error)) from None
        if too_deep:
            raise Unusable(Reason.TOO_DEEP, f"nested more than {MAX_NESTING} levels deep")
        if left := len(body) - stream.tell():
            raise Unusable(Reason.INVALID_AVRO, f"{left} bytes follow the datum")
        return datum[_DATUM] if self._wrapped else datum


def _structure(shape: Any, wanted: Container[str] | None, is_read: bool, depth: int) -> Any:
    """A schema without annotations, but with conversions under the `wanted` names of fields."""
    if depth > 2 * MAX_NESTING:  # a union is a level here, and none in the datum
        raise Unusable(Reason.INVALID_AVRO, f"is nested more than {MAX_NESTING} levels deep")
    if isinstance(shape, str):
        return shape
    if isinstance(shape, list):
        return [_structure(branch, wanted, is_read, depth + 1) for branch in shape]
    kept = {name: shape[name] for name in _STRUCTURE if name in shape}
    for part in {"items", "values"} & shape.keys():
        kept[part] = _structure(shape[part], wanted, is_read, depth + 1)
    if shape["type"] in ("record", "error"):
        kept["fields"] = []
        for field in shape["fields"]:
            reads = wanted is None or field["name"] in wanted
            inner = _structure(field["type"], wanted, reads, depth + 1)
            kept["fields"].append({"name": field["name"], "type": inner})
    if is_read or "name" in shape:  # a named type may be used again, in a field that is read
        convert = avro_conversion(shape) or connect_conversion(
            shape.get("connect.name"), shape.get("connect.parameters")
        )
        if convert:
            kept |= {"logicalType": _OURS, _OURS: convert}
    return kept


def _holds_itself(shape: Any, enclosing: tuple[str, ...]) -> bool:
    """Whether a parsed type names one that it is defined in, as every cycle of types must."""
    if isinstance(shape, str):
        return shape in enclosing
    if isinstance(shape, list):
        return any(_holds_itself(branch, enclosing) for branch in shape)
    parts = [shape[part] for part in ("items", "values") if part in shape]
    parts += [field["type"] for field in shape.get("fields", ())]
    return _holds_itself(parts, (*enclosing, shape.get("name", "")))


def _is_too_deep(datum: Any) -> bool:
    level = [datum]
    for _ in range(MAX_NESTING):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [part for parts in inside for part in parts if isinstance(part, dict | list)]
        if not level:
            return False
    return True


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
