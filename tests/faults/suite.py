"""Run faults against a live deployment, then judge it."""

import time
from contextlib import contextmanager

from stream_app.config import model_settings
from stream_app.engine import check_models
from stream_app.engine.warm_up import warm_up
from tests.faults import load as traffic
from tests.faults.brokers import create_topic
from tests.faults.crew import Crew
from tests.faults.faults import SESSION_SECONDS, Faults
from tests.faults.judge import judge_twice
from tests.kafka.harness import Deployment

SHARDS = 6
EAGER_CHANGELOG = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(8 << 20),
    "segment.ms": "2000",
    "min.cleanable.dirty.ratio": "0.01",
}


@contextmanager
def deploy(cluster, folder, models=traffic.MODELS, session_seconds=SESSION_SECONDS):
    warm_up(check_models([model_settings(**model) for model in models]))  # once for all workers
    kafka = {"shards": SHARDS, "session_seconds": session_seconds}
    sections = {"kafka": kafka, "snapshots": {"every_seconds": 1}}
    folder.mkdir(exist_ok=True)
    with Deployment(cluster.address, folder, models, partitions=0, **sections) as deployment:
        create_topic(deployment.admin, deployment.topics["observations"], SHARDS)
        yield deployment


def run(
    cluster, folder, faults, *, seed, observations=0, rate=10_000, workers=3, bug="", tell=None
):
    """`faults` are names, in order."""
    with deploy(cluster, folder) as deployment:
        create_topic(deployment.admin, f"{deployment.id}-state-changelog", SHARDS, EAGER_CHANGELOG)
        load, crew = traffic.Load(deployment, seed, rate), Crew(deployment, bug)
        havoc = Faults(cluster, deployment, crew, load, seed)
        crew.start(*"abcdef"[:workers])
        crew.wait_until_ready()
        load.start()
        time.sleep(2)
        try:
            for name in faults:
                havoc.inject(name)
                deployment.snapshots()
                if tell:
                    tell(name)
        finally:
            load.finish(observations)
        return judge_twice(deployment, crew)
