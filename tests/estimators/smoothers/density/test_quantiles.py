"""Quantiles, the CDF and the density under unequal weights, and on a circle."""

import numpy as np
import pytest
from scipy import stats

from estimators import Density

SHARES = np.array([0.011, 0.253, 0.507, 0.903, 0.991])


def fitted(x, weights=None, time=None, **settings):
    density = Density(**settings)
    density.update(x, weights=weights, time=time)
    return density


def weighted_quantiles(x, weights):
    return np.quantile(x, SHARES, weights=weights, method="inverted_cdf")


def mass(density, low, high):
    grid = np.linspace(low, high, 20_001)
    return np.trapezoid(density.predict(grid), grid)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("weight", [None, 1e-3, 7.0])
def test_equal_weights_give_numpys_default(weight):
    density = fitted([0.1, 0.2, 0.3], weight and [weight] * 3)
    assert density.quantile([0, 0.25, 1]) == pytest.approx([0.1, 0.15, 0.3])
    assert density.quantile([0.5])[0] == 0.2


@pytest.mark.parametrize("n", [2, 3, 30, 1000])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_a_young_key_has_the_weighted_sample_quantiles(rng, n, scale):
    x, weights = rng.lognormal(size=n), rng.lognormal(0, 2, n)
    density = fitted(x, weights * scale)
    assert density.quantile(SHARES) == pytest.approx(weighted_quantiles(x, weights))
    assert density.cdf(x) == pytest.approx((x[:, None] >= x) @ weights / weights.sum())


def test_an_old_key_follows_its_weights(rng):
    x = rng.lognormal(size=100_000)
    weights = x * rng.exponential(size=len(x))
    found = fitted(x, weights).quantile(SHARES)
    assert found == pytest.approx(weighted_quantiles(x, weights), rel=0.02)


def test_counts_of_a_few_values_are_atoms():
    values, counts = np.array([5.0, 80.0, 300.0]), np.array([700, 280, 20])
    density = fitted(values, counts)
    assert density.quantile([0.5, 0.7, 0.9, 0.99]).tolist() == [5, 5, 80, 300]
    assert density.cdf([4, 5, 79, 80]) == pytest.approx([0, 0.7, 0.7, 0.98])
    masses = [mass(density, value - 20, value + 20) for value in values]
    assert masses == pytest.approx(counts / 1000, abs=1e-3)


def test_a_histogram_given_as_weights_keeps_its_shape(rng):
    x = np.round(rng.normal(30 + 20 * (rng.random(50_000) < 0.3), 4))
    grid = np.linspace(15, 65, 101)
    truth = 0.7 * stats.norm.pdf(grid, 30, 4) + 0.3 * stats.norm.pdf(grid, 50, 4)
    found = fitted(*np.unique(x, return_counts=True)).predict(grid)
    assert found == pytest.approx(truth, abs=0.05 * truth.max())


@pytest.mark.parametrize("old", [200, 5000])
@pytest.mark.parametrize("level", [15, 520])
def test_faded_rows_have_no_say(rng, old, level):
    x = np.append(rng.normal(500, 100, old), rng.normal(level, 2, 12))
    time = 1.7e9 + np.append(np.linspace(0, 60, old), 1600 + np.arange(12))
    density = fitted(x, time=time, half_life="1min")
    weights = 2 ** ((time - time[-1]) / 60)
    assert density.quantile(SHARES) == pytest.approx(weighted_quantiles(x, weights), abs=1.5)
    assert mass(density, level - 12, level + 12) > 0.95


@pytest.mark.parametrize("n", [101, 20_000])
@pytest.mark.parametrize("centre", [0, 100, 350])
def test_circular_quantiles_go_round_from_opposite_the_median(rng, n, centre):
    offsets = np.degrees(rng.vonmises(0, 5, n))
    found = fitted(centre + offsets, period=360).quantile(SHARES)
    assert ((found >= 0) & (found < 360)).all()
    assert (found - centre + 180) % 360 - 180 == pytest.approx(
        np.quantile(offsets, SHARES), abs=0.5
    )


def test_the_circular_median_is_the_nearest_direction_on_average(rng):
    hours = np.append(rng.normal(23, 1.5, 700), rng.normal(7, 3, 301)) % 24
    distances = np.abs((hours[:, None] - hours + 12) % 24 - 12).mean(axis=1)
    density = fitted(hours, period=24)
    assert density.quantile([0.5]) == pytest.approx([hours[distances.argmin()]], abs=0.02)
    assert density.cdf([12]) == pytest.approx([np.mean(hours <= 12)], abs=0.002)
