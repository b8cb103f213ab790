"""How a field that holds a timestamp is read: as its author meant it, or not at all.

A number does not say its unit. Without a `time_format`, it is taken for an epoch time only where
no other reading competes: digits that spell a date, or that would put milliseconds in another
century, are refused with the setting that reads them.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_app import dates
from stream_app.dates import ARRAY, SPREADSHEET, UNITS
from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.values import as_number, epoch_seconds, read_date, read_digits, show

Floats = NDArray[np.float64]

_YEARS = (1900, 2100)  # in which digits are suspected of spelling a date
_YEAR_1900, _YEAR_1973, _YEAR_2000, _YEAR_2286 = -2_208_988_800, 1e8, 946_684_800, 1e10
_FIRST_SECOND, LAST_SECOND = -6e10, 1e11  # the years 68 and 5138, well inside what datetime holds
# The numbers that can only be epoch times: from, to, and how many make a second.
_PLAIN_EPOCHS = (
    (_YEARS[1] * 1e4, _YEAR_2286, 1.0),
    *((_YEAR_2000 * unit, _YEAR_2286 * unit, unit) for unit in (1e3, 1e6, 1e9)),
    (_YEAR_1900, _YEARS[0] * 1e4, 1.0),  # the gap above this is for dates such as 20240305
)
_MOST_PARTS = 9  # of a time, as in C's `struct tm`
_DIGIT_PATTERNS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class Parts(tuple[Any, ...]):
    """One time as an array, as Jackson writes it: [2024, 3, 5, 14, 7]."""


@dataclass(frozen=True, order=True)
class TimeField:
    """A field, with the settings of the model that reads it as a timestamp."""

    name: str
    format: str = ""
    missing: tuple[float, ...] = ()

    @property
    def has_pattern(self) -> bool:
        return "%" in self.format

    def read(self, value: object, timezone: str) -> float:
        """Epoch seconds, or NaN where the value is missing. Raises Unusable."""
        if isinstance(value, str) and read_digits(value := value.strip()) is None:
            if "%" in self.format:
                seconds = self._read_pattern(value, timezone)
            else:
                seconds = read_date(value, timezone)
        elif isinstance(value, date):
            seconds = epoch_seconds(value, timezone)
        elif isinstance(value, Parts):
            seconds = self._read_parts(value, timezone)
        elif isinstance(value, dict):
            raise Unusable(
                Reason.WRONG_TYPE,
                "an object is not a timestamp; name the member that holds one, as in"
                f' "{self.name}.{next(iter(value), "seconds"):.40}"',
            )
        else:
            seconds = self._read_number(value, timezone)
        # Some languages write the likes of 0001-01-01 for no time.
        return seconds if seconds >= _FIRST_SECOND else math.nan

    def read_plain(self, numbers: Floats) -> Floats | None:
        """What `read` gives for each number, if all are epoch times in one unit. NaN stays."""
        if self.missing:
            numbers = np.where(np.isin(numbers, self.missing), np.nan, numbers)
        least = np.fmin.reduce(numbers, initial=math.inf)
        most = np.fmax.reduce(numbers, initial=-math.inf)
        for low, high, unit in self._epochs():
            if low <= least and most < high:
                return numbers / unit
        return None

    def read_zoned(self, texts: list[Any]) -> Floats | None:
        """What `read` gives for each value, if all are ISO 8601 with a zone."""
        with suppress(TypeError, ValueError):
            moments = [] if self.has_pattern else list(map(datetime.fromisoformat, texts))
            if moments and all(map(attrgetter("tzinfo"), moments)):
                seconds = np.fromiter(map(datetime.timestamp, moments), np.float64, len(moments))
                if seconds.min() >= _FIRST_SECOND and seconds.max() < LAST_SECOND:
                    return seconds
        return None

    def mark_parts(self, value: Any) -> Any:
        """The value, with an array that spells one time as `Parts`, so that it is no batch."""
        if type(value) is not list or self.format in UNITS:
            return value
        if self.format == ARRAY and value and type(value[0]) is list:
            return [Parts(each) if type(each) is list else each for each in value]
        if len(value) < 2 or not {*map(type, value[:2])} <= {int, float}:
            return value
        year_and_month = (
            len(value) <= _MOST_PARTS and _YEARS[0] <= value[0] < 10_000 and 0 <= value[1] <= 366
        )
        seconds_and_nanos = len(value) == 2 and value[0] >= 1e9 > value[1] >= 0
        is_one = self.format == ARRAY or year_and_month or seconds_and_nanos
        return Parts(value) if is_one else value

    def doubt(self, seconds: Floats) -> str | None:
        """Why many times, seen together, are probably not the epoch seconds they were read as.

        Any one of them could be a count of seconds from some start, but such counts begin near 0.
        """
        known = seconds[np.isfinite(seconds)]
        if self.format or not len(known) or _calendar_pattern(known[0]):  # `read` refuses that
            return None
        first = f'{show(float(known[0]))}, under "{self.name}",'
        if _YEARS[0] <= known.min() <= known.max() < _YEAR_1973:
            return (
                f"{first} may be a spreadsheet's date, a year or seconds. Set time_format to"
                f' "{SPREADSHEET}", to a pattern such as "%Y", or to "seconds".'
            )
        hours = "%Y%m%d%H"  # as many digits as epoch seconds, which seldom spell it for long
        if all(_spells(f"{number:.15g}", hours) for number in known):
            return f'{first} may be a date and an hour. Set time_format to "{hours}" or "seconds".'
        return None

    def _epochs(self) -> tuple[tuple[float, float, float], ...]:
        if unit := UNITS.get(self.format):
            return ((_FIRST_SECOND * unit, LAST_SECOND * unit, unit),)
        return () if self.format else _PLAIN_EPOCHS

    def _read_pattern(self, text: str, timezone: str) -> float:
        """By the pattern, or in ISO 8601, which is what typed columns and `send` give."""
        with suppress(ValueError):
            moment = dates.read(text, self.format) or datetime.fromisoformat(text)
            return epoch_seconds(moment, timezone)
        raise self._misfit(text)

    def _misfit(self, value: object) -> Unusable:
        detail = f'{show(value)} does not fit time_format = "{self.format}"'
        return Unusable(Reason.WRONG_TYPE, detail)

    def _read_number(self, written: object, timezone: str) -> float:
        number = as_number(written, timezone)
        # What is no time in any unit is a code for none.
        if number in self.missing or not _FIRST_SECOND * 1e9 < number < LAST_SECOND * 1e9:
            return math.nan
        for low, high, unit in self._epochs():
            if low <= number < high:
                return number / unit
        if self.format:
            digits = str(written).removesuffix(".0")
            if self.format == SPREADSHEET:
                moment = dates.from_spreadsheet(number)
            else:
                moment = dates.read(digits, self.format)
            if moment is None:
                raise self._misfit(written)
            return epoch_seconds(moment, timezone)
        if pattern := _calendar_pattern(number):
            way_out = f'is probably a date; to read it so, set time_format = "{pattern}"'
        elif 0 < number < _YEAR_2286:
            return number
        else:
            way_out = (
                "is no epoch time of this century; set time_format to its unit, such as"
                ' "milliseconds", or to a pattern such as "%y%m%d%H%M%S"'
            )
        raise Unusable(Reason.AMBIGUOUS_TIME, f"{show(written)} {way_out}")

    def _read_parts(self, parts: Parts, timezone: str) -> float:
        written = f"[{', '.join(map(show, parts[:9]))}]"
        if self.format != ARRAY:
            raise Unusable(
                Reason.AMBIGUOUS_TIME,
                f"{written} may be the parts of one time, or a batch; set time_format ="
                f' "{ARRAY}" for parts, or "seconds" for a batch',
            )
        with suppress(ValueError, TypeError, OverflowError):
            whole: list[Any] = [int(part) for part in parts]
            if len(whole) == 2 and whole[0] >= _YEAR_1973:
                return whole[0] + whole[1] / 1e9
            if len(whole) <= 7:
                nanoseconds = sum(whole[6:])
                return epoch_seconds(datetime(*whole[:6]), timezone) + nanoseconds / 1e9
        raise Unusable(
            Reason.WRONG_TYPE,
            f"{written} is neither [year, month, day, hour, minute, second, nanoseconds], or the"
            " start of that, nor [epoch seconds, nanoseconds]",
        )


def _calendar_pattern(number: float) -> str | None:
    """The pattern by which a number's digits spell a date, such as 20240305."""
    digits = str(int(number))
    pattern = _DIGIT_PATTERNS.get(min(len(digits), 14))
    if pattern and _spells(digits[:14], pattern):
        return pattern + "%f" * (len(digits) > 14)
    return None


def _spells(digits: str, pattern: str) -> bool:
    moment = dates.read(digits, pattern)
    return moment is not None and _YEARS[0] <= moment.year < _YEARS[1]
