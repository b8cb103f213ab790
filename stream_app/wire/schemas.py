"""JSON Schemas of the two messages. `python -m stream_app.wire.schemas DIR` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from stream_app.dates import ARRAY
from stream_app.formats.columns import Fields
from stream_app.formats.limits import MAX_BATCH_ROWS, MAX_KEY_LENGTH
from stream_app.wire.snapshot import Snapshot

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_SCALAR = {"type": ["number", "string", "boolean", "null"]}
_KINDS = {
    "number": _SCALAR | {"description": "A string holds a number or a date."},
    "text": _SCALAR | {"description": "A key, or a value to match.", "maxLength": MAX_KEY_LENGTH},
}


def snapshot_schema() -> dict[str, Any]:
    return _DIALECT | {"title": "livecurve snapshot"} | msgspec.json.schema(Snapshot)


def observation_schema(fields: Fields) -> dict[str, Any]:
    """The value of a record on the observations topic, for models that read these fields."""
    schema: dict[str, Any] = {
        **_DIALECT,
        "title": "livecurve observation",
        "description": (
            "One row, or a batch as arrays of equal length; a scalar beside them applies to every"
            " row. A null or absent field skips the row. Other fields are ignored."
        ),
        "type": "object",
    }
    kinds = dict.fromkeys(fields.names, "number") | dict.fromkeys(fields.texts, "text")
    for name, kind in kinds.items():
        one = {"$ref": f"#/$defs/{kind}"}
        value = {"anyOf": [one, {"type": "array", "items": one, "maxItems": MAX_BATCH_ROWS}]}
        if any(time.name == name and time.format == ARRAY for time in fields.times):
            value = {"anyOf": [one, {"type": "array", "maxItems": MAX_BATCH_ROWS}]}
        parent, path = schema, name
        while path:  # "a.b" is a member of that name, or "b" inside "a"
            members = parent.setdefault("properties", {})
            members.setdefault(path, {}).update(value)
            head, _, path = path.partition(".")
            parent = members.setdefault(head, {})
    return schema | {"$defs": _KINDS}


def published_schemas() -> dict[str, str]:
    """By file name. The observation's is for the default models, which read `x` and `y`."""
    schemas = {"observation": observation_schema(Fields(("x", "y"))), "snapshot": snapshot_schema()}
    return {f"{name}.json": json.dumps(each, indent=2) + "\n" for name, each in schemas.items()}


if __name__ == "__main__":
    for file_name, text in published_schemas().items():
        Path(sys.argv[1], file_name).write_text(text)
