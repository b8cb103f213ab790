"""Quantiles in a snapshot, and the settings with which a stored state may be read anew."""

import base64
import json

import numpy as np
import pytest

import estimators
from stream_app.config import model_settings
from stream_app.engine import Curve, Model, check_models
from stream_app.errors import UserError
from stream_app.wire import stored
from stream_app.wire.snapshot import decode_snapshot, encode_snapshot
from tests.programs import REPOSITORY

FAN = {"name": "m", "estimator": "quantile-regression", "x": "x", "y": "y"}
DENSITY = {"name": "m", "estimator": "density", "x": "x"}
RELEASED = json.loads((REPOSITORY / "tests/messages/fixtures/version-1.json").read_text())


def learned(definition, rows=2000):
    curve = Curve.new(*check_models([model_settings(**definition)]), "k")
    table = np.random.default_rng(0).random((rows, curve.model.width))
    table[:, -1] += table[:, 0]
    curve.model.update(curve.estimator, table)
    return curve


def sent(curve, **asked):
    return decode_snapshot(encode_snapshot(curve.snapshot(**asked)))


def reopened(curve, definition):
    summary = stored.Summary("m", "k", 0, curve.model.fingerprint)
    model = Model(model_settings(**definition), first=curve.model.settings)
    return Curve.restore(model, stored.State(summary, curve.estimator.to_bytes()))


def test_quantile_curves_are_the_librarys_with_fewer_digits_and_never_cross():
    curve = learned(FAN | {"drift": True})
    found, exact = sent(curve), curve.estimator.snapshot()
    for name in ("quantile_curves", "quantile_lower", "quantile_upper"):
        assert list(getattr(found, name)) == ["0.05", "0.5", "0.95"]
        ours, theirs = (np.array([*getattr(s, name).values()], float) for s in (found, exact))
        known = np.isfinite(theirs)
        np.testing.assert_allclose(ours[known], theirs[known], rtol=0, atol=1e-7)
        assert (ours[known] == ours[known].round(8)).all()
    assert found.quantile_curves["0.5"] == found.estimate
    assert (np.diff([*found.quantile_curves.values()], axis=0) >= 0).all()


def test_a_level_keeps_its_digits_and_an_open_end_or_no_data_is_null():
    found = sent(learned(FAN), at=[0.5, 1e9], quantiles=[0.9999999, 0.99999991])
    assert list(found.quantile_curves) == ["0.9999999", "0.99999991"]
    assert found.quantile_curves["0.9999999"] == [pytest.approx(1.5, abs=0.5), None]
    assert found.quantile_lower["0.9999999"][0] is not None
    assert found.quantile_upper["0.9999999"] == [None, None]


def test_a_density_publishes_any_levels_and_one_in_a_thousand_by_default():
    assert sent(learned(DENSITY)).quantiles["0.999"] == pytest.approx(1.998, abs=0.02)
    found = sent(learned(DENSITY | {"quantiles": [0.9999999, 0.3]}))
    assert list(found.quantiles) == ["0.3", "0.9999999"] and found.quantile_curves is None


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (FAN | {"quantiles": [5, 95]}, "levels between 0 and 1"),
        (FAN | {"x": [*"abc"]}, "one or two inputs"),
        (FAN | {"estimator": "regression", "quantiles": 0.5}, "a regression has no quantiles"),
        (DENSITY | {"x": [*"ab"], "quantiles": 0.5}, "a density of one input, not of 2"),
    ],
)
def test_a_mistaken_model_is_told_why(definition, message):
    with pytest.raises(UserError, match=message):
        check_models([model_settings(**definition)])


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (FAN, FAN | {"at": [0.2, 0.4], "quantiles": [0.99]}),
        (FAN | {"at": [0.2], "quantiles": [0.99]}, FAN),
        (DENSITY | {"at": [0.2], "drift": 256}, DENSITY | {"at": [0.4, 0.5], "drift": 256}),
        (DENSITY | {"c": 0.3, "at": [0.5]}, DENSITY | {"c": 0.3, "at": [0.5], "quantiles": 0.4}),
    ],
)
def test_a_state_read_with_new_settings_is_the_one_that_always_had_them(first, later):
    changed, expected = reopened(learned(first), later), learned(later)
    assert changed.estimator.to_bytes() == expected.estimator.to_bytes()
    assert sent(changed) == sent(expected)


@pytest.mark.parametrize("entry", RELEASED["states"], ids=range(len(RELEASED["states"])))
def test_the_last_releases_states_take_new_points_exactly_where_the_library_can(entry):
    first = model_settings(**entry["definition"])
    points = [[0.4] * len(first.arguments[0]), [0.6] * len(first.arguments[0])]
    model = Model(model_settings(**entry["definition"] | {"at": points}), first=first)
    state = stored.load(stored.State, base64.b64decode(entry["state"]))
    if "at" in first.changeable:
        found, before = Curve.restore(model, state), Curve.restore(Model(first), state)
        np.testing.assert_allclose(sent(found).estimate, sent(before, at=points).estimate, 1e-5)
        assert found.estimator.n == entry["n"]
    else:
        with pytest.raises(ValueError, match="at cannot change"):
            Curve.restore(model, state)


def test_a_state_is_not_read_as_another_kind():
    with pytest.raises(ValueError, match="read_as is a regression"):
        estimators.from_bytes(estimators.Density().to_bytes(), read_as=estimators.Regression())
