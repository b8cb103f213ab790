"""What a user of `Regression()` and `VaryingCoefficient()` can count on."""

import numpy as np
import pytest
from scipy import signal, stats

from estimators import NearestNeighbor, Regression, VaryingCoefficient

POINTS = np.linspace(0.01, 0.99, 99)


def sine(x):
    return np.sin(2 * np.pi * x)


def fitted(*sample, weights=None, kind=Regression, **settings):
    estimator = kind(**settings)
    estimator.update(*sample, weights=weights)
    return estimator


def noisy_sine(n, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, sine(x) + noise * rng.normal(size=n)


def covered(estimator, truth):
    snapshot = estimator.snapshot(at=POINTS)
    return np.mean((snapshot.lower <= truth) & (truth <= snapshot.upper))


def test_the_first_observations_give_an_estimate_but_no_band():
    one = fitted([2.0], [5.0]).snapshot()
    assert (one.points.tolist(), one.estimate.tolist(), one.mse) == ([2.0], [5.0], None)
    two = fitted([0, 1], [1, 3])
    assert two.predict([0.25]) == pytest.approx(1.5)
    assert np.isnan(two.snapshot().lower).all()


@pytest.mark.parametrize("n", [20, 5000])
def test_a_line_without_noise_is_exact(n):
    x = np.random.default_rng(0).exponential(size=n)
    estimator, points = fitted(x, 3 - 2 * x), np.quantile(x, [0, 0.3, 0.9, 1])
    np.testing.assert_allclose(estimator.predict(points), 3 - 2 * points, atol=1e-8)
    np.testing.assert_allclose(estimator.predict(points, derivative=1), -2, atol=1e-6)


def test_error_bands_and_estimated_mse_agree_under_unequal_variance():
    errors, estimated, coverage = [], [], []
    for seed in range(30):
        x, y = noisy_sine(10_000, seed)
        estimator = fitted(x, sine(x) + (y - sine(x)) * (0.5 + x))
        errors.append(np.mean((estimator.predict(POINTS) - sine(POINTS)) ** 2))
        estimated.append(estimator.snapshot().mse)
        coverage.append(covered(estimator, sine(POINTS)))
    assert np.mean(errors) < 12 / 10_000
    assert 0.7 < np.mean(estimated) / np.mean(errors) < 1.5
    assert 0.90 < np.mean(coverage) < 0.98
    np.testing.assert_allclose(estimator.snapshot(at=POINTS).residual_sd, 0.5 + POINTS, rtol=0.15)


def test_bands_widen_for_serial_correlation():
    coverage = []
    for seed in range(20):
        shocks = np.random.default_rng(seed).normal(size=(2, 20_000))
        z, noise = signal.lfilter([0.19**0.5], [1, -0.9], shocks)
        x = stats.norm.cdf(z)
        coverage.append(covered(fitted(x, sine(x) + noise), sine(POINTS)))
    assert np.mean(coverage) > 0.85


def test_sorted_input_with_little_noise_is_not_taken_for_correlation():
    x, y = noisy_sine(100_000, noise=0.01)
    order = np.argsort(x)
    assert fitted(x[order], y[order]).snapshot().mse < 1.5 * fitted(x, y).snapshot().mse


def test_the_bandwidth_narrows_only_where_the_curve_needs_it():
    rng = np.random.default_rng(0)
    x = rng.random(50_000)
    y = np.exp(-(((x - 0.8) / 0.015) ** 2)) + rng.normal(0, 0.2, len(x))
    snapshot = fitted(x, y).snapshot(at=[0.3, 0.8])
    flat, peak = snapshot.upper - snapshot.lower
    np.testing.assert_allclose(snapshot.estimate, [0, 1], atol=0.03)
    assert flat < peak / 2.5


@pytest.mark.parametrize("kind", [Regression, NearestNeighbor])
def test_a_gap_and_the_far_outside_have_no_estimate(kind):
    x, y = noisy_sine(2000)
    kept = np.abs(x - 0.5) > 0.1
    estimator = fitted(np.append(x[kept], 1e15), np.append(y[kept], 0), kind=kind)
    assert np.isnan(estimator.predict([-1, 0.44, 0.5, 0.56, 3, 1e14])).all()
    assert np.isfinite(estimator.predict(x[kept])).all()


def test_thin_tails_and_rounded_inputs_have_no_holes():
    rng = np.random.default_rng(0)
    for x in (rng.weibull(2, 1000), rng.normal(size=40), rng.integers(0, 7, 5000)):
        assert np.isfinite(fitted(x, rng.normal(x)).snapshot().estimate).all()


def test_few_distinct_values_get_their_own_means():
    rng = np.random.default_rng(0)
    hour = rng.integers(0, 24, 20_000)
    y = rng.normal(10 * (hour % 5 == 0))
    means = np.bincount(hour, y) / np.bincount(hour)
    np.testing.assert_allclose(fitted(hour, y).predict(np.arange(24)), means, atol=0.02)
    assert fitted(0 * hour, y).predict([0]) == pytest.approx(y.mean())


@pytest.mark.parametrize("kind", [Regression, NearestNeighbor])
def test_a_circular_curve_meets_itself(kind):
    x, y = noisy_sine(5000, noise=0.3)
    estimator = fitted(360 * x, y, kind=kind, period=360)
    start, end = estimator.predict([0, 359.999])
    assert start == pytest.approx(end, abs=0.01)
    np.testing.assert_allclose(estimator.predict(360 * POINTS), sine(POINTS), atol=0.08)


def test_units_and_the_scale_of_the_weights_change_nothing():
    x, y = noisy_sine(150)
    plain = fitted(x, y).snapshot(at=POINTS)
    other = fitted(x * 1e-9, y * 1e6 + 1e9, weights=np.full(150, 1e-6)).snapshot(at=POINTS * 1e-9)
    np.testing.assert_allclose((other.upper - 1e9) / 1e6, plain.upper, atol=1e-6)


def test_forgetting_leaves_the_error_of_the_effective_sample_size():
    # Weights that halve every 1,000 rows are worth 2,000 / log(2) equal ones.
    forgetful = [fitted(*noisy_sine(30_000, s), half_life=1000).snapshot().mse for s in range(10)]
    plain = [fitted(*noisy_sine(2885, s)).snapshot().mse for s in range(10)]
    assert np.mean(forgetful) == pytest.approx(np.mean(plain), rel=0.3)


@pytest.mark.parametrize("settings", [{"degree": 0}, {"degree": 2}, {"kernel": "epanechnikov"}])
def test_a_given_degree_or_kernel_still_gets_its_bandwidth_chosen(settings):
    estimator = fitted(*noisy_sine(20_000, noise=0.2), **settings)
    np.testing.assert_allclose(estimator.predict(POINTS), sine(POINTS), atol=0.05)
    assert estimator.predict([0.5], derivative=1) == pytest.approx(-2 * np.pi, rel=0.2)


def test_two_inputs_get_a_bandwidth_each():
    rng = np.random.default_rng(0)
    x = rng.random((20_000, 2))
    estimator = fitted(x, sine(3 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.3, len(x)))
    snapshot = estimator.snapshot()
    truth = sine(3 * snapshot.points[:, 0]) + snapshot.points[:, 1]
    assert snapshot.bandwidth[1] > 4 * snapshot.bandwidth[0]
    assert np.mean((snapshot.estimate - truth) ** 2) < 1e-3
    np.testing.assert_allclose(estimator.predict([[1 / 3, 0.5]], 1), [[6 * np.pi, 1]], rtol=0.15)


def test_a_constant_second_input_does_no_harm():
    x, y = noisy_sine(5000, noise=0.3)
    estimator = fitted(np.column_stack([np.full(5000, 3), x]), y)
    estimate = estimator.predict(np.column_stack([np.full(99, 3), POINTS]))
    np.testing.assert_allclose(estimate, sine(POINTS), atol=0.08)


def test_varying_coefficients_are_found_or_refused():
    rng = np.random.default_rng(0)
    u, x = rng.random(20_000), rng.normal(1, 1, (20_000, 2))
    y = sine(u) + u**2 * x[:, 0] - x[:, 1] + rng.normal(0, 0.2, len(u))
    truth = np.column_stack([sine(POINTS), POINTS**2, -np.ones(99)])
    np.testing.assert_allclose(
        fitted(u, x, y, kind=VaryingCoefficient).predict(POINTS), truth, atol=0.06
    )
    collinear = fitted(u, x[:, [0, 0]], y, kind=VaryingCoefficient)
    assert np.isnan(collinear.predict(POINTS)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [Regression, NearestNeighbor, VaryingCoefficient])
@pytest.mark.parametrize("inputs", [1, 2])
def test_no_finite_input_raises(kind, inputs):
    rng = np.random.default_rng(inputs)
    values = np.array([0, 1, -1, 2, 1e-320, 1e-160, 1e15, -1e79, 1e308, 1 + 2e-16])
    for _ in range(60):
        n, pool = rng.choice([1, 2, 3, 9, 400]), rng.choice(values, rng.integers(1, 5))
        columns = [
            rng.choice(pool, (n, inputs)),
            *rng.choice(pool, (1 + (kind is VaryingCoefficient), n)),
        ]
        columns[0] = columns[0] * rng.random((n, inputs)) ** rng.integers(2)
        estimator = fitted(*columns, weights=rng.choice([1, 1e-100, 1e15], n), kind=kind)
        snapshot = estimator.snapshot()
        assert snapshot.n == n
        assert not np.isinf(snapshot.estimate).any()
        assert not (snapshot.lower > snapshot.upper).any()
        assert len(estimator.predict(np.repeat(values[:, None], inputs, 1), derivative=1)) == 10


def test_correlated_noise_in_time_order_is_not_taken_for_signal():
    time = np.linspace(0, 1, 100_000)
    shocks = np.random.default_rng(0).normal(size=(5, len(time)))
    fits = [fitted(time, sine(time) + e) for e in signal.lfilter([0.19**0.5], [1, -0.9], shocks)]
    # Following the noise cell by cell would leave 19 / 550.
    assert np.mean([(fit.predict(POINTS) - sine(POINTS)) ** 2 for fit in fits]) < 0.006
