"""`half_life` is exact exponential weighting, by count or by each row's own time."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from estimators import Density, NearestNeighbor, Regression

AT = np.linspace(0.1, 0.9, 9)
FIXED = {"c": 0.1, "alpha": 0, "at": AT}
RNG = np.random.default_rng(0)
X, Y = RNG.random(3000), RNG.normal(size=3000) + np.arange(3000) / 500


def weighted(weights):
    curve = Regression(**FIXED)
    curve.update(X, Y, weights=weights)
    return curve.snapshot()


def test_a_half_life_in_observations_halves_weights():
    curve = Regression(**FIXED, half_life=333.3)
    curve.update(X, Y)
    expected = weighted(2 ** (np.arange(3000) / 333.3))
    for name in ("estimate", "lower", "upper"):
        np.testing.assert_allclose(getattr(curve.snapshot(), name), getattr(expected, name))


@pytest.mark.parametrize("half_life", ["90min", "1h30m", "5400s", timedelta(hours=1.5)])
def test_a_late_row_is_weighted_by_its_own_time(half_life):
    seconds = np.random.default_rng(1).integers(0, 86400, 3000)
    expected = weighted(2 ** (seconds / 5400)).estimate
    dates = pd.Series(pd.to_datetime(1_700_000_000 + seconds, unit="s"))
    for time in (1.7e9 + seconds, dates, dates.dt.tz_localize("UTC")):
        curve = Regression(**FIXED, half_life=half_life)
        curve.update(X, Y, time=time)
        np.testing.assert_allclose(curve.predict(AT), expected)


def test_shards_that_stand_at_different_times_merge_to_one_stream():
    early, late = (Regression(**FIXED, half_life="400s") for _ in range(2))
    early.update(X[:2000], Y[:2000], time=np.arange(2000))
    late.update(X[2000:], Y[2000:], time=np.arange(2000, 3000))
    early.merge(late)
    np.testing.assert_allclose(early.predict(AT), weighted(2 ** (np.arange(3000) / 400)).estimate)


def test_a_duration_needs_times():
    with pytest.raises(ValueError, match="needs time="):
        Density(half_life="1h").update(1.0)


@pytest.mark.parametrize("wrong", [1, 50])
def test_times_in_milliseconds_do_not_freeze_the_curve(wrong):
    curve, time = Regression(**FIXED, half_life="200s"), 1.7e9 + np.arange(3000.0)
    time[500 : 500 + wrong] *= 1000
    curve.update(X, Y, time=time)
    expected = weighted(2 ** (np.arange(3000) / 200)).estimate
    np.testing.assert_allclose(curve.predict(AT), expected, atol=0.03)


def test_a_long_pause_forgets_everything():
    curve = Regression(**FIXED, half_life="1s")
    curve.update(X, Y, time=0)
    curve.update(X, np.full(3000, -5.0), time=1e6)
    np.testing.assert_allclose(curve.predict(AT), -5)


def test_the_bandwidth_follows_the_effective_sample_size():
    density = Density(c=1, at=AT, half_life=100)
    density.update(X)
    assert density.snapshot().bandwidth[0] == pytest.approx((200 / np.log(2)) ** -0.2, rel=1e-3)


@pytest.mark.parametrize(
    "curve",
    [
        Regression(half_life=1000),
        NearestNeighbor(half_life=1000),
        Regression(c=0.2, at=AT, half_life=1000),
        Regression(c="plugin", at=AT, half_life=1000),
    ],
)
def test_five_half_lives_after_a_change_little_of_it_is_left(curve):
    rng = np.random.default_rng(0)
    for rows, level in ((20_000, 0), (5000, 1)):
        x = rng.random(rows)
        curve.update(x, np.sin(3 * x) + level + 0.1 * rng.normal(size=rows))
    assert np.abs(curve.predict(AT) - np.sin(3 * AT) - 1).mean() < 0.05


def test_thousands_of_half_lives_neither_underflow_nor_overflow():
    rng, curve = np.random.default_rng(0), Regression(c=0.3, at=[0.5, 9.0], half_life=20)
    curve.update(9 + X[:50], X[:50])
    x = rng.random(50_000)
    curve.update(x, 2 * x)
    np.testing.assert_allclose(curve.predict([0.5, 9.0]), [1, np.nan])
