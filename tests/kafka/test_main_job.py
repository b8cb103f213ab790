"""Observations in, snapshots out, through real workers."""

import csv
import json
import shutil
import subprocess
from collections import defaultdict

import numpy as np
import pytest

import estimators
from stream_app.engine.digits import rounded
from tests.kafka.harness import LIVECURVE, Subscriber, eventually

AT = np.arange(3.0, 15.1, 0.5)
POWER = {
    "name": "power",
    "estimator": "regression",
    "x": "WindSpeedMean",
    "y": "ActivePowerMean",
    "c": 1.5,
    "at": AT.tolist(),
}
LINE = {"name": "line", "estimator": "regression", "x": "x", "y": "y", "c": 0.3, "at": [0.2, 0.8]}


def local_linear(x, y):
    """Kong and Xia's (3.5) with unscaled regressors, straight from the formula."""
    h = POWER["c"] * np.arange(1, len(x) + 1) ** -0.2
    roots = np.sqrt(np.exp(-0.5 * ((x - AT[:, None]) / h) ** 2) / h)
    return np.array(
        [np.polyfit(x - point, y, 1, w=root)[1] for point, root in zip(AT, roots, strict=True)]
    )


@pytest.mark.parametrize("producer", ["send", "confluent-kafka", "round-robin"])
def test_the_wind_farm(deploy, shared_data, producer):
    file = shared_data / "wind_marge_9turbines.csv"
    rows, complete = [], defaultdict(list)
    for row in csv.DictReader(file.read_text().splitlines()):
        pair = {name: float(row[name]) if row[name] else None for name in (POWER["x"], POWER["y"])}
        rows.append(pair | {"TurbineName": row["TurbineName"]})
        if None not in pair.values():
            complete[row["TurbineName"]].append(list(pair.values()))

    farm = deploy([POWER | {"key": "TurbineName"} if producer == "round-robin" else POWER])
    worker = farm.start_worker()
    if producer == "send":
        command = ["send", file, "--key", "TurbineName", "--config", farm.config]
        subprocess.run([*LIVECURVE, *command], check=True, capture_output=True)
    elif producer == "confluent-kafka":
        farm.produce((row["TurbineName"], row) for row in rows)
    else:
        farm.produce((None, row, place % 4) for place, row in enumerate(rows))

    snapshots = farm.wait_for_counts({("power", name): len(xy) for name, xy in complete.items()})
    assert len(snapshots) == 8
    skipped = len(rows) - sum(map(len, complete.values()))
    eventually(lambda: worker.metric("livecurve_skipped_rows_total") == skipped, "the counter")
    assert worker.metric("livecurve_skipped_rows_total", reason="missing") >= len(rows) / 9
    for name, pairs in complete.items() if producer != "round-robin" else ():
        x, y = np.array(pairs).T
        near = (np.abs(x - AT[:, None]) < 0.5).sum(axis=1) >= 5
        direct, found = (
            local_linear(x, y)[near],
            np.array(snapshots["power", name]["estimate"], float),
        )
        assert near.sum() > 10
        np.testing.assert_allclose(found[near], direct, rtol=0, atol=1e-6 * np.ptp(direct))


