"""Finding a record's schema: its framing, and each answer that a registry may give."""

import asyncio
import json
import ssl
import sys

import pytest
import trustme
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from stream_app.config import load_settings
from stream_app.errors import UserError
from stream_app.formats.records import Records
from stream_app.kafka import batches, schema_registry
from tests.schema_registry import (
    StandInRegistry,
    client,
    decode,
    frame,
    framed,
    guid_of,
    record,
    texts_of,
)

POINT = record("Point", x="double")
THREE = framed(1, POINT, {"x": 3})
FORBIDDEN = (403, '{"error_code": 403, "message": "Forbidden (missing required ACLs)"}')


@pytest.fixture(autouse=True)
def no_pause_for_replicas(monkeypatch):
    monkeypatch.setattr(schema_registry, "_REPLICA_SECONDS", 0)


def fetched(*triples, codec=0):
    """Records from (key, value, headers), by way of Kafka's batch format."""
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, 0, 0, 1 << 30)
    for offset, (key, value, headers) in enumerate(triples):
        builder.append(offset, 0, key, value, list(headers.items()))
    return Records.joined(
        [piece.records for piece in batches.unpack(bytes(builder.build()), 0, ())]
    )


def by_guid(number):
    return b"\1" + guid_of(number).bytes


def test_only_framed_records_name_a_schema(registry):
    values = [None, b"", b"\0\0", b'{"x": 1}', frame(258), frame(2**32 - 1) + b"a"]
    wanted = client(registry.url).encodings.wanted
    assert wanted(Records.of([(bytes(9), v) for v in values])).keys() == {258, 2**32 - 1}
    assert wanted(Records.of([])) == {}


def test_a_schemas_id_may_be_in_a_header(registry):
    registry.add(2, "string")
    both = {"trace": b"1", "__key_schema_id": by_guid(2), "__value_schema_id": by_guid(1)}
    records = fetched(
        (b"a", b'{"x": 1}', {"__value_schema_ix": b"?", "none": None}),
        (b"\2b", bytes(8), both),  # a datum that starts as a prefix does
        (b"c", THREE[5:], {"__value_schema_id": frame(1)}),
        (b"d", THREE, {"__value_schema_id": None}),
        (b"e", None, {"__value_schema_id": by_guid(1)}),
        (b"f", THREE[5:], {"__value_schema_id": b"\2?"}),
        (b"g", THREE[5:], {"__value_schema_id": by_guid(7)}),
    )
    columns, rejects, _ = decode(client(registry.url), records, record_key=True)
    assert columns.numbers["x"].tolist() == [1, 0, 3, 3]
    assert texts_of(columns.record_keys) == list("abcd")
    reasons = [rejects[place].reason for place in (4, 5, 6)]
    assert reasons == ["tombstone", "unknown_schema", "unknown_schema"]
    assert dict(records.part(1, 3).headers(0)) | {"trace": b"1"} == both
    assert records.headers(0) == []


def test_a_record_longer_than_a_piece_keeps_its_header(registry):
    registry.add(2, schema := record("R", x="double", blob="bytes"))
    value = framed(2, schema, {"x": 5, "blob": bytes(batches.PIECE_BYTES)})[5:]
    plain = (None, b'{"x": 1}', {})
    records = fetched(plain, (None, value, {"__value_schema_id": by_guid(2)}), plain, codec=3)
    assert decode(client(registry.url), records).columns.numbers["x"].tolist() == [1, 5, 1]


def test_without_a_registry_only_json_is_read():
    named = {"__value_schema_id": by_guid(1)}
    records = fetched((None, b'{"x": 1}', named), (None, THREE[5:], named), (None, THREE, {}))
    columns, rejects, _ = decode(client(None), records)
    assert columns.numbers["x"].tolist() == [1]
    assert [fault.reason for fault in rejects.values()] == ["no_schema_registry"] * 2


def test_only_the_registrys_word_refuses_a_schema(registry):
    registry.add(3, "<a/>", schemaType="XSD")
    rejects = decode(client(registry.url), [frame(2), frame(3), frame(2**31)]).rejects
    assert [rejects[place].detail for place in range(3)] == [
        "schema 2 is not in the registry",
        "schema 3 is XSD, and not AVRO or PROTOBUF or JSON",
        "schema 2147483648 is not in the registry",
    ]


