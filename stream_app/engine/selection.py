"""Which rows count for a model, under which key, with which values."""

import re
from collections import Counter
from datetime import datetime
from functools import reduce
from itertools import repeat
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from estimators.method import MAX_WEIGHT
from stream_app.config import Interval, ModelSettings
from stream_app.messages.columns import Columns, Fields, Floats, Labels
from stream_app.messages.rows import Rows
from stream_app.messages.values import as_text

HOUR = re.compile(r"hour\((.+)\)")
ONE_CURVE = "all"  # the key of a model with `key = []`

# An epoch time past this (the year 5138 in seconds) is in milli-, micro- or nanoseconds.
_LAST_SECOND = 1e11
_FIRST_SECOND = -6e10  # the year 68, well inside what datetime can hold
_OFFSET_STEP = 900  # seconds; time zones change their offset on the quarter hour

Mask = NDArray[np.bool_]


class Skip(NamedTuple):
    reason: Literal["where", "missing", "weight"]
    field: str


class Selection(NamedTuple):
    rows: Rows
    skipped: Counter[Skip]  # each row under the first reason that applies


def fields_of(*models: ModelSettings) -> Fields:
    """What must be read for these models, which share a time zone."""
    return reduce(Fields.__or__, map(_fields_of, models))


def select(model: ModelSettings, columns: Columns) -> Selection:
    kept = np.ones(columns.size, bool)
    skipped: Counter[Skip] = Counter()

    def require(holds: Mask, skip: Skip) -> None:
        if not holds.all() and (lost := int(np.count_nonzero(kept & ~holds))):
            skipped[skip] += lost
            kept[~holds] = False

    for name, condition in model.where.items():
        require(_matches(model, columns, name, condition), Skip("where", name))

    names = [name for argument in model.arguments for name in argument]
    names += filter(None, [model.weight])
    values = np.empty((columns.size, len(names)))
    for place, name in enumerate(names):
        values[:, place] = column = _numbers(model, columns, name)
        require(np.isfinite(column), Skip("missing", name))
    if model.weight:
        require((values[:, -1] > 0) & (values[:, -1] <= MAX_WEIGHT), Skip("weight", model.weight))

    if model.time:
        times = _seconds(_numbers(model, columns, model.time))
    elif columns.timestamps is None:
        times = np.full(columns.size, np.nan)
    else:
        times = _seconds(columns.timestamps)
    if model.time or model.forgets_by_time:
        require(np.isfinite(times), Skip("missing", model.time or "time"))

    parts = [_texts(model, columns, name) for name in model.key or ()]
    for name, part in zip(model.key or (), parts, strict=True):
        require(~part.among([None]), Skip("missing", name))
    if parts:
        keys = parts[0] if len(parts) == 1 else _composite(parts)
    elif model.key is None and columns.record_keys:
        keys = columns.record_keys
    else:
        keys = Labels(np.zeros(columns.size, np.int64), [ONE_CURVE])

    positions = np.arange(columns.size) if columns.positions is None else columns.positions
    arrays: list[np.ndarray] = [keys.codes, positions, times, values]
    if skipped:
        arrays = [array.compress(kept, axis=0) for array in arrays]
    return Selection(Rows.of([name or "" for name in keys.names], *arrays), skipped)


def _fields_of(model: ModelSettings) -> Fields:
    numbers = {name for argument in model.arguments for name in argument}
    numbers |= set(filter(None, [model.weight, model.time]))
    numbers |= {name for name, wanted in model.where.items() if isinstance(wanted, Interval)}
    texts = {name for name, wanted in model.where.items() if not isinstance(wanted, Interval)}
    texts |= set(model.key or ())
    numbers |= set(filter(HOUR.fullmatch, texts))
    return Fields(
        tuple(sorted({match[1] if (match := HOUR.fullmatch(n)) else n for n in numbers})),
        tuple(sorted(name for name in texts if not HOUR.fullmatch(name))),
        model.key is None,
        model.timezone,
    )


def _numbers(model: ModelSettings, columns: Columns, name: str) -> Floats:
    if match := HOUR.fullmatch(name):
        return _hour_of_day(_seconds(_numbers(model, columns, match[1])), model.timezone)
    column = columns.numbers[name]
    return np.where(np.isin(column, model.missing), np.nan, column) if model.missing else column


def _texts(model: ModelSettings, columns: Columns, name: str) -> Labels:
    if HOUR.fullmatch(name):
        hours = np.nan_to_num(_numbers(model, columns, name), nan=24).astype(np.int64)
        return Labels(hours, [*map(str, range(24)), None])
    return columns.texts[name]


def _matches(
    model: ModelSettings, columns: Columns, name: str, wanted: Interval | tuple[object, ...]
) -> Mask:
    if not isinstance(wanted, Interval):
        return _texts(model, columns, name).among(map(as_text, wanted))
    column = _numbers(model, columns, name)
    low = -np.inf if wanted.min is None else wanted.min
    high = np.inf if wanted.max is None else wanted.max
    return np.isfinite(column) & (low <= column) & (column <= high)


def _composite(parts: list[Labels]) -> Labels:
    """Join key fields with "/", escaped so that different fields never give the same key."""
    joined = _escaped(parts[0])
    for part in map(_escaped, parts[1:]):
        pairs, codes = np.unique(joined.codes * len(part.names) + part.codes, return_inverse=True)
        halves = map(divmod, pairs.tolist(), repeat(len(part.names)))
        joined = Labels(codes, [f"{joined.names[a]}/{part.names[b]}" for a, b in halves])
    return Labels.of(joined.names).take(joined.codes)


def _escaped(part: Labels) -> Labels:
    names = ((name or "").replace("\\", "\\\\").replace("/", "\\/") for name in part.names)
    return Labels(part.codes, [*names])


def _seconds(times: Floats) -> Floats:
    if not len(times) or _FIRST_SECOND < times.min() <= times.max() < _LAST_SECOND:
        return times
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        times = np.where(times >= _LAST_SECOND, times / 1000, times)
    return np.where((times > _FIRST_SECOND) & (times < _LAST_SECOND), times, np.nan)


def _hour_of_day(seconds: Floats, timezone: str) -> Floats:
    zone = ZoneInfo(timezone)
    steps, step_of = np.unique(np.nan_to_num(seconds) // _OFFSET_STEP, return_inverse=True)
    moments = (datetime.fromtimestamp(step * _OFFSET_STEP, zone) for step in steps.tolist())
    offsets = np.array([moment.utcoffset() for moment in moments], "m8[s]").astype(float)
    return (seconds + offsets[step_of]) % 86400 / 3600
