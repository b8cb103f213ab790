"""The recursion's bandwidth and quantiles on tied, weighted and circular input."""

import numpy as np
import pytest
from scipy import stats

from estimators import Density, Regression


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n", [2000, 200_000])
@pytest.mark.parametrize("share", [0.3, 0.8, 0.95])
def test_an_atom_keeps_its_mass_and_the_rest_its_quantiles(rng, n, share):
    x = np.where(rng.random(n) < share, 7.1, rng.normal(8, 3, n))
    density = Density(c="plugin", bounds=(-10, 25))
    density.update(x)
    snapshot = density.snapshot()
    assert np.trapezoid(snapshot.estimate, snapshot.points) == pytest.approx(1, abs=0.02)
    assert np.mean(x > snapshot.quantiles[0.99]) == pytest.approx(0.01, abs=0.004)


def test_rounding_does_not_narrow_the_kernel_into_a_comb(rng):
    at = np.linspace(-3, 3, 241)
    density = Density(c="plugin", at=at)
    density.update(np.round(rng.normal(size=300_000) * 4) / 4)
    assert density.predict(at) == pytest.approx(stats.norm.pdf(at), abs=0.015)


def test_a_regression_reaches_between_tied_inputs(rng):
    x, at = rng.integers(0, 8, 100_000).astype(float), np.linspace(0, 7, 29)
    curve = Regression(c="plugin", at=at)
    curve.update(x, np.sin(x / 2) + rng.normal(0, 0.01, len(x)))
    assert curve.predict(at) == pytest.approx(np.sin(at / 2), abs=0.06)


def test_the_width_follows_the_rows_that_have_the_weight(rng):
    x = np.where(np.arange(6000) % 3, rng.normal(0, 300, 6000), rng.normal(20, 2, 6000))
    density = Density(c="plugin", at=np.linspace(0, 40, 101))
    density.update(x, weights=np.where(np.arange(6000) % 3, 1e-6, 1))
    assert density.quantile([0.1, 0.9]) == pytest.approx(stats.norm(20, 2).ppf([0.1, 0.9]), abs=0.4)


@pytest.mark.parametrize("centre", [0, 100, 350])
def test_circular_quantiles_go_round_from_opposite_the_median(rng, centre):
    offsets, shares = np.degrees(rng.vonmises(0, 3, 20_000)), [0.05, 0.5, 0.95]
    density = Density(c="plugin", period=360)
    density.update(centre + offsets)
    found = density.quantile(shares)
    assert ((found >= 0) & (found <= 360)).all()
    assert (found - centre + 180) % 360 - 180 == pytest.approx(np.quantile(offsets, shares), abs=3)
