import pytest

from tests.kafka.served.fleet import Fleet


@pytest.fixture(scope="package")
def fleet(broker, tmp_path_factory):
    with Fleet(broker, tmp_path_factory.mktemp("fleet")) as started:
        started.start()
        yield started
        for worker in started.workers:
            assert "Traceback" not in worker.log.read_text(), worker.log.read_text()