def test_every_estimator_equals_the_library(deploy):
    one, two, four = ({"c": 0.4, "at": [[0.3] * p, [0.6] * p]} for p in (1, 2, 4))
    cases = [
        ("density", {"x": "a"}, [{}, one, one | {"alpha": 0}, one | {"c": "plugin"}]),
        ("density", {"x": "a"}, [{"half_life": 300, "drift": True}, {"bounds": [0, 1]}]),
        ("density", {"x": ["a", "b"]}, [{}, two | {"kernel": "biweight"}]),
        ("density", {"x": ["a", "b", "c", "d"]}, [four, {"at": four["at"]}]),
        ("regression", {"x": "a", "y": "y"}, [{}, one | {"degree": 0}, one, one | {"degree": 3}]),
        ("regression", {"x": "a", "y": "y"}, [one | {"scaled": True}, one | {"truth": [1, 2]}]),
        ("regression", {"x": "a", "y": "y"}, [{"half_life": 300, "drift": True}, {"period": 1}]),
        ("regression", {"x": "a", "y": "y", "weight": "d"}, [{}, one]),
        ("regression", {"x": "a", "y": "y", "time": "t"}, [{"half_life": "5m"}]),
        ("regression", {"x": ["a", "b"], "y": "y"}, [{}, two]),
        ("quantile-regression", {"x": "a", "y": "y"}, [{}, {"half_life": 300, "drift": True}]),
        ("quantile-regression", {"x": ["a", "b"], "y": "y"}, [{"quantiles": [0.9]}]),
        ("varying-coefficient", {"u": "a", "x": "b", "y": "y"}, [{}, one, one | {"degree": 0}]),
        ("varying-coefficient", {"u": ["a", "b"], "x": ["c", "d"], "y": "y"}, [{}, two]),
        ("nearest-neighbor", {"x": "a", "y": "y"}, [{}, {"degree": 0}, {"c": 0.3}]),
        ("nearest-neighbor", {"x": ["a", "b"], "y": "y"}, [{}]),
    ]
    cases = [(kind, fields, keywords) for kind, fields, choices in cases for keywords in choices]
    models = [
        {"name": f"m{number}", "estimator": kind, **fields, **keywords}
        for number, (kind, fields, keywords) in enumerate(cases)
    ]
    random = np.random.default_rng(3)
    data = dict(zip("abcd", random.random((4, 1500)), strict=True))
    data["y"] = np.sin(4 * data["a"]) + data["b"] + 0.1 * random.standard_normal(1500)
    data["t"] = 1.7e9 + np.arange(1500) + random.integers(-50, 50, 1500)
    every = deploy(models)
    every.start_worker()
    for part in (slice(0, 700), slice(700, 1500)):  # two checkpoints: a save and a load between
        columns = {name: column[part].tolist() for name, column in data.items()}
        singles = [{name: values.pop(0) for name, values in columns.items()} for _ in range(100)]
        every.produce(("k", value) for value in [*singles, columns])
        snapshots = every.wait_for_counts({(m["name"], "k"): part.stop for m in models}, 400)

    def column(names):
        return data[names] if isinstance(names, str) else np.column_stack([data[n] for n in names])

    for model, (kind, fields, keywords) in zip(models, cases, strict=True):
        library = estimators.classes.CLASSES[kind](**keywords)
        library.update(
            *(column(fields[argument]) for argument in "uxy" if argument in fields),
            weights=data.get(fields.get("weight")),
            time=data.get(fields.get("time")),
        )
        expected = rounded(library.snapshot(), own_points="at" in keywords)
        found = snapshots[model["name"], "k"]
        assert np.isfinite(expected.estimate).any(), model
        for name in ("points", "estimate", "lower", "upper", "bandwidth", "mse", "cmse"):
            ours, theirs = np.array(found[name], float), np.array(getattr(expected, name), float)
            theirs = np.where(np.isinf(theirs), np.nan, theirs)
            np.testing.assert_array_equal(ours, theirs, err_msg=f"{name} of {model}")
        for level, curve in (expected.quantile_curves or {}).items():
            ours = np.array(found["quantile_curves"][str(level)], float)
            np.testing.assert_array_equal(ours, curve, err_msg=f"{level} of {model}")
        assert (found["method"], found["cmse_basis"]) == (expected.method, expected.cmse_basis)
        assert ("drift" in found) == ("drift" in keywords)


