"""The automatic density on smooth shapes: its error beside others', its bands and its own MSE."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.density_shapes import (
    AWKWARD,
    HELD_OUT,
    MARRON_WAND,
    Mixture,
    Shape,
    correlated,
    paper_mixture,
)
from benchmarks.accuracy.report import Figure, Run
from estimators import Density
from estimators.arrays import Floats

SIZES = (10**3, 10**4, 10**5, 10**6)


class Judge(NamedTuple):
    """Points at which an estimate is compared with the truth, and the volume around each."""

    points: Floats
    volumes: Floats
    truth: Floats

    @classmethod
    def of(cls, shape: Shape, tail: float = 0.0002) -> "Judge":
        """Even steps and even shares together, so that both peaks and tails are resolved."""
        if isinstance(shape, Mixture) and shape.inputs == 2:
            line = np.linspace(-7, 7, 41)
            points = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
            return cls(points, np.full(len(points), (line[1] - line[0]) ** 2), shape.pdf(points))
        quantiles = shape.ppf(np.linspace(tail, 1 - tail, 250))
        edges = np.union1d(quantiles, np.linspace(quantiles[0], quantiles[-1], 250))
        points = (edges[1:] + edges[:-1]) / 2
        return cls(points, np.diff(edges), shape.pdf(points))

    def error(self, estimate: Floats) -> float:
        """The integrated squared error."""
        return float((estimate - self.truth) ** 2 @ self.volumes)

    def automatic(self, x: Floats) -> float:
        """That of `Density()` on a sample."""
        return self.error(fitted(x).predict(self.points))


def fitted(x: Floats, **settings: object) -> Density:
    density = Density(**settings)
    density.update(x)
    return density


def coverage(density: Density, shape: Shape) -> float:
    """The share of points in the central 98% of the data at which the band holds the truth."""
    points = shape.ppf(np.linspace(0.01, 0.99, 197))
    snapshot, truth = density.snapshot(at=points), shape.pdf(points)
    return float(np.mean((snapshot.lower <= truth) & (truth <= snapshot.upper)))


def over_online(run: Run, shape: Mixture, n: int) -> float:
    """Our mean error over that of the recursion at its oracle c, on the same samples."""
    judge, c = Judge.of(shape), shape.oracle_c(n)
    ours = theirs = 0.0
    for rng in run.replications():
        x = shape.rvs(n, rng)
        ours += judge.automatic(x)
        theirs += judge.error(fitted(x, c=c, at=judge.points).predict(judge.points))
    return ours / theirs


def paper(run: Run) -> Iterator[Figure]:
    for inputs, limit in ((1, 0.5), (2, 1.0)):
        ratio = over_online(run, paper_mixture(inputs), 10**5)
        yield Figure(1, f"density: the paper's mixture, p = {inputs}, n = 10^5", ratio, high=limit)


def marron_wand(run: Run) -> Iterator[Figure]:
    for name, shape in MARRON_WAND.items():
        ratios = [over_online(run, shape, n) for n in run.sizes(*SIZES)]
        yield Figure(
            1, f"density: {name}, worst n", max(ratios), high=1.4, note=_by_size(ratios, 3)
        )


def peers(run: Run) -> Iterator[Figure]:
    from KDEpy import FFTKDE
    from statsmodels.nonparametric.kde import KDEUnivariate

    for name, shape in {"the paper's mixture": paper_mixture(1), **MARRON_WAND, **HELD_OUT}.items():
        judge, errors = Judge.of(shape), np.zeros(3)
        for rng in run.replications():
            x = shape.rvs(size=10**5, random_state=rng)
            plugin = FFTKDE(bw="ISJ").fit(x).evaluate(2**13)
            rule = KDEUnivariate(x).fit(gridsize=2**13)
            errors[0] += judge.automatic(x)
            errors[1] += judge.error(np.interp(judge.points, *plugin))
            errors[2] += judge.error(np.interp(judge.points, rule.support, rule.density))
        label = f"density over KDEpy's ISJ: {name}{' (held out)' * (name in HELD_OUT)}, n = 10^5"
        note = f"over statsmodels' default: {errors[0] / errors[2]:.2f}"
        yield Figure(1, label, errors[0] / errors[1], note=note)


def honesty(run: Run) -> Iterator[Figure]:
    """Coverage, and estimated over measured MSE and CMSE, as each sample grows."""
    sizes = run.sizes(*SIZES[1:])
    counts = np.union1d(np.geomspace(50, sizes[-1], 20).astype(int), sizes)
    shapes = {"the paper's mixture": paper_mixture(1), **MARRON_WAND, **AWKWARD, **HELD_OUT}
    for name, shape in {**shapes, "the paper's mixture, p = 2": paper_mixture(2)}.items():
        judge = Judge.of(shape)
        results = np.array([_grow(shape, judge, counts, sizes, rng) for rng in run.replications()])
        covered, ratios = results[..., 0].mean(axis=0), np.median(results[..., 1:], axis=0)
        label = f"density: {name}{' (held out)' * (name in HELD_OUT)}"
        worst = max(covered, key=lambda share: abs(share - 0.94))
        yield Figure(5, f"{label}, coverage", worst, 0.9, 0.98, _by_size(covered, 4))
        for measure, values in zip(("MSE", "CMSE"), ratios.T, strict=True):
            worst = max(values, key=lambda ratio: abs(np.log(ratio)))
            yield Figure(6, f"{label}, {measure}", worst, 0.5, 2, _by_size(values, 4))


def _grow(
    shape: Shape, judge: Judge, counts: np.ndarray, sizes: list[int], rng: np.random.Generator
) -> list[tuple[float, float, float]]:
    x = shape.rvs(size=counts[-1], random_state=rng)
    density, errors, results = Density(), [], []
    for count in counts:
        density.update(x[density.n : count])
        errors.append(judge.error(density.predict(judge.points)))
        if count in sizes:
            seen = counts[: len(errors)]
            cmse = np.trapezoid(errors * seen, np.log(seen)) / (count - counts[0])
            snapshot = density.snapshot(at=x[:200])
            if x.ndim == 1:
                covered = coverage(density, shape)
            else:
                truth = shape.pdf(x[:200])
                covered = np.mean((snapshot.lower <= truth) & (truth <= snapshot.upper))
            results.append((covered, snapshot.mse / errors[-1], snapshot.cmse / cmse))
    return results


def serial_correlation(run: Run) -> Iterator[Figure]:
    from KDEpy import FFTKDE

    shapes = {name: MARRON_WAND[name] for name in ("Gaussian", "strongly skewed", "claw")}
    for name, shape in {"the paper's mixture": paper_mixture(1), **shapes}.items():
        judge, bandwidths = Judge.of(shape), np.geomspace(0.008, 0.5, 16)
        covered, ratios = [], []
        for n in run.sizes(10**4, 10**5):
            ours, fixed, shares = 0.0, np.zeros(len(bandwidths)), []
            for rng in run.replications():
                x = correlated(shape, n, rng)
                density = fitted(x)
                ours += judge.error(density.predict(judge.points))
                shares.append(coverage(density, shape))
                for index, bandwidth in enumerate(bandwidths):
                    curve = FFTKDE(bw=bandwidth).fit(x).evaluate(2**12)
                    fixed[index] += judge.error(np.interp(judge.points, *curve))
            covered.append(np.mean(shares))
            ratios.append(ours / fixed.min())
        label = f"density: {name}, AR(1)"
        yield Figure(5, f"{label}, coverage", min(covered), low=0.85, note=_by_size(covered, 4))
        label += ", error over the best fixed bandwidth's"
        yield Figure(5, label, max(ratios), high=2, note=_by_size(ratios, 4))


def _by_size(values: list[float] | Floats, first_power: int) -> str:
    return ", ".join(f"10^{first_power + k}: {value:.2f}" for k, value in enumerate(values))


CHECKS = [paper, marron_wand, peers, honesty, serial_correlation]
