"""Every format through one worker. Confluent's own serializers write the records."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.message_factory import GetMessageClass

from stream_app.formats.typed.descriptors import describe
from stream_app.formats.typed.schema import Document
from tests.kafka.harness import LIVECURVE, eventually
from tests.schema_registry import StandInRegistry, frame, framed, record

ROWS = 200
MODEL = {"name": "m", "estimator": "regression", "x": "wind.speed", "y": "power", "time": "at"}
AT = {"type": "long", "logicalType": "timestamp-millis"}
AVRO = record("Reading", wind=record("Wind", speed="double"), power="double", at=AT)
PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Key { string turbine = 1; }
message Reading {
  message Wind { double speed = 1; }
  Wind wind = 1; double power = 2; google.protobuf.Timestamp at = 3;
}"""
DRAFT = {"$schema": "http://json-schema.org/draft-07/schema#"}
JSON_SCHEMA = DRAFT | {"type": "object", "properties": {"power": {"type": "number"}}}
FRAMINGS = {
    "prefix": confluent.prefix_schema_id_serializer,
    "header": confluent.header_schema_id_serializer,
}


def readings():
    start, speeds = datetime(2024, 3, 25, tzinfo=UTC), np.random.default_rng(1).uniform(3, 12, ROWS)
    return [
        {"wind": {"speed": speed}, "power": speed**3 * (row % 9), "at": start + timedelta(0, row)}
        for row, speed in enumerate(speeds.tolist())
    ]


def as_json(row, *_):
    return row | {"at": row["at"].isoformat()}


def serializers(url, framing):
    """By format, what writes a key and what writes a value."""
    client = confluent.SchemaRegistryClient({"url": url})
    conf = {
        "schema.id.serializer": FRAMINGS[framing],
        "subject.name.strategy": confluent.topic_subject_name_strategy,
    }
    messages = describe([Document("", PROTO)])[0].message_types_by_name
    Key, Reading = (GetMessageClass(messages[name]) for name in ("Key", "Reading"))
    write_key, write_value = (ProtobufSerializer(each, client, conf) for each in (Key, Reading))
    return {
        "avro": [AvroSerializer(client, json.dumps(s), conf=conf) for s in ("string", AVRO)],
        "protobuf": [
            lambda key, context: write_key(Key(turbine=key), context),
            lambda row, context: write_value(Reading(**row), context),
        ],
        "json-schema": [
            JSONSerializer(json.dumps(DRAFT | {"type": "string"}), client, conf=conf),
            JSONSerializer(json.dumps(JSON_SCHEMA), client, as_json, conf),
        ],
    }


def send_every_format(deployment, url, framings=FRAMINGS):
    """The same readings under a key for each format. Returns the keys."""
    topic, producer, keys = deployment.topics["observations"], deployment.producer(), ["json"]
    for row in readings():
        producer.produce(topic, json.dumps(as_json(row)), "json", 0)
    for framing in framings:
        for name, (write_key, write_value) in serializers(url, framing).items():
            keys.append(f"{name} by {framing}")
            subject = topic if name == "avro" else f"{topic}-{name}"  # each holds one format
            for row in readings():
                headers = [("trace", b"1")]
                key = write_key(keys[-1], SerializationContext(subject, MessageField.KEY, headers))
                value = write_value(row, SerializationContext(subject, MessageField.VALUE, headers))
                producer.produce(topic, value, key, 0, headers=headers)
    assert producer.flush(60) == 0
    return keys


def assert_curves_agree(deployment, keys):
    snapshots = deployment.wait_for_counts({("m", key): ROWS for key in keys})
    for key in keys:
        assert snapshots["m", key] | {"key": "json"} == snapshots["m", "json"], key


def check(deployment):
    command = [*LIVECURVE, "check", "--config", deployment.config, "--sample", "10000"]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_every_format_gives_jsons_curve_through_strays_and_an_outage(deploy):
    with StandInRegistry() as registry:
        registry.unknown = (403, '{"error_code": 403}')
        deployment = deploy([MODEL], partitions=1, avro={"url": registry.url})
        producer, stray = deployment.producer(), ("__value_schema_id", frame(9))
        producer.produce(deployment.topics["observations"], b"?", "stray", headers=[stray])
        producer.flush()
        keys = send_every_format(deployment, registry.url)
        worker = deployment.start_worker()
        assert_curves_agree(deployment, keys)

        registry.add(2, newer := AVRO | {"name": "Newer"})
        registry.fault = (503, "")
        deployment.produce([("later", framed(2, newer, row)) for row in readings()])
        eventually(
            lambda: worker.metric("livecurve_schema_registry_failures_total") >= 3, "retries"
        )
        assert worker.metric("livecurve_dead_letters_total") == 1
        assert ("m", "later") not in deployment.counts()

        registry.fault = None
        assert_curves_agree(deployment, [*keys, "later"])
        (letter,) = deployment.dead_letters()
        assert {stray, ("reason", b"unknown_schema")} <= set(letter.headers())
        assert worker.log.read_text().count("Records wait for it") == 1

        deployment.configure([MODEL, MODEL | {"name": "typo", "y": "powr"}])
        report = check(deployment)
        assert 'Model "m" takes 1,600 of 1,600 rows, under 8 keys (' in report
        assert "would make 1 dead letter (unknown_schema)" in report
        assert 'reads field "powr", but the records have "wind.speed", "power", "at"' in report


@pytest.mark.skipif("REGISTRY_URL" not in os.environ, reason="REGISTRY_URL names no real registry")
def test_the_same_through_a_real_registry(deploy):
    url = os.environ["REGISTRY_URL"]
    deployment = deploy([MODEL], partitions=1, registry={"url": url})
    deployment.produce([("stray", frame(2**31 - 1))])
    keys = send_every_format(deployment, url, ["prefix"])  # not every registry has GUIDs
    deployment.start_worker()
    assert_curves_agree(deployment, keys)
    (letter,) = deployment.dead_letters()
    assert ("reason", b"unknown_schema") in letter.headers()
