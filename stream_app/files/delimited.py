"""CSV and TSV. Every row keeps its line number, and one of the wrong width is never read."""

import csv
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl

from stream_app.errors import UserError
from stream_app.files import header
from stream_app.files.frames import Chunk, FrameTable, as_labels
from stream_app.files.input_file import MAX_LINE_CHARACTERS, InputFile
from stream_app.files.numbers import JSON_NUMBER
from stream_app.files.options import ReadOptions
from stream_app.files.spelling import SAMPLE_ROWS, Spellings
from stream_app.files.table import respell
from stream_app.formats.columns import Fields

# Stands between cells once their quotes are gone. It is a noncharacter, which no text may hold.
_BETWEEN = "\uffff"
_TOTALS = r"(?i)^(grand )?(totals?|sum|summe|gesamt)\s*:?$"
_LINE = re.compile(r"[^\n]*\n")


class DelimitedTable(FrameTable):
    def __init__(self, source: InputFile, wanted: Fields, options: ReadOptions) -> None:
        super().__init__(source, wanted, options)
        csv.field_size_limit(MAX_LINE_CHARACTERS)
        blocks = source.blocks()
        text = next(blocks)
        self._header = self._find_header(text)
        names = respell(self._header.names, wanted.names)
        self._place_of = {name: place for place, name in enumerate(names) if name}
        self.names = list(self._place_of)
        self._repeated = {name for place, name in enumerate(names) if names.index(name) < place}
        self._blocks = chain([text.split("\n", self._header.last_line)[-1]], blocks)
        self._next_line = self._header.last_line + 1
        self._spellings: Spellings | None = None
        self._totals_is_a_label = False

    def _find_header(self, text: str) -> header.Header:
        if "\0\0" in text or text[:200].count("\0") > 10:
            raise UserError(f"{self.source.name} is not CSV text; for UTF-16, give --encoding.")
        lines = [line + "\n" for line in text.split("\n", header.SAMPLE_LINES)[:-1]]
        wanted = set(self.wanted.names)
        found = header.find_header(lines, self.options.separator, wanted)
        if not found or (header.looks_like_data(found.names) and not wanted & {*found.names}):
            raise UserError(f"{self.source.name} has no header; add a line that names the columns.")
        if found.first_line > 1:
            self.notes.append(f"The header is on line {found.first_line}; lines above are ignored.")
        return found

    def _rows(self, names: Sequence[str]) -> Iterator[Chunk]:
        for name in self._repeated.intersection(names):
            raise self.fault(self._header.first_line, f'two columns are "{name}"; rename one.')
        for text in self._blocks:
            rows = self._without_totals(self._well_formed(self._split(text)))
            if len(rows):
                if self._spellings is None:
                    first_rows = self._pick(rows.head(SAMPLE_ROWS), self.names)
                    self._spellings = Spellings(self, self._header.separator, first_rows)
                yield Chunk(self._pick(rows, names), rows["line"])

    def _split(self, text: str) -> pl.DataFrame:
        """The line number and the cells of each row that is not blank."""
        separator, first = self._header.separator, self._next_line
        if '"' in text:
            lines, joined = self._unquote(text)
            rows = pl.DataFrame(
                [lines, joined], {"line": pl.Int64, "text": pl.String}, orient="col"
            )
            separator = _BETWEEN
        else:
            rows = pl.DataFrame({"text": text.split("\n")[:-1]}, {"text": pl.String})
            rows = rows.with_columns(line=first + pl.int_range(pl.len()))
            self._next_line += len(rows)
        filled = pl.col("text").str.contains(rf"[^\s{header.PADDING}{_BETWEEN}]")
        return rows.filter(filled).select("line", cells=pl.col("text").str.split(separator))

    def _unquote(self, text: str) -> tuple[list[int], list[str]]:
        """Read rows up to the end of a block, and on into the next if a quoted cell spans them."""
        pending = _LINE.findall(text)
        ran_out = False

        def supply() -> Iterator[str]:
            nonlocal ran_out
            yield from pending
            for block in self._blocks:
                pending.extend(more := _LINE.findall(block))
                yield from more
            ran_out = True

        reader = csv.reader(supply(), delimiter=self._header.separator, skipinitialspace=True)
        first, lines, joined = self._next_line, [], []
        unclosed = "a quotation mark opens a cell and nothing closes it; close or remove it."
        try:
            while (done := reader.line_num) < len(pending):
                lines.append(first + done)
                joined.append(_BETWEEN.join(next(reader)))
                if ran_out or (reader.line_num > done + 1 and self._swallows_rows(joined[-1])):
                    raise self.fault(lines[-1], unclosed)
        except csv.Error:
            raise self.fault(lines[-1], unclosed) from None
        self._next_line += reader.line_num
        return lines, joined

    def _swallows_rows(self, row: str) -> bool:
        """Whether a cell of several lines is really the rows between two stray quotation marks."""
        separators = header.cells_used(self._header.names) - 1
        inner_lines = row.split("\n")[1:-1]
        counts = [line.count(self._header.separator) for line in inner_lines]
        return separators > 0 and len(counts) > 1 and set(counts) == {separators}

    def _well_formed(self, rows: pl.DataFrame) -> pl.DataFrame:
        cells, names = pl.col("cells"), self._header.names
        fits = cells.list.len().is_between(header.cells_used(names), self._header.width)
        if self._header.width > len(names):
            fits &= cells.list.slice(len(names)).list.join("").str.strip_chars(header.PADDING) == ""
        misfits = rows.filter(~fits)
        if misfits.is_empty():
            return rows
        line, found = misfits.row(0)
        detail = f"{len(found)} where the header has {len(names)}"
        self.skip("wrong number of cells", line, detail, len(misfits))
        return rows.filter(fits)

    def _without_totals(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop a last row that starts with "Total", unless other rows do too."""
        first_cells = rows["cells"].list.first().str.strip_chars()
        totals = first_cells.str.contains(_TOTALS)
        if self.source.ended and not self._totals_is_a_label and totals.sum() == 1 and totals[-1]:
            self.skip("a row of totals", rows["line"][-1])
            return rows[:-1]
        self._totals_is_a_label |= totals.any()
        return rows

    def _pick(self, rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        def column(name: str) -> pl.Series:
            cells = rows["cells"].list.get(self._place_of[name]).str.strip_chars()
            return cells.replace("", None).alias(name)

        return pl.DataFrame([column(name) for name in names])

    def _as_numbers(self, cells: pl.Series, rows: Chunk) -> pl.Series:
        assert self._spellings is not None
        return self._spellings.standardise(cells, rows.places)

    def _as_json(self, rows: Chunk) -> pl.Series:
        members: list[pl.Expr | pl.Series] = []
        for cells in rows.frame:
            if cells.name in self.wanted.texts and cells.name not in self.wanted.numeric:
                values = _quoted(as_labels(cells))
            else:
                values = _json_values(self._as_numbers(cells, rows))
            opening = "," if members else "{"
            members += [pl.lit(f"{opening}{json.dumps(cells.name, ensure_ascii=False)}:"), values]
        return pl.select(pl.concat_str(*members, pl.lit("}"))).to_series()


def _json_values(cells: pl.Series) -> pl.Series:
    """Numbers keep their digits, so none is rounded and 007 stays text."""
    cells = cells.fill_null("null")
    bare = cells.str.contains(JSON_NUMBER) | (cells == "null")
    if bare.all():
        return cells
    lowered = cells.str.to_lowercase()
    others = lowered.zip_with(lowered.is_in(["true", "false"]), _quoted(cells))
    return cells.zip_with(bare, others)


def _quoted(cells: pl.Series) -> pl.Series:
    objects = cells.to_frame("v").to_struct().struct.json_encode()
    return objects.str.strip_prefix('{"v":').str.strip_suffix("}")
