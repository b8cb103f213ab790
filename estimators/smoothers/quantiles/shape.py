"""The distribution that the rows share once each is measured from its centre, in its scale.

It also says how to weigh the levels. A sample's quantiles err like a Brownian bridge over the
density, so the steps from one level to the next are independent, and least squares on those steps
is the efficient way to measure a shift, a stretch and a skew.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import compiled
from estimators.numerics.search import rank
from estimators.smoothers.quantiles.distributions import between

LEVELS = np.array([1e-4, 1e-3, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 0.9999])
"""Those that may have a curve of their own. All others follow them."""
DENSEST = 20.0
"""The most that the density of z is taken to be. Ties would make it infinite."""
SHIFT, STRETCH, SKEW = range(3)

_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
_SKEWING = _SCORES**2 * np.exp(-(_SCORES**2) / 2)
"""What a skew does to the share below each level, as in Edgeworth's series."""


class Shape(NamedTuple):
    """At n levels."""

    z: Floats
    """(n, 1), like `density`."""
    density: Floats
    moves: Floats
    """(3, n): what a SHIFT, a STRETCH and a SKEW of 1 add to z, each less what those before do."""
    measures: Floats
    """(3, n): weights on a sample's errors in z, which give the size of each move..."""
    worths: Floats
    """(3,): ...with this precision for each row."""


@compiled
def shape_from(values: Floats, shares: Floats, levels: Floats, rows: float) -> tuple:
    """The fields of a `Shape`, from the pooled distribution of so many rows."""
    count = len(levels)
    z, density = np.empty((count, 1)), np.empty((count, 1))
    moves, measures, worths = np.empty((3, count)), np.zeros((3, count)), np.zeros(3)
    for k in range(count):
        # The window that gives a density narrows as the cube root of the rows, as is best for it.
        level, tail = levels[k], min(levels[k], 1 - levels[k])
        reach = tail * min(0.9, 2 * (rows * tail) ** (-1 / 3))
        width = between(level + reach, shares, values) - between(level - reach, shares, values)
        z[k, 0], density[k, 0] = between(level, shares, values), min(2 * reach / width, DENSEST)
        moves[SHIFT, k], moves[STRETCH, k] = 1.0, z[k, 0]
        moves[SKEW, k] = _SKEWING[rank(LEVELS, level, False)] / density[k, 0]

    for move in range(3):
        for earlier in range(move):  # Gram and Schmidt's
            overlap = 0.0
            for k in range(count):
                overlap += measures[earlier, k] * moves[move, k]
            for k in range(count):
                moves[move, k] -= overlap * moves[earlier, k]
        for k in range(count + 1):
            before = density[k - 1, 0] * moves[move, k - 1] if k else 0.0
            after = density[k, 0] * moves[move, k] if k < count else 0.0
            slope = (after - before) / (
                (levels[k] if k < count else 1) - (levels[k - 1] if k else 0)
            )
            worths[move] += slope * (after - before)
            if k:
                measures[move, k - 1] -= slope * density[k - 1, 0]
            if k < count:
                measures[move, k] += slope * density[k, 0]
        worths[move] = max(worths[move], 1e-3)  # Ties may leave nothing to measure.
        for k in range(count):
            measures[move, k] /= worths[move]
    return z, density, moves, measures, worths
