"""Fixtures that every test may use: a real Kafka broker, and the public data sets."""

import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a real Kafka. A test that cannot have one fails; it is never skipped."""
    if address := os.environ.get("LIVECURVE_TEST_BROKER"):
        yield address
    elif docker_answers():
        from testcontainers.community.kafka import KafkaContainer

        container = (
            KafkaContainer()
            .with_kraft()
            .with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
            .with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
            .with_env("KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS", "1")
            .with_env("KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS", "1000")
            .with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
        )
        with container:
            yield container.get_bootstrap_server()
    else:
        from stream_app.local_broker import LocalBroker

        local = LocalBroker(tmp_path_factory.mktemp("kafka")).start()
        yield local.address
        local.kill()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which lies beside the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the public data sets are not in {SHARED_DATA}")
    return SHARED_DATA
