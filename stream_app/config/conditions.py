"""What a `where` may ask of a field: one of some values, a range of numbers, or periods of time.

A condition is stored as JSON with its model, and must come back as the same condition.
"""

import math
from contextlib import suppress
from datetime import date, datetime, time
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, model_validator

Choice = bool | str | int | float


def _number(value: object) -> int | float:
    """A float, unless that would round an integer."""
    if isinstance(value, int | float):
        with suppress(OverflowError):
            if math.isfinite(value):
                return float(value) if float(value) == value else value
    raise ValueError(f"{value!r} is not a finite number or a date")


def _end(value: object) -> int | float | date | None:
    if isinstance(value, str):
        for read in (int, float, date.fromisoformat, datetime.fromisoformat):
            with suppress(ValueError):
                return _end(read(value))
    return value if value is None or isinstance(value, date) else _number(value)


def _as_json(value: object) -> object:
    if isinstance(value, Interval):
        return {name: _as_json(end) for name, end in value if end is not None}
    if isinstance(value, tuple):
        return list(map(_as_json, value))
    return value.isoformat() if isinstance(value, date) else value


End = Annotated[int | float | date | None, PlainValidator(_end)]


class Interval(BaseModel):
    """A range of numbers or of times. Both ends are included, and a date is its whole day."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    min: End = None
    max: End = None

    @property
    def is_period(self) -> bool:
        return isinstance(self.min, date) or isinstance(self.max, date)

    def ends(self, timezone: str) -> tuple[float, float]:
        """The least and the greatest value inside, with times as epoch seconds."""

        def number(end: float | date, clock: time) -> float:
            if not isinstance(end, date):
                return end
            moment = end if isinstance(end, datetime) else datetime.combine(end, clock)
            return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp()

        return (
            -math.inf if self.min is None else number(self.min, time.min),
            # Where the clocks go back at midnight, the day's last hour comes twice.
            math.inf if self.max is None else number(self.max, time.max.replace(fold=1)),
        )

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.min is None or self.max is None:
            return self
        if isinstance(self.min, date) != isinstance(self.max, date):
            raise ValueError("one end is a date and the other a number; give two of a kind")
        # If only one end names its zone, their order depends on the model's, by up to a day.
        zoned = {bool(getattr(end, "tzinfo", None)) for end in (self.min, self.max)}
        low, high = self.ends("UTC")
        if low > high + 86_400 * (len(zoned) - 1):
            raise ValueError("min is above max, so no row would count")
        return self


def _condition(given: object) -> Interval | tuple[Interval, ...] | tuple[Choice, ...]:
    if isinstance(given, dict | Interval):
        return Interval.model_validate(given)
    values = list(given) if isinstance(given, list | tuple) else [given]
    if not values:
        raise ValueError("the list is empty, so no row would count")
    if not any(isinstance(value, date | dict | Interval) for value in values):
        return tuple(value if isinstance(value, bool | str) else _number(value) for value in values)
    if not all(isinstance(value, date | dict | Interval) for value in values):
        raise ValueError("dates and ranges cannot share a list with other values")
    ranges = ({"min": v, "max": v} if isinstance(v, date) else v for v in values)
    return tuple(map(Interval.model_validate, ranges))


Condition = Annotated[
    Interval | tuple[Interval, ...] | tuple[Choice, ...],
    PlainValidator(_condition),
    PlainSerializer(_as_json),
]


def intervals(condition: Condition) -> list[Interval]:
    """The ranges of which a value must lie in one. There are none if values are listed."""
    parts = condition if isinstance(condition, tuple) else (condition,)
    return [part for part in parts if isinstance(part, Interval)]
