"""Logical types: numbers and bytes that stand for decimals, times and dates, in every format.

A conversion never raises. What it cannot read becomes an Unusable *value*, which makes a dead
letter only if a model reads that field.
"""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.values import show

Conversion = Callable[[Any], object]

MAX_DECIMAL_BYTES = 128  # 308 digits, as many as a float holds

_EPOCH = datetime(1970, 1, 1)
_SECOND, _MILLI, _MICRO, _NANO = 1, 10**3, 10**6, 10**9  # how many make a second
_DAY_SECONDS = 86_400
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"


def conversion(name: object, parameters: object = None) -> Conversion | None:
    """The conversion for a name of Avro, Connect or Debezium. A decimal has a `scale` parameter."""
    if name in ("decimal", f"{_CONNECT}Decimal"):
        scale = parameters.get("scale", 0) if isinstance(parameters, Mapping) else 0
        return guarded(partial(decimal, scale=scale), "a decimal")
    return _BY_NAME.get(name) if isinstance(name, str) else None


def guarded(convert: Conversion, what: str) -> Conversion:
    """The same for a value that may be null, malformed or a batch."""

    def read_one(value: Any) -> object:
        try:
            return None if value is None else convert(value)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return Unusable(Reason.WRONG_TYPE, f"{show(value)} is not {what}, as its schema says")

    return lambda value: list(map(read_one, value)) if type(value) is list else read_one(value)


def decimal(unscaled: bytes | str | float, scale: int | str) -> object:
    """From big-endian two's complement. JSON has that in base64, or else the number itself."""
    if isinstance(unscaled, int | float):
        return unscaled
    if isinstance(unscaled, str):
        unscaled = base64.b64decode(unscaled, validate=True)
    if len(unscaled) > MAX_DECIMAL_BYTES:  # the time to convert one is quadratic in its length
        detail = f"a decimal of {len(unscaled)} bytes, over {MAX_DECIMAL_BYTES}"
        return Unusable(Reason.OVERFLOW, detail)
    return Decimal(f"{int.from_bytes(unscaled, 'big', signed=True)}e{-int(scale)}")


def moment(epoch: datetime, per_second: int, count: int | float) -> datetime:
    """Past the calendar's ends, where databases put "infinity", it is the first or last day."""
    try:
        return epoch + timedelta(0, 0, int(count) * _MICRO // per_second)
    except OverflowError:
        return datetime(*(9999, 12, 31) if count > 0 else (1, 1, 1), tzinfo=epoch.tzinfo)


utc_moment = partial(moment, _EPOCH.replace(tzinfo=UTC))
_local_moment = partial(moment, _EPOCH)  # a wall clock's reading, in the model's time zone


def _day(days: int | float) -> date:
    return _local_moment(_SECOND, int(days) * _DAY_SECONDS).date()


def _seconds(per_second: int, count: int | float) -> float:
    return count / per_second


def _uuid(written: str | bytes) -> object:
    """In one spelling. Text that is no UUID is still text."""
    with suppress(ValueError):
        return str(UUID(bytes=written) if isinstance(written, bytes) else UUID(written))
    return written


def _by_name() -> dict[str, Conversion]:
    days = ("date", f"{_CONNECT}Date", f"{_DEBEZIUM}Date")
    table = dict.fromkeys(days, guarded(_day, "a date"))
    for avro, debezium, unit in (
        ("millis", "", _MILLI),
        ("micros", "Micro", _MICRO),
        ("nanos", "Nano", _NANO),
    ):
        local = guarded(partial(_local_moment, unit), "a timestamp")
        seconds = guarded(partial(_seconds, unit), "a length of time")
        table |= {
            f"timestamp-{avro}": guarded(partial(utc_moment, unit), "a timestamp"),
            f"local-timestamp-{avro}": local,
            f"{_DEBEZIUM}{debezium}Timestamp": local,
            f"time-{avro}": seconds,
            f"{_DEBEZIUM}{debezium}Time": seconds,
            f"{_DEBEZIUM}{debezium}Duration": seconds,
        }
    return table | {
        f"{_CONNECT}Timestamp": table["timestamp-millis"],
        f"{_CONNECT}Time": table["time-millis"],
        VARIABLE_DECIMAL: guarded(lambda own: decimal(own["value"], own["scale"]), "a decimal"),
        "uuid": guarded(_uuid, "a UUID"),
    }


_BY_NAME = _by_name()
