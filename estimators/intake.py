"""From what a user passes to checked arrays. Nothing here changes an estimator or an argument."""

import math
import sys
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from estimators.arrays import Floats
from estimators.compiling import compiled
from estimators.method import MAX_WEIGHT
from estimators.settings import Settings

NUMBER = (float, int)
LARGEST_FLOAT = sys.float_info.max

_ONES = np.ones(2**16)
"""The default weights of most batches. No method writes to its rows."""


@compiled
def all_finite(values: Floats) -> bool:
    """Whether a flat array holds no NaN and no infinity."""
    count = 0
    for index in range(len(values)):
        count += abs(values[index]) < math.inf
    return count == len(values)


def plain_row(value: Any, width: int) -> list[float]:
    """`width` finite Python numbers as a list. Empty for anything else, which needs checking."""
    row = list(value) if type(value) in (list, tuple) and len(value) == width else [value]
    for number in row:
        if not (isinstance(number, NUMBER) and abs(number) <= LARGEST_FLOAT):
            return []
    return row if len(row) == width else []


def finite(name: str, values: Any) -> Floats:
    """The values as a writable, C-contiguous float64 array of the same shape."""
    array = values if type(values) is np.ndarray else _as_array(name, values)
    if array.dtype != np.float64 or not array.flags.carray:
        array = _as_floats(name, array)
    if not all_finite(array.reshape(-1)):
        place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]
        raise ValueError(
            f"{name} is {np.atleast_1d(array)[tuple(place)]} in row {place[0]}; values must be "
            "finite, so drop the rows with missing ones"
        )
    return array


def _as_array(name: str, values: Any) -> np.ndarray:
    try:
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(np.float64), np.nan)
        return np.asarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, in rows of equal length: {error}") from error


def _as_floats(name: str, array: np.ndarray) -> Floats:
    """Convert numbers, and read dates as epoch seconds."""
    try:
        if array.dtype.kind in "Mm":
            elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
            array = np.asarray(elapsed / np.timedelta64(1, "s"))
        elif array.dtype.kind not in "biufO":
            raise TypeError(f"it holds {array.dtype.name}")
        elif array.dtype.kind == "O":
            array = np.reshape([_seconds(value) for value in array.flat], array.shape)
        return np.array(array, np.float64, order="C")
    except (TypeError, ValueError, OverflowError, AttributeError) as error:
        raise ValueError(f"{name} must be real numbers: {error}") from error


def _seconds(value: Any) -> Any:
    """A date as epoch seconds, in UTC if it names no zone, as numpy reads it. Else unchanged."""
    if not isinstance(value, date):
        return value
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def table(name: str, values: Any, width: int, count: int | None = None) -> Floats:
    """The values as (n, columns). `width` is the number of columns, or 0 while that is open.

    A flat list is one column, unless it can only be one row: `width` is above 1 or `count` is 1.
    """
    array = finite(name, values)
    if array.ndim > 2:
        raise ValueError(f"{name} has shape {array.shape}; give (n,) or (n, columns)")
    if array.ndim < 2:
        if not array.size:
            return array.reshape(0, width or 1)
        one_row = array.size == width if width else count == 1
        array = array.reshape(1, -1) if one_row else array.reshape(-1, 1)
    if width and array.shape[1] != width:
        raise ValueError(
            f"{name} has shape {np.shape(values)}, but this estimator takes {width} "
            f"column{'s' * (width > 1)}; give (n, {width})"
        )
    if count is not None and len(array) != count:
        raise ValueError(f"{name} has {len(array)} rows, but y has {count}; give the same number")
    return array


def column(name: str, values: Any, count: int) -> Floats:
    """The values as (count,). A single number stands for every row."""
    array = finite(name, values)
    if array.ndim == 0:
        return np.full(count, array)
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(f"{name} has shape {array.shape}; give one value for each of {count} rows")
    return array.reshape(count)


def weights(values: Any, count: int) -> Floats:
    """Observation weights, which default to 1."""
    if values is None:
        return _ONES[:count] if count <= len(_ONES) else np.ones(count)
    array = column("weights", values, count)
    for row in np.flatnonzero((array < 0) | (array > MAX_WEIGHT))[:1]:
        raise ValueError(f"weights is {array[row]} in row {row}; give 0 to {MAX_WEIGHT:g}")
    return array


def wrapped(settings: Settings, x: Floats) -> Floats:
    """The (n, inputs) values with each circular input brought into its one period."""
    if not settings.confined:
        return x
    x = x.copy()
    for index in np.flatnonzero(settings.period):
        low, high, values = settings.lower[index], settings.upper[index], x[:, index]
        turned = low + np.mod(values - low, settings.period[index])
        turned[~(turned < high)] = low
        x[:, index] = np.where((values >= low) & (values < high), values, turned)
    return x


def inside(settings: Settings, x: Floats) -> np.ndarray:
    """Which of the (n, inputs) values are within the bounds."""
    return np.all((x >= settings.lower) & (x <= settings.upper), axis=1)
