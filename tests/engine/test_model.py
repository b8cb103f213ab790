"""A model's settings: what they ask of the library, and that stored ones keep their meaning."""

import json
from datetime import date

import msgspec
import numpy as np
import pytest

import estimators
from stream_app.config import load_settings, model_settings
from stream_app.engine import Curve, Model, Plan, check_models
from stream_app.engine.router import Router, Unrouted
from stream_app.errors import UserError
from stream_app.formats.columns import Fields
from stream_app.formats.records import Records
from stream_app.wire.parcel import decode_routed
from stream_app.wire.rows import SortedRows
from stream_app.wire.stored import State, Summary

INF = float("inf")


def settings_of(**settings):
    return model_settings(**{"name": "m", "estimator": "density", "x": "x"} | settings)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({}, {"period": [24, None]}),
        ({"period": 360}, {"period": [24, 360]}),
        ({"period": [0, 360]}, {"period": [24, 360]}),
        ({"period": [12, 360]}, {"period": [12, 360]}),
        ({"bounds": [0, 10]}, {"period": [24, None], "bounds": [None, (0, 10)]}),
        ({"bounds": [[], [0, 10]]}, {"period": [24, None], "bounds": [None, (0, 10)]}),
        ({"bounds": [[0, 24], [0, 10]]}, {"period": [24, None], "bounds": [None, (0, 10)]}),
        ({"bounds": [[-INF, INF], [0, INF]]}, {"period": [24, None], "bounds": [None, (0, INF)]}),
        ({"bounds": [[6, 18], [0, 10]]}, {"bounds": [(6, 18), (0, 10)]}),
    ],
)
def test_an_hour_stays_circular_beside_an_input_with_bounds_or_a_period(given, meant):
    [model] = check_models([settings_of(x=["hour(t)", "x"], **given)])
    assert model.new_estimator().to_bytes() == estimators.Density(**meant).to_bytes()


def test_a_stored_curve_whose_hour_was_not_circular_goes_on_as_it_was():
    bounds = [[0, 24], [0, 10]]
    model, flat = (
        Model(settings_of(x=["hour(t)", "x"], bounds=bounds)),
        estimators.Density(bounds=bounds),
    )
    rows = np.random.default_rng(0).random((50, 3)) * 10
    flat.update(rows[:, :2])
    summary = Summary("m", "key", 0, model.fingerprint)
    curve = Curve.restore(model, State(summary, flat.to_bytes()))
    model.update(curve.estimator, rows[:, :2])
    flat.update(rows[:, :2])
    assert curve.estimator.to_bytes() == flat.to_bytes()


def test_a_model_of_version_0_1_keeps_its_definition_and_its_fingerprint():
    where = {"a": 7, "b": ["on", True, 2.5], "c": {"min": 1}, "d": {"max": "5"}, "e": "2024-03-05"}
    settings = settings_of(time="t", missing=-999.9, where=where | {"f": 2**60})
    assert settings.fingerprint == "03927f75ba6f8bd5"


def test_fields_stored_by_version_0_1_give_each_model_its_times():
    stored = msgspec.json.decode(
        '{"numbers":["t","x"],"texts":[],"record_key":true,"timezone":"UTC"}', type=Fields
    )
    models = [Model(settings_of(time="t"), 1), Model(settings_of(name="plain"), 2)]
    router = Router(Plan(dict.fromkeys(models, stored)), 1)
    values = [json.dumps({"x": 1, "t": t}).encode() for t in (1.7e12, [2024, 3, 5])]
    routed = router.route(
        [Unrouted(Records.of([(b"k", value) for value in values]), 0, "e", {1: 0, 2: 0})]
    )
    assert routed.kept == {"m": 1, "plain": 1} and list(routed.dead_letters) == [(0, 1)]
    [rows] = SortedRows([decode_routed(routed.parcels[1, 0][0]).rows])
    assert rows.with_times().tolist() == [[1, 1.7e9]]


def test_a_time_format_above_the_models_is_for_all(tmp_path):
    (path := tmp_path / "models.toml").write_text('time_format = "%Y%m%d"')
    assert {model.time_format for model in load_settings(path).model} == {"%Y%m%d"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_format": "ms"}, "time_format = 'ms'.*milliseconds"),
        ({"time_format": "%H:%M"}, "with a year"),
        ({"time_format": "%Y%Y"}, "not a strftime pattern"),
        ({"where": {"t": {"min": date(2024, 3, 5), "max": 7}}}, "where.t.*two of a kind"),
        ({"where": {"t": {"min": "2024-03-05", "max": "2024-03-04"}}}, "min is above max"),
        ({"where": {"t": {"min": "yesterday"}}}, "where.t.min.*'yesterday'"),
        ({"where": {"t": {"mix": 1}}}, "where.t.mix"),
        ({"where": {"t": [date(2024, 3, 5), "on"]}}, "cannot share a list"),
        ({"where": {"t": []}}, "empty"),
        ({"where": {"t": INF}}, "finite"),
        ({"where": {"hour(t)": date(2024, 3, 5)}}, "give hours"),
        ({"x": ["hour(t)", "x"], "bounds": [3, 1]}, "bounds is"),
        ({"x": ["hour(t)", "x"], "period": [1, 2, 3]}, "3"),
    ],
)
def test_a_mistaken_setting_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        check_models([settings_of(**settings)])
