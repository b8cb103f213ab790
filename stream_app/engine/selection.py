"""Which rows count for a model, under which key, with which values."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache, reduce
from itertools import repeat
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from estimators.method import MAX_WEIGHT
from stream_app.config import Interval, ModelSettings
from stream_app.config.conditions import Condition, intervals
from stream_app.dates import UNITS
from stream_app.formats.columns import Columns, Fields, Floats, Labels
from stream_app.formats.times import LAST_SECOND, TimeField
from stream_app.formats.values import as_text, key_part
from stream_app.wire.rows import Rows

HOUR = re.compile(r"hour\((.+)\)")
ONE_CURVE = "all"  # the key of a model with `key = []`
# How far an event time may be ahead of the wall clock. A local time that was taken for UTC is
# up to 14 hours ahead, and harms nothing as long as all rows share it.
MAX_HOURS_AHEAD = 15

_OFFSET_STEP = 900  # seconds; time zones change their offset on the quarter hour
_EXACT_INTEGERS = 2**53  # from here on, several integers share one float

Mask = NDArray[np.bool_]


class Skip(NamedTuple):
    reason: Literal["where", "missing", "weight", "future"]
    field: str


class Selection(NamedTuple):
    rows: Rows
    skipped: Counter[Skip]  # each row under the first reason that applies


def fields_of(*models: ModelSettings) -> Fields:
    """What must be read for these models, which share a time zone."""
    return reduce(Fields.__or__, map(_fields_of, models))


def select(model: ModelSettings, columns: Columns, now: float = math.inf) -> Selection:
    """`now` is the wall clock, in epoch seconds.

    It decides about single rows and never about their record, so a replay at a later hour can
    change nothing but the fate of the very rows whose time has come since.
    """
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
        read = _times if _is_formatted_time(model, name) else _numbers
        values[:, place] = column = read(model, columns, name)
        require(np.isfinite(column), Skip("missing", name))
    if model.weight:
        require((values[:, -1] > 0) & (values[:, -1] <= MAX_WEIGHT), Skip("weight", model.weight))

    if model.time:
        times = _times(model, columns, model.time)
    elif columns.timestamps is None:
        times = np.full(columns.size, np.nan)
    else:
        times = _record_times(columns.timestamps)
    if model.time or model.forgets_by_time:
        require(np.isfinite(times), Skip("missing", model.time or "time"))
        require(times <= now + 3600 * MAX_HOURS_AHEAD, Skip("future", model.time or "time"))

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
    numbers |= set(filter(None, [model.weight]))
    numbers = {name for name in numbers if not _is_formatted_time(model, name)}
    texts, times = set(model.key or ()), set(filter(None, [model.time]))
    for name, condition in model.where.items():
        for interval in intervals(condition):
            (times if interval.is_period else numbers).add(name)
        if not intervals(condition) or any(map(_needs_digits, intervals(condition))):
            texts.add(name)
    hours = {name: match[1] for name in numbers | texts if (match := HOUR.fullmatch(name))}
    return Fields(
        tuple(sorted(numbers - hours.keys())),
        tuple(sorted(texts - hours.keys())),
        model.key is None,
        model.timezone,
        tuple(_time_field(model, name) for name in sorted({*times, *hours.values()})),
    )


def _time_field(model: ModelSettings, name: str) -> TimeField:
    return TimeField(name, model.time_format or "", _sentinels(model.missing))


def _is_formatted_time(model: ModelSettings, name: str) -> bool:
    """Whether this input is a timestamp that only `time_format` can turn into a number."""
    if model.time_format is None or model.time_format in UNITS:
        return False
    return (
        name == model.time
        or f"hour({name})" in {*model.x, *model.y, *model.u, *(model.key or ()), *model.where}
        or any(each.is_period for each in intervals(model.where.get(name, ())))
    )


def _times(model: ModelSettings, columns: Columns, name: str) -> Floats:
    """The likes of 9999-12-31 mean "never", which `where` can compare but is no event's time."""
    seconds = columns.times[_time_field(model, name)]
    return np.where(seconds < LAST_SECOND, seconds, np.nan)


