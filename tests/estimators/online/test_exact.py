"""The sums at points against the paper's formulas written out directly, and against peers."""

import json
from itertools import product

import numpy as np
import pytest
from scipy.signal import lfilter

from estimators import Density, Regression, VaryingCoefficient

SHAPES = {
    "gaussian": lambda u: np.exp(-u * u / 2) / np.sqrt(2 * np.pi),
    "epanechnikov": lambda u: 3 / 4 * np.maximum(1 - u * u / 5, 0) / np.sqrt(5),
    "biweight": lambda u: 15 / 16 * np.maximum(1 - u * u / 7, 0) ** 2 / np.sqrt(7),
    "triangular": lambda u: np.maximum(1 - np.abs(u) / np.sqrt(6), 0) / np.sqrt(6),
}


def bandwidths(x, c, alpha=None):
    n, p = x.shape
    index = np.arange(1, n + 1)[:, None]
    return np.broadcast_to(c * index ** -(1 / (p + 4) if alpha is None else alpha), x.shape)


def kernel_weights(x, point, h, kernel="gaussian"):
    return np.prod(SHAPES[kernel]((x - point) / h) / h, axis=1)


def naive_fit(x, y, at, h, degree=1, kernel="gaussian", covariates=None, weights=1, scaled=False):
    """Weighted least squares on the rows themselves: levels (m, 1 + q) and slopes (m, 1 + q, p)."""
    n, p = x.shape
    base = np.column_stack([np.ones(n)] + ([] if covariates is None else [covariates]))
    powers = [np.zeros(p), *np.eye(p)] if degree else [np.zeros(p)]
    if degree > 1:
        powers += [e for e in product(range(degree + 1), repeat=p) if 1 < sum(e) <= degree]
    fits = []
    for point in at:
        root = np.sqrt(weights * kernel_weights(x, point, h, kernel))
        d = (x - point) / (h if scaled else 1)
        design = np.hstack([base * np.prod(d**power, axis=1)[:, None] for power in powers])
        fit = np.linalg.lstsq(design * root[:, None], y * root, rcond=None)[0]
        fits.append(fit.reshape(len(powers), -1).T)
    return np.array(fits)[..., 0], np.array(fits)[..., 1 : p + 1]


def sample(p, n=500):
    rng = np.random.default_rng(p)
    x = rng.normal(size=(n, p))
    y = np.sin(x.sum(axis=1)) + x[:, 0] + 0.3 * rng.normal(size=n)
    c = (1.0 + p / 12) * rng.uniform(0.9, 1.3, p)
    return x, y, rng.uniform(-0.8, 0.8, (9, p)), c


def assert_exact(found, expected):
    expected = np.asarray(expected).reshape(np.shape(found))
    assert np.all(np.abs(found - expected) <= 1e-6 * np.ptp(expected, axis=0))


everywhere = pytest.mark.parametrize(
    ("p", "kernel", "shift"),
    [(p, kernel, 0.0) for p, kernel in product((1, 2, 4, 10, 20), SHAPES)]
    + [(p, "gaussian", 1.7e12) for p in (1, 2, 4, 10, 20)],
)


@everywhere
def test_density(p, kernel, shift):
    x, _, at, c = sample(p)
    x, at = x + shift, at + shift
    density = Density(c=c, at=at, kernel=kernel)
    density.update(x)
    expected = [kernel_weights(x, point, bandwidths(x, c), kernel).mean() for point in at]
    assert_exact(density.predict(at), expected)
    assert_exact(density.snapshot().estimate, expected)


@everywhere
@pytest.mark.parametrize(("degree", "scaled"), [(0, False), (1, False), (1, True)])
def test_regression(p, kernel, shift, degree, scaled):
    x, y, at, c = sample(p)
    level = 1e9 if shift else 0.0
    x, y, at, h = x + shift, y + level, at + shift, bandwidths(x, c)
    curve = Regression(c=c, at=at, kernel=kernel, degree=degree, scaled=scaled)
    curve.update(x, y)
    levels, slopes = naive_fit(x, y - level, at, h, degree, kernel, scaled=scaled)
    assert_exact(curve.predict(at) - level, levels)
    if degree:
        assert_exact(curve.predict(at, derivative=1), slopes / (h[-1] if scaled else 1))


