"""From what a user passes to checked arrays. Nothing here changes an estimator or an argument."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from estimators.arrays import Floats
from estimators.containers import as_floats
from estimators.method import MAX_WEIGHT
from estimators.numerics.compiling import compiled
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


def finite(name: str, values: Any, missing: bool = False) -> Floats:
    """The values as a writable, C-contiguous float64 array of the same shape.

    NaN, which stands for anything missing or masked, is refused unless `missing` allows it.
    """
    ready = type(values) is np.ndarray and values.dtype == np.float64 and values.flags.carray
    array = values if ready else as_floats(name, values)
    if not all_finite(array.reshape(-1)):
        flat = np.atleast_1d(array)
        for place in np.argwhere(np.isinf(flat) if missing else ~np.isfinite(flat))[:1]:
            raise ValueError(
                f"{name} is {flat[tuple(place)]} in row {place[0]}; values must be finite, so drop "
                "the rows with missing ones"
            )
    return array


def where_known(function: Callable[[Floats], Floats], points: Floats) -> Floats:
    """A function of the (m, inputs) points that hold no NaN, and NaN for the others."""
    if all_finite(points.reshape(-1)):
        return function(points)
    known = ~np.isnan(points).any(axis=1)
    found = function(points[known])
    values = np.full((len(points), *found.shape[1:]), np.nan)
    values[known] = found
    return values


def table(
    name: str, values: Any, width: int, count: int | None = None, missing: bool = False
) -> Floats:
    """The values as (n, columns). `width` is the number of columns, or 0 while that is open.

    A flat list is one column, unless it can only be one row: `width` is above 1 or `count` is 1.
    """
    array = finite(name, values, missing)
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
