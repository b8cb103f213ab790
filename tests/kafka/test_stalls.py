"""A worker that can read nothing shows what waits, and why."""

import asyncio

from aiokafka import TopicPartition
from aiokafka.protocol.fetch import FetchRequest

from stream_app.config import load_settings
from stream_app.kafka.cluster import Cluster
from tests.kafka.harness import eventually
from tests.kafka.quotas import set_quota
from tests.schema_registry import StandInRegistry, framed, record

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
ROW = ("k", {"x": 0.5})


def shows(worker, cause, lag):
    def found():
        stalled = worker.metric("livecurve_stalled_seconds", cause=cause)
        return worker.metric("livecurve_consumer_lag_records"), stalled > 0

    eventually(lambda: found() == (lag, lag > 0), found)


def test_lag_counts_behind_an_open_transaction_and_in_a_registry_outage(deploy):
    with StandInRegistry() as registry:
        deployment = deploy([MODEL], partitions=1, registry={"url": registry.url})
        worker = deployment.start_worker()
        upstream = deployment.producer(**{"transactional.id": f"upstream-of-{deployment.id}"})
        upstream.init_transactions()
        upstream.begin_transaction()
        upstream.produce(deployment.topics["observations"], b'{"x": 0.5}', b"k")
        upstream.flush()
        deployment.produce([ROW] * 99)
        shows(worker, "open_transaction", 100)
        eventually(lambda: "is open from offset 0" in worker.log.read_text(), worker.log.read_text)
        upstream.commit_transaction()
        shows(worker, "open_transaction", 0)

        registry.add(1, schema := record("Reading", x="double"))
        registry.fault = (503, "")
        for waiting in range(50, 200, 50):
            deployment.produce([("k", framed(1, schema, ROW[1]))] * 50)
            shows(worker, "schema_registry", waiting)
        registry.fault = None
        deployment.wait_for_counts({("m", "k"): 250})
        shows(worker, "schema_registry", 0)


def test_a_worker_that_a_quota_holds_back_stays_ready(deploy):
    deployment = deploy([MODEL], partitions=1)
    worker = deployment.start_worker().wait_until_ready()
    set_quota(deployment.broker, deployment.id, consumer_byte_rate=10_000)
    deployment.produce([("k", {"x": 0.5, "filler": "-" * 1000})] * 300, **{"batch.size": 200_000})
    probes = []

    def held_for_longer_than_readiness_allows():
        probes.append(worker.get("/readyz")[0])
        return worker.metric("livecurve_stalled_seconds", cause="quota") > 6

    eventually(held_for_longer_than_readiness_allows, worker.log.read_text)
    assert set(probes) == {200}
    assert worker.metric("livecurve_consumer_lag_records") > 0


def test_a_quota_that_is_raised_again_frees_the_worker(deploy):
    deployment = deploy([MODEL], partitions=1)
    worker = deployment.start_worker().wait_until_ready()
    set_quota(deployment.broker, deployment.id, consumer_byte_rate=1000)  # a mute of 13 minutes
    deployment.produce([("k", {"x": 0.5, "filler": "-" * 800_000})])
    eventually(lambda: worker.metric("livecurve_stalled_seconds", cause="quota"), "the quota")
    set_quota(deployment.broker, deployment.id, consumer_byte_rate=10_000_000)
    deployment.wait_for_counts({("m", "k"): 1})


def test_a_backlog_is_read_while_another_client_uses_part_of_the_quota(deploy):
    deployment = deploy([MODEL], partitions=2)
    rows = [("k", {"x": 0.5, "filler": "-" * 1000}, number % 2) for number in range(3000)]
    deployment.produce(rows, **{"batch.size": 20_000})
    set_quota(deployment.broker, deployment.id, consumer_byte_rate=100_000)
    source = deployment.topics["observations"]

    async def read_beside_a_rival():
        async with Cluster.connect(load_settings(deployment.config).kafka) as cluster:
            # The rival has the same client id, and uses a little of the quota.
            rival = FetchRequest(0, 0, 20_000, 0, [(source, [(0, 0, 20_000)])])
            for _ in range(6):
                await cluster.nodes.ask_any(rival)
                await cluster.nodes.ask_any(rival)
                if await cluster.fetch_lazily({TopicPartition(source, n): 0 for n in (0, 1)}):
                    return True

    assert asyncio.run(read_beside_a_rival())
