"""Kafka Connect's JSON, in its own envelope and through JSON Schema.

debezium.tsv has a setting, a key and a value on each line. Debezium 3.7.1 and Connect 4.3.1's
JsonConverter wrote them, from PostgreSQL 15: a row as in ROW, a row of nulls and infinite times,
an update of the first to a power of 900, and its deletion.
"""

import json
import math
from datetime import datetime
from pathlib import Path

import pytest

from stream_app.formats.encodings import Encodings
from stream_app.formats.record_values import whole_values
from stream_app.formats.records import Records
from stream_app.formats.times import TimeField
from tests.schema_registry import client, decode, frame, texts_of

LINES = [line.split(b"\t") for line in (Path(__file__).parent / "debezium.tsv").open("rb")]
DECIMAL = "org.apache.kafka.connect.data.Decimal"


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


ROW = {
    "power": -812.5,  # numeric(9,2)
    "free": 0.125,  # numeric
    "day": seconds("1999-03-25T00:00Z"),
    "seen": seconds("1999-03-25T14:07:00.5Z"),  # timestamp(3)
    "fine": seconds("1999-03-25T14:07:00.25Z"),  # timestamp(6)
    "zoned": seconds("1999-03-25T14:07+02:00"),
    "clock": 14 * 3600 + 7 * 60,
    "took": 90,  # interval
}


def written_with(setting):
    pairs = [(key, value.strip()) for mode, key, value in LINES if mode == setting.encode()]
    return Records.of([(key, None if value == b"null" else value) for key, value in pairs])


@pytest.mark.parametrize(
    ("setting", "prefix"),
    [
        ("default", "after."),
        ("time.precision.mode=connect", "after."),
        ("decimal.format=NUMERIC", "after."),
        ("ExtractNewRecordState", ""),
    ],
)
def test_debeziums_row_reads_as_it_was_in_the_database(setting, prefix):
    names = tuple(prefix + name for name in ROW)
    columns = decode(client(None), written_with(setting), names, record_key=True).columns
    assert {name: columns.numbers[prefix + name][0] for name in ROW} == ROW
    assert texts_of(columns.record_keys)[0] == "7"


def test_debeziums_changes_keep_their_order_among_other_json():
    plain = Records.of([(b"k", b'{"after": {"power": 1}, "op": "plain"}')])
    records, seen = Records.joined([plain, written_with("default"), plain]), TimeField("after.seen")
    columns, rejects, _ = decode(client(None), records, ("after.power",), ("op",), times=(seen,))
    assert texts_of(columns.texts["op"]) == ["plain", "r", "c", "u", "d", "plain"]
    power = pytest.approx([1, -812.5, math.nan, 900, math.nan, 1], nan_ok=True)
    assert columns.numbers["after.power"].tolist() == power
    assert columns.times[seen][1:3].tolist() == [ROW["seen"], seconds("9999-12-31T00:00Z")]
    assert {place: fault.reason for place, fault in rejects.items()} == {5: "tombstone"}


def test_a_decimal_without_its_schema_is_refused():
    rejects = decode(client(None), written_with("schemas.enable=false"), ("after.power",)).rejects
    assert rejects[0].reason == "wrong_type"


def test_a_name_that_starts_with_payload_reads_what_is_written():
    names = ("after.took", "payload.after.took")
    numbers = decode(client(None), written_with("default").part(0, 1), names).columns.numbers
    assert [numbers[name][0] for name in names] == [90, 90_000_000]
    inner, outer = whole_values(written_with("default").part(0, 1), Encodings())
    assert inner["after"]["took"] == 90 and outer["payload"]["after"]["took"] == 90_000_000


def struct(**fields):
    return {"type": "struct", "fields": [kind | {"field": name} for name, kind in fields.items()]}


CENTS = {"type": "bytes", "name": DECIMAL, "parameters": {"scale": "2"}}


