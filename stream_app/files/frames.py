"""Formats with named columns: from runs of rows to the engine's columns, or to messages."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_app.files.dates import iso_microseconds
from stream_app.files.table import Messages, Table
from stream_app.formats.columns import Columns, Fields, Floats, Labels
from stream_app.formats.limits import MAX_RECORD_BYTES, Unusable
from stream_app.formats.times import TimeField
from stream_app.formats.values import as_number, as_text

Mask = NDArray[np.bool_]


class Chunk(NamedTuple):
    frame: pl.DataFrame
    places: pl.Series  # each row's line or row number


class FrameTable(Table):
    @abstractmethod
    def _rows(self, names: Sequence[str]) -> Iterator[Chunk]:
        """Runs of the named columns, with empty cells null."""

    @abstractmethod
    def _as_json(self, rows: Chunk) -> pl.Series:
        """Each row as the text of a JSON object."""

    def _as_numbers(self, cells: pl.Series, rows: Chunk) -> pl.Series:
        """A column with its numbers and dates in the standard spelling."""
        return cells

    def columns(self, readings: Sequence[Fields]) -> Iterator[list[Columns]]:
        wanted = self.wanted
        for rows in self._rows(wanted.names):
            sound = np.ones(len(rows.places), bool)
            cells = {name: self._as_numbers(rows.frame[name], rows) for name in wanted.numeric}
            texts = {name: self._labels(rows, name, sound) for name in wanted.texts}
            read = [
                (
                    {n: self._floats(cells[n], rows, each.timezone, sound) for n in each.numbers},
                    {
                        t: self._times(t, cells[t.name], rows, each.timezone, sound)
                        for t in each.times
                    },
                )
                for each in readings
            ]
            yield [
                Columns(
                    int(sound.sum()),
                    {name: column[sound] for name, column in numbers.items()},
                    {name: labels.take(sound) for name, labels in texts.items()},
                    {time: column[sound] for time, column in times.items()},
                )
                for numbers, times in read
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

    def _floats(self, cells: pl.Series, rows: Chunk, timezone: str, sound: Mask) -> Floats:
        """Convert in bulk what can be; the rest goes by the rules of a stream, one at a time."""
        floats = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
        if cells.dtype != pl.String:
            return floats
        rest = np.flatnonzero(cells.is_not_null().to_numpy() & ~np.isfinite(floats))
        rest = _read_iso(cells, rest, timezone, floats)
        floats[rest] = self._each(cells, rest, as_number, timezone, rows, sound, "a number")
        return floats

    def _times(
        self, time: TimeField, cells: pl.Series, rows: Chunk, timezone: str, sound: Mask
    ) -> Floats:
        """As `_floats`, for epoch seconds."""
        numbers = cells.cast(pl.Float64, strict=False).to_numpy()
        self.require_plain_times(time, numbers, rows.places.to_numpy())
        if (seconds := time.read_plain(numbers)) is None:
            seconds = np.full(len(cells), np.nan)
        rest = np.flatnonzero(cells.is_not_null().to_numpy() & np.isnan(seconds))
        if cells.dtype == pl.String and not time.has_pattern:
            rest = _read_iso(cells, rest, timezone, seconds)
        seconds[rest] = self._each(cells, rest, time.read, timezone, rows, sound, "a time")
        return seconds

    def _each(
        self,
        cells: pl.Series,
        places: NDArray[np.intp],
        read: Callable[[object, str], float],
        timezone: str,
        rows: Chunk,
        sound: Mask,
        what: str,
    ) -> list[float]:
        """Read the cells at these places one at a time, and drop the rows that are refused."""
        floats = []
        for row, cell in zip(places.tolist(), cells[places].to_list(), strict=True):
            try:
                floats.append(read(_BOOLEANS.get(str(cell).lower(), cell), timezone))
            except Unusable as fault:
                floats.append(np.nan)
                reason = f'"{cells.name}" is not {what}'
                self._drop(np.array([row]), rows, sound, reason, fault.detail)
        return floats

    def _labels(self, rows: Chunk, name: str, sound: Mask) -> Labels:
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

    def _drop(self, bad: NDArray[np.intp], rows: Chunk, sound: Mask, why: str, detail: str) -> None:
        if len(bad := bad[sound[bad]]):
            self.skip(why, rows.places[int(bad[0])], detail, len(bad))
            sound[bad] = False


_BOOLEANS = {"true": True, "false": False}


def _read_iso(
    cells: pl.Series, places: NDArray[np.intp], timezone: str, seconds: Floats
) -> NDArray[np.intp]:
    """Fill in the usual ISO 8601 cells among these places, and return the other places."""
    if len(places):
        seconds[places] = iso_microseconds(cells[places], timezone == "UTC").to_numpy() / 1e6
    return places[np.isnan(seconds[places])]


def as_labels(cells: pl.Series) -> pl.Series:
    """Text as a stream's values give it: 7.0 is "7", and TRUE is "true"."""
    whole = cells.str.replace(r"^(-?[0-9]+)\.0+$", "$1")
    return whole.str.replace("^(?i)true$", "true").str.replace("^(?i)false$", "false")
