"""From what a user passes to checked arrays. Nothing here changes an estimator or an argument."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from estimators.arrays import Floats
from estimators.columns import ColumnOrder
from estimators.containers import as_floats
from estimators.method import MAX_WEIGHT, Observations
from estimators.numerics.compiling import compiled
from estimators.settings import EstimatorSettings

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


def observations(
    settings: EstimatorSettings, order: ColumnOrder, x: Any, covariates: Any, y: Any, given: Any
) -> tuple[Observations, ColumnOrder]:
    """A batch with its `given` weights, and the order of its columns.

    `covariates` and `y` are ignored where they do not apply.
    """
    name, inputs = "u" if settings.is_varying else "x", settings.inputs or settings.implied_inputs
    if settings.is_density:
        places = table(name, x, inputs)
        y = np.zeros(len(places))
    else:
        y = table("y", y, 1).reshape(-1)
        places = table(name, x, inputs, len(y))
    order, others = order.checked("inputs", name, x, places.shape[1]), np.empty((len(y), 0))
    if settings.is_varying:
        others = table("x", covariates, settings.covariates, len(y))
        order = order.checked("covariates", "x", covariates, others.shape[1])
    return Observations(places, others, y, weights(given, len(y))), order


def plain_observation(settings: EstimatorSettings, x: Any, covariates: Any, y: Any) -> list[float]:
    """The values of one observation of plain numbers. Empty for anything else."""
    row = _plain_row(x, settings.inputs)
    if row and settings.covariates:
        others = _plain_row(covariates, settings.covariates)
        row = others and row + others
    if row and not settings.is_density:
        response = _plain_row(y, 1)
        row = response and row + response
    return row


def from_plain(settings: EstimatorSettings, values: list[float]) -> Observations:
    """The batch of some plain observations, which follow one another in one list."""
    rows = np.zeros((len(values) // settings.values, settings.table_width))
    rows[:, : settings.values] = np.array(values, np.float64).reshape(-1, settings.values)
    rows[:, -1] = 1.0
    return Observations.from_table(rows, settings.inputs)


def _plain_row(value: Any, width: int) -> list[float]:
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


def column(name: str, values: Any, count: int, missing: bool = False) -> Floats:
    """The values as (count,). A single number stands for every row."""
    array = finite(name, values, missing)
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


def wrapped(settings: EstimatorSettings, x: Floats) -> Floats:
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
