"""Observation records to columns. A record gives all of its rows or, if unusable, none."""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from stream_app.messages.columns import Columns, Fields, Floats, Integers, Labels
from stream_app.messages.limits import MAX_BATCH_ROWS, Reason, Unusable
from stream_app.messages.objects import NUMERIC, ObjectDecoder, Unframe
from stream_app.messages.records import OFFSET, TIMESTAMP, Records
from stream_app.messages.values import as_number, as_text

# A row's position in its partition is its record's offset, then its place in that record.
ROW_BITS = MAX_BATCH_ROWS.bit_length()


class Decoded(NamedTuple):
    columns: Columns
    rejects: dict[int, Unusable]  # by the record's place in the batch
    plain: bool  # each record gave one row, from scalars


class ObservationDecoder:
    def __init__(self, fields: Fields, unframe: Unframe | None = None) -> None:
        self.fields = fields
        self._names = sorted({*fields.numbers, *fields.texts})
        heads = {name.partition(".")[0] for name in self._names}
        numeric = set(fields.numbers) - set(fields.texts)
        members = {
            name: NUMERIC if name in numeric else Any for name in sorted({*heads, *self._names})
        }
        self._objects = ObjectDecoder(members, unframe)

    def decode(self, records: Records) -> Decoded:
        rejects: dict[int, Unusable] = {}
        objects = self._objects.decode(records, rejects)
        values = {name: self._values_of(name, objects) for name in self._names}
        numbers = {name: _plain_numbers(values[name]) for name in self.fields.numbers}
        unread = [name for name in self._names if numbers.get(name) is None]
        batched = [name for name in unread if list in map(type, values[name])]
        record_of = np.arange(records.size)
        if batched:
            counts = _count_rows({name: values[name] for name in batched}, rejects)
            record_of = np.repeat(record_of, counts)
            values = {name: _flatten(column, counts) for name, column in values.items()}
            numbers = {name: _plain_numbers(values[name]) for name in numbers}

        reader = _ColumnReader(record_of, rejects, self.fields.timezone)
        floats = {
            name: reader.numbers(name, values[name]) if column is None else column
            for name, column in numbers.items()
        }
        texts = {name: reader.texts(name, values[name]) for name in self.fields.texts}
        keys = _record_keys(records, rejects) if self.fields.record_key else None
        positions = (records.index[OFFSET] << ROW_BITS)[record_of]
        if batched:
            positions += np.arange(len(record_of)) - (np.cumsum(counts) - counts)[record_of]

        if rejects:
            kept = ~np.isin(record_of, list(rejects))
            floats = {name: column[kept] for name, column in floats.items()}
            texts = {name: column.take(kept) for name, column in texts.items()}
            record_of, positions = record_of[kept], positions[kept]
        timestamps = np.where(records.index[TIMESTAMP] < 0, np.nan, records.index[TIMESTAMP] / 1000)
        columns = Columns(
            size=len(record_of),
            numbers=floats,
            texts=texts,
            record_keys=keys.take(record_of) if keys else None,
            timestamps=timestamps[record_of],
            positions=positions,
        )
        return Decoded(columns, rejects, plain=not batched and not rejects)

    def _values_of(self, name: str, objects: list[Any]) -> list[Any]:
        attributes = self._objects.attributes
        values = list(map(attrgetter(attributes[name]), objects))
        head, _, rest = name.partition(".")
        if not rest:
            return values
        parents = map(attrgetter(attributes[head]), objects)
        return [
            _reach(parent, rest) if value is None else value
            for value, parent in zip(values, parents, strict=True)
        ]


def _reach(parent: object, path: str) -> object:
    if not isinstance(parent, dict):
        return None
    head, _, rest = path.partition(".")
    return parent.get(path) if path in parent or not rest else _reach(parent.get(head), rest)


def _count_rows(columns: dict[str, list[Any]], rejects: dict[int, Unusable]) -> Integers:
    """The number of rows in each record, which is 0 where its arrays are unusable."""
    lengths = np.array(
        [[len(v) if type(v) is list else -1 for v in column] for column in columns.values()]
    )
    longest = lengths.max(axis=0)
    ragged = ((lengths >= 0) & (lengths < longest)).any(axis=0)
    unusable = ragged | (longest > MAX_BATCH_ROWS)
    for record in np.flatnonzero(unusable).tolist():
        found = zip(columns, lengths[:, record].tolist(), strict=True)
        detail = ", ".join(f'"{name}" has {size} values' for name, size in found if size >= 0)
        if ragged[record]:
            rejects[record] = Unusable(Reason.RAGGED, detail)
        else:
            rejects[record] = Unusable(Reason.TOO_MANY_ROWS, f"{detail}, over {MAX_BATCH_ROWS}")
    return np.where(unusable, 0, np.where(longest < 0, 1, longest))


def _flatten(column: list[Any], counts: Integers) -> list[Any]:
    flat: list[Any] = []
    for value, count in zip(column, counts.tolist(), strict=True):
        if count:
            flat += value if type(value) is list else [value] * count
    return flat


def _plain_numbers(values: list[Any]) -> Floats | None:
    """The column, if it holds nothing but numbers. `struct` checks and converts in one pass."""
    try:
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))
    except (struct.error, OverflowError):
        return None


class _ColumnReader(NamedTuple):
    """Converts whole columns where their types allow; a bad value rejects its record."""

    record_of: Integers
    rejects: dict[int, Unusable]
    timezone: str

    def numbers(self, name: str, values: list[Any]) -> Floats:
        if set(map(type, values)) <= {float, int, bool, NoneType}:
            with suppress(OverflowError):
                return np.fromiter(values, np.float64, len(values))
        return np.array(self._each(name, values, partial(as_number, timezone=self.timezone)), float)

    def texts(self, name: str, values: list[Any]) -> Labels:
        if set(map(type, values)) <= {str, int, NoneType}:
            codes, distinct = Labels.of(values)
            with suppress(Unusable):
                names = Labels.of(map(as_text, distinct))
                return names.take(codes)
        return Labels.of(self._each(name, values, as_text))

    def _each(self, name: str, values: list[Any], read: Callable[[Any], Any]) -> list[Any]:
        column = []
        for row, value in enumerate(values):
            try:
                column.append(read(value))
            except Unusable as fault:
                column.append(None)
                named = Unusable(fault.reason, f'field "{name}": {fault.detail}')
                self.rejects.setdefault(int(self.record_of[row]), named)
        return column


def _record_keys(records: Records, rejects: dict[int, Unusable]) -> Labels:
    codes, keys = records.distinct_keys()
    names: list[str | None] = []
    faults = {}
    for code, key in enumerate(keys):
        names.append(None)
        try:
            names[code] = as_text(key.decode())
        except UnicodeDecodeError:
            faults[code] = Unusable(Reason.INVALID_UTF8, "the record's key is not UTF-8")
        except Unusable as fault:
            faults[code] = Unusable(fault.reason, f"the record's key: {fault.detail}")
    if faults:
        for record in np.flatnonzero(np.isin(codes, list(faults))).tolist():
            rejects.setdefault(record, faults[int(codes[record])])
    return Labels(codes, names)
