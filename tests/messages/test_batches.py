"""Our reading of Kafka's batch format, against aiokafka's writing of it."""

import struct
import tracemalloc

import numpy as np
import pytest
from aiokafka import codec as codecs
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from stream_app.formats.limits import MAX_MESSAGE_BYTES
from stream_app.formats.records import TIMESTAMP
from stream_app.kafka import batches, compression
from stream_app.kafka.batches import PIECE_BYTES

PAIRS = [(b"k", b"value" * 100), (None, b""), (b"", None), (b"k" * 300, b"v")]


def batch(offset, pairs=PAIRS, codec=0, producer=-1, flags=0):
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 1 << 30)
    for place, (key, value) in enumerate(pairs):
        builder.append(place, 1_700_000_000_000 - place, key, value, [("header", b"text")])
    data = bytearray(builder.build())
    data[:8] = struct.pack(">q", offset)
    data[22] |= flags
    return resealed(data)


def resealed(data):
    data[17:21] = struct.pack(">I", calc_crc32c(bytes(data[21:])))
    return bytes(data)


def with_body(codec, body):
    data = bytearray(batch(0)[:61] + body)
    data[8:12], data[22] = struct.pack(">i", len(data) - 12), codec
    return resealed(data)


def unpack(*arguments):
    [piece] = batches.unpack(*arguments)
    return piece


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


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_large_batch_comes_in_pieces_from_any_offset(codec):
    pairs = [(b"%d" % place, b"v" * (40_000 + place)) for place in range(200)]
    pairs[70] = (None, b"longer than a piece" * (PIECE_BYTES // 16))
    log = batch(0) + batch(4, pairs, codec) + batch(204) + batch(208, codec=codec)
    expected = [(offset, *pair) for offset, pair in enumerate(PAIRS + pairs + PAIRS + PAIRS)]
    for start in (0, 150):
        found = []
        for records, end in batches.unpack(log, start, ()):
            found += contents(records)
            assert end == start + len(found) and len(records.data) < 3 * PIECE_BYTES
        assert found == expected[start:]


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_huge_record_is_cut_and_never_held_whole(codec):
    huge = bytes(8 * MAX_MESSAGE_BYTES)
    log = batch(0, [(b"a", b"1"), (b"b", huge), (b"c", None)], codec)
    batches.warm_up()
    tracemalloc.start()
    found = [each for records, _ in batches.unpack(log, 0, ()) for each in contents(records)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == [(0, b"a", b"1"), (1, b"b", huge[:MAX_MESSAGE_BYTES]), (2, b"c", None)]
    assert peak < len(huge) * 0.75


@pytest.mark.parametrize(
    ("codec", "encode"), [(1, codecs.gzip_encode), (3, codecs.lz4_encode), (4, codecs.zstd_encode)]
)
def test_a_body_may_be_several_frames(codec, encode):
    body = batch(0)[61:]
    records, _ = unpack(with_body(codec, encode(body[:100]) + encode(body[100:])), 0, ())
    assert contents(records) == contents(unpack(batch(0), 0, ()).records)


def test_a_bare_snappy_block_is_read_up_to_a_limit(monkeypatch):
    log = with_body(2, bytes(codecs.snappy_encode(batch(0)[61:], xerial_compatible=False)))
    assert unpack(log, 0, ()).records.size == len(PAIRS)
    monkeypatch.setattr(compression, "MAX_SNAPPY_BLOCK_BYTES", 100)
    with pytest.raises(compression.Unreadable, match="over 100"):
        unpack(log, 0, ())


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_body_that_does_not_inflate_to_its_records_is_refused(codec):
    for body in (b"not compressed at all", batch(0, codec=codec)[61:-25], b""):
        with pytest.raises(CorruptRecordException):
            unpack(with_body(codec, body), 0, ())
