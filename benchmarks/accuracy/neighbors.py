"""Streaming nearest neighbours beside the batch estimators on exact ranks."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import stats

from benchmarks.accuracy.regression import coverage
from benchmarks.accuracy.regression_shapes import POWER, SINE, WAVE, RegressionShape, Sample
from benchmarks.accuracy.report import Figure, Run
from estimators import NearestNeighbor
from estimators.arrays import Floats

C = 0.2
LOGNORMAL = stats.lognorm(1)
SHAPES = [
    replace(SINE, name="uniform"),
    RegressionShape("lognormal", lambda x: 2 + np.sin(np.log(x)), 1.0, LOGNORMAL),
]


def fitted(sample: Sample, **settings: float) -> NearestNeighbor:
    estimator = NearestNeighbor(**settings)
    estimator.update(*sample)
    return estimator


def batch(x: Floats, y: Floats, points: Floats, h: float) -> tuple[Floats, Floats]:
    """Yang-Stute and local linear MEDPI on exact ranks, tied rows sharing their mean y."""
    n = len(x)
    values, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    in_order = np.repeat(np.bincount(group, y) / counts, counts)
    centres = np.interp(points, values, (counts.cumsum() - counts / 2) / n)
    t0, t1 = np.empty((2, len(points)))
    for place, centre in enumerate(centres):
        near = slice(max(int((centre - 6 * h) * n), 0), min(int((centre + 6 * h) * n), n))
        u = ((np.arange(near.start, near.stop) + 0.5) / n - centre) / h
        terms = np.exp(-0.5 * u * u) * in_order[near] / (n * h * np.sqrt(2 * np.pi))
        t0[place], t1[place] = terms.sum(), terms @ u
    # The moments of the normal kernel between the ends of the rank scale.
    a, b, normal = -centres / h, (1 - centres) / h, stats.norm
    s0, s1 = normal.cdf(b) - normal.cdf(a), normal.pdf(a) - normal.pdf(b)
    s2 = s0 + a * normal.pdf(a) - b * normal.pdf(b)
    return t0, (s2 * t0 - s1 * t1) / (s0 * s2 - s1**2)


def against_batch(run: Run) -> Iterator[Figure]:
    for shape in SHAPES:
        for order in ("shuffled", "sorted", "tied"):
            for n in (10**3, 10**5):
                errors = np.zeros((2, 2))
                for rng in run.replications():
                    x, points = shape.design.rvs(n, random_state=rng), shape.points()[::2]
                    if order == "tied":
                        x, points = np.ceil(x * 40) / 40, np.ceil(points * 40) / 40
                    sample = shape.observed(np.sort(x) if order == "sorted" else x, rng)
                    ours = [fitted(sample, c=C, degree=d).predict(points) for d in (0, 1)]
                    both = np.array([ours, batch(*sample, points, C * n**-0.2)])
                    errors += np.mean((both - shape.truth(points)) ** 2, axis=2)
                for name, ratio in zip(("Yang-Stute", "MEDPI"), errors[0] / errors[1], strict=True):
                    label = f"{name} over batch, {shape.name}, {order}, n = {n:,}"
                    yield Figure(8, label, float(ratio), 0.95, 1.05)


def boundary(run: Run) -> Iterator[Figure]:
    shape, shifts, ends = RegressionShape("", lambda x: 2 + x, 1.0), [], []
    for rng in run.replications():
        x, y = shape.sample(10**5, rng)
        points, medpi = np.linspace(0, 1, 101), fitted((x, y), c=C)
        shifted = fitted((x, y + 1000), c=C).predict(points) - medpi.predict(points)
        shifts.append(np.abs(shifted - 1000).max())
        ends.append([fitted((x, y), c=C, degree=0).predict([0.0])[0], medpi.predict([0.0])[0]])
    yang_stute, medpi_bias = np.mean(ends, axis=0) - 2
    yield Figure(8, "MEDPI: largest error in a shift of 1,000", float(max(shifts)), high=1e-6)
    yield Figure(8, "bias at the boundary, where y is 2: Yang-Stute", float(yang_stute))
    yield Figure(8, "bias at the boundary, where y is 2: MEDPI", float(medpi_bias), -0.02, 0.02)


def bands_and_mse(run: Run) -> Iterator[Figure]:
    cases = [(shape, {}) for shape in (*SHAPES, POWER, WAVE)]
    cases += [(SHAPES[0], {"c": C}), (SHAPES[1], {"c": C}), (WAVE, {"c": C})]
    for shape, settings in cases:
        for n in (10**4, 10**5) if shape.inputs == 1 else (10**4,):
            covered, ratios = [], []
            for rng in run.replications():
                estimator = fitted(shape.sample(n, rng), **settings)
                covered.append(coverage(shape, estimator))
                ratios.append(estimator.snapshot().mse / shape.error(estimator))
            name = f"neighbours, {'c = 0.2' if settings else 'automatic'}, {shape.name}, n = {n:,}"
            yield Figure(5, f"coverage, {name}", float(np.mean(covered)), 0.90, 0.98)
            yield Figure(6, f"MSE, {name}", float(np.median(ratios)), 0.5, 2)


def correlation_and_cmse(run: Run) -> Iterator[Figure]:
    for shape in SHAPES:
        covered, ratios = [], []
        for rng in run.replications():
            covered.append(coverage(shape, fitted(shape.sample(10**4, rng, correlated=True))))
            sample = shape.sample(10**4, rng)
            ratios.append(
                fitted(sample).snapshot().cmse / fitted(sample, truth=shape.truth).snapshot().cmse
            )
        name = f"neighbours, automatic, {shape.name}, n = 10,000"
        yield Figure(5, f"coverage, AR(1), {name}", float(np.mean(covered)), 0.85)
        yield Figure(6, f"CMSE, {name}", float(np.median(ratios)), 0.5, 2)


CHECKS = [against_batch, boundary, bands_and_mse, correlation_and_cmse]
