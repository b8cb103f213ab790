"""Quantile curves on real columns: held-out rows should fall below each curve at its level."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure as Page
from scipy import stats

from benchmarks.accuracy.quantile_shapes import LEVELS
from benchmarks.accuracy.regression_pairs import Pair, pairs
from benchmarks.accuracy.report import Figure, Run
from estimators import QuantileRegression
from estimators.arrays import Floats

CHANCE = 0.05


def fitted(x: Floats, y: Floats) -> QuantileRegression:
    curves = QuantileRegression()
    curves.update(x, y)
    return curves


def chances(pair: Pair) -> Floats:
    """(fifths, levels): the binomial chance of a count as far from the level, on either side.

    Each third is held out in turn. A row that equals its curve may count as below it or not.
    """
    found = np.empty((len(pair.x), len(LEVELS)))
    for third in range(3):
        held = pair.third == third
        found[held] = fitted(pair.x[~held], pair.y[~held]).quantile(pair.x[held], LEVELS)
    ends = np.quantile(pair.x, [0.2, 0.4, 0.6, 0.8])
    fifths, result = ends.searchsorted(pair.x), []
    for fifth in np.unique(fifths):
        own = (fifths == fifth) & ~np.isnan(found[:, 0])
        y, counts = pair.y[own, None], stats.binom(own.sum(), LEVELS)
        below, up_to = (y < found[own]).sum(axis=0), (y <= found[own]).sum(axis=0)
        result.append(2 * np.minimum(counts.sf(below - 1), counts.cdf(up_to)))
    return np.array(result)


def calibration(run: Run) -> Iterator[Figure]:
    found = np.vstack([chances(pair) for pair in pairs()])
    for level, column in zip(LEVELS, found.T, strict=True):
        name = f"real pairs: share of fifths in which the curve at {level} holds its level"
        yield Figure(2, name, float(np.mean(column >= CHANCE)), low=0.9)
    together = np.mean(found.min(axis=1) >= CHANCE / len(LEVELS))
    yield Figure(2, "real pairs: share of fifths in which all four do", float(together))


def gallery(directory: Path) -> None:
    every = list(pairs())
    for start in range(0, len(every), 24):
        page = Page(figsize=(24, 14), layout="constrained")
        for pair, axes in zip(every[start:], page.subplots(4, 6).flat, strict=False):
            found = fitted(pair.x, pair.y).snapshot(quantiles=[0.05, 0.25, 0.5, 0.75, 0.95])
            axes.plot(pair.x[:5000], pair.y[:5000], ".", color="0.7", markersize=3)
            for curve in found.quantile_curves.values():
                axes.plot(found.points, curve)
            axes.fill_between(found.points, found.lower, found.upper, color="C2", alpha=0.3)
            axes.set_title(f"{pair.title} ({len(pair.x):,})")
        page.savefig(directory / f"quantiles-{start // 24 + 1}.png", dpi=80)


CHECKS = [calibration]
