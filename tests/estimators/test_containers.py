"""Masks, units and the order of columns survive whatever holds the values."""

from collections import deque
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from estimators import Density, Regression, VaryingCoefficient, from_bytes
from estimators.containers import as_floats
from tests.estimators.cases import every_case

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
MASKED = np.ma.masked_equal([[1, -999], [3, 4]], -999)
TICKS = np.array([1500, 120_000], "m8[ms]")
DURATIONS = [timedelta(milliseconds=1500), timedelta(minutes=2)]
MOMENTS = [datetime(1970, 1, 1, 0, 0, 1, 500_000), datetime(1970, 1, 1, 0, 2)]
SECONDS = [1.5, 120]
ROWS = [[1.5, 7], [120, 8]]

CONTAINERS = {
    "masked rows": (list(MASKED), [[1, NAN], [3, 4]]),
    "a deque of masked rows": (deque(MASKED), [[1, NAN], [3, 4]]),
    "masked and plain rows": ((MASKED[0], [3, 4]), [[1, NAN], [3, 4]]),
    "masked items": ([list(row) for row in MASKED], [[1, NAN], [3, 4]]),
    "masked objects": (np.ma.array([1, "none"], object, mask=[0, 1]), [1, NAN]),
    "masked durations": (np.ma.array(TICKS, mask=[0, 1]), [1.5, NAN]),
    "timedeltas": (DURATIONS, SECONDS),
    "one timedelta": (DURATIONS[0], 1.5),
    "mixed durations": ([TICKS[0], np.timedelta64(2, "m"), 3], [*SECONDS, 3]),
    "mixed dates": ([np.datetime64(1500, "ms"), np.datetime64("1970-01-02")], [1.5, 86_400]),
    "dates past the range of ns": (
        [np.datetime64(10**9, "ns"), np.datetime64(10**6, "D")],
        [1, 864e8],
    ),
    "durations beside numbers": (list(zip(TICKS, [7, 8], strict=True)), ROWS),
    "rows of two types": ([TICKS, np.array([7, 8])], [SECONDS, [7, 8]]),
    "objects": (np.array([TICKS[0], DURATIONS[1], Decimal(3), None], object), [*SECONDS, 3, NAN]),
    "not a time": ([pd.NaT, np.datetime64("NaT", "s"), pd.NA], [NAN] * 3),
    "pandas durations": (pd.Series(DURATIONS), SECONDS),
    "pandas nanoseconds": ([pd.Timedelta(1500, "ns")], [1.5e-6]),
    "pandas zones": (pd.Series(MOMENTS).dt.tz_localize(UTC).dt.tz_convert("Asia/Tokyo"), SECONDS),
    "pandas booleans": (pd.Series([True, None], dtype="boolean"), [1, NAN]),
    "pandas categories": (pd.Series(DURATIONS, dtype="category"), SECONDS),
    "pandas frame": (pd.DataFrame({"a": TICKS, "b": [7, 8]}), ROWS),
    "pandas nulls": (
        pd.DataFrame({"a": MOMENTS, "b": pd.array([7, None], "Int64")}),
        [[1.5, 7], [120, NAN]],
    ),
    "polars durations": (pl.Series([*DURATIONS, None]), [*SECONDS, NAN]),
    "polars zones": (pl.Series(MOMENTS).dt.convert_time_zone("Asia/Tokyo"), SECONDS),
    "polars frame": (pl.DataFrame({"a": DURATIONS, "b": [7.0, 8.0]}), ROWS),
    "polars nulls": (pl.DataFrame({"a": MOMENTS, "b": [7, None]}), [[1.5, 7], [120, NAN]]),
}


@pytest.mark.parametrize(("values", "expected"), CONTAINERS.values(), ids=CONTAINERS)
def test_values_are_read_as_they_were_meant(values, expected):
    np.testing.assert_allclose(as_floats("x", values), expected, rtol=1e-12)


