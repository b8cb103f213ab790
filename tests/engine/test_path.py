"""From records through the router and the shard to curves: every row counts once."""

import gc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimators import Regression
from stream_app.config import Settings
from stream_app.engine import Plan, Skip, fields_of
from stream_app.engine.ledger import Ledger
from stream_app.engine.outputs import OUTPUTS, Budget, Needs
from stream_app.engine.outputs.snapshots import Snapshots
from stream_app.engine.pace import Clocks
from stream_app.engine.router import Unrouted
from stream_app.engine.shard import Expiry, Shard
from stream_app.formats.observations import ROW_BITS
from stream_app.formats.records import Records
from stream_app.wire.parcel import DeleteKey, encode_routed
from stream_app.wire.stored import Progress
from tests.engine.rig import KEYWORDS, Rig, model, record

ACTIONS = st.sampled_from(["", "checkpoint", "checkpoint", "crash", "crash in a checkpoint"])


def density(generation=1, **given):
    return model(generation, estimator="density", y=(), **KEYWORDS | given)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(1, 12), ACTIONS), max_size=40),
    st.sampled_from([0.001, 256]),
)
def test_replays_bad_records_and_crashes_leave_the_single_pass(steps, journal_megabytes):
    random = np.random.default_rng(0)
    batches = [random.random((2, random.integers(20))) for _ in range(90)]
    log = [record("abc"[i % 3], *batch.tolist()) for i, batch in enumerate(batches)]
    for offset in range(0, 90, 7):
        log[offset] = record("a", [0.5, 0.5], [1, "bad"])
    rig, reached = Rig(state={"journal_megabytes": journal_megabytes}), 0
    for back, length, action in [*steps, (1, 90, "checkpoint"), (1, 1, "crash")]:
        start = min(reached - int(6 * back) % (reached + 1), 89)
        rig.route(log[start : start + length + reached - start], start)
        reached = min(90, reached + length)
        if action == "checkpoint":
            rig.checkpoint()
        if action == "crash in a checkpoint":
            list(rig.shard.checkpoint(rig.models, Budget()).steps())
        if "crash" in action:
            rig.restart()
    rig.checkpoint()
    for place, key in enumerate("abc"):
        library = Regression(**KEYWORDS)
        library.update(*np.hstack([batches[i] for i in range(place, 90, 3) if i % 7]))
        assert rig.curve(f"m/{key}").estimator.to_bytes() == library.to_bytes()
        counts = [snapshot["n"] for name, snapshot in rig.estimates if name == f"m/{key}"]
        assert counts == sorted(set(counts)) and counts[-1] == library.n


def test_a_query_sees_the_last_checkpoint_and_no_more():
    rig = Rig()
    rig.route([record("a", 0.5)] * 2)
    rig.checkpoint()
    rig.route([record("a", 0.5), record("b", 0.5)])
    list(rig.shard.checkpoint(rig.models, Budget()).steps())
    assert rig.curve("m/a").estimator.n == rig.ledger.summaries[b"m/a"].n == 2
    assert rig.curve("m/b") is None


def test_a_model_that_forgets_by_time_gets_the_time_of_every_row():
    rig, library = Rig(model(time="t", half_life="1m")), Regression(half_life="1m")
    x, y, t = np.random.default_rng(0).random((3, 300)) * 600
    for part in np.split(np.arange(300), [200, 220, 280]):
        rig.route([record("a", x[i], y[i], t=t[i]) for i in part])
        rig.checkpoint()
    assert rig.ledger.journal.tails
    rig.restart()
    library.update(x, y, time=t)
    assert rig.curve("m/a").estimator.to_bytes() == library.to_bytes()
    assert rig.curve("m/a").time == t.max()


def test_a_batch_is_freed_without_the_cycle_collector():
    pairs, rig = [record("a", 1)] * 40 + [(b"a", b"{?}"), record("a", "?")], Rig()
    rig.route(pairs)
    gc.collect()
    gc.disable()
    try:
        rig.route(pairs)
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_each_source_partition_has_its_own_offsets():
    rig = Rig()
    for epoch, partition in [("epoch", 0), ("epoch", 1), ("next", 0), ("epoch", 1)]:
        rig.route([record("a", 1)], 0, partition, epoch)
    assert rig.counts() == {"m/a": 3}


def test_partitions_that_share_a_parcel_are_each_judged_by_themselves():
    rig, pairs = Rig(), [record("a", [1, 2]), (b"a", b"bad"), record("b", 1)]
    rig.route(pairs[:2], 70, partition=5)
    batches = [Unrouted(Records.of(pairs, 10 * (p + 2)), p, "e", {1: 0}) for p in (3, 5, 4)]
    routed = rig.route_together(batches)
    assert len(routed.parcels[1, 0]) == 1
    assert sorted(routed.dead_letters) == [(3, 1), (4, 1), (5, 1)]
    assert rig.counts() == {"m/a": 6, "m/b": 3}


