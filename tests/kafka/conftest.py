from contextlib import ExitStack

import pytest

from tests.kafka.harness import Deployment
from tests.kafka.secure_broker import secure_broker


@pytest.fixture
def deploy(broker, tmp_path):
    """Makes a Deployment from its models, and ends its workers after the test."""
    with ExitStack() as stack:
        yield lambda models, **settings: stack.enter_context(
            Deployment(broker, tmp_path, models, **settings)
        )


@pytest.fixture(scope="session")
def secure(tmp_path_factory):
    with secure_broker(tmp_path_factory.mktemp("secure")) as broker:
        yield broker
