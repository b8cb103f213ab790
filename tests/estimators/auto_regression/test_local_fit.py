"""The compiled fits against weighted least squares on the observations themselves."""

import numpy as np
import pytest

from estimators import Regression, VaryingCoefficient
from estimators.auto_regression.choice import fixed_plan
from estimators.auto_regression.design import design_of
from estimators.auto_regression.evaluate import ESTIMATE, SLOPE, VARIANCE, evaluate
from estimators.auto_regression.ladder import descend
from estimators.auto_regression.pooling import pooled
from estimators.auto_regression.window import TRIWEIGHT
from estimators.cells import CellStore
from estimators.method import Rows
from estimators.settings import Settings


def tied_rows(inputs, covariates, n=900, distinct=25):
    """Few distinct inputs, so that the cells lose nothing."""
    rng = np.random.default_rng(inputs + covariates)
    x = 50 + rng.choice(rng.random(distinct), (n, inputs)) * 3
    z = rng.normal(2, 1, (n, covariates))
    y = np.sin(x.sum(axis=1)) * (1 + z.sum(axis=1)) + rng.normal(size=n)
    return Rows(x, z, y, rng.uniform(0.5, 2, n))


def cells_of(rows):
    kind = "varying-coefficient" if rows.covariates.size else "regression"
    store = CellStore(Settings(kind).sized(rows.x.shape[1], rows.covariates.shape[1]))
    store.add(rows)
    return store.cells()


def naive_weights(rows, point, bandwidth, degree, period=0):
    """The matrix that takes y to the coefficients, with a block of rows for each term."""
    offsets = rows.x - point
    if period:
        offsets = (offsets + period / 2) % period - period / 2
    kernel = np.prod(np.clip(1 - (offsets / bandwidth / 3) ** 2, 0, None) ** 3, axis=1)
    u, v = offsets[:, 0], offsets[:, -1]
    powers = [(d - b, b) for d in range(degree + 1) for b in range(d * (len(point) - 1) + 1)]
    z = np.column_stack([np.ones(len(u)), rows.covariates])
    regressors = np.hstack([z * (u**a * v**b)[:, None] for a, b in powers])
    weighted = regressors.T * kernel * rows.weights
    return np.linalg.solve(weighted @ regressors, weighted)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize(
    ("inputs", "covariates", "period"), [(1, 0, 0), (1, 0, 3), (1, 2, 0), (2, 0, 0), (2, 1, 3)]
)
def test_value_slope_and_variance_are_those_of_least_squares(inputs, covariates, period, degree):
    rows, bandwidth = tied_rows(inputs, covariates), np.array([0.4, 0.5])[:inputs]
    design, frame = design_of(cells_of(rows), np.full(inputs, float(period)))
    points, noise = rows.x[:6].copy(), np.full(len(design.weight), 4.0)
    plan = fixed_plan(bandwidth / frame.span)
    results = evaluate(design, frame, TRIWEIGHT, np.array([degree]), plan, noise, points, 1.0)

    for place, point in enumerate(points):
        weights = naive_weights(rows, point, bandwidth, degree, period)
        fitted = (weights @ rows.y).reshape(-1, 1 + covariates)
        np.testing.assert_allclose(results[ESTIMATE, place], fitted[0], atol=1e-8)
        if degree:
            np.testing.assert_allclose(results[SLOPE:, place], fitted[1 : 1 + inputs], atol=1e-7)
        # With covariates, a cell's unequal weights are taken at their mean.
        variance = 4 * np.sum(weights[: 1 + covariates] ** 2, axis=1)
        np.testing.assert_allclose(results[VARIANCE, place], variance, 0.2 if covariates else 1e-7)


@pytest.mark.parametrize("covariates", [0, 1])
def test_a_rung_has_the_residuals_and_leverage_of_its_smoother_matrix(covariates):
    rows = tied_rows(1, covariates)
    rows = rows._replace(x=np.arange(900.0)[:, None] % 12, weights=np.ones(900))
    design, frame = design_of(cells_of(rows), np.zeros(1))
    ladder = descend(design, TRIWEIGHT, np.array([1, 3]), 1.5 / frame.span, 0.0)

    z = np.column_stack([np.ones(900), rows.covariates])
    for candidate, degree in enumerate((1, 3)):
        fits = [naive_weights(rows, [x], 1.5, degree)[: 1 + covariates] for x in range(12)]
        smoother = np.array([z[i] @ fits[i % 12] for i in range(900)])
        squares = ladder.misfit[candidate].sum() + (design.pure_error + design.trend).sum()
        assert squares == pytest.approx(np.sum((rows.y - smoother @ rows.y) ** 2))
        assert ladder.leverage[candidate].sum() == pytest.approx(np.trace(smoother))


def test_pooled_cells_have_the_moments_of_their_observations():
    rows = tied_rows(2, 0, distinct=50)
    fine = cells_of(rows)
    cells = pooled(fine, np.full(2, 0.6))
    assert len(cells.weight) < len(fine.weight)
    values = np.column_stack([rows.x, rows.covariates, rows.y])
    for cell in range(0, len(cells.weight), 7):
        inside = np.all((cells.low[cell] <= rows.x) & (rows.x <= cells.high[cell]), axis=1)
        weights = rows.weights[inside]
        centred = values[inside] - np.average(values[inside], axis=0, weights=weights)
        first_fold = np.flatnonzero(inside) // 128 % 5 == 0
        assert cells.weight[cell] == pytest.approx(weights.sum())
        np.testing.assert_allclose(cells.scatter[cell], centred.T * weights @ centred, atol=1e-9)
        np.testing.assert_allclose(
            cells.fold_sum[cell, 0], weights * first_fold @ centred[:, 2:], atol=1e-9
        )


@pytest.mark.parametrize(("inputs", "covariates"), [(1, 0), (1, 2), (2, 0)])
def test_a_point_has_the_same_estimate_whichever_points_are_asked_for_with_it(inputs, covariates):
    rows = tied_rows(inputs, covariates, n=150, distinct=500)
    estimator = VaryingCoefficient() if covariates else Regression()
    estimator.update(*([rows.x, rows.covariates] if covariates else [rows.x]), rows.y)
    points = np.random.default_rng(0).uniform(49, 54, (43, inputs))
    together = estimator.snapshot(points)
    assert 0 < np.isnan(together.estimate).mean() < 0.8
    for name in ("estimate", "upper", "residual_sd"):
        alone = [getattr(estimator.snapshot(point[None]), name)[0] for point in points]
        np.testing.assert_array_equal(getattr(together, name), alone)


def test_how_far_off_a_stray_is_does_not_change_the_estimated_error():
    rng = np.random.default_rng(0)
    x = rng.random(5000)
    y = np.sin(6 * x) + rng.normal(0, 0.3, 5000)
    errors = []
    for stray in (1e6, 1e70):
        estimator = Regression()
        estimator.update(np.append(x, [stray] * 5), np.append(y, [3.0] * 5))
        errors.append(estimator.snapshot().mse)
    assert errors[1] == pytest.approx(errors[0], rel=0.01)
