"""The automatic density on bad orders, defects and awkward data; its size, merging and speed."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import stats

from benchmarks.accuracy.density import Judge, fitted
from benchmarks.accuracy.density_shapes import MARRON_WAND, paper_mixture
from benchmarks.accuracy.report import Figure, Run
from estimators import Density
from estimators.arrays import Floats

N = 10**5
START = 5000
SHAPES = {"mixture": paper_mixture(1), "claw": MARRON_WAND["claw"], "p = 2": paper_mixture(2)}


def _sorted(x: Floats) -> Floats:
    return x[np.argsort(x.reshape(len(x), -1)[:, 0])]


def _narrow_start(x: Floats) -> Floats:
    """The same rows, with the START nearest to 1 first."""
    distance = np.abs(x.reshape(len(x), -1)[:, 0] - 1)
    return x[np.argsort(distance > np.partition(distance, START)[START], kind="stable")]


ORDERS: dict[str, Callable[[Floats], Floats]] = {
    "sorted": _sorted,
    "constant start": lambda x: np.concatenate([np.ones_like(x[:START]), x[START:]]),
    "narrow start": _narrow_start,
    "start ten times too wide": lambda x: np.concatenate([10 * x[:START], x[START:]]),
}


def order(run: Run) -> Iterator[Figure]:
    """Each order against the same rows shuffled, and against the density that they have."""
    for name, shape in SHAPES.items():
        clean = Judge.of(shape, tail=0.005)
        wide = shape.pdf(clean.points / 10) / 10**shape.inputs
        truths = {
            "constant start": clean.truth * (1 - START / N),
            "start ten times too wide": clean.truth + (wide - clean.truth) * START / N,
        }
        away_from_atom = np.abs(clean.points.reshape(len(wide), -1) - 1).max(axis=1) > 0.2
        for label, arrange in ORDERS.items():
            volumes = clean.volumes * (away_from_atom | (label != "constant start"))
            judge = Judge(clean.points, volumes, truths.get(label, clean.truth))
            ordered = shuffled = 0.0
            for rng in run.replications():
                x = arrange(shape.rvs(N, rng))
                ordered += judge.automatic(x)
                shuffled += judge.automatic(rng.permutation(x))
            yield Figure(3, f"density: {name}, {label}", ordered / shuffled, high=1.5)


def defects(run: Run) -> Iterator[Figure]:
    for name, shape in {**SHAPES, "exponential": stats.expon()}.items():
        judge = Judge.of(shape, tail=0.005)
        errors: dict[str, float] = {}
        for rng in run.replications():
            x = shape.rvs(size=N, random_state=rng)
            found = {"clean": judge.automatic(x)}
            for value in (-9999, 1e15):
                spoilt = x.copy()
                spoilt[[0, 7, 500, 30_000, N - 1]] = value
                found[f"five values at {value:g}"] = judge.automatic(spoilt)
            tiny = fitted(x * 1e-9).predict(judge.points * 1e-9) * 1e-9**x.ndim
            found["scaled by 1e-9"] = judge.error(tiny)
            far = judge.points + 1.7e12
            offset = judge._replace(truth=shape.pdf(far - 1.7e12))
            found["offset by 1.7e12"] = offset.error(fitted(x + 1.7e12).predict(far))
            if name in ("mixture", "p = 2"):
                step = x.std() / 10
                found["rounded to a tenth of its sd"] = judge.automatic(np.round(x / step) * step)
            errors = {label: errors.get(label, 0.0) + error for label, error in found.items()}
        clean = errors.pop("clean")
        for label, error in errors.items():
            yield Figure(3, f"density: {name}, {label}", error / clean, high=1.5)


def _mixed(x: Floats, rng: np.random.Generator, shares: dict[float, float]) -> Floats:
    steps = rng.choice(list(shares), x.shape, p=list(shares.values()))
    return np.round(x / steps) * steps


RECORDERS: dict[str, Callable[[Floats, np.random.Generator], Floats]] = {
    "rounded to 10": lambda x, rng: x.round(-1),
    "heaped on 5s and 10s": lambda x, rng: _mixed(x, rng, {1: 0.5, 5: 0.25, 10: 0.25}),
    "whole numbers among tenths": lambda x, rng: _mixed(x, rng, {0.1: 0.3, 1: 0.7}),
    "converted and rounded again": lambda x, rng: np.round(np.round(x / 1.8) * 1.8),
    "half through float32": lambda x, rng: np.where(
        rng.random(x.shape) < 0.5, x.round(1), x.round(1).astype(np.float32)
    ),
    "sent twice": lambda x, rng: np.repeat(x[::2], 2, axis=0),
}


def recorders(run: Run) -> Iterator[Figure]:
    """A comb climbs and falls many times as far as the hill that it stands for."""
    shape, points = stats.norm(120, 15), np.linspace(75, 165, 2000)
    truth = shape.pdf(points)
    for name, record in RECORDERS.items():
        climbs, misplaced = [], 0.0
        for n in run.sizes(100, 1000, 10**4, 10**5, 10**6):
            samples = (record(shape.rvs(n, rng), rng) for rng in run.replications())
            curves = np.array([fitted(x).predict(points) for x in samples])
            climbs.append(np.abs(np.diff(curves)).sum(axis=1).mean() / np.abs(np.diff(truth)).sum())
            misplaced = np.trapezoid(np.abs(curves - truth), points).mean() / 2
        note = f"mass misplaced at the largest n: {misplaced:.1%}"
        label = f"density: {name}, climb and fall over the truth's, worst n"
        yield Figure(3, label, max(climbs), high=1.5, note=note)


def quantiles(run: Run) -> Iterator[Figure]:
    shapes = {"lognormal, sigma 2": stats.lognorm(2)}
    shapes |= {f"Pareto {index}": stats.pareto(index) for index in (1, 1.5, 3)}
    for name, shape in shapes.items():
        worst = {}
        for n in run.sizes(1000, 2000, 5000, 10**4, 10**5, 10**6):
            samples = (shape.rvs(size=n, random_state=rng) for rng in run.replications())
            worst[n] = max(
                np.abs(fitted(x).quantile([0.5, 0.99]) / np.quantile(x, [0.5, 0.99]) - 1).max()
                for x in samples
            )
        label = f"density: {name}, worst relative error of the median and 99th percentile"
        note = f"at n = {max(worst, key=worst.__getitem__):,}"
        yield Figure(4, label, max(worst.values()), high=0.02, note=note)


AWKWARD_SAMPLES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "exponential": lambda rng, n: rng.exponential(size=n),
    "lognormal, sigma 2": lambda rng, n: rng.lognormal(0, 2, n),
    "Pareto 1.5": lambda rng, n: 1 + rng.pareto(1.5, n),
    "80% zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    "constant": lambda rng, n: np.full(n, 42.0),
    "three values": lambda rng, n: rng.choice([1.0, 2.0, 5.0], n, p=[0.5, 0.3, 0.2]),
    "a gap": lambda rng, n: rng.random(n) + 2 * (rng.random(n) < 0.5),
}


def mass_and_least(density: Density, x: Floats) -> tuple[float, float]:
    """The integral of `predict`, and its least value, on a grid that is fine near every row."""
    anchors = np.union1d(np.quantile(x, np.linspace(0, 1, 400)), np.sort(x)[-100:])
    margin = np.ptp(x) + 1
    outside = np.geomspace(1e-9 * margin, margin, 200)
    anchors = np.concatenate([anchors[0] - outside[::-1], anchors, anchors[-1] + outside])
    grid = np.interp(np.linspace(0, 1, 300_000), np.linspace(0, 1, len(anchors)), anchors)
    grid = np.union1d(grid, np.linspace(anchors[0], anchors[-1], 100_000))
    values = density.predict(grid)
    return float(np.trapezoid(values, grid)), float(values.min())


def soundness(run: Run) -> Iterator[Figure]:
    for name, draw in AWKWARD_SAMPLES.items():
        samples = (draw(rng, n) for n in (1000, N) for rng in run.replications())
        masses, least = np.array([mass_and_least(fitted(x), x) for x in samples]).T
        yield Figure(4, f"density: {name}, worst |mass - 1|", abs(masses - 1).max(), high=0.005)
        yield Figure(4, f"density: {name}, least value", least.min(), low=0)
    below = np.linspace(-1, 0, 10_001)
    for shift in (0, -10):
        leaks = [
            np.trapezoid(fitted(rng.exponential(size=1000) + shift).predict(below + shift), below)
            for rng in run.replications()
        ]
        label = f"density: exponential from {shift}, n = 1,000, most mass below that"
        yield Figure(4, label, max(leaks), high=0.005)


def size_and_merging(run: Run) -> Iterator[Figure]:
    for name, shape in SHAPES.items():
        judge, whole, merged = Judge.of(shape), 0.0, 0.0
        for rng in run.replications():
            x, total = shape.rvs(N, rng), Density()
            for shard in np.array_split(x, 8):
                total.merge(fitted(shard))
            whole += judge.automatic(x)
            merged += judge.error(total.predict(judge.points))
        yield Figure(7, f"density: {name}, eight shards over one stream", merged / whole, 0.9, 1.1)

        density, largest, rng = Density(), 0, next(run.replications())
        while density.n < run.sizes(N, 10**7)[-1]:
            density.update(shape.rvs(1 + density.n // 200, rng))
            largest = max(largest, len(density.to_bytes()))
        limit = 32_000 if shape.inputs == 1 else 999_999
        yield Figure(7, f"density: {name}, most bytes at any n", largest, high=limit)


def forgetting(run: Run) -> Iterator[Figure]:
    rng, judge = next(run.replications()), Judge.of(stats.norm())
    before = stats.norm(3, 10)
    density = fitted(before.rvs(size=N, random_state=rng), half_life=10_000)
    density.update(rng.normal(size=50_000))
    left = np.abs(density.predict(judge.points) - judge.truth) @ (judge.volumes * judge.truth)
    change = np.abs(before.pdf(judge.points) - judge.truth) @ (judge.volumes * judge.truth)
    yield Figure(
        9, "density: share of a change left after five half-lives", left / change, high=0.05
    )

    errors, largest, batches = [], 0, 200 if run.quick else 2000
    for _ in range(batches):
        density.update(rng.normal(size=50_000))
        errors.append(judge.error(density.predict(judge.points)))
        largest = max(largest, len(density.to_bytes()))
    growth = np.mean(errors[-batches // 4 :]) / np.mean(errors[5 : batches // 4])
    label = f"density: {density.n:.0e} rows with half_life"
    yield Figure(9, f"{label}, late error over early", growth, high=1.3)
    yield Figure(9, f"{label}, most bytes", largest, high=32_000)


def speed(run: Run) -> Iterator[Figure]:
    from KDEpy import FFTKDE

    def seconds(job: Callable[[], object]) -> float:
        timed = partial(_cpu_seconds, job)
        return float(np.median([timed() for _ in range(6)][1:]))

    x = paper_mixture(1).rvs(10**7, next(run.replications()))
    ours = seconds(lambda: fitted(x).snapshot())
    theirs = seconds(lambda: FFTKDE(bw="ISJ").fit(x).evaluate())
    label = "density: CPU time for 10^7 values and a snapshot, over KDEpy's FFTKDE with ISJ"
    yield Figure(9, label, ours / theirs, high=0.5, note=f"{ours:.3f} s against {theirs:.3f} s")


def _cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


CHECKS = [order, defects, recorders, quantiles, soundness, size_and_merging, forgetting, speed]
