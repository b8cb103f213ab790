"""What the cells say about a few fixed levels, given curves that claim to be their quantiles.

Levels lie along the first axis of every array here, and cells along the second.
"""

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import unnamed
from estimators.smoothers.quantiles.distributions import Distributions, quantiles_of, shares_at
from estimators.smoothers.quantiles.shape import LEVELS, Shape, shape_from

FEWEST_BEYOND = 25
"""A level past the quartiles is used once this many rows lie beyond it. With fewer, most cells
have none, and the few that do would bend its curve."""
TELLING = 2.0
"""A share is far out from this many standard errors on."""

_TAILS = np.minimum(LEVELS, 1 - LEVELS)


class Evidence:
    """The cells' distributions, and their quantiles at the levels that there are rows for."""

    def __init__(self, cells: Distributions, weight: Floats, unit: Floats, priced: float) -> None:
        """A cell's `weight` is made of rows that weigh a `unit`, and are worth 1 / `priced`."""
        whole = weight.sum()
        self.cells, self.weight, self.rows = cells, weight, weight / unit
        self.information = (weight + 1e-9 * whole / len(weight)) / priced
        self.total = whole**2 / (weight @ unit)
        used = min(FEWEST_BEYOND / self.total, 0.25) <= _TAILS
        self.levels = LEVELS[used][:, None]
        self.own = quantiles_of(unnamed(cells), self.levels.ravel())
        beyond = np.square(self.rows * _TAILS[used][:, None])
        self.trust = beyond / (beyond + 4)
        """How far a cell's own quantile can be believed: by half once two rows lie beyond it."""
        self._telling = self.rows / (TELLING**2 * self.levels * (1 - self.levels))
        self._doubt = (1 - self.trust) * (weight > 0)

    def lower(self, offsets: Floats) -> None:
        """Move each cell's rows down."""
        self.cells = self.cells.mapped(self.cells.edges - offsets[:, None])
        self.own = self.own - offsets

    def shape(self, centre: Floats, scale: Floats) -> Shape:
        standard = self.cells.mapped((self.cells.edges - centre[:, None]) / scale[:, None])
        pooled = standard.pooled(self.weight)
        return Shape._make(shape_from(*pooled, self.levels.ravel(), self.total))

    def shortfall(self, claims: Floats, chosen: Integers | slice = slice(None)) -> Floats:
        """By how much the share of each cell's rows below the claims falls short of the level."""
        return self.levels[chosen] - shares_at(unnamed(self.cells), claims)

    def misses(
        self, claims: Floats, sparsity: Floats, chosen: Integers | slice = slice(None)
    ) -> Floats:
        """How far each cell puts its quantiles above the claims. Sparsity is 1 over the density.

        A small cell's quantile is biased. But the share of its rows below a true quantile is not,
        so it counts by that, as in a step of Fisher's scoring. A large cell's quantile may leap
        between two modes by chance, so it goes far beyond that step only if the share is far out.
        """
        shortfall = self.shortfall(claims, chosen)
        scored = shortfall * sparsity
        limit = np.abs(scored) * (1 + self._telling[chosen] * shortfall**2)
        own = np.minimum(np.maximum(self.own[chosen] - claims, -limit), limit)
        return self._doubt[chosen] * scored + self.trust[chosen] * own

    def sparsity(self, quantiles: Floats, chosen: Integers) -> Floats:
        """At the chosen levels, from the spacing of their neighbours among these quantiles."""
        below, above = np.maximum(chosen - 1, 0), np.minimum(chosen + 1, len(quantiles) - 1)
        return (quantiles[above] - quantiles[below]) / (self.levels[above] - self.levels[below])
