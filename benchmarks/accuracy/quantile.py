"""Quantile curves on known distributions. Loss is the pinball loss over the true curve's."""

import json
from collections.abc import Callable, Iterator

import numpy as np
from scipy import stats

from benchmarks.accuracy import quantile_peers
from benchmarks.accuracy.density_shapes import autoregressive
from benchmarks.accuracy.quantile_pairs import fitted
from benchmarks.accuracy.quantile_shapes import (
    CHANGING,
    DOWNTIME,
    LATENCY,
    LEVELS,
    LINE,
    SHAPES,
    TUNED,
    UNTUNED,
    WAVE,
    QuantileShape,
)
from benchmarks.accuracy.report import Figure, Run
from estimators import QuantileRegression
from estimators.arrays import Floats

SMOOTH = [LINE, WAVE, LATENCY, CHANGING]
LEAST_RATIO = 0.1
"""For a second geometric mean, which a level within an atom, with next to no loss, cannot rule."""
ROWS = 50_000


class Judge:
    def __init__(self, shape: QuantileShape, points: Floats | None = None) -> None:
        self.shape, self.points = shape, shape.points() if points is None else points
        self.truth = shape.truth(self.points)

    def loss(self, curves: QuantileRegression) -> Floats:
        return self.shape.loss(self.points, curves.quantile(self.points, LEVELS), self.truth)

    def coverage(self, curves: QuantileRegression) -> Floats:
        found = curves.snapshot(self.points, LEVELS)
        ends = (found.quantile_lower, found.quantile_upper)
        lower, upper = (np.column_stack(list(end.values())) for end in ends)
        return np.mean((lower - 1e-9 <= self.truth) & (self.truth <= upper + 1e-9), axis=0)


def _listed(values: Floats) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def beside_peers(run: Run) -> Iterator[Figure]:
    theirs, ratios = json.loads(quantile_peers.LOSSES.read_text()), {}
    for shape in SHAPES:
        judge = Judge(shape)
        loss = np.mean(
            [judge.loss(fitted(*rows)) for rows in quantile_peers.samples(shape)], axis=0
        )
        ratios[shape.name] = {peer: loss / theirs[peer][shape.name] for peer in theirs}
        own = ratios[shape.name]
        note = f"by level: {_listed(own['qgam'])}; over LightGBM's: {_listed(own['lightgbm'])}"
        yield Figure(
            1,
            f"quantile loss over qgam's, worst level: {shape.name}",
            own["qgam"].max(),
            high=2,
            note=note,
        )
    for label, shapes in (("all", SHAPES), ("tuned", TUNED), ("untuned", UNTUNED)):
        for peer in theirs:
            found = np.array([ratios[shape.name][peer] for shape in shapes])
            mean, floored = (
                stats.gmean(np.maximum(found, least), None) for least in (0, LEAST_RATIO)
            )
            most = (0.8, 0.5) if (label, peer) == ("all", "qgam") else (np.inf, np.inf)
            name = f"quantile loss over {peer}'s, {label} shapes"
            yield Figure(1, f"{name}: median", float(np.median(found)), high=most[0])
            yield Figure(1, f"{name}: geometric mean", float(mean), high=most[1])
            yield Figure(1, f"{name}: the same, with none under {LEAST_RATIO}", float(floored))


def loss_keeps_falling(run: Run) -> Iterator[Figure]:
    for shape in [*SMOOTH, DOWNTIME] if run.sizes(100 * ROWS) else []:
        judge, rngs = Judge(shape), list(run.replications())
        few = np.mean([judge.loss(fitted(*shape.sample(ROWS, rng))) for rng in rngs[:10]], axis=0)
        many = np.mean([judge.loss(fitted(*shape.sample(100 * ROWS, rng))) for rng in rngs[:2]], 0)
        name = f"quantile loss at 5 million rows over that at 50,000: {shape.name}"
        note = f"by level: {_listed(many / np.maximum(few, 1e-300))}"
        yield Figure(1, name, many.sum() / few.sum(), high=0.25, note=note)


def _merged(x: Floats, y: Floats, pieces: int = 20) -> QuantileRegression:
    whole = QuantileRegression()
    for rows in zip(np.array_split(x, pieces), np.array_split(y, pieces), strict=True):
        whole.merge(fitted(*rows))
    return whole


