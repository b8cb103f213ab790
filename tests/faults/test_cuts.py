"""Logs that lose their ends and are then written to again, as after an unclean leader election.

The broker is killed once, and a partition of each of several deployments is cut on its disk.
"""

import os
import signal
import struct
from contextlib import ExitStack

import pytest
from confluent_kafka import TopicPartition
from typer.testing import CliRunner

from stream_app.commands import app
from stream_app.local_broker import LocalBroker
from tests.kafka.harness import Deployment, eventually

MODEL = {"name": "m", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}


def send(deployment, count):
    deployment.produce([("k", {"x": 0.5})] * count)


def livecurve(deployment, *arguments):
    done = CliRunner().invoke(app, [*arguments, "--config", str(deployment.config)])
    return done.output + str(done.exception or "")


def cut(broker, topic, offset):
    [segment] = broker.data_dir.glob(f"log/{topic}-0/*.log")
    data, at = segment.read_bytes(), 0
    while (batch := struct.unpack_from(">qi", data, at))[0] < offset:
        at += 12 + batch[1]
    assert batch[0] == offset
    os.truncate(segment, at)


def wake(deployment):
    os.kill(deployment.workers[0].pid, signal.SIGCONT)
    return deployment.workers[0]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Each deployment had 1,500 records. Its worker is paused, or has stopped."""
    with ExitStack() as stack:
        broker = LocalBroker(tmp_path_factory.mktemp("kafka")).start()
        stack.callback(broker.kill)
        cases = {}
        for name in ("running", "stopped", "catalog", "routed", "changelog"):
            # The routed rows must be in no checkpoint when they are lost.
            pace = {"every_seconds": 1e6} if name == "routed" else {}
            settings = {"kafka": {"shards": 1}, "snapshots": pace}
            case = Deployment(broker.address, tmp_path_factory.mktemp(name), [MODEL], 1, **settings)
            cases[name] = stack.enter_context(case)
            case.start_worker()
        for count, total in ((1000, 1000), (500, 1500)):
            for case in cases.values():
                send(case, count)
            for case in cases.values():
                counted = case.workers[0].metric
                eventually(lambda c=counted, n=total: c("livecurve_observations_total") == n, total)
        for name in ("running", "stopped", "catalog", "changelog"):
            cases[name].wait_until_idle()
        for name in ("stopped", "catalog"):
            cases[name].workers[0].stop()
        for name in ("running", "routed", "changelog"):
            os.kill(cases[name].workers[0].pid, signal.SIGSTOP)

        broker.kill()
        for name in ("running", "stopped"):
            cut(broker, cases[name].topics["observations"], 1000)
        cut(broker, f"{cases['routed'].id}-routed", 1)
        cut(broker, f"{cases['changelog'].id}-state-changelog", 0)
        cut(broker, f"{cases['catalog'].id}-models", 2)
        broker.start()
        yield cases


@pytest.mark.parametrize("name", ["running", "stopped"])
def test_a_source_that_was_cut_and_refilled_is_named_and_resumed_from_the_cut(cases, name):
    case = cases[name]
    send(case, 800)
    words = (wake(case) if name == "running" else case.start_worker()).last_words()
    assert "had been read to offset 1500, and was cut at 1000" in words
    assert "was cut at 1000" in livecurve(case, "check")
    assert "goes back from offset 1500 to 1000" in livecurve(case, "resume")
    assert "Nothing to accept" in livecurve(case, "resume")
    if name == "stopped":  # a replay from the start must know the records on either side
        case.admin.delete_consumer_groups([case.id])[case.id].result()
    worker = case.start_worker()
    case.wait_for_counts({("m", "k"): 2300})
    case.wait_until_idle()
    assert case.counts() == {("m", "k"): 2300}
    worker.kill()


def test_rows_that_the_routed_topic_lost_are_read_again_from_the_source(cases):
    case = cases["routed"]
    for _ in range(10):  # these refill it
        livecurve(case, "delete", "--model", "m", "--key", "other")
    assert '-routed" lost records: partition 0' in wake(case).last_words()
    send(case, 7)
    eventually(lambda: "will be read again" in livecurve(case, "resume"), "the worker to leave")
    case.configure([MODEL], snapshots={"every_seconds": 0.3})
    worker = case.start_worker()
    case.wait_for_counts({("m", "k"): 1507})
    worker.kill()


def test_states_that_the_changelog_lost_are_rebuilt_from_the_source(cases):
    case = cases["changelog"]
    [purged] = case.admin.delete_records([TopicPartition(f"{case.id}-routed", 0, -1)]).values()
    purged.result()  # or the worker would rebuild from these rows, and go on
    send(case, 7)
    assert "or the changelog did" in wake(case).last_words()
    assert '-state-changelog" lost records: partition 0' in case.workers[0].log.read_text()
    eventually(lambda: "will be read again" in livecurve(case, "resume"), "the worker to leave")
    worker = case.start_worker()
    case.wait_for_counts({("m", "k"): 1507})
    assert not case.setbacks
    worker.kill()


def test_a_catalog_that_lost_a_model_is_named(cases):
    assert '-models" lost records: it was cut at offset 2' in livecurve(cases["catalog"], "check")
