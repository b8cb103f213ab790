"""The times that a reader is given, against the times that were meant."""

import copy

import numpy as np
import pytest

from estimators.method import Observations
from estimators.settings import EstimatorSettings
from estimators.state import Reader, seal
from estimators.timeline import OUTVOTED, WAITING, Timeline

START, HALF_LIFE = 1.7e9, 60.0
SETTINGS = EstimatorSettings("density", inputs=1, half_life=HALF_LIFE, timed=True)
MISTAKES = {
    "ten half-lives": lambda time: time + 10 * HALF_LIFE,
    "a day": lambda time: time + 86_400,
    "a century": lambda time: time + 3.15e9,
    "milliseconds": lambda time: time * 1000,
    "the largest float": lambda time: 0 * time + 1.7e308,
}


def numbered(first, count):
    numbers = np.arange(first, first + count, dtype=float)
    return Observations(numbers[:, None], np.empty((count, 0)), 0 * numbers, np.ones(count))


def as_read(times):
    """The time that each row has for a reader; NaN for one that is left out."""
    timeline, believed = Timeline(SETTINGS), np.full(len(times), np.nan)
    batches = [timeline.admit(numbered(0, len(times)), np.array(times, float))]
    assert timeline.waiting < WAITING + OUTVOTED
    if timeline.is_voting:
        batches.append(timeline.settle())
    for rows, moments in batches:
        numbers = rows.x[:, 0].astype(int)
        assert np.isnan(believed[numbers]).all()
        believed[numbers] = moments
    return believed


def poisson(rows, per_half_life, seed=0):
    gaps = np.random.default_rng(seed).exponential(HALF_LIFE / per_half_life, rows)
    return START + gaps.cumsum()


def assert_harmless(times, wrong):
    """The right rows keep their times, and no wrong one is more than a half-life past them."""
    believed, right = as_read(times), np.delete(times, wrong)
    np.testing.assert_array_equal(np.delete(believed, wrong), right)
    assert np.nanmax(believed) <= right.max() + HALF_LIFE


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
@pytest.mark.parametrize(
    "wrong",
    [
        [0],
        [0, 1, 2],
        range(20),
        [1, 5],
        [WAITING - 1],
        [2700],
        range(2700, 2750),
        [-2, -1],
        range(7, 3000, 50),
    ],
    ids=str,
)
def test_rows_dated_ahead_do_not_move_the_present(mistake, wrong):
    times, wrong = poisson(3000, 200), list(wrong)
    times[wrong] = mistake(times[wrong])
    assert_harmless(times, wrong)


@pytest.mark.parametrize("per_half_life", [0.1, 1, 10])
@pytest.mark.parametrize("wrong", [[0], [20, 21, 22], [280]])
def test_a_slow_key_survives_a_wrong_date_too(per_half_life, wrong):
    times = poisson(300, per_half_life)
    times[wrong] += 3.15e9
    assert_harmless(times, wrong)


@pytest.mark.parametrize("mistake", ["a day", "a century"])
@pytest.mark.parametrize("new", [0, 40])
def test_wrong_dates_in_partitions_that_catch_up_are_outvoted_there(mistake, new):
    rng, times = np.random.default_rng(0), poisson(4000, 200)
    times[4000 - new :] += 30 * HALF_LIFE
    wrong = np.isin(np.arange(4000), rng.choice(3000, 12))
    times[wrong] = MISTAKES[mistake](times[wrong])
    order = np.argsort(rng.integers(16, size=4000), kind="stable")
    assert_harmless(times[order], np.flatnonzero(wrong[order]))


@pytest.mark.parametrize("new", [3, 10, WAITING, 500])
@pytest.mark.parametrize("quiet", [3, 30, 1e6])
@pytest.mark.parametrize("old", [1, 50, 3000])
def test_a_quiet_spell_is_believed(old, quiet, new):
    times = START + np.r_[np.arange(old), old + quiet * HALF_LIFE + np.arange(new)]
    np.testing.assert_array_equal(as_read(times), times)


