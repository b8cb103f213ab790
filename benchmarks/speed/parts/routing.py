"""What the form of a message costs: from fetched records to parcels, within one process."""

import io
import json
import struct
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import fastavro

from benchmarks.speed.models import MODELS, simulate
from benchmarks.speed.report import Cell, Finding, Table
from benchmarks.speed.stage import Failed, Stage, on_contender_core
from benchmarks.speed.timing import cpu_seconds
from benchmarks.speed.traffic import PARTITIONS, key_name
from stream_app.config import model_settings
from stream_app.engine import Model, Plan
from stream_app.engine.router import Router, Unrouted
from stream_app.formats.encodings import Encodings
from stream_app.formats.records import Records
from stream_app.formats.typed.schema import Document, parse_schema

_OBSERVATIONS = 40_000
_EPOCH = 1_800_000_000
_FIELDS = [{"name": name, "type": "double"} for name in "xy"]
_AVRO = {"type": "record", "name": "row", "fields": _FIELDS}
_PROTO = 'syntax = "proto3"; message Row { double x = 1; double y = 2; }'
_SCHEMAS = {1: ("AVRO", json.dumps(_AVRO)), 2: ("PROTOBUF", _PROTO), 3: ("JSON", "{}")}

Row = dict[str, Any]


def _json(row: Row) -> bytes:
    return json.dumps(row, separators=(",", ":")).encode()


def _avro(row: Row) -> bytes:
    datum = io.BytesIO()
    fastavro.schemaless_writer(datum, _AVRO, row)
    return struct.pack(">xI", 1) + datum.getvalue()


def _protobuf(row: Row) -> bytes:
    """The first message of its file, with the tags of fields 1 and 2 as doubles."""
    return struct.pack(">xIx", 2) + struct.pack("<BdBd", 0x09, row["x"], 0x11, row["y"])


class Form(NamedTuple):
    name: str
    change: Callable[[int, Row], Row] = lambda number, row: row
    settings: Row | None = None
    keys: int = 64
    rows: int = 1
    encode: Callable[[Row], bytes] = _json


_FORMS = (
    Form("Two numbers, and one of 64 record keys"),
    Form("One of 10,000 record keys", keys=10_000),
    Form(
        "15 more fields that no model reads", lambda i, row: row | {f"f{j}": i for j in range(15)}
    ),
    Form("The key in a field", lambda i, row: row | {"k": key_name(i % 64)}, {"key": "k"}),
    Form(
        "The key in two fields",
        lambda i, row: row | {"k": key_name(i % 64), "j": i % 7},
        {"key": ["k", "j"]},
    ),
    Form("An epoch time", lambda i, row: row | {"t": _EPOCH + i}, {"time": "t"}),
    Form(
        "An ISO 8601 time",
        lambda i, row: row | {"t": datetime.fromtimestamp(_EPOCH + i, UTC).isoformat()},
        {"time": "t"},
    ),
    Form("Nested fields", lambda i, row: {"a": row}, {"x": "a.x", "y": "a.y"}),
    Form("Numbers as strings", lambda i, row: {name: str(row[name]) for name in row}),
    Form("Avro", encode=_avro),
    Form("Protobuf", encode=_protobuf),
    Form("JSON Schema", encode=lambda row: struct.pack(">xI", 3) + _json(row)),
    Form("Columnar, 10 observations", rows=10),
    Form("Columnar, 1,000 observations", rows=1000),
)


def routing(stage: Stage) -> Iterator[Finding]:
    """The cost of decoding and routing other forms of message."""
    columns = simulate(_OBSERVATIONS)
    lines: list[list[Cell]] = []
    encodings = Encodings(has_registry=True)
    for number, (kind, text) in _SCHEMAS.items():
        encodings.schemas[number] = parse_schema(kind, [Document("", text)])
    for form in _FORMS:
        stage.say(form.name)
        settings = model_settings(**MODELS["regression"].table | (form.settings or {}))
        router = Router(Plan.of([Model(settings)]), PARTITIONS, encodings)
        xs, ys = (columns[name].reshape(-1, form.rows).squeeze().tolist() for name in "xy")
        messages = [
            (key_name(i % form.keys).encode(), form.encode(form.change(i, {"x": x, "y": y})))
            for i, (x, y) in enumerate(zip(xs, ys, strict=True))
        ]
        route = partial(router.route, [Unrouted(Records.of(messages), 0, "", {0: 0})])
        if (kept := route().kept.total()) != _OBSERVATIONS:
            raise Failed(f"{form.name}: {kept} observations were routed")
        with on_contender_core():
            lines.append([form.name, 1e9 * cpu_seconds(route, at_least=0.1) / kept])
    yield Table(["Message", "CPU ns an observation"], lines)
