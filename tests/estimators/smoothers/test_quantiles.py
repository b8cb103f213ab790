"""Quantile curves against known distributions, numpy's quantiles and a linear program."""

import numpy as np
import pytest
from scipy import optimize, stats

from estimators import Density, QuantileRegression, Regression, from_bytes

pytestmark = pytest.mark.filterwarnings("error")

POINTS = np.linspace(0.05, 0.95, 19)
LEVELS = np.array([0.02, 0.1, 0.37, 0.5, 0.9, 0.99])


def fitted(x, y, weights=None, **settings):
    curves = QuantileRegression(**settings)
    curves.update(x, y, weights=weights)
    return curves


def sample(given, n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, given(x).rvs(n, random_state=rng)


def latency(x):
    return stats.lognorm(0.4 + 0.4 * x, scale=20 + 60 * x**2)


def wave(x):
    return stats.norm(np.sin(7 * x), 0.1 + 0.3 * x)


def standard_misses(curves, given, n):
    """How far each curve is from its level, in standard errors of one quantile of all the rows."""
    shares = given(POINTS[:, None]).cdf(curves.quantile(POINTS, LEVELS))
    return np.sqrt(np.mean((shares - LEVELS) ** 2, axis=0) * n / (LEVELS * (1 - LEVELS)))


@pytest.mark.parametrize("given", [latency, wave])
@pytest.mark.parametrize("n", [300, 5000, 300_000])
def test_every_level_is_as_close_as_a_few_dozen_parameters_allow(given, n):
    assert standard_misses(fitted(*sample(given, n)), given, n).max() < 6


def test_a_line_agrees_with_koenker_and_bassetts_linear_program():
    x, y = sample(lambda x: stats.logistic(3 * x, 0.2), 1500)
    terms, curves = np.column_stack([np.ones(len(x)), x]), fitted(x, y)
    for level in (0.1, 0.5, 0.9):
        dual = optimize.linprog(-y, A_eq=terms.T, b_eq=(1 - level) * terms.sum(0), bounds=(0, 1))
        intercept, slope = -dual.eqlin.marginals
        found = curves.quantile(POINTS, level)[:, 0]
        np.testing.assert_allclose(found, intercept + slope * POINTS, atol=0.05)
    np.testing.assert_allclose(curves.predict(POINTS, derivative=1), 3, atol=0.25)


def test_at_one_x_they_are_the_quantiles_of_the_rows():
    y = np.random.default_rng(0).lognormal(size=200_000)
    levels = [0.001, 0.01, 0.3, 0.5, 0.99, 0.999]
    found = fitted(np.ones(len(y)), y).quantile([1.0], levels)[0]
    np.testing.assert_allclose(found, np.quantile(y, levels), rtol=0.02)


@pytest.mark.parametrize("n", [3, 40, 3000])
def test_curves_never_cross_and_the_cdf_undoes_them(n):
    curves, levels = fitted(*sample(latency, n)), np.linspace(0, 1, 201)
    points = curves.snapshot().points
    found = curves.quantile(points, levels)
    assert np.isfinite(found).all()
    assert (np.diff(found, axis=1) >= 0).all()
    for k in (20, 100, 180) if n > 1000 else ():
        np.testing.assert_allclose(curves.cdf(points, found[:, k]), levels[k], atol=1e-6)
    assert curves.cdf(points, -1e300).max() == 0
    assert curves.cdf(points, 1e300).min() == 1


@pytest.mark.parametrize("noise", [0, 3])
def test_downtime_moves_the_low_curves_and_not_the_median(noise):
    rng = np.random.default_rng(0)
    wind = rng.uniform(3, 20, 8000)
    power = 1000 / (1 + np.exp(9 - wind)) + rng.normal(0, 10, len(wind))
    power = np.where(rng.random(len(wind)) < 0.15, rng.normal(0, noise, len(wind)), power)
    low, median = fitted(wind, power).quantile([15, 17, 19], [0.05, 0.5]).T
    np.testing.assert_allclose(low, 0, atol=20 * noise)
    np.testing.assert_allclose(median, 997, atol=6)


def test_an_atom_that_comes_late_is_found():
    x, y = sample(lambda x: stats.norm(10 + 50 * x, 1), 20_000)
    y[5000::3] = 0
    curves = fitted(x, y)
    assert not curves.quantile(POINTS, 0.2).any()
    np.testing.assert_allclose(curves.cdf(POINTS, 0), 0.25, atol=0.02)
    assert not curves.cdf(POINTS, -1e-9).any()


@pytest.mark.parametrize(("rate", "step"), [(1, 1), (6, 1), (40, 1), (40, 0.1)])
def test_counts_give_counts(rate, step):
    def given(x):
        return stats.poisson(rate * (0.5 + x))

    x, y = sample(given, 50_000)
    curves = fitted(x, np.round(y * step, 1))
    truth = given(POINTS[:, None]).ppf(LEVELS)
    assert np.mean(curves.quantile(POINTS, LEVELS) == np.round(truth * step, 1)) > 0.85
    shares = curves.cdf(POINTS, np.round(truth[:, 3] * step, 1))
    np.testing.assert_allclose(shares, given(POINTS).cdf(truth[:, 3]), atol=0.025)


def test_rounding_ends_when_the_rows_stop_being_round():
    x, y = sample(lambda x: stats.norm(100 * x, 5), 8000)
    curves = fitted(x[:4000], y[:4000].round())
    assert not (curves.predict(POINTS) % 1).any()
    curves.update(x[4000:], y[4000:])
    assert (curves.predict(POINTS) % 1).all()


def test_bands_cover():
    truth, covered = wave(POINTS[:, None]).ppf([0.1, 0.5, 0.9]).T, []
    for seed in range(30):
        found = fitted(*sample(wave, 2000, seed)).snapshot(POINTS, [0.1, 0.5, 0.9])
        lower, upper = (list(end.values()) for end in (found.quantile_lower, found.quantile_upper))
        covered.append((lower <= truth) & (truth <= upper))
    assert 0.9 <= np.mean(covered) <= 0.99


def test_a_band_is_open_where_too_few_rows_lie_beyond_its_level():
    found = fitted(*sample(wave, 500)).snapshot(POINTS, [0.001, 0.9, 0.999])
    assert (found.quantile_lower[0.001] == -np.inf).all()
    assert (found.quantile_upper[0.999] == np.inf).all()
    ends = found.quantile_upper[0.001], found.quantile_lower[0.999], found.quantile_upper[0.9]
    assert np.isfinite(ends).all()


def test_rows_that_repeat_themselves_do_not_narrow_the_band():
    x, y = sample(wave, 4000)
    once, often = (fitted(x.repeat(k), y.repeat(k)).snapshot(POINTS) for k in (1, 8))
    assert np.mean(often.upper - often.lower) > 0.8 * np.mean(once.upper - once.lower)


@pytest.mark.parametrize("order", ["sorted", "narrow start", "merged", "merged ranges"])
def test_order_and_merging_cost_little(order):
    x, y = sample(latency, 60_000)
    first = {"narrow start": x > 0.05, "merged": np.zeros(len(x))}.get(order, x)
    rows = np.argsort(first, kind="stable")
    curves = QuantileRegression()
    for own in np.array_split(rows, 15 if "merged" in order else 1):
        curves.merge(fitted(x[own], y[own]))
    assert curves.n == len(x)
    assert standard_misses(curves, latency, len(x)).max() < 6


def test_a_knee_grows_sharper_with_more_rows():
    def given(x):
        return stats.norm(np.minimum(x, 0.513), 0.002)

    points = np.linspace(0.45, 0.55, 101)
    found = fitted(*sample(given, 1_000_000)).predict(points)
    assert np.abs(found - given(points).median()).max() < 0.002


def test_a_weight_counts_as_so_many_rows():
    x, y = sample(lambda x: stats.uniform(x, 1), 20_000)
    curves = fitted(x, y, weights=np.where(y - x < 0.5, 3e-9, 1e-9))
    np.testing.assert_allclose(curves.quantile(POINTS, 0.6)[:, 0], POINTS + 0.4, atol=0.02)


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-30), (-1e40, 1e38)])
def test_units_change_nothing(offset, scale):
    x, y = sample(wave, 5000)
    plain = fitted(x, y).quantile(POINTS, LEVELS)
    moved = fitted(offset + scale * x, offset + scale * y).quantile(offset + scale * POINTS, LEVELS)
    np.testing.assert_allclose((moved - offset) / scale, plain, atol=0.02)