def test_kill_in_mid_stream_with_and_without_the_data_directory(deploy):
    random = np.random.default_rng(0)
    records = [
        (f"k{i % 20}", {"x": x, "y": y}) for i, (x, y) in enumerate(random.random((60_000, 2)))
    ]
    final = {("line", f"k{key}"): 3000 for key in range(20)}
    calm, troubled = (deploy([LINE], kafka={"session_seconds": 2}) for _ in range(2))
    calm.start_worker("calm")
    calm.produce(records)
    for third in range(3):
        worker = troubled.start_worker()
        before = sum(troubled.counts().values())
        troubled.produce(records[third * 20_000 :][:10_000])
        eventually(lambda: sum(troubled.counts().values()) > before, "a snapshot")  # noqa: B023
        troubled.produce(records[third * 20_000 + 10_000 :][:10_000])
        if third < 2:
            worker.kill()
        if third == 1:
            shutil.rmtree(worker.data_dir)

    def timeless(snapshots):
        return {curve: snapshot | {"time": None} for curve, snapshot in snapshots.items()}

    assert timeless(troubled.wait_for_counts(final)) == timeless(calm.wait_for_counts(final))
    assert not troubled.setbacks


def test_bad_records_every_codec_and_a_quiet_stream(deploy):
    line = deploy([LINE, LINE | {"name": "typo", "y": "why"}], partitions=1)
    good = ("k", {"x": 0.5, "y": 1})
    line.produce([good, (b"k", b'{"x": [1, 2], "y": [1]}'), (b"\xff", b"{}"), (b"k", None), good])
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        line.produce([good] * 500, **{"compression.type": codec, "linger.ms": 200})
    worker = line.start_worker()
    line.wait_for_counts({("line", "k"): 2002})
    line.wait_until_idle()

    letters = line.dead_letters()
    assert [(letter.key(), letter.value()) for letter in letters] == [
        (b"k", b'{"x": [1, 2], "y": [1]}'),
        (b"\xff", b"{}"),
        (b"k", None),
    ]
    assert dict(letters[0].headers()) == {
        "reason": b"ragged",
        "detail": b'"x" has 2 values, "y" has 1 values',
        "topic": line.topics["observations"].encode(),
        "partition": b"0",
        "offset": b"1",
    }
    assert worker.metric("livecurve_dead_letters_total", reason="tombstone") == 1
    assert worker.metric("livecurve_observations_total", model="line") == 2002
    assert 'Model "typo" has skipped every row: field "why"' in worker.log.read_text()
    assert [worker.get(path)[0] for path in ("/healthz", "/readyz", "/table/")] == [200, 200, 404]

    published = len(Subscriber(line.broker, line.topics["estimates"]).read_all())
    line.produce([("other", {"x": 0.5, "y": 1})])
    line.wait_for_counts({("line", "k"): 2002, ("line", "other"): 1})
    records = Subscriber(line.broker, line.topics["estimates"]).read_all()
    assert len(records) == published + 1  # only the key that changed
    for record in records:
        json.loads(record.value(), parse_constant=pytest.fail)


def test_sigterm_checkpoints_before_leaving(deploy):
    line = deploy([LINE], snapshots={"every_seconds": 1e6})
    worker = line.start_worker()
    line.produce([("k", {"x": 0.5, "y": 1})] * 10)
    eventually(lambda: worker.metric("livecurve_observations_total") == 10, "the rows")
    worker.stop()
    assert worker.wait() == 0
    line.wait_for_counts({("line", "k"): 10})


def test_little_memory_forces_checkpoints_and_holds_the_source_back(deploy):
    line = deploy([LINE], snapshots={"every_seconds": 1e6}, state={"pending_megabytes": 0.1})
    line.produce([("k", {"x": [0.5] * 10_000, "y": 1})] * 100)
    line.start_worker()
    line.wait_for_counts({("line", "k"): 1_000_000})


def test_two_ids_on_one_topic_keep_apart_and_may_start_at_the_latest(deploy):
    first = deploy([LINE])
    second = deploy([LINE], partitions=0, kafka={"start": "latest"})
    second.topics["observations"] = first.topics["observations"]
    second.configure([LINE])
    first.produce([("k", {"x": 0.5, "y": 1})] * 5)
    for worker in (first.start_worker(), second.start_worker()):
        worker.wait_until_ready()
    first.produce([("k", {"x": 0.5, "y": 1})] * 2)
    first.wait_for_counts({("line", "k"): 7})
    second.wait_for_counts({("line", "k"): 2})
