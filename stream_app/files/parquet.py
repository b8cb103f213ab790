"""Parquet. The member `b` of a struct column `a` is the field "a.b"."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from stream_app.errors import UserError
from stream_app.files.dates import ISO
from stream_app.files.frames import Chunk, FrameTable
from stream_app.files.input_file import InputFile
from stream_app.files.options import ReadOptions
from stream_app.files.table import respell
from stream_app.formats.columns import Fields

CELLS_PER_RUN = 1_000_000


class ParquetTable(FrameTable):
    unit = "row"

    def __init__(self, source: InputFile, wanted: Fields, options: ReadOptions) -> None:
        super().__init__(source, wanted, options)
        with self._reading():
            self._scan = pl.scan_parquet(source.seekable_path().resolve(), glob=False)
            leaves = dict(_leaves(self._scan.collect_schema(), None, ""))
            self._size = self._scan.select(pl.len()).collect().item()
        self.names = respell(list(leaves), wanted.names)
        self._leaves = dict(zip(self.names, leaves.values(), strict=True))
        self._done = 0
        for name, (_, kind) in self._leaves.items():
            if kind.is_nested() or kind in (pl.Binary, pl.Object):
                if name in wanted.names:
                    raise UserError(f'{source.name}: "{name}" holds {kind}, not single values.')
                self.names.remove(name)

    @property
    def fraction_read(self) -> float | None:
        return self._done / max(self._size, 1)

    def _rows(self, names: Sequence[str]) -> Iterator[Chunk]:
        plain = self._scan.select(
            _plain(*self._leaves[name], name in self.wanted.texts).alias(name) for name in names
        )
        run = max(1, CELLS_PER_RUN // max(len(names), 4))
        for start in range(0, self._size, run):
            with self._reading():
                frame = plain.slice(start, run).collect()
            self._done = start + len(frame)
            yield Chunk(frame, pl.int_range(start + 1, self._done + 1, eager=True))

    def _as_json(self, rows: Chunk) -> pl.Series:
        return rows.frame.to_struct().struct.json_encode()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{self.source.name} cannot be read as Parquet: {cause}.") from None


def _leaves(
    schema: pl.Schema, parent: pl.Expr | None, prefix: str
) -> Iterator[tuple[str, tuple[pl.Expr, pl.DataType]]]:
    for place, (name, kind) in enumerate(schema.items()):
        column = pl.nth(place) if parent is None else parent.struct[place]
        if isinstance(kind, pl.Struct):
            yield from _leaves(pl.Schema(kind.to_schema()), column, f"{prefix}{name}.")
        else:
            yield prefix + name, (column, kind)


def _plain(column: pl.Expr, kind: pl.DataType, is_text: bool) -> pl.Expr:
    """A column as JSON would carry it: numbers, booleans or text, with timestamps in ISO 8601."""
    if isinstance(kind, pl.Datetime):
        if kind.time_zone:
            return column.dt.convert_time_zone("UTC").dt.to_string(ISO + "Z")
        return column.dt.to_string(ISO)
    if isinstance(kind, pl.Duration):
        return column.dt.total_microseconds() / 1e6
    if isinstance(kind, pl.Decimal):  # how warehouses export identifiers, which a float would round
        if not kind.scale:
            return column.cast(pl.Int128)
        if is_text:
            return column.cast(pl.String).str.replace(r"\.?0*$", "")
    if kind.is_float() or kind.is_decimal():
        return column.cast(pl.Float64).fill_nan(None)
    return column if kind.is_integer() or kind == pl.Boolean else column.cast(pl.String)
