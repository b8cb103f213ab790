"""Runs of rows, against a plain list of (key, position, time, values)."""

from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_app.errors import UserError
from stream_app.wire.parcel import Parcel, decode_routed, encode_parcel
from stream_app.wire.rows import RUN, Rows, SortedRows

KEYS = ["a", "b", "c", "unused"]
# Each row's key, its step from the last position, and its time.
STEPS = st.lists(
    st.tuples(st.integers(0, 2), st.sampled_from([1, 1, 1, 9]), st.sampled_from([0, 5, np.nan])),
    min_size=1,
    max_size=40,
)
seeded = settings(derandomize=True, deadline=None, max_examples=100)


def make(steps):
    codes, gaps, times = map(np.array, zip(*steps, strict=True))
    positions, values = gaps.cumsum(), np.random.default_rng(0).random((len(steps), 2))
    rows = Rows.of(KEYS, codes, positions, times.astype(float), values)
    return rows, codes, positions, np.column_stack([values, times])


def by_key(parts):
    return {own.key: own.with_times() for own in SortedRows(parts)}


def pack(rows):
    return encode_parcel(Parcel(1, "epoch", False, rows))


def assert_holds(parts, codes, table):
    expected = {KEYS[code]: table[codes == code] for code in set(codes.tolist())}
    np.testing.assert_equal(by_key(parts), expected)


@seeded
@given(STEPS, st.integers(-1, 60))
def test_rows_after_a_position_even_inside_a_run(steps, position):
    rows, codes, positions, table = make(steps)
    assert rows.stretches() == [[0, positions[0], positions[-1]]]
    assert_holds(
        [rows.after(np.full(len(rows.runs), position))],
        codes[positions > position],
        table[positions > position],
    )


@seeded
@given(STEPS)
def test_splitting_and_deleting_keep_each_keys_order(steps):
    rows, codes, _, table = make(steps)
    assert_holds(list(rows.halves()), codes, table)
    assert_holds([rows.without("b")], codes[codes != 1], table[codes != 1])
    groups = dict(rows.split([4, 0, 4, 2], 5))
    assert groups.keys() == {[4, 0, 4][code] for code in codes}
    for group, part in groups.items():
        mine = (codes == 1) == (group == 0)
        assert_holds([part], codes[mine], table[mine])


@seeded
@given(STEPS)
def test_merging_keeps_the_values_and_the_latest_time(steps):
    rows, codes, _, table = make(steps)
    merged = rows.merged()
    assert len(merged.runs) == len(set(codes))
    found = by_key([merged])
    for code in set(codes.tolist()):
        ours, plain = found.pop(KEYS[code]), table[codes == code]
        np.testing.assert_equal(ours[:, :-1], plain[:, :-1])
        np.testing.assert_equal(np.fmax.reduce(ours[:, -1]), np.fmax.reduce(plain[:, -1]))
    assert not found


def test_a_columnar_message_takes_little_more_room_than_its_numbers():
    rows, *_ = make([(0, 1, 5)] * 1000)
    [parcel] = pack(rows)
    assert len(parcel) < rows.values.nbytes + 100


def test_many_long_keys_go_in_parcels_that_any_broker_takes():
    keys, places = [f"{key:512}" for key in range(5000)], np.arange(5000)
    parcels = pack(Rows.of(keys, places, places, np.ones(5000), np.ones((5000, 1))))
    assert max(map(len, parcels)) < 1_000_000
    assert list(by_key([decode_routed(parcel).rows for parcel in parcels])) == keys


def test_a_long_run_of_wide_rows_goes_in_parcels_that_any_broker_takes():
    places, values = np.arange(5000), np.ones((5000, 128))
    parcels = pack(Rows.of(["a"], 0 * places, places, np.ones(5000), values))
    assert max(map(len, parcels)) < 1_000_000
    assert sum(len(decode_routed(parcel).rows.values) for parcel in parcels) == 5000


@pytest.mark.parametrize(
    "change", [{"keys": []}, {"width": 1}, {"width": 0}, {"runs": b""}, {"values": b"odd"}], ids=str
)
def test_a_parcel_whose_parts_disagree_is_refused(change):
    [parcel] = pack(make([(0, 1, 5)] * 3)[0])
    *label, rows = msgspec.msgpack.decode(parcel)
    parts = dict(zip(["keys", "width", "runs", "values"], rows, strict=True)) | change
    with pytest.raises(UserError, match="cannot read"):
        decode_routed(msgspec.msgpack.encode([*label, list(parts.values())]))


@seeded
@given(
    st.lists(st.tuples(st.integers(0, 2**63 - 1), st.floats(), st.integers(0, 2**31)), min_size=1)
)
def test_any_runs_come_out_of_a_parcel_as_they_went_in(places):
    runs = np.array([(*place, 0, 1) for place in places], RUN)
    [parcel] = pack(Rows(["a"], runs, np.ones((len(runs), 1))))
    assert decode_routed(parcel).rows.runs.tobytes() == runs.tobytes()


@seeded
@given(st.binary(max_size=40))
def test_any_bytes_in_place_of_the_runs_are_read_safely(runs):
    with suppress(UserError):
        rows = decode_routed(
            msgspec.msgpack.encode([4, 1, "e", False, [["a"], 1, runs, bytes(8)]])
        ).rows
        assert rows.runs[["code", "length"]].tolist() == [(0, 1)]
