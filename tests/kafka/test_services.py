"""Clusters that offer less than Apache Kafka does."""

import asyncio
import json
import sys
from dataclasses import replace

import pytest

from stream_app.config import load_settings
from stream_app.errors import UserError
from stream_app.kafka import protocol
from stream_app.kafka.cluster import Cluster
from stream_app.kafka.plans import worker_plans
from stream_app.kafka.topics import configuration, ensure_topics

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
LESSER = (sys.executable, "-m", "tests.kafka.lesser_service")
METADATA, DELETE_RECORDS, EPOCH_ENDS, END_TRANSACTION, DESCRIBE_CONFIGS = 3, 21, 23, 26, 32


def on_cluster(deployment, action):
    async def run():
        async with Cluster.connect(load_settings(deployment.config).kafka) as cluster:
            return await action(cluster)

    return asyncio.run(run())


def test_a_worker_does_without_all_but_transactions_and_names_what_is_missing(deploy):
    deployment = deploy([MODEL])
    lacking = {METADATA: 5} | dict.fromkeys([DELETE_RECORDS, EPOCH_ENDS, DESCRIBE_CONFIGS], -1)
    worker = deployment.start_worker("a", LESSER, {"LACKING": json.dumps(lacking)})
    refused = deployment.start_worker("b", LESSER, {"LACKING": json.dumps({END_TRANSACTION: -1})})
    for total in (5, 10):
        deployment.produce([("k", {"x": 0.5})] * 5)
        deployment.wait_for_counts({("m", "k"): total})
    assert "has no transactions (EndTxn)" in refused.last_words()
    for missing in ("topic ids", "DeleteRecords", "OffsetForLeaderEpoch", "report cleanup.policy"):
        assert missing in worker.log.read_text()
    routed = on_cluster(deployment, lambda cluster: configuration(cluster, cluster.kafka.routed))
    assert routed["retention.ms"] == "604800000"


def test_every_version_of_metadata_gives_the_same_leaders(deploy, monkeypatch):
    deployment, found = deploy([MODEL]), []
    for version in protocol.TopicMetadataRequest._CLASSES:
        monkeypatch.setattr(protocol.TopicMetadataRequest, "_CLASSES", (version,))
        topics = on_cluster(deployment, lambda c: c.topics(c.kafka.observations, "absent"))
        found += topics.values()
    assert [topic.id == protocol.NO_ID for topic in found] == [True, True, False]
    assert found[0][1:] == found[1][1:] == found[2][1:] and len(found[0].leaders) == 4


def test_a_topic_is_made_without_the_settings_that_the_cluster_refuses(deploy, caplog):
    async def create(cluster):
        *_, changelog, catalog = worker_plans(cluster.kafka)
        refused = {"delete.retention.ms": "not allowed"}
        changelog = replace(changelog, advised=changelog.advised | refused)
        catalog = replace(catalog, required=catalog.required | {"retention.ms": "not allowed"})
        await ensure_topics(cluster, [changelog, catalog])
        return [await configuration(cluster, plan.name) for plan in (changelog, catalog)]

    deployment = deploy([MODEL])
    changelog, catalog = on_cluster(deployment, create)
    assert (changelog["delete.retention.ms"], changelog["segment.ms"]) == ("86400000", "3600000")
    assert changelog["cleanup.policy"] == catalog["cleanup.policy"] == "compact"
    assert "does not allow delete.retention.ms=not allowed" in caplog.text
    deployment.start_worker()
    deployment.produce([("k", {"x": 0.5})])
    deployment.wait_for_counts({("m", "k"): 1})


def test_a_changelog_that_drops_deletions_at_once_is_refused(deploy):
    deployment = deploy([MODEL])
    settings = {"cleanup.policy": "compact", "delete.retention.ms": "1000"}
    deployment.create_topic(f"{deployment.id}-state-changelog", 4, settings)
    with pytest.raises(UserError, match=r"delete\.retention\.ms=1000, but needs at least 3600000"):
        on_cluster(deployment, lambda c: ensure_topics(c, worker_plans(c.kafka)))
