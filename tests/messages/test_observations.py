import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.formats import column_reader
from stream_app.formats.columns import Fields
from stream_app.formats.limits import MAX_BATCH_ROWS, MAX_NESTING, MAX_RECORD_BYTES, Reason
from stream_app.formats.observations import ROW_BITS, ObservationDecoder
from stream_app.formats.records import Records
from stream_app.formats.times import TimeField
from stream_app.formats.values import as_number

FIELDS = Fields(numbers=("x", "y"), texts=("site",), record_key=True)
GOOD = b'{"x": 1, "y": 2.5, "site": "a"}'
NAN = math.nan


def decode(*values, fields=FIELDS, key=b"k"):
    return ObservationDecoder(fields).decode(Records.of([(key, value) for value in values]))


def rows(columns):
    """(offset, x, y, site) of each row, with None for a missing number."""
    numbers = [[v if math.isfinite(v) else None for v in columns.numbers[n].tolist()] for n in "xy"]
    sites = [columns.texts["site"].names[code] for code in columns.texts["site"].codes]
    return list(zip((columns.positions >> ROW_BITS).tolist(), *numbers, sites, strict=True))


def nested(depth):
    return b'{"x": 1, "other": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (GOOD, [(1, 2.5, "a")]),
        (b"{}", [(None, None, None)]),
        (b'{"x": null, "other": {"x": "?"}}', [(None, None, None)]),
        (b'\xef\xbb\xbf {\r\n "x": 1\r\n}\r\n', [(1, None, None)]),
        (b'{"x": NaN, "y": -Infinity, "site": "NaN"}', [(None, None, "NaN")]),
        (b'{"x": " 1.5e3 ", "y": "", "site": 7.0}', [(1500, None, "7")]),
        (b'{"x": "1970-01-02T01:00:00+01:00", "y": "1970-01-01"}', [(86400, 0, None)]),
        (b'{"x": true, "site": false}', [(1, None, "false")]),
        (b'{"x": [1, null, "3"], "y": 5}', [(1, 5, None), (None, 5, None), (3, 5, None)]),
        (b'{"x": [1, NaN], "site": ["a", 2]}', [(1, None, "a"), (None, None, "2")]),
        (b'{"x": [], "y": []}', []),
        (b'{"x": 1, "other": [1, 2, 3]}', [(1, None, None)]),
        (nested(MAX_NESTING), [(1, None, None)]),
        (b'{"x": 1, "other": "' + b'[\\"' * 200 + b'"}', [(1, None, None)]),
    ],
)
def test_usable_records(value, expected):
    decoded = decode(value)
    assert not decoded.rejects
    assert [row[1:] for row in rows(decoded.columns)] == expected


@pytest.mark.parametrize(
    ("reason", "value"),
    [
        (Reason.TOMBSTONE, None),
        (Reason.INVALID_JSON, b""),
        (Reason.INVALID_JSON, b'{"x": 1'),
        (Reason.INVALID_JSON, b'{"x": 1}\n{"x": 2}'),
        (Reason.INVALID_JSON, b'{"x": NaN,}'),
        (Reason.NOT_AN_OBJECT, b"[1, 2]"),
        (Reason.NOT_AN_OBJECT, b"NaN"),
        (Reason.INVALID_UTF8, b'{"x": 1, "other": "\xff"}'),
        (Reason.WRONG_TYPE, b'{"x": "fast"}'),
        (Reason.WRONG_TYPE, b'{"x": {"value": 1}}'),
        (Reason.WRONG_TYPE, b'{"x": [[1], [2]]}'),
        (Reason.WRONG_TYPE, b'{"x": [1, 2, "three"]}'),
        (Reason.WRONG_TYPE, b'{"site": {}}'),
        (Reason.OVERFLOW, b'{"x": 1e999}'),
        (Reason.OVERFLOW, b'{"y": NaN, "x": 1e999}'),
        (Reason.OVERFLOW, b'{"x": "1e999"}'),
        (Reason.OVERFLOW, b'{"x": 1' + b"0" * 400 + b"}"),
        (Reason.RAGGED, b'{"x": [1, 2], "y": [1]}'),
        (Reason.NO_SCHEMA_REGISTRY, b"\x00\x00\x00\x00\x07avro"),
        (Reason.TOO_DEEP, nested(MAX_NESTING + 1)),
        (Reason.TOO_DEEP, nested(100_000)),
        (Reason.TOO_LARGE, b'{"other": "' + b"a" * MAX_RECORD_BYTES + b'"}'),
        (Reason.TOO_MANY_ROWS, json.dumps({"x": [1] * (MAX_BATCH_ROWS + 1)}).encode()),
        (Reason.KEY_TOO_LONG, json.dumps({"site": "a" * 513}).encode()),
    ],
    ids=lambda case: case if isinstance(case, Reason) else "",
)
def test_an_unusable_record_is_named_and_the_rest_are_counted(reason, value):
    decoded = decode(GOOD, value, GOOD)
    assert {record: fault.reason for record, fault in decoded.rejects.items()} == {1: reason}
    assert rows(decoded.columns) == [(0, 1, 2.5, "a"), (2, 1, 2.5, "a")]


def test_two_broken_records_cannot_mend_each_other():
    halves = (b'{"x": 1, "other": [{}', b"{}]}", b'{"x": 2}{"x": 3}')
    assert sorted(decode(*halves).rejects) == [0, 1, 2]


@pytest.mark.parametrize(
    ("key", "reason"), [(b"\xff", Reason.INVALID_UTF8), (b"k" * 513, Reason.KEY_TOO_LONG)]
)
def test_a_bad_record_key_matters_only_where_it_is_used(key, reason):
    assert decode(GOOD, key=key).rejects[0].reason == reason
    assert not decode(GOOD, key=key, fields=Fields(("x",))).rejects


