"""Run faults against a live deployment, then hold it to the library's single pass."""

import json
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from stream_app.config import model_settings
from stream_app.engine import check_models
from stream_app.engine.warm_up import warm_up
from stream_app.local_broker import LocalBroker
from tests.faults import load as traffic
from tests.faults.faults import SESSION_SECONDS, Faults
from tests.kafka.harness import Deployment, Subscriber

SHARDS = 6
EAGER_CLEANER = {"log.cleaner.backoff.ms": 500}
EAGER_CHANGELOG = {
    "cleanup.policy": "compact",
    "max.message.bytes": str(8 << 20),
    "segment.ms": "2000",
    "min.cleanable.dirty.ratio": "0.01",
}


@dataclass
class Report:
    faults: dict[str, int]
    observations: int
    curves: int
    bad_records: int
    violations: list[str] = field(default_factory=list)


@contextmanager
def own_broker(folder):
    """The suite kills its broker, so it cannot share one."""
    broker = LocalBroker(folder / "kafka", properties=EAGER_CLEANER).start()
    try:
        yield broker
    finally:
        broker.kill()


def run(broker, folder, *, seed, faults, observations=0, rate=10_000, workers=3, bug="", tell=None):
    """`faults` is a number of them to draw, or their names in order."""
    warm_up(check_models([model_settings(**model) for model in traffic.MODELS]))  # once for all
    kafka = {"shards": SHARDS, "session_seconds": SESSION_SECONDS}
    sections = {"kafka": kafka, "snapshots": {"every_seconds": 1}}
    with Deployment(broker.address, folder, traffic.MODELS, SHARDS, **sections) as deployment:
        deployment.create_topic(f"{deployment.id}-state-changelog", SHARDS, EAGER_CHANGELOG)
        load = traffic.Load(deployment, seed, rate)
        havoc = Faults(broker, deployment, load, seed, workers, bug)
        for worker in havoc.workers.values():
            worker.wait_until_ready()
        load.start()
        time.sleep(2)
        try:
            for name in havoc.shuffled(faults) if isinstance(faults, int) else faults:
                havoc.inject(name)
                deployment.snapshots()
                if tell:
                    tell(name)
        finally:
            load.finish(observations)
        deployment.wait_until_idle(havoc.check_alive)
        report = _judge(deployment, havoc)
        if not report.violations:
            # Right snapshots do not prove right state: go on from the changelog alone.
            havoc.wipe_all()
            _touch_every_key(deployment)
            deployment.wait_until_idle(havoc.check_alive)
            report = _judge(deployment, havoc)
        return report


def _touch_every_key(deployment):
    last = {}
    for record in Subscriber(deployment.broker, deployment.topics["observations"]).read_all():
        if record.value() not in traffic.BAD_VALUES:
            last[record.key()] = record.partition()
    deployment.produce((key, {"x": 0.25, "y": 1.0}, last[key]) for key in last)


def _judge(deployment, havoc):
    expected, bad = traffic.single_pass(deployment)
    total = sum(snapshot.n for (model, _), snapshot in expected.items() if model == "paper")
    report = Report(dict(havoc.injected), total, len(expected), len(bad))
    wrong = report.violations

    published = {}
    for record in Subscriber(deployment.broker, deployment.topics["estimates"]).read_all():
        curve, snapshot = tuple(record.key().decode().split("/")), json.loads(record.value())
        if curve in published and snapshot["n"] <= published[curve]["n"]:
            wrong.append(f"{curve}: n went from {published[curve]['n']} to {snapshot['n']}")
        published[curve] = snapshot
    wrong += [f"{curve}: n went from {a} to {b}, live" for curve, a, b in deployment.setbacks]
    wrong += [f"{curve} was never sent" for curve in published.keys() - expected.keys()]
    for curve, library in expected.items():
        if problem := _compare(curve, published.get(curve), library):
            wrong.append(f"{curve}: {problem}")

    letters = {}
    for letter in deployment.dead_letters():
        headers = dict(letter.headers())
        letters[int(headers["partition"]), int(headers["offset"])] = letter.value()
    if letters != bad:
        wrong.append(f"dead letters differ at {sorted(letters.items() ^ bad.items())[:5]}")
    return report


def _compare(curve, snapshot, library):
    if snapshot is None or snapshot["n"] != library.n:
        return f"n is {snapshot and snapshot['n']}, not {library.n}"
    model, key = curve
    estimate = np.array(snapshot["estimate"], float)
    if not key.startswith("scattered"):
        dropped = 0.5001e-7 * (np.nanmax(library.estimate) - np.nanmin(library.estimate))
        same = np.allclose(estimate, library.estimate, rtol=0, atol=dropped, equal_nan=True)
        return None if same and snapshot["cmse"] == library.cmse else "the estimate differs"
    # These rows had no single order, so only the accuracy can be compared.
    ours = _error(model, np.array(snapshot["points"]), estimate)
    usual = max(_error(model, library.points, library.estimate), library.mse)
    return None if ours < 5 * usual else f"the error is {ours:.2g}, against a usual {usual:.2g}"


def _error(model, points, estimate):
    inner = (points > 0.05) & (points < 0.95)
    return np.mean((estimate - (1 if model == "auto" else traffic.truth(points)))[inner] ** 2)
