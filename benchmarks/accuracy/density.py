"""The automatic density on smooth shapes: its error beside others', its bands and its own MSE."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.density_shapes import (
    EVERY_SHAPE,
    MARRON_WAND,
    TEXTBOOK,
    DensityShape,
    Mixture,
    correlated,
    paper_mixture,
)
from benchmarks.accuracy.report import Figure, Run
from estimators import Density
from estimators.arrays import Floats

SIZES = (10**3, 10**4, 10**5, 10**6)
MORE_SAMPLES = 4
"""For each replication, in coverage up to n = 10^5. A band misses along whole stretches or not at
all, so 30 samples leave a standard error of over a point, in a range of eight."""
FIRST_RELEASE = {
    10**2: 0.01715,
    10**3: 0.002333,
    10**4: 0.0002755,
    10**5: 3.825e-05,
    10**6: 5.279e-06,
}
"""For each n, the geometric mean over `EVERY_SHAPE` of the first release's mean error."""


class Judge(NamedTuple):
    """Points at which an estimate is compared with the truth, and the volume around each."""

    points: Floats
    volumes: Floats
    truth: Floats

    @classmethod
    def of(cls, shape: DensityShape, tail: float = 0.0002) -> "Judge":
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


def coverage(density: Density, shape: DensityShape) -> float:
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


def first_release(run: Run) -> Iterator[Figure]:
    sizes, logs = run.sizes(*FIRST_RELEASE), []
    for shape in EVERY_SHAPE.values():
        judge = Judge.of(shape)
        samples = (shape.rvs(size=sizes[-1], random_state=rng) for rng in run.replications())
        logs.append(np.log(np.mean([[judge.automatic(x[:n]) for n in sizes] for x in samples], 0)))
    ratios = np.exp(np.mean(logs, axis=0)) / [FIRST_RELEASE[n] for n in sizes]
    label = "density: error over the first release's, geometric mean over shapes, worst n"
    yield Figure(1, label, ratios.max(), high=1.1, note=_by_size(ratios, 2))


def peers(run: Run) -> Iterator[Figure]:
    from KDEpy import FFTKDE
    from statsmodels.nonparametric.kde import KDEUnivariate

    for name, shape in {"the paper's mixture": paper_mixture(1), **MARRON_WAND, **TEXTBOOK}.items():
        judge, errors = Judge.of(shape), np.zeros(3)
        for rng in run.replications():
            x = shape.rvs(size=10**5, random_state=rng)
            plugin = FFTKDE(bw="ISJ").fit(x).evaluate(2**13)
            rule = KDEUnivariate(x).fit(gridsize=2**13)
            errors[0] += judge.automatic(x)
            errors[1] += judge.error(np.interp(judge.points, *plugin))
            errors[2] += judge.error(np.interp(judge.points, rule.support, rule.density))
        label = f"density over KDEpy's ISJ: {name}, n = 10^5"
        note = f"over statsmodels' default: {errors[0] / errors[2]:.2f}"
        yield Figure(1, label, errors[0] / errors[1], note=note)


def honesty(run: Run) -> Iterator[Figure]:
    """Coverage, and estimated over measured MSE and CMSE, as each sample grows."""
    sizes = run.sizes(*SIZES[1:])
    counts = np.union1d(np.geomspace(50, sizes[-1], 20).astype(int), sizes)
    for name, shape in {**EVERY_SHAPE, "the paper's mixture, p = 2": paper_mixture(2)}.items():
        judge = Judge.of(shape)
        results = np.array([_grow(shape, judge, counts, sizes, rng) for rng in run.replications()])
        covered, ratios = results[..., 0].mean(axis=0), np.median(results[..., 1:], axis=0)
        if judge.points.ndim == 1:
            for index, n in enumerate(sizes[:2]):
                rngs = (each for rng in run.replications() for each in rng.spawn(MORE_SAMPLES))
                more = [coverage(fitted(shape.rvs(size=n, random_state=r)), shape) for r in rngs]
                covered[index] = np.mean([*results[:, index, 0], *more])
        label = f"density: {name}"
        worst = max(covered, key=lambda share: abs(share - 0.94))
        yield Figure(5, f"{label}, coverage", worst, 0.9, 0.98, _by_size(covered, 4))
        for measure, values in zip(("MSE", "CMSE"), ratios.T, strict=True):
            worst = max(values, key=lambda ratio: abs(np.log(ratio)))
            yield Figure(6, f"{label}, {measure}", worst, 0.5, 2, _by_size(values, 4))


def _grow(
    shape: DensityShape,
    judge: Judge,
    counts: np.ndarray,
    sizes: list[int],
    rng: np.random.Generator,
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


def few_rows(run: Run) -> Iterator[Figure]:
    for n in (30, 100, 1000):
        covered = [
            coverage(fitted(shape.rvs(size=n, random_state=rng)), shape)
            for shape in EVERY_SHAPE.values()
            for rng in run.replications()
        ]
        label = f"density: mean coverage over the shapes, n = {n:,}"
        yield Figure(5, label, float(np.mean(covered)), 0.9, 0.98)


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


CHECKS = [paper, marron_wand, first_release, peers, honesty, few_rows, serial_correlation]
