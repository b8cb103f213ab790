"""What the cells say about a few fixed levels, given curves that claim to be their quantiles.

Levels lie along the first axis of every array here, and cells along the second.
"""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.smoothers.quantiles.distributions import (
    Distributions,
    pool,
    quantiles_of,
    shares_at,
)

LEVELS = np.array([1e-4, 1e-3, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999])
FEWEST_BEYOND = 25
"""A level past the quartiles is used once this many rows lie beyond it. With fewer, most cells
have none, and the few that do would bend its curve."""
DENSEST = 20.0
"""The most that the density of standardised rows is taken to be. Ties would make it infinite."""


class Shape(NamedTuple):
    """The pooled distribution of the rows about a centre, in units of a scale. Each is (levels, 1)."""

    z: Floats
    density: Floats


class Evidence:
    def __init__(self, cells: Distributions, weight: Floats, unit: Floats, priced: float) -> None:
        """A cell's `weight` is made of rows that weigh a `unit` each, and are worth 1 / `priced`."""
        self.cells, self.weight, self.rows = cells, weight, weight / unit
        self.total = weight.sum() ** 2 / (weight @ unit)
        self.information = (weight + 1e-9 * weight.mean()) / priced
        tails = np.minimum(LEVELS, 1 - LEVELS)
        used = (self.total * tails >= FEWEST_BEYOND) | (tails >= 0.25)
        self.levels, tails = LEVELS[used, None], tails[used, None]
        self.own = quantiles_of(cells, LEVELS[used])
        beyond = (self.rows * tails) ** 2
        self.trust = beyond / (beyond + 1)
        """How far a cell's own quantile can be believed: not while no row lies beyond it."""
        self.binomial = self.levels * (1 - self.levels)
        # The window that gives a density narrows as the cube root of the rows, as is best for it.
        self._reach = tails * np.minimum(0.9, 2 / np.cbrt(self.total * tails))
        self._windows = self.levels + self._reach * np.array([-1, 0, 1])[:, None, None]

    def lower(self, offsets: Floats) -> None:
        """Move each cell's rows down."""
        self.cells = self.cells.mapped(self.cells.edges - offsets[:, None])
        self.own = self.own - offsets

    def shape(self, centre: Floats, scale: Floats) -> Shape:
        standard = self.cells.mapped((self.cells.edges - centre[:, None]) / scale[:, None])
        low, z, high = pool(standard, self.weight).quantile(self._windows)
        return Shape(z, 1 / np.maximum((high - low) / (2 * self._reach), 1 / DENSEST))

    def misses(self, claims: Floats, density: Floats, levels: object = slice(None)) -> Floats:
        """How far each cell puts its quantiles above the claimed ones, where y has this density.

        A small cell's quantile is biased. But the share of its rows below a true quantile is not,
        so it counts by that, as in a step of Fisher's scoring.
        """
        scored = (self.levels[levels] - shares_at(self.cells, claims)) / density
        misses = scored + self.trust[levels] * (self.own[levels] - claims - scored)
        return misses * (self.weight > 0)

    def precision(self, shape: Shape) -> Floats:
        """(levels, levels): the inverse covariance of the quantiles of standardised rows, per row."""
        levels = self.levels
        return np.linalg.inv(np.minimum(levels, levels.T) - levels * levels.T) * (
            shape.density * shape.density.T
        )
