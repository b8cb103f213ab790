"""What the classes accept, and what they say about the rest."""

import pickle

import numpy as np
import pandas as pd
import pytest

from estimators import Density, NearestNeighbor, Regression, VaryingCoefficient


@pytest.mark.parametrize(
    ("named", "settings"),
    [
        ("bandwith", {"bandwith": 1}),
        *(("c", {"c": c, "at": [0]}) for c in (0, -1, np.nan, "auto", [], True, [[1]], [1, 2])),
        ("c", {"c": 1}),
        *(("at", {"at": at}) for at in ([], [np.inf], [[1, 2], [3]], "0", np.zeros((1, 1, 1)))),
        ("at", {"c": 1, "at": np.zeros(50_000)}),
        *(("alpha", {"c": 1, "at": [0], "alpha": alpha}) for alpha in (-1, 2, "0.2", np.nan)),
        *((name, {name: value}) for name, value in [("alpha", 0), ("scaled", True), ("beta", 1)]),
        *(("degree", {"degree": degree}) for degree in (-1, 4, 1.5, True)),
        ("degree", {"degree": 2, "at": [[0, 0, 0]]}),
        *(("kernel", {"kernel": kernel}) for kernel in ("box", 1, [])),
        *(("bounds", {"bounds": b}) for b in ((1, 0), 1, (0, 1, 2), "ab", (0, np.nan), [])),
        ("bounds", {"bounds": (0, 10), "period": 24}),
        *(("period", {"period": period}) for period in (-1, "day", np.inf, [])),
        *(("half_life", {"half_life": h}) for h in (0, -5, "soon", "5", "0s", "1h!", np.inf)),
        ("beta", {"c": 1, "at": [0], "beta": 1, "half_life": 10}),
        ("theta", {"c": 1, "at": [0], "theta": 1}),
        ("truth", {"truth": [1, 2]}),
        ("truth", {"truth": [1, 2], "at": [0]}),
        *(("budget", {"budget": budget}) for budget in (10, 10**9, "1MB")),
        *(("drift", {"drift": drift}) for drift in (5, "yes", 0.5)),
        ("drift", {"drift": 30_000, "budget": 6_000_000}),
    ],
)
def test_a_bad_setting_is_refused_at_once_by_name(named, settings):
    with pytest.raises(ValueError, match=f"^{named} "):
        Regression(**settings)


@pytest.mark.parametrize(
    ("message", "x", "y"),
    [
        ("x has 2 rows, but y has 3", [1, 2], [1, 2, 3]),
        ("takes 1 column", [[1, 2]], [1]),
        ("x must be real numbers", ["a"], [1]),
        ("y must be real numbers", [1], [1j]),
        ("x must be real numbers", 10**400, 1),
        ("rows of equal length", [[1], [1, 2]], [1, 2]),
        ("y is nan in row 1", [1, 2], [1, None]),
        ("y is nan in row 0", 1.0, np.nan),
        ("x is nan in row 0", np.ma.masked_equal([9, 1], 9), [1, 2]),
        ("x is nan in row 1", pd.Series([1, None], dtype="Int64"), [1, 2]),
    ],
)
def test_bad_data_is_named(message, x, y):
    curve = Regression()
    curve.update(0, 0)
    with pytest.raises(ValueError, match=message):
        curve.update(x, y)
    assert curve.n == 1


def test_lists_series_views_and_read_only_arrays_are_the_same_data():
    table = np.random.default_rng(0).integers(0, 50, (200, 3)).astype(float)
    frozen, frame, states = table.copy(), pd.DataFrame(table, columns=list("aby")), set()
    frozen.flags.writeable = False
    for x, y in [
        (table[:, :2], table[:, 2]),
        (frozen[:, :2], frozen[:, 2:]),
        (np.asfortranarray(table[:, :2], np.float32), table[:, 2].astype(">i4")),
        (table[:, :2].tolist(), tuple(table[:, 2])),
        (frame[["a", "b"]].to_numpy(object), frame["y"]),
    ]:
        curve = Regression()
        curve.update(x, y)
        states.add(curve.to_bytes())
    assert len(states) == 1


def test_results_have_the_documented_shapes():
    rng = np.random.default_rng(0)
    x, y = rng.random((500, 2)), rng.random(500)
    surface, model = Regression(), VaryingCoefficient(c=0.5, at=[0.4, 0.6])
    surface.update(x, y)
    model.update(y, x, y)
    assert surface.predict([0.5, 0.5]).shape == (1,)
    assert surface.predict(x[:4], derivative=1).shape == (4, 2)
    assert model.predict(0.5).shape == model.predict(0.5, derivative=1).shape == (1, 3)
    for fitted in (surface, model, Density(), NearestNeighbor()):
        assert len(fitted.predict([])) == len(fitted.snapshot(at=[]).estimate) == 0


def test_only_like_estimators_merge():
    one, other = Density(c=1, at=[0]), Density(c=2, at=[0], kernel="biweight")
    with pytest.raises(ValueError, match="differ in c, kernel"):
        one.merge(other)
    with pytest.raises(ValueError, match="a Regression into a Density"):
        one.merge(Regression())


def test_an_estimator_survives_pickling():
    curve = Regression(c=1, at=[0.5])
    for value in (0, 1, 2):
        curve.update(value, value)
    assert pickle.loads(pickle.dumps(curve)).to_bytes() == curve.to_bytes()
