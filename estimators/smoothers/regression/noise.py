"""The variance of y about a curve, as a smooth function of the inputs.

No cell can vouch for itself: a lone row in a thin tail is as noisy as its neighbourhood, however
closely a curve could pass by it. The fit is a gamma regression with a log link, on linear splines.
"""

import math

import numpy as np

from estimators.arrays import Floats
from estimators.numerics.compiling import inner
from estimators.numerics.splines import sparse
from estimators.numerics.splines.basis import Basis, Terms, differences_of
from estimators.numerics.splines.fitting import Equations, Spline, values_at
from estimators.numerics.splines.sparse import FIRST, ONE, Sparse
from estimators.numerics.splines.stiffness import climb, even, fit_on
from estimators.numerics.vectors import sum_of
from estimators.smoothers.regression.knots import KNEE

KNOTS = 12.0
"""Along one input. More follows the variance more closely, and single large residuals too."""
QUIETEST = 1e-12
"""The least variance anywhere, as a share of y's own, so that rounding errors decide nothing."""
QUIETEST_ACROSS = 0.01
"""With two inputs, as a share of the mean variance too. A stiffness then serves a whole strip, and
its quiet parts must not have all the say."""


@inner
def fit_log_variance(
    basis: Basis, terms: Terms, squares: Floats, freedom: Floats, unit: Floats
) -> Spline:
    """From each cell's sum of squares and its freedom."""
    means, weights, log_variance, dispersion = _at_knots(basis, terms, squares, freedom, unit)
    differences = differences_of(basis, np.ones(basis.inputs, np.int64), KNEE)
    gram = np.zeros((basis.size, 2 * basis.half_band + 1))
    equations = Equations(gram, np.empty(basis.size), ONE)
    for _ in range(2):
        # A step of Fisher's scoring.
        for knot in range(basis.size):
            response = log_variance[knot] + means[knot] * math.exp(-log_variance[knot]) - 1
            equations.gram[knot, basis.half_band] = weights[knot]
            equations.right[knot] = weights[knot] * response
        ladder = climb(equations, differences)
        spline = fit_on(ladder, even(ladder, 0.0))
        for knot in range(basis.size):
            # A rise of s stands for a ratio of 1 + s, and taken as that it cannot overshoot.
            step = spline.coefficients[knot] - log_variance[knot]
            log_variance[knot] += math.log1p(step) if step > 0 else step
    for knot in range(basis.size):
        # Where heavy tails meet few rows, the curve would bend to a large residual that the smooth
        # variance passes over. So a knot keeps the more of its excess, the more that is the case.
        kurtosis, rows = dispersion - 2, weights[knot] * dispersion
        excess = max(means[knot] * math.exp(-log_variance[knot]) - 1, 0.0) * min(rows, 1.0)
        log_variance[knot] += math.log1p(excess * kurtosis / (kurtosis + rows))
    return Spline(log_variance, spline.covariance, spline.curves)


@inner
def variance_at(log_variance: Spline, terms: Terms) -> Floats:
    variance = values_at(log_variance, terms, ONE)[0, 0]
    for point in range(len(variance)):
        variance[point] = math.exp(variance[point])
    return variance


@inner
def _at_knots(
    basis: Basis, terms: Terms, squares: Floats, freedom: Floats, unit: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """About each knot the mean square, its weight in the regression, and a first log variance.

    Also the dispersion, by which the freedom is divided to give the weight. It is 2 for normal
    noise. Heavy tails make it far more, and they must not pass for a changing variance.
    """
    rows, size = Sparse(terms.columns, terms.values[0]), basis.size
    means, weights, start = np.zeros(size), np.zeros(size), np.empty(size)
    sparse.add_transposed(rows, squares, ONE, FIRST, means)
    sparse.add_transposed(rows, freedom, ONE, FIRST, weights)
    overall = sum_of(means) / sum_of(weights) + QUIETEST
    least = QUIETEST + (QUIETEST_ACROSS * overall if basis.inputs == 2 else 0.0)
    for knot in range(size):
        weights[knot] += 1e-9
        means[knot] = means[knot] / weights[knot] + least

    level, pearson = np.empty(len(squares)), 0.0
    sparse.times(rows, means, ONE, FIRST, level)
    for cell in range(len(squares)):
        pearson += (squares[cell] / level[cell] - freedom[cell]) ** 2 / freedom[cell]
    dispersion = max(pearson / sum_of(unit), 2.0)
    for knot in range(size):
        weights[knot] /= dispersion
        # A few rows may all be alike by chance, as where y is mostly 0.
        chance = math.exp(-weights[knot] / 2)
        start[knot] = math.log((1 - chance) * means[knot] + chance * overall)
    return means, weights, start, dispersion
