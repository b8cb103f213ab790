"""Faults that need a second broker, or a hand on the broker's disk."""

import asyncio
import os
import signal

import pytest
import uvloop
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest

from stream_app.config import load_settings
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.plans import worker_plans
from stream_app.kafka.topics import check_topics
from stream_app.local_broker import LocalCluster
from tests.faults.relay import SlowRelay
from tests.kafka.harness import Deployment, eventually

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two brokers, and the link over which the second hears from the controller."""
    cluster = LocalCluster(tmp_path_factory.mktemp("pair"), 2)
    first, second = cluster.brokers.values()
    with SlowRelay(cluster.quorum.controller_ports[1]) as link:
        second.properties["controller.quorum.voters"] = f"1@127.0.0.1:{link.port}"
        try:
            # The coordinators' topics have one replica, so they are made while there is one broker.
            with Deployment(first.start().address, first.data_dir, [MODEL]) as deployment:
                deployment.start_worker().wait_until_ready()
            yield first, second, link
        finally:
            cluster.kill()


@pytest.fixture
def first(pair):
    return pair[0]


@pytest.fixture
def second(pair):
    return pair[1] if pair[1].running else pair[1].start()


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


def test_a_first_start_waits_for_metadata_to_spread(pair, second, tmp_path):
    first, _, link = pair
    with Deployment(first.address, tmp_path, [MODEL], partitions=0) as deployment:
        link.seconds = 1
        try:
            worker = deployment.start_worker().wait_until_ready()
        finally:
            link.seconds = 0
        deployment.produce([("k", {"x": 0.5})])
        deployment.wait_for_counts({("m", "k"): 1})
        assert worker.running


def test_work_goes_on_when_the_leader_of_half_the_partitions_dies(first, second, tmp_path):
    def send():
        deployment.produce([(key, {"x": 0.5}) for key in "abcdefgh"] * 100)

    with Deployment(first.address, tmp_path, [MODEL], partitions=0) as deployment:
        for plan in worker_plans(load_settings(deployment.config).kafka):
            replicas = [[1, 2] if number % 2 else [2, 1] for number in range(plan.partitions)]
            deployment.create_topic(
                plan.name, plan.partitions, plan.required | plan.advised, replicas
            )
        worker = deployment.start_worker().wait_until_ready()
        send()
        second.kill()
        newcomer = deployment.start_worker("b")  # while the dead broker still leads
        send()
        deployment.wait_for_counts({("m", key): 200 for key in "abcdefgh"})
        worker.wait_until_ready()
        newcomer.wait_until_ready()


def test_a_connection_that_has_just_broken_fails_as_kafkas_own(first):
    async def send_after_a_reset():
        host, _, port = first.address.rpartition(":")
        link = await create_conn(host, int(port))
        link._writer.transport.abort()
        await asyncio.sleep(0)  # the socket is closed, and its reader has not yet heard
        with pytest.raises(KafkaConnectionError):
            link.send(MetadataRequest([]))

    uvloop.run(send_after_a_reset())


def test_a_partition_that_cannot_be_read_is_named(first, second, tmp_path):
    with Deployment(first.address, tmp_path, [MODEL], partitions=0) as deployment:
        source = deployment.topics["observations"]
        deployment.create_topic(source, 1, replicas=[[2]])
        worker = deployment.start_worker().wait_until_ready()
        second.stop()
        line = f'Partition 0 of "{source}" has stood at offset 0'
        eventually(lambda: line in worker.log.read_text(), worker.log.read_text)
        assert "it has no leader" in worker.log.read_text()
        assert worker.metric("livecurve_stalled_seconds", cause="broker_error") > 0


def test_a_broker_that_is_down_still_gets_its_replica(pair, tmp_path):
    if not pair[1].log.exists():
        pair[1].start()  # the controller must have heard of it
    pair[1].kill()
    with Deployment(pair[0].address, tmp_path, [MODEL], partitions=0) as deployment:
        kafka, admin = load_settings(deployment.config).kafka, deployment.admin
        eventually(lambda: len(admin.list_topics().brokers) == 1, "the broker to be missed")
        deployment.create_topic(kafka.routed, kafka.shards, {"retention.ms": "-1"})
        deployment.start_worker().wait_until_ready()
        partitions = admin.list_topics().topics[kafka.changelog].partitions.values()
        assert [sorted(partition.replicas) for partition in partitions] == [[1, 2]] * kafka.shards

        async def doubts():
            async with Cluster.connect(kafka) as cluster:
                plans = worker_plans(kafka)
                found = await cluster.topics(*(plan.name for plan in plans))
                return await check_topics(cluster, plans, found)

        [doubt] = asyncio.run(doubts())
        assert f'"{kafka.routed}" holds state with replication factor 1, in a cluster of 2' in doubt
        assert doubt in deployment.workers[0].log.read_text()
