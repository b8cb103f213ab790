"""Keys that are slow, broken or many."""

import json
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from benchmarks.stalls.trial import LARGE_RECORDS, PATIENCE, SHARDS, Trial
from stream_app.wire import stored
from stream_app.wire.parcel import shard_of
from stream_app.wire.snapshot import curve_key
from tests.kafka.ailing import AILING
from tests.kafka.harness import Subscriber

DENSITY = {"name": "m", "estimator": "density", "x": "x"}

_RANDOM = np.random.default_rng(0)


def _three_inputs(points: int, **settings: Any) -> dict[str, Any]:
    model = {"name": "m", "estimator": "regression", "x": ["a", "b", "c"], "y": "y", "c": 0.5}
    return model | {"at": _RANDOM.random((points, 3)).round(4).tolist()} | settings


def _rows(count: int, names: Iterable[str] = "abcy") -> dict[str, list[float]]:
    return {name: _RANDOM.random(count).round(4).tolist() for name in names}


def slow_key(trial: Trial) -> str:
    """Three inputs, 1,000 points and 3 million rows of one key, while a second worker joins."""
    rows, record = 3_000_000, 10_000
    trial.prepare([_three_inputs(1000)])
    trial.start().wait_until_ready()
    # One key in each shard. Each gets its next row as soon as its last is in a snapshot.
    others = {shard_of(f"k{number}", SHARDS): f"k{number}" for number in range(200)}
    sent, waits = dict.fromkeys(others.values(), (0, 0.0)), dict.fromkeys(others.values(), 0.0)
    trial.produce(("slow", _rows(record)) for _ in range(rows // record))
    started = time.monotonic()

    def has_learned(wanted: int) -> bool:
        counts, now = trial.counts(), time.monotonic()
        due = [key for key, (n, _) in sent.items() if counts.get(("m", key), 0) == n]
        for key, (n, since) in sent.items():
            waits[key] = max(waits[key], now - since if n else 0)
        sent.update({key: (sent[key][0] + 1, now) for key in due})
        if due:
            trial.produce((key, _rows(1)) for key in due)
        return bool(counts.get(("m", "slow"), 0) >= wanted)

    trial.until(lambda: has_learned(1), "the first snapshot")
    trial.start("b")
    trial.until(lambda: has_learned(rows), "the slow key")
    seconds = time.monotonic() - started
    trial.expect({("m", "slow"): rows} | {("m", key): n for key, (n, _) in sent.items()})
    assert not trial.setbacks, trial.setbacks
    beside = waits.pop(others[shard_of("slow", SHARDS)])
    return (
        f"n = {rows:,} in {seconds:.0f} s. Other keys waited up to {max(waits.values()):.0f} s"
        f" for a snapshot, and one in the same shard {beside:.0f} s"
    )


def most_points(trial: Trial) -> str:
    """Three inputs, 20,000 points and the longest drift window, under queries."""
    return _under_queries(trial, _three_inputs(20_000, degree=0, drift=32_768), _rows(40_000))


def most_covariates(trial: Trial) -> str:
    """Varying coefficients of 64 covariates, under queries."""
    names = [f"x{number}" for number in range(64)]
    model = {"name": "m", "estimator": "varying-coefficient", "u": "u", "x": names, "y": "y"}
    return _under_queries(trial, model, _rows(7000, [*names, "u", "y"]))


def _under_queries(trial: Trial, model: dict[str, Any], record: dict[str, list[float]]) -> str:
    trial.prepare([model])
    worker, rows = trial.start().wait_until_ready(), len(record["y"])
    trial.produce([("k", record)], **LARGE_RECORDS)

    def is_whole() -> bool:
        status, body = worker.get("/api/models/m/keys/k")
        return status == 200 and json.loads(body)["n"] == rows

    trial.until(is_whole, "the rows")
    trial.produce([("k", record)], **LARGE_RECORDS)
    trial.terminate(worker)
    return f"n = {rows:,}"


def broken_key(trial: Trial) -> str:
    """An exception in one key's estimator, and then a start without it."""
    rows, keys = 1_000_000, ["broken", *(f"k{number}" for number in range(50))]
    trial.prepare([DENSITY])
    worker = trial.start(program=AILING, BROKEN_KEY="broken")
    trial.produce([("broken", {"x": _RANDOM.random(rows // 100).tolist()})] * 100)
    trial.produce((key, {"x": 0.5}) for key in keys[1:])
    others = {("m", key): 1 for key in keys[1:]}
    trial.expect(others)
    trial.wait_until_idle()
    assert worker.metric("livecurve_set_aside_keys") == 1, "the metric"
    assert "has set a key aside (ZeroDivisionError)" in worker.log.read_text(), "the log"
    status, body = worker.get("/api/models/m/keys/broken")
    assert status == 503 and "ZeroDivisionError" in body, body
    trial.terminate(worker)
    trial.start()
    trial.expect(others | {("m", "broken"): rows})
    return f"Set aside, as the log, the metric and HTTP say. After the restart, n = {rows:,}"


def many_keys(trial: Trial) -> str:
    """100,000 keys under scrapes: a recovery, one record with a row for each, and another."""
    keys = [f"k{number}" for number in range(100_000)]
    rows = 500  # enough to outweigh the key's state, which is then stored
    trial.prepare([DENSITY | {"key": "key", "c": 0.3, "at": [0.5]}])
    worker = trial.start()
    trial.produce([(None, {"key": keys[0], "x": _RANDOM.random(rows).tolist()})])
    trial.expect({("m", keys[0]): rows})
    worker.stop()
    _copy_state(trial, keys[0], keys[1:])

    def has_counted(each: int) -> bool:
        worker = trial.workers[-1]
        worker.get("/metrics")
        worker.get("/api/models/m/keys?order=n")
        status, body = worker.get("/api/models")
        time.sleep(1)
        models = json.loads(body)["models"] if status == 200 else []
        return [model["observations"] for model in models] == [each * len(keys)]

    worker = trial.start("b")
    trial.until(lambda: has_counted(rows), "the recovery")
    trial.produce([(None, {"key": keys, "x": 0.25})], **LARGE_RECORDS)
    trial.until(lambda: has_counted(rows + 1), "the rows")
    trial.terminate(worker)
    trial.start("c")
    trial.until(lambda: has_counted(rows + 1), "the recovery of the journal")
    return f"{(rows + 1) * len(keys):,} rows, before and after"


def _copy_state(trial: Trial, key: str, others: list[str]) -> None:
    """Put more keys in the changelog. A worker would take minutes over their first snapshots."""
    changelog, producer = f"{trial.id}-state-changelog", trial.producer()
    found = {each.key(): each.value() for each in Subscriber(trial.broker, changelog).read_all()}
    state = stored.load(stored.State, found[curve_key("m", key)])
    for other in others:
        state.summary.key, state.summary.through = other, 0
        while len(producer) > 50_000:
            producer.poll(0.01)
        producer.produce(
            changelog, stored.dump(state), curve_key("m", other), shard_of(other, SHARDS)
        )
    assert producer.flush(PATIENCE) == 0


CASES = [slow_key, most_points, most_covariates, broken_key, many_keys]
