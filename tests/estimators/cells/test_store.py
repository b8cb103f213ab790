"""The cell store against sums taken straight from the rows."""

import numpy as np
import pytest

from estimators.cells import FOLDS, CellStore, layout
from estimators.cells.stored import refolded
from estimators.method import Observations
from estimators.settings import EstimatorSettings
from estimators.state import Reader, StateError, seal
from estimators.uncertainty import FOLD_ROWS

ONE = EstimatorSettings("regression").sized(1)
LAYOUTS = {
    "density": EstimatorSettings("density").sized(1),
    "regression": ONE,
    "two inputs": EstimatorSettings("regression", budget=60_000).sized(2),
    "covariates": EstimatorSettings("varying-coefficient").sized(1, 2),
}


def rows_of(x, y=None, weights=None, covariates=None):
    n = len(x)
    return Observations(
        np.array(x, float).reshape(n, -1),
        np.empty((n, 0)) if covariates is None else covariates,
        np.zeros(n) if y is None else np.array(y, float),
        np.ones(n) if weights is None else weights,
    )


def sample(settings, n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, settings.inputs))
    y = 1e6 + 3 * x[:, 0] + rng.normal(size=n)
    return rows_of(x, y, rng.uniform(0.5, 2, n), rng.normal(size=(n, settings.covariates)))


def filled(rows, settings=ONE):
    store = CellStore(settings)
    store.add(rows)
    return store


def reloaded(store):
    return CellStore.load(store.settings, Reader(seal(store.dump())))


def pooled(cells):
    mean = np.average(cells.mean, axis=0, weights=cells.weight)
    between = (cells.mean - mean).T * cells.weight @ (cells.mean - mean)
    return mean, (cells.scatter.sum(axis=0) + between) / cells.weight.sum()


def test_tied_values_keep_exact_moments_and_folds():
    rng = np.random.default_rng(1)
    x, weights = rng.integers(0, 20, 5000), rng.uniform(0.5, 2, 5000)
    y = 1e9 + x + rng.normal(size=5000)
    cells = filled(rows_of(x, y, weights)).cells()
    folds = np.arange(5000) // FOLD_ROWS % FOLDS
    assert cells.low[:, 0].tolist() == cells.high[:, 0].tolist() == list(range(20))
    for value in range(20):
        w, centred, fold = weights[x == value], y[x == value] - 1e9, folds[x == value]
        mean = np.average(centred, weights=w)
        assert cells.weight2[value] == pytest.approx(w @ w)
        assert cells.mean[value, 1] - 1e9 == pytest.approx(mean, abs=1e-6)
        assert cells.scatter[value, 1, 1] == pytest.approx(w @ (centred - mean) ** 2)
        assert cells.fold_weight[value] == pytest.approx(np.bincount(fold, w))
        assert cells.fold_sum[value, :, 0] == pytest.approx(np.bincount(fold, w * (centred - mean)))


