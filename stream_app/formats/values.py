"""How one JSON value reads as a number or as text. Streams and files share these rules."""

import math
from datetime import date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

from stream_app import dates
from stream_app.formats.limits import MAX_KEY_LENGTH, Reason, Unusable

_NO_VALUE = {"", "null", "none", "na", "n/a"}


def as_number(value: object, timezone: str) -> float:
    """NaN where the value is missing; epoch seconds for a timestamp."""
    if value is None:
        return math.nan
    if isinstance(value, str):
        text = value.strip()
        number = read_digits(text)
        return read_date(text, timezone) if number is None else number
    if isinstance(value, float):
        return value
    if isinstance(value, date):
        return epoch_seconds(value, timezone)
    if not isinstance(value, int | Decimal):
        _raise_if_unusable(value)
        raise Unusable(Reason.WRONG_TYPE, f"{show(value)} is not a number")
    try:
        return float(value)
    except OverflowError:
        raise Unusable(Reason.OVERFLOW, "the number is too large for a 64-bit float") from None


def as_text(value: object) -> str | None:
    """A key, or a value to match. 7, 7.0 and "7" are the same text."""
    if type(value) is str and len(value) <= MAX_KEY_LENGTH:
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        value = int(value) if value.is_integer() else value
    if isinstance(value, list | tuple | dict | bytes | Unusable):
        _raise_if_unusable(value)
        raise Unusable(Reason.WRONG_TYPE, f"{show(value)} is not text")
    text = None if value is None else str(value)
    if text and len(text) > MAX_KEY_LENGTH:
        raise Unusable(Reason.KEY_TOO_LONG, f"{len(text)} characters, over {MAX_KEY_LENGTH}")
    return text


def key_part(text: str | None) -> str:
    """One of a key's several fields, escaped so that "/" can join them without ambiguity."""
    return (text or "").replace("\\", "\\\\").replace("/", "\\/")


def read_digits(text: str) -> float | None:
    """The number that the text spells, NaN if it says that there is none, or else None."""
    if text[4:8:3] == "--":  # no number has a date's two dashes, and a failed `float` is slow
        return None
    try:
        number = float(text)
    except ValueError:
        return math.nan if text.lower() in _NO_VALUE else None
    if math.isinf(number) and text[-1].isdigit():
        raise Unusable(Reason.OVERFLOW, f"{show(text)} is too large for a 64-bit float")
    return number


def read_date(text: str, timezone: str) -> float:
    """Epoch seconds, from ISO 8601 or from any other spelling that leaves no doubt."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _only_reading(text)
    if not moment.tzinfo:
        moment = datetime.combine(moment, moment.time(), ZoneInfo(timezone))
    return moment.timestamp()


def epoch_seconds(moment: date, timezone: str) -> float:
    if not (isinstance(moment, datetime) and moment.tzinfo):
        clock = moment.time() if isinstance(moment, datetime) else time()
        moment = datetime.combine(moment, clock, ZoneInfo(timezone))
    return moment.timestamp()


def show(value: object) -> str:
    """A value in a few words, for a message."""
    if isinstance(value, str):
        return repr(value[:40])
    if isinstance(value, float | int):
        return f"{as_text(value):.40}" if abs(value) < 1e40 else "a huge number"
    if isinstance(value, bytes):
        return "a string of bytes"
    return "an array" if isinstance(value, list | tuple) else "an object"


def _raise_if_unusable(value: object) -> None:
    """A schema leaves this in place of a value that it could not convert."""
    if isinstance(value, Unusable):
        raise Unusable(*value.args)


def _only_reading(text: str) -> datetime:
    readings = dates.readings(text)
    if len(readings) == 1:
        return next(iter(readings))
    if readings:
        formats = " or ".join(f'"{spelling}"' for spelling in readings.values())
        detail = f"{show(text)} may have the day or the month first; set time_format to {formats}"
        raise Unusable(Reason.AMBIGUOUS_TIME, detail)
    detail = f"{show(text)} is neither a number nor a date in ISO 8601 or the model's time_format"
    raise Unusable(Reason.WRONG_TYPE, detail)
