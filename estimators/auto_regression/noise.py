"""How noisy y is: its variance cell by cell, and how much serial correlation adds to a fit's."""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.compiled import compiled, inner
from estimators.auto_regression.design import Design
from estimators.auto_regression.ladder import centre_on_next, shares
from estimators.auto_regression.window import TRIWEIGHT, new_window, weigh, weighted_sum
from estimators.cells.layout import FOLD_ROWS

SPENT = 1.2
"""The residual degrees of freedom that a unit of leverage costs: 2 tr(L) - tr(L^T L) over tr(L)."""
BORROWED = 0.4
"""A cell with fewer residual degrees of freedom makes up the rest from the overall variance."""
ROUNDING = 1e-22
"""The least variance of the noise, as a share of y's, so that rounding errors decide nothing."""
CHANCE = 1.5
"""Serial correlation counts from this many standard errors on. Lower widens bands by chance."""
SURPRISING = 2.0
"""Fold residuals of over this many times their variance may be put down to sorted x. Lower guards
sorted streams better, and sees less of the correlation in streams with little noise."""
OVERLAP = 2.5
"""How many windows, one bandwidth apart, hold one window's worth of independent information."""


@compiled
def cell_variance(design: Design, misfit: Floats, leverage: Floats) -> tuple[Floats, float]:
    """Each cell's mean squared residual about a fit, and the degrees of freedom in them all."""
    count = len(misfit)
    squares, freedom = np.empty(count), np.empty(count)
    all_squares = all_freedom = size = n = 0.0
    for cell in range(count):
        squares[cell] = (design.pure_error[cell] + misfit[cell]) / design.unit[cell]
        spent = leverage[cell] * (SPENT - (SPENT - 1) * min(leverage[cell], 1.0))
        freedom[cell] = max(design.observations[cell] - spent, 0.0)
        all_squares += squares[cell] * design.unit[cell]
        all_freedom += freedom[cell] * design.unit[cell]
        size += design.rows[cell, 0, -1] ** 2
        n += design.weight[cell]
    least = max(ROUNDING * size / n, 1e-250)
    overall = all_squares / max(all_freedom, 1e-6)
    for cell in range(count):
        borrowed = max(BORROWED - freedom[cell], 0.0)
        squares[cell] = (squares[cell] + borrowed * overall) / (freedom[cell] + borrowed) + least
    return squares, all_freedom


@compiled
def fold_residuals(design: Design, fold_weight: Floats, fold_sum: Floats) -> tuple[Floats, Floats]:
    """Each fold's sum of residuals about its cell's own fit, (folds, m), and the sum over folds of
    their variances for independent noise of variance 1, (m,). No bias of a smoother is in them."""
    count, folds, width = fold_sum.shape
    residuals, expected = np.zeros((folds, count)), np.zeros(count)
    sums = np.empty(width)
    for cell in range(count):
        total = 0.0
        for fold in range(folds):
            total += fold_weight[cell, fold]
        scale = design.weight[cell] / total
        for fold in range(folds):
            weight = scale * fold_weight[cell, fold]
            left = weight * (1 - weight / design.weight[cell])
            for j in range(width):
                sums[j] = scale * fold_sum[cell, fold, j]
            for row in range(1, width):
                if design.rows[cell, row, row]:
                    explained = sums[row - 1] / design.rows[cell, row, row]
                    left -= explained * explained
                    for j in range(row, width):
                        sums[j] -= explained * design.rows[cell, row, 1 + j]
            if left > 1e-9 * weight:
                residuals[fold, cell] = sums[-1]
                expected[cell] += left * design.unit[cell]
    return residuals, expected


@compiled
def inflation(
    design: Design, variance: Floats, residuals: Floats, expected: Floats, bandwidth: Floats
) -> float:
    """The variance of local means between folds, over that of independent noise. At least 1."""
    folds, count = residuals.shape
    window, done = new_window(design, 0), np.zeros(count, np.bool_)
    for axis in range(len(bandwidth)):
        window.bandwidth[axis] = bandwidth[axis]

    # Sorted x puts each fold in its own part of a cell, where the cell's trend passes for noise,
    # perhaps in step from cell to cell. `doubt` is as much of the residuals as could be that.
    independent, doubt = np.empty(count), np.empty(count)
    for cell in range(count):
        within = design.pure_error[cell] + design.trend[cell]
        independent[cell] = expected[cell] * max(within / design.weight[cell], variance[cell])
        excess = -SURPRISING * independent[cell]
        for fold in range(folds):
            excess += residuals[fold, cell] ** 2
        block = min(FOLD_ROWS * design.unit[cell], design.weight[cell] / 2)
        trend = block * min(
            design.trend[cell] - variance[cell] * design.unit[cell], _most_trend(design, cell)
        )
        doubt[cell] = math.sqrt(max(min(trend, excess), 0.0))

    found = total = squares = 0.0
    for first in range(count):
        if done[first]:
            continue
        centre_on_next(design, window, done, first)
        start, stop = weigh(design, TRIWEIGHT, window)
        between, usual, share = 0.0, weighted_sum(window, doubt, start, stop) ** 2, 0.0
        for fold in range(folds):
            between += weighted_sum(window, residuals[fold], start, stop) ** 2
        for cell in range(start, stop):
            usual += window.k[0, cell] ** 2 * independent[cell]
            if shares(window, cell) and not done[cell]:
                done[cell] = True
                share += expected[cell]
        if usual > 0:
            found += math.sqrt(share) * between / usual
            total += math.sqrt(share)
            squares += share
    if not total:
        return 1.0
    extra = found / total - 1
    chance = CHANCE * math.sqrt(2 / (folds - 1) * OVERLAP ** len(bandwidth) * squares) / total
    return 1 + extra - chance**2 / extra if extra > chance else 1.0


@inner
def _most_trend(design: Design, cell: int) -> float:
    """A limit on a cell's true trend, from the slope between its neighbours where it has two.

    Correlated noise in time order gives each cell a trend of its own, which they do not share.
    """
    x, rows = design.x[0], design.rows
    if len(design.x) > 1 or rows.shape[1] > 1 or not 0 < cell < len(x) - 1:
        return math.inf
    rise = rows[cell + 1, 0, 1] / rows[cell + 1, 0, 0] - rows[cell - 1, 0, 1] / rows[cell - 1, 0, 0]
    width = design.extent[1, 0, cell] - design.extent[0, 0, cell]
    return design.weight[cell] * (rise * width / max(x[cell + 1] - x[cell - 1], 1e-300)) ** 2 / 12
