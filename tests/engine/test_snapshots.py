"""Which snapshots are published when, and with how many digits."""

import math
from collections import Counter

import numpy as np
import pytest

from tests.engine.rig import KEYWORDS, Rig, model, record


def keys(count):
    return [f"k{number}" for number in range(count)]


def started(count, *models, **snapshots):
    """Keys that have all been published, with no allowance saved up."""
    rig = Rig(*models, snapshots=snapshots)
    rig.route([record(key, 0.5) for key in keys(count)])
    rig.checkpoint()
    assert len(rig.published) == count
    return rig


def test_a_few_keys_are_published_at_every_interval():
    rig = started(50)
    for seconds in [5, 4.9, 5.1, 5, 5]:
        rig.route([record(key, 0.5) for key in keys(50)])
        rig.checkpoint(seconds)
        assert len(rig.published) == 50


def test_many_keys_take_turns_evenly_and_none_waits_past_the_deadline():
    rig, last, sizes = started(300, per_interval=5), {}, []
    for _ in range(30):
        rig.route([record(key, 0.5) for key in keys(300)])
        rig.checkpoint()
        last |= dict.fromkeys(rig.published, rig.now)
        sizes.append(len(rig.published))
        assert rig.now - rig.shard.unpublished_since < 55
    assert len(last) == 300 and rig.now - min(last.values()) < 60
    assert max(sizes) <= 1.3 * 300 / 11


def test_the_deadline_leaves_an_interval_for_fetches_and_other_shards():
    rig = started(1, per_interval=0)
    rig.now += 3
    rig.route([record("k0", 0.5)])
    arrived = rig.now
    rig.checkpoint(2)
    while not rig.published:
        rig.route([record("k0", 0.5)])
        rig.checkpoint()
    assert 50 <= rig.now - arrived <= 55


def test_what_rows_earn_is_spent_within_a_share_of_the_time_and_less_during_a_backlog():
    rig, sizes = Rig(snapshots={"per_interval": 0}), []
    rig.work_a_look = 0.005  # a snapshot's cost
    for is_behind in (True, True, True, False):
        rig.route([record(key, [0.5] * 1000) for key in keys(40)])
        rig.checkpoint(share=0.1, is_behind=is_behind)
        sizes.append(len(rig.published))
    in_cpu_share = 0.1 * 5 / 3 / 0.005
    assert sizes == pytest.approx([40, in_cpu_share / 2, in_cpu_share / 2, in_cpu_share], abs=3)


def test_the_keys_that_changed_most_go_first():
    rig, times = started(300, per_interval=3), Counter()
    for _ in range(10):
        rig.route([record(key, [0.5] * (100 if key in ("k7", "k250") else 1)) for key in keys(300)])
        rig.checkpoint()
        times.update(rig.published.keys())
    assert times["m/k7"] == times["m/k250"] == 10 and times["m/k8"] <= 1


def test_with_no_wait_every_changed_key_is_published_at_every_interval():
    rig = started(200, max_wait_seconds=0)
    rig.route([record(key, 0.5) for key in keys(200)])
    rig.checkpoint()
    assert len(rig.published) == 200


def test_a_stream_that_stops_is_published_at_once_and_one_that_only_pauses_keeps_to_the_budget():
    rig, sizes = started(200, per_interval=5), []
    for turn in range(40):
        if turn % 2 == 0:
            rig.route([record(key, 0.5) for key in keys(200)])
        rig.checkpoint()
        sizes.append(len(rig.published))
    assert sum(sizes[:2]) == 200
    assert sum(sizes[2:]) < 1.5 * 200 * 38 / 11


@pytest.mark.parametrize("how", ["leaves", "crashes"])
def test_what_waits_is_published_once_when_the_owner_changes(how):
    rig = started(100, per_interval=1)
    rig.route([record(key, 0.5) for key in keys(100)])
    rig.checkpoint()
    if how == "crashes":
        rig.restart()
    rig.checkpoint(0, share=math.inf if how == "leaves" else 1)
    assert Counter(snapshot["n"] for _, snapshot in rig.estimates) == {1: 100, 2: 100}
    assert not rig.shard.has_work(rig.models)


def test_snapshots_that_take_too_long_are_left_for_a_checkpoint_that_follows_at_once():
    rig = started(30)
    rig.route([record(key, 0.5) for key in keys(30)])
    rig.work_a_look = 0.05
    rig.checkpoint()
    assert 0 < len(rig.published) < 30 and rig.shard.unfinished
    while rig.shard.unfinished:
        rig.checkpoint(0)
    assert len(rig.estimates) == 60


def test_an_alarm_never_waits():
    rig = Rig(model(drift=True, **KEYWORDS), snapshots={"per_interval": 0, "max_wait_seconds": 1e6})
    random = np.random.default_rng(0)

    def send(rows, shift):
        x, noise = random.random((2, rows))
        rig.route([record("a", x.tolist(), (noise + shift).tolist())])
        rig.checkpoint()

    send(8000, 0)
    for _ in range(20):
        send(20, 0)  # spends what the first rows earned
    for _ in range(40):
        send(20, 1)
        assert rig.ledger.summaries[b"m/a"].alarm == rig.curve("m/a").snapshot().drift.alarm
        if rig.ledger.summaries[b"m/a"].alarm:
            break
    assert rig.published["m/a"]["drift"]["alarm"]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e12, 0), (0.008, 50)])
def test_digits_past_a_ten_millionth_of_the_range_are_dropped(scale, shift):
    rig, (x, noise) = Rig(model(degree=1)), np.random.default_rng(0).random((2, 2000))
    rig.route([record("a", (x * scale + shift).tolist(), ((x + noise) * scale + shift).tolist())])
    rig.checkpoint()
    exact, published = rig.curve("m/a").estimator.snapshot(), rig.published["m/a"]
    for name in ("points", "estimate", "lower", "upper", "residual_sd"):
        span = np.ptp(exact.points if name == "points" else exact.estimate)
        error = np.abs(np.subtract(published[name], getattr(exact, name))).max()
        assert 0 < error <= 0.5e-7 * span
        assert (
            max(len(f"{value:.15g}".partition("e")[0].strip("-0.")) for value in published[name])
            <= 14
        )


def test_a_users_points_and_a_flat_curve_keep_their_digits():
    rig = Rig(model(c=0.3, at=[1 / 3]))
    rig.route([record("a", [0.3, 0.35, 0.4], 1 / 7)])
    rig.checkpoint()
    assert rig.published["m/a"]["points"] == [1 / 3]
    assert (
        rig.published["m/a"]["estimate"] == rig.curve("m/a").estimator.snapshot().estimate.tolist()
    )