@everywhere
@pytest.mark.parametrize(("degree", "scaled"), [(0, False), (1, False), (1, True)])
def test_varying_coefficients(p, kernel, shift, degree, scaled):
    u, y, at, c = sample(p)
    x = np.random.default_rng(0).normal(3, 1, (len(y), 2))
    level = 1e9 if shift else 0.0
    u, y, at = u + shift, y + x[:, 0] * u[:, 0] + level, at + shift
    model = VaryingCoefficient(c=c, at=at, kernel=kernel, degree=degree, scaled=scaled)
    model.update(u, x, y)
    levels, _ = naive_fit(u, y - level, at, bandwidths(u, c), degree, kernel, x, scaled=scaled)
    assert_exact(model.predict(at) - [level, 0, 0], levels)


def test_a_covariate_far_from_zero_keeps_its_coefficient():
    u, y, at, c = sample(1)
    x = np.random.default_rng(0).normal(size=len(y)) + 1.7e12
    model = VaryingCoefficient(c=c, at=at)
    model.update(u, x, y)
    levels, _ = naive_fit(u, y, at, bandwidths(u, c), covariates=x - 1.7e12)
    assert_exact(model.predict(at)[:, 1], levels[:, 1])


@pytest.mark.parametrize(("p", "degree"), [(1, 2), (1, 3), (2, 2), (2, 3)])
@pytest.mark.parametrize("alpha", [None, 0, 0.1])
def test_local_polynomials_with_weights(p, degree, alpha):
    x, y, at, c = sample(p)
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    curve = Regression(c=c, at=at, degree=degree, alpha=alpha)
    curve.update(x, y, weights=weights)
    levels, slopes = naive_fit(x, y, at, bandwidths(x, c, alpha), degree, weights=weights)
    assert_exact(curve.predict(at), levels)
    assert_exact(curve.predict(at, derivative=1), slopes)


@pytest.mark.parametrize("beta", [(1, 1), (0.7, 1), (3, 1), (1, 0.5), (0.2, 0), (1, 1.5)])
def test_the_recursion_with_general_weights_and_varying_bandwidths(beta):
    x, _, at, c = sample(1)
    density = Density(c=c, at=at, beta=beta, theta=(0.8, 0.4))
    density.update(x)
    expected = np.zeros(len(at))
    for i, value in enumerate(x[:, 0], 1):
        step = 1.0 if i == 1 else min(1.0, beta[0] * i ** -beta[1])
        h = c[0] * np.exp(-0.8 * i**-0.4) * i**-0.2
        expected = (1 - step) * expected + step * SHAPES["gaussian"]((value - at[:, 0]) / h) / h
    assert_exact(density.predict(at), expected)


@pytest.mark.parametrize("estimator", [Density, Regression])
def test_few_points_and_very_many_agree_bands_included(estimator):
    x, y, _, _ = sample(1, 2000)
    many = np.linspace(-2, 2, 2001)
    snapshots = []
    for at in (many, many[::2]):
        fitted = estimator(c=0.7, at=at)
        fitted.update(*((x,) if estimator is Density else (x, y)))
        snapshots.append(fitted.snapshot(at=many[::100]))
    for name in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(*(getattr(each, name) for each in snapshots), atol=1e-4)


@pytest.mark.parametrize("shift", [0.0, 1.7e9])
@pytest.mark.parametrize("alpha", [None, 0, 0.4])
def test_blocks_on_many_uneven_points(alpha, shift):
    rng = np.random.default_rng(0)
    u, x = rng.normal(size=(20_000, 1)) + shift, rng.normal(3, 1, (20_000, 1))
    y, weights = np.sin(2 * (u - shift)[:, 0]) * x[:, 0], rng.integers(0, 4, len(u))
    at, c = rng.uniform(-3, 3, (300, 1)) + shift, 0.2 * 20_000 ** (0.2 if alpha is None else alpha)
    h, some, settings = bandwidths(u, c, alpha), at[::10], {"c": c, "alpha": alpha, "at": at}
    density = Density(**settings)
    density.update(u, weights=weights)
    expected = [np.average(kernel_weights(u, point, h), weights=weights) for point in some]
    assert_exact(density.predict(some), expected)
    for degree in (0, 1):
        model = VaryingCoefficient(degree=degree, **settings)
        model.update(u, x, y, weights=weights)
        levels, _ = naive_fit(u, y, some, h, degree, covariates=x, weights=weights)
        assert_exact(model.predict(some), levels)


@pytest.mark.parametrize("n", [1500, 30_000])
def test_blocks_keep_their_digits_far_beyond_the_data(n):
    rng = np.random.default_rng(0)
    x = rng.random((n, 1))
    y, h = np.sin(6 * x[:, 0]) + rng.normal(size=n), bandwidths(x, 0.5)
    at = np.linspace(-6.9 * h[-1], 1 + 6.9 * h[-1], 401)
    curve = Regression(c=0.5, at=at)
    curve.update(x, y)
    assert_exact(curve.predict(at[::10]), naive_fit(x, y, at[::10], h)[0])


