"""Changing models, keys and topics under a deployment that has state."""

import json
import os
import signal
import subprocess
import time

from confluent_kafka import TopicPartition

from stream_app.wire import stored
from tests.kafka.harness import LIVECURVE, Subscriber, eventually

OLD = {"name": "old", "estimator": "density", "x": "x", "c": 0.3, "at": [0.5]}
NEW = OLD | {"name": "new"}


def send(deployment, count, keys="k"):
    deployment.produce([(key, {"x": 0.5}) for key in keys] * count)


def running(deploy, count, keys="k", **settings):
    """A deployment of OLD that has counted and committed some records."""
    deployment = deploy([OLD], **settings)
    worker = deployment.start_worker()
    send(deployment, count, keys)
    deployment.wait_for_counts({("old", key): count for key in keys})
    deployment.wait_until_idle()
    return deployment, worker


def command(deployment, *words):
    done = subprocess.run(
        [*LIVECURVE, *words, "--config", deployment.config], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_models_come_and_go_under_mixed_configurations_and_lose_nothing(deploy):
    keys = "abcdefgh"
    change, old_worker = running(deploy, 10, keys)

    change.configure([OLD, NEW, OLD | {"name": "history", "backfill": True}])
    change.start_worker("b").wait_until_ready()
    send(change, 5, keys)  # some to each worker, and only one has the new models
    eventually(lambda: all(change.counts()["old", key] == 15 for key in keys), "the old model")
    old_worker.stop()

    def expect(**counts):
        change.wait_for_counts({(name, key): n for name, n in counts.items() for key in keys})

    expect(old=15, new=5, history=15)

    change.workers[-1].stop()
    change.configure([NEW])
    change.start_worker("b")
    send(change, 1, keys)
    expect(old=15, new=6, history=15)
    change.workers[-1].stop()
    change.configure([OLD, NEW])
    change.start_worker("b")
    expect(old=16, new=6, history=15)
    assert not change.setbacks


def test_settings_that_would_change_the_meaning_of_state_are_refused(deploy):
    change, worker = running(deploy, 3)
    worker.stop()

    def refusal(models, **sections):
        change.configure(models, **sections)
        return change.start_worker().last_words()

    words = refusal([OLD | {"c": 0.4}])
    assert "c = 0.3" in words and "c = 0.4" in words and "livecurve delete --model old" in words
    assert "is bound to topic" in refusal([OLD], kafka={"observations": "another"})
    assert "4 partitions, not 5" in refusal([OLD], kafka={"shards": 5})
    change.create_topic(f"{change.id}-plain", 4)
    words = refusal([OLD], kafka={"estimates": f"{change.id}-plain"})
    assert "has cleanup.policy=delete, but needs cleanup.policy=compact" in words

    change.configure([OLD | {"c": 0.4}])
    command(change, "delete", "--model", "old", "--yes")
    change.start_worker()
    eventually(lambda: change.snapshots().get(("old", "k"), {}).get("bandwidth", [0])[0] > 0.3, "c")
    assert change.counts() == {("old", "k"): 3}


def test_how_curves_are_read_changes_on_every_worker_and_keeps_their_rows(deploy):
    keys, rows = "abcdefgh", {"x": [n / 5000 for n in range(5000)], "y": [*range(100)] * 50}
    fan = {"name": "fan", "estimator": "quantile-regression", "x": "x", "y": "y", "at": [0.5]}
    old = {"name": "old", "estimator": "density", "x": "x"}
    change = deploy([old, fan])
    unchanged = change.start_worker()

    def after_rows(turn):
        change.produce([(key, rows) for key in keys])
        counts = {(model, key): 5000 * turn for model in ("old", "fan") for key in keys}
        found = change.wait_for_counts(counts)
        fans = {(*found["fan", k]["points"][:3], *found["fan", k]["quantile_curves"]) for k in keys}
        return fans, {[*found["old", key]["quantiles"]][-1] for key in keys}

    assert after_rows(1) == ({(0.5, "0.05", "0.5", "0.95")}, {"0.999"})
    change.configure([old | {"quantiles": [0.7]}, fan | {"at": [0.2, 0.8], "quantiles": [0.9]}])
    assert 'change "at" and "quantiles" of model "fan"' in command(change, "check")
    second = change.start_worker("b").wait_until_ready()

    def served():
        status, body = unchanged.get("/api/models/fan/keys/a")
        return status == 200 and json.loads(body)["points"] == [0.2, 0.8]

    eventually(lambda: unchanged.log.read_text().count("is read with new") == 2, "the change")
    eventually(served, "the new points, before any new row")
    assert after_rows(2) == ({(0.2, 0.8, "0.9")}, {"0.7"})
    second.stop()
    unchanged.stop()
    third = change.start_worker("fresh-directory")
    assert after_rows(3) == ({(0.2, 0.8, "0.9")}, {"0.7"})
    value = eventually(lambda: third.metric("livecurve_quantile", key="a", quantile="0.7"), "q", 15)
    assert abs(value - 0.7) < 0.01
    assert not change.setbacks


def test_deleted_keys_and_models_leave_tombstones_and_stay_deleted(deploy):
    change, worker = running(deploy, 3, "ab")
    command(change, "delete", "--model", "old", "--key", "a", "--yes")
    change.wait_for_counts({("old", "b"): 3})
    worker.stop()
    change.start_worker("fresh-directory")
    send(change, 1, "ab")
    change.wait_for_counts({("old", "a"): 1, ("old", "b"): 4})
    command(change, "delete", "--model", "old", "--yes")
    send(change, 1, "ab")
    change.wait_until_idle()
    change.wait_for_counts({})
    changelog = Subscriber(change.broker, f"{change.id}-state-changelog").read_all()
    last = {record.key(): record.value() for record in changelog}
    assert last[b"old/a"] is None and last[b"old/b"] is None


def test_idle_keys_expire_and_busy_ones_do_not_even_after_a_pause(deploy):
    change, worker = running(deploy, 1, "b", state={"expire_seconds": 5})
    send(change, 1, "a")
    eventually(lambda: ("old", "a") in change.counts(), "the idle key")
    os.kill(worker.pid, signal.SIGSTOP)
    sent, waking = 1, time.monotonic() + 5.5
    while ("old", "a") in change.counts():
        send(change, 1, "b")
        sent += 1
        assert sent < 500
        if time.monotonic() > waking:
            os.kill(worker.pid, signal.SIGCONT)
        time.sleep(0.1)
    change.wait_for_counts({("old", "b"): sent})


def test_a_recreated_source_is_named_and_can_be_resumed(deploy):
    change, worker = running(deploy, 5)
    topic = change.topics["observations"]
    os.kill(worker.pid, signal.SIGSTOP)  # so that it never sees the topic missing
    change.admin.delete_topics([topic])[topic].result()
    change.create_topic(topic, 4)
    send(change, 20)  # past the old offset, which alone would hide the change
    os.kill(worker.pid, signal.SIGCONT)
    assert f'"{topic}" was deleted' in worker.last_words()
    assert "deleted and recreated. Run `livecurve resume`" in change.start_worker().last_words()
    assert "new topic" in command(change, "resume")
    change.start_worker()
    change.wait_for_counts({("old", "k"): 25})


def test_a_truncated_source_is_named_and_can_be_resumed(deploy):
    change, worker = running(deploy, 5, partitions=1)
    worker.stop()
    send(change, 10)
    [cut] = change.admin.delete_records(
        [TopicPartition(change.topics["observations"], 0, 8)]
    ).values()
    cut.result()
    words = change.start_worker().last_words()
    assert "truncated" in words and "from offset 5" in words and "from 8 to 15" in words
    assert "skips offsets 5 to 7" in command(change, "resume")
    change.start_worker()
    change.wait_for_counts({("old", "k"): 12})


def test_lost_group_offsets_cost_a_replay_and_nothing_else(deploy):
    change, worker = running(deploy, 5)
    worker.stop()
    change.admin.delete_consumer_groups([change.id])[change.id].result()
    change.start_worker()
    send(change, 1)
    change.wait_until_idle()
    change.wait_for_counts({("old", "k"): 6})


def test_a_compacted_source_is_refused_and_a_small_dead_letter_topic_is_enough(deploy):
    change = deploy([OLD], partitions=0)
    change.create_topic(change.topics["observations"], 1, {"cleanup.policy": "compact"})
    change.create_topic(change.topics["dead_letters"], 1)
    assert "kafka.allow_compacted" in change.start_worker().last_words()
    change.configure([OLD], kafka={"allow_compacted": True})
    change.produce(
        [("k", b"?" * 1_500_000)], **{"compression.type": "gzip", "message.max.bytes": 2**21}
    )
    send(change, 1)
    change.start_worker()
    change.wait_for_counts({("old", "k"): 1})
    [letter] = change.dead_letters()
    assert dict(letter.headers())["truncated"] == b"true"


def test_state_from_a_newer_release_is_refused(deploy):
    change, worker = running(deploy, 1)
    worker.stop()
    producer = change.producer()
    producer.produce(f"{change.id}-state-changelog", bytes([stored.VERSION + 1] * 9), b"old/z", 0)
    producer.flush()
    assert "Upgrade livecurve" in change.start_worker().last_words()


def test_a_full_disk_and_a_shared_directory_each_get_one_line(deploy):
    change, worker = running(deploy, 1)
    assert "Another worker is using" in change.start_worker().last_words()
    worker.stop()
    limited = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (4096, 4096)); "
    limited += "from stream_app.commands import main; main()"
    words = change.start_worker(program=(LIVECURVE[0], "-c", limited)).last_words()
    assert "Cannot write to" in words and "Nothing is lost" in words


def test_batches_and_a_record_that_inflate_past_a_fetch_are_read_in_pieces(deploy):
    change = deploy([OLD], partitions=2)
    padded = b'{"x": 0.5, "y": 1, "note": "%s"}' % (b"a" * 100_000)
    records = [("k", padded, place % 2) for place in range(400)]
    records.insert(200, ("k", b"?" * (20 << 20), 0))
    roomy = {"batch.size": 10**8, "message.max.bytes": 10**8, "linger.ms": 1000}
    change.produce(records, **roomy, **{"compression.type": "zstd"})
    change.start_worker()
    change.wait_for_counts({("old", "k"): 400})
    [letter] = change.dead_letters()
    headers = dict(letter.headers())
    assert (
        headers.items() >= {"reason": b"too_large", "offset": b"100", "truncated": b"true"}.items()
    )
