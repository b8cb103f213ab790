"""Times, conditions and identifiers mean the same in every format, in a file and in a stream."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import numpy as np
import polars as pl
import pytest

from stream_app.config import model_settings
from stream_app.engine import fields_of, select
from stream_app.errors import UserError
from stream_app.files import open_table
from stream_app.formats.encodings import Encodings
from stream_app.formats.observations import ObservationDecoder
from stream_app.formats.records import Records
from stream_app.formats.typed.avro import AvroSchema
from stream_app.wire.rows import SortedRows

ID = 1_800_000_000_000_000_001
MOMENT = datetime(2024, 3, 25, 14, 7, tzinfo=UTC).timestamp()
MIDNIGHT = MOMENT - 14 * 3600 - 7 * 60
AVRO_TYPES = {pl.Int64: "long", pl.Float64: "double", pl.Float32: "float", pl.String: "string"}
FILES = ("csv", "jsonl", "parquet")


def model_of(**settings):
    """By way of its stored definition, as a worker has it."""
    given = model_settings(**{"name": "m", "estimator": "density", "x": "v", "key": []} | settings)
    stored = model_settings(**json.loads(json.dumps(given.definition)))
    assert stored.fingerprint == given.fingerprint
    return stored


def rows_of(model, columns):
    """Each key's (x, time) pairs."""
    return {own.key: own.with_times().tolist() for own in SortedRows([select(model, columns).rows])}


def from_stream(model, values, encodings=None):
    records = Records.of([(None, value) for value in values])
    columns, rejects, _ = ObservationDecoder(fields_of(model), encodings).decode(records)
    return rows_of(model, columns), [fault.detail for fault in rejects.values()]


@pytest.fixture(params=[*FILES, "sent csv", "sent parquet", "json", "columnar", "avro"])
def read(request, tmp_path):
    """Gives the rows that a model takes from a frame in one format, and what was refused."""

    def through_format(frame, **settings):
        form, model = request.param, model_of(**settings)
        frame = pl.DataFrame(frame)
        if "v" not in frame:
            frame = frame.with_columns(v=pl.int_range(pl.len()))
        if form == "json":
            return from_stream(model, frame.write_ndjson().encode().splitlines())
        if form == "columnar":
            return from_stream(model, [json.dumps(frame.to_dict(as_series=False)).encode()])
        if form == "avro":
            fields = [{"name": n, "type": AVRO_TYPES[kind]} for n, kind in frame.schema.items()]
            schema = {"type": "record", "name": "r", "fields": fields}
            values = []
            for row in frame.to_dicts():
                fastavro.schemaless_writer(datum := io.BytesIO(), schema, row)
                values.append(bytes(5) + datum.getvalue())
            return from_stream(
                model, values, Encodings(has_registry=True, schemas={0: AvroSchema([schema])})
            )
        kind = form.removeprefix("sent ")
        path = tmp_path / f"rows.{kind}"
        getattr(frame, f"write_{kind.replace('jsonl', 'ndjson')}")(path)
        with open_table(path, fields_of(model)) as table:
            if form != kind:
                return from_stream(model, [v for _, run in table.messages(None) for v in run])
            [[columns]] = table.columns([fields_of(model)])
        return rows_of(model, columns), [skips.first for skips in table.skipped.values()]

    return through_format


def kept(found):
    rows, refused = found
    assert not refused
    return [row[0] for row in rows.get("all", [])]


@pytest.mark.parametrize("wanted", [ID, -ID, 2**53 + 1, 2**63 - 2])
def test_a_64_bit_integer_is_not_its_neighbour(read, wanted):
    frame = {"id": [wanted - 1, wanted, wanted + 1]}
    assert kept(read(frame, where={"id": wanted})) == [1]
    assert kept(read(frame, where={"id": [wanted + 1, str(wanted - 1)]})) == [0, 2]
    assert kept(read(frame, where={"id": {"min": wanted}})) == [1, 2]
    assert kept(read(frame, where={"id": {"min": wanted - 1, "max": wanted - 1}})) == [0]
    assert list(read(frame, key="id")[0]) == list(map(str, frame["id"]))


