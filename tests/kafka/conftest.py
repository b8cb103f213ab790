from contextlib import ExitStack

import pytest

from tests.kafka.harness import Deployment


@pytest.fixture
def deploy(broker, tmp_path):
    """Makes a Deployment from its models, and ends its workers after the test."""
    with ExitStack() as stack:
        yield lambda models, **settings: stack.enter_context(
            Deployment(broker, tmp_path, models, **settings)
        )
