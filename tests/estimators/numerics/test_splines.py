"""The banded, compiled spline arithmetic against scipy's B-splines and dense textbook formulas."""

import numpy as np
import pytest
from numba import njit
from scipy import integrate, interpolate, stats

from estimators.numerics.splines.basis import axis_on, basis_of, differences_of, terms_at
from estimators.numerics.splines.fitting import (
    covariances_at,
    factored,
    fit,
    freedom_of,
    pose,
    values_at,
)
from estimators.numerics.splines.stiffness import climb

KNOTS = np.array([0.0, 0.1, 0.15, 0.4, 0.55, 0.7, 1.0])
NO_KNEE = 1e9


@njit
def everything(knots, degree, period, x, products, orders, scale):
    """One compiled call, since the functions under test have no entry from Python."""
    first, last = axis_on(knots, degree, period), axis_on(knots[::2].copy(), degree, 0.0)
    basis = basis_of(len(x), first, last)
    terms, differences = terms_at(basis, x, 1.0), differences_of(basis, orders, NO_KNEE)
    problem = pose(basis, terms, products, np.ones(x.shape[1]))
    ladder = climb(problem, differences)
    stiffness = ladder.level * scale
    spline = fit(problem, factored(problem, 1.0, differences, stiffness)[0])
    read = values_at(spline, terms, 1 + len(x)), covariances_at(spline, terms)
    return basis.size, terms, ladder, stiffness, read, freedom_of(problem, spline)


class Example:
    def __init__(self, inputs=1, curves=1, period=0.0, degree=3, order=2):
        rng = np.random.default_rng(0)
        self.x, self.z = rng.random((inputs, 150)), np.ones((curves, 150))
        self.z[1:] = rng.normal(size=(curves - 1, 150))
        self.y = 3 * np.sin(6 * self.x[0]) * self.z[-1] + rng.normal(size=150)
        products = np.vstack([self.z, self.y])[:, None] * self.z
        found = everything(KNOTS, degree, period, self.x, products, np.full(inputs, order), 3.0)
        size, terms, self.ladder, self.stiffness, self.read, self.freedom = found
        self.basis = [dense(terms.columns, values, size) for values in terms.values]
        self.rows = dense(*self.ladder.differences.rows, size)


def dense(columns, values, size):
    matrix = np.zeros((len(columns), size))
    np.add.at(matrix, (np.arange(len(columns))[:, None], columns), values)
    return matrix


def scipy_spline(coefficients, degree):
    return interpolate.BSpline(np.pad(KNOTS, degree, "edge"), coefficients, degree)


@pytest.mark.parametrize("degree", [1, 3, 4])
def test_the_basis_and_its_slopes_are_scipys(degree):
    example = Example(degree=degree, order=1)
    theirs = scipy_spline(np.eye(len(KNOTS) + degree - 1), degree)
    for derivative, ours in enumerate(example.basis):
        np.testing.assert_allclose(ours, theirs(example.x[0], derivative), atol=1e-10)


def test_the_third_differences_add_up_to_the_integral_of_the_squared_third_derivative():
    coefficients = np.random.default_rng(1).normal(size=len(KNOTS) + 2)
    spline = scipy_spline(coefficients, 3)
    integral = integrate.quad(lambda x: spline(x, 3) ** 2, 0, 1, points=KNOTS)[0]
    # Each derivative of a cubic B-spline brings a factor of its degree: 3 * 2 * 1.
    assert np.sum((6 * Example(order=3).rows @ coefficients) ** 2) == pytest.approx(integral)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"order": 3},
        {"curves": 3},
        {"curves": 5},
        {"period": 1.2},
        {"inputs": 2},
        {"inputs": 2, "curves": 2, "period": 1.2},
    ],
)
def test_a_fit_is_that_of_dense_penalised_least_squares(shape):
    example = Example(**shape)
    design = np.hstack([z[:, None] * example.basis[0] for z in example.z])
    size, place = example.rows.shape[1], example.ladder.differences.place
    blocks = [slice(k * size, (k + 1) * size) for k in range(len(example.z))]
    penalised = design.T @ design
    for block, stiffness in zip(blocks, example.stiffness, strict=True):
        penalised[block, block] += example.rows.T * stiffness[place] @ example.rows
    covariance = np.linalg.inv(penalised)
    coefficients = covariance @ design.T @ example.y

    values, covariances = example.read
    expected = [[part @ coefficients[block] for block in blocks] for part in example.basis]
    np.testing.assert_allclose(values, expected, atol=1e-7)
    between = example.basis[0] @ covariance[blocks[0], blocks[-1]] @ example.basis[0].T
    np.testing.assert_allclose(covariances[0, -1], np.diag(between), atol=1e-9)
    assert example.freedom == pytest.approx(np.trace(covariance @ design.T @ design))


def test_a_ladder_has_the_marginal_likelihood_of_a_normal_model():
    example, deviances = Example(), []
    ladder, basis = example.ladder, example.basis[0]
    inverse, line = np.linalg.pinv(example.rows), np.vander(example.x[0], 2)
    for scale in ladder.scales:
        prior = basis @ inverse / (np.exp(scale) * ladder.level[0]) @ inverse.T @ basis.T
        variance = np.eye(150) + prior + 1e5 * line @ line.T
        deviances.append(-2 * stats.multivariate_normal(cov=variance).logpdf(example.y))
    np.testing.assert_allclose(np.diff(ladder.deviances), np.diff(deviances), atol=1e-2)
