"""Formats with named columns: from runs of rows to the engine's columns, or to messages."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_app.files.dates import iso_microseconds
from stream_app.files.table import Messages, Table
from stream_app.messages.columns import Columns, Fields, Floats, Labels
from stream_app.messages.limits import MAX_RECORD_BYTES, Unusable
from stream_app.messages.values import as_number, as_text

Mask = NDArray[np.bool_]


class Rows(NamedTuple):
    frame: pl.DataFrame
    places: pl.Series  # each row's line or row number


class FrameTable(Table):
    @abstractmethod
    def _rows(self, names: Sequence[str]) -> Iterator[Rows]:
        """Runs of the named columns, with empty cells null."""

    @abstractmethod
    def _as_json(self, rows: Rows) -> pl.Series:
        """Each row as the text of a JSON object."""

    def _as_numbers(self, cells: pl.Series, rows: Rows) -> pl.Series:
        """A column with its numbers and dates in the standard spelling."""
        return cells

    def columns(self, readings: Sequence[Fields]) -> Iterator[list[Columns]]:
        for rows in self._rows(sorted({*self.wanted.numbers, *self.wanted.texts})):
            sound = np.ones(len(rows.places), bool)
            cells = {name: self._as_numbers(rows.frame[name], rows) for name in self.wanted.numbers}
            texts = {name: self._labels(rows, name, sound) for name in self.wanted.texts}
            numbers = [
                {name: self._floats(cells[name], rows, zone, sound) for name in names}
                for names, zone in ((fields.numbers, fields.timezone) for fields in readings)
            ]
            kept = {name: labels.take(sound) for name, labels in texts.items()}
            yield [
                Columns(int(sound.sum()), {name: got[sound] for name, got in read.items()}, kept)
                for read in numbers
            ]

    def messages(self, key: str | None) -> Iterator[Messages]:
        for rows in self._rows(self.names):
            values = self._as_json(rows).cast(pl.Binary)
            sound = (values.bin.size() <= MAX_RECORD_BYTES).to_numpy(writable=True)
            for place in rows.places.filter(~sound):
                self.skip("too large", place, f"over {MAX_RECORD_BYTES:,} bytes")
            no_keys = Labels(np.zeros(len(values), np.int64), [None])
            keys = no_keys if key is None else self._labels(rows, key, sound)
            yield Messages(keys.take(sound), values.filter(sound).to_list())

    def _floats(self, cells: pl.Series, rows: Rows, timezone: str, sound: Mask) -> Floats:
        """Convert in bulk what can be; the rest goes by the rules of a stream, one at a time."""
        floats = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
        if cells.dtype != pl.String:
            return floats
        written = cells.is_not_null().to_numpy()
        rest = np.flatnonzero(written & ~np.isfinite(floats))
        if len(rest):
            floats[rest] = iso_microseconds(cells[rest], timezone == "UTC").to_numpy() / 1e6
            rest = rest[np.isnan(floats[rest])]
        for row, text in zip(rest.tolist(), cells[rest].to_list(), strict=True):
            try:
                floats[row] = as_number(_BOOLEANS.get(text.lower(), text), timezone)
            except Unusable as fault:
                reason = f'"{cells.name}" is not a number'
                self._drop(np.array([row]), rows, sound, reason, fault.detail)
        return floats

    def _labels(self, rows: Rows, name: str, sound: Mask) -> Labels:
        cells = rows.frame[name].cast(pl.String)
        distinct = cells.unique(maintain_order=True).drop_nulls()
        places = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64)
        codes = places.fill_null(len(distinct)).to_numpy()
        texts: list[str | None] = []
        for code, text in enumerate(as_labels(distinct)):
            try:
                texts.append(as_text(text))
            except Unusable as fault:
                texts.append(None)
                reason = f'"{name}" is too long'
                self._drop(np.flatnonzero(codes == code), rows, sound, reason, fault.detail)
        return Labels.of([*texts, None]).take(codes)

    def _drop(self, bad: NDArray[np.intp], rows: Rows, sound: Mask, why: str, detail: str) -> None:
        if len(bad := bad[sound[bad]]):
            self.skip(why, rows.places[int(bad[0])], detail, len(bad))
            sound[bad] = False


_BOOLEANS = {"true": True, "false": False}


def as_labels(cells: pl.Series) -> pl.Series:
    """Text as a stream's values give it: 7.0 is "7", and TRUE is "true"."""
    whole = cells.str.replace(r"^(-?[0-9]+)\.0+$", "$1")
    return whole.str.replace("^(?i)true$", "true").str.replace("^(?i)false$", "false")
