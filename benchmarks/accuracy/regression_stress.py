"""The automatic regression on streams in a bad order, with defects, or of an awkward kind."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.regression_shapes import (
    POWER,
    SINE,
    VARYING,
    WAVE,
    RegressionShape,
    Sample,
)
from benchmarks.accuracy.report import Figure, Run
from estimators import Regression, from_bytes
from estimators.arrays import Floats

N = 10**5
START = 5000
BULK = 0.01
SHAPES = (SINE, POWER, VARYING)


def rows(sample: Sample, index: object) -> Sample:
    return tuple(column[index] for column in sample)


def order(run: Run) -> Iterator[Figure]:
    for shape in SHAPES:
        middle, points = shape.design.median(), shape.points(BULK)
        starts: dict[str, Callable[[Floats], Floats]] = {
            "x sorted": lambda x: x,
            "a constant start": lambda x, middle=middle: 0 * x + middle,
            "a narrow start": lambda x, middle=middle: middle + (x - middle) / 100,
            "a start ten times too wide": lambda x, middle=middle: middle + (x - middle) * 10,
        }
        for name, start in starts.items():
            ordered = shuffled = 0.0
            for rng in run.replications():
                x = shape.design.rvs(N, random_state=rng)
                x[:START] = start(x[:START])
                sample = shape.observed(np.sort(x) if name == "x sorted" else x, rng)
                ordered += shape.error(shape.fitted(sample), points)
                shuffled += shape.error(shape.fitted(rows(sample, rng.permutation(N))), points)
            yield Figure(3, f"{shape.name}: {name}, over shuffled", ordered / shuffled, high=1.5)


def defects(run: Run) -> Iterator[Figure]:
    for shape in (*SHAPES, WAVE):
        points, errors, counted = shape.points(BULK), {}, []
        for rng in run.replications():
            x, *rest = sample = shape.sample(N, rng)
            few = np.append(0, rng.choice(N, 4))
            trials = {
                "clean": (sample, points),
                "x at -9999": ((spoilt(x, few, -9999), *rest), points),
                "x at 1e15": ((spoilt(x, few, 1e15), *rest), points),
                "x scaled by 1e-9": ((x * 1e-9, *rest), points * 1e-9),
                "x offset by 1.7e12": ((x + 1.7e12, *rest), points + 1.7e12),
                "y at 1e15": ((*sample[:-1], spoilt(sample[-1], few, 1e15)), points),
            }
            for name, (stream, at) in trials.items():
                estimator = shape.fitted(stream)
                error = np.mean((estimator.predict(at) - shape.truth(points)) ** 2)
                errors[name] = errors.get(name, 0.0) + error
            counted.append(estimator.snapshot().set_aside / len(set(few)))
        for name in list(errors)[1:]:
            yield Figure(
                3, f"{shape.name}: {name}, over clean", errors[name] / errors["clean"], high=1.5
            )
        yield Figure(3, f"{shape.name}: share of absurd y counted", float(np.mean(counted)), 1, 1)


def spoilt(values: Floats, index: Floats, value: float) -> Floats:
    values = values.copy()
    values[index] = value
    return values


def nothing_lost(run: Run) -> Iterator[Figure]:
    heavy = idle = 0
    for rng in run.replications():
        x, y = POWER.sample(N, rng)
        heavy += POWER.fitted((x, y + rng.pareto(1.5, N))).snapshot().set_aside
        idle += POWER.fitted((x, spoilt(2000 * y, np.arange(144), 0))).snapshot().set_aside
    yield Figure(3, "rows set aside, Pareto (1.5) noise in y", heavy, high=0)
    yield Figure(3, "rows set aside, a turbine at 0 for a day", idle, high=0)


def awkward_designs(run: Run) -> Iterator[Figure]:
    """With unit noise and n = 1,000, a sound answer is well within 0.1 in mean square."""
    line = RegressionShape("", lambda x: np.log1p(np.abs(x)), 1.0)
    designs: dict[str, Callable[[np.random.Generator], Floats]] = {
        "lognormal (sigma 2) x": lambda rng: rng.lognormal(0, 2, 1000),
        "Pareto x": lambda rng: rng.pareto(1.5, 1000),
        "80% of x exactly 0": lambda rng: rng.exponential(size=1000) * (rng.random(1000) > 0.8),
        "constant x": lambda rng: np.full(1000, 7.0),
        "three distinct x": lambda rng: rng.choice([0.0, 1.0, 5.0], 1000),
    }
    for name, design in designs.items():
        errors = []
        for rng in run.replications():
            x = design(rng)
            points = np.quantile(x, np.linspace(0.01, 0.99, 99), method="nearest")
            errors.append(line.error(line.fitted(line.observed(x, rng)), points))
        yield Figure(4, f"regression MSE, {name}", float(np.mean(errors)), high=0.1)

    invented, lost = [], []
    for rng in run.replications():
        x = rng.uniform(0, 0.4, 1000) + 0.6 * (rng.random(1000) < 0.5)
        estimator = SINE.fitted(SINE.observed(x, rng))
        invented.append(np.isfinite(estimator.predict(np.linspace(0.43, 0.57, 15))).mean())
        lost.append(np.isnan(estimator.predict(x)).mean())
    yield Figure(4, "regression: share of a gap with an estimate", float(np.mean(invented)), high=0)
    yield Figure(4, "regression: share of the data without one", float(np.mean(lost)), high=0)


def size_and_merging(run: Run) -> Iterator[Figure]:
    for shape, limit in ((POWER, 32_768), (WAVE, 999_999)):
        estimator, rng, sizes = Regression(), np.random.default_rng(run.seed), []
        for n in np.geomspace(10, 10**4 if run.quick else 10**5, 120).astype(int):
            estimator.update(*shape.sample(n, rng))
            sizes.append(len(estimator.to_bytes()))
        yield Figure(7, f"most bytes, {shape.name}", max(sizes), high=limit)

    for shape in (*SHAPES, WAVE):
        single = merged = 0.0
        for rng in run.replications():
            sample = shape.sample(N, rng)
            first, *others = (shape.fitted(rows(sample, slice(k, None, 8))) for k in range(8))
            for other in others:
                first.merge(other)
            single += shape.error(shape.fitted(sample))
            merged += shape.error(first)
        yield Figure(7, f"{shape.name}: eight shards over one stream", merged / single, 0.9, 1.1)


def forgetting(run: Run) -> Iterator[Figure]:
    after = replace(SINE, truth=lambda x: SINE.truth(x) + 3 * x, noise=0.1)
    points, left, covered = SINE.points(), [], []
    for rng in run.replications():
        estimator = SINE.fitted(SINE.sample(50_000, rng), half_life=2000)
        snapshot, truth = estimator.snapshot(at=points), SINE.truth(points)
        covered.append(np.mean((snapshot.lower <= truth) & (truth <= snapshot.upper)))
        estimator.update(*after.sample(10_000, rng))
        left.append(np.mean(np.abs(estimator.predict(points) - after.truth(points))) / 1.5)
    yield Figure(
        9, "regression: change left after five half-lives", float(np.mean(left)), high=0.05
    )
    yield Figure(9, "regression: coverage with a half-life", float(np.mean(covered)), 0.9, 0.98)


def snapshot_time(run: Run) -> Iterator[Figure]:
    """The median processor time of a snapshot from a state just loaded, selection included."""
    cases = [(SINE, 20), (SINE, 1000), (SINE, N), (POWER, N), (VARYING, N), (WAVE, N)]
    for shape, n in cases:
        state = shape.fitted(shape.sample(n, np.random.default_rng(run.seed))).to_bytes()
        times = []
        for _ in range(200 if shape.inputs == 1 else 10):
            estimator, start = from_bytes(state), time.process_time()
            estimator.snapshot()
            times.append(time.process_time() - start)
        yield Figure(
            9, f"snapshot, microseconds, {shape.name}, n = {n:,}", 1e6 * float(np.median(times))
        )


CHECKS = [
    order,
    defects,
    nothing_lost,
    awkward_designs,
    size_and_merging,
    forgetting,
    snapshot_time,
]
