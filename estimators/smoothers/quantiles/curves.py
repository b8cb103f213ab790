"""Several penalised splines on one basis, each through values of known precision at the cells."""

from typing import NamedTuple

import numpy as np

from estimators.arrays import Floats, Integers
from estimators.numerics.compiling import compiled
from estimators.numerics.splines.basis import Basis, Terms, terms_at
from estimators.numerics.splines.fitting import Spline, covariances_at, pose, values_at
from estimators.numerics.splines.sparse import ONE
from estimators.numerics.splines.stiffness import even, local, separate
from estimators.numerics.vectors import copy_into
from estimators.smoothers.regression.design import Design
from estimators.smoothers.regression.knots import basis_for, even_tally
from estimators.smoothers.regression.pilot import ladder_for
from estimators.smoothers.regression.smoother import CUBIC, averaged, bandwidth_of


class Curves(NamedTuple):
    """n curves."""

    coefficients: Floats
    """(n, basis size)."""
    covariances: Floats
    """(n, basis size, band)."""
    values: Floats
    """(n, m): at the cells..."""
    variances: Floats
    """...and their posterior variances."""
    bandwidths: Floats
    """(inputs,), in spans, of the last curve."""


@compiled
def basis_with(design: Design, knots: float) -> Basis:
    """Cubic splines with up to this many knots along each input."""
    return basis_for(design, np.intp(CUBIC), even_tally(design), knots, ONE)


@compiled
def fit_curves(
    design: Design, basis: Basis, values: Floats, precisions: Floats, orders: Integers, bends: bool
) -> Curves:
    """Through (n, m) values. Each is the mean of its fits with a penalty of each of the `orders`.

    With `bends`, the stiffness may vary along the inputs.
    """
    count, cells = values.shape
    terms, products = terms_at(basis, design.x, 1.0), np.ones((2, 1, cells))
    found = Curves(
        np.empty((count, basis.size)),
        np.empty((count, basis.size, 2 * basis.half_band + 1)),
        np.empty((count, cells)),
        np.empty((count, cells)),
        np.empty(basis.inputs),
    )
    for curve in range(count):
        copy_into(products[1, 0], values[curve])
        equations = pose(basis, terms, products, precisions[curve])
        candidates = []
        for order in orders:
            ladder = ladder_for(design, basis, equations, order)
            tuned = separate(ladder, even(ladder, 0.0))
            for axis in range(0 if candidates or curve + 1 < count else basis.inputs):
                found.bandwidths[axis] = bandwidth_of(design, basis, ladder, tuned[0], axis)
            candidates.append(tuned[1])
            if bends:
                candidates.append(local(ladder, tuned)[1])
        spline = averaged(equations, candidates)[0]
        copy_into(found.coefficients[curve], spline.coefficients)
        copy_into(found.covariances[curve].reshape(-1), spline.covariance.reshape(-1))
        copy_into(found.values[curve], values_at(spline, terms, ONE)[0, 0])
        copy_into(found.variances[curve], covariances_at(spline, terms)[0, 0])
    return found


@compiled
def curves_at(
    basis: Basis, coefficients: Floats, covariances: Floats, places: Floats
) -> tuple[Floats, Floats]:
    """The values and variances at (inputs, k) places, both (n, k)."""
    terms: Terms = terms_at(basis, places, 1.0)
    values = np.empty((len(coefficients), places.shape[1]))
    variances = np.empty(values.shape)
    for curve in range(len(values)):
        spline = Spline(coefficients[curve], covariances[curve], ONE)
        copy_into(values[curve], values_at(spline, terms, ONE)[0, 0])
        copy_into(variances[curve], covariances_at(spline, terms)[0, 0])
    return values, np.maximum(variances, 0.0)
