import contextlib
import json
import math
import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from stream_app.formats.limits import MAX_RECORD_BYTES, Unusable
from stream_app.formats.times import TimeField
from stream_app.formats.typed.avro import AvroSchema
from tests.schema_registry import client, decode, frame, framed, record, texts_of

POINT = record("Point", x="double")
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
RICH = record(
    "Reading",
    x=["null", "double"],
    price=MONEY,
    at={"type": "long", "logicalType": "timestamp-millis"},
    site={"type": "enum", "name": "Site", "symbols": ["north", "south"]},
    inner=record("Inner", batch={"type": "array", "items": "float"}),
    next=["null", "Reading"],
)
READING = {
    "x": 1.5,
    "price": Decimal("12.34"),
    "at": datetime(2027, 1, 2, tzinfo=UTC),
    "site": "south",
    "inner": {"batch": [1, 2]},
    "next": None,
}
HUGE = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x3f"  # the varint of 2^61 - 1


def test_avro_reads_as_the_same_observation_in_json_does(registry):
    registry.add(70_000, RICH)
    values = [framed(70_000, RICH, READING), json.dumps(READING, default=str).encode()]
    numbers = ("at", "inner.batch", "price", "x")
    columns, rejects, _ = decode(client(registry.url), values, numbers, ("site",))
    assert not rejects and columns.texts["site"].names == ["south"]
    assert [columns.numbers[name].tolist() for name in numbers] == [
        [READING["at"].timestamp()] * 4,
        [1, 2, 1, 2],
        [12.34] * 4,
        [1.5] * 4,
    ]


def test_the_specifications_example_reads_as_printed():
    schema = AvroSchema([record("test", a="long", b="string")])
    assert schema.whole(bytes.fromhex("3606666f6f"), b"") == {"a": 27, "b": "foo"}


def test_a_schema_is_fetched_once_with_those_it_refers_to(registry):
    reference = {"name": "Point", "subject": "geo/point", "version": 3}
    registry.add("/subjects/geo%2Fpoint/versions/3", POINT, references=[reference])
    registry.add(2, record("Outer", p="Point"), references=[reference])
    schemas, value = client(registry.url), framed(2, POINT, {"x": 4})
    for _ in range(2):
        assert decode(schemas, [value, value], ("p.x",)).columns.numbers["p.x"].tolist() == [4, 4]
    assert len(registry.requests) == 2


def logical(kind, name, /, **more):
    return {"type": kind, "logicalType": name, **more}


def test_a_union_of_references_mixes_event_types(registry):
    units = {"Sale": "timestamp-millis", "Refund": "timestamp-micros"}
    for name, unit in units.items():
        schema = record(f"shop.{name}", at=logical("long", unit))
        registry.add(f"/subjects/{name}/versions/1", schema)
    references = [{"name": f"shop.{name}", "subject": name, "version": 1} for name in units]
    registry.add(2, ["shop.Sale", "shop.Refund"], references=references)
    written = [record(name, at="long") for name in units]
    values = [framed(2, written, (name, {"at": 3_000_000})) for name in units]
    columns, rejects, _ = decode(client(registry.url), values, ("at",))
    assert not rejects and columns.numbers["at"].tolist() == [3000, 3]


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        (logical("bytes", "decimal", precision=64, scale=127), b"\1"),  # Oracle's NUMBER
        (logical("bytes", "decimal", scale=-2), b"\1"),
        (logical("bytes", "decimal", precision=9, scale="none"), b"\1"),
        (MONEY, b"\1" * 1000),
        (logical("string", "uuid"), ""),
        (logical("long", "timestamp-millis"), 2**63 - 1),
        (logical("long", "local-timestamp-micros"), -(2**63)),
        (logical("int", "date"), 2**31 - 1),
        (logical("int", "time-millis"), -1),
    ],
)
def test_a_field_that_no_model_reads_refuses_nothing(registry, declared, value):
    registry.add(2, record("R", other=declared, x="double"))
    value = framed(2, record("R", other=declared["type"], x="double"), {"other": value, "x": 3})
    columns, rejects, _ = decode(client(registry.url), [value])
    assert not rejects and columns.numbers["x"].tolist() == [3]


def connect(kind, name, **parameters):
    return {"type": kind, "connect.name": name, "connect.parameters": parameters}


BERLIN_NOON = 86_400 + 11 * 3600  # on 2 January 1970
FREE = record("VariableScaleDecimal", scale="int", value="bytes")