def test_an_output_that_asks_learns_where_each_row_came_from():
    seen = []

    class Places(Snapshots):
        def note(self, key, model, rows, arrived):
            seen.extend(rows.runs[["partition", "position", "length"]].tolist())
            return False

    wanting = model()
    wanting.needs = Needs(place=True)
    rig = Rig(wanting, outputs=[*OUTPUTS, Places])
    rig.route([record("a", [1, 2])] * 500, 40, partition=3)
    rig.checkpoint()
    assert seen == [(3, offset << ROW_BITS, 2) for offset in range(40, 540)]


def test_a_large_record_goes_in_parcels_that_any_broker_takes():
    rig, big = Rig(), Unrouted(Records.of([record("a", [1] * 100_000)]), 0, "e", {1: 0})
    [parcels] = rig.router.route([big]).parcels.values()
    assert len(parcels) > 1 and max(map(len, parcels)) < 1_000_000
    rig.receive(parcels[0], *parcels)  # as after a crash between two parcels
    rig.checkpoint()
    assert rig.counts() == {"m/a": 100_000}


def test_a_model_starts_at_its_own_offset():
    rig = Rig()
    routed = rig.route(
        [(b"a", b"bad"), record("a", 1), record("a", 1), (b"", b"")], positions={1: 2}
    )
    assert rig.counts() == {"m/a": 1} and list(routed.dead_letters) == [(0, 3)]


def test_a_later_model_cannot_change_what_an_earlier_one_counts():
    earlier, later = model(), density(2, name="later", x="status")
    both = fields_of(earlier.settings, later.settings)
    rig = Rig(plan=Plan({earlier: fields_of(earlier.settings), later: both}))
    routed = rig.route([record("a", 1, status="running"), record("a", 1, status=[1, 2, 3])])
    assert rig.counts() == {"m/a": 2, "later/a": 3}
    assert list(routed.dead_letters) == [(0, 0)]


def test_deleting_a_key_drops_what_came_before_and_keeps_what_comes_after():
    rig = Rig()
    rig.route([record(key, [1] * 1000) for key in "abc"])
    rig.checkpoint()
    rig.route([record(key, 1) for key in "abc"])
    rig.checkpoint()
    rig.route([record(key, 1) for key in "abc"], 6)
    rig.receive(encode_routed(DeleteKey(1, "a")), encode_routed(DeleteKey(1, "b")))
    rig.route([record(key, 1) for key in "abcb"], 6)
    assert rig.counts() == {"m/b": 1, "m/c": 1002}
    assert {key: s and s["n"] for key, s in rig.published.items()} == {
        "m/a": None,
        "m/b": 1,
        "m/c": 1002,
    }
    rig.restart()
    assert rig.counts() == {"m/b": 1, "m/c": 1002}


def test_a_model_that_is_deleted_and_added_again_never_meets_its_old_rows():
    rig = Rig(model(1), model(2))
    rig.route([record("a", 1), record("b", 1)], positions={1: 0})
    rig.checkpoint()
    del rig.models[1]
    rig.route([record("a", 1)] * 2)
    assert rig.counts() == {"m/a": 2}
    rig.restart()
    assert rig.counts() == {"m/a": 2}


def test_an_idle_key_expires_with_its_rows_and_a_busy_one_stays():
    rig = Rig()
    rig.route([record("idle", 1), record("busy", 1)])
    rig.checkpoint()
    rig.route([record("busy", 1)])
    rig.checkpoint(expiry=Expiry(rig.now + 1, [1], offset=99))
    assert len(rig.ledger.summaries) == 2
    rig.route([record("busy", 1)])
    rig.checkpoint(expiry=Expiry(rig.now + 1, [1], offset=3))
    rig.restart()
    assert rig.counts() == {"m/busy": 3}


def test_past_the_limit_new_keys_are_refused_and_the_old_go_on():
    rig = Rig(model(), density(2, name="other", key=[]), state={"max_keys": 2})
    rig.route([record(key, 1) for key in "abcdd"])
    assert rig.checkpoint().refused == {"m": 3}
    rig.restart()
    rig.route([record(key, 1) for key in "cab"])
    assert rig.counts() == {"m/a": 2, "m/b": 2, "other/all": 8}


@pytest.mark.parametrize("limit", [20, 100, 1000, 10_000])
def test_no_shard_is_full_before_the_model_is(limit):
    shard = Shard(
        Settings(state={"max_keys": limit}), Ledger(None, {}), Progress(), Clocks(int, int)
    )
    random = np.random.default_rng(0)
    fullest = random.multinomial(limit, [1 / 16] * 16, 1000).max()
    assert fullest <= shard._limits.keys < 1.25 * limit / 16 + 30


def test_a_replay_at_a_later_hour_counts_no_row_twice_and_loses_no_timely_one():
    rig, now, day = Rig(density(time="t")), 1.7e9, 86_400
    log = Records.of([record("a", 1, t=[now, now + day, now]), record("a", 1, t=now + 3600)])
    first = rig.router.route([Unrouted(log.part(0, 1), 0, "e", {1: 0})], now)
    assert first.skipped["m"] == {Skip("future", "t"): 1} and not first.dead_letters
    rig.receive(*first.parcels[1, 0])
    rig.receive(*rig.router.route([Unrouted(log, 0, "e", {1: 0})], now + day).parcels[1, 0])
    assert rig.counts() == {"m/a": 3}
    assert rig.curve("m/a").time == now + 3600
