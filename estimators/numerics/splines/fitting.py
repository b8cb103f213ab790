"""Penalised least squares at a given stiffness.

A fit minimises the weighted sum of squares plus the sum of stiffness * difference^2. That is the
posterior mean if each difference is normal with variance 1 / stiffness, and the inverse of the
penalised Gram matrix is then the posterior covariance. A stiffness is (curves, places).
"""

from typing import NamedTuple

import numpy as np
from numpy import uintp

from estimators.arrays import Floats
from estimators.numerics.compiling import inner, summing
from estimators.numerics.splines import banded, sparse
from estimators.numerics.splines.basis import Basis, Differences, Terms
from estimators.numerics.splines.sparse import Sparse


class Equations(NamedTuple):
    """The normal equations of some data in a basis."""

    gram: Floats
    right: Floats
    curves: int


class Spline(NamedTuple):
    """A fit of one or more curves."""

    coefficients: Floats
    covariance: Floats
    """Their posterior covariance, within the band."""
    curves: int


@inner
def pose(basis: Basis, terms: Terms, products: Floats, precision: Floats) -> Equations:
    """y is modelled as the sum of each curve times its z. `products` is (1 + curves, curves, n):
    at each point the sums of (z, y) z^T, whose noise has the given `precision`."""
    curves, rows = products.shape[1], Sparse(terms.columns, terms.values[0])
    gram = np.zeros((basis.size * curves, 2 * (basis.half_band + 1) * curves - 1))
    right, weights = np.zeros(len(gram)), np.empty(len(precision))
    for j in range(curves):
        for i in range(curves + 1):
            for point in range(len(weights)):
                weights[point] = products[i, j, point] * precision[point]
            if i < curves:
                sparse.add_gram(rows, weights, curves, i, j, gram)
            else:
                sparse.add_transposed(rows, weights, curves, j, right)
    return Equations(gram, right, curves)


@inner
def factored(
    equations: Equations, share: float, differences: Differences, stiffness: Floats
) -> tuple[Floats, float]:
    """The factor and the log determinant of the penalty plus a share of the Gram matrix."""
    matrix, weights = np.empty(equations.gram.shape), np.empty(len(differences.place))
    flat, gram = matrix.reshape(matrix.size), equations.gram.reshape(matrix.size)
    for entry in range(len(flat)):
        flat[entry] = share * gram[entry]
    for curve in range(equations.curves):
        for row in range(len(weights)):
            weights[row] = stiffness[curve, uintp(differences.place[row])]
        sparse.add_gram(differences.rows, weights, equations.curves, curve, curve, matrix)
    return matrix, banded.factor(matrix)


@inner
def fit(equations: Equations, factor: Floats) -> Spline:
    """From what `factored` gives for the whole Gram matrix."""
    spline = Spline(equations.right.copy(), np.empty(factor.shape), equations.curves)
    banded.solve(factor, spline.coefficients)
    banded.invert(factor, spline.covariance)
    return spline


@summing
def freedom_of(equations: Equations, spline: Spline) -> float:
    """The effective degrees of freedom that a fit spends: the trace of its hat matrix."""
    total = 0.0
    for i in range(len(equations.gram)):
        for entry in range(equations.gram.shape[1]):
            total += spline.covariance[i, entry] * equations.gram[i, entry]
    return total


@summing
def misfit(equations: Equations, coefficients: Floats, reference: Floats) -> float:
    """How much more the squared residuals of one fit add up to than another's. Taken as a
    difference, that keeps its digits when the noise is faint."""
    size, half, total = len(equations.gram), equations.gram.shape[1] // 2, 0.0
    for i in range(size):
        first, fitted = max(i - half, 0), 0.0
        column, entry = uintp(first), uintp(half + first - i)
        for k in range(uintp(min(i + half + 1, size) - first)):
            both = coefficients[column + k] + reference[column + k]
            fitted += equations.gram[i, entry + k] * both
        total += (coefficients[i] - reference[i]) * (fitted - 2 * equations.right[i])
    return total


@inner
def values_at(spline: Spline, terms: Terms, parts: int) -> Floats:
    """(parts, curves, n): the curves and then, if `parts` allows, their slopes along each input."""
    result = np.empty((parts, spline.curves, len(terms.columns)))
    for part in range(parts):
        rows = Sparse(terms.columns, terms.values[part])
        for curve in range(spline.curves):
            sparse.times(rows, spline.coefficients, spline.curves, curve, result[part, curve])
    return result


@inner
def covariances_at(spline: Spline, terms: Terms) -> Floats:
    """(curves, curves, n)."""
    curves, rows = spline.curves, Sparse(terms.columns, terms.values[0])
    result = np.empty((curves, curves, len(terms.columns)))
    for i in range(curves):
        for j in range(i + 1):
            sparse.quadratic(rows, spline.covariance, curves, i, j, result[i, j])
            for point in range(len(terms.columns) if j < i else 0):
                result[j, i, point] = result[i, j, point]
    return result
