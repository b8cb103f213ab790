"""What the sums at points offer beyond the estimate: errors, the plug-in, support and merging."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

from estimators import Density, Regression, VaryingCoefficient, from_bytes, theory

UNIT, LINE = np.linspace(0.02, 0.98, 49), np.linspace(-2.4, 2.4, 49)


def sine(x):
    return np.sin(2 * np.pi * x)


def normals(rng, n, memory=0.0):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n))


@pytest.mark.parametrize("memory", [0.0, 0.9])
@pytest.mark.parametrize("estimator", [Density, Regression])
def test_bands_cover_and_the_estimated_error_is_near_the_real_one(estimator, memory):
    rng, covered, estimated, measured = np.random.default_rng(0), [], [], []
    for _ in range(80):
        x = normals(rng, 10_000, memory)
        if estimator is Density:
            fitted, truth = Density(c=0.8, at=LINE), norm.pdf(LINE)
            fitted.update(x)
        else:
            fitted, truth, x = Regression(c=0.2, at=UNIT), sine(UNIT), norm.cdf(x)
            fitted.update(x, sine(x) + (0.5 + x) * normals(rng, len(x), memory))
        snapshot = fitted.snapshot()
        covered.append((snapshot.lower <= truth) & (truth <= snapshot.upper))
        estimated.append(snapshot.mse)
        measured.append(np.square(snapshot.estimate - truth).mean())
    assert np.mean(covered) > 0.9
    assert memory or np.mean(covered) < 0.98  # under correlation they need only be wide enough
    assert 0.6 < np.mean(estimated) / np.mean(measured) < 1.7


def test_residual_sd_follows_unequal_noise():
    rng, curve = np.random.default_rng(0), Regression(c=0.2, at=UNIT)
    x = rng.random(50_000)
    curve.update(x, sine(x) + (0.5 + x) * rng.normal(size=len(x)))
    np.testing.assert_allclose(curve.snapshot().residual_sd, 0.5 + UNIT, rtol=0.05)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e3, 1.7e12)])
def test_the_plugin_finds_the_constant_of_lemma_2(scale, shift):
    at = np.linspace(-4, 4, 81)
    density = Density(c="plugin", at=at * scale + shift)
    density.update(np.random.default_rng(0).normal(size=200_000) * scale + shift)
    best = theory.optimal_c(3 / (32 * np.sqrt(np.pi)), theory.roughness())
    assert density.snapshot().bandwidth[0] / scale == pytest.approx(best * 200_000**-0.2, rel=0.25)


def test_the_plugin_is_the_default_past_two_inputs_and_asks_for_points():
    x = np.random.default_rng(0).normal(size=(5000, 3)) * [1, 10, 100]
    with pytest.raises(ValueError, match=r"set at to .* \(m, 3\)"):
        Regression().update(x, x[:, 0])
    curve = Regression(at=x[:5] / 3)
    curve.update(x, x.sum(axis=1))
    snapshot = curve.snapshot()
    assert snapshot.method == "plugin"
    np.testing.assert_allclose(snapshot.estimate, x[:5].sum(axis=1) / 3)
    np.testing.assert_allclose(snapshot.bandwidth / snapshot.bandwidth[0], [1, 10, 100], rtol=0.4)


def test_the_plugin_sets_absurd_values_aside():
    rng, curve = np.random.default_rng(0), Regression(c="plugin", at=UNIT)
    x = rng.random(20_000)
    y = sine(x) + rng.normal(size=len(x))
    y[[0, 40, 9000]] = 1e15
    curve.update(x, y)
    assert curve.snapshot().set_aside == 3
    assert np.abs(curve.predict(UNIT) - sine(UNIT)).max() < 0.15


def test_bounds_give_a_grid_and_keep_a_density_whole():
    density = Density(c=0.2, bounds=(0, 1))
    density.update([*np.random.default_rng(0).random(20_000), -9999, 2])
    snapshot = density.snapshot()
    assert (snapshot.n, snapshot.set_aside) == (20_002, 2)
    assert np.trapezoid(snapshot.estimate, snapshot.points) == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(density.predict([-0.1, 0, 1, 1.1]), [0, 1, 1, 0], atol=0.1)


@pytest.mark.parametrize("estimator", [Density, Regression])
def test_a_circle_has_no_seam(estimator):
    rng, at = np.random.default_rng(0), np.arange(0, 360, 5.0)
    angle = np.degrees(rng.vonmises(0, 1, 2000))
    y = () if estimator is Density else (np.cos(np.radians(angle)) + rng.normal(size=2000),)
    plain, turned = (estimator(c=100, period=360, at=at) for _ in range(2))
    plain.update(angle, *y)
    turned.update(angle + 722.5 + 177.5, *y)
    between = np.array([-2.0, 1.0, 358.0, 90.0])
    np.testing.assert_allclose(plain.predict(between), turned.predict(between + 180), atol=1e-8)
    if estimator is Density:
        assert plain.predict(at).sum() * 5 == pytest.approx(1)
        assert plain.cdf([0, 180, 360]) == pytest.approx([0, 0.5, 1], abs=0.03)


def test_quantiles_count_the_mass_beyond_the_points():
    density = Density(c=0.8, at=np.linspace(-1, 3, 81))
    density.update(np.random.default_rng(0).normal(size=100_000))
    shares = [0.25, 0.5, 0.99]
    np.testing.assert_allclose(density.quantile(shares), norm.ppf(shares), atol=0.03)
    np.testing.assert_allclose(density.cdf(density.quantile(shares)), shares)
    assert np.isnan([density.snapshot().quantiles[0.05], *density.cdf([-2])]).all()


def test_other_points_are_interpolated_on_a_grid_and_refused_off_one():
    x = np.random.default_rng(0).random((3000, 2))
    grid, scattered = Regression(c=0.3, bounds=(0, 1)), Regression(c=0.3, at=x[:4])
    for curve in (grid, scattered):
        curve.update(x, x @ [1, 2])
    np.testing.assert_allclose(grid.predict([[0.123, 0.5], [0.5, 2]]), [1.123, np.nan])
    np.testing.assert_allclose(scattered.predict(x[2:0:-1]), x[2:0:-1] @ [1, 2])
    with pytest.raises(ValueError, match="not in at"):
        scattered.predict([[0.123, 0.5]])


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_merged_offline_shards_equal_one_stream(degree):
    rng = np.random.default_rng(0)
    u, x = rng.random(3000), np.sort(rng.normal(size=3000))
    y = sine(u) * x + np.arange(3000) / 300
    whole, merged = (VaryingCoefficient(c=0.1, alpha=0, degree=degree, at=UNIT) for _ in range(2))
    whole.update(u, x, y)
    for rows in np.split(np.arange(3000), [10, 700, 2990]):
        shard = VaryingCoefficient(c=0.1, alpha=0, degree=degree, at=UNIT)
        shard.update(u[rows], x[rows], y[rows])
        merged.merge(shard)
    for name in ("estimate", "residual_sd"):
        expected = getattr(whole.snapshot(), name)
        np.testing.assert_allclose(getattr(merged.snapshot(), name), expected, atol=1e-8)


def test_merged_plugin_shards_agree_despite_their_different_units():
    rng, merged = np.random.default_rng(0), Regression(c="plugin", at=UNIT)
    for low in (0.0, 0.8):
        shard, x = Regression(c="plugin", at=UNIT), rng.uniform(low, 1, 2000)
        shard.update(x, 5 + 3 * x)
        merged.merge(shard)
    np.testing.assert_allclose(merged.predict(UNIT), 5 + 3 * UNIT)
    np.testing.assert_allclose(merged.predict(UNIT, derivative=1), 3)


@pytest.mark.parametrize("estimator", [Density, Regression])
@pytest.mark.parametrize("inputs", [1, 3])
@pytest.mark.parametrize("scale", [1e-140, 1e-100, 1e-20, 1e-3, 1e3, 1e20, 1e100, 1e140])
def test_plugins_on_far_scales_merge_into_a_sound_state_or_not_at_all(estimator, inputs, scale):
    rng = np.random.default_rng(0)
    one, other = (estimator(c="plugin", at=np.zeros((1, inputs))) for _ in range(2))
    for each, own in ((one, scale), (other, 1 / scale)):
        x = own * rng.normal(size=(500, inputs))
        each.update(*((x,) if estimator is Density else (x, rng.normal(size=500))))
    before = one.to_bytes()
    try:
        one.merge(other)
    except ValueError as error:
        assert "in the same units" in str(error)
        assert one.to_bytes() == before
        assert not 1e-4 < scale < 1e4
    else:
        assert from_bytes(one.to_bytes()).n == 1000