@pytest.mark.parametrize("read", ["csv", "sent csv"], indirect=True)
def test_thousands_marks_cost_an_integer_no_digit(read):
    frame = {"id": [f"{number:,}" for number in (ID - 1, ID, ID + 1)]}
    assert kept(read(frame, where={"id": {"min": ID, "max": ID}})) == [1]


@pytest.mark.parametrize("kind", [pl.UInt64, pl.Decimal(38, 0), pl.Decimal(38, 9)])
def test_identifiers_in_parquets_other_types_stay_exact(tmp_path, kind):
    ids = [10 * ID, 10 * ID + 1]
    frame = pl.DataFrame({"id": pl.Series(map(Decimal, ids)).cast(kind), "v": [0, 1]})
    frame.write_parquet(path := tmp_path / "ids.parquet")
    model = model_of(key="id")
    with open_table(path, fields_of(model)) as table:
        [[columns]] = table.columns([fields_of(model)])
        sent, _ = from_stream(model, [v for _, run in table.messages(None) for v in run])
    assert list(rows_of(model, columns)) == list(sent) == list(map(str, ids))


@pytest.mark.parametrize(
    ("written", "time_format", "meant"),
    [
        (int(MOMENT), None, MOMENT),
        (MOMENT + 0.5, None, MOMENT + 0.5),
        (int(MOMENT) * 10**3, None, MOMENT),
        (int(MOMENT) * 10**6, None, MOMENT),
        (int(MOMENT) * 10**9, None, MOMENT),
        (str(int(MOMENT) * 10**3), None, MOMENT),
        (12.5, None, 12.5),
        (-1e9, None, -1e9),
        ("20240325T140700Z", None, MOMENT),
        ("2024/03/25 14:07", None, MOMENT),
        ("2024-3-25 14:07:00.25", None, MOMENT + 0.25),
        ("25.03.2024 14:07:00", None, MOMENT),
        ("25/03/2024", None, MIDNIGHT),
        ("3/25/2024 2:07 PM", None, MOMENT),
        ("25 Mar 2024 12:00:00 AM", None, MIDNIGHT),
        ("25-MAR-2024", None, MIDNIGHT),
        ("March 25, 2024 14:07", None, MOMENT),
        (20240325, "%Y%m%d", MIDNIGHT),
        (20240325.0, "%Y%m%d", MIDNIGHT),
        ("202403251407", "%Y%m%d%H%M", MOMENT),
        (20240325140700, "%Y%m%d%H%M%S", MOMENT),
        (20240325140700125, "%Y%m%d%H%M%S%f", MOMENT + 0.125),
        (1032024, "%d%m%Y", MIDNIGHT - 24 * 86400),
        (2024, "%Y", 1704067200),
        ("01/03/2024 14:07", "%d/%m/%Y", MOMENT - 24 * 86400),
        ("3/1/24 2:07 PM", "%m/%d/%y %I:%M %p", MOMENT - 24 * 86400),
        ("2024-03-25 14:07:00,5", "%F %H:%M:%S,%f", MOMENT + 0.5),
        ("25/Mar/2024:15:07:00 +0100", "%d/%b/%Y:%T %z", MOMENT),
        ("2024-03-25T14:07:00Z", "%d/%m/%Y", MOMENT),
        (45376.5, "spreadsheet", MIDNIGHT + 12 * 3600),
        (45376.5, "seconds", 45376.5),
        (20240325, "seconds", 20240325),
        (631152000000, "milliseconds", 631152000),
        (-631152000000, "milliseconds", -631152000),
    ],
)
def test_a_time_is_read_as_meant(read, written, time_format, meant):
    found = read({"t": [written]}, time="t", time_format=time_format)
    assert found == ({"all": [[0, meant]]}, [])