def test_a_dotted_name_reaches_into_an_object_unless_a_field_has_that_name():
    values = (b'{"a": {"b": {"c": 1}}}', b'{"a.b.c": 2, "a": {"b": {"c": 9}}}', b'{"a": 3}')
    column = decode(*values, fields=Fields(("a.b.c",))).columns.numbers["a.b.c"]
    np.testing.assert_array_equal(column, [1, 2, NAN])


def test_a_timestamp_without_a_zone_is_in_the_configured_one():
    fields = Fields(("x",), timezone="Asia/Kolkata")
    assert decode(b'{"x": "1970-01-01 05:30"}', fields=fields).columns.numbers["x"][0] == 0


def test_record_keys_are_numbered_as_a_dict_would():
    keys = [b"%d" % key for key in np.random.default_rng(0).integers(0, 700, 5000)] + [None, b""]
    codes, distinct = Records.of([(key, b"{}") for key in keys]).distinct_keys()
    assert [distinct[code] for code in codes] == [key or b"" for key in keys]
    assert len(set(distinct)) == len(distinct)


SCALARS = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=4)
MEMBERS = st.sampled_from(["x", "y", "site", "other"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(MEMBERS, inner),
    max_leaves=5,
)
RECORDS = st.one_of(
    st.dictionaries(MEMBERS, VALUES).map(lambda value: json.dumps(value).encode()),
    st.just(GOOD),
    st.binary(max_size=12),
    st.none(),
)


def assert_independent_of_neighbours(values):
    together = decode(*values)
    found = rows(together.columns)
    for offset, value in enumerate(values):
        alone = decode(value)
        assert (offset in together.rejects) == bool(alone.rejects), value
        assert [r[1:] for r in found if r[0] == offset] == [r[1:] for r in rows(alone.columns)]
        assert not (alone.rejects and alone.columns.size)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(RECORDS, max_size=40))
def test_a_record_reads_the_same_in_any_company(values):
    assert_independent_of_neighbours(values)


def test_a_long_batch_of_every_kind_of_record_reads_as_each_does_alone():
    padding = b', "other": "' + b"-" * 2000 + b'"}'
    kinds = [b'{"x": 1, "site": "a"', b'{"x": [1, 2], "site": ["b", true]', b'{"x": "?", "site": 1']
    kinds += [b'{"x": [1, "?"], "y": "?"', b'{"x": [1], "y": []', b'{"x": [], "site": "c"', b"{"]
    picks = np.repeat(np.random.default_rng(0).integers(len(kinds), size=60), [1, 2, 30] * 20)
    assert_independent_of_neighbours([kinds[pick] + padding for pick in picks])


TIMES = st.sampled_from(
    [1.7e9, 1.7e12, 1e14, 5, 20240305, -1, None, True, "1700000000", "20240305", "01/02/2024"]
) | st.sampled_from(["2024-03-05T14:07Z", "2024-03-05T14:07", "0001-01-01T00:00Z", "5 Mar 2024"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(TIMES | st.lists(TIMES | st.just(2024), max_size=3) | VALUES, max_size=4),
    st.sampled_from(["", "seconds", "array", "spreadsheet", "%Y%m%d"]),
)
def test_a_time_reads_the_same_in_any_company(written, time_format):
    time = TimeField("t", time_format, (-1.0,))
    fields = Fields(timezone="Asia/Kolkata", times=(time,))
    values = [json.dumps({"t": each}).encode() for each in written]
    together = decode(*values, b'{"t": "?"}', fields=fields)  # which is read value by value
    for offset, value in enumerate(values):
        alone = decode(value, fields=fields)
        assert (offset in together.rejects) == bool(alone.rejects)
        rows = together.columns.positions >> ROW_BITS == offset
        np.testing.assert_array_equal(together.columns.times[time][rows], alone.columns.times[time])


def test_mutated_records_never_crash_the_decoder():
    random = np.random.default_rng(5)
    seeds = [GOOD, b'{"x": [1, NaN], "y": "2020-01-01", "site": "\\u00fc"}', nested(MAX_NESTING)]
    pieces = [b"{", b"}", b"[", b"]", b'"', b"\\", b"\n", b"\0", b"\xff", b"e999", b"\\ud800", b""]

    def mutant():
        value = seeds[random.integers(len(seeds))]
        for _ in range(random.integers(3)):
            at = random.integers(len(value) + 1)
            value = (
                value[:at] + pieces[random.integers(len(pieces))] + value[at + random.integers(3) :]
            )
        return value

    for _ in range(100):
        assert_independent_of_neighbours([mutant() for _ in range(50)])


@pytest.mark.parametrize(
    ("fields", "reads", "rows_left"),
    [
        ({"x": [1] * 1000, "y": "no number"}, 1, 0),
        ({"x": [1] * 1000, "y": "  2.5  "}, 1, 1000),
        ({"x": ["1", "2"] + ["no number"] * 1000}, 3, 0),
    ],
)
def test_a_value_is_read_once_and_none_after_a_fault(monkeypatch, fields, reads, rows_left):
    texts = []

    def noting(value, timezone):
        texts.extend([value] * isinstance(value, str))
        return as_number(value, timezone)

    monkeypatch.setattr(column_reader, "as_number", noting)
    found = rows(decode(GOOD, json.dumps(fields).encode(), GOOD).columns)
    assert len(texts) == reads
    assert found == [(0, 1, 2.5, "a"), *[(1, 1, 2.5, None)] * rows_left, (2, 1, 2.5, "a")]
