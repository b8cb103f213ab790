"""A worker, `check` and `fit` agree about time, whatever the partitions make of its order."""

import json
import time

import numpy as np
import pytest

from tests.kafka.harness import eventually
from tests.kafka.test_commands import livecurve

MODEL = {
    "name": "m",
    "estimator": "density",
    "x": "v",
    "key": "k",
    "time": "t",
    "half_life": "1min",
}


def fit(deployment, rows):
    path = deployment.folder / "rows.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path, "--config", deployment.config


def test_a_worker_that_catches_up_on_16_partitions_agrees_with_fit(deploy):
    count, rng = 32_000, np.random.default_rng(0)
    seconds = 1.7e9 + 5 * np.arange(count)
    seconds[rng.choice(count - 100, 6)] += 10 * 86_400
    values = np.linspace(0, 76, count) + rng.normal(size=count)
    partitions = {
        "scattered": rng.integers(16, size=count),
        "in batches": rng.integers(16, size=count // 50).repeat(50),
        "newest first": np.arange(16)[::-1].repeat(count // 16),
    }
    records = [
        (None, {"k": key, "t": seconds[row], "v": values[row]}, int(places[row]))
        for row in range(count)
        for key, places in partitions.items()
    ]
    deployment = deploy([MODEL], partitions=16)
    deployment.produce(records)
    deployment.start_worker()
    live = deployment.wait_for_counts({("m", key): count for key in partitions})

    lines = livecurve("fit", *fit(deployment, [row for _, row, _ in records]), "--json")
    fitted = {s["key"]: s["quantiles"]["0.5"] for s in map(json.loads, lines.splitlines())}
    assert fitted == pytest.approx(dict.fromkeys(partitions, 76), abs=0.5)
    medians = {key: live["m", key]["quantiles"]["0.5"] for key in partitions}
    assert medians == pytest.approx(fitted, abs=0.1)


def test_all_three_refuse_the_same_times_and_say_why(deploy):
    now = time.time()
    times = [*(now - np.arange(100, 0, -1)), *[now + 86_400] * 200, [2024, 3, 5], 20240305140700]
    rows = [{"k": "a", "t": t, "v": place % 7, "day": 45356} for place, t in enumerate(times)]
    deployment = deploy([MODEL], partitions=1)
    deployment.produce((None, row) for row in rows)
    worker = deployment.start_worker()
    [live] = deployment.wait_for_counts({("m", "a"): 100}).values()

    assert json.loads(livecurve("fit", *fit(deployment, rows), "--json")) == live
    remark = '200 rows whose time "t" is over 15 hours ahead of the clock'
    summary = livecurve("fit", *fit(deployment, rows))
    assert remark in summary and "2 rows: ambiguous time" in summary
    assert worker.metric("livecurve_skipped_rows_total", reason="future", field="t") == 200
    assert "ahead of the clock" in worker.log.read_text()
    eventually(lambda: len(deployment.dead_letters()) == 2, "the dead letters")

    deployment.configure([MODEL, MODEL | {"name": "serial", "time": "day"}])
    checked = livecurve("check", "--config", deployment.config)
    assert remark in checked and "2 dead letters (ambiguous_time)" in checked
    assert '45356, under "day", may be a spreadsheet\'s date' in checked
