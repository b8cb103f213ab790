"""Protobuf, on Google's runtime. Only the fields that are read become Python objects.

A schema is a file of many messages, so a body starts with the indexes that lead to its own.
"""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from stream_app.formats.columns import Fields, Values
from stream_app.formats.limits import MAX_NESTING, MAX_VALUES, Reason, Unusable
from stream_app.formats.objects import reach
from stream_app.formats.records import Records
from stream_app.formats.typed import logical
from stream_app.formats.typed.descriptors import describe
from stream_app.formats.typed.logical import Conversion, guarded
from stream_app.formats.typed.schema import Document, cause, one_by_one

Getter = Callable[[Any], object]

_NANOS = 10**9
_FIRST_MESSAGE = (0,)
_JSON_FILE = "google/protobuf/struct.proto"  # whose messages hold any JSON
_SLOTS_A_VALUE = 8  # a field's place in a parsed message costs far less than a Python object
_WRAPPERS = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")


def _decimal(own: Any) -> object:
    return logical.decimal(own.value, own.scale)


def _finite(text: str) -> Decimal | None:
    return number if (number := Decimal(text or 0)).is_finite() else None


def _json_value(own: Any) -> object:
    kind = own.WhichOneof("kind")
    return None if kind in (None, "null_value") else _getter(own.DESCRIPTOR, kind)(own)


# Messages that stand for one value.
_LOGICAL: dict[str, Conversion] = {
    "google.protobuf.Timestamp": lambda t: logical.utc_moment(_NANOS, t.seconds * _NANOS + t.nanos),
    "google.protobuf.Duration": lambda t: t.seconds + t.nanos / _NANOS,
    "google.protobuf.Struct": lambda own: {name: _json_value(v) for name, v in own.fields.items()},
    "google.protobuf.ListValue": lambda own: list(map(_json_value, own.values)),
    "google.protobuf.Value": _json_value,
    "google.type.Date": lambda day: date(day.year, day.month, day.day),
    "google.type.TimeOfDay": lambda t: 3600 * t.hours + 60 * t.minutes + t.seconds + t.nanos / 1e9,
    "google.type.Decimal": lambda own: _finite(own.value),
    "confluent.type.Decimal": _decimal,
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPERS},
}


def parse(documents: Sequence[Document]) -> "ProtobufSchema":
    return ProtobufSchema(documents)


class ProtobufSchema:
    def __init__(self, documents: Sequence[Document]) -> None:
        self._file, self._declared = describe(documents)
        self._types: dict[tuple[int, ...], _MessageType] = {}

    def columns(
        self, bodies: Records, suffix: bytes, fields: Fields, rejects: dict[int, Unusable]
    ) -> Values:
        names = fields.names
        getters: dict[_MessageType, list[Getter]] = {}

        def read(body: bytes) -> list[object]:
            kind, message = self._read(suffix + body)
            if kind not in getters:
                getters[kind] = [_getter(kind.descriptor, name) for name in names]
            return [get(message) for get in getters[kind]]

        return one_by_one(read, bodies, names, rejects)

    def whole(self, body: bytes, suffix: bytes) -> object:
        kind, message = self._read(suffix + body)
        return _message_conversion(kind.descriptor)(message)

    def _read(self, body: bytes) -> tuple["_MessageType", Message]:
        indexes, start = (_FIRST_MESSAGE, 1) if body[:1] == b"\0" else _read_indexes(body)
        kind = self._types.get(indexes) or self._find(indexes)
        if len(body) > kind.most_bytes:
            raise Unusable(Reason.TOO_LARGE, f"it could hold over {MAX_VALUES} values")
        try:
            return kind, kind.parse(body[start:])
        except DecodeError as error:
            raise Unusable(Reason.INVALID_PROTOBUF, cause(error)) from None

    def _find(self, indexes: tuple[int, ...]) -> "_MessageType":
        declared, types = self._declared.message_type, self._file.message_types_by_name
        for index in indexes:
            if index >= len(declared) or declared[index].options.map_entry:
                detail = f"its schema has no message at the indexes {list(indexes)}"
                raise Unusable(Reason.INVALID_PROTOBUF, detail)
            found = types[declared[index].name]
            declared, types = declared[index].nested_type, found.nested_types_by_name
        self._types[indexes] = _MessageType(found)
        return self._types[indexes]


class _MessageType:
    def __init__(self, descriptor: Descriptor) -> None:
        self.descriptor = descriptor
        self.parse: Callable[[bytes], Message] = GetMessageClass(descriptor).FromString
        # Two bytes make an empty inner message, which has room for all of its fields.
        self.most_bytes = 2 * MAX_VALUES * _SLOTS_A_VALUE // _widest_inside(descriptor)


def _widest_inside(descriptor: Descriptor) -> int:
    """The most fields of any message that this one can hold."""
    inside: set[Descriptor] = set()
    pending = [descriptor]
    while pending:
        new = {field.message_type for field in pending.pop().fields if field.message_type} - inside
        inside |= new
        pending += new
    return max([1, *(len(each.fields) for each in inside)])


def _read_indexes(body: bytes) -> tuple[tuple[int, ...], int]:
    """A count and as many indexes, all zigzag varints; and the place after them."""
    numbers: list[int] = []
    number = shift = 0
    for at, byte in enumerate(body[: 5 * MAX_NESTING]):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if number & 1:
                break
            numbers.append(number >> 1)
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or _FIRST_MESSAGE, at + 1
            number = shift = 0
    raise Unusable(Reason.INVALID_PROTOBUF, "it does not start with the indexes of a message")


@lru_cache(maxsize=4096)
def _getter(descriptor: Descriptor, path: str) -> Getter:
    """What gives a message's field of this dotted name, or None where it has none."""
    head, _, rest = path.partition(".")
    if (field := descriptor.fields_by_name.get(head)) is None:
        return lambda _: None
    inner = field.message_type
    if rest and inner and not field.is_repeated and inner.file.name != _JSON_FILE:
        convert: Conversion | None = _getter(inner, rest)
    elif rest:
        return lambda message: reach(_getter(descriptor, head)(message), rest)
    else:
        convert = _field_conversion(field)
    get: Getter = attrgetter(head) if convert is None else lambda own: convert(getattr(own, head))
    if field.has_presence:  # without it, a field that was left out is zero
        return lambda message: get(message) if message.HasField(head) else None
    return get


def _field_conversion(field: FieldDescriptor) -> Conversion | None:
    inner = field.message_type
    if inner and inner.GetOptions().map_entry:
        each = _item_conversion(inner.fields_by_name["value"]) or (lambda value: value)
        return lambda entries: {str(key): each(value) for key, value in entries.items()}
    convert = _item_conversion(field)
    if not field.is_repeated:
        return convert
    return list if convert is None else lambda items: list(map(convert, items))


def _item_conversion(field: FieldDescriptor) -> Conversion | None:
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    return _message_conversion(field.message_type) if field.message_type else None


def _message_conversion(descriptor: Descriptor) -> Conversion:
    names = [field.name for field in descriptor.fields]
    # Connect's converter declares Debezium's type anew inside each message that uses it.
    if logical.VARIABLE_DECIMAL.endswith(f".{descriptor.name}") and {*names} == {"scale", "value"}:
        return guarded(_decimal, "a decimal")
    if convert := _LOGICAL.get(descriptor.full_name):
        return guarded(convert, f"a {descriptor.full_name}")
    return lambda message: {name: _getter(descriptor, name)(message) for name in names}
