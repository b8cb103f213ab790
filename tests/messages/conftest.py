import pytest

from tests.schema_registry import StandInRegistry, record


@pytest.fixture
def registry():
    """Its schema 1 is Avro, with the one double `x`."""
    with StandInRegistry() as server:
        server.add(1, record("Point", x="double"))
        yield server
