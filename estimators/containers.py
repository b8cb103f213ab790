"""From any container of numbers to float64, with nothing lost on the way.

Dates become epoch seconds, durations become seconds, and whatever is masked or null becomes NaN.
numpy alone would drop the masks of the rows in a list, and give plain numbers the unit of a
duration beside them. So it is trusted only with values that are all of one kind.
"""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from typing import Any

import numpy as np

from estimators.arrays import Floats

_SECOND = timedelta(seconds=1)
_PLAIN = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}


class _Ragged(ValueError):
    pass


def as_floats(name: str, values: Any) -> Floats:
    """A new, C-contiguous array of the values. `name` is theirs in an error."""
    try:
        return _floats(values)
    except _Ragged as error:
        raise ValueError(f"{name} must be numbers, in rows of equal length: {error}") from error
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"{name} must be real numbers: {error}") from error


def _floats(values: Any) -> Floats:
    if isinstance(values, np.ma.MaskedArray):
        array, known = np.full(values.shape, np.nan), ~np.ma.getmaskarray(values)
        array[known] = _floats(values.data[known])
        return array
    if isinstance(values, Sequence) and not isinstance(values, str | bytes | memoryview):
        return _from_sequence(values)
    if hasattr(values, "get_columns") and values.width:
        # polars would cast the dates and durations in a frame to their ticks.
        return np.column_stack([_floats(column) for column in values.get_columns()])
    return _from_array(np.asarray(values))


def _from_sequence(values: Sequence) -> Floats:
    kinds = set(map(type, values))
    if kinds <= _PLAIN:
        return np.fromiter(values, np.float64, len(values))
    if kinds <= {list, tuple}:
        kinds = set(map(type, chain.from_iterable(values)))
    elif kinds == {np.ndarray}:
        kinds = {row.dtype.type for row in values}
    parts = values if kinds <= _PLAIN else [_part(value) for value in values]
    try:
        return np.array(parts, np.float64)
    except ValueError as error:
        raise _Ragged(error) from error


def _from_array(array: np.ndarray) -> Floats:
    if array.dtype.kind in "Mm":
        elapsed = array - np.datetime64(0, "s") if array.dtype.kind == "M" else array
        array = np.asarray(elapsed / np.timedelta64(1, "s"))
    elif array.dtype.kind == "O":
        array = np.reshape([_number(value) for value in array.flat], array.shape)
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"it holds {array.dtype.name}")
    return np.array(array, np.float64, order="C")


def _part(value: Any) -> float | Floats:
    """One item of a sequence, which may be a row."""
    return _floats(value) if hasattr(value, "__len__") else _number(value)


def _number(value: Any) -> float:
    """One value. A date that names no zone is in UTC, as numpy reads it."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # The last two are pandas'.
        return math.nan
    if isinstance(value, np.generic | np.ndarray) and not isinstance(value, str):
        return float(_floats(value))
    if isinstance(value, timedelta):
        return value / _SECOND
    if isinstance(value, date):
        if not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day)
        return float((value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp())
    return float(value)