def _early_skewed(x: Floats, y: Floats) -> QuantileRegression:
    """The rows of the lowest twentieth of x come first."""
    order = np.argsort(x > np.quantile(x, 0.05), kind="stable")
    return fitted(x[order], y[order])


ORDERS: dict[str, Callable[[Floats, Floats], QuantileRegression]] = {
    "sorted by x": lambda x, y: fitted(np.sort(x), y[x.argsort()]),
    "sorted by y": lambda x, y: fitted(x[y.argsort()], np.sort(y)),
    "early-skewed": _early_skewed,
    "merged from 20": _merged,
    "merged from 20 ranges of x": lambda x, y: _merged(np.sort(x), y[x.argsort()]),
}


def order_costs_little(run: Run) -> Iterator[Figure]:
    ratios: dict[str, list[float]] = {name: [] for name in [*ORDERS, "x tied at 40 values"]}
    for shape in [*SMOOTH, DOWNTIME]:
        judge, tied, losses = Judge(shape), Judge(shape, shape.points(40)), []
        for rng in list(run.replications())[:16]:
            x, y = shape.sample(ROWS, rng)
            fits = [fitted(x, y), *(order(x, y) for order in ORDERS.values())]
            x = rng.choice(tied.points, ROWS)
            losses.append([*map(judge.loss, fits), tied.loss(fitted(x, shape.observed(x, rng)))])
        plain, *others = np.sum(losses, axis=(0, 2))
        for name, loss in zip(ratios, others, strict=True):
            ratios[name].append(loss / plain)
    for name, found in ratios.items():
        note = f"by shape: {_listed(np.array(found))}"
        yield Figure(
            3,
            f"quantile loss over a plain stream's, worst: {name}",
            max(found),
            high=1.5,
            note=note,
        )


def plateau(run: Run) -> Iterator[Figure]:
    clean = QuantileShape("clean", DOWNTIME.main, DOWNTIME.design)
    points, moves = np.linspace(13, 18, 20), []
    for rng in run.replications():
        x, y = clean.sample(5000, rng)
        hit, stopped = rng.random(len(x)) < 0.15, rng.random(len(x)) < 0.5
        worse = np.where(hit, np.where(stopped, 0.0, np.minimum(y, rng.normal(600, 20, len(x)))), y)
        moves.append(fitted(x, worse).predict(points).mean() / fitted(x, y).predict(points).mean())
    name = "median's plateau with 15% of rows stopped or curtailed: largest move, %"
    yield Figure(4, name, 100 * np.abs(np.array(moves) - 1).max(), high=1)


def bands(run: Run) -> Iterator[Figure]:
    for n in run.sizes(500, 5000, 100_000):
        found = []
        for shape in SHAPES:
            judge, rngs = Judge(shape), list(run.replications())[: 30 if n < ROWS else 8]
            found.append(np.mean([judge.coverage(fitted(*shape.sample(n, r))) for r in rngs], 0))
        for level, column in zip(LEVELS, np.transpose(found), strict=True):
            note = f"lowest: {SHAPES[column.argmin()].name}, {column.min():.2f}"
            name = f"coverage of the quantile at {level}, mean of shapes, n = {n:,}"
            yield Figure(5, name, column.mean(), 0.9, 0.98, note)
    judge, found = Judge(WAVE), []
    for rng in run.replications():
        x, share = (stats.norm.cdf(autoregressive(20_000, rng)) for _ in range(2))
        found.append(judge.coverage(fitted(x, WAVE.main(x).ppf(share))))
    note = f"by level: {_listed(np.mean(found, axis=0))}"
    yield Figure(5, "coverage of quantiles under AR(1)", float(np.mean(found)), 0.85, note=note)


def estimated_error(run: Run) -> Iterator[Figure]:
    for shape in SMOOTH:
        judge, estimated, measured = Judge(shape), 0.0, 0.0
        for rng in run.replications():
            curves = fitted(*shape.sample(5000, rng))
            estimated += curves.snapshot().mse
            measured += np.mean((curves.predict(judge.points) - judge.truth[:, 1]) ** 2)
        yield Figure(6, f"the median's MSE: {shape.name}", estimated / measured, 0.5, 2)


CHECKS = [beside_peers, loss_keeps_falling, order_costs_little, plateau, bands, estimated_error]
