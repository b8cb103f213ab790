"""Observation records to columns. A record gives all of its rows or, if unusable, none."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from stream_app.formats.column_reader import ColumnReader
from stream_app.formats.columns import Columns, Fields, Labels
from stream_app.formats.limits import MAX_BATCH_ROWS, Reason, Unusable
from stream_app.formats.objects import NUMERIC, ObjectDecoder, Unframe
from stream_app.formats.records import OFFSET, TIMESTAMP, Records
from stream_app.formats.values import as_text

# A row's position in its partition is its record's offset, then its place in that record.
ROW_BITS = MAX_BATCH_ROWS.bit_length()


class Decoded(NamedTuple):
    columns: Columns
    rejects: dict[int, Unusable]  # by the record's place in the batch
    plain: bool  # each record gave one row, from scalars


class ObservationDecoder:
    def __init__(self, fields: Fields, unframe: Unframe | None = None) -> None:
        self.fields = fields
        self._names = fields.names
        heads = {name.partition(".")[0] for name in self._names}
        exact = {*fields.texts, *(time.name for time in fields.times if time.has_pattern)}
        numeric = set(self._names) - exact  # the others keep every digit of an integer
        members = {
            name: NUMERIC if name in numeric else Any for name in sorted({*heads, *self._names})
        }
        self._objects = ObjectDecoder(members, unframe)

    def decode(self, records: Records) -> Decoded:
        rejects: dict[int, Unusable] = {}
        reader = ColumnReader(self.fields, records.size, rejects)
        for objects in self._objects.decode(records, rejects):
            reader.add({name: self._values_of(name, objects) for name in self._names}, len(objects))
        floats, texts, times = reader.numbers(), reader.texts(), reader.times()
        counts = reader.counts
        keys = _record_keys(records, rejects) if self.fields.record_key else None
        if rejects:
            sound = np.ones(records.size, bool)
            sound[list(rejects)] = False
            kept = sound.repeat(counts)
            floats = {name: column[kept] for name, column in floats.items()}
            texts = {name: column.take(kept) for name, column in texts.items()}
            times = {time: column[kept] for time, column in times.items()}
            counts = counts * sound
        plain = not (reader.batched or rejects)

        def by_row(by_record: np.ndarray) -> np.ndarray:
            return by_record if plain else by_record.repeat(counts)

        positions = records.index[OFFSET] << ROW_BITS
        if not plain:
            positions = by_row(positions - (counts.cumsum() - counts))
            positions += np.arange(len(positions))
        timestamps = np.where(records.index[TIMESTAMP] < 0, np.nan, records.index[TIMESTAMP] / 1000)
        columns = Columns(
            size=len(positions),
            numbers=floats,
            texts=texts,
            times=times,
            record_keys=keys and Labels(by_row(keys.codes), keys.names),
            timestamps=by_row(timestamps),
            positions=positions,
        )
        return Decoded(columns, rejects, plain)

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
