"""`Density()` with no settings. benchmarks/accuracy measures the same things over many samples."""

import numpy as np
import pytest
from scipy import signal, stats

from estimators import Density, from_bytes


def fitted(x, weights=None, **settings):
    density = Density(**settings)
    density.update(x, weights=weights)
    return density


def mass(density, low, high):
    grid = np.linspace(low, high, 200_001)
    values = density.predict(grid)
    assert values.min() >= 0
    return np.trapezoid(values, grid)


def normal_error(x, **settings):
    grid = np.linspace(-4, 4, 401)
    return np.trapezoid((fitted(x, **settings).predict(grid) - stats.norm.pdf(grid)) ** 2, grid)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_it_beats_the_best_gaussian_kernel(rng):
    best_kernel = 0.3329 * 20_000**-0.8  # The least AMISE on a standard normal.
    assert np.mean([normal_error(rng.normal(size=20_000)) for _ in range(10)]) < 0.7 * best_kernel


def test_before_any_data_everything_is_unknown():
    density = Density()
    assert np.isnan([density.predict([0]), density.cdf([0]), density.quantile([0.5])]).all()
    assert density.snapshot().mse is None


@pytest.mark.parametrize("n", [1, 2, 3, 10])
def test_the_first_few_observations_give_a_density(rng, n):
    x = rng.normal(size=n)
    density = fitted(x)
    assert mass(density, -10, 10) == pytest.approx(1, abs=0.01)
    assert density.predict(x).min() > 0
    assert density.snapshot().estimate.max() * np.ptp(x) < 3


@pytest.mark.parametrize(
    "spoil", [np.sort, lambda x: np.append(x, [1e15, -9999, 1e300]), lambda x: x.round(1)]
)
def test_order_outliers_and_rounding_cost_little(rng, spoil):
    x = rng.normal(size=50_000)
    assert normal_error(spoil(x)) < 1.5 * normal_error(x)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e30, 0), (1000, 1.7e12)])
def test_units_do_not_matter(rng, scale, offset):
    x, grid = rng.normal(size=5000), np.linspace(-2, 2, 9)
    moved = fitted(x * scale + offset).predict(grid * scale + offset) * scale
    assert moved == pytest.approx(fitted(x).predict(grid), rel=0.01)


def test_a_young_key_has_the_sample_quantiles(rng):
    x, shares = rng.pareto(1, 1000), np.linspace(0, 1, 101)
    density = fitted(x)
    assert density.quantile(shares) == pytest.approx(np.quantile(x, shares))
    assert density.cdf(density.quantile(shares)) == pytest.approx(shares)
    assert density.cdf([-1, 1e30]).tolist() == [0, 1]


def test_a_heavy_tail_keeps_its_peak_and_its_quantiles(rng):
    x, grid = rng.lognormal(0, 2, 50_000), np.geomspace(0.02, 200, 20)
    density = fitted(x)
    assert density.predict(grid) == pytest.approx(stats.lognorm(2).pdf(grid), rel=0.1)
    quantiles = density.snapshot().quantiles
    assert [quantiles[0.5], quantiles[0.99]] == pytest.approx(np.quantile(x, [0.5, 0.99]), rel=0.02)


def test_an_edge_is_found_without_bounds(rng):
    density = fitted(rng.exponential(size=5000) - 3)
    assert mass(density, -5, -3) < 0.005
    assert density.predict([-2.99]) == pytest.approx([1], abs=0.15)


def test_bounds_hold_all_of_the_mass(rng):
    density = fitted(np.append(rng.random(20), [0.0] * 30), bounds=(0, 1))
    assert mass(density, 0, 1) == pytest.approx(1, abs=1e-3)


def test_an_atom_does_not_roughen_the_rest(rng):
    density = fitted(rng.normal(size=50_000) * (rng.random(50_000) < 0.2))
    grid = np.array([-1.5, -1, -0.3, 0.3, 1, 1.5])
    assert density.predict(grid) == pytest.approx(0.2 * stats.norm.pdf(grid), rel=0.1)
    assert mass(density, -6, 6) == pytest.approx(1, abs=1e-4)
    assert np.diff(density.cdf([-1e-9, 0])) == pytest.approx([0.8], abs=0.01)


def test_a_few_values_are_spikes_even_with_float_dust():
    density = fitted([0.3, 0.1 + 0.2, 2, 5] * 300)
    masses = [mass(density, value - 0.5, value + 0.5) for value in (0.3, 2, 5)]
    assert masses == pytest.approx([0.5, 0.25, 0.25], abs=1e-4)


