"""JSON Schema, in which Connect's converter gives a logical type's name as the `title`.

Records are not validated: that would refuse them for fields that no model reads. Nor are other
schemas fetched, since the converter refers only to its own definitions.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.typed.logical import Conversion, connect_conversion
from stream_app.formats.typed.schema import Document, cause
from stream_app.formats.typed.typed_json import TypedJson, step_into


def parse(documents: Sequence[Document]) -> "JsonSchema":
    try:
        return JsonSchema(json.loads(documents[-1].text))
    except (ValueError, RecursionError) as error:
        raise Unusable(Reason.INVALID_JSON, f"is not JSON: {cause(error)}") from None


class JsonSchema(TypedJson):
    def __init__(self, declared: Any) -> None:
        super().__init__()
        self._declared = declared

    def conversion(self, path: str) -> Conversion | None:
        named = [(each.get("title"), each.get("connect.parameters")) for each in self._at(path)]
        logical = [each for each in named if connect_conversion(*each)]
        if any(each != logical[0] for each in logical):
            fault = Unusable(Reason.WRONG_TYPE, "its schema gives it several logical types")
            return lambda value: None if value is None else fault
        return connect_conversion(*logical[0]) if logical else None

    def _at(self, path: str) -> Iterator[dict[str, Any]]:
        """Every schema that may describe the field, or its items."""
        pending: list[tuple[Any, str]] = [(self._declared, path)]
        seen = set()
        while pending:
            shape, rest = pending.pop()
            if not isinstance(shape, dict) or (id(shape), rest) in seen:
                continue
            seen.add((id(shape), rest))
            for keyword in ("oneOf", "anyOf", "allOf"):
                if isinstance(branches := shape.get(keyword), list):
                    pending += [(branch, rest) for branch in branches]
            pending += [(self._follow(shape.get("$ref")), rest), (shape.get("items"), rest)]
            if not rest:
                yield shape
            elif (step := step_into(shape.get("properties"), rest))[0] is not None:
                pending.append(step)
            else:
                pending.append((shape.get("additionalProperties"), rest.partition(".")[2]))

    def _follow(self, pointer: object) -> object:
        if not isinstance(pointer, str) or not pointer.startswith("#"):
            return None
        shape = self._declared
        for step in pointer.split("/")[1:]:
            name = step.replace("~1", "/").replace("~0", "~")
            shape = shape.get(name) if isinstance(shape, dict) else None
        return shape