@pytest.mark.parametrize("gap", [0.7, 5, 1000])
@pytest.mark.parametrize("together", [1, 2, 5])
def test_a_slow_key_is_exact_whenever_it_is_read(gap, together):
    times = START + np.arange(300).repeat(together) * gap * HALF_LIFE
    for moments in (1, 3, 4, 7, WAITING - 1, WAITING, WAITING + 1, 300):
        some = times[: moments * together]
        np.testing.assert_array_equal(as_read(some), some)


def test_a_busy_key_that_turns_slow_is_exact_from_its_third_slow_row():
    times = START + np.r_[np.arange(500), 500 + 5 * HALF_LIFE * np.arange(1, 200)]
    for rows in (503, 504, 600, 699):
        np.testing.assert_array_equal(as_read(times[:rows]), times[:rows])


@pytest.mark.parametrize("per_half_life", [0.2, 5, 300])
@pytest.mark.parametrize("order", ["backwards", "shuffled", 1, 7, 50, 100])
def test_rows_in_any_order_keep_their_weights(per_half_life, order):
    """A number is how many rows in a row a producer puts in each of 16 partitions."""
    for seed in range(5):
        times, rng = poisson(4000, per_half_life, seed), np.random.default_rng(seed)
        if order == "backwards":
            times = times[::-1]
        elif order == "shuffled":
            times = rng.permutation(times)
        else:
            partitions = rng.integers(16, size=len(times)).repeat(order)[: len(times)]
            times = times[np.argsort(partitions, kind="stable")]
        found, meant = (2 ** ((each - times.max()) / HALF_LIFE) for each in (as_read(times), times))
        assert np.abs(np.nan_to_num(found) - meant).sum() <= 0.01 * meant.sum()


@pytest.mark.parametrize("per_half_life", [0.2, 5, 300])
@pytest.mark.parametrize("before", [0, 1000])
@pytest.mark.parametrize(("old", "live"), [(1, 1), (3, 1), (10, 1), (30, 10), (180, 60)])
def test_live_rows_win_over_a_partition_that_lags(per_half_life, before, old, live):
    turns = 600 // live
    lagging = poisson(before + turns * old, per_half_life)
    ahead = poisson(turns * live, per_half_life, seed=1) + 1e7
    mixed = np.hstack([lagging[before:].reshape(turns, old), ahead.reshape(turns, live)])
    times = np.r_[lagging[:before], mixed.ravel()]
    np.testing.assert_array_equal(as_read(times), times)


@pytest.mark.parametrize("together", [10, 200])
def test_live_rows_that_share_their_times_win_too(together):
    lagging = START + np.arange(1000) // together
    times = np.column_stack([lagging + 86_400, lagging, lagging]).ravel()
    np.testing.assert_array_equal(as_read(times), times)


@pytest.mark.parametrize(
    ("every", "mistake"), [(5, lambda time: 4e9), (50, MISTAKES["a day"])], ids=["stuck", "rare"]
)
def test_many_wrong_dates_are_resisted_unless_they_advance_steadily(every, mistake):
    times, wrong = poisson(20_000, 200), np.arange(2, 20_000, every)
    times[wrong] = mistake(times[wrong])
    assert_harmless(times, wrong)


def test_any_batching_with_reads_and_saves_between_passes_the_same_rows():
    rng = np.random.default_rng(0)
    times = START + (rng.pareto(0.7, 5000) * (rng.random(5000) < 0.8)).cumsum()
    times += rng.choice([0, -1e4, 600, 1e9], 5000, p=[0.8, 0.1, 0.05, 0.05])
    whole, pieces, passed, start = Timeline(SETTINGS), Timeline(SETTINGS), [], 0
    rows, moments = whole.admit(numbered(0, 5000), times)
    while start < 5000:
        some = times[start : start + rng.choice([1, 2, 30, 200])]
        part, when = pieces.admit(numbered(start, len(some)), some)
        passed.append(np.column_stack([part.x, when]))
        start += len(some)
        if pieces.is_voting:
            copy.deepcopy(pieces).settle()
        stored, pieces = seal([pieces.dump()]), Timeline(SETTINGS)
        pieces.load(Reader(stored), None)
    np.testing.assert_array_equal(np.concatenate(passed), np.column_stack([rows.x, moments]))
    assert pieces.dump() == whole.dump() and len(moments) + whole.waiting == 5000
