"""What must be known of a topic, beyond its bytes, to read its records.

Decoding does no I/O, so whoever has a registry fills `schemas` first, with the ids that `wanted`
lists. An id that is missing there is a fault in the program, and never makes a dead letter.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.records import VALUE_SIZE, VALUE_START, Records
from stream_app.formats.typed.framing import Framed, SchemaId, framed
from stream_app.formats.typed.schema import Schema

Role = Literal["key", "value"]

LONG_BYTES = 8


@dataclass
class Encodings:
    key_format: Literal["auto", "text", "integer"] = "auto"
    has_registry: bool = False
    # An integer key can look framed, so keys' schemas are not looked up unless a model needs them.
    keys_are_read: bool = False
    schemas: dict[SchemaId, Schema | Unusable] = field(default_factory=dict)

    def wanted(self, records: Records) -> dict[SchemaId, Role]:
        """The schemas that these records need."""
        ids: dict[SchemaId, Role] = {}
        keys = self.framed_keys(records) if self.keys_are_read else []
        roles: dict[Role, list[Framed]] = {"key": keys, "value": self.framed_values(records)}
        for role, groups in roles.items():
            for group in groups:
                with suppress(Unusable):
                    ids[group.schema_id] = role
        return ids

    def framed_values(self, records: Records) -> list[Framed]:
        groups = framed(records)
        if self.has_registry:
            return groups
        # With its id in a header, a value of JSON Schema is plain JSON, and can do without it.
        return _without(groups, records, ord("{"))

    def framed_keys(self, records: Records) -> list[Framed]:
        """Take their bodies from `records.keys_as_values()`."""
        if self.key_format != "auto":
            return []
        # No registry gives out the id 0, and that is how a small long integer starts.
        return [group for group in framed(records.keys_as_values()) if any(group.frame)]

    def long_keys_look_framed(self, records: Records) -> bool:
        """Whether a key that is read by a schema has the size of a long, and so could be one."""
        sizes = records.keys_as_values().index[VALUE_SIZE]
        groups = self.framed_keys(records) if self.keys_are_read else []
        return any(LONG_BYTES in sizes[group.places] for group in groups if not group.in_header)

    def schema(self, group: Framed) -> Schema:
        """Raises Unusable."""
        if not self.has_registry:
            detail = "it names a schema in a registry; set registry.url to read it"
            raise Unusable(Reason.NO_SCHEMA_REGISTRY, detail)
        found = self.schemas[group.schema_id]
        if isinstance(found, Unusable):
            raise Unusable(found.reason, f"schema {group.schema_id} {found.detail}")
        return found


def _without(groups: list[Framed], records: Records, first_byte: int) -> list[Framed]:
    """The groups, less the records whose values start so."""
    kept = []
    for group in groups:
        firsts = records.buffer.take(records.index[VALUE_START, group.places], mode="clip")
        others = (firsts != first_byte) | (records.index[VALUE_SIZE, group.places] == 0)
        if others.any():
            kept.append(group._replace(places=group.places[np.flatnonzero(others)]))
    return kept
