"""Numbers as people write them: either decimal mark, thousands marks, and any minus sign."""

import polars as pl

from stream_app.files.options import Decimal

JSON_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$"
_EXPONENT = r"([eE][-+]?[0-9]+)?$"
_NO_VALUE = r"(?i)^(n/?a|nan|null|none|-+|#.*)$"
_GAPS = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"
_MARKS = {"point": (".", ","), "comma": (",", ".")}


def fits(cells: pl.Series, decimal: Decimal) -> pl.Series:
    """Which cells are numbers when written with this decimal mark."""
    mark, thousands = _MARKS[decimal]
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}([{thousands}{_GAPS}][0-9]{{3}})+)"
    number = f"^[-+{_MINUS}]?({whole}([{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"
    return cells.str.contains(number).fill_null(False)


def witnesses(cells: pl.Series) -> dict[Decimal, int]:
    """For each decimal mark, the first cell that is a number with that mark alone."""
    point, comma = fits(cells, "point"), fits(cells, "comma")
    alone: dict[Decimal, pl.Series] = {"point": point & ~comma, "comma": comma & ~point}
    return {decimal: found.arg_true()[0] for decimal, found in alone.items() if found.any()}


def ambiguous(cells: pl.Series, marks: str) -> pl.Series:
    """The places of cells such as 1,234, whose mark may set off decimals or thousands."""
    return cells.str.contains(f"^[-+{_MINUS}]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}$").arg_true()


def mostly_numbers(cells: pl.Series) -> bool:
    numbers = fits(cells, "point") | fits(cells, "comma")
    return bool(2 * numbers.sum() > (~cells.str.contains(_NO_VALUE)).sum())


def standardise(cells: pl.Series, decimal: Decimal) -> pl.Series:
    """Rewrite numbers with a decimal point and no thousands marks; leave other cells alone."""
    foreign = f",{_GAPS}{_MINUS}" + ("." if decimal == "comma" else "")
    if not cells.str.contains(f"[{foreign}]").any():
        return cells
    mark, thousands = _MARKS[decimal]
    changes = dict.fromkeys(thousands + _GAPS, "") | {mark: ".", _MINUS: "-"}
    return cells.str.replace_many(changes).zip_with(fits(cells, decimal), cells)
