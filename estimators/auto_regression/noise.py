"""How noisy y is: its variance cell by cell, and how much serial correlation adds to a fit's."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.auto_regression.cover import cover, no_owners
from estimators.auto_regression.design import Design
from estimators.auto_regression.window import TRIWEIGHT, new_window, weigh, weighted_sum
from estimators.cells.layout import FOLD_ROWS
from estimators.compiling import inner, section
from estimators.lanes import LANES, counting, every, load, store, total_of, where
from estimators.solver import dot, total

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


class Folds(NamedTuple):
    """The evidence of serial correlation in each of m cells."""

    residuals: Floats
    """(folds, m): each fold's sum of residuals about its cell's own fit. No smoother's bias is in
    them."""
    expected: Floats
    """(m,): the sum over folds of their variances, for independent noise of variance 1."""
    independent: Floats
    """(m,): the same for the cell's own noise."""
    doubt: Floats
    """(m,): as much of the residuals as sorted x could explain."""


@section
def cell_variance(design: Design, misfit: Floats, leverage: Floats) -> tuple[Floats, float]:
    """Each cell's mean squared residual about a fit, and the degrees of freedom in them all."""
    count = len(misfit)
    squares, freedom = np.empty(count), np.empty(count)
    for cell in range(0, count, LANES):
        spent = load(leverage, cell)
        spent *= SPENT - (SPENT - 1) * min(spent, 1.0)
        store(freedom, cell, max(load(design.observations, cell) - spent, 0.0))
    y, all_freedom = design.rows[0, -1], dot(freedom, design.unit)
    least = max(ROUNDING * dot(y, y) / total(design.weight), 1e-250)
    overall = (total(design.pure_error) + total(misfit)) / max(all_freedom, 1e-6)
    for cell in range(0, count, LANES):
        own = (load(design.pure_error, cell) + load(misfit, cell)) / load(design.unit, cell)
        borrowed = max(BORROWED - load(freedom, cell), 0.0)
        store(squares, cell, (own + borrowed * overall) / (load(freedom, cell) + borrowed) + least)
    return squares, all_freedom


@section
def _fold_residuals(design: Design, fold_weight: Floats, fold_sum: Floats) -> tuple[Floats, Floats]:
    """The first two parts of `Folds`."""
    count, folds, width = fold_sum.shape
    residuals, expected, sums = np.empty((folds, count)), np.empty(count), np.empty(width)
    for cell in range(count):
        whole = variances = 0.0
        for fold in range(folds):
            whole += fold_weight[cell, fold]
        per_whole = 1 / whole
        scale = design.weight[cell] * per_whole
        for fold in range(folds):
            weight = scale * fold_weight[cell, fold]
            left = weight * (1 - fold_weight[cell, fold] * per_whole)
            residual = scale * fold_sum[cell, fold, width - 1]
            if width > 1:
                for j in range(width):
                    sums[j] = scale * fold_sum[cell, fold, j]
                for row in range(1, width):
                    if design.rows[row, row, cell]:
                        explained = sums[row - 1] / design.rows[row, row, cell]
                        left -= explained * explained
                        for j in range(row, width):
                            sums[j] -= explained * design.rows[row, 1 + j, cell]
                residual = sums[-1]
            counts = left > 1e-9 * weight
            residuals[fold, cell] = residual if counts else 0.0
            variances += left if counts else 0.0
        expected[cell] = variances * design.unit[cell]
    return residuals, expected


@section
def folds_of(design: Design, variance: Floats, fold_weight: Floats, fold_sum: Floats) -> Folds:
    """What the cells' folds say, whatever the bandwidth."""
    residuals, expected = _fold_residuals(design, fold_weight, fold_sum)
    folds, count = residuals.shape

    # Sorted x puts each fold in its own part of a cell, where the cell's trend passes for noise,
    # perhaps in step from cell to cell.
    independent, doubt = np.empty(count), np.empty(count)
    most_trend = _most_trend(design)
    for cell in range(0, count, LANES):
        weight, unit = load(design.weight, cell), load(design.unit, cell)
        noise, trend = load(variance, cell), load(design.trend, cell)
        within = (load(design.pure_error, cell) + trend) / weight
        store(independent, cell, load(expected, cell) * max(within, noise))
        excess = -SURPRISING * load(independent, cell)
        for fold in range(folds):
            excess += load(residuals[fold], cell) * load(residuals[fold], cell)
        block = min(FOLD_ROWS * unit, weight * 0.5)
        trend = block * min(trend - noise * unit, load(most_trend, cell))
        store(doubt, cell, math.sqrt(max(min(trend, excess), 0.0)))
    return Folds(residuals, expected, independent, doubt)


@inner
def inflation(design: Design, folds: Folds, bandwidth: Floats) -> float:
    """The variance of local means between folds, over that of independent noise. At least 1."""
    residuals, expected, independent, doubt = folds
    count = len(expected)
    window, owners = new_window(design, np.intp(0)), no_owners(count)
    for axis in range(len(bandwidth)):
        window.bandwidth[axis] = every(bandwidth[axis])

    found = roots = squares = 0.0
    first = np.intp(0)
    while first < count:
        first, _, share = cover(design, window, owners, first, expected)
        slots = weigh(design, TRIWEIGHT, window)
        between, usual = every(0.0), weighted_sum(window, doubt, slots)
        usual *= usual
        for fold in range(len(residuals)):
            mean = weighted_sum(window, residuals[fold], slots)
            between += mean * mean
        for slot in range(slots):
            usual += window.k[slot] * window.k[slot] * independent[window.cells[slot]]
        share = where(usual > 0.0, share, 0.0)
        found += total_of(where(usual > 0.0, math.sqrt(share) * between / usual, 0.0))
        roots += total_of(math.sqrt(share))
        squares += total_of(share)
    if not roots:
        return 1.0
    extra = found / roots - 1
    overlap = OVERLAP if len(bandwidth) == 1 else OVERLAP * OVERLAP
    chance = CHANCE * math.sqrt(2 / (len(residuals) - 1) * overlap * squares) / roots
    return 1 + extra - chance * chance / extra if extra > chance else 1.0


@section
def _most_trend(design: Design) -> Floats:
    """A limit on each cell's true trend, from the slope between its neighbours where it has two.

    Correlated noise in time order gives each cell a trend of its own, which they do not share.
    """
    x, root, y = design.x[0], design.rows[0, 0], design.rows[0, 1]
    limits, plain = np.empty(len(x)), len(design.x) == len(design.rows) == 1
    limits[0] = math.inf
    for cell in range(1, len(x), LANES):
        ahead, behind = cell + 1, cell - 1
        rise = load(y, ahead) / load(root, ahead) - load(y, behind) / load(root, behind)
        width = load(design.extent[1, 0], cell) - load(design.extent[0, 0], cell)
        rise *= width / max(load(x, ahead) - load(x, behind), 1e-300)
        limit = load(design.weight, cell) * rise * rise * (1 / 12)
        store(limits, cell, where((counting(ahead) < len(x)) & plain, limit, math.inf))
    return limits
