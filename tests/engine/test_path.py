"""Router to inbox to state, with lists in place of topics."""

import gc
import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from estimators import Regression
from stream_app.config import model_settings
from stream_app.engine import Model, Skip, fields_of
from stream_app.engine.inbox import Inbox
from stream_app.engine.router import Router
from stream_app.formats.records import Records
from stream_app.wire import stored
from stream_app.wire.parcel import DeleteKey, encode_routed
from stream_app.wire.stored import Progress, State

KEYWORDS = {"c": 0.3, "at": [0.2, 0.8]}
MODEL = Model(model_settings(name="m", estimator="regression", x="x", y="y", **KEYWORDS), 1)
JUDGED = (MODEL, fields_of(MODEL.settings))


class Owner:
    def __init__(self):
        self.inbox, self.table = Inbox(Progress()), {}

    def receive(self, *values):
        self.inbox.accept(Records.of([(None, value) for value in values]), 0)

    def route(self, pairs, offset=0, source="s", router=None, positions=None):
        routed = (router or Router([JUDGED], 3)).route(
            Records.of(pairs, offset), source, positions or {1: 0}
        )
        self.receive(*(parcel for parcels in routed.parcels.values() for parcel in parcels))
        return routed

    def checkpoint(self, models=(MODEL,)):
        pending, _ = self.inbox.take()
        for change in pending.fold({m.generation: m for m in models}, self.table.get, 0):
            self.table[change.key] = change.state and stored.load(State, change.state)
        return {key.decode(): state.summary.n for key, state in self.table.items() if state}


def one_shard(*judged):
    return Router(list(judged or [JUDGED]), 1)


def record(key, x, y=0.0, **more):
    return key.encode(), json.dumps({"x": x, "y": y, **more}).encode()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 30), st.booleans()), max_size=12))
def test_replays_bad_records_and_checkpoints_leave_the_single_pass(steps):
    random = np.random.default_rng(0)
    batches = [random.random((2, random.integers(4))) for _ in range(60)]
    log = [record("ab"[i % 2], *batch.tolist()) for i, batch in enumerate(batches)]
    for offset in range(0, 60, 7):
        log[offset] = record("a", [0.5, 0.5], [1, "bad"])
    owner, reached = Owner(), 0
    for back, length, checkpoint in [*steps, (1, 60, True)]:
        start = int(reached * back)
        owner.route(log[start : start + length], start, router=one_shard())
        reached = min(60, max(reached, start + length))
        if checkpoint:
            owner.checkpoint()
    for parity, key in enumerate([b"m/a", b"m/b"]):
        library = Regression(**KEYWORDS)
        library.update(*np.hstack([batches[i] for i in range(parity, 60, 2) if i % 7]))
        assert owner.table[key].estimator == library.to_bytes()


def test_a_model_that_forgets_by_time_gets_the_time_of_every_row():
    timed = model_settings(name="m", estimator="regression", x="x", y="y", time="t", half_life="1m")
    model, owner, library = Model(timed, 1), Owner(), Regression(half_life="1m")
    x, y, t = np.random.default_rng(0).random((3, 300)) * 600
    pairs = [record("a", x[i], y[i], t=t[i]) for i in range(300)]
    owner.route(pairs, router=one_shard((model, fields_of(timed))))
    owner.checkpoint([model])
    library.update(x, y, time=t)
    assert owner.table[b"m/a"].estimator == library.to_bytes()
    assert owner.table[b"m/a"].summary.time == t.max()


def test_a_batch_is_freed_without_the_cycle_collector():
    pairs, owner, router = (
        [record("a", 1)] * 40 + [(b"a", b"{?}"), record("a", "?")],
        Owner(),
        one_shard(),
    )
    owner.route(pairs, router=router)
    gc.collect()
    gc.disable()
    try:
        owner.route(pairs, 100, router=router)
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_each_source_partition_has_its_own_offsets():
    owner = Owner()
    for source in ("epoch/0", "epoch/1", "next-epoch/0", "epoch/1"):
        owner.route([record("a", 1)], source=source)
    assert owner.checkpoint() == {"m/a": 3}


def test_a_large_record_goes_in_parcels_that_any_broker_takes():
    owner, big = Owner(), [record("a", [1] * 100_000)]
    [parcels] = Router([JUDGED], 1).route(Records.of(big), "s", {1: 0}).parcels.values()
    assert len(parcels) > 1 and max(map(len, parcels)) < 1_000_000
    owner.receive(parcels[0], *parcels)  # as after a crash between two parcels
    assert owner.checkpoint() == {"m/a": 100_000}


def test_a_model_starts_at_its_own_offset():
    owner = Owner()
    routed = owner.route([(b"a", b"bad"), record("a", 1), record("a", 1)], positions={1: 2})
    assert owner.checkpoint() == {"m/a": 1} and not routed.dead_letters


def test_a_later_model_cannot_change_what_an_earlier_one_counts():
    later = Model(model_settings(name="later", estimator="density", x="status", **KEYWORDS), 2)
    router = one_shard(JUDGED, (later, fields_of(MODEL.settings, later.settings)))
    pairs = [record("a", 1, status="running"), record("a", 1, status=[1, 2, 3])]
    owner = Owner()
    routed = owner.route(pairs, router=router, positions={1: 0, 2: 0})
    assert owner.checkpoint([MODEL, later]) == {"m/a": 2, "later/a": 3}
    assert list(routed.dead_letters) == [0]


def test_deleting_a_key_drops_what_came_before_and_keeps_what_comes_after():
    owner = Owner()
    owner.route([record(key, 1) for key in "abc"], router=one_shard())
    owner.checkpoint()
    owner.route([record(key, 1) for key in "abc"], 3, router=one_shard())
    owner.receive(encode_routed(DeleteKey(1, "a")), encode_routed(DeleteKey(1, "b")))
    owner.route([record(key, 1) for key in "abcb"], 3, router=one_shard())
    assert owner.checkpoint() == {"m/b": 1, "m/c": 2}


def test_a_replay_at_a_later_hour_counts_no_row_twice_and_loses_no_timely_one():
    timed = model_settings(name="m", estimator="density", x="x", time="t", **KEYWORDS)
    model, owner, now, day = Model(timed, 1), Owner(), 1.7e9, 86_400
    router = one_shard((model, fields_of(timed)))
    log = Records.of([record("a", 1, t=[now, now + day, now]), record("a", 1, t=now + 3600)])
    first = router.route(log.part(0, 1), "s", {1: 0}, now)
    assert first.skipped["m"] == {Skip("future", "t"): 1} and not first.dead_letters
    owner.receive(*first.parcels[1, 0])
    owner.receive(*router.route(log, "s", {1: 0}, now + day).parcels[1, 0])
    assert owner.checkpoint([model]) == {"m/a": 3}
    assert owner.table[b"m/a"].summary.time == now + 3600