@pytest.mark.parametrize("settings", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("shards", [1, 3, 40])
def test_cells_pool_to_the_moments_of_the_rows(settings, shards):
    rows, store = sample(settings, 20_000), CellStore(settings)
    for part in np.array_split(np.arange(20_000), shards):
        shard = filled(rows.part(part), settings)
        before = seal(shard.dump())
        store.merge(shard)
        store.fade(1 - 1e-15)
        assert seal(shard.dump()) == before
    cells = store.cells()
    z = np.column_stack([rows.x, rows.covariates, rows.y])[:, : cells.mean.shape[1]]
    mean, covariance = pooled(cells)
    assert cells.weight.sum() == pytest.approx(rows.weights.sum())
    assert cells.weight2.sum() == pytest.approx(rows.weights @ rows.weights)
    assert mean == pytest.approx(np.average(z, axis=0, weights=rows.weights), abs=0.01)
    expected = np.atleast_2d(np.cov(z.T, aweights=rows.weights, bias=True))
    assert covariance == pytest.approx(expected, rel=0.01, abs=0.002)


@pytest.mark.parametrize("settings", LAYOUTS.values(), ids=LAYOUTS)
def test_batches_reads_and_reloads_change_no_byte(settings):
    rows = sample(settings, 9000)
    rows.x[:3000].sort(axis=0)
    store = CellStore(settings)
    for part in np.split(
        np.arange(9000), np.unique(np.random.default_rng(2).integers(1, 9000, 60))
    ):
        store.add(rows.part(part))
        store.cells()
        store = reloaded(store)
        assert len(seal(store.dump())) <= (settings.budget or 70_000)
    assert seal(store.dump()) == seal(filled(rows, settings).dump())


INPUTS = {
    "skewed": lambda x: np.exp(4 * x),
    "outliers": lambda x: np.where(np.abs(x) > 2.5, x * 1e60, x),
    "tiny": lambda x: 1 + 1e-14 * x,
    "rising in ties": lambda x: np.sort(x).round(3),
}


@pytest.mark.parametrize("shape", INPUTS.values(), ids=INPUTS)
def test_a_guided_search_finds_the_strips_of_a_plain_one(shape):
    rows, store = rows_of(shape(np.random.default_rng(8).normal(size=6000))), CellStore(ONE)
    for start in range(0, 6000, 3):  # Too few rows for a guide.
        store.add(rows.part(slice(start, start + 3)))
    assert seal(store.dump()) == seal(filled(rows).dump())


@pytest.mark.parametrize("start", ["sorted", "constant", "narrow", "wide"])
def test_a_bad_start_leaves_the_bulk_finely_divided(start):
    x = np.random.default_rng(3).random(100_000)
    if start == "sorted":
        x.sort()
    else:
        x[:5000] = 0.5 + (x[:5000] - 0.5) * {"constant": 0, "narrow": 0.01, "wide": 10}[start]
    cells = filled(rows_of(x, 2 * x)).cells()
    bulk = (cells.low[:, 0] > 0) & (cells.high[:, 0] < 1)
    assert (cells.high - cells.low)[bulk].max() < 0.03
    assert cells.mean[:, 1] == pytest.approx(2 * cells.mean[:, 0], abs=1e-9)


def test_outliers_gaps_and_a_late_atom_get_cells_of_their_own():
    rng = np.random.default_rng(4)
    x = rng.random(200_000) + 2 * rng.integers(0, 2, 200_000)
    x[[0, 9000]], x[[3, 150_000]] = 1e15, -9999
    x[10_000::2] = 0.25
    x[150_000] = -9999
    cells = filled(rows_of(x)).cells()
    low, high = cells.low[:, 0], cells.high[:, 0]
    assert (low[0], high[0], low[-1], high[-1]) == (-9999, -9999, 1e15, 1e15)
    assert not np.any((low < 1.5) & (high > 1.5))
    assert cells.weight[(low == 0.25) & (high == 0.25)] == pytest.approx([95_000], rel=0.01)


def test_fading_cells_follow_the_data():
    rng, store = np.random.default_rng(7), CellStore(ONE)
    for centre, spread in [(0, 100)] * 5 + [(20, 0.1)] * 30:
        store.add(rows_of(rng.normal(centre, spread, 1000)))
        store.fade(0.5)
    cells = reloaded(store).cells()
    assert cells.mean[:, 0] == pytest.approx(20, abs=0.5)
    assert np.ptp([cells.low, cells.high]) < 5  # It was 700. The outermost strips may lag a little.
    assert len(cells.weight) > 100
    store.fade(0.0)
    assert len(reloaded(store).cells().weight) == 0


def test_the_budget_buys_cells_and_too_little_is_refused():
    rich = EstimatorSettings("regression", budget=320_000).sized(1)
    rows = sample(ONE, 50_000)
    assert len(filled(rows, rich).cells().weight) > 9 * len(filled(rows).cells().weight)
    with pytest.raises(ValueError, match=r"budget is 4096 bytes.*raise it to"):
        CellStore(EstimatorSettings("regression", budget=4096).sized(2))


@pytest.mark.parametrize("part", range(7))
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e300])
def test_damaged_numbers_are_refused(part, value):
    store = filled(sample(LAYOUTS["two inputs"], 3001), LAYOUTS["two inputs"])
    parts = [array.copy() for array in store.dump()]
    parts[part].reshape(-1).view(np.float64)[-2 if part in (1, 6) else 0] = value
    with pytest.raises(StateError):
        CellStore.load(store.settings, Reader(seal(parts)))


@pytest.fixture
def change(monkeypatch):
    """Changes a constant of the layout, as a later release might."""

    def set_constant(name, value):
        monkeypatch.setattr(layout, name, value)
        layout.layout_for.cache_clear()

    yield set_constant
    layout.layout_for.cache_clear()


CHANGES = [
    ("WAITING_SHARE", 1 / 20),
    ("WAITING_SHARE", 1 / 2),
    ("DEFAULT_BUDGET", {1: 12_000, 2: 100_000}),
    ("FRAME_BYTES", 4000),
]


@pytest.mark.parametrize("settings", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("name", "value"), CHANGES)
@pytest.mark.parametrize("n", [900, 5000])
def test_a_store_outlives_a_change_of_constants(settings, change, name, value, n):
    store, more = filled(sample(settings, n), settings), sample(settings, 3000, seed=1)
    change(name, value)
    loaded, new = reloaded(store), CellStore(settings)
    new.merge(loaded)
    assert reloaded(new).cells().weight.sum() == pytest.approx(store.cells().weight.sum())
    store.add(more)
    loaded.add(more)
    assert seal(loaded.dump()) == seal(store.dump())


@pytest.mark.parametrize("settings", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("folds", [3, 8])
def test_cells_stored_with_another_number_of_folds_open_whole(settings, folds):
    store = filled(sample(settings, 5000), settings)
    before, other = store.cells(), store.layout._replace(folds=folds)
    store._table, store.layout = refolded(store._table, store.layout, other), other
    loaded = reloaded(store)
    after = loaded.cells()
    assert loaded.layout.folds == FOLDS
    assert after.weight.sum() == pytest.approx(before.weight.sum())
    assert pooled(after)[0] == pytest.approx(pooled(before)[0], abs=1e-4)
    assert after.fold_weight.sum(axis=1) == pytest.approx(after.weight)
    if folds > FOLDS:  # Then no two folds were joined.
        assert after.fold_weight.sum(axis=0) == pytest.approx(before.fold_weight.sum(axis=0))


def test_no_waiting_share_makes_a_tight_budget_too_small(change):
    settings = EstimatorSettings("regression", budget=16_384).sized(2)
    store = filled(sample(settings, 2000), settings)
    change("WAITING_SHARE", 0.9)
    assert seal(reloaded(store).dump()) == seal(store.dump())
