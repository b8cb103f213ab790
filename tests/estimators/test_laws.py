"""The laws that every estimator keeps, in every mode."""

import copy
import dataclasses

import numpy as np
import pytest

from estimators import from_bytes
from estimators.online.layout import BLOCK_POINTS, ROWS_PER_POINT
from tests.estimators.cases import every_case, part

pytestmark = [every_case, pytest.mark.filterwarnings("error")]


def assert_same_snapshot(one, other):
    np.testing.assert_equal(dataclasses.asdict(one), dataclasses.asdict(other))


def test_any_split_with_saves_and_reads_between_gives_the_same_state(case):
    rows, rng = case.stream(3000), np.random.default_rng(1)
    whole, pieces, start = case.fed(3000), case.new(), 0
    while start < 3000:
        stop = start + int(rng.choice([0, 1, 2, 7, 31, 128, 600]))
        pieces.update(**part(rows, slice(start, stop)))
        start = stop
        if rng.random() < 0.5:
            pieces = from_bytes(pieces.to_bytes())
        if rng.random() < 0.2:
            pieces.snapshot()
            pieces.predict(pieces.snapshot().points)
    assert pieces.n == 3000
    assert pieces.to_bytes() == whole.to_bytes()
    assert_same_snapshot(pieces.snapshot(), whole.snapshot())


def test_single_observations_equal_a_batch(case):
    rows, single = case.stream(70), case.new()
    single.update(**part(rows, slice(1)))
    for index in range(1, 70):
        single.update(**{name: value.tolist() for name, value in part(rows, index).items()})
    assert single.to_bytes() == case.fed(70).to_bytes()


@pytest.mark.parametrize("seen", [0, 100])
def test_a_rejected_batch_changes_nothing(case, seen):
    fitted = case.fed(seen)
    before = fitted.to_bytes()
    for name in case.stream(1):
        for bad in (np.nan, np.inf):
            rows = case.stream(50)
            rows[name][-1] = bad
            with pytest.raises(ValueError, match=f"^{name} is .* in row 49"):
                fitted.update(**rows)
    with pytest.raises(ValueError, match="weights"):
        fitted.update(**case.stream(50) | {"weights": np.ones(49)})
    assert fitted.to_bytes() == before


def test_inputs_are_neither_modified_nor_kept(case):
    rows, fitted = case.stream(20), case.new()
    fitted.update(**rows)
    np.testing.assert_equal(rows, case.stream(20))
    before = fitted.to_bytes()
    for values in rows.values():
        values[:] = 7
    assert fitted.to_bytes() == before


def test_changing_a_snapshot_changes_nothing_else(case):
    fitted = case.fed(200)
    snapshot = fitted.snapshot()
    before = copy.deepcopy(snapshot)
    for name in ("points", "estimate", "lower", "upper", "bandwidth"):
        getattr(snapshot, name)[:] = 7
    assert_same_snapshot(fitted.snapshot(), before)


def test_memory_does_not_grow_with_n(case):
    fitted, sizes = case.new(), []
    for seed in range(4):
        fitted.update(**case.stream(20_000, seed))
        sizes.append(len(fitted.to_bytes()))
    if fitted.snapshot().method == "auto":  # cells fill a budget, and stop
        rows_for_drift = 2 * case.settings.get("drift", 0) * 8 * (case.inputs + 4)
        small = case.inputs == 1 and fitted.kind != "varying-coefficient"
        budget = 64_000 if fitted.kind == "quantile-regression" else 32 * 1024
        assert max(sizes) <= (budget if small else 10**6) + rows_for_drift
    elif len(case.settings.get("at", ())) >= BLOCK_POINTS:  # rows wait for a block
        block = ROWS_PER_POINT * len(case.settings["at"])
        assert max(sizes) <= len(case.fed(32).to_bytes()) + (block + 128) * 8 * (case.inputs + 4)
    else:  # the plug-in's sample swings between 64 and 128 rows
        assert max(sizes) <= sizes[0] + 64 * 8 * (case.inputs + 4)


@pytest.mark.parametrize("n", [0, 1, 2, 5, 1000])
def test_a_snapshot_is_sound_at_any_n(case, n):
    snapshot = case.fed(n).snapshot()
    assert snapshot.n == n
    assert len(snapshot.estimate) == len(snapshot.points)
    assert snapshot.lower.shape == snapshot.upper.shape == snapshot.estimate.shape
    assert not np.any(snapshot.lower > snapshot.estimate)
    assert not np.any(snapshot.upper < snapshot.estimate)
    assert not np.isinf(snapshot.estimate).any()
    if "drift" in case.settings:
        assert snapshot.drift.recent.shape == snapshot.estimate.shape
        assert not snapshot.drift.alarm
    if n == 1000:
        assert np.isfinite(snapshot.upper).mean() > 0.3
        assert snapshot.mse > 0
        assert snapshot.cmse > 0


def test_a_snapshot_at_points_agrees_with_predict(case):
    fitted = case.fed(1000)
    expected = fitted.predict(case.points())
    assert np.isfinite(expected).mean() > 0.5
    np.testing.assert_allclose(fitted.snapshot(at=case.points()).estimate, expected, atol=1e-9)


@pytest.mark.parametrize("seen", [0, 10, 1500])
def test_merging_counts_both_and_leaves_the_other_alone(case, seen):
    merged, other = case.fed(seen), case.fed(1500, seed=1)
    before = other.to_bytes()
    merged.merge(other)
    merged.merge(case.new())
    assert merged.n == seen + 1500
    assert other.to_bytes() == before
    gap = np.abs(merged.predict(case.points()) - other.predict(case.points()))
    assert np.nanmedian(gap) < 0.1
    merged = from_bytes(merged.to_bytes())
    merged.update(**case.stream(300, seed=2))
    assert merged.snapshot().n == seen + 1800


@pytest.mark.parametrize("seen", [0, 2000])
def test_no_finite_input_raises_or_poisons_the_state(case, seen):
    fitted, extremes = case.fed(seen), [1.7e308, -1.7e308, 5e-324, 0.0, 1e160, -1e15]
    for name in sorted(case.stream(1).keys() - {"weights", "time"}):
        rows = case.stream(len(extremes))
        rows[name].T[:] = extremes
        fitted.update(**rows)
        fitted.snapshot()
    fitted = from_bytes(fitted.to_bytes())
    fitted.update(**case.stream(2000, seed=1))
    assert np.isfinite(fitted.snapshot(at=case.points()).estimate).mean() > 0.5