def test_a_masked_row_is_refused_and_durations_are_seconds():
    with pytest.raises(ValueError, match="x is nan in row 0"):
        Density().update(list(MASKED))
    density = Density()
    density.update([timedelta(milliseconds=ms) for ms in (100, 200, 300)])
    assert density.quantile([0.5])[0] == 0.2


@pytest.mark.parametrize("values", [[np.timedelta64(1, "M")], ["1.5"], [[1, "2"]], {1, 2}, "12"])
def test_what_has_no_value_in_seconds_or_is_text_is_refused(values):
    with pytest.raises(ValueError, match=r"^x must be real numbers"):
        Density().update(values)


@every_case
def test_nan_in_predict_gives_nan_and_changes_no_other_point(case):
    fitted, points = case.fed(300), np.array(case.points(), float)
    expected = fitted.predict(points)
    points.reshape(len(points), -1)[1, -1] = expected[1] = NAN
    np.testing.assert_allclose(fitted.predict(points), expected)
    assert np.isnan(fitted.predict(points[1:2])).all()


def test_nan_gives_nan_for_slopes_and_the_cdf_but_infinity_is_refused():
    density, curve = Density(bounds=(0, 9)), Regression()
    density.update([1, 2, 3])
    curve.update(np.arange(50), 2 * np.arange(50))
    np.testing.assert_allclose(density.cdf([None, 9]), [NAN, 1])
    np.testing.assert_allclose(density.predict(np.ma.masked_equal([1, 10], 1)), [NAN, 0])
    np.testing.assert_allclose(curve.predict([20, NAN], derivative=1), [2, NAN], rtol=1e-3)
    with pytest.raises(ValueError, match="points is inf in row 1"):
        curve.predict([NAN, np.inf])


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    columns = np.random.default_rng(0).random((3, 100))
    return request.param(dict(zip(["wind", "air", "power"], columns, strict=True)))


def test_swapped_columns_are_refused_everywhere(frame):
    right, swapped, y = frame[["wind", "air"]], frame[["air", "wind"]], frame["power"]
    curve, other = Regression(), Regression()
    curve.update(right, y)
    other.update(swapped, y)
    before = curve.to_bytes()
    for fitted in (curve, from_bytes(before)):
        message = r"has the columns \['air', 'wind'\], but .* first given as \['wind', 'air'\]"
        with pytest.raises(ValueError, match=f"^x {message}"):
            fitted.update(swapped, y)
        with pytest.raises(ValueError, match=f"^points {message}"):
            fitted.predict(swapped)
        with pytest.raises(ValueError, match=f"^at {message}"):
            fitted.snapshot(at=swapped)
        with pytest.raises(ValueError, match="different orders"):
            fitted.merge(other)
        assert fitted.to_bytes() == before


def test_the_order_comes_from_at_from_a_merge_and_for_covariates_too(frame):
    right, swapped, y = frame[["wind", "air"]], frame[["air", "wind"]], frame["power"]
    shard, merged, model = Density(), Density(), VaryingCoefficient()
    shard.update(right)
    merged.merge(shard)
    model.update(y, right, y)
    for density in (merged, Density(at=right)):
        with pytest.raises(ValueError, match="first given as"):
            density.update(swapped)
    with pytest.raises(ValueError, match="first given as"):
        model.update(y, swapped, y)


def test_a_row_of_a_frame_has_an_order_too():
    frame, density = pd.DataFrame({"wind": [1, 2], "air": [3, 4]}), Density()
    density.update(frame)
    density.update(frame.iloc[0])
    with pytest.raises(ValueError, match="first given as"):
        density.update(frame[["air", "wind"]].iloc[0])


def test_a_frame_is_the_same_data_as_an_array_and_other_names_are_read_by_position(frame):
    named, plain, x = Regression(), Regression(), frame[["wind", "air"]]
    named.update(x, frame["power"])
    plain.update(x.to_numpy(), frame["power"].to_numpy())
    for points in (x, x.to_numpy(), frame[["air", "power"]]):
        np.testing.assert_array_equal(named.predict(points), plain.predict(points))
