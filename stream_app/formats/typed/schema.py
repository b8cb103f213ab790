"""What every kind of schema offers, and how one is made from what a registry holds."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple, Protocol

from stream_app.errors import UserError
from stream_app.formats.columns import Fields, Values
from stream_app.formats.limits import Reason, Unusable, require_value
from stream_app.formats.records import Records


class Document(NamedTuple):
    """A schema's text, and the name by which another refers to it."""

    name: str
    text: str


class Schema(Protocol):
    """A *body* is a key or a value without its schema's id.

    `suffix` is what followed the id, if that was in a header: Protobuf names its message there.
    """

    def columns(
        self, bodies: Records, suffix: bytes, fields: Fields, rejects: dict[int, Unusable]
    ) -> Values:
        """These fields of every body. What the other fields hold is not judged."""

    def whole(self, body: bytes, suffix: bytes) -> object:
        """One body as JSON would give it, logical types aside. Raises Unusable."""


class Kind(NamedTuple):
    module: str  # which is also the name of the extra that it needs
    invalid: Reason


KINDS = {  # by the registry's `schemaType`
    "AVRO": Kind("avro", Reason.INVALID_AVRO),
    "PROTOBUF": Kind("protobuf", Reason.INVALID_PROTOBUF),
    "JSON": Kind("json_schema", Reason.INVALID_JSON),
}


def parse_schema(kind: str, documents: Sequence[Document]) -> Schema:
    """The last of the documents, which follows those that it refers to.

    Raises Unusable if the schema is at fault, and UserError if this installation is.
    """
    name = KINDS[kind].module
    try:
        schema: Schema = import_module(f"{__package__}.{name}").parse(documents)
    except ModuleNotFoundError:
        raise UserError(
            f"A record's schema is {kind}: install livecurve with its [{name}] extra."
        ) from None
    return schema


def one_by_one(
    read: Callable[[bytes], Sequence[object]],
    bodies: Records,
    names: list[str],
    rejects: dict[int, Unusable],
) -> Values:
    """Columns, from a function that gives the named fields of one body."""
    rows, blank = [], [None] * len(names)
    for place, body in enumerate(bodies.copied_values()):
        try:
            rows.append(read(require_value(body)))
        except Unusable as fault:
            rejects[place] = Unusable(*fault.args)  # its traceback would keep the batch alive
            rows.append(blank)
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def cause(error: Exception) -> str:
    """A library's complaint, for a dead letter."""
    return f"{type(error).__name__}: {str(error)[:200]}".removesuffix(": ")
