"""MSE and CMSE against the sum (2.9) taken one observation at a time."""

import numpy as np
import pytest
from scipy.stats import norm

from estimators import Density, Regression, from_bytes

AT = np.linspace(-3, 3, 31)
X = np.random.default_rng(0).normal(size=(12, 2000))


def test_the_measured_cmse_is_the_mean_of_every_estimates_error():
    h = np.arange(1, 2001)[:, None] ** -0.2
    for x in X[:3]:
        estimates = np.cumsum(norm.pdf(AT, x[:, None], h), axis=0) / np.arange(1, 2001)[:, None]
        errors = np.square(estimates - norm.pdf(AT)).mean(axis=1)
        density = Density(c=1, at=AT, truth=norm.pdf)
        density.update(x)
        snapshot = density.snapshot()
        assert snapshot.cmse_basis == "measured"
        assert snapshot.mse == pytest.approx(errors[-1])
        assert snapshot.cmse == pytest.approx(errors.mean(), rel=0.03)


@pytest.mark.parametrize("half_life", [None, 200])
def test_a_regressions_cmse_starts_late_and_decays_with_its_weights(half_life):
    at, x, y = AT[8:-8], X[0], np.sin(X[0]) + X[1] / 2
    curve, errors = Regression(c=0.7, at=at, truth=np.sin(at), half_life=half_life), []
    curve.update(x[:49], y[:49])
    assert curve.snapshot().cmse is None
    for row in range(49, 1200):
        curve.update(x[row], y[row])
        errors.append(np.nanmean(np.square(curve.predict(at) - np.sin(at))))
    weights = 2.0 ** (np.arange(len(errors)) / (half_life or np.inf))
    assert curve.snapshot().cmse == pytest.approx(np.average(errors, weights=weights), rel=0.08)


@pytest.mark.parametrize("half_life", [None, 200])
def test_the_estimated_cmse_is_near_the_measured_one(half_life):
    totals = {"measured": 0, "estimated": 0}
    for x in X:
        for truth in (norm.pdf, None):
            density = Density(c=0.8, at=AT, truth=truth, half_life=half_life)
            density.update(x)
            totals[density.snapshot().cmse_basis] += density.snapshot().cmse
    assert 0.7 < totals["estimated"] / totals["measured"] < 1.5


def test_merging_restarts_the_cmse():
    for truth in (norm.pdf, None):
        one, other = (Density(c=1, at=AT, truth=truth) for _ in range(2))
        one.update(X[0])
        other.update(X[1])
        one.merge(other)
        assert one.snapshot().cmse == pytest.approx(one.snapshot().mse)


def test_a_callable_truth_without_points_is_integrated_and_must_be_passed_again():
    whole, half = Density(truth=norm.pdf), Density(truth=norm.pdf)
    whole.update(X[0])
    half.update(X[0, :1000])
    assert from_bytes(half.to_bytes()).snapshot().cmse_basis == "estimated"
    half = from_bytes(half.to_bytes(), truth=norm.pdf)
    half.update(X[0, 1000:])
    assert half.to_bytes() == whole.to_bytes()
    grid = np.linspace(-5, 5, 1001)
    squares = np.square(np.nan_to_num(whole.predict(grid)) - norm.pdf(grid))
    assert whole.snapshot().mse == pytest.approx(np.trapezoid(squares, grid), rel=0.1)