@pytest.mark.parametrize("n", [700, 3000, 20_000])
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("rising", [False, True])
def test_blocks_keep_their_digits_where_no_early_wide_kernel_reaches(n, degree, rising):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, n)[:, None] if rising else rng.random((n, 1))
    y, weights = np.sin(6 * x[:, 0]) + rng.normal(size=n), np.arange(n) > n // 2
    c, at = 0.1 * n**0.2, np.linspace(1, 1.69, 401)
    curve = Regression(c=c, at=at, degree=degree)
    curve.update(x, y, weights=1.0 * weights)
    levels, _ = naive_fit(x, y, at[::10], bandwidths(x, c), degree, weights=weights)
    assert_exact(curve.predict(at[::10]), levels)


def test_blocks_pass_over_a_very_distant_point():
    x, at = np.random.default_rng(0).random(5000), np.append(np.linspace(0, 1, 300), 1e140)
    density = Density(c=0.5, at=at)
    density.update(x)
    assert density.predict(at)[-1] == 0


def test_blocks_leave_a_singular_design_singular():
    x, at = np.tile([0.3, 20.0, 20.1], 5000), np.linspace(-1, 21, 1101)
    curve = Regression(c=0.5, at=at)
    curve.update(x, 2 * x)
    assert np.isnan(curve.predict(at[at < 10])).all()
    np.testing.assert_allclose(curve.predict(at[at > 19.5]), 2 * at[at > 19.5])


@pytest.mark.parametrize("estimator", [Density, Regression])
def test_blocks_give_the_bands_of_single_rows_under_correlation(estimator):
    x, noise = lfilter([0.4], [1, -0.9], np.random.default_rng(0).normal(size=(2, 60_000)))
    many, widths = np.linspace(-2, 2, 513), []
    for at in (many, many[::4]):
        fitted = estimator(c=0.7, at=at)
        fitted.update(*((x,) if estimator is Density else (x, np.sin(x) + noise)))
        snapshot = fitted.snapshot(at=many[::4])
        widths.append(snapshot.upper - snapshot.lower)
    np.testing.assert_allclose(*widths, rtol=2e-3)


@pytest.mark.parametrize("kernel", SHAPES)
def test_an_empty_or_singular_point_alone_is_nan(kernel):
    x = np.concatenate([np.linspace(0, 1, 50), np.full(50, 10.0)])
    at = [0.5, 5.0, 10.0, 10.1]
    linear, constant = (Regression(c=0.3, at=at, kernel=kernel, degree=d) for d in (1, 0))
    for curve in (linear, constant):
        curve.update(x, 2 * x)
    np.testing.assert_allclose(linear.predict(at), [1, np.nan, np.nan, np.nan])
    np.testing.assert_allclose(constant.predict(at)[1:], [np.nan, 20, 20])


def test_a_cubic_through_three_distinct_values_is_nan():
    rng, at = np.random.default_rng(0), np.linspace(0, 2, 200)
    curve = Regression(c=0.5, at=at, degree=3)
    curve.update(rng.integers(0, 3, 5000), rng.normal(size=5000))
    assert np.isnan(curve.predict(at)).all()


def test_one_wild_y_is_no_observation_and_takes_no_bandwidth():
    x, y, at, c = sample(1)
    x[0], y[0] = 50.0, 1e15
    curve = Regression(c=c, at=at)
    curve.update(x, y)
    assert_exact(curve.predict(at), naive_fit(x[1:], y[1:], at, bandwidths(x[1:], c))[0])


def test_values_published_by_stata_matlab_and_r(shared_data):
    cases = json.loads((shared_data / "peer_reference_values.json").read_text())
    cases = cases["cases"] if isinstance(cases, dict) else cases
    assert len(cases) == 10
    half_widths = {"gaussian": 1, "epanechnikov": 5**0.5, "biweight": 7**0.5, "triangular": 6**0.5}
    for case in cases:
        h = np.divide(case["h"], half_widths[case["kernel"]])
        settings = {"c": h, "alpha": 0, "kernel": case["kernel"], "at": case["at"]}
        if case["estimator"] == "kde":
            fitted = Density(**settings)
            fitted.update(case["x"], weights=case["weights"])
        else:
            fitted = Regression(degree=int(case["estimator"] != "nw"), **settings)
            fitted.update(case["x"], case["y"], weights=case["weights"])
        found = fitted.predict(case["at"])
        np.testing.assert_allclose(found, case["expected"], 0, 1e-5, err_msg=case["name"])
