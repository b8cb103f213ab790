"""How one JSON value reads as a number or as text. Streams and files share these rules."""

import math
from datetime import date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

from stream_app.messages.limits import MAX_KEY_LENGTH, Reason, Unusable

_NO_VALUE = {"", "null", "none", "na", "n/a"}


def as_number(value: object, timezone: str) -> float:
    """NaN where the value is missing; epoch seconds for a timestamp."""
    if value is None:
        return math.nan
    if isinstance(value, str):
        return _read_number(value, timezone)
    if isinstance(value, float):
        return value
    if isinstance(value, date):
        return _epoch_seconds(value, timezone)
    if not isinstance(value, int | Decimal):
        raise Unusable(Reason.WRONG_TYPE, f"{_show(value)} is not a number")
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
    if isinstance(value, list | dict | bytes):
        raise Unusable(Reason.WRONG_TYPE, f"{_show(value)} is not text")
    text = None if value is None else str(value)
    if text and len(text) > MAX_KEY_LENGTH:
        raise Unusable(Reason.KEY_TOO_LONG, f"{len(text)} characters, over {MAX_KEY_LENGTH}")
    return text


def _read_number(text: str, timezone: str) -> float:
    text = text.strip()
    if text[4:8:3] != "--":  # no number has a date's two dashes, and a failed `float` is slow
        try:
            number = float(text)
        except ValueError:
            if text.lower() in _NO_VALUE:
                return math.nan
        else:
            if math.isinf(number) and text[-1].isdigit():
                raise Unusable(Reason.OVERFLOW, f"{_show(text)} is too large for a 64-bit float")
            return number
    try:
        return _epoch_seconds(datetime.fromisoformat(text), timezone)
    except (ValueError, OverflowError):
        message = f"{_show(text)} is neither a number nor an ISO 8601 timestamp"
        raise Unusable(Reason.WRONG_TYPE, message) from None


def _epoch_seconds(moment: date, timezone: str) -> float:
    if not (isinstance(moment, datetime) and moment.tzinfo):
        clock = moment.time() if isinstance(moment, datetime) else time()
        moment = datetime.combine(moment, clock, ZoneInfo(timezone))
    return moment.timestamp()


def _show(value: object) -> str:
    if isinstance(value, str):
        return repr(value[:40])
    return "an array" if isinstance(value, list) else "an object"
