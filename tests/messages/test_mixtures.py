"""A record's fate depends on its own bytes alone, so a replay in other batches repeats it."""

import json
import random

from stream_app.formats.columns import Fields
from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.observations import ROW_BITS, ObservationDecoder
from stream_app.formats.records import Records
from stream_app.formats.times import TimeField
from tests.messages.test_connect import CENTS, struct
from tests.messages.test_protobuf import RICH, compiled, reading
from tests.schema_registry import client, decode, frame, framed, record, texts_of

AT = TimeField("at")
FIELDS = Fields(("batch", "price"), ("site",), True, times=(AT,))
AVRO = record(
    "R",
    batch={"type": "array", "items": "float"},
    price={"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
    at=["null", {"type": "long", "logicalType": "timestamp-micros"}],
    site="string",
)
ROW = {"batch": [1, 2], "price": 1, "at": 1_700_000_000, "site": "a"}
ENVELOPE = {"schema": struct(price=CENTS), "payload": ROW | {"price": "ZA=="}}


def fates(decoder, pairs):
    columns, rejects, _ = decoder.decode(Records.of(pairs))
    found = [rejects[place].args if place in rejects else () for place in range(len(pairs))]
    numbers = [*columns.numbers.values(), columns.times[AT]]
    texts = [texts_of(columns.texts["site"]), texts_of(columns.record_keys)]
    for position, *row in zip(columns.positions, *numbers, *texts, strict=True):
        found[position >> ROW_BITS] += (repr(row),)
    return found


def test_damaged_records_of_every_format_read_the_same_in_any_company(registry):
    registry.add(2, compiled(RICH)[1], schemaType="PROTOBUF")
    registry.add(3, AVRO)
    registry.add(4, "{}", schemaType="JSON")
    values = [
        reading("batch: [1, 2] price {value: 'd' scale: 2} at {seconds: 9} site: SOUTH"),
        framed(3, AVRO, ROW | {"price": b"d"}),
        frame(4) + json.dumps(ROW).encode(),
        json.dumps(ROW).encode(),
        json.dumps(ENVELOPE).encode(),
    ]
    keys = [b"a", b"abcd", frame(4) + b'{"id": 7}', b'{"schema": {}, "payload": "a"}']
    schemas, chance = client(registry.url), random.Random(1)
    assert not decode(schemas, values, ("price",)).rejects

    def damaged(sound):
        data = bytearray(sound)
        for _ in range(chance.choice([0, 0, 1, 2])):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 2, 48, chance.randrange(256)])
        return bytes(data)

    pairs = [(damaged(chance.choice(keys)), damaged(chance.choice(values))) for _ in range(2000)]
    for schema_id in schemas.encodings.wanted(Records.of(pairs)):
        schemas.encodings.schemas.setdefault(schema_id, Unusable(Reason.UNKNOWN_SCHEMA, "absent"))
    decoder = ObservationDecoder(FIELDS, schemas.encodings)
    together = fates(decoder, pairs)
    assert together == [fates(decoder, [pair])[0] for pair in pairs]
    assert 500 < sum(bool(fate) and isinstance(fate[0], Reason) for fate in together) < 1500
