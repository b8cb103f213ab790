"""Learn how each column of delimited text spells its numbers or dates, and standardise it.

A column's spelling is settled by the first block that shows it, and then holds for the file.
"""

import polars as pl

from stream_app.dates import SPREADSHEET
from stream_app.files import dates, numbers
from stream_app.files.options import Decimal
from stream_app.files.table import Table

SAMPLE_ROWS = 2000
_AS_IT_IS = "seconds"  # the spelling of a column that is not rewritten


class Spellings:
    def __init__(self, table: Table, separator: str, first_rows: pl.DataFrame) -> None:
        self._table = table
        self._options = table.options
        self._separator = separator
        self._first_rows = first_rows.head(SAMPLE_ROWS)
        self._decimals: dict[str, Decimal] = {}
        self._times = {time.name: time for time in table.wanted.times}
        # A model's `time_format` reads the cells itself, here as in a worker.
        self._dates = {time.name: _AS_IT_IS for time in table.wanted.times if time.format}

    def standardise(self, cells: pl.Series, lines: pl.Series) -> pl.Series:
        name = cells.name
        needed = name in self._table.wanted.numeric
        sample = cells.drop_nulls().head(SAMPLE_ROWS)
        if name in self._decimals or numbers.mostly_numbers(sample):
            cells = numbers.standardise(cells, self._decimal(cells, lines))
            if name not in self._times:
                return cells
        elif name not in self._dates and not needed and not sample.str.contains("[0-9]").any():
            return cells
        if name not in self._dates and (found := self._date_spelling(cells, lines, needed)):
            self._dates[name] = found
        spelling = self._dates.get(name, _AS_IT_IS)
        return cells if spelling == _AS_IT_IS else dates.to_iso(cells, spelling)

    def _decimal(self, cells: pl.Series, lines: pl.Series) -> Decimal:
        name = cells.name
        if known := self._options.decimal or self._decimals.get(name):
            return known
        found = numbers.witnesses(cells)
        if len(found) == 2:
            first, second = sorted(found.values())
            raise self._table.fault(
                lines[second],
                f'"{name}" has {cells[second]}, but {cells[first]} on line {lines[first]}. '
                "Mend it, or give --decimal point or --decimal comma.",
            )
        if not found and len(numbers.ambiguous(cells, ".,")):
            found = self._decimal_of_other_columns()
        if len(found) == 1:
            return self._decimals.setdefault(name, next(iter(found)))
        # Semicolons are the separator of the languages in which a point sets off thousands.
        doubtful = numbers.ambiguous(cells, ".," if found or self._separator == ";" else ",")
        if len(doubtful):
            raise self._table.fault(
                lines[doubtful[0]],
                f'the mark in {cells[doubtful[0]]}, under "{name}", may set off decimals or '
                "thousands. Name the decimal mark with --decimal point or --decimal comma.",
            )
        return "point"

    def _decimal_of_other_columns(self) -> dict[Decimal, int]:
        columns = filter(numbers.mostly_numbers, self._first_rows)
        return {mark: row for cells in columns for mark, row in numbers.witnesses(cells).items()}

    def _date_spelling(self, cells: pl.Series, lines: pl.Series, needed: bool) -> str | None:
        name, given = cells.name, self._options.date_format
        applies = name in self._times or given not in (SPREADSHEET, _AS_IT_IS)
        if (
            given
            and applies
            and (given == _AS_IT_IS or not dates.to_iso(cells, given).equals(cells))
        ):
            return given
        if name in self._times:
            seconds = cells.cast(pl.Float64, strict=False).to_numpy()
            self._table.require_plain_times(self._times[name], seconds, lines.to_numpy())
        rows = dates.spelt_otherwise(cells)
        spellings = dates.best_spellings(cells[rows].unique()) if len(rows) else []
        if len(spellings) <= 1:
            return spellings[0] if spellings else None
        doubt = (
            f'{cells[rows[0]]}, under "{name}", may have the day or the month first. '
            f"Give --date-format {spellings[0]} or --date-format {spellings[1]}."
        )
        if needed:
            raise self._table.fault(lines[rows[0]], doubt)
        self._table.notes.append(f"A column of dates is left as text: {doubt}")
        return _AS_IT_IS
