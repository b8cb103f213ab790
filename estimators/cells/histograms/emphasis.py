"""Where one input's strips should be narrower than its rows alone would make them.

Histograms leave room for few strips. So that a knee is not blurred for ever, a strip counts for
more if its median is off its neighbours' line, by more than chance and by much beside the noise.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.cells.fields import MEAN, WEIGHT, WEIGHT2
from estimators.cells.histograms.record import SLOPES, quantile_in
from estimators.numerics.compiling import compiled

TELLING = 0.05
"""A bend counts from this share of the interquartile range on. Less takes more from the rest."""
MOST = 30.0
WIDENING = 1.3
"""The factors are lowered until the other strips widen by at most this, as joining them blurs."""


@compiled
def emphasis_of(lows: Floats, table: Floats, records: Floats) -> Floats:
    """A factor on each strip's weight."""
    count = len(lows)
    x, medians, spreads, chances = (
        np.empty(count),
        np.empty(count),
        np.empty(count),
        np.empty(count),
    )
    for k in range(count):
        cell, record = table[k, 0], records[k]
        median, weight = quantile_in(record, 0.5)
        x[k], medians[k] = lows[k] + cell[MEAN], median + record[SLOPES] * cell[MEAN]
        spreads[k] = quantile_in(record, 0.75)[0] - quantile_in(record, 0.25)[0]
        rows = weight * cell[WEIGHT] / cell[WEIGHT2]
        chances[k] = spreads[k] ** 2 / rows if rows > 8 else math.inf
    # A strip that is narrow already is judged by the bend that it would have at its usual width.
    costs, usual = np.empty(count), 0.0
    for k in range(1, count - 1):
        costs[k] = (
            table[k, 0, WEIGHT] * (x[k + 1] - x[k]) * (x[k] - x[k - 1]) / (x[k + 1] - x[k - 1])
        )
        usual += math.sqrt(costs[k]) / (count - 2)
    factors = np.ones(count)
    for k in range(1, count - 1):
        along = (x[k] - x[k - 1]) / (x[k + 1] - x[k - 1])
        bend = medians[k] - medians[k - 1] - along * (medians[k + 1] - medians[k - 1])
        excess = bend**2 - 3 * (chances[k - 1] + chances[k] + chances[k + 1])
        if excess > 0:
            noise = min(spreads[k - 1], spreads[k], spreads[k + 1])
            bend = math.sqrt(excess) * max(usual**2 / costs[k], 1.0) / (TELLING * noise)
            for near in range(k - 1, k + 2):
                factors[near] = max(factors[near], min(bend if near == k else bend / 2, MOST))
    for _ in range(20):
        demand = 0.0
        for k in range(1, count - 1):
            demand += math.sqrt(costs[k] * factors[k]) / (count - 2)
        if not demand > WIDENING * usual:
            break
        for k in range(count):
            factors[k] **= 0.85
    return factors
