"""The automatic regression on known curves: its error beside others', its bands and its own MSE."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from benchmarks.accuracy.regression_shapes import (
    POWER,
    SHAPES,
    SINE,
    UNEQUAL,
    VARYING,
    WAVE,
    RegressionShape,
)
from benchmarks.accuracy.report import Figure, Run
from estimators.arrays import Floats
from estimators.cmse import START

C_STEP = 1.25


def least(error: Callable[[float], float], start: float) -> tuple[float, float]:
    """The c that makes `error` least, walking downhill from `start`, and that error."""
    at = cache(lambda step: np.nan_to_num(error(start * C_STEP**step), nan=np.inf))
    step = 0
    while (better := min((step, step + 1, step - 1), key=at)) != step or at(step) == np.inf:
        step = better if better != step else step + 2
    return start * C_STEP**step, float(at(step))


def oracle(
    run: Run,
    shape: RegressionShape,
    n: int,
    points: Floats,
    correlated: bool = False,
    **settings: float,
) -> tuple[float, float]:
    """Our mean error over that of the local linear recursion at its best c for the same samples."""

    def error(**chosen: object) -> float:
        samples = (shape.sample(n, rng, correlated) for rng in run.replications())
        return float(np.mean([shape.error(shape.fitted(s, **chosen), points) for s in samples]))

    start = 0.4 * shape.design.std() * (n**-0.2 if settings else 1)
    c, theirs = least(lambda c: error(c=c, at=points, **settings), start)
    return error() / theirs, c


def against_online(run: Run) -> Iterator[Figure]:
    cases = [
        (SINE, 10**5, SINE.points(), "", 2 / 3),
        (VARYING, 10**5, np.linspace(0, 1, 11), ", the paper's 11 points", 1),
        *(
            (POWER, n, POWER.points(0.005)[::2], "", 1.4)
            for n in run.sizes(10**3, 10**4, 10**5, 10**6)
        ),
        *((POWER, n, np.linspace(1, 17, 81), ", even steps", 1.4) for n in (10**3, 10**5)),
    ]
    for shape, n, points, where, limit in cases:
        ratio, c = oracle(run, shape, n, points)
        yield Figure(1, f"{shape.name}, n = {n:,}{where}", ratio, high=limit, note=f"c = {c:.2g}")


def other_shapes(run: Run) -> Iterator[Figure]:
    for shape in (WAVE, *SHAPES[-5:]):
        ratio, c = oracle(run, shape, 10**4, shape.points(0.01))
        yield Figure(1, f"{shape.name}, n = 10,000", ratio, note=f"c = {c:.2g}")


def against_statsmodels(run: Run) -> Iterator[Figure]:
    """Its cross-validation takes time in n^2, hence the small n."""
    from statsmodels.nonparametric.kernel_regression import KernelReg

    for shape in (SINE, POWER):
        points, ours, theirs = shape.points(0.01), [], []
        for rng in run.replications():
            x, y = shape.sample(300, rng)
            ours.append(shape.error(shape.fitted((x, y)), points))
            with warnings.catch_warnings(action="ignore"):
                fitted = KernelReg(y, x, "c", reg_type="ll", bw="cv_ls").fit(points)[0]
            theirs.append(np.mean((fitted - shape.truth(points)) ** 2))
        name = f"{shape.name}, n = 300, over statsmodels' KernelReg"
        yield Figure(1, name, float(np.mean(ours) / np.mean(theirs)))


def coverage(shape: RegressionShape, estimator: object) -> float:
    """The share of points in the central 98% of the data at which the band holds the truth."""
    points = shape.points(0.01)
    snapshot, truth = estimator.snapshot(at=points), shape.truth(points)
    return float(np.mean((snapshot.lower <= truth) & (truth <= snapshot.upper)))


def bands_and_mse(run: Run) -> Iterator[Figure]:
    for shape in SHAPES:
        # The estimated MSE is over all the data, so the measured one reaches as far as the curve.
        fine = shape.points(count=2000)
        for n in run.sizes(10**4, 10**5, *[10**6] * (shape in (SINE, POWER))):
            covered, ratios = [], []
            for rng in run.replications():
                estimator = shape.fitted(shape.sample(n, rng))
                covered.append(coverage(shape, estimator))
                known = ~np.isnan(estimator.predict(fine).reshape(len(fine), -1)[:, 0])
                ratios.append(estimator.snapshot().mse / shape.error(estimator, fine[known]))
            name = f"{shape.name}, n = {n:,}"
            yield Figure(5, f"coverage, {name}", float(np.mean(covered)), 0.90, 0.98)
            yield Figure(6, f"MSE, {name}", float(np.median(ratios)), 0.5, 2)


def serial_correlation(run: Run) -> Iterator[Figure]:
    for shape in (SINE, UNEQUAL, POWER, VARYING):
        for n in (10**4, 10**5):
            samples = (shape.sample(n, rng, correlated=True) for rng in run.replications())
            covered = np.mean([coverage(shape, shape.fitted(sample)) for sample in samples])
            name = f"AR(1), {shape.name}, n = {n:,}"
            yield Figure(5, f"coverage, {name}", float(covered), 0.85)
            if n == 10**4 or shape is SINE:
                ratio, _ = oracle(run, shape, n, shape.points(0.01)[::2], correlated=True, alpha=0)
                yield Figure(5, f"error over the best fixed bandwidth's, {name}", ratio, high=2)


def cmse(run: Run) -> Iterator[Figure]:
    """The measured CMSE is the estimator's own, with the truth declared."""
    for shape in (*(shape for shape in SHAPES if shape.inputs == 1), WAVE):
        for n in (10**4, 10**5) if shape in SHAPES[:3] else (10**4,):
            ratios = []
            for rng in run.replications():
                sample = shape.sample(n, rng)
                measured = shape.fitted(sample, truth=shape.truth).snapshot().cmse
                ratios.append(shape.fitted(sample).snapshot().cmse / measured)
            name = f"CMSE from {START}, {shape.name}, n = {n:,}"
            yield Figure(6, name, float(np.median(ratios)), 0.5, 2)


CHECKS = [
    against_online,
    other_shapes,
    against_statsmodels,
    bands_and_mse,
    serial_correlation,
    cmse,
]