def test_forgetting_follows_a_change_of_level_and_of_spread():
    curves = fitted(*sample(latency, 30_000), half_life=1000)
    curves.update(*sample(wave, 30_000, seed=1))
    assert standard_misses(curves, wave, 2900).max() < 6


def test_a_far_cluster_does_not_spill_into_the_levels_below_it():
    x, y = sample(lambda x: stats.norm(x, 0.1), 50_000)
    y[2000:2100] += 1000
    found = fitted(x, y).quantile([0.5], [0.99, 0.995, 0.9995])[0]
    np.testing.assert_allclose(found, [0.74, 0.78, 1000.5], atol=0.05, rtol=0.2)


def test_a_forgotten_level_and_a_forgotten_atom_leave_no_tail():
    x, y = sample(lambda x: stats.norm(x, 0.1), 25_000)
    y[:10_000] += 1000
    y[:10_000:5] = 100
    found = fitted(x, y, half_life=500).quantile([0.5], [0.99, 0.9999])[0]
    np.testing.assert_allclose(found, [0.73, 0.85], atol=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_one_hour_may_differ_in_level_and_in_spread(seed):
    rng = np.random.default_rng(seed)
    hour = rng.integers(0, 24, 4800)
    y = np.where(hour == 3, rng.normal(150, 30, 4800), rng.normal(10, 1, 4800))
    found = fitted(hour, y).quantile([3], [0.05, 0.5, 0.95])[0]
    np.testing.assert_allclose(found, np.quantile(y[hour == 3], [0.05, 0.5, 0.95]), rtol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_a_line_between_two_atoms_needs_no_noise(seed):
    x = np.random.default_rng(seed).random(100)
    found = fitted(x, np.clip(3 * x - 1, 0, 1)).predict([0.4, 0.5, 0.6])
    np.testing.assert_allclose(found, [0.2, 0.5, 0.8], atol=0.05)


def test_huge_values_leave_the_median_alone():
    x, y = sample(lambda x: stats.norm(x, 0.1), 5000)
    y[::33] = 1e10
    np.testing.assert_allclose(fitted(x, y).predict(POINTS), POINTS, atol=0.02)


def test_a_circular_input_joins_up():
    x, y = sample(lambda x: stats.gumbel_r(np.cos(2 * np.pi * x), 0.3), 5000)
    found = fitted(x, y, period=1).quantile([0, 1 - 1e-9, 7], [0.5, 0.9])
    np.testing.assert_allclose(found, found[[0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(found[0], stats.gumbel_r(1, 0.3).ppf([0.5, 0.9]), atol=0.08)


def test_two_inputs():
    def given(x):
        return stats.gumbel_r(np.sin(4 * x[:, 0]) + x[:, 1] ** 2, 0.1 + 0.2 * x[:, 1])

    rng = np.random.default_rng(0)
    x, points = rng.random((60_000, 2)), rng.uniform(0.05, 0.95, (200, 2))
    found = fitted(x, given(x).rvs(random_state=rng)).quantile(points, LEVELS)
    assert np.abs(given(points).cdf(found.T).T - LEVELS).mean(axis=0).max() < 0.015


def test_there_is_no_curve_where_there_are_no_rows():
    curves = fitted(*sample(wave, 3000), bounds=(0, 0.9))
    points = [0.5, 0.95, -5, np.nan]
    for found in (curves.quantile(points, 0.9)[:, 0], curves.cdf(points, 0.0)):
        assert np.isnan(found).tolist() == [False, True, True, True]
    assert np.isnan(curves.snapshot([0.95]).quantile_upper[0.95]).all()
    assert np.isnan(curves.cdf([0.5], np.nan)).all()
    assert np.isnan(QuantileRegression().quantile([0.5], [0.1, 0.9])).all()


def test_the_levels_of_a_snapshot():
    x, y = sample(wave, 500)
    found = fitted(x, y).snapshot()
    assert list(found.quantile_curves) == [0.05, 0.5, 0.95]
    np.testing.assert_array_equal(found.quantile_curves[0.5], found.estimate)
    chosen = from_bytes(fitted(x, y, quantiles=[0.99, 0.2, 0.2]).to_bytes())
    assert list(chosen.snapshot().quantile_curves) == [0.2, 0.99]
    chosen.merge(fitted(x, y))
    assert list(chosen.snapshot(quantiles=0.7).quantile_lower) == [0.7]
    density = Density(quantiles=[0.123])
    density.update(y)
    assert density.snapshot().quantiles == {0.123: density.quantile(0.123)[0]}


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: QuantileRegression(quantiles=[5, 95]), "levels between 0 and 1"),
        (lambda: QuantileRegression(c=1), "c has no meaning for a quantile-regression"),
        (lambda: Regression(quantiles=0.5), "a regression has no quantiles"),
        (lambda: QuantileRegression().quantile([1], [50]), "levels holds 50"),
        (lambda: fitted(np.ones((5, 3)), np.ones(5)), "one or two inputs, not 3"),
        (lambda: fitted([1.0], [1.0], budget=4096), "raise it to"),
    ],
)
def test_what_cannot_be_done_is_named(attempt, words):
    with pytest.raises(ValueError, match=words):
        attempt()