def test_an_id_that_was_unknown_is_asked_for_again(registry, monkeypatch):
    monkeypatch.setattr(schema_registry, "_ABSENCE_SECONDS", 0)
    schemas, value = client(registry.url), framed(2, POINT, {"x": 3})
    assert decode(schemas, [value]).rejects
    registry.add(2, POINT)
    assert not decode(schemas, [value]).rejects


def test_only_schemas_that_have_long_been_unused_are_forgotten(registry, monkeypatch):
    monkeypatch.setattr(schema_registry, "_CACHED_SCHEMAS", 1)
    monkeypatch.setattr(schema_registry, "_RECENT_BATCHES", 3)
    schemas, known = client(registry.url), []
    for value in [frame(9), *[THREE] * 5]:
        decode(schemas, [value])
        known.append(9 in schemas.encodings.schemas)
    assert known == [True] * 5 + [False] and 1 in schemas.encodings.schemas


@pytest.mark.parametrize(
    "fault",
    [(500, "{}"), (429, ""), (404, "<html>"), (404, '{"error_code": 404}'), (200, "?"), (302, "")],
)
def test_any_other_answer_is_waited_out(registry, fault):
    schemas = client(registry.url)
    registry.fault = fault
    with pytest.raises(UserError, match=f"status {fault[0]}"):
        decode(schemas, [THREE])
    mend = lambda: setattr(registry, "fault", None)  # noqa: E731
    asyncio.run(schemas.learn_patiently(Records.of([(None, THREE)]), mend))
    assert schemas.encodings.schemas[1].whole(THREE[5:], b"") == {"x": 3}
    assert {path for path, _ in registry.requests} == {"/schemas/ids/1"}


@pytest.mark.parametrize("witness", ["subject", "neighbour", "setting"])
def test_a_stray_id_that_is_forbidden_is_a_dead_letter(registry, witness):
    registry.unknown = FORBIDDEN
    if witness == "subject":
        registry.register("observations-value", {"schema": json.dumps(POINT)})
    schemas = client(registry.url, forbidden_is_unknown=witness == "setting")
    rejects = decode(schemas, [frame(9), *[THREE] * (witness == "neighbour")]).rejects
    assert [(place, fault.reason) for place, fault in rejects.items()] == [(0, "unknown_schema")]
    assert "hidden from this login" in rejects[0].detail


def test_a_login_that_has_lost_its_rights_makes_no_dead_letters(registry):
    registry.add(2, POINT)
    schemas = client(registry.url)
    decode(schemas, [THREE])
    registry.fault = FORBIDDEN
    with pytest.raises(UserError, match=r'subject "observations-value".*forbidden_is_unknown'):
        decode(schemas, [framed(2, POINT, {"x": 3})])


def test_a_forbidden_reference_stops_the_worker(registry):
    registry.unknown = FORBIDDEN
    registry.add(2, ["Point"], references=[{"name": "Point", "subject": "point", "version": 1}])
    with pytest.raises(UserError, match='the subject "point"'):
        decode(client(registry.url), [THREE, frame(2)])


def test_a_missing_extra_stops_the_worker(registry, monkeypatch):
    monkeypatch.delitem(sys.modules, "stream_app.formats.typed.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(UserError, match=r"its \[avro\] extra"):
        decode(client(registry.url), [THREE])


def test_the_registrys_settings_may_be_called_avro(tmp_path, monkeypatch):
    (path := tmp_path / "models.toml").write_text('[avro]\nurl = "http://a"\nusername = "ann"')
    monkeypatch.setenv("LIVECURVE_AVRO_PASSWORD", "s3cret")
    monkeypatch.setenv("LIVECURVE_REGISTRY_USERNAME", "bob")
    found = load_settings(path).registry
    assert (found.url, found.username) == ("http://a", "bob")
    assert found.password.get_secret_value() == "s3cret"


def test_a_refused_login_stops_without_showing_the_password(registry):
    registry.fault = (401, "")
    in_url = client(registry.url.replace("//", "//ann:s3cret@"))
    for schemas in (in_url, client(registry.url, username="ann", password="s3cret")):
        with pytest.raises(UserError, match=r"check registry\.username") as refusal:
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
