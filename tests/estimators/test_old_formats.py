"""What each released version stored opens whole, and goes on as that version would have."""

import base64
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from estimators import StateError, from_bytes
from estimators.cells import layout
from tests.estimators.fixtures.recipes import RECIPES
from tests.estimators.fixtures.write import MORE_ROWS, WORKER_FIXTURES, facts, worker_facts
from tests.estimators.test_stored_state import damaged, resealed

FIXTURES = {
    path.stem: json.loads(path.read_text())
    for path in sorted(Path(__file__).with_name("fixtures").glob("format-*.json"))
}
COUNTED = json.loads((Path(__file__).parent / "fixtures/counted-in-format-1.json").read_text())
"""Curves of x**3 plus noise, as format 1's release wrote them, with `value` in many rows."""
every_state = pytest.mark.parametrize(
    ("recipe", "entry"),
    [
        pytest.param(RECIPES[name], entry, id=f"{stem}-{name}")
        for stem, fixture in FIXTURES.items()
        for name, entry in fixture["library"].items()
    ],
)


def state_of(entry):
    return zlib.decompress(base64.b64decode(entry["state"]))


def assert_same(found, expected, fixed_width):
    """Counts and weights are exact. A later release may cut cells elsewhere and smooth better."""
    assert (found["n"], found["set_aside"]) == (expected["n"], expected["set_aside"])
    assert found["weight"] == pytest.approx(expected["weight"], rel=1e-9)
    for moments, close in (("sums", 1e-9), ("squares", 1e-3)):
        assert found.get(moments, []) == pytest.approx(expected.get(moments, []), rel=close)
    if fixed_width or found["n"] >= 100:
        close = 1e-9 if fixed_width else 0.05
        np.testing.assert_allclose(found["estimate"], expected["estimate"], rtol=close, atol=close)


@every_state
def test_an_old_state_opens_whole_and_goes_on(recipe, entry):
    estimator, fixed_width = from_bytes(state_of(entry)), recipe.settings.get("c") == 0.3
    assert_same(facts(estimator, recipe.inputs), entry["opened"], fixed_width)
    estimator = from_bytes(estimator.to_bytes())
    recipe.feed(estimator, recipe.n, recipe.n + MORE_ROWS)
    assert_same(facts(estimator, recipe.inputs), entry["continued"], fixed_width)
    if recipe.settings.get("drift"):
        drift = estimator.snapshot().drift
        assert not drift.alarm
        assert np.nanmax(drift.recent) < 2


@every_state
def test_an_old_state_merges_with_a_new_one(recipe, entry):
    for old_first in (True, False):
        old, new = from_bytes(state_of(entry)), recipe.new()
        recipe.feed(new, recipe.n, recipe.n + 700)
        merged, other = (old, new) if old_first else (new, old)
        expected = old.set_aside()[0] + new.set_aside()[0]
        merged.merge(other)
        merged = from_bytes(merged.to_bytes())
        assert (merged.n, merged.set_aside()[0]) == (recipe.n + 700, expected)


@pytest.mark.parametrize("fixture", FIXTURES.values(), ids=FIXTURES)
def test_a_workers_old_states_open_whole_and_go_on(fixture):
    entries = json.loads((WORKER_FIXTURES / fixture["worker"]["file"]).read_text())["states"]
    for entry, expected in zip(entries, fixture["worker"]["states"], strict=True):
        found = worker_facts(entry)
        for moment in ("opened", "continued"):
            assert_same(found[moment], expected[moment], entry["definition"].get("c") == 0.3)


def test_a_code_does_not_get_in_just_after_an_upgrade():
    curve = from_bytes(state_of(FIXTURES["format-1"]["library"]["default budget"]))
    curve.update(np.full(100, 0.5), np.full(100, -9999))
    assert curve.set_aside() == (100, [(1, -9999, 100)])


@pytest.mark.parametrize("name", COUNTED)
def test_a_code_that_format_1_counted_is_set_aside_from_now_on_and_a_timeout_is_not(name):
    entry, rng = COUNTED[name], np.random.default_rng(0)
    curve = from_bytes(state_of(entry))
    assert curve.set_aside()[0] == entry["set_aside"] == 0
    x = rng.uniform(3, 12, 3000)
    rows = [x, x**3 + rng.normal(0, 20, 3000)]
    rows[entry["column"]][::3] = entry["value"]
    curve = from_bytes(curve.to_bytes())
    curve.update(*rows)
    expected = [] if name == "timeouts" else [(entry["column"], entry["value"], 1000)]
    assert (curve.n, curve.set_aside()[1]) == (6000, expected)


def test_old_states_do_not_depend_on_todays_constants(monkeypatch):
    state = state_of(FIXTURES["format-1"]["library"]["default budget"])
    expected = from_bytes(state).to_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(layout, "WAITING_SHARE", 1 / 2)
        layout.layout_for.cache_clear()
        found = from_bytes(state).to_bytes()
    layout.layout_for.cache_clear()
    assert found == expected


@every_state
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_damage_to_an_old_state_is_refused_or_harmless(recipe, entry):
    rng = np.random.default_rng(0)
    for _ in range(20):
        try:
            loaded = from_bytes(resealed(damaged(state_of(entry)[:-4], rng)))
        except StateError:
            continue
        loaded.snapshot()
        loaded.to_bytes()