@pytest.mark.parametrize(
    ("value", "name", "numbers"),
    [
        ({"payload": {"x": 1}, "schema": None}, "x", [1]),
        ({"schema": struct(x=CENTS, y=CENTS), "payload": {"x": "ZA==", "y": "?"}}, "x", [1]),
        (
            {"schema": struct(x={"type": "array", "items": CENTS}), "payload": {"x": ["ZA==", 2]}},
            "x",
            [1, 2],
        ),
        (
            {"schema": struct(m={"type": "map", "values": CENTS}), "payload": {"m": {"k": "ZA=="}}},
            "m.k",
            [1],
        ),
        ({"schema": {"fields": [7, {"field": []}]}, "payload": {"x": 1}}, "x", [1]),
        ({"schema": {}, "payload": {"x": 1}, "x": 2}, "x", [2]),
        ({"schema": {}, "payload": {"x": 1}, "more": 2}, "x", [math.nan]),
        ({"schema": "v2", "payload": {"x": 1}}, "x", [math.nan]),
        ({"schema": {"type": "double"}, "payload": 1.5}, "x", [math.nan]),
    ],
)
def test_what_is_an_envelope_and_what_it_gives(value, name, numbers):
    columns, rejects, _ = decode(client(None), [json.dumps(value, indent=2).encode()], (name,))
    assert not rejects and columns.numbers[name].tolist() == pytest.approx(numbers, nan_ok=True)


def test_a_bad_decimal_that_is_read_names_its_field():
    value = json.dumps({"schema": struct(x=CENTS), "payload": {"x": "?"}}).encode()
    rejects = decode(client(None), [b'{"x": 1}'] * 5000 + [value]).rejects
    assert list(rejects) == [5000]
    assert rejects[5000].detail == "field \"x\": '?' is not a decimal, as its schema says"


def nullable(schema):
    return {"oneOf": [{"type": "null"}, schema]}


def test_json_schema_gives_connects_types_by_title(registry):
    row = {
        "power": nullable({"title": DECIMAL, "connect.parameters": {"scale": "2"}}),
        "free": nullable({"type": "object", "title": "io.debezium.data.VariableScaleDecimal"}),
        "zoned": {"type": "string", "title": "date"},  # a title that is only a title
        "day": {"type": "integer", "title": "io.debezium.time.Date"},
        "seen": nullable({"type": "integer", "title": "io.debezium.time.Timestamp"}),
        "fine": {"type": "integer", "title": "io.debezium.time.MicroTimestamp"},
        "clock": {"type": "integer", "title": "io.debezium.time.MicroTime"},
        "took": {"type": "integer", "title": "io.debezium.time.MicroDuration"},
    }
    schema = {
        "properties": {"after": nullable({"$ref": "#/definitions/a~1Row"})},
        "definitions": {"a/Row": {"properties": row, "allOf": [{"$ref": "#/definitions/a~1Row"}]}},
    }
    elsewhere = [{"name": "other.json", "subject": "absent", "version": 1}]
    registry.add(2, json.dumps(schema), schemaType="JSON", references=elsewhere)
    values = [frame(2) + written_with("schemas.enable=false").value(0), frame(2) + b"{"]
    columns, rejects, _ = decode(client(registry.url), values, tuple(f"after.{n}" for n in ROW))
    assert {name: columns.numbers[f"after.{name}"][0] for name in ROW} == ROW
    assert rejects[1].reason == "invalid_json"


def test_a_field_of_two_logical_types_is_not_guessed_at(registry):
    units = [{"title": f"io.debezium.time.{unit}Timestamp"} for unit in ("", "Micro")]
    registry.add(2, json.dumps({"properties": {"x": {"oneOf": units}}}), schemaType="JSON")
    rejects = decode(client(registry.url), [frame(2) + b'{"x": 1}', frame(2) + b"{}"]).rejects
    assert list(rejects) == [0] and "several logical types" in rejects[0].detail
