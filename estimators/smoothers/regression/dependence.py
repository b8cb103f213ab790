"""How far the rows are from independent, as factors on the variance of a mean.

Rows that came together may say the same thing twice. So the residuals of each cell's folds, which
came at different times, are compared with what independence would give.
"""

import math
from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import inner
from estimators.numerics.splines import banded, sparse
from estimators.numerics.splines.basis import Terms
from estimators.numerics.splines.sparse import Sparse
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.residuals import Residuals
from estimators.uncertainty import FOLD_ROWS

TRUST = 4.0
"""The degrees of freedom for which rows are taken on trust to be independent."""
CHANCE = 1.3
"""Correlation counts from this many standard errors on. Lower widens bands by chance."""
CAUTION = 1.25
"""What it adds is taken this many times, since folds miss the correlation across their edges."""


class Dependence(NamedTuple):
    """Both factors are 1 or more."""

    repetition: float
    """For the rows of one fold in one cell: 2 if each reading was sent twice."""
    correlation: float
    """For the rows of one fold under a whole bandwidth, which serial correlation raises."""


@inner
def dependence_of(
    design: Design,
    left: Residuals,
    variance: Floats,
    precision: Floats,
    terms: Terms,
    factor: Floats,
) -> Dependence:
    """From the residuals of a fit with this `precision` and `factor`, and the noise's variance."""
    weight, unit, (parts, count) = design.weight, design.unit, left.folds.shape
    between = between_freedom = TRUST
    found = freedom = 0.0
    trusted, expected, spent = np.zeros(count), 0.0, 0.0
    for cell in range(count):
        between += left.between[cell] ** 2 / variance[cell]
        between_freedom += unit[cell] * (1 - left.leverage[cell])
        usual = variance[cell] + left.trend[cell]
        squares, means, independent, used = 0.0, 0.0, 0.0, 0
        for fold in range(parts):
            own = design.fold_weight[cell, fold]
            if own > 1e-9 * weight[cell]:
                squares += left.folds[fold, cell] ** 2
                means += left.folds[fold, cell] ** 2 / own
                independent += unit[cell] * usual * own * (1 - own / weight[cell])
                used += 1
        # Where x is sorted, each fold has its own part of a cell, and the trend sets them apart.
        by_trend = min(FOLD_ROWS * unit[cell], weight[cell] / 2) * weight[cell] * left.trend[cell]
        by_trend = (math.sqrt(by_trend) + math.sqrt(2 * independent)) ** 2
        if used > 1 and not 2 * independent < squares < by_trend:
            found, freedom = found + means / usual, freedom + unit[cell] * (used - 1)
            trusted[cell] = 1 / variance[cell]
            own_variance = left.leverage[cell] / (weight[cell] * precision[cell])
            expected += own_variance * independent / variance[cell] ** 2
            spent += left.leverage[cell] * (parts - 1)

    extra = _smoothed(design, left.folds, trusted, terms, factor) / expected - 1 if spent else 0.0
    # Folds may differ alike in every cell, as when y is sorted, and that leaves the means steady.
    repetition = min((between + found) / (between_freedom + freedom), between / between_freedom)
    return Dependence(max(repetition, 1.0), correlation_of(extra, spent))


@inner
def correlation_of(extra: float, freedom: float) -> float:
    """The factor, if the folds' variance was found to be 1 + `extra` times what it should be."""
    chance = CHANCE * math.sqrt(2 / max(freedom, 1.0))
    return 1 + CAUTION * (extra - chance**2 / extra) if extra > chance else 1.0


@inner
def _smoothed(
    design: Design, folds: Floats, weights: Floats, terms: Terms, factor: Floats
) -> float:
    """Smooth each fold's residuals as y was, and add up the products of the two."""
    rows, curves = Sparse(terms.columns, terms.values[0]), len(design.mean) - 1
    data, total = np.empty(len(weights)), 0.0
    for fold in range(len(folds)):
        right = np.zeros(len(factor))
        for curve in range(curves):
            for cell in range(len(data)):
                data[cell] = design.mean[curve, cell] * weights[cell] * folds[fold, cell]
            sparse.add_transposed(rows, data, curves, curve, right)
        solved = right.copy()
        banded.solve(factor, solved)
        for unknown in range(len(right)):
            total += solved[unknown] * right[unknown]
    return total
