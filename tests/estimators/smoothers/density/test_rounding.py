"""Ties come from the recorder: rounding makes no comb, and real atoms stay."""

import numpy as np
import pytest
from scipy import stats

from estimators import Density
from estimators.numerics.search import select
from estimators.smoothers.density.margins import Margin
from estimators.smoothers.density.noise import dispersion

HILL = stats.norm(120, 15)


def fitted(x):
    density = Density()
    density.update(x)
    return density


def mixed(x, rng, shares):
    steps = rng.choice(list(shares), x.shape, p=list(shares.values()))
    return np.round(x / steps) * steps


def mass(density, low, high):
    grid = np.linspace(low, high, 20_001)
    return np.trapezoid(density.predict(grid), grid)


RECORDERS = {
    "tens": lambda x, rng: x.round(-1),
    "heaped": lambda x, rng: mixed(x, rng, {1: 0.5, 5: 0.25, 10: 0.25}),
    "slightly heaped": lambda x, rng: mixed(x, rng, {1: 0.92, 5: 0.08}),
    "some whole": lambda x, rng: np.where(rng.random(x.shape) < 0.5, x, x.round()),
    "inches and centimetres": lambda x, rng: mixed(x, rng, {1: 0.5, 2.54: 0.5}),
    "converted": lambda x, rng: np.round(np.round(x * 1.8) / 1.8),
    "float32": lambda x, rng: np.where(
        rng.random(x.shape) < 0.5, x.round(1), x.round(1).astype(np.float32)
    ),
    "twice": lambda x, rng: np.repeat(x[::2], 2, axis=0),
    "replayed": lambda x, rng: np.concatenate([x[::3]] * 3),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n", [300, 3000, 200_000])
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_recorder_makes_no_comb(rng, recorder, n):
    grid = np.linspace(75, 165, 1000)
    found, truth = fitted(RECORDERS[recorder](HILL.rvs(n, rng), rng)).predict(grid), HILL.pdf(grid)
    assert np.abs(np.diff(found)).sum() < 1.4 * np.abs(np.diff(truth)).sum()
    assert np.trapezoid(np.abs(found - truth), grid) < 0.08 + 4 / np.sqrt(n)


@pytest.mark.parametrize("recorder", RECORDERS)
def test_nor_with_two_inputs(rng, recorder):
    line = np.linspace(80, 160, 150)
    points = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    density = fitted(RECORDERS[recorder](HILL.rvs((40_000, 2), rng), rng))
    found, truth = density.predict(points).reshape(150, 150), np.outer(*[HILL.pdf(line)] * 2)
    for axis in (0, 1):
        assert (
            np.abs(np.diff(found, axis=axis)).sum() < 1.2 * np.abs(np.diff(truth, axis=axis)).sum()
        )
    assert np.abs(found - truth).sum() < 0.2 * truth.sum()


def test_more_whole_numbers_than_strips_stay_smooth(rng):
    grid = np.linspace(-400, 400, 2000)
    found = fitted(rng.normal(0, 150, 300_000).round()).predict(grid)
    assert found == pytest.approx(stats.norm.pdf(grid, 0, 150), abs=0.02 * found.max())


def test_rounding_keeps_real_peaks(rng):
    x = rng.normal(rng.integers(0, 5, 50_000), 0.2).round(2)
    density = fitted(x)
    assert density.predict(np.arange(5)) == pytest.approx(0.2 * stats.norm.pdf(0, 0, 0.2), rel=0.08)
    assert density.predict(np.arange(4) + 0.5).max() < 0.05


@pytest.mark.parametrize("n", [1000, 100_000])
@pytest.mark.parametrize("decimals", [0, 9])
def test_idle_curtailed_and_rated_power_are_atoms(rng, n, decimals):
    power = rng.uniform(-200, 1300, n).clip(0, 1000).round(decimals)
    power[rng.random(n) < 0.06] = 600
    density = fitted(power)
    for atom in (0, 600, 1000):
        near = np.mean(np.abs(power - atom) <= 12)
        assert mass(density, atom - 12, atom + 12) == pytest.approx(near, abs=0.01)
    assert density.predict([300, 800]) == pytest.approx(0.94 / 1500, rel=0.25)


def test_a_timeout_is_an_atom_though_commoner_values_are_not(rng):
    ms = np.where(rng.random(20_000) < 0.02, 200, rng.gamma(8, 3, 20_000).round())
    density, grid = fitted(ms), np.linspace(12, 40, 57)
    assert mass(density, 198, 202) == pytest.approx(0.02, abs=0.003)
    assert density.predict(grid) == pytest.approx(0.98 * stats.gamma(8, scale=3).pdf(grid), rel=0.1)


def test_an_atom_among_whole_numbers_leaves_no_hole(rng):
    hours = np.where(rng.random(50_000) < 0.4, 40, rng.normal(38, 10, 50_000).round())
    density, grid = fitted(hours), np.array([37.0, 38.5, 41.5, 43.0])
    assert density.predict(grid) == pytest.approx(0.6 * stats.norm.pdf(grid, 38, 10), rel=0.06)


@pytest.mark.parametrize("values", [[0, 1], [1, 2, 3, 4, 5, 6], list(range(1, 13))])
def test_categories_are_atoms(rng, values):
    x = rng.choice(values, 2000).astype(float)
    density = fitted(x)
    masses = [mass(density, value - 0.2, value + 0.2) for value in values]
    assert masses == pytest.approx([np.mean(x == value) for value in values], abs=1e-3)


@pytest.mark.parametrize("copies", [1, 2, 5])
def test_the_dispersion_counts_copies(rng, copies):
    samples, weight = np.sort(rng.normal(size=(21, 500))), np.full(500, 1 / 500)
    found = [dispersion(Margin(x, x, weight, weight / (500 * copies))) for x in samples]
    assert 0.99 * copies <= np.median(found) <= 1.3 * copies


def test_selection_agrees_with_sorting(rng):
    for size in (1, 2, 7, 200):
        values = rng.integers(0, 20, size).astype(float)
        found = [select.py_func(values.copy(), rank) for rank in range(size)]
        assert found == sorted(values)


@pytest.mark.parametrize("n", [30, 100])
@pytest.mark.parametrize("shape", [stats.norm(), stats.gamma(2)])
def test_bands_hold_on_a_few_dozen_rows(rng, shape, n):
    grid = shape.ppf(np.linspace(0.01, 0.99, 50))
    bands = [fitted(shape.rvs(n, rng)).snapshot(at=grid) for _ in range(40)]
    truth = shape.pdf(grid)
    assert np.mean([(band.lower <= truth) & (truth <= band.upper) for band in bands]) > 0.9


def test_heaped_directions_have_no_seam(rng):
    density = Density(period=360)
    density.update(mixed(np.degrees(rng.vonmises(0, 1, 30_000)), rng, {1: 0.5, 10: 0.5}))
    grid = np.arange(360.0)
    truth = stats.vonmises(1).pdf(np.radians(grid)) * np.pi / 180
    assert density.predict(grid) == pytest.approx(truth, abs=0.06 * truth.max())


def test_merged_shards_keep_their_detail(rng):
    x, merged = rng.normal(rng.integers(0, 5, 80_000), 0.2), Density()
    for shard in np.split(x, 8):
        merged.merge(fitted(shard))
    grid = np.linspace(0, 4, 81)
    assert merged.predict(grid) == pytest.approx(fitted(x).predict(grid), abs=0.005)


def test_a_small_skewed_sample_with_copies_keeps_a_bent_scale(rng):
    density = fitted(np.repeat(rng.lognormal(0, 2, 25), 2))
    assert density.snapshot(at=[30.0]).upper[0] < 0.05 * density.predict([0.2])[0]
