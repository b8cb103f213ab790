"""Faults that need a second broker, or a hand on the broker's disk."""

import os
import re
import signal

import pytest
from confluent_kafka.admin import NewTopic

from stream_app.config import load_settings
from stream_app.kafka.topics import worker_plans
from stream_app.local_broker import LocalBroker, free_port
from tests.kafka.harness import Deployment

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
ONE_CLUSTER = ["--cluster-id", "abcdefabcdefabcdefabcA"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    broker = LocalBroker(tmp_path_factory.mktemp("first"), format_arguments=ONE_CLUSTER).start()
    yield broker
    broker.kill()


@pytest.fixture
def second(first, tmp_path):
    [voters] = re.findall("voters=(.*)", (first.data_dir / "server.properties").read_text())
    port = free_port()
    listeners = dict.fromkeys(
        ["listeners", "advertised.listeners"], f"PLAINTEXT://127.0.0.1:{port}"
    )
    role = {"process.roles": "broker", "node.id": 2, "controller.quorum.voters": voters}
    broker = LocalBroker(
        tmp_path / "second", port, properties=role | listeners, format_arguments=ONE_CLUSTER
    )
    yield broker
    broker.kill()


def test_a_corrupt_batch_is_named(first, tmp_path):
    with Deployment(first.address, tmp_path, [MODEL], partitions=1) as deployment:
        deployment.produce([("k", {"x": 0.12345})])
        [segment] = first.data_dir.glob(f"log/{deployment.topics['observations']}-0/*.log")
        segment.write_bytes(segment.read_bytes().replace(b"12345", b"92345"))
        words = deployment.start_worker().last_words()
        assert "is corrupt in partition 0" in words and "offset 0" in words


def test_sigterm_ends_a_worker_in_time_while_kafka_is_frozen(first, tmp_path):
    with Deployment(first.address, tmp_path, [MODEL]) as deployment:
        worker = deployment.start_worker().wait_until_ready()
        os.kill(first.pid, signal.SIGSTOP)
        try:
            worker.stop(patience=30)
        finally:
            os.kill(first.pid, signal.SIGCONT)
        assert worker.wait() == 0, worker.log.read_text()
        assert "Leaving without a last checkpoint" in worker.log.read_text()


def test_work_goes_on_when_the_leader_of_half_the_partitions_dies(first, second, tmp_path):
    def send():
        deployment.produce([(key, {"x": 0.5}) for key in "abcdefgh"] * 100)

    # The coordinators' topics have one replica, so they are made while there is one broker.
    with Deployment(first.address, tmp_path, [MODEL]) as deployment:
        deployment.start_worker().wait_until_ready()
    second.start()
    with Deployment(first.address, tmp_path, [MODEL], partitions=0) as deployment:
        for plan in worker_plans(load_settings(deployment.config).kafka):
            replicas = [[1, 2] if number % 2 else [2, 1] for number in range(plan.partitions)]
            topic = NewTopic(
                plan.name, plan.partitions, replica_assignment=replicas, config=plan.required
            )
            deployment.admin.create_topics([topic])[plan.name].result()
        worker = deployment.start_worker().wait_until_ready()
        send()
        second.kill()
        send()
        deployment.wait_for_counts({("m", key): 200 for key in "abcdefgh"})
        worker.wait_until_ready()
