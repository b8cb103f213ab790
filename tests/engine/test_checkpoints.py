"""What a checkpoint writes is in proportion to the rows, and no key holds up the others."""

import numpy as np
import pytest

from estimators import Regression
from stream_app.engine import Model
from stream_app.engine.checkpoint import WORK_SECONDS
from stream_app.errors import UserError
from stream_app.wire import stored
from tests.engine.rig import KEYWORDS, Rig, model, record

KEYS = [f"k{number}" for number in range(20)]
ROW_BYTES = 16


def send(rig, keys, rows, random=None):
    random = random or np.random.default_rng(len(rig.routed))
    rig.route([record(key, *random.random((2, rows)).tolist()) for key in keys])


def grown(**sections):
    rig = Rig(model(degree=1), snapshots={"per_interval": 0, "max_wait_seconds": 1e6}, **sections)
    send(rig, KEYS, 5000)
    rig.checkpoint()
    rig.checkpoint()
    return rig


def test_writes_are_steady_and_in_proportion_and_the_journal_stays_as_small_as_the_states():
    rig, written = grown(), []
    states = rig.stored_bytes()["m"]
    for _ in range(200):
        before = len(rig.changelog)
        send(rig, KEYS, 25)
        rig.checkpoint()
        written.append(sum(len(value or b"") for _, value in rig.changelog[before:]))
        assert rig.stored_bytes()["+"] < 1.3 * states
    assert max(np.reshape(written, (-1, 20)).mean(axis=1)) < 3 * ROW_BYTES * 25 * len(KEYS)
    assert len({key for key, _ in rig.changelog if key[:1] == stored.PAGE_MARK}) < 100
    rig.restart()
    assert set(rig.counts().values()) == {10_000}


def test_a_quiet_key_does_not_pin_the_journal_beside_busier_ones():
    rig = grown()
    send(rig, KEYS[:1], 1)
    for _ in range(60):
        send(rig, KEYS[1:3], 400)
        rig.checkpoint()
    assert rig.ledger.summaries[b"m/k0"].stored == 5001
    assert rig.stored_bytes()["+"] < rig.stored_bytes()["m"] / 4


def test_rows_that_outweigh_their_state_never_enter_the_journal():
    rig = grown()
    send(rig, KEYS, 3000)
    rig.checkpoint()
    assert not any(key[:1] == stored.PAGE_MARK for key, _ in rig.changelog)


def test_a_state_that_grows_with_its_rows_is_stored_without_a_page_first():
    rig = Rig(model(degree=1))
    for rows in (100, 400):
        send(rig, KEYS, rows)
        rig.checkpoint()
    assert {summary.stored for summary in rig.ledger.summaries.values()} == {500}
    assert not any(key[:1] == stored.PAGE_MARK for key, _ in rig.changelog)


def test_a_burst_leaves_no_states_to_be_rewritten_later():
    rig = grown()
    send(rig, KEYS, 1000)
    rig.checkpoint()
    before = len(rig.changelog)
    for _ in range(3):
        send(rig, KEYS, 1)
        rig.checkpoint()
    assert sum(key[:1] == b"m" for key, _ in rig.changelog[before:]) <= 1
    rig.restart()
    assert set(rig.counts().values()) == {6003}


def test_the_journal_keeps_to_its_limit():
    rig = grown(state={"journal_megabytes": 0.03})
    for _ in range(20):
        send(rig, KEYS, 25)
        rig.checkpoint()
        assert rig.stored_bytes()["+"] < 32_000 + 2 * ROW_BYTES * 25 * len(KEYS)


