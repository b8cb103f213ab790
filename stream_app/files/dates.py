"""A column of dates as people write them, rewritten in ISO 8601.

Few of a column's days and clocks differ, so each is read once, by the rules of a stream.
"""

from collections import Counter
from collections.abc import Callable
from datetime import date, time

import polars as pl

from stream_app import dates

ISO = "%Y-%m-%dT%H:%M:%S%.f"
_LIKE_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}[^ ]*)?$"


def spelt_otherwise(cells: pl.Series) -> pl.Series:
    """The places of cells that look like dates but are not ISO 8601."""
    return (cells.str.contains(dates.LIKE_A_DAY) & ~cells.str.contains(_LIKE_ISO)).arg_true()


def best_spellings(cells: pl.Series) -> list[str]:
    """The spellings that read the most days."""
    days = cells.str.extract(dates.DAY_AND_CLOCK).drop_nulls().unique()
    counts = Counter(spelling for day in days for spelling in dates.days(day))
    most = max(counts.values(), default=None)
    return [spelling for spelling in dates.DAYS if counts[spelling] == most]


def to_iso(cells: pl.Series, spelling: str) -> pl.Series:
    """Rewrite the cells that have this spelling; leave the others alone."""
    if spelling == dates.SPREADSHEET:
        moments = _each(cells, _from_spreadsheet)
    elif (day := dates.day_pattern(spelling)) is None:
        moments = _each(cells, lambda text: dates.read(text, spelling))
    else:
        days, clocks = cells.str.extract_groups(dates.DAY_AND_CLOCK).struct.unnest()
        moments = _each(days, lambda text: dates.read_day(text, day)) + "T"
        moments += _each(clocks.fill_null(""), dates.read_clock)
    return moments.fill_null(cells).alias(cells.name)


def iso_microseconds(cells: pl.Series, zone_is_utc: bool) -> pl.Series:
    """Epoch microseconds of the usual ISO forms, in bulk. Null leaves a cell to be read alone."""
    clock = r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,9})?"
    usual = cells.str.contains(clock + r"(Z|\+00:00)" + "?" * zone_is_utc + "$")
    plain = cells.str.replace(" ", "T", literal=True).str.replace(r"(Z|\+00:00)$", "")
    moments = plain.str.to_datetime(ISO, time_unit="us", strict=False)
    return pl.select(pl.when(usual).then(moments.dt.epoch("us"))).to_series()


def _each(cells: pl.Series, read: Callable[[str], date | time | None]) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    written = pl.Series(
        [each and each.isoformat() for each in map(read, distinct)], dtype=pl.String
    )
    return cells.replace_strict(distinct, written, default=None, return_dtype=pl.String)


def _from_spreadsheet(text: str) -> date | None:
    try:
        return dates.from_spreadsheet(float(text))
    except ValueError:
        return None