def test_far_clusters_are_both_resolved(rng):
    density = fitted(rng.normal(size=20_000) + 1e6 * rng.integers(0, 2, 20_000))
    assert density.predict([0, 5e5, 1e6]) == pytest.approx([0.2, 0, 0.2], abs=0.01)


def test_the_grid_resolves_a_narrow_peak(rng):
    snapshot = fitted(np.append(rng.uniform(0, 7500, 9000), rng.normal(7400, 8, 1000))).snapshot()
    assert np.trapezoid(snapshot.estimate, snapshot.points) == pytest.approx(1, abs=0.03)


def test_a_circular_input_has_no_seam(rng):
    density = fitted(np.degrees(rng.vonmises(0.3, 2, 20_000)), period=360)
    grid = np.array([-0.01, 0.01, 30, 330, 420])
    truth = stats.vonmises(2, 0.3).pdf(np.radians(grid)) * np.pi / 180
    assert density.predict(grid) == pytest.approx(truth, rel=0.05)
    assert mass(density, 0, 360) == pytest.approx(1, abs=1e-4)


def test_a_circular_grid_covers_the_users_period(rng):
    snapshot = fitted(rng.normal(100, 2, 5000), period=360).snapshot()
    assert snapshot.points[[0, -1]] == pytest.approx([0, 360], abs=1e-9)
    assert np.trapezoid(snapshot.estimate, snapshot.points) == pytest.approx(1, abs=0.02)


def test_weights_reshape_the_density_and_their_scale_does_not_matter(rng):
    x, grid = rng.random(100_000), np.array([0.25, 0.5, 0.75])
    light, heavy = (fitted(x, x * scale).snapshot(at=grid) for scale in (1, 2.0**30))
    assert light.estimate == pytest.approx(2 * grid, rel=0.05)
    assert heavy.upper == pytest.approx(light.upper)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_bands_and_mse_are_honest(rng, correlation):
    grid = np.linspace(-3.5, 3.5, 141)
    truth, covered, ratios = stats.norm.pdf(grid), [], []
    for _ in range(30):
        shocks = rng.normal(0, np.sqrt(1 - correlation**2), 10_100)
        snapshot = fitted(signal.lfilter([1], [1, -correlation], shocks)[100:]).snapshot(at=grid)
        covered.append(((snapshot.lower <= truth) & (truth <= snapshot.upper))[24:-24])
        ratios.append(snapshot.mse / np.trapezoid((snapshot.estimate - truth) ** 2, grid))
    assert 0.88 < np.mean(covered) < 0.99
    assert 0.5 < np.median(ratios) < 2


def test_two_inputs(rng):
    truth = stats.multivariate_normal([0, 5], [[1, 6], [6, 100]])
    density, points = fitted(truth.rvs(50_000, rng)), np.array([[0, 5], [1, 15], [-1, 5]])
    assert density.predict(points) == pytest.approx(truth.pdf(points), rel=0.06)
    snapshot = density.snapshot()
    lines = [np.unique(column) for column in snapshot.points.T]
    inner = np.trapezoid(snapshot.estimate.reshape(32, 32), lines[1])
    assert np.trapezoid(inner, lines[0]) == pytest.approx(1, abs=0.01)


def test_two_inputs_of_which_one_is_discrete(rng):
    label = rng.integers(0, 2, 10_000)
    density = fitted(np.column_stack([rng.normal(3 * label), label]))
    across = np.linspace(0.5, 1.5, 2001)
    ridge = density.predict(np.column_stack([np.full(2001, 3.0), across]))
    assert np.trapezoid(ridge, across) == pytest.approx(0.5 * stats.norm.pdf(0), rel=0.05)


@pytest.mark.parametrize("inputs", [1, 2])
def test_no_finite_input_breaks_it(rng, inputs):
    extremes = [0, 5e-324, -1e-300, 1, 1 + 2e-16, 1e80, -1e80, 1.7e308]
    for _ in range(15):
        shape = rng.choice([2, 40, 3000]), inputs
        wild = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-320, 308, shape)
        x = np.where(rng.random(shape) < rng.random(), wild, rng.choice(extremes, shape))
        weights = 10 ** rng.uniform(rng.choice([-320, 14]), 15, len(x))
        density = fitted(np.vstack([x, x[:1] * 0]), np.append(weights, 1), budget=20_000)
        snapshot = from_bytes(density.to_bytes()).snapshot()
        assert np.isfinite([snapshot.lower, snapshot.estimate, snapshot.upper]).all()
        assert density.predict(x).min() >= 0
