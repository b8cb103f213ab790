import asyncio
import contextlib
import json
import random
import ssl
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import trustme

from stream_app.config import load_settings
from stream_app.errors import UserError
from stream_app.formats.avro import Schema, schema_ids
from stream_app.formats.columns import Fields
from stream_app.formats.limits import MAX_RECORD_BYTES, Unusable
from stream_app.formats.observations import ObservationDecoder
from stream_app.formats.records import Records
from stream_app.kafka.schema_registry import SchemaRegistry
from tests.schema_registry import StandInRegistry, frame, framed, record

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


@pytest.fixture
def registry():
    with StandInRegistry() as server:
        server.add(1, POINT)
        yield server


def client(url, **settings):
    return SchemaRegistry(load_settings(avro={"url": url} | settings).avro)


def decode(schemas, values, numbers=("x",), texts=()):
    records = Records.of([(None, value) for value in values])
    asyncio.run(schemas.learn(records))
    return ObservationDecoder(Fields(numbers, texts), schemas.unframe).decode(records)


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
    schema = Schema.parse([json.dumps(record("test", a="long", b="string"))])
    assert schema.read(frame(1) + bytes.fromhex("3606666f6f")) == {"a": 27, "b": "foo"}


def test_a_schema_is_fetched_once_with_those_it_refers_to(registry):
    reference = {"name": "Point", "subject": "geo/point", "version": 3}
    registry.add("/subjects/geo%2Fpoint/versions/3", POINT, references=[reference])
    registry.add(2, record("Outer", p="Point"), references=[reference])
    schemas, value = client(registry.url), framed(2, POINT, {"x": 4})
    for _ in range(2):
        assert decode(schemas, [value, value], ("p.x",)).columns.numbers["p.x"].tolist() == [4, 4]
    assert len(registry.requests) == 2


def test_only_framed_values_name_a_schema():
    values = [None, b"", b"\0\0", b'{"x": 1}', frame(258), frame(2**32 - 1) + b"a"]
    assert schema_ids(Records.of([(b"\0" * 9, value) for value in values])) == {258, 2**32 - 1}
    assert schema_ids(Records.of([])) == set()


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
        (POINT, b"\1\2", "invalid_avro", "EOFError"),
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
        (record("R", x=MONEY), b"\x80\x80\x80\x01" + b"\1" * 2**20, "invalid_avro", "decimal"),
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
    schema = Schema.parse([json.dumps(flat)])
    with pytest.raises(Unusable, match="bytes follow"):
        schema.read(bytes(MAX_RECORD_BYTES))


def test_damaged_data_is_read_or_refused():
    schema, sound, chance = (
        Schema.parse([json.dumps(RICH)]),
        framed(1, RICH, READING),
        random.Random(1),
    )
    for _ in range(5000):
        value = bytearray(sound)
        for _ in range(chance.randint(1, 4)):
            value[chance.randrange(5, len(value))] = chance.randrange(256)
        with contextlib.suppress(Unusable):
            assert schema.read(bytes(value)).keys() == READING.keys()


def test_only_the_registrys_word_refuses_a_schema(registry):
    registry.add(3, {}, schemaType="PROTOBUF")
    rejects = decode(client(registry.url), [frame(2), frame(3), frame(2**31)]).rejects
    assert [rejects[place].detail for place in range(3)] == [
        "schema 2 is not in the registry",
        "schema 3 is PROTOBUF, and only Avro is read",
        "schema 2147483648 is not in the registry",
    ]


@pytest.mark.parametrize(
    "fault",
    [(500, "{}"), (429, ""), (404, "<html>"), (404, '{"error_code": 404}'), (200, "?"), (302, "")],
)
def test_any_other_answer_is_waited_out(registry, fault):
    schemas, value = client(registry.url), framed(1, POINT, {"x": 3})
    registry.fault = fault
    with pytest.raises(UserError, match=f"status {fault[0]}"):
        decode(schemas, [value])
    asyncio.run(
        schemas.learn_patiently(
            Records.of([(None, value)]), lambda: setattr(registry, "fault", None)
        )
    )
    assert schemas.unframe(value) == {"x": 3}
    assert {path for path, _ in registry.requests} == {"/schemas/ids/1"}


def test_a_refused_login_stops_without_showing_the_password(registry):
    registry.fault = (401, "")
    in_url = client(registry.url.replace("//", "//ann:s3cret@"))
    for schemas in (in_url, client(registry.url, username="ann", password="s3cret")):
        with pytest.raises(UserError, match=r"check avro\.username") as refusal:
            asyncio.run(schemas.learn_patiently(Records.of([(None, frame(1))]), pytest.fail))
        assert "s3cret" not in str(refusal.value)
        assert registry.requests.pop()[1] == "Basic YW5uOnMzY3JldA=="


def test_the_registrys_certificate_is_checked(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    values = [framed(1, POINT, {"x": 3})]
    with StandInRegistry(tls) as registry:
        registry.add(1, POINT)
        with pytest.raises(UserError, match="untrusted certificate"):
            decode(client(registry.url), values)
        assert decode(client(registry.url, ca_file=tmp_path / "ca.pem"), values).columns.size == 1
