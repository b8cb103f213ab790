import json
import struct

import pytest

from stream_app.config import load_settings
from stream_app.formats.records import Records
from stream_app.kafka.schema_registry import SchemaRegistry
from tests.schema_registry import client, decode, frame, framed, record, texts_of


def keys_of(schemas, keys):
    """Each key's text, or its dead letter."""
    records = Records.of([(key, b'{"x": 1}') for key in keys])
    columns, rejects, _ = decode(schemas, records, record_key=True)
    texts = iter(texts_of(columns.record_keys))
    assert len(set(columns.record_keys.names)) == len(columns.record_keys.names)
    return [rejects.get(place) or next(texts) for place in range(len(keys))]


def test_a_key_with_a_schema_is_its_value_without_the_id(registry):
    one, two = record("K", id="long"), record("K", site="string", id="int")
    for number, schema in enumerate(["string", ["null", "string"], "long", one, two], 2):
        registry.add(number, schema)
    registry.add(7, '{"type": "string"}', schemaType="JSON")
    cases = {
        framed(2, "string", "T07"): "T07",
        framed(3, ["null", "string"], "T07"): "T07",
        frame(7) + b'"T07"': "T07",
        b"T07": "T07",
        framed(3, ["null", "string"], None): "",
        None: "",
        framed(4, "long", -(2**63)): str(-(2**63)),
        framed(5, one, {"id": 7}): "7",
        framed(6, two, {"site": "a/b", "id": 7}): "a\\/b/7",
    }
    assert keys_of(client(registry.url), list(cases)) == list(cases.values())


def test_a_key_that_its_schema_cannot_make_text_is_a_dead_letter(registry):
    registry.add(2, nested := record("K", inner=record("I", a="int")))
    registry.add(3, "string")
    keys = [framed(2, nested, {"inner": {"a": 1}}), frame(3) + b"\x08a"]
    keys += [framed(3, "string", "k" * size) for size in (513, 10_000)]
    faults = keys_of(client(registry.url), keys)
    assert [f.reason for f in faults] == ["wrong_type", "invalid_avro", *["key_too_long"] * 2]
    assert all(fault.detail.startswith("the record's key: ") for fault in faults)


INTEGERS = [struct.pack(">i", n) for n in (7, -1, 0x01020304)]
INTEGERS += [struct.pack(">q", n) for n in (0, 7, 200, 2**40 + 1, -(2**63))]


def test_integer_keys_are_read_by_a_setting(registry):
    *found, odd = keys_of(client(registry.url, "integer"), [*INTEGERS, b"1234", None, b"T07"])
    numbers = [7, -1, 0x01020304, 0, 7, 200, 2**40 + 1, -(2**63), 0x31323334]
    assert found == [*map(str, numbers), ""] and odd.reason == "wrong_type"
    assert not registry.requests


@pytest.mark.parametrize("has_registry", [False, True])
def test_without_the_setting_they_are_refused_with_its_name(registry, has_registry):
    for fault in keys_of(client(registry.url if has_registry else None), INTEGERS):
        assert 'kafka.key_format = "integer"' in fault.detail


def test_a_key_that_could_be_either_is_read_by_its_schema_with_one_warning(registry, caplog):
    registry.add(2, "string")
    schemas = client(registry.url)
    assert keys_of(schemas, [framed(2, "string", "T07")]) == ["T07"] and not caplog.records
    for _ in range(2):
        assert keys_of(schemas, [framed(2, "string", "T7")]) == ["T7"]
    assert caplog.text.count("kafka.key_format") == 1


def test_as_text_any_utf8_key_stays_as_it_is(registry):
    keys = [framed(1, "string", "T07"), bytes(4), b'{"schema": null, "payload": 7}']
    assert keys_of(client(registry.url, "text"), keys) == [key.decode() for key in keys]


def test_text_is_text_whatever_its_neighbours_are():
    keys = [b"a\tb\n", "zürich".encode(), b'{"id":7}', json.dumps({"payload": 1}).encode(), b"a\1"]
    texts = [key.decode() for key in keys]
    assert keys_of(client(None), keys) == texts
    assert [keys_of(client(None), [key])[0] for key in keys] == texts


def test_keys_that_no_model_reads_are_not_looked_up(registry):
    model = {"name": "m", "estimator": "density", "x": "x", "key": "site"}
    schemas = SchemaRegistry(load_settings(registry={"url": registry.url}, model=[model]))
    records = Records.of([(struct.pack(">q", 2**40), b'{"x": 1}')])
    assert not decode(schemas, records).rejects and not registry.requests
    assert decode(schemas, records, record_key=True).rejects[0].reason == "unknown_schema"
