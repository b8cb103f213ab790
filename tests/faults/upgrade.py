"""An upgrade from the last release in mid-stream, in each way that an operator might make it."""

import os
import shutil
import signal
import time
from collections import Counter

from stream_app.wire import stored
from tests.faults import load as traffic
from tests.faults import release
from tests.faults.crew import Crew
from tests.faults.judge import judge_twice, wait_until_counted
from tests.faults.suite import deploy
from tests.kafka.harness import PATIENCE, Subscriber, eventually

WAYS = ("killed", "killed-wiped", "stopped", "stopped-wiped", "side-by-side")
NAMES = "ab"
RATE = 10_000
RUNNING_SECONDS = 6
ATTEMPTS = 5


def run(cluster, folder, way, seed):
    # The changelog has the worker's own settings, and so is not compacted while this runs.
    with deploy(cluster, folder) as deployment:
        load, crew = traffic.Load(deployment, seed, RATE), Crew(deployment)
        old = _start_old(deployment)
        load.start()
        try:
            if way == "side-by-side":
                seen = _replace_as_they_stop(deployment, old, crew)
            else:
                seen = _replace_at_once(deployment, old, crew, way)
            crew.wait_until_ready()
            time.sleep(RUNNING_SECONDS / 2)
            crew["a"].kill()  # while states of both formats lie under the journal
            crew.start("a")
            time.sleep(RUNNING_SECONDS / 2)
        finally:
            load.finish(0)
        wait_until_counted(deployment, crew)
        inherited = _old_states(deployment)
        assert inherited, "the release stored nothing"
        report = judge_twice(deployment, crew, inherited)
        report.seen.update(seen | {"old-states": len(inherited)})
        return report


def _replace_at_once(deployment, old, crew, way):
    for _ in range(ATTEMPTS):
        _let_run(deployment, old)
        (_kill if way.startswith("killed") else _stop)(old)
        if parcels := _unapplied_parcels(deployment):
            break
        old = _start_old(deployment)
    assert parcels, "the release left no parcel to apply"
    if way.endswith("wiped"):
        for worker in old:
            shutil.rmtree(worker.data_dir)
    crew.start(*NAMES)
    return {"old-parcels": parcels}


def _replace_as_they_stop(deployment, old, crew):
    """A new worker joins the old. Later an old one comes back, on a directory of the new."""
    _let_run(deployment, old)
    crew.start("c")
    for name, worker in zip(NAMES, old, strict=True):
        _expect_refusal(worker)
        crew.start(name)
    crew.wait_until_ready()
    crew.stop("c")
    del crew["c"]
    _expect_refusal(deployment.start_worker("c", release.PROGRAM, release.environment()))
    return {"refusals": len(old) + 1}


def _start_old(deployment):
    environment = release.environment()
    workers = [deployment.start_worker(name, release.PROGRAM, environment) for name in NAMES]
    return [worker.wait_until_ready() for worker in workers]


def _let_run(deployment, old):
    time.sleep(RUNNING_SECONDS)
    eventually(deployment.snapshots, "the release's snapshots")
    assert all(worker.running for worker in old), [worker.log.read_text() for worker in old]


def _kill(workers):
    for worker in workers:
        worker.kill()


def _stop(workers):
    """A moment apart, so that the later one routes rows that the earlier no longer applies."""
    for worker in workers:
        os.kill(worker.pid, signal.SIGTERM)
        time.sleep(0.5)
    for worker in workers:
        assert worker.wait(PATIENCE) == 0, worker.log.read_text()


def _expect_refusal(worker):
    words = worker.last_words()
    assert "upgrade" in words.lower(), words


def _changelog(deployment):
    return Subscriber(deployment.broker, f"{deployment.id}-state-changelog").read_all()


def _unapplied_parcels(deployment):
    reached = Counter()
    for record in _changelog(deployment):
        if record.key() == stored.PROGRESS_KEY:
            reached[record.partition()] = stored.load(stored.Progress, record.value()).offset
    routed = Subscriber(deployment.broker, f"{deployment.id}-routed").read_all()
    return sum(record.offset() >= reached[record.partition()] for record in routed)


def _old_states(deployment):
    """The last state of format 1, by curve."""
    return {
        tuple(record.key().decode().split("/")): stored.load(stored.State, record.value())
        for record in _changelog(deployment)
        if record.key() != stored.PROGRESS_KEY and (record.value() or b"").startswith(b"\x01")
    }
