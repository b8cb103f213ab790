"""What a worker does when a key, a model or a topic is at fault: it says so, and goes on."""

import json

import pytest
from typer.testing import CliRunner

from stream_app.commands import app
from tests.kafka.ailing import AILING, delete_records, held_back
from tests.kafka.harness import Deployment, eventually

FEW = {"name": "few", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
# Once there are this many keys, the log says that they seem to be ids.
MAX_KEYS = 10_000


def check(deployment):
    return CliRunner().invoke(app, ["check", "--config", str(deployment.config)])


def logged(worker, words):
    def lines():
        return [line for line in worker.log.read_text().splitlines() if words in line]

    return eventually(lines, worker.log.read_text)[0]


def count(worker, model, key):
    return json.loads(worker.get(f"/api/models/{model}/keys/{key}")[1] or "{}").get("n")


@pytest.fixture(scope="module")
def ailing(broker, tmp_path_factory):
    """A worker with a broken key, that came too late for 4 of the 10 records of key "old"."""
    models = [FEW | {"backfill": True}, FEW | {"name": "ids", "x": "z", "key": "id"}]
    sections = {"kafka": {"shards": 1}, "state": {"max_keys": MAX_KEYS}}
    with Deployment(broker, tmp_path_factory.mktemp("ailing"), models, 1, **sections) as deployment:
        deployment.produce([("old", {"x": 0.5})] * 10)
        with held_back(deployment.folder / "a"):
            deployment.start_worker("a", AILING, {"BROKEN_KEY": "broken"}).wait_until_ready()
            delete_records(deployment, 4)
        yield deployment


def test_a_backfill_that_retention_overtakes_counts_what_is_left(ailing):
    worker = ailing.workers[-1]
    eventually(lambda: count(worker, "few", "old") == 6, worker.log.read_text)
    assert "without 4 offsets" in logged(worker, 'Retention has overtaken model "few"')


def test_unique_ids_are_named_and_refused_past_the_limit(ailing):
    worker, ids = ailing.workers[-1], [*range(MAX_KEYS + 7)]
    ailing.produce([(None, {"id": ids, "z": 0.5})])
    assert 'Model "ids" has a key for nearly every row' in check(ailing).stdout
    assert "10,000 new keys" in logged(worker, 'The keys of model "ids" seem to be unique ids')
    assert "7 more rows were left out" in logged(worker, 'Model "ids" refuses new keys')
    assert worker.metric("livecurve_skipped_rows_total", model="ids", reason="max_keys") == 7

    ailing.produce([(None, {"id": 0, "z": 0.5})])
    eventually(lambda: count(worker, "ids", 0) == 2, "a row of a known key")
    assert worker.metric("livecurve_keys", model="ids") == MAX_KEYS


def test_a_key_that_fails_is_set_aside_and_has_all_its_rows_after_a_restart(ailing):
    worker = ailing.workers[-1]
    for rounds in (1, 2):
        ailing.produce([("broken", {"x": [0.5] * 50}), ("sound", {"x": 0.5})])
        eventually(lambda n=rounds: count(worker, "few", "sound") == n, "the other key")
    assert "'broken' keeps its rows" in logged(worker, "has set a key aside (ZeroDivisionError)")
    assert worker.metric("livecurve_set_aside_keys", model="few") == 1
    status, body = worker.get("/api/models/few/keys/broken")
    assert status == 503 and "set aside, with all its rows, after ZeroDivisionError" in body

    worker.stop()
    worker = ailing.start_worker("a")
    eventually(lambda: count(worker, "few", "broken") == 100, worker.log.read_text)
    assert worker.metric("livecurve_set_aside_keys") == 0


def test_check_fails_two_models_whose_arrays_differ_in_length(deploy):
    deployment = deploy([FEW, FEW | {"name": "other", "x": "z"}])
    deployment.produce([("k", {"x": [1, 2, 3], "z": [1, 2]})])
    done = check(deployment)
    assert '(ragged), such as: "x" has 3 values, "z" has 2 values' in done.stdout
    assert str(done.exception) == 'No row of the sample counts for "few", "other".'


@pytest.mark.parametrize(
    ("topic", "settings", "what"),
    [
        ("state-changelog", {"budget": 3_000_000}, 'a key\'s state of model "big"'),
        ("estimates", {"at": [*range(40_000)]}, 'a compressed snapshot of model "big"'),
    ],
    ids=["changelog", "estimates"],
)
def test_check_fails_a_topic_that_is_too_small_for_a_model(deploy, topic, settings, what):
    deployment = deploy([{"name": "big", "estimator": "density", "x": "x"} | settings])
    deployment.create_topic(f"{deployment.id}-{topic}", 4, {"cleanup.policy": "compact"})
    refusal = str(check(deployment).exception)
    assert f'{topic}" has max.message.bytes=1048588, but needs at least' in refusal
    assert what in refusal
