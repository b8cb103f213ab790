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


def test_the_journal_keeps_to_its_limit():
    rig = grown(state={"journal_megabytes": 0.03})
    for _ in range(20):
        send(rig, KEYS, 25)
        rig.checkpoint()
        assert rig.stored_bytes()["+"] < 32_000 + 2 * ROW_BYTES * 25 * len(KEYS)


def test_a_slow_key_is_learned_in_short_steps_and_several_checkpoints(monkeypatch):
    rig, update, calls = Rig(), Model.update, []

    def slowly(self, estimator, table):
        calls.append(len(table) * 1e-4)
        rig.worked += calls[-1]
        update(self, estimator, table)

    monkeypatch.setattr(Model, "update", slowly)
    rows = np.random.default_rng(0).random((40, 2, 5000))
    for part in rows:
        rig.route([record("hot", *part.tolist())])
    spent = []
    while not spent or rig.shard.unfinished:
        before = rig.worked
        rig.checkpoint()
        spent.append(rig.worked - before)
        rig.restart() if len(spent) == 3 else None
        rig.shard.unfinished |= len(spent) == 3
    assert max(calls) < 0.03 and max(spent) < 3 * WORK_SECONDS
    assert sum(spent) == pytest.approx(20)  # no row was learned twice
    library = Regression(**KEYWORDS)
    library.update(*np.hstack(rows))
    assert rig.curve("m/hot").estimator.to_bytes() == library.to_bytes()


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
