"""What a curve leaves in each cell."""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import inner
from estimators.smoothers.regression.design import Design


class Residuals(NamedTuple):
    """An entry for each of m cells."""

    squares: Floats
    """The weighted sum of the rows' squared residuals."""
    freedom: Floats
    """What that sum would be on average, were the variance 1."""
    between: Floats
    """The cell's mean residual, times the root of its weight."""
    leverage: Floats
    """Of the cell's mean."""
    trend: Floats
    """The variance that the curve's own slope adds to y within the cell."""
    folds: Floats
    """(folds, m): each fold's sum of residuals about the cell's mean."""


@inner
def residuals_of(
    design: Design, values: Floats, covariances: Floats, precision: Floats
) -> Residuals:
    """From a fit's values, slopes and covariances at the cells, whose rows had this `precision`."""
    weight, unit, mean, scatter = design.weight, design.unit, design.mean, design.scatter
    inputs, (curves, count) = len(design.x), values.shape[1:]
    squares, freedom, between = np.empty(count), np.empty(count), np.empty(count)
    leverage, trend = np.empty(count), np.empty(count)
    folds = np.zeros((design.fold_sum.shape[1], count))
    contrast = np.ones(inputs + curves)  # Its product with (inputs, covariates, y) is a residual.
    for cell in range(count):
        residual, own, others = mean[curves, cell], 0.0, 0.0
        for axis in range(inputs):
            contrast[axis] = 0.0
        for i in range(curves):
            residual -= values[0, i, cell] * mean[i, cell]
            for axis in range(inputs):
                contrast[axis] -= values[1 + axis, i, cell] * mean[i, cell]
            if i:
                contrast[inputs + i - 1] = -values[0, i, cell]
            for j in range(curves):
                own += covariances[i, j, cell] * mean[i, cell] * mean[j, cell]
                if i and j:
                    shared = scatter[cell, inputs + i - 1, inputs + j - 1]
                    others += covariances[i, j, cell] * shared
        within = along = 0.0
        for a in range(len(contrast)):
            for b in range(len(contrast)):
                term = contrast[a] * scatter[cell, a, b] * contrast[b]
                within, along = within + term, along + (term if max(a, b) < inputs else 0.0)
        for j in range(curves):
            for fold in range(len(folds)):
                folds[fold, cell] += contrast[inputs + j] * design.fold_sum[cell, fold, j]

        between[cell] = math.sqrt(weight[cell]) * residual
        trend[cell] = max(along, 0.0) / weight[cell]
        leverage[cell] = min(max(weight[cell] * precision[cell] * own, 0.0), 0.999)
        # The mean's residual is standardised, so a row that the curve was drawn to still counts.
        squares[cell] = between[cell] ** 2 / (1 - leverage[cell]) + max(within, 0.0)
        freedom[cell] = weight[cell] * max(
            1 - unit[cell] * precision[cell] * others / weight[cell], 1e-3
        )
    return Residuals(squares, freedom, between, leverage, trend, folds)


@inner
def are_smooth(left: Residuals) -> bool:
    """Whether neighbouring cells' residuals are mostly alike, so that they make a curve themselves.

    Durbin and Watson's statistic is 2 for noise, and seldom under 1.3 with dozens of cells.
    """
    steps = squares = 0.0
    for cell in range(1, len(left.between)):
        steps += (left.between[cell] - left.between[cell - 1]) ** 2
        squares += left.between[cell] ** 2
    return steps < 1.3 * squares


@inner
def differenced(design: Design) -> tuple[Floats, Floats]:
    """Squares and their freedom before there is a curve: a cell's own scatter, and as far as it is
    a single row, Rice's differences from its neighbours."""
    weight, unit, y = design.weight, design.unit, design.mean[-1]
    squares, freedom = np.empty(len(y)), np.empty(len(y))
    for cell in range(len(y)):
        squares[cell], freedom[cell] = design.scatter[cell, -1, -1], weight[cell] - unit[cell]
        share = unit[cell] ** 2 / weight[cell] / 2
        for other in (max(cell - 1, 0), min(cell + 1, len(y) - 1)):
            variance = unit[cell] / weight[cell] + unit[other] / weight[other]
            squares[cell] += share * (y[cell] - y[other]) ** 2 / variance
            freedom[cell] += share
    return squares, freedom
