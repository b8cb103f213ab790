"""History in tiered storage, on a Kafka that gives a read of it only the fetch's own wait."""

import pytest

from stream_app.local_broker import LocalBroker
from tests.kafka.harness import Deployment, eventually
from tests.kafka.releases import TIERED

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
TIERING = {
    "remote.log.storage.system.enable": True,
    "remote.log.storage.manager.class.name": (
        "org.apache.kafka.server.log.remote.storage.LocalTieredStorage"
    ),
    "remote.log.metadata.manager.listener.name": "PLAINTEXT",
    "rlmm.config.remote.log.metadata.topic.replication.factor": 1,
    "rlmm.config.remote.log.metadata.topic.num.partitions": 1,
    "remote.log.manager.task.interval.ms": 500,
    "log.retention.check.interval.ms": 500,
}


def test_a_worker_reads_history_that_has_left_the_brokers_disk(request, tmp_path):
    if not request.config.getoption("--old-kafka"):
        pytest.skip("it fetches another Kafka and takes a minute; add --old-kafka")
    properties = TIERING | {"rsm.config.dir": tmp_path / "remote"}
    with (
        LocalBroker(tmp_path / "kafka", properties=properties, jars_lock=TIERED) as broker,
        Deployment(broker.address, tmp_path, [MODEL], partitions=0) as deployment,
    ):
        source = deployment.topics["observations"]
        small = {"local.retention.bytes": "1", "segment.bytes": str(1 << 20)}
        deployment.create_topic(source, 1, small | {"remote.storage.enable": "true"})
        deployment.produce([("k", {"x": 0.5, "filler": "-" * 500})] * 20_000)
        oldest = broker.data_dir / "log" / f"{source}-0" / f"{0:020}.log"
        eventually(lambda: not oldest.exists(), "the first segment to move")
        deployment.start_worker()
        deployment.wait_for_counts({("m", "k"): 20_000})
