"""The library against the numpy recursion, KDEpy and River."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.speed import installs
from benchmarks.speed.models import HIGH, LOW, MODELS, Model, Rows, simulate
from benchmarks.speed.report import Cell, Finding, Table, Target
from benchmarks.speed.stage import Failed, Stage, on_contender_core, output_of
from benchmarks.speed.timing import cpu_seconds
from estimators import Density
from estimators.arrays import Floats

_POINTS = np.linspace(LOW, HIGH, 512)
_C = 5.0  # the normal reference: 1.06 standard deviations of x
_NUMPY_ROWS = 10_000  # its cost for a row does not fall with n
_TURNS = 21
_SINGLES = 100_000
_COLUMNS = ("", "Rows", "livecurve, ns a row", "Peer", "Peer, ns a row")


def library(stage: Stage) -> Iterator[Finding]:
    """The library against the numpy recursion, KDEpy and River."""
    size = 100_000 if stage.quick else 1_000_000
    lines: list[list[Cell]] = []
    for name, recursion in (("density", _numpy_density), ("regression", _numpy_local_linear)):
        stage.say(f"{name} with c")
        model = Model(name, MODELS[name].arguments, {"c": _C, "at": _POINTS})
        few, many = simulate(_NUMPY_ROWS), simulate(size)
        _require_equal(_estimate(model, few), recursion(few))
        calls = partial(_estimate, model, many), partial(recursion, few)
        with on_contender_core():  # in turn, since the machine's speed wanders
            timings = [[cpu_seconds(call, repeats=1) for call in calls] for _ in range(_TURNS)]
        ours, theirs = 1e9 * np.median(timings, axis=0) / (size, _NUMPY_ROWS)
        label = f"{name.capitalize()} with `c` on 512 points"
        lines.append([label, size, ours, "numpy recursion", theirs])
        yield Target(f"{label}: rate over the numpy recursion's", theirs / ours, low=100)

    stage.say("KDEpy and River")
    values = 10 * np.random.default_rng(0).weibull(2, 10 * size)
    np.save(path := stage.folder / "values.npy", values)
    peers = [str(installs.python()), "-m", "benchmarks.speed.peers.libraries"]
    kdepy, river = map(float, output_of([*peers, str(path), str(_SINGLES)]).split())
    with on_contender_core():
        batch = cpu_seconds(partial(_estimate, MODELS["density"], {"x": values}))
        single = cpu_seconds(partial(_one_at_a_time, values[:_SINGLES].tolist()))
    for label, rows, ours, peer, theirs in (
        ("Automatic density and its snapshot", values.size, batch, "KDEpy `FFTKDE`, ISJ", kdepy),
        ("Single `update` calls", _SINGLES, single, "River `sketch.Histogram`", river),
    ):
        lines.append([label, rows, 1e9 * ours / rows, peer, 1e9 * theirs / rows])
    yield Table(_COLUMNS, lines)
    yield Target("Automatic density: time over KDEpy's", batch / kdepy, high=0.5)
    yield Target("Single updates: rate over River's", river / single, low=1)


def _estimate(model: Model, rows: Rows) -> Floats:
    return model.fit(rows).snapshot().estimate


def _one_at_a_time(values: list[float]) -> None:
    density = Density()
    for value in values:
        density.update(value)
    density.snapshot()


def _numpy_density(rows: Rows) -> Floats:
    total = np.zeros_like(_POINTS)
    for i, x in enumerate(rows["x"].tolist(), 1):
        h = _C * i**-0.2
        total += np.exp((x - _POINTS) ** 2 * (-0.5 / h**2)) / h
    return total / (len(rows["x"]) * np.sqrt(2 * np.pi))


def _numpy_local_linear(rows: Rows) -> Floats:
    s0, s1, s2, t0, t1 = np.zeros((5, len(_POINTS)))
    for i, (x, y) in enumerate(zip(rows["x"].tolist(), rows["y"].tolist(), strict=True), 1):
        h, gaps = _C * i**-0.2, x - _POINTS
        weights = np.exp(gaps**2 * (-0.5 / h**2)) / h
        first = weights * gaps
        s0 += weights
        s1 += first
        s2 += first * gaps
        t0 += weights * y
        t1 += first * y
    return (s2 * t0 - s1 * t1) / (s0 * s2 - s1**2)


def _require_equal(ours: Floats, theirs: Floats) -> None:
    if not np.allclose(ours, theirs, rtol=0, atol=1e-5 * np.ptp(theirs)):
        raise Failed("the library and the numpy recursion give different curves")
