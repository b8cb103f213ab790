"""Stored formats: what each released version wrote must open in every later one."""

import base64
import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_app.config import model_settings
from stream_app.engine import Curve, Model
from stream_app.errors import UserError
from stream_app.wire import stored
from stream_app.wire.catalog import Catalog, Committed, Event
from stream_app.wire.parcel import decode_routed, shard_of
from stream_app.wire.rows import SortedRows
from stream_app.wire.stored import Progress, State
from tests.engine.rig import Rig

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("version-*.json"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.stem)
def written(request):
    return json.loads(request.param.read_text())


def test_the_present_version_has_a_fixture():
    assert f"version-{stored.VERSION}" in [path.stem for path in FIXTURES]


def test_old_states_open_whole_and_go_on(written):
    for entry in written["states"]:
        model = Model(model_settings(**entry["definition"]))
        curve = Curve.restore(model, stored.load(State, base64.b64decode(entry["state"])))
        snapshot = curve.snapshot(entry["at"])
        assert (snapshot.key, snapshot.n) == ("key", entry["n"])
        # A later release may smooth the same cells better, but not to another curve.
        close = 1e-9 if snapshot.method != "auto" else 0.01 if snapshot.response else 0.05
        np.testing.assert_allclose(snapshot.estimate, entry["estimate"], rtol=0, atol=close)
        assert snapshot.set_aside == 0
        model.update(curve.estimator, np.full((1, model.width), 0.5))
        assert curve.snapshot().n == entry["n"] + 1


def test_old_progress_parcels_and_catalogs_open(written):
    progress = stored.load(Progress, base64.b64decode(written["progress"]))
    assert progress == Progress(7, {1: {"e/0": 99}})
    parcel = decode_routed(base64.b64decode(written["parcel"]))
    [own] = SortedRows([parcel.rows])
    assert (own.key, own.with_times().tolist()) == ("k", [[1.5, 2.5]])
    assert (parcel.epoch, parcel.rows.stretches()) == ("e", [[0, 3, 3]])
    catalog = Catalog()
    for offset, event in enumerate(written["catalog"]):
        catalog.apply(offset, msgspec.json.decode(event, type=Event))
    assert catalog.positions(0, Committed.parse(written["committed"])) == {1: 40}
    assert catalog.positions(1, Committed.parse("")) == {1: 12}
    assert {key: shard_of(key, 16) for key in written["shards"]} == written["shards"]


def test_an_old_changelog_opens_whole_and_goes_on(written):
    """Format 1 has states only. Later ones also have a journal, summaries and parked rows."""
    entry = written["states"][0]
    log = written.get("changelog") or [["m/key", entry["state"]]]
    generation = 1 if "changelog" in written else 0
    rig = Rig(Model(model_settings(**entry["definition"]), generation))
    rig.changelog = [(key.encode(), value and base64.b64decode(value)) for key, value in log]
    rig.routed = [b""] * written.get("routed", 0)
    rig.restart()
    expected = written.get("counts", {"m/key": entry["n"]})
    assert rig.counts() == expected
    rig.route([(b"key", b'{"a": 0.5}')], epoch="later")
    assert rig.counts() == expected | {"m/key": expected["m/key"] + 1}


def test_a_newer_version_is_refused_by_name():
    with pytest.raises(UserError, match=f"format version {stored.VERSION + 1}.*Upgrade"):
        stored.load(Progress, bytes([stored.VERSION + 1]) + stored.dump(Progress())[1:])


def test_any_damage_is_refused(written):
    random, whole = np.random.default_rng(2), base64.b64decode(written["states"][0]["state"])
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] ^= random.integers(1, 256)
        for data in (bytes(damaged), whole[: random.integers(len(whole))]):
            with pytest.raises(UserError):
                stored.load(State, data)
