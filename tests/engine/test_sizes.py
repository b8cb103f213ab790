import subprocess
import sys

import msgspec
import numpy as np
import pytest
import tomli_w

from stream_app.config import load_settings, model_settings
from stream_app.engine import Curve, Model
from stream_app.engine.sizes import (
    check_snapshot_sizes,
    largest_records,
    largest_snapshot,
    largest_state,
)
from stream_app.errors import UserError
from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.service import run_worker
from stream_app.wire.snapshot import encode_snapshot

VARYING = {"estimator": "varying-coefficient", "u": "u", "x": [*"abcd"], "y": "y"}
FAN = {"estimator": "quantile-regression", "x": "x", "y": "y"}
PERCENTILES = np.linspace(0.001, 0.999, 101).tolist()


def at_points(count, **model):
    return model_settings(name="m", at=np.linspace(0, 1, count).tolist(), **model)


def longest(value):
    if isinstance(value, dict):
        return {level: longest(curve) for level, curve in value.items()}
    return [*map(longest, value)] if isinstance(value, list) else -1.2345678901234567e-100


@pytest.mark.parametrize(
    "model",
    [
        {"estimator": "density", "x": "x"},
        {"estimator": "regression", "x": "x", "y": "y", "drift": True},
        FAN | {"quantiles": [0.1, 0.9]},
        VARYING,
    ],
)
def test_the_bound_is_a_real_snapshot_with_the_longest_numbers(model):
    settings = at_points(5000, **model)
    curve = Curve.new(Model(settings), "k")
    curve.model.update(curve.estimator, np.random.default_rng(0).random((50, curve.model.width)))
    snapshot = msgspec.to_builtins(curve.snapshot())
    for name in snapshot.keys() & {"quantile_curves", "quantile_lower", "quantile_upper"}:
        snapshot[name] = longest(snapshot[name])
    for part in (snapshot, snapshot.get("drift", {})):
        for name in part.keys() & {"estimate", "lower", "upper", "residual_sd", "recent"}:
            part[name] = longest(part[name])
    assert 60_000 < largest_snapshot(settings) - len(encode_snapshot(snapshot)) < 70_000


@pytest.mark.parametrize(
    "model",
    [
        {"estimator": "density", "x": "x"},
        {"estimator": "density", "x": "x", "c": 0.3, "bounds": [-9, 9], "drift": True},
        {"estimator": "regression", "x": "x", "y": "y", "c": 0.3, "at": [*range(2000)]},
        {"estimator": "regression", "x": ["a", "b"], "y": "y", "budget": 100_000, "drift": 1000},
        FAN,
        VARYING,
    ],
)
def test_a_growing_state_comes_near_its_bound_and_never_passes_it(model):
    model = Model(model_settings(name="m", **model))
    estimator, sizes = model.new_estimator(), []
    for rows in np.random.default_rng(0).random((200, 250, model.width)):
        model.update(estimator, rows)
        sizes.append(len(estimator.to_bytes()))
    assert max(sizes) <= largest_state(model) < 2 * max(sizes)


def test_a_worker_refuses_at_once_and_the_points_that_it_advises_pass():
    settings = load_settings().model_copy(update={"model": [at_points(30_000, **VARYING)]})
    with pytest.raises(UserError, match=r'"m": with 30,000 points .* about 19,500 points'):
        run_worker(settings)
    check_snapshot_sizes([at_points(19_500, **VARYING)])


def test_many_levels_leave_room_for_fewer_points():
    with pytest.raises(UserError, match=r'and 101 "quantiles".* about 1,000 points.*fewer levels'):
        check_snapshot_sizes([at_points(2000, **FAN, quantiles=PERCENTILES)])
    check_snapshot_sizes([at_points(1000, **FAN, quantiles=PERCENTILES), at_points(2000, **FAN)])


def test_the_most_levels_fit_on_the_librarys_own_grid_and_the_topic_must_take_them():
    model = model_settings(name="m", **FAN | {"x": ["a", "b"]}, quantiles=PERCENTILES, drift=True)
    assert 1024 * 101 * 3 * 25 < largest_snapshot(model) < MAX_MESSAGE_BYTES
    settings = load_settings().model_copy(update={"model": [model]})
    assert largest_records(settings)["estimates"][0] == largest_snapshot(model) // 2


def test_check_refuses_too(tmp_path):
    config = tmp_path / "livecurve.toml"
    config.write_text(tomli_w.dumps({"model": [at_points(30_000, **VARYING).definition]}))
    command = [sys.executable, "-m", "stream_app", "check", "--offline", "--config", config]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "with 30,000 points" in done.stderr
