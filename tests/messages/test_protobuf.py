import base64
import contextlib
import math
import random
import struct
from functools import cache

import pytest
from google.protobuf import text_format
from google.protobuf.message_factory import GetMessageClass

from stream_app.errors import UserError
from stream_app.formats.limits import Unusable
from stream_app.formats.records import Records
from stream_app.formats.typed.descriptors import describe
from stream_app.formats.typed.schema import Document, parse_schema
from tests.schema_registry import client, decode, frame, texts_of

POINT = 'syntax = "proto3"; package geo; message Point { double x = 1; }'
RICH = """
syntax = "proto3";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "google/type/decimal.proto";
import "google/type/timeofday.proto";
message Reading {
  enum Site { NORTH = 0; SOUTH = 1; }
  message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
  message Inner { double x = 1; }
  double x = 1 [(confluent.field_meta) = {params: [{key: "unit", value: "kW"}]}];
  optional double maybe = 2;
  oneof either { int32 left = 3; string right = 4; }
  Site site = 5;
  uint64 id = 6;
  repeated float batch = 7;
  map<int32, Inner> by_number = 8;
  Reading next = 9;
  google.protobuf.Timestamp at = 10;
  google.protobuf.Duration took = 11;
  google.protobuf.DoubleValue wrapped = 12;
  google.protobuf.Struct json = 13;
  google.type.Date day = 14;
  google.type.TimeOfDay clock = 15;
  google.type.Decimal spelled = 16;
  confluent.type.Decimal price = 17;
  VariableScaleDecimal free = 18;
  repeated google.protobuf.Timestamp ats = 19;
}
message Other { sint32 x = 1; }
"""
FIRST = frame(2) + b"\0"
THREE = FIRST + struct.pack("<Bd", 0x09, 3)
REFERRING = 'syntax = "proto3"; import "geo/point.proto"; message Outer { geo.Point p = 1; }'
REFERENCE = {"name": "geo/point.proto", "subject": "point", "version": 1}


@cache
def compiled(text):
    """The file, and the schema as Confluent's registry gives it with format=serialized."""
    file, declared = describe([Document("", text)])
    return file, base64.b64encode(declared.SerializeToString()).decode()


def reading(text):
    message = GetMessageClass(compiled(RICH)[0].message_types_by_name["Reading"])()
    return FIRST + text_format.Parse(text, message).SerializeToString()


@pytest.fixture
def schemas(registry):
    registry.add(2, compiled(RICH)[1], schemaType="PROTOBUF")
    return client(registry.url)


@pytest.mark.parametrize(
    ("text", "name", "numbers"),
    [
        ("x: 1.5 day {month: 13}", "x", [1.5]),
        ("", "x", [0]),
        ("", "maybe", [math.nan]),
        ("maybe: 0", "maybe", [0]),
        ("right: '7'", "left", [math.nan]),
        ("", "no_such", [math.nan]),
        ("", "x.y", [math.nan]),
        ("batch: [1, 2]", "batch", [1, 2]),
        ("by_number {key: 4 value {x: 2}}", "by_number.4.x", [2]),
        ("", "next.x", [math.nan]),
        ("next {next {x: 2}}", "next.next.x", [2]),
        ("at {seconds: 100 nanos: 500000000}", "at", [100.5]),
        ("at {seconds: 100}", "at.seconds", [100]),
        ("", "at", [math.nan]),
        ("ats {seconds: 1} ats {seconds: 2}", "ats", [1, 2]),
        ("took {seconds: -1 nanos: -500000000}", "took", [-1.5]),
        ("wrapped {}", "wrapped", [0]),
        ("json {fields {key: 'a' value {list_value {values {number_value: 4}}}}}", "json.a", [4]),
        ("day {year: 1970 month: 1 day: 2}", "day", [86_400]),
        ("clock {hours: 1 seconds: 2}", "clock", [3602]),
        ("spelled {value: '2.5e1'}", "spelled", [25]),
        (r"price {value: '\377\376' scale: 1}", "price", [-0.2]),
        ("free {value: '}' scale: 3}", "free", [0.125]),
    ],
)
def test_each_type_reads_as_a_number(schemas, text, name, numbers):
    columns, rejects, _ = decode(schemas, [reading(text)], (name,))
    assert not rejects and columns.numbers[name].tolist() == pytest.approx(numbers, nan_ok=True)


def test_enums_and_long_integers_are_text(schemas):
    values = [reading(text) for text in ("", f"site: SOUTH id: {2**64 - 1}", "site: 7")]
    texts = decode(schemas, values, (), ("id", "site")).columns.texts
    assert texts_of(texts["site"]) == ["NORTH", "SOUTH", "7"]
    assert texts_of(texts["id"]) == ["0", str(2**64 - 1), "0"]


