"""Holds a deployment whose load has ended to the library's single pass over the source topic."""

import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

import estimators
from stream_app.engine.digits import rounded
from tests.faults import load as traffic
from tests.faults.brokers import insist, partitions
from tests.kafka.harness import Subscriber, eventually

SERIES = ("estimate", "lower", "upper")
NUMBERS = ("bandwidth", "mse", "cmse")
ROUNDING = 0.5001e-7  # of the estimate's range
QUIET_SECONDS = 1.5


@dataclass
class Report:
    observations: int = 0
    curves: int = 0
    bad_records: int = 0
    violations: list[str] = field(default_factory=list)
    seen: Counter = field(default_factory=Counter)  # signs that the faults had something to harm


def judge_twice(deployment, crew, inherited=None):
    """Right curves do not prove right state, so it then goes on from the changelog alone.

    `inherited` holds the last states that an earlier release stored, by curve.
    """
    report = _judge(deployment, crew, inherited or {})
    seen = crew.recoveries()
    if not report.violations:
        crew.wipe()
        _touch_every_key(deployment)
        report = _judge(deployment, crew, inherited or {})
    report.seen = seen
    return report


def wait_until_counted(deployment, crew):
    """A backlog may take any time under a quota, so long as the counts keep rising."""

    def watch():
        crew.check_alive()
        deployment.snapshots()

    while True:
        before = deployment.counts()
        try:
            return insist(lambda: deployment.wait_until_idle(watch), "the group's offsets")
        except AssertionError:
            crew.check_alive()
            if deployment.counts() == before:
                raise


def served(crew, curve):
    """The curve as of the last checkpoint, or None if there is none."""

    def answer():
        crew.check_alive()
        status, body = next(iter(crew.values())).get("/api/models/{}/keys/{}".format(*curve))
        return status in (200, 404) and [json.loads(body) if status == 200 else None]

    return eventually(answer, f"an answer for {curve}")[0]


def differences(snapshot, library):
    """The members that are not the library's, bit for bit, once needless digits are dropped."""
    forms = library, rounded(library)

    def same(name):
        ours = _floats(snapshot[name])
        return any(np.array_equal(ours, _floats(getattr(f, name)), equal_nan=True) for f in forms)

    return [name for name in ("n", "points", *SERIES, *NUMBERS) if not same(name)]


def differences_on_topic(published, snapshot):
    """The members that are not those of the served snapshot. 0.1.0 published every digit."""
    estimate = _floats(snapshot["estimate"])
    spread = np.fmax.reduce(estimate, initial=np.nan) - np.fmin.reduce(estimate, initial=np.nan)

    def same(name):
        ours, exact = _floats(published[name]), _floats(snapshot[name])
        dropped = ROUNDING * np.nan_to_num(spread) if name in SERIES else 0
        return ours.shape == exact.shape and np.allclose(ours, exact, 0, dropped, True)

    return [name for name in ("n", *SERIES, *NUMBERS) if not same(name)]


def last_snapshots(deployment, wrong):
    """The last on the topic, by curve. Any that is no newer than the one before is `wrong`."""
    published = {}
    for record in Subscriber(deployment.broker, deployment.topics["estimates"]).read_all():
        curve, snapshot = tuple(record.key().decode().split("/")), json.loads(record.value())
        if curve in published and snapshot["n"] <= published[curve]["n"]:
            wrong.append(f"{curve}: n went from {published[curve]['n']} to {snapshot['n']}")
        published[curve] = snapshot
    wrong += [f"{curve}: n went from {a} to {b}, live" for curve, a, b in deployment.setbacks]
    return published


def _judge(deployment, crew, inherited):
    wait_until_counted(deployment, crew)
    rows, bad = _committed(deployment)
    curves = {(model, key): rows[key] for key in rows for model in traffic.KEYWORDS}
    report = Report(sum(map(len, rows.values())), len(curves), len(bad))
    wrong = report.violations

    answers = {curve: served(crew, curve) for curve in curves}
    for curve, table in curves.items():
        if problem := _compare(curve, answers[curve], table, inherited.get(curve)):
            wrong.append(f"{curve}: {problem}")
    if wrong:
        return report

    _wait_for_last_snapshots(deployment, crew, {curve: len(curves[curve]) for curve in curves})
    published = last_snapshots(deployment, wrong)
    wrong += [f"{curve} was never sent" for curve in published.keys() - curves.keys()]
    for curve, answer in answers.items():
        last, state = published.get(curve), inherited.get(curve)
        if last is None or last["n"] != answer["n"]:
            wrong.append(f"{curve}: n is {last and last['n']} on the topic, not {answer['n']}")
        elif state and state.summary.n == last["n"] and _is_automatic(curve):
            continue  # the earlier release smoothed it
        elif names := differences_on_topic(last, answer):
            wrong.append(f"{curve}: {names} differ on the topic")

    letters = {}
    for letter in deployment.dead_letters():
        headers = dict(letter.headers())
        letters[int(headers["partition"]), int(headers["offset"])] = letter.value()
    if letters != bad:
        wrong.append(f"dead letters differ at {list(letters.items() ^ bad.items())[:5]}")
    return report


