"""A batch's values to fields, whatever mixture of formats it holds.

Records that share a schema are read together, and their fields are put back in the batch's order.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from stream_app.formats.columns import Fields, Integers, Values
from stream_app.formats.encodings import Encodings
from stream_app.formats.limits import Unusable, require_value
from stream_app.formats.objects import ObjectDecoder, Run
from stream_app.formats.records import Records
from stream_app.formats.typed import connect


class ValueDecoder:
    def __init__(self, fields: Fields, encodings: Encodings) -> None:
        self._fields = fields
        self._encodings = encodings
        self._json = ObjectDecoder(fields)
        self._in_payload = [name for name in fields.names if not connect.names_the_envelope(name)]

    def decode(
        self, records: Records, rejects: dict[int, Unusable]
    ) -> Iterator[tuple[Values, int]]:
        """The fields of the records in order, some at a time, and how many records those are."""
        groups = self._encodings.framed_values(records)
        if not groups:
            for run in self._json_runs(records, rejects):
                yield run.values, len(run.records)
            return
        values: Values = {name: [None] * records.size for name in self._fields.names}
        plain = np.ones(records.size, bool)
        for group in groups:
            plain[group.places] = False
            faults: dict[int, Unusable] = {}
            try:
                schema = self._encodings.schema(group)
            except Unusable as fault:
                rejects |= dict.fromkeys(group.places.tolist(), Unusable(*fault.args))
                continue
            part = schema.columns(group.bodies(records), group.suffix, self._fields, faults)
            _put(values, group.places, part)
            rejects |= _placed(faults, group.places)
        if len(places := np.flatnonzero(plain)):
            faults = {}
            for run in self._json_runs(records.take(places), faults):
                _put(values, places[run.records.start : run.records.stop], run.values)
            rejects |= _placed(faults, places)
        yield values, records.size

    def _json_runs(self, records: Records, rejects: dict[int, Unusable]) -> Iterator[Run]:
        for run in self._json.decode(records, rejects):
            if len(run.wrapped) and self._in_payload:
                self._unwrap(records, run, rejects)
            yield run

    def _unwrap(self, records: Records, run: Run, rejects: dict[int, Unusable]) -> None:
        """Give the run's Connect envelopes the fields of their payloads."""
        by_schema: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        beside = run.values[self._in_payload[0]]  # an envelope has no other member than its two
        for place in run.wrapped.tolist():
            if beside[place] is None and run.records[place] not in rejects:
                envelope = connect.unwrap(records.value(run.records[place]) or b"")
                if envelope and envelope.payload.startswith(b"{"):
                    by_schema[envelope.schema][place] = envelope.payload
        for schema, payloads in by_schema.items():
            places, faults = np.array([*payloads]), dict[int, Unusable]()
            bodies = Records.of([(None, payload) for payload in payloads.values()])
            part = connect.parse(schema).columns(bodies, b"", self._fields, faults)
            _put(run.values, places, {name: part[name] for name in self._in_payload})
            rejects |= _placed(faults, places + run.records.start)


def whole_values(records: Records, encodings: Encodings) -> Iterator[object]:
    """Each value that can be read, with all of its fields, to show a person what there is."""
    plain = np.ones(records.size, bool)
    for group in encodings.framed_values(records):
        plain[group.places] = False
        for body in group.bodies(records).copied_values():
            with suppress(Unusable):
                yield encodings.schema(group).whole(require_value(body), group.suffix)
    for value in records.take(np.flatnonzero(plain)).copied_values():
        with suppress(ValueError, RecursionError, Unusable):
            if envelope := connect.unwrap(value := require_value(value)):
                yield connect.parse(envelope.schema).whole(envelope.payload, b"")
                yield {"payload": json.loads(envelope.payload)}
            else:
                yield json.loads(value)


def _put(values: Values, places: Integers, part: Values) -> None:
    for name, column in part.items():
        whole = values[name]
        if len(column) == len(whole):
            values[name] = column
        else:
            for place, value in zip(places.tolist(), column, strict=True):
                whole[place] = value


def _placed(faults: dict[int, Unusable], places: Integers) -> dict[int, Unusable]:
    return {int(places[place]): fault for place, fault in faults.items()}