@pytest.mark.parametrize(
    ("declared", "value", "number"),
    [
        (logical("bytes", "decimal", precision=64, scale=127), b"\2", 2e-127),
        (logical("fixed", "decimal", name="F", size=2, precision=4, scale=1), b"\xff\xfe", -0.2),
        (logical("long", "timestamp-nanos"), 1_500_000_000, 1.5),
        (logical("long", "local-timestamp-millis"), 36 * 3600_000, BERLIN_NOON),
        (logical("long", "time-micros"), 2_500_000, 2.5),
        (logical("long", "of-our-own"), 7, 7),
        (logical("string", "decimal", precision=4, scale=0), "1234", 1234),
        (logical("string", "date"), "1970-01-02", 23 * 3600),
        (connect("long", "io.debezium.time.MicroTimestamp"), 36 * 3600_000_000, BERLIN_NOON),
        (connect("int", "io.debezium.time.Date"), 1, 23 * 3600),
        (connect("long", "io.debezium.time.NanoTime"), 10**9, 1),
        (connect("double", "io.debezium.time.MicroDuration"), 5e5, 0.5),
        (connect("bytes", "org.apache.kafka.connect.data.Decimal", scale="1"), b"\x19", 2.5),
        (
            FREE | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
            {"scale": 3, "value": b"}"},
            0.125,
        ),
    ],
)
def test_logical_types_read_as_numbers_and_seconds(registry, declared, value, number):
    def change(kind):  # as in Debezium, the row's type is defined in a field that is not read
        return record("E", before=["null", record("Row", x=["null", kind])], after=["null", "Row"])

    registry.add(2, change(declared))
    plain = {name: part for name, part in declared.items() if name != "logicalType"}
    values = [framed(2, change(plain), {"after": {"x": each}}) for each in (value, None)]
    found = decode(client(registry.url), values, ("after.x",), timezone="Europe/Berlin")
    first, second = found.columns.numbers["after.x"]
    assert first == number and math.isnan(second)


def test_a_time_past_the_calendar_is_open_ended_and_any_uuid_is_text(registry):
    registry.add(
        2, record("R", at=logical("long", "timestamp-millis"), u=logical("string", "uuid"))
    )
    written, upper = record("R", at="long", u="string"), "0E0E0E0E-53C1-4A1A-8F1A-000000000001"
    values = [
        framed(2, written, {"at": at, "u": u}) for at, u in [(2**63 - 1, ""), (-(2**63), upper)]
    ]
    columns = decode(client(registry.url), values, (), ("u",), times=(TimeField("at"),)).columns
    last, first = columns.times[TimeField("at")]
    assert last == datetime(9999, 12, 31, tzinfo=UTC).timestamp() and math.isnan(first)
    assert texts_of(columns.texts["u"]) == ["", upper.lower()]


def doubling(levels):
    """A schema of a few kilobytes whose datum has 2^levels nulls, and no bytes."""
    schema = record("L0", a="null")
    for level in range(1, levels):
        schema = record(f"L{level}", a=schema, b=f"L{level - 1}")
    return schema


def holding(items):
    return record("R", x={"type": "array", "items": items})


@pytest.mark.parametrize(
    ("schema", "datum", "reason", "detail"),
    [
        (POINT, b"\1\2", "invalid_avro", "ends before"),
        (POINT, bytes(9), "invalid_avro", "1 bytes follow"),
        (record("R", x="string"), HUGE, "invalid_avro", ""),
        (record("R", x="string"), b"\x01abc", "invalid_avro", ""),
        (record("R", x="long"), b"\xff" * 1_000_000, "invalid_avro", ""),
        (holding("double"), HUGE, "invalid_avro", ""),
        (holding("null"), HUGE, "invalid_avro", "take no bytes"),
        (holding(record("E")), HUGE, "invalid_avro", "take no bytes"),
        (holding(record("E", a="boolean")), HUGE + bytes(2_000_000), "too_large", "values"),
        (doubling(40), b"", "too_large", "values"),
        (record("R", x=["null", doubling(40)]), b"\2", "too_large", "values"),
        (record("R", x=["null", "R"]), b"\2" * 100_000, "too_deep", ""),
        (record("R", x="R"), b"", "invalid_avro", "not usable"),
        (record("R", x=MONEY), b"\x80\x80\x80\x01" + b"\1" * 2**20, "overflow", "decimal"),
        (
            record("R", x="double", next=["null", "R"]),
            (bytes(8) + b"\2") * 64 + bytes(9),
            "too_deep",
            "",
        ),
        (doubling(200), b"", "invalid_avro", "nested more than"),
        ({"type": "nothing"}, b"", "invalid_avro", "not usable"),
        ("double", bytes(8), "not_an_object", ""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_and_its_neighbour_is_read(registry, schema, datum, reason, detail):
    registry.add(2, schema)
    columns, rejects, _ = decode(
        client(registry.url), [frame(2) + datum, framed(1, POINT, {"x": 3})]
    )
    assert rejects[0].reason == reason and detail in rejects[0].detail
    assert columns.numbers["x"].tolist() == [3]


def test_a_flat_schema_is_never_limited():
    flat = record("R", a=["null", "int"], b={"type": "array", "items": ["null", "int"]})
    with pytest.raises(Unusable, match="bytes follow"):
        AvroSchema([flat]).whole(bytes(MAX_RECORD_BYTES), b"")


def test_damaged_data_is_read_or_refused():
    schema, sound, chance = AvroSchema([RICH]), framed(1, RICH, READING)[5:], random.Random(1)
    for _ in range(5000):
        value = bytearray(sound)
        for _ in range(chance.randint(1, 4)):
            value[chance.randrange(len(value))] = chance.randrange(256)
        with contextlib.suppress(Unusable):
            assert schema.whole(bytes(value), b"").keys() == READING.keys()