def _committed(deployment):
    """Each key's rows, and the bad records by (partition, offset)."""
    rows, bad = defaultdict(list), {}
    for record in Subscriber(deployment.broker, deployment.topics["observations"]).read_all():
        if record.value() in traffic.BAD_VALUES:
            bad[record.partition(), record.offset()] = record.value()
        else:
            value = json.loads(record.value())
            rows[record.key().decode()].append(np.column_stack([value["x"], value["y"]]))
    return {key: np.concatenate(parts) for key, parts in rows.items()}, bad


def _touch_every_key(deployment):
    last = {}
    for record in Subscriber(deployment.broker, deployment.topics["observations"]).read_all():
        if record.value() not in traffic.BAD_VALUES:
            last[record.key()] = record.partition()
    deployment.produce((key, {"x": 0.25, "y": 1.0}, last[key]) for key in last)


def _wait_for_last_snapshots(deployment, crew, counts):
    """Until the topic has these counts, or it is clear that no more snapshots will come."""
    busy_at = time.monotonic()

    def settled():
        nonlocal busy_at
        crew.check_alive()
        if deployment.counts() == counts:
            return True
        if any(map(_may_publish, crew.values())) or _has_open_transaction(deployment):
            busy_at = time.monotonic()
        time.sleep(0.2)  # a scrape takes the workers' time
        return time.monotonic() - busy_at > QUIET_SECONDS

    eventually(settled, "the last snapshots")


def _may_publish(worker):
    return worker.get("/readyz")[0] != 200 or worker.metric("livecurve_oldest_unpublished_seconds")


def _has_open_transaction(deployment):
    admin, topic = deployment.admin, deployment.topics["estimates"]
    wanted = [tp for tp in partitions(admin) if tp[0] == topic]

    def ends(isolation):
        asked = {TopicPartition(*tp): OffsetSpec.latest() for tp in wanted}
        found = admin.list_offsets(asked, isolation_level=isolation)
        return sum(future.result().offset for future in found.values())

    return insist(
        lambda: ends(IsolationLevel.READ_COMMITTED) < ends(IsolationLevel.READ_UNCOMMITTED)
    )


def _compare(curve, snapshot, table, state):
    if snapshot is None or snapshot["n"] != len(table):
        return f"n is {snapshot and snapshot['n']}, not {len(table)}"
    model, key = curve
    library = traffic.learn(traffic.new_estimator(model), table)
    if key.startswith("scattered"):  # these rows had no single order
        return _inaccuracy(model, snapshot, library)
    if state and _is_automatic(curve):
        # Releases summarise rows differently, so the exact reference goes on from the old state.
        if key.startswith("steady") and (problem := _inaccuracy(model, snapshot, library)):
            return problem
        library = traffic.learn(estimators.from_bytes(state.estimator), table[state.summary.n :])
    names = differences(snapshot, library)
    return f"{names} differ" if names else None


def _is_automatic(curve):
    return "c" not in traffic.KEYWORDS[curve[0]]


def _inaccuracy(model, snapshot, library):
    ours = _error(model, _floats(snapshot["points"]), _floats(snapshot["estimate"]))
    usual = max(_error(model, library.points, library.estimate), library.mse)
    return None if ours < 5 * usual else f"the error is {ours:.2g}, against a usual {usual:.2g}"


def _error(model, points, estimate):
    inner = (points > 0.05) & (points < 0.95)
    return np.mean((estimate - (1 if model == "auto" else traffic.truth(points)))[inner] ** 2)


def _floats(values):
    """JSON has null for whatever is not finite."""
    floats = np.array(values, float)
    return np.where(np.isfinite(floats), floats, np.nan)