@pytest.mark.parametrize("hot", [["a"], ["a", "b", "c"]])
def test_slow_keys_are_learned_bit_by_bit_and_hold_up_no_other(monkeypatch, hot):
    rig, update, calls = Rig(), Model.update, []

    def slowly(self, estimator, table):
        calls.append(len(table) * 1e-4)
        rig.worked += calls[-1]
        update(self, estimator, table)

    monkeypatch.setattr(Model, "update", slowly)
    random = np.random.default_rng(0)
    sent, spent = {key: [] for key in hot}, []
    for turn, rows in enumerate([100_000, 5, 40_000, 0, 5, *[0] * 30]):
        for key in hot:
            sent[key].append(random.random((2, rows)))
        rig.route([*(record(key, *sent[key][-1].tolist()) for key in hot), record("quiet", 0.5)])
        if turn == 4:
            rig.restart()
        before = rig.worked
        rig.checkpoint()
        spent.append(rig.worked - before)
        assert rig.published["m/quiet"]["n"] == turn + 1
        if turn == len(hot):
            assert rig.shard.unfinished and rig.shard.pending_bytes > 900_000
            published = {name: snapshot["n"] for name, snapshot in rig.estimates}
            assert all(
                0 < published[f"m/{key}"] == rig.curve(f"m/{key}").estimator.n for key in hot
            )
    assert max(calls) < 0.03 and max(spent) < WORK_SECONDS + 1
    assert sum(spent) == pytest.approx(14 * len(hot), rel=0.01)  # no row was learned twice
    assert not (
        rig.shard.has_work(rig.models) or rig.shard.pending_bytes or rig.stored_bytes()["?"]
    )
    for key in hot:
        library = Regression(**KEYWORDS)
        library.update(*np.hstack(sent[key]))
        assert rig.curve(f"m/{key}").estimator.to_bytes() == library.to_bytes()
        counts = [snapshot["n"] for name, snapshot in rig.estimates if name == f"m/{key}"]
        assert counts == sorted(set(counts)) and counts[-1] == library.n


def test_a_key_that_failed_with_nothing_unpublished_goes_on_when_it_is_mended(monkeypatch):
    rig = Rig(state={"journal_megabytes": 1e-6})
    for _ in range(2):  # a state, and then a tail
        rig.route([record("a", 0.5)])
        rig.checkpoint()
    monkeypatch.setattr(Model, "update", lambda *_: 1 / 0)
    assert rig.checkpoint().faults
    monkeypatch.undo()
    rig.route([record("a", 0.5)])
    rig.restart()
    rig.checkpoint()
    assert rig.published["m/a"]["n"] == 3


def test_a_failure_of_the_store_is_not_blamed_on_a_key():
    rig = grown()
    send(rig, KEYS, 3000)
    rig.ledger.read = lambda key: 1 / 0
    with pytest.raises(ZeroDivisionError):
        rig.checkpoint()


@pytest.mark.parametrize("stored_first", [False, True])
def test_a_key_whose_estimator_fails_is_set_aside_with_its_rows(monkeypatch, stored_first):
    rig, update = Rig(), Model.update
    rows = [np.random.default_rng(seed).random((2, 40_000)) for seed in range(5)]
    rows[1][0, 7] = 0.125

    def fragile(self, estimator, table):
        if (table[:, 0] == 0.125).any():
            raise ZeroDivisionError("a planted fault")
        update(self, estimator, table)

    monkeypatch.setattr(Model, "update", fragile)
    faults = []
    for place, part in enumerate(rows[1 - stored_first :]):
        rig.route([record("bad", *part.tolist()), record("good", 0.5)])
        faults += rig.checkpoint().faults
        assert rig.published["m/good"]["n"] == place + 1
    [(summary, error)] = faults
    assert summary.key == "bad" and isinstance(error, ZeroDivisionError)
    assert b"m/bad" not in rig.published and rig.ledger.journal.weight < 1_000_000
    with pytest.raises(UserError, match=r"set aside.*a planted fault"):
        rig.curve("m/bad")

    rig.restart()
    assert len(rig.checkpoint().faults) == 1
    monkeypatch.undo()  # as an upgrade might
    rig.restart()
    rig.checkpoint()
    library = Regression(**KEYWORDS)
    library.update(*np.hstack(rows[1 - stored_first :]))
    assert rig.curve("m/bad").estimator.to_bytes() == library.to_bytes()
    assert rig.published["m/bad"]["n"] == library.n and not rig.stored_bytes()["?"]
