"""`half_life` is exact exponential weighting, by count or by each row's own time."""

import base64
import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from estimators import Density, NearestNeighbor, Regression, from_bytes
from stream_app.wire import stored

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


@pytest.mark.parametrize("ahead", [2000, 86_400, 3.15e9, 1.7e12])
@pytest.mark.parametrize("wrong", [[0], [0, 1, 2], [2950], range(2950, 2960), [2999]], ids=str)
def test_a_few_rows_dated_ahead_erase_nothing(ahead, wrong):
    curve, time = Regression(**FIXED, half_life="200s"), 1.7e9 + np.arange(3000.0)
    weights, wrong = 2 ** (np.arange(3000) / 200), list(wrong)
    time[wrong] += ahead
    curve.update(X, Y, time=time)
    if wrong[0] == 0 and ahead == 2000:  # the stream gets there
        weights[wrong] *= 2**10
    elif wrong != [2999]:  # which counts as on time
        weights[wrong] = 0
    assert curve.n == curve.snapshot().n == 3000
    np.testing.assert_allclose(curve.predict(AT), weighted(weights).estimate, atol=1e-3)


@pytest.mark.parametrize("first", [100, 5000])
def test_old_rows_never_turn_the_clock_back(first):
    rng, density = np.random.default_rng(0), Density(half_life="1h")
    density.update(rng.normal(100, 5, first), time=1.7e9 + np.arange(first))
    density.update(rng.normal(500, 5, 20_000), time=1.7e9 - 7 * 86_400 + np.arange(20_000))
    assert density.quantile([0.5])[0] == pytest.approx(100, abs=2)


@pytest.mark.parametrize(
    "seconds",
    [
        np.r_[np.arange(2990), 9000 + np.arange(10)],
        600 * np.arange(3000),
        1e5 * (np.arange(3000) // 7),
    ],
    ids=["quiet spell", "slow key", "bursts"],
)
def test_real_silences_fade_what_came_before(seconds):
    curve = Regression(**FIXED, half_life="200s")
    curve.update(X, Y, time=1.7e9 + seconds)
    expected = weighted(2 ** ((seconds - seconds[-1]) / 200)).estimate
    np.testing.assert_allclose(curve.predict(AT), expected, rtol=1e-5)


@pytest.mark.parametrize("settings", [FIXED | {"truth": AT}, {"drift": 256}])
def test_rows_that_wait_survive_reads_saves_and_merges(settings):
    rng, time = np.random.default_rng(2), 1.7e9 + np.arange(1000.0)
    time[rng.choice(900, 30)] += 86_400
    time[-10:] += 6000
    whole, pieces = (Regression(**settings, half_life="200s") for _ in range(2))
    whole.update(X[:1000], Y[:1000], time=time)
    for rows in np.array_split(np.arange(1000), 90):
        pieces.update(X[rows], Y[rows], time=time[rows])
        assert pieces.snapshot().n == rows[-1] + 1
        pieces = from_bytes(pieces.to_bytes()) if rng.random() < 0.5 else pieces
    assert pieces.to_bytes() == whole.to_bytes()
    np.testing.assert_array_equal(pieces.predict(AT), whole.predict(AT))
    pieces.merge(whole)
    assert pieces.n == pieces.snapshot().n == 2000
    pieces.update(X, Y, time=time[-1] + np.arange(3000))
    assert from_bytes(pieces.to_bytes()).n == 5000


def test_many_small_shards_merge_to_one_stream():
    seconds, total = np.arange(3000) * 10, Regression(**FIXED, half_life="200s")
    for rows in np.array_split(np.arange(3000), 100)[::-1]:
        shard = Regression(**FIXED, half_life="200s")
        shard.update(X[rows], Y[rows], time=seconds[rows])
        total.merge(shard)
    expected = weighted(2 ** ((seconds - seconds[-1]) / 200)).estimate
    np.testing.assert_allclose(total.predict(AT), expected)


@pytest.mark.parametrize("wrong", [3, 40])
@pytest.mark.parametrize("side", [0, 1])
def test_a_merge_does_not_make_wrong_dates_permanent(wrong, side):
    time = np.arange(3000.0)
    shards = [Regression(**FIXED, half_life="2000s") for _ in range(2)]
    for first, shard in enumerate(shards):
        shard.update(X[first:2900:2], Y[first:2900:2], time=time[first:2900:2])
    shards[side].update(X[:wrong], Y[:wrong], time=1e6 + time[:wrong])
    shards[0].merge(shards[1])
    total = from_bytes(shards[0].to_bytes())
    total.update(X[2900:], Y[2900:], time=time[2900:])
    np.testing.assert_allclose(total.predict(AT), weighted(2 ** (time / 2000)).estimate)
    assert (total.n, total.set_aside()[0]) == (3000 + wrong, wrong)


@pytest.mark.parametrize("seed", range(5))
def test_small_shards_with_quiet_spells_between_merge_in_any_order(seed):
    seconds = np.arange(3000) + 1000 * (np.arange(3000) // 20)
    total = Regression(**FIXED, half_life="200s")
    for rows in np.random.default_rng(seed).permutation(np.arange(3000).reshape(-1, 20)):
        shard = Regression(**FIXED, half_life="200s")
        shard.update(X[rows], Y[rows], time=seconds[rows])
        total.merge(shard)
        total = from_bytes(total.to_bytes())
    whole = Regression(**FIXED, half_life="200s")
    whole.update(X, Y, time=seconds)
    assert (total.n, total.set_aside()) == (3000, whole.set_aside())
    np.testing.assert_allclose(total.predict(AT), whole.predict(AT))


def test_a_clock_of_format_1_knows_its_present():
    fixture = Path(__file__).parents[1] / "messages" / "fixtures" / "version-1.json"
    states = json.loads(fixture.read_text())["states"]
    [entry] = [each for each in states if each["definition"].get("half_life") == "1h"]
    curve = from_bytes(stored.load(stored.State, base64.b64decode(entry["state"])).estimator)
    before = curve.predict(AT)
    curve.update(X[:200], X[:200] + 50, time=-7 * 86_400)
    curve.update(X[:5], X[:5] + 50, time=86_400)
    curve.update(X[:10], X[:10] + 0.05, time=3600 + np.arange(10))
    np.testing.assert_allclose(curve.predict(AT), before, atol=0.02)
    assert from_bytes(curve.to_bytes()).n == entry["n"] + 215


def test_a_row_whose_time_is_not_believed_shows_as_set_aside():
    time, density = 1.7e9 + np.arange(1000.0), Density(half_life="1min")
    time[500] += 86_400
    density.update(np.random.default_rng(0).normal(size=1000), time=time)
    assert (density.n, density.snapshot().set_aside, density.set_aside()) == (1000, 1, (1, []))
