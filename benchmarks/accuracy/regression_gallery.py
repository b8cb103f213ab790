"""Plots of the automatic regression, varying coefficients and nearest neighbours."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.accuracy.regression_pairs import pairs
from benchmarks.accuracy.regression_real import DATA, REAL
from benchmarks.accuracy.regression_shapes import POWER, SHAPES, SINE, WAVE, Function
from estimators import NearestNeighbor, Regression, VaryingCoefficient
from estimators.arrays import Floats

SIZES = (30, 1000, 100_000)
DOTS = 1500


def gallery(directory: Path) -> None:
    rng = np.random.default_rng(0)
    _known_curves(directory / "regression.png", rng)
    _awkward(directory / "regression-awkward.png", rng)
    _pairs(directory)
    if DATA.is_dir():
        _real(directory / "regression-real.png")


def _panels(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure((4.2 * columns, 2.7 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns)


def _draw(
    axes: Axes, title: str, estimator: object, *sample: Floats, truth: Function | None = None
) -> None:
    """Feed the estimator, then draw its snapshot: a curve over its data, or a surface."""
    estimator.update(*sample)
    snapshot = estimator.snapshot()
    points, count = snapshot.points, len(snapshot.points)
    axes.set_title(title, fontsize=9)
    if points.ndim == 2:
        side = len(np.unique(points[:, 0])), -1
        values = snapshot.estimate.reshape(count, -1)[:, -1]
        mesh = axes.pcolormesh(*(part.reshape(side) for part in (*points.T, values)))
        axes.figure.colorbar(mesh)
        return
    if len(sample) == 2:
        shown = np.flatnonzero((points[0] <= sample[0]) & (sample[0] <= points[-1]))
        shown = shown[:: 1 + len(shown) // DOTS]
        axes.plot(sample[0][shown], sample[1][shown], ".", color="0.75", markersize=2, zorder=0)
    bands = (snapshot.estimate, snapshot.lower, snapshot.upper)
    for estimate, lower, upper in zip(*(band.reshape(count, -1).T for band in bands), strict=True):
        axes.plot(points, estimate, linewidth=1.2)
        axes.fill_between(points, lower, upper, alpha=0.3)
    if truth:
        axes.plot(points, truth(points), "k:", linewidth=1)


def _known_curves(path: Path, rng: np.random.Generator) -> None:
    shapes = [*SHAPES[:3], *SHAPES[5:]]
    figure, panels = _panels(len(shapes[::2]), 2 * len(SIZES))
    for row, shape in zip(panels.reshape(-1, len(SIZES)), shapes, strict=False):
        for axes, n in zip(row, SIZES, strict=True):
            estimator = VaryingCoefficient() if shape.varying else Regression()
            title = f"{shape.name}, n = {n:,}"
            _draw(axes, title, estimator, *shape.sample(n, rng), truth=shape.truth)
    figure.savefig(path, dpi=80)


def _awkward(path: Path, rng: np.random.Generator) -> None:
    figure, panels = _panels(3, 4)
    axes = iter(panels.flat)
    designs = {
        "a gap": rng.uniform(0, 0.4, 1000) + 0.6 * (rng.random(1000) < 0.5),
        "three distinct x": rng.choice([0.1, 0.3, 0.8], 1000),
        "80% of x exactly 0": rng.random(1000) * (rng.random(1000) > 0.8),
        "five x at -9999": np.append(np.full(5, -9999), rng.random(1000)),
        "five observations": rng.random(5),
    }
    for name, x in designs.items():
        _draw(next(axes), name, Regression(), *SINE.observed(x, rng), truth=SINE.truth)
    x = rng.lognormal(0, 2, 10**4)
    _draw(next(axes), "lognormal (sigma 2) x", Regression(), x, rng.normal(np.log(x)), truth=np.log)
    x = rng.random(2000)
    _draw(next(axes), "no noise", Regression(), x, np.abs(x - 0.3))
    _draw(
        next(axes),
        "AR(1) x and noise",
        Regression(),
        *SINE.sample(10**4, rng, True),
        truth=SINE.truth,
    )
    x, y = POWER.sample(10**4, rng)
    for settings in ({"c": 0.2, "degree": 0}, {"c": 0.2}, {}):
        title = f"NearestNeighbor, {settings}"
        _draw(next(axes), title, NearestNeighbor(**settings), x, y, truth=POWER.truth)
    _draw(next(axes), "NearestNeighbor, two inputs", NearestNeighbor(), *WAVE.sample(10**4, rng))
    figure.savefig(path, dpi=90)


def _pairs(directory: Path) -> None:
    every = list(pairs())
    for page, start in enumerate(range(0, len(every), 24), 1):
        figure, panels = _panels(6, 4)
        for axes, pair in zip(panels.flat, every[start:], strict=False):
            _draw(axes, pair.title, Regression(), pair.x, pair.y)
        figure.savefig(directory / f"regression-pairs-{page}.png", dpi=90)


def _real(path: Path) -> None:
    figure, panels = _panels(3, 4)
    axes = iter(panels.flat)
    for columns in REAL:
        estimator = Regression(period={"D": 360, "hr": 24}.get(columns.x))
        _draw(next(axes), f"{columns.file}: {columns.y} on {columns.x}", estimator, *columns.read())
    wind, bike, ethanol, trace = (
        pd.read_csv(DATA / f"{name}.csv")
        for name in ("wind_dswe_data1", "bike_hour", "ethanol", "azure_llm_code")
    )
    tokens = trace.ContextTokens.to_numpy(), trace.GeneratedTokens.to_numpy()
    _draw(next(axes), "tokens generated on tokens given", Regression(), *tokens)
    _draw(
        next(axes), "NOx = a(E) + b(E) C", VaryingCoefficient(), ethanol.E, ethanol.C, ethanol.NOx
    )
    _draw(next(axes), "power on speed and direction", Regression(), wind[["V", "D"]], wind.Y)
    _draw(next(axes), "hires on hour and temperature", Regression(), bike[["hr", "temp"]], bike.cnt)
    by_hour = VaryingCoefficient(period=24)
    _draw(
        next(axes), "hires = a(hour) + b(hour) temperature", by_hour, bike.hr, bike.temp, bike.cnt
    )
    figure.savefig(path, dpi=90)
