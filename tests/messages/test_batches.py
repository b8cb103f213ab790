"""Our reading of Kafka's batch format, against aiokafka's writing of it."""

import struct

import numpy as np
import pytest
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from stream_app.kafka.batches import unpack
from stream_app.messages.records import TIMESTAMP

PAIRS = [(b"k", b"value" * 100), (None, b""), (b"", None), (b"k" * 300, b"v")]


def batch(offset, pairs=PAIRS, codec=0, producer=-1, flags=0):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 20)
    for place, (key, value) in enumerate(pairs):
        builder.append(place, 1_700_000_000_000 - place, key, value, [("header", b"text")])
    data = bytearray(builder.build())
    data[:8] = struct.pack(">q", offset)
    data[22] |= flags
    return resealed(data)


def resealed(data):
    data[17:21] = struct.pack(">I", calc_crc32c(bytes(data[21:])))
    return bytes(data)


def contents(records):
    return [(records.offset(r), records.key(r), records.value(r)) for r in range(records.size)]


@pytest.mark.parametrize("codec", range(5))
def test_records_come_back_under_every_codec(codec):
    records, end = unpack(batch(10, codec=codec) + batch(20, codec=codec), 11, ())
    expected = [(base + place, *pair) for base in (10, 20) for place, pair in enumerate(PAIRS)]
    assert (contents(records), end) == (expected[1:], 24)
    assert records.index[TIMESTAMP, :2].tolist() == [1_699_999_999_999, 1_699_999_999_998]


def test_a_batch_cut_off_by_the_fetch_size_is_left_for_the_next_fetch():
    for kept in (5, 70, len(batch(4)) - 1):
        records, end = unpack(batch(0) + batch(4)[:kept], 0, ())
        assert (records.size, end) == (4, 4)


def test_only_the_aborted_transaction_is_dropped():
    one, marker = [(b"k", b"v")], {"flags": 0x20}
    log = [batch(0, one, producer=7), batch(1, one, producer=7, **marker)]
    log += [batch(2, one, producer=7), batch(3, one, producer=8), batch(4, one, producer=7)]
    log += [batch(5, one, producer=7, **marker), batch(6, one, producer=7)]
    records, end = unpack(b"".join(log), 0, [(7, 2)])
    assert ([offset for offset, _, _ in contents(records)], end) == ([0, 3, 6], 7)


def test_a_damaged_batch_is_refused():
    with pytest.raises(CorruptRecordException):
        unpack(batch(0)[:-1] + b"?", 0, ())


def test_spans_stay_inside_the_buffer_whatever_the_records_claim():
    random, refused = np.random.default_rng(1), 0
    for _ in range(2000):
        data = bytearray(batch(0, [(b"key", b"value")] * 3))
        for place in random.integers(61, len(data), 3):
            data[place] = random.integers(256)
        try:
            records, _ = unpack(resealed(data), 0, ())
        except CorruptRecordException:
            refused += 1
        else:
            starts, sizes = records.index[2::2], records.index[3::2].clip(0)
            assert (starts >= 0).all() and (starts + sizes <= len(records.data)).all()
    assert refused > 100
