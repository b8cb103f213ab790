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
_DAY_SECONDS = 86_400
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"


def avro_conversion(shape: Mapping[str, Any]) -> Conversion | None:
    """For an Avro type. A logical type is ignored on a type that it is not defined for."""
    name = str(shape.get("logicalType"))
    if shape["type"] not in _AVRO_BASES.get(name, ("long",)):
        return None
    return _decimal_of(shape) if name == "decimal" else _AVRO.get(name)


def connect_conversion(name: object, parameters: object) -> Conversion | None:
    """For a type of Connect or Debezium, however the converter wrote its name down."""
    return _decimal_of(parameters) if name == f"{_CONNECT}Decimal" else _NAMED.get(str(name))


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
        return epoch + timedelta(0, 0, int(count) * 1_000_000 // per_second)
    except OverflowError:
        return datetime(*(9999, 12, 31) if count > 0 else (1, 1, 1), tzinfo=epoch.tzinfo)


utc_moment = partial(moment, _EPOCH.replace(tzinfo=UTC))
_local_moment = partial(moment, _EPOCH)  # a wall clock's reading, in the model's time zone


def _day(days: int | float) -> date:
    return _local_moment(1, int(days) * _DAY_SECONDS).date()


def _seconds(per_second: int, count: int | float) -> float:
    return count / per_second


def _uuid(written: str | bytes) -> object:
    """In one spelling. Text that is no UUID is still text."""
    with suppress(ValueError):
        return str(UUID(bytes=written) if isinstance(written, bytes) else UUID(written))
    return written


def _decimal_of(parameters: object) -> Conversion:
    scale = parameters.get("scale", 0) if isinstance(parameters, Mapping) else 0
    return guarded(partial(decimal, scale=scale), "a decimal")


def _in_each_unit(name: str, convert: Callable[[int, Any], object]) -> dict[str, Conversion]:
    units = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}
    return {f"{name}-{u}": guarded(partial(convert, n), "a time") for u, n in units.items()}


_AVRO = {
    "date": guarded(_day, "a date"),
    "uuid": guarded(_uuid, "a UUID"),
    **_in_each_unit("time", _seconds),
    **_in_each_unit("timestamp", utc_moment),
    **_in_each_unit("local-timestamp", _local_moment),
}
_AVRO_BASES = {  # of those that are not on a long
    "decimal": ("bytes", "fixed"),
    "uuid": ("string", "fixed"),
    "date": ("int",),
    "time-millis": ("int",),
}
_NAMED = {
    f"{_CONNECT}Date": _AVRO["date"],
    f"{_CONNECT}Time": _AVRO["time-millis"],
    f"{_CONNECT}Timestamp": _AVRO["timestamp-millis"],
    f"{_DEBEZIUM}Date": _AVRO["date"],
    f"{_DEBEZIUM}Time": _AVRO["time-millis"],
    f"{_DEBEZIUM}MicroTime": _AVRO["time-micros"],
    f"{_DEBEZIUM}NanoTime": _AVRO["time-nanos"],
    f"{_DEBEZIUM}MicroDuration": _AVRO["time-micros"],
    f"{_DEBEZIUM}NanoDuration": _AVRO["time-nanos"],
    f"{_DEBEZIUM}Timestamp": _AVRO["local-timestamp-millis"],
    f"{_DEBEZIUM}MicroTimestamp": _AVRO["local-timestamp-micros"],
    f"{_DEBEZIUM}NanoTimestamp": _AVRO["local-timestamp-nanos"],
    VARIABLE_DECIMAL: guarded(lambda own: decimal(own["value"], own["scale"]), "a decimal"),
}
