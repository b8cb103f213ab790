"""The envelope of Kafka Connect's JsonConverter: `{"schema": ..., "payload": ...}`, and no more."""

from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from stream_app.formats.limits import Unusable
from stream_app.formats.objects import require_shallow
from stream_app.formats.typed.logical import Conversion, connect_conversion
from stream_app.formats.typed.typed_json import TypedJson, step_into


class Envelope(NamedTuple):
    schema: bytes
    payload: bytes


class _Members(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    schema: msgspec.Raw
    payload: msgspec.Raw


_decode_members = msgspec.json.Decoder(_Members).decode


def unwrap(value: bytes) -> Envelope | None:
    """None if the value is no envelope. Connect writes a null schema for data that has none."""
    try:
        members = _decode_members(require_shallow(value))
    except (msgspec.DecodeError, UnicodeError, Unusable):
        return None
    schema = bytes(members.schema)
    return Envelope(schema, bytes(members.payload)) if schema[:1] in (b"{", b"n") else None


def names_the_envelope(field: str) -> bool:
    """Such a field is read as it is written, like one of any other JSON."""
    return field.partition(".")[0] in Envelope._fields


@lru_cache(maxsize=64)
def parse(schema: bytes) -> "ConnectSchema":
    try:
        return ConnectSchema(msgspec.json.decode(schema))
    except (msgspec.DecodeError, UnicodeError):  # such as a default that no float holds
        return ConnectSchema(None)


class ConnectSchema(TypedJson):
    def __init__(self, declared: Any) -> None:
        super().__init__()
        self._declared = declared
        self._by_struct: dict[int, dict[str, Any]] = {}

    def conversion(self, path: str) -> Conversion | None:
        shape = self._declared
        while isinstance(shape, dict):
            if shape.get("type") == "array":
                shape = shape.get("items")
            elif not path:
                return connect_conversion(shape.get("name"), shape.get("parameters"))
            elif shape.get("type") == "map":
                shape, path = shape.get("values"), path.partition(".")[2]
            else:
                shape, path = step_into(self._members(shape), path)
        return None

    def _members(self, struct: dict[str, Any]) -> dict[str, Any]:
        if id(struct) not in self._by_struct:
            fields = struct["fields"] if isinstance(struct.get("fields"), list) else []
            named = {str(each.get("field")): each for each in fields if isinstance(each, dict)}
            self._by_struct[id(struct)] = named
        return self._by_struct[id(struct)]
