"""Dates as people write them, rewritten in ISO 8601."""

import polars as pl

ISO = "%Y-%m-%dT%H:%M:%S%.f"
# Values of --date-format for a column of numbers.
SERIAL, SECONDS = "spreadsheet", "seconds"

_DAYS = (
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
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
_LIKE_A_DATE = r"^(\w{1,9}[-/. ]\w{1,9},?[-/. ][0-9]{4}|[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2})( |$)"
_LIKE_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}[^ ]*)?$"

_SERIAL_OF_1970 = 25569
_SERIALS = (32874, 73051)  # 1990 to 2100


def spelt_otherwise(cells: pl.Series) -> pl.Series:
    """The places of cells that look like dates but are not ISO 8601."""
    return (cells.str.contains(_LIKE_A_DATE) & ~cells.str.contains(_LIKE_ISO)).arg_true()


def best_spellings(cells: pl.Series) -> list[str]:
    """The spellings that read the most cells."""
    readings = {spelling: _read(cells, spelling) for spelling in _DAYS}
    most = max(reading.count() for reading in readings.values())
    return [spelling for spelling, reading in readings.items() if reading.count() == most > 0]


def to_iso(cells: pl.Series, spelling: str) -> pl.Series:
    """Rewrite the cells that have this spelling; leave the others alone."""
    moments = _from_serials(cells) if spelling == SERIAL else _read(cells, spelling)
    return moments.dt.to_string(ISO + "%:z" * ("z" in spelling)).fill_null(cells)


def look_like_serials(cells: pl.Series) -> bool:
    numbers = cells.cast(pl.Float64, strict=False).drop_nulls()
    return len(numbers) > 0 and numbers.is_between(*_SERIALS).all()


def iso_microseconds(cells: pl.Series, zone_is_utc: bool) -> pl.Series:
    """Epoch microseconds of the usual ISO forms, in bulk. Null leaves a cell to `as_number`."""
    clock = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,9})?"
    usual = cells.str.contains(clock + r"(Z|\+00:00)" + "?" * zone_is_utc + "$")
    plain = cells.str.replace(" ", "T", literal=True).str.replace(r"(Z|\+00:00)$", "")
    moments = plain.str.to_datetime(ISO, time_unit="us", strict=False)
    return pl.select(pl.when(usual).then(moments.dt.epoch("us"))).to_series()


def _read(cells: pl.Series, spelling: str) -> pl.Series:
    has_clock = any(code in spelling for code in ("%H", "%I", "%T", "%R"))
    moments, *others = (spelling + clock for clock in (("",) if has_clock else _CLOCKS))
    read = cells.str.to_datetime(moments, time_unit="us", strict=False)
    for other in others:
        if read.count() < cells.count():
            read = read.fill_null(cells.str.to_datetime(other, time_unit="us", strict=False))
    if "%Y" not in spelling:
        return read
    # %Y also reads "24", as the year 24.
    return pl.select(pl.when(read.dt.year() >= 1000).then(read)).to_series()


def _from_serials(cells: pl.Series) -> pl.Series:
    days = cells.cast(pl.Float64, strict=False) - _SERIAL_OF_1970
    return (days * 86_400_000).round().cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
