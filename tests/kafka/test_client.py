import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from stream_app.client import Client, UserError
from stream_app.wire.snapshot import Snapshot, encode_snapshot
from tests.kafka.harness import Subscriber, eventually


def observations(deployment):
    return Subscriber(deployment.broker, deployment.topics["observations"]).read_all()


def snapshot(model, key, n):
    curve = {"points": [1.0], "estimate": [None], "lower": [None], "upper": [None], "bandwidth": []}
    labels = {"estimator": "density", "method": "auto", "inputs": ["x"], "cmse_basis": "estimated"}
    unknown = {"time": None, "mse": None, "cmse": None}
    return Snapshot(version=1, model=model, key=key, n=n, **curve, **labels, **unknown)


def test_keys_keep_their_order_on_the_partitions_that_java_chooses(deploy):
    deployment = deploy(None, partitions=7)
    keys = [f"kü{number}" for number in range(50)]
    with Client(config=deployment.config) as client:
        for row in range(20_000):
            client.send(keys[row % 50], {"x": row})
    deployment.produce([(key, {"x": 20_000}) for key in keys], partitioner="murmur2_random")
    found = {key: [] for key in keys}
    for record in observations(deployment):
        found[record.key().decode()].append((record.partition(), json.loads(record.value())["x"]))
    for first, key in enumerate(keys):
        partitions, rows = zip(*found[key], strict=True)
        assert len(set(partitions)) == 1
        assert list(rows) == [*range(first, 20_000, 50), 20_000]


def test_columns_are_split_into_records_that_a_default_topic_takes(deploy):
    deployment = deploy(None)
    x = np.random.default_rng(0).normal(size=100_000)
    frame = pd.DataFrame({"x": [1.5, np.nan], "at": pd.to_datetime(["2024-01-01", "2024-01-02"])})
    with Client(config=deployment.config) as client:
        client.send_columns("many", {"x": x, "site": "north"})
        client.send_columns("frame", frame)
        client.send("one", {"x": np.float32(0.5), "at": datetime(2024, 1, 1, tzinfo=UTC)})
        with pytest.raises(ValueError, match="one length"):
            client.send_columns("ragged", {"x": [1, 2], "y": [1]})
    found = {}
    for record in observations(deployment):
        found.setdefault(record.key().decode(), []).append(json.loads(record.value()))
    assert [value for record in found["many"] for value in record["x"]] == x.tolist()
    assert {record["site"] for record in found["many"]} == {"north"}
    assert found["frame"] == [
        {"x": [1.5, None], "at": ["2024-01-01T00:00:00", "2024-01-02T00:00:00"]}
    ]
    assert found["one"] == [{"x": 0.5, "at": "2024-01-01T00:00:00Z"}]


def test_a_refused_record_is_an_error(deploy):
    deployment = deploy(None, partitions=0)
    deployment.create_topic(deployment.topics["observations"], 1, {"max.message.bytes": "1000"})
    with (
        pytest.raises(UserError, match="did not take records"),
        Client(config=deployment.config) as client,
    ):
        client.send_columns("a", {"x": np.random.default_rng(0).normal(size=1000)})


def test_a_subscription_gives_the_present_then_committed_changes(deploy):
    deployment = deploy(None)
    topic = deployment.topics["estimates"]
    producer = deployment.producer(**{"transactional.id": deployment.id})

    def publish(end, *curves):
        producer.begin_transaction()
        for model, key, n in curves:
            producer.produce(
                topic, n and encode_snapshot(snapshot(model, key, n)), f"{model}/{key}"
            )
        producer.flush()
        end()

    with Client(config=deployment.config) as client:
        subscription = client.subscribe(model="m")
        assert subscription.poll(0) == {}
        deployment.create_topic(topic, 1)
        producer.init_transactions()
        publish(producer.commit_transaction, ("m", "a/b", 1), ("m", "a/b", 2), ("other", "c", 3))
        assert eventually(subscription.poll, "a snapshot") == {
            ("m", "a/b"): snapshot("m", "a/b", 2)
        }
        assert [(s.model, s.n) for s in client.latest()] == [("m", 2), ("other", 3)]
        assert [s.n for s in client.latest(key="c")] == [3]

        publish(producer.abort_transaction, ("m", "aborted", 9))
        publish(producer.commit_transaction, ("m", "a/b", None))
        assert eventually(subscription.poll, "a deletion") == {("m", "a/b"): None}
        assert client.latest("m") == []
