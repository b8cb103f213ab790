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


def pytest_addoption(parser):
    parser.addoption("--old-kafka", action="store_true", help="test on old releases of Kafka")


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """The address of a real Kafka. A test that cannot have one fails; it is never skipped."""
    from stream_app.local_broker import LocalBroker, free_port
    from tests.kafka.releases import OLDEST, container

    oldest = request.config.getoption("--old-kafka")
    if not oldest and (address := os.environ.get("LIVECURVE_TEST_BROKER")):
        yield address
    elif not oldest and docker_answers():
        with container(port := free_port()):
            yield f"127.0.0.1:{port}"
    else:
        lock = OLDEST if oldest else None
        local = LocalBroker(tmp_path_factory.mktemp("kafka"), jars_lock=lock).start()
        yield local.address
        local.kill()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which lies beside the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip(f"the public data sets are not in {SHARED_DATA}")
    return SHARED_DATA