@lru_cache
def _sentinels(missing: tuple[float, ...]) -> tuple[float, ...]:
    """Each sentinel, and what is left of it after a float32: widened again, or printed."""
    forms = set(missing)
    with np.errstate(over="ignore"):
        singles = np.array(missing, np.float32)
    for single in singles[np.isfinite(singles) & (singles != 0)]:
        forms |= {float(single), float(str(single)), float(f"{float(single):.9g}")}
    return tuple(sorted(forms))


def _numbers(model: ModelSettings, columns: Columns, name: str) -> Floats:
    if match := HOUR.fullmatch(name):
        return _hour_of_day(_times(model, columns, match[1]), model.timezone)
    column = columns.numbers[name]
    if model.missing:
        return np.where(np.isin(column, _sentinels(model.missing)), np.nan, column)
    return column


def _texts(model: ModelSettings, columns: Columns, name: str) -> Labels:
    if HOUR.fullmatch(name):
        hours = np.nan_to_num(_numbers(model, columns, name), nan=24).astype(np.int64)
        return Labels(hours, [*map(str, range(24)), None])
    return columns.texts[name]


def _matches(model: ModelSettings, columns: Columns, name: str, wanted: Condition) -> Mask:
    if ranges := intervals(wanted):
        return reduce(np.logical_or, (_within(model, columns, name, each) for each in ranges))
    return _texts(model, columns, name).among(map(as_text, [*wanted, *_widened(wanted)]))


def _widened(values: Iterable[object]) -> list[float]:
    """What a float32 column holds for these fractions, where it has the digits to mean them."""
    fractions = [each for each in values if isinstance(each, float) and not each.is_integer()]
    return [float(np.float32(each)) for each in fractions if float(str(np.float32(each))) == each]


def _within(model: ModelSettings, columns: Columns, name: str, interval: Interval) -> Mask:
    if interval.is_period:
        column = columns.times[_time_field(model, name)]
    else:
        column = _numbers(model, columns, name)
    low, high = interval.ends(model.timezone)
    inside = np.isfinite(column) & (float(low) <= column) & (column <= float(high))
    for end in _widened([interval.min, interval.max]):
        inside |= column == end
    if _needs_digits(interval):
        codes, texts = _texts(model, columns, name)
        for row in np.flatnonzero(inside & np.isin(column, [float(low), float(high)])):
            digits = re.sub(r"[^-0-9]", "", texts[codes[row]] or "")  # without thousands marks
            if re.fullmatch("-?[0-9]+", digits) and float(digits) == column[row]:
                inside[row] = low <= int(digits) <= high
            else:
                inside[row] = low <= float(column[row]) <= high
    return inside


def _needs_digits(interval: Interval) -> bool:
    """Whether a value that equals an end as a float may still lie outside."""
    ends = (interval.min, interval.max)
    return any(isinstance(end, int | float) and abs(end) >= _EXACT_INTEGERS for end in ends)


def _composite(parts: list[Labels]) -> Labels:
    """Join key fields with "/", escaped so that different fields never give the same key."""
    joined = _escaped(parts[0])
    for part in map(_escaped, parts[1:]):
        pairs, codes = np.unique(joined.codes * len(part.names) + part.codes, return_inverse=True)
        halves = map(divmod, pairs.tolist(), repeat(len(part.names)))
        joined = Labels(codes, [f"{joined.names[a]}/{part.names[b]}" for a, b in halves])
    return Labels.of(joined.names).take(joined.codes)


def _escaped(part: Labels) -> Labels:
    return Labels(part.codes, [*map(key_part, part.names)])


def _record_times(seconds: Floats) -> Floats:
    """Kafka's timestamps are milliseconds, but a producer may have put a finer unit there."""
    if len(seconds) and seconds.max() < LAST_SECOND:
        return seconds
    for _ in ("microseconds", "nanoseconds"):
        seconds = np.where(seconds >= LAST_SECOND, seconds / 1000, seconds)
    return seconds


def _hour_of_day(seconds: Floats, timezone: str) -> Floats:
    zone = ZoneInfo(timezone)
    steps, step_of = np.unique(np.nan_to_num(seconds) // _OFFSET_STEP, return_inverse=True)
    moments = (datetime.fromtimestamp(step * _OFFSET_STEP, zone) for step in steps.tolist())
    offsets = np.array([moment.utcoffset() for moment in moments], "m8[s]").astype(float)
    return (seconds + offsets[step_of]) % 86400 / 3600
