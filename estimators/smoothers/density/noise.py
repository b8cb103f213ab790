"""How much noisier the weights are than those of independent rows.

Rows that were sent twice, clusters, and whatever rounding has left uneven all make neighbouring
strips differ by more than counts of independent rows would. The ratio is the dispersion of a
quasi-Poisson model, and it multiplies the noise against which a bandwidth is chosen.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import borrowing, compiled, inner
from estimators.numerics.search import select
from estimators.numerics.vectors import sum_of
from estimators.smoothers.density.margins import Margin, touch

CHANCE = 3.0
"""So many standard errors are put down to chance: in a heap, and in a dispersion."""
FEATURES = 0.1
"""This share of the strips may be rough for a real reason, such as a jump or a narrow peak."""
RUNS = 32
"""Strips are compared in no fewer runs than this, or a real shape would be taken for noise."""
_CLIPPED_MEAN = 0.832
"""The mean of a chi-squared on one degree of freedom, clipped at its 1 - FEATURES quantile."""
_DIFFERENCE_VARIANCE = 4.6
"""m times the variance of a mean of m squared third differences, which overlap: 2 sum(rho^2)."""


@compiled
def dispersion(strips: Margin) -> float:
    """The variance of the sorted strips' weights over that of independent rows, or 1 by default.

    It is measured between single strips, where ties show, and between runs of root n rows, where
    clusters do. It is below 1 only where weights are counts of identical rows, which shows as
    smoothness. The lightest row then counts as one.
    """
    low, high, weight, weight2 = strips
    total, total2, lightest = sum_of(weight), sum_of(weight2), math.inf
    for k in range(len(low)):
        lightest = min(lightest, weight2[k] / weight[k])
    # Single strips are many, so a false alarm among them is small and costs little.
    found, uncut = -1.0, total / RUNS / 4
    for least, errors in ((0.0, CHANCE - 1), (min(math.sqrt(total2), total / RUNS), CHANCE)):
        runs = _runs(strips, least, max(least, uncut))
        squares, shares = _third_differences(*runs)
        if not len(squares):
            continue
        limit = select(squares.copy(), int((1 - FEATURES) * len(squares)))
        ratio = concentration = 0.0
        for k in range(len(squares)):
            ratio += shares[k] * min(squares[k], limit) / _CLIPPED_MEAN
            concentration += shares[k] * shares[k]
        margin = 1 + errors * math.sqrt(_DIFFERENCE_VARIANCE * concentration)
        found = max(found, ratio if ratio > margin else min(ratio * margin, 1.0))
    found = max(found, lightest * total / total2, 1e-30) if found >= 0 else 1.0
    ties = _tied_pairs(low, high, weight, weight2) / total2
    return max(found, 1 + ties) if ties > 0 else found


@borrowing
def _tied_pairs(low: Floats, high: Floats, weight: Floats, weight2: Floats) -> float:
    """What ties of a few rows, too light to be read as heaps, add to the squared weights.

    It is the pairs of rows at one value, less the pairs that lie one step apart. Rounding alone
    makes as many of each. The step is the least gap.
    """
    step, pairs = math.inf, 0.0
    for k in range(len(low) - 1):
        step = min(step, low[k + 1] - high[k])
    for k in range(len(low)):
        if low[k] == high[k] and weight[k] * weight[k] <= 2 * CHANCE**2 * weight2[k]:
            pairs += weight[k] * weight[k] - weight2[k]
            if k > 0 and low[k] - high[k - 1] < 1.5 * step:
                pairs -= weight[k] * weight[k - 1] / 2
            if k < len(low) - 1 and low[k + 1] - high[k] < 1.5 * step:
                pairs -= weight[k] * weight[k + 1] / 2
    return pairs


@inner
def _runs(strips: Margin, least: float, most: float) -> tuple[Floats, Floats, Floats]:
    """Join strips into runs of the `least` weight or more: their starts, weights and squares.

    Strips that touch were cut from one, whose weight was divided by guess, so they stay together
    up to the `most` weight.
    """
    (low, high, weight, weight2), count, size = strips, len(strips.low), 0
    starts, sums, squares = np.empty(count), np.zeros(count), np.zeros(count)
    for k in range(count):
        if k == 0 or sums[size - 1] >= (most if touch(low, high, k - 1) else least):
            starts[size] = low[k]
            size += 1
        sums[size - 1] += weight[k]
        squares[size - 1] += weight2[k]
    return starts[:size], sums[:size], squares[:size]


@inner
def _third_differences(starts: Floats, weight: Floats, weight2: Floats) -> tuple[Floats, Floats]:
    """Squared third differences of the runs' log density over their variances, and their shares.

    A run's density is its weight over the distance to the next. For m independent rows its log has
    a variance of trigamma(m), about 1 / (m - 0.4), whether the count is random, as on a lattice, or
    the distance is. Third differences are blind to a normal or exponential shape.
    """
    count = max(len(starts) - 1, 0)
    middle, logs, rows = np.empty(count), np.empty(count), np.empty(count)
    for k in range(count):
        middle[k] = (starts[k] + starts[k + 1]) / 2
        logs[k] = math.log(weight[k] / (starts[k + 1] - starts[k]))
        rows[k] = max(weight[k] * (weight[k] / weight2[k]), 1.0)
    squares, shares, total = np.zeros(max(count - 3, 0)), np.zeros(max(count - 3, 0)), 1e-300
    for first in range(count - 3):
        difference = variance = 0.0
        per_span = 1 / (middle[first + 3] - middle[first])
        for k in range(first, first + 4):
            product = 1.0
            for other in range(first, first + 4):
                product *= (middle[k] - middle[other]) * per_span if other != k else 1.0
            difference += logs[k] / product
            variance += 1 / ((rows[k] - 0.4) * product * product)
        square = difference * difference / variance
        if math.isfinite(square):
            # At worst a run is one row repeated, however close two values may happen to lie.
            squares[first] = min(square, CHANCE * max(rows[first + 1], rows[first + 2]))
            shares[first] = weight2[first + 1] + weight2[first + 2]
            total += shares[first]
    for k in range(len(shares)):
        shares[k] /= total
    return squares, shares
