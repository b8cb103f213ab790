import gzip
import json
import os
import threading
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from stream_app.errors import UserError
from stream_app.files import ReadOptions, input_file, open_table
from stream_app.formats.columns import Fields
from stream_app.formats.times import TimeField
from stream_app.formats.values import as_number

TIME = TimeField("time")
FIELDS = Fields(("wind", "power"), ("turbine",), times=(TIME,))
CLEAN = """time,turbine,wind,power
2024-01-13 10:00:00,Tü1,7.25,1812.5
2024-02-01 11:10:00,T2,8.5,-12.25
2024-03-05 12:20:00,Tü1,9.125,2400
"""
TIMES = [(2024, 1, 13, 10, 0), (2024, 2, 1, 11, 10), (2024, 3, 5, 12, 20)]
EXPECTED = {
    "time": [datetime(*time, tzinfo=UTC).timestamp() for time in TIMES],
    "wind": [7.25, 8.5, 9.125],
    "power": [1812.5, -12.25, 2400],
    "turbine": ["Tü1", "T2", "Tü1"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
JSON_LINES = "".join(
    json.dumps(dict(zip(EXPECTED, row, strict=True))) + "\n"
    for row in zip(*EXPECTED.values(), strict=True)
)
JSON_ROWS = [json.loads(line) for line in JSON_LINES.splitlines()]


def with_dates(*days):
    text = CLEAN
    for iso, day in zip(("2024-01-13", "2024-02-01", "2024-03-05"), days, strict=True):
        text = text.replace(iso, day)
    return text


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def read(path, fields=FIELDS, **options):
    found = {name: [] for name in fields.names}
    with open_table(path, fields, ReadOptions(**options)) as table:
        for name in found:
            table.require(name, "the test")
        for [columns] in table.columns([fields]):
            for name, numbers in columns.numbers.items():
                found[name] += numbers.tolist()
            for time, seconds in columns.times.items():
                found[time.name] += seconds.tolist()
            for name, (codes, names) in columns.texts.items():
                found[name] += [names[code] for code in codes]
    return found, {reason: (skips.count, skips.first) for reason, skips in table.skipped.items()}


def messages(path, key=None):
    with open_table(path, Fields(texts=(key,) if key else ())) as table:
        return [
            (keys.names[code], json.loads(value))
            for keys, values in table.messages(key)
            for code, value in zip(keys.codes, values, strict=True)
        ]


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


RESAVINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1812", "1.812").replace("2400", "2.400"),
    "thousands spaces": GERMAN.replace("1812", "1\u00a0812"),
    "thousands commas": CLEAN.replace("1812.5", '"1,812.5"').replace("2400", '"2,400"'),
    "typographic minus": CLEAN.replace("-12.25", "\u221212.25"),
    "byte order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Wind farm, January to March,,\n,,,\n" + CLEAN,
    "details above": "Site,North\nSerial,123\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n  \n\n"),
    "header case": CLEAN.replace("time,turbine,wind,power", "Time , TURBINE,Wind,POWER"),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "trailing separator": each_line(lambda line: line + ","),
    "a cell of two lines": each_line(lambda line: line + ',"a ""b"",\nc"'),
    "inch marks": each_line(lambda line: line + ',5" pipe'),
    "day first": with_dates("13/01/2024", "01/02/2024", "05/03/2024"),
    "month first": with_dates("1/13/2024", "2/1/2024", "3/5/2024"),
    "dotted dates": with_dates("13.01.2024", "01.02.2024", "05.03.2024"),
    "month names": with_dates("13 Jan 2024", "1 February 2024", "5 Mar 2024"),
    "json lines": JSON_LINES,
    "json lines from windows": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("text", RESAVINGS.values(), ids=RESAVINGS)
def test_a_resaved_file_gives_the_clean_values(save, text):
    assert read(save(text)) == (EXPECTED, {})


@pytest.mark.parametrize("name", ["decimal commas", "day first", "all quoted", "title"])
def test_messages_carry_the_same_values(save, name):
    keys, rows = zip(*messages(save(RESAVINGS[name]), "turbine"), strict=True)
    assert list(keys) == EXPECTED["turbine"]
    assert [row["power"] for row in rows] == EXPECTED["power"]
    assert [as_number(row["time"], "UTC") for row in rows] == EXPECTED["time"]


def test_messages_keep_identifiers_and_text_exact(save):
    path = save(
        'id,serial,note,ok\n007,12345678901234567891,"1,5",TRUE\n8,1,"say ""hi""",\n9,2,x,\n'
    )
    first, second, _ = (row for _, row in messages(path))
    assert first == {"id": "007", "serial": 12345678901234567891, "note": "1,5", "ok": True}
    assert second == {"id": 8, "serial": 1, "note": 'say "hi"', "ok": None}


@pytest.mark.parametrize(
    ("text", "message", "way_out", "expected"),
    [
        ("wind;power\n1,234;5\n", "line 2.* 1,234", {"decimal": "comma"}, 1.234),
        ("wind;power\n1.234;5\n", "line 2.* 1.234", {"decimal": "comma"}, 1234),
        ('wind\n1.5\n"2,5"\n', "line 3.* 2,5.* 1.5 on line 2", {"decimal": "point"}, 1.5),
        ("wind\n02/01/1970\n", "day or the month", {"date_format": "%d/%m/%Y"}, 86400),
        ("time\n45304.5\n", "spreadsheet", {"date_format": "spreadsheet"}, 1705147200),
        ("time\n45304.5\n", "spreadsheet", {"date_format": "seconds"}, 45304.5),
        ("wind,é\n3,4\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, 3),
        ("wind,é\n3,4\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, 3),
    ],
)
def test_doubt_gives_a_message_and_an_option_settles_it(save, text, message, way_out, expected):
    fields = Fields(times=(TIME,)) if text[:4] == "time" else Fields(("wind",))
    with pytest.raises(UserError, match=message):
        read(save(text), fields)
    assert read(save(text), fields, **way_out)[0][fields.names[0]][0] == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "no header"),
        (CLEAN.replace("wind", "winds"), 'Did you mean "winds"'),
        (JSON_LINES.replace("wind", "Wind"), 'Did you mean "Wind"'),
        (each_line(lambda line: line + "," + line.split(",")[2]), 'two columns are "wind"'),
        (CLEAN.replace("T2", '"T2'), "line 3: a quotation mark"),
        (json.dumps({"rows": [{"wind": 1}]}, indent=1), "not an array of rows"),
        (json.dumps(JSON_ROWS)[:-9], "ends inside its JSON array"),
        (json.dumps(JSON_ROWS) * 2, "goes on after its JSON array"),
        (b"PK\x03\x04....", "save it as CSV"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
    ],
)
def test_an_unusable_file_names_the_cause(save, content, message):
    with pytest.raises(UserError, match=message):
        read(save(content))


def test_bad_rows_are_skipped_with_their_line_and_reason(save):
    bad = "\n2024-04-01,T3,1,5,100\n2024-04-01,T3,7\n2024-04-01,T3,#DIV/0!,1\nTotal,,24.875,4200\n"
    found, skipped = read(save(CLEAN + bad))
    assert found == EXPECTED
    assert skipped["wrong number of cells"] == (2, "line 6: 5 where the header has 4")
    assert skipped['"wind" is not a number'][1].startswith("line 8: '#DIV/0!'")
    assert skipped["a row of totals"] == (1, "line 9")

    found, skipped = read(save(JSON_LINES + '\n{"wind": \n{"wind": "calm"}\n', "data.jsonl"))
    assert found == EXPECTED
    assert {reason: first[:6] for reason, (_, first) in skipped.items()} == {
        "invalid json": "line 5",
        "wrong type": "line 6",
    }


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_as_its_elements_on_lines_are(save, indent):
    path = save("\ufeff\n " + json.dumps(JSON_ROWS, indent=indent))
    assert read(path) == (EXPECTED, {})
    assert messages(path, "turbine") == [(row["turbine"], row) for row in JSON_ROWS]
    found, skipped = read(save(json.dumps([*JSON_ROWS, 7, {"wind": "calm"}], indent=indent)))
    assert found == EXPECTED
    assert [first[:9] for _, first in skipped.values()] == ["element 4", "element 5"]


@pytest.mark.parametrize("block_bytes", [7, 16, 101])
def test_an_array_on_one_line_is_read_in_pieces_whatever_its_strings_hold(
    save, monkeypatch, block_bytes
):
    keys = ['a"],', "\\", '\\"}', "[{ü", "\n,"] * 8
    rows = [{"turbine": key, "wind": [n, n], "more": {"a": [{}]}} for n, key in enumerate(keys)]
    monkeypatch.setattr(input_file, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(input_file, "MAX_LINE_CHARACTERS", 200)
    path = save(json.dumps(rows, ensure_ascii=False))
    found, skipped = read(path, Fields(("wind",), ("turbine",)))
    assert (found["turbine"][::2], found["wind"][1::2], skipped) == (keys, [*range(40)], {})


def test_total_is_a_key_where_other_rows_have_it_too(save):
    found, skipped = read(save("cpu,load\ntotal,1\n0,2\ntotal,3\n"), Fields(("load",), ("cpu",)))
    assert (found["cpu"], skipped) == (["total", "0", "total"], {})


@pytest.mark.parametrize("block_bytes", [101, 256, 1000])
def test_block_boundaries_change_nothing(save, monkeypatch, block_bytes):
    rows = [f'{n},5;"Tü\r\n{n}"' if n % 3 else f"{n},5;Tü{n}" for n in range(100)]
    path = save("\r\n".join(["wind;turbine", *rows, "calm;T"]))
    whole = read(path, Fields(("wind",), ("turbine",)))
    monkeypatch.setattr(input_file, "BLOCK_BYTES", block_bytes)
    assert read(path, Fields(("wind",), ("turbine",))) == whole
    assert whole[0]["wind"] == [n + 0.5 for n in range(100)]
    assert whole[1]['"wind" is not a number'][1].startswith("line 168")


def test_timestamps_read_in_bulk_equal_those_read_singly(save):
    stamps = ["2024-03-31 02:30:00", "2023-11-16T18:17:03.9799609", "2024-06-01T00:00:00.5Z"]
    stamps += ["2024-06-01T00:00:00+05:30", "2024-06-01", "1969-12-31 23:59:59.25"]
    path = save("\n".join(["time", *stamps]))
    for zone in ("UTC", "Europe/Berlin"):
        for fields in (Fields(("time",), timezone=zone), Fields(timezone=zone, times=(TIME,))):
            assert read(path, fields)[0]["time"] == [as_number(stamp, zone) for stamp in stamps]


def test_parquet_with_typed_and_nested_columns(tmp_path):
    frame = pl.DataFrame(EXPECTED).with_columns(
        time=pl.from_epoch(pl.col("time").cast(int)).dt.replace_time_zone("UTC"),
        turbine=pl.col("turbine").cast(pl.Categorical),
        wind=pl.col("wind").cast(pl.Float32),
        rotor=pl.struct(speed=pl.col("power")),
        tags=pl.lit(["a", "b"]),
    )
    frame.write_parquet(path := tmp_path / "farm [1].parquet")
    assert read(path) == (EXPECTED, {})
    assert read(path, Fields(("rotor.speed",)))[0]["rotor.speed"] == EXPECTED["power"]
    key, first = messages(path, "turbine")[0]
    assert (key, first["time"], first["rotor.speed"]) == ("Tü1", "2024-01-13T10:00:00Z", 1812.5)
    with pytest.raises(UserError, match="not single values"):
        read(path, Fields(("tags",)))


def test_gzip(save):
    assert read(save(gzip.compress(CLEAN.encode()), "data.csv.gz")) == (EXPECTED, {})


def test_a_pipe_gives_its_rows_before_it_closes(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    first_was_read = threading.Event()

    def write():
        with path.open("w") as pipe:
            print("wind\n1", file=pipe, flush=True)
            print(2 if first_was_read.wait(20) else -1, file=pipe)

    threading.Thread(target=write, daemon=True).start()
    fields = Fields(("wind",))
    with open_table(path, fields) as table:
        runs = table.columns([fields])
        assert next(runs)[0].numbers["wind"].tolist() == [1]
        first_was_read.set()
        assert next(runs)[0].numbers["wind"].tolist() == [2]


def test_air_quality(shared_data):
    path = shared_data / "AirQualityUCI.csv"
    cells = [line.split(";") for line in path.read_text().splitlines()[1:9358]]
    found, skipped = read(path, Fields(("C6H6(GT)", "AH")))
    np.testing.assert_array_equal(found["C6H6(GT)"], [float(c[5].replace(",", ".")) for c in cells])
    np.testing.assert_array_equal(found["AH"], [float(c[14].replace(",", ".")) for c in cells])
    assert not skipped