@pytest.mark.parametrize(
    ("written", "time_format", "way_out"),
    [
        (20240325, None, 'time_format = "%Y%m%d"'),
        ("20240325", None, 'time_format = "%Y%m%d"'),
        (202403251407, None, 'time_format = "%Y%m%d%H%M"'),
        (20240325140700, None, 'time_format = "%Y%m%d%H%M%S"'),
        (20240325140700125, None, 'time_format = "%Y%m%d%H%M%S%f"'),
        (240325140700, None, "no epoch time of this century"),
        (250320241407, None, "no epoch time of this century"),
        (638469724200000000, None, "no epoch time of this century"),  # .NET's ticks
        (133558492200000000, None, "no epoch time of this century"),  # Windows' FILETIME
        (-631152000000, None, "no epoch time of this century"),
        ("25/03/2024", "%m/%d/%Y", "does not fit time_format"),
        (202435, "%Y%m%d", "does not fit time_format"),
    ],
)
def test_a_doubtful_time_is_refused_with_the_way_out(read, written, time_format, way_out):
    for use in ({"time": "t"}, {"x": "hour(t)"}):
        rows, [refusal] = read({"t": [written]}, time_format=time_format, **use)
        assert not rows and way_out in refusal and str(written)[:14] in refusal


@pytest.mark.parametrize("read", FILES, indirect=True)
@pytest.mark.parametrize(
    "times", [[2023, 2024], [45376.5, 45377.0], [202403], [240325], [2024032514]]
)
def test_a_file_of_years_or_serial_days_is_not_taken_for_seconds(read, times):
    with pytest.raises(UserError, match=rf'(line|row) \d: {times[0]}, under "t".*time_format'):
        read({"t": times}, time="t")


def test_seconds_from_a_start_and_dates_of_1971_raise_no_doubt(read):
    assert kept(read({"t": [0, 2024, 45376]}, time="t")) == [0, 1, 2]
    assert kept(read({"t": ["1971-01-01", "1971-01-02"]}, time="t")) == [0, 1]


@pytest.mark.parametrize("sentinel", [-999.9, 9.96921e36, -3.4028234663852886e38, 4294967295])
def test_a_sentinel_matches_its_float32_form(read, sentinel):
    near = np.nextafter(np.float32(sentinel), np.float32(0))
    frame = {"v": pl.Series([sentinel, near, 0], dtype=pl.Float32)}
    assert kept(read(frame, missing=[sentinel, 1e-60, 1e60])) == pytest.approx([near, 0], rel=1e-7)


def test_a_sentinel_in_a_time_is_no_value(read):
    frame = {"t": [19000101, 20240325, -1]}
    assert kept(read(frame, time="t", time_format="%Y%m%d", missing=[19000101, -1])) == [1]


@pytest.mark.parametrize("spelling", ["iso", "milliseconds"])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"min": date(2024, 3, 31)}, [1, 2, 3]),
        ({"max": date(2024, 3, 31)}, [0, 1, 2]),
        ({"min": "2024-03-31", "max": "2024-03-31T12:00"}, [1]),
        ({"min": datetime(2024, 3, 31, 22, tzinfo=UTC)}, [3]),
        (date(2024, 3, 31), [1, 2]),
        ([date(2024, 3, 30), date(2024, 4, 1)], [0, 3]),
        (datetime(2024, 4, 1), [3]),
    ],
)
def test_where_takes_dates_as_whole_days_of_the_models_zone(read, spelling, condition, expected):
    times = ["03-30T22:59:59.5", "03-30T23:00", "03-31T21:59:59.5", "03-31T22:00"]
    times = [f"2024-{time}Z" for time in times]
    if spelling == "milliseconds":
        times = [int(1000 * datetime.fromisoformat(time).timestamp()) for time in times]
    assert kept(read({"t": times}, where={"t": condition}, timezone="Europe/Berlin")) == expected


