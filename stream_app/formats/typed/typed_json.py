"""JSON with a schema. It is read as any JSON is, and the schema only names the logical types."""

from abc import ABC, abstractmethod
from functools import lru_cache

import msgspec

from stream_app.formats.columns import Fields, Values
from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.objects import ObjectDecoder, require_shallow
from stream_app.formats.records import Records
from stream_app.formats.typed.logical import Conversion

_decoder = lru_cache(maxsize=256)(ObjectDecoder)


class TypedJson(ABC):
    def __init__(self) -> None:
        self._conversions: dict[str, Conversion | None] = {}

    @abstractmethod
    def conversion(self, path: str) -> Conversion | None:
        """For the field of this dotted name, or for the whole value if the name is empty."""

    def columns(
        self, bodies: Records, suffix: bytes, fields: Fields, rejects: dict[int, Unusable]
    ) -> Values:
        values: Values = {name: [] for name in fields.names}
        for run in _decoder(fields).decode(bodies, rejects):
            for name, column in run.values.items():
                if name not in self._conversions:
                    self._conversions[name] = self.conversion(name)
                convert = self._conversions[name]
                values[name] += map(convert, column) if convert else column
        return values

    def whole(self, body: bytes, suffix: bytes) -> object:
        try:
            return self._converted(msgspec.json.decode(require_shallow(body)), "")
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Unusable(Reason.INVALID_JSON, str(error)) from None

    def _converted(self, value: object, path: str) -> object:
        if convert := self.conversion(path):
            return convert(value)
        if not isinstance(value, dict):
            return value
        prefix = f"{path}." if path else ""
        return {name: self._converted(member, prefix + name) for name, member in value.items()}


def step_into(members: object, path: str) -> tuple[object, str]:
    """The member that a dotted name starts with, as `objects.reach` finds it, and the rest."""
    if not isinstance(members, dict):
        return None, ""
    head, _, rest = path.partition(".")
    return (members[path], "") if path in members else (members.get(head), rest)
