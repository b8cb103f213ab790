"""Dates as people write them: a day in one of several spellings, then perhaps a time of day.

A record is read alone, so its day must mean one thing under all spellings. A file's column is
read by the spelling that fits it best. Either way a day or a clock is parsed here, once.
"""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache

# The values of `time_format` that are not patterns. A unit comes with how many make a second.
UNITS = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
SPREADSHEET, ARRAY = "spreadsheet", "array"
NAMED_FORMATS = (*UNITS, SPREADSHEET, ARRAY)

DAYS = (
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
)
# Python and Polars both run these two.
LIKE_A_DAY = r"^(\w{1,9}[-/. ]\w{1,9},?[-/. ][0-9]{4}|[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2})( |$)"
DAY_AND_CLOCK = r"^(?P<day>.+?)(?: (?P<clock>[0-9]{1,2}:[0-9]{2}.*))?$"

_CLOCK = re.compile(r"(?i)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:\.([0-9]+))?)? *([ap]m)?")
_MONTHS = {f"{date(2000, m, 1):{code}}".lower(): m for m in range(1, 13) for code in ("%b", "%B")}
# DAYS as `strptime` reads them. It is slow to fail, and slower to change between over 5 patterns.
_DAY_PARTS = {
    "%d": "(?P<day>[0-9]{1,2}| [1-9])",
    "%m": "(?P<month>[0-9]{1,2})",
    "%B": "(?P<month>[A-Za-z]{3,9})",
    "%Y": "(?P<year>[0-9]{4})",
    " ": r"\s+",
    ".": r"\.",
}
_DAY_EXPRESSIONS = {
    day: re.compile(re.sub("%.|[ .]", lambda part: _DAY_PARTS[part[0]], day)) for day in DAYS
}
_LONGEST = 100  # characters
# Codes of C's and Rust's `strftime` that Python's `strptime` lacks.
_SHORTHANDS = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M"}
_SHORTHANDS |= {"%e": "%d", "%k": "%H", "%l": "%I", "%P": "%p", "%:z": "%z", "%h": "%b"}
_EXAMPLE = datetime.fromisoformat("2013-11-22T10:44:55.666666Z")


def readings(text: str) -> dict[datetime, str]:
    """Each moment that the text may mean, with a spelling that gives it."""
    if not re.match(LIKE_A_DAY, text):
        return {}
    day, clock = _split(text)
    if clock is None:
        return {}
    return {datetime.combine(found, clock): spelling for spelling, found in days(day).items()}


@lru_cache(maxsize=4096)
def days(text: str) -> dict[str, date]:
    """The day under each spelling that reads it."""
    found = {}
    for spelling, expression in _DAY_EXPRESSIONS.items():
        if parts := expression.fullmatch(text):
            with suppress(ValueError):
                month = _MONTHS.get(parts["month"].lower()) or int(parts["month"])
                found[spelling] = date(int(parts["year"]), month, int(parts["day"]))
    return found


def read(text: str, pattern: str) -> datetime | None:
    """The moment by a `strftime` pattern. Its usual clock, or none, stands for any clock."""
    if (spelling := day_pattern(pattern)) is None:
        return _parse(text, pattern)
    day, clock = _split(text)
    found = read_day(day, spelling)
    return None if found is None or clock is None else datetime.combine(found, clock)


@lru_cache(maxsize=4096)
def read_day(text: str, pattern: str) -> date | None:
    moment = _parse(text, pattern)
    return moment and moment.date()


def read_clock(text: str) -> time | None:
    """A time of day such as 14:07, 14:07:00.5 or 2:07 PM. No text at all is midnight."""
    if not (match := _CLOCK.fullmatch(text or "0:00")):
        return None
    hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3))
    if match[5]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (match[5].lower() == "pm")
    with suppress(ValueError):
        return time(hour, minute, second, int((match[4] or "").ljust(6, "0")[:6]))
    return None


def from_spreadsheet(serial: float) -> datetime | None:
    """The moment that a spreadsheet stores as this number of days, to the millisecond."""
    with suppress(OverflowError, ValueError):
        return datetime(1899, 12, 30) + timedelta(milliseconds=round(serial * 86_400_000))
    return None


@lru_cache
def day_pattern(pattern: str) -> str | None:
    """What is left of a pattern without a clock that `read_clock` takes. None if it has another."""
    day = re.sub(r" (%[HI]:%M(:%S(%?\.%?f)?)?( ?%p)?|%T|%R)$", "", pattern)
    return None if re.search("%[HIcXz]", _variants(day)[0]) else day


def check_pattern(pattern: str) -> None:
    """Raise ValueError unless this is a `strftime` pattern that gives the year."""
    usual = _variants(pattern)[0]
    with suppress(ValueError, re.error):
        if datetime.strptime(_EXAMPLE.strftime(usual), usual).year == _EXAMPLE.year:
            return
    raise ValueError('is not a strftime pattern with a year, such as "%d/%m/%Y %H:%M"')


def _split(text: str) -> tuple[str, time | None]:
    parts = re.match(DAY_AND_CLOCK, text) if len(text) <= _LONGEST else None
    return (parts["day"], read_clock(parts["clock"])) if parts else ("", None)


def _parse(text: str, pattern: str) -> datetime | None:
    for variant in _variants(pattern):
        with suppress(ValueError):
            # A number has lost its leading zero, and `strptime` would read 1032024 as 10 March.
            whole = text.zfill(_width(variant)) if text.isdigit() else text
            return datetime.strptime(whole, variant)
    return None


@lru_cache
def _width(pattern: str) -> int:
    return len(_EXAMPLE.strftime(pattern.replace("%f", "0")))


@lru_cache
def _variants(pattern: str) -> tuple[str, ...]:
    """Patterns for `strptime`. A month's name may be short, and `%.f` is a fraction if any."""
    for shorthand, codes in _SHORTHANDS.items():
        pattern = pattern.replace(shorthand, codes)
    pattern = re.sub(r"%[369]f", "%f", pattern.replace("%-", "%"))
    variants = (
        re.sub("%[Bb]", month, re.sub(r"%\.[369]?f", fraction, pattern))
        for fraction in ("", ".%f")
        for month in ("%b", "%B")
    )
    return tuple(dict.fromkeys(variants))