def stream_times(*written, **settings):
    values = [json.dumps({"t": t, "v": v}).encode() for t, v in written]
    rows, refused = from_stream(model_of(time="t", **settings), values)
    return [time for _, time in rows.get("all", [])], refused


@pytest.mark.parametrize(
    ("parts", "meant"),
    [
        ([2024, 3, 25], MIDNIGHT),
        ([2024, 3, 25, 14, 7], MOMENT),
        ([2024, 3, 25, 14, 7, 0, 500_000_000], MOMENT + 0.5),
        ([int(MOMENT), 500_000_000], MOMENT + 0.5),
    ],
)
def test_the_parts_of_a_time_are_never_a_batch(parts, meant):
    for v in (1, [1] * len(parts)):
        times, [refusal] = stream_times((parts, v), (MOMENT, 1))
        assert times == [MOMENT] and 'time_format = "array"' in refusal and str(parts) in refusal
    found = stream_times((parts, 1), (parts, [1, 2]), ([parts] * 2, [1, 2]), time_format="array")
    assert found == ([meant] * 5, [])


def test_a_batch_of_times_is_still_a_batch():
    assert stream_times(([MOMENT, MOMENT + 1], 1), ([0, 1, 2], 1))[0] == [
        MOMENT,
        MOMENT + 1,
        0,
        1,
        2,
    ]
    assert stream_times(([2024, 3], 1), time_format="seconds")[0] == [2024, 3]


@pytest.mark.parametrize(
    ("written", "way_out"),
    [
        ({"$date": "2024-03-25T14:07:00Z"}, '"t.$date"'),
        ({"seconds": 1711375620, "nanos": 0}, '"t.seconds"'),
        ("01/02/2024", '"%d/%m/%Y" or "%m/%d/%Y"'),
    ],
)
def test_a_record_that_cannot_say_its_time_alone_is_refused(written, way_out):
    times, [refusal] = stream_times((written, 1))
    assert not times and way_out in refusal


def test_a_time_that_is_also_an_input_keeps_its_number_there(read):
    found = read({"t": [int(MOMENT) * 1000]}, x="t", time="t")
    assert found == ({"all": [[MOMENT * 1000, MOMENT]]}, [])


@pytest.mark.parametrize(
    ("written", "time_format"), [("25/03/2024", "%d/%m/%Y"), (20240325, "%Y%m%d")]
)
@pytest.mark.parametrize(
    "use", [{"time": "t"}, {"key": "hour(t)"}, {"where": {"t": {"min": date(2024, 1, 1)}}}]
)
def test_a_time_that_is_also_an_input_is_read_by_its_pattern(read, written, time_format, use):
    rows, refused = read({"t": [written]}, x="t", time_format=time_format, **use)
    assert [x for each in rows.values() for x, _ in each] == [MIDNIGHT] and not refused


@pytest.mark.parametrize("never", ["9999-12-31", "9999-12-31T23:59:59Z"])
def test_an_open_ended_date_is_later_than_any_other_but_no_event_time(read, never):
    frame = {"t": ["2023-01-01", "2024-03-25", never]}
    assert kept(read(frame, where={"t": {"min": date(2024, 1, 1)}})) == [1, 2]
    assert kept(read(frame, where={"t": {"max": date(2024, 1, 1)}})) == [0]
    assert kept(read(frame, where={"t": date(9999, 12, 31)})) == [2]
    assert kept(read(frame, time="t")) == [0, 1]
    assert kept(read(frame, x="hour(t)", timezone="Asia/Tokyo")) == [0, 0]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (0.1, [0]),
        ([0.1, 0.7], [0, 2]),
        ({"max": 0.1}, [0]),
        ({"min": 0.7}, [2, 3]),
        (16777216.5, []),
    ],
)
def test_where_matches_the_float32_form_of_a_fraction(read, condition, expected):
    frame = {"p": pl.Series([0.1, 0.10000001, 0.7, 16777216], dtype=pl.Float32)}
    assert kept(read(frame, where={"p": condition})) == expected