def test_indexes_choose_the_message(schemas):
    other, inner = frame(2) + b"\2\2\x08\x03", frame(2) + b"\4\0\2" + THREE[6:]
    records = Records.of([(other, value) for value in (other, inner, THREE)])
    columns = decode(schemas, records, record_key=True).columns
    assert columns.numbers["x"].tolist() == [-2, 3, 3]
    assert texts_of(columns.record_keys) == ["-2"] * 3


def nested(levels):
    body = b""
    for _ in range(levels):
        size = len(body)
        body = b"\x4a" + bytes([size & 0x7F | 0x80, size >> 7]) + body
    return body


@pytest.mark.parametrize(
    ("body", "reason", "detail"),
    [
        (b"", "invalid_protobuf", "indexes"),
        (b"\1", "invalid_protobuf", "indexes"),
        (b"\xfe" * 1000, "invalid_protobuf", "indexes"),
        (b"\2\x08", "invalid_protobuf", "no message at the indexes [4]"),
        (b"\4\0\4", "invalid_protobuf", "no message at the indexes [0, 2]"),  # a map's entry
        (b"\0\x09\1\2", "invalid_protobuf", "DecodeError"),
        (b"\0" + nested(1000), "invalid_protobuf", "DecodeError"),
        (b"\0\x72\2\x10\x0d", "wrong_type", "google.type.Date"),
        (bytes(5 << 20), "too_large", "bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_and_its_neighbour_is_read(schemas, body, reason, detail):
    columns, rejects, _ = decode(schemas, [frame(2) + body, THREE], ("day", "x"))
    assert rejects[0].reason == reason and detail in rejects[0].detail
    assert columns.numbers["x"].tolist() == [3]


def test_a_record_of_many_wide_messages_is_refused_unread():
    fields = " ".join(f"double f{number} = {number};" for number in range(1, 1001))
    text = f'syntax = "proto3"; message R {{ repeated W w = 1; }} message W {{ {fields} }}'
    with pytest.raises(Unusable, match="could hold over"):
        parse_schema("PROTOBUF", [Document("", text)]).whole(b"\0" + b"\x0a\0" * 100_000, b"")


def test_damaged_data_is_read_or_refused():
    schema, chance = parse_schema("PROTOBUF", [Document("", compiled(RICH)[1])]), random.Random(1)
    sound = reading(
        "x: 1 at {seconds: 9} day {year: 1 month: 1 day: 1} price {value: 'a' scale: 1} next {}"
        " spelled {value: '1'} json {fields {key: 'a' value {bool_value: true}}}"
    )[5:]
    for _ in range(2000):
        value = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            value[chance.randrange(1, len(value))] = chance.randrange(256)
        with contextlib.suppress(Unusable):
            assert "price" in schema.whole(bytes(value), b"")


@pytest.mark.parametrize("serialized", [None, (500, "")], ids=["ignored", "fails"])
def test_text_is_compiled_where_the_registry_gives_no_descriptor(registry, serialized):
    registry.add("/subjects/point/versions/1", POINT, schemaType="PROTOBUF")
    registry.add(2, REFERRING, schemaType="PROTOBUF", references=[REFERENCE])
    registry.routes["/schemas/ids/2?format=serialized"] = serialized
    columns = decode(client(registry.url), [FIRST + b"\x0a\x09" + THREE[6:]], ("p.x",)).columns
    assert columns.numbers["p.x"].tolist() == [3]


def test_text_that_protoc_refuses_waits_for_the_registrys_descriptor(registry):
    registry.add(2, "message {", schemaType="PROTOBUF")
    registry.routes["/schemas/ids/2?format=serialized"] = (503, "")
    with pytest.raises(UserError, match=r"status 503.*Expected message name"):
        decode(client(registry.url), [THREE])
    registry.add("/schemas/ids/2?format=serialized", compiled(RICH)[1], schemaType="PROTOBUF")
    assert decode(client(registry.url), [THREE]).columns.numbers["x"].tolist() == [3]


@pytest.mark.parametrize(
    ("name", "detail"), [("elsewhere.proto", "geo/point.proto"), ("../a.proto", "no relative path")]
)
def test_a_schema_that_cannot_be_compiled_makes_dead_letters(registry, name, detail):
    registry.add("/subjects/point/versions/1", POINT, schemaType="PROTOBUF")
    registry.add(2, REFERRING, schemaType="PROTOBUF", references=[REFERENCE | {"name": name}])
    fault = decode(client(registry.url), [THREE]).rejects[0]
    assert fault.reason == "invalid_protobuf" and detail in fault.detail


def test_a_machine_that_cannot_run_protoc_makes_no_dead_letters(registry, monkeypatch, tmp_path):
    registry.add(2, POINT, schemaType="PROTOBUF")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    with pytest.raises(UserError, match="TMPDIR"):
        decode(client(registry.url), [THREE])
