"""The distribution function of one input, straight from the cells and with no smoothing.

While each cell is one value, the quantiles are the sample's own: numpy's default if all rows weigh
the same, and otherwise its weighted "inverted_cdf". Interpolating between unequal rows would put a
heavy row's weight where only a light one was seen.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.cells import Cells
from estimators.cells.pour import CELL_REACH
from estimators.circular import opposite_median
from estimators.numerics.compiling import compiled


def cdf(cells: Cells, points: Floats) -> Floats:
    """The share of the weight up to each point. On a circle, from where its range starts."""
    values, shares = _knots(*_columns(cells))
    return np.interp(points, values, shares, left=0.0)


def quantile(cells: Cells, probabilities: Floats, lower: float, period: float) -> Floats:
    """The least value with each share up to it. On a circle, from opposite the median."""
    columns = _columns(cells)
    if period:
        first = columns[1].searchsorted(opposite_median(columns[1], cells.weight, lower, period))
        turned = np.array(columns)
        turned[:3, :first] += period
        columns = list(np.roll(turned, -first, axis=1))
    values, shares = _knots(*columns)
    found = np.interp(-probabilities, -shares[::-1], values[::-1])
    return np.where(found >= lower + period, found - period, found) if period else found


def _columns(cells: Cells) -> list[Floats]:
    arrays = cells.low, cells.mean, cells.high, cells.scatter, cells.weight, cells.weight2
    return [array.reshape(-1) for array in arrays]


@compiled
def _knots(
    low: Floats, mean: Floats, high: Floats, scatter: Floats, weight: Floats, weight2: Floats
) -> Floats:
    """Values and probabilities, (2, knots), between which the distribution function is linear.

    A cell has a knot at each end, and one between them that keeps its mean.
    """
    lightest, heaviest = math.inf, 0.0
    for cell in range(len(low)):
        lightest = min(lightest, weight2[cell] / weight[cell])
        heaviest = max(heaviest, weight2[cell] / weight[cell])
    alike = heaviest - lightest <= 1e-9 * heaviest

    knots = np.empty((2, 3 * len(low)))
    below = 0.0
    for cell in range(len(low)):
        start, middle, stop, row = low[cell], mean[cell], high[cell], 0.0
        if alike:
            # The first and last rows are at the ends, with half of their weight in the gap beside.
            row = min(weight2[cell] / weight[cell], weight[cell])
        else:
            # The ends may have been set by rows that weigh next to nothing.
            reach = CELL_REACH * math.sqrt(scatter[cell] / weight[cell])
            start, stop = max(start, middle - reach), min(stop, middle + reach)
        inner, left = weight[cell] - row, 0.5
        below += row / 2 if cell else 0.0
        if stop > start and inner > 0:
            ends = (start - middle) + (stop - middle)
            middle = min(max(middle - ends * row / 2 / inner, start), stop)
            left = (stop - middle) / (stop - start)
        k = 3 * cell
        knots[0, k], knots[0, k + 1], knots[0, k + 2] = start, middle, stop
        knots[1, k], knots[1, k + 1], knots[1, k + 2] = below, below + left * inner, below + inner
        below += inner + row / 2
    total = knots[1, -1]
    for k in range(knots.shape[1]):
        knots[1, k] = knots[1, k] / total if total > 0 else k / (knots.shape[1] - 1)
    return knots
