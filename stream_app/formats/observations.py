"""Observation records to columns. A record gives all of its rows or, if unusable, none."""

from typing import NamedTuple

import numpy as np

from stream_app.formats.column_reader import ColumnReader
from stream_app.formats.columns import Columns, Fields, Labels
from stream_app.formats.encodings import Encodings
from stream_app.formats.keys import read_keys
from stream_app.formats.limits import MAX_BATCH_ROWS, Unusable
from stream_app.formats.record_values import ValueDecoder
from stream_app.formats.records import OFFSET, TIMESTAMP, Records

# A row's position in its partition is its record's offset, then its place in that record.
ROW_BITS = MAX_BATCH_ROWS.bit_length()


class Decoded(NamedTuple):
    columns: Columns
    rejects: dict[int, Unusable]  # by the record's place in the batch
    plain: bool  # each record gave one row, from scalars


class ObservationDecoder:
    def __init__(self, fields: Fields, encodings: Encodings | None = None) -> None:
        self.fields = fields
        self._encodings = encodings or Encodings()
        self._encodings.keys_are_read |= fields.record_key
        self._values = ValueDecoder(fields, self._encodings)

    def decode(self, records: Records) -> Decoded:
        rejects: dict[int, Unusable] = {}
        reader = ColumnReader(self.fields, records.size, rejects)
        for values, count in self._values.decode(records, rejects):
            reader.add(values, count)
        floats, texts, times = reader.numbers(), reader.texts(), reader.times()
        counts = reader.counts
        keys = read_keys(records, self._encodings, rejects) if self.fields.record_key else None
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
