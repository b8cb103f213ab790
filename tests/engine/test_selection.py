import json
from datetime import datetime

import numpy as np

from stream_app.config import model_settings
from stream_app.engine import Skip, fields_of, select
from stream_app.formats.observations import ObservationDecoder
from stream_app.formats.records import Records
from stream_app.wire.rows import SortedRows


def selected(observations, **settings):
    """Each key's rows, without the time unless a field gives it, and what was skipped."""
    model = model_settings(**{"name": "m", "estimator": "density", "x": "x"} | settings)
    records = Records.of([(b"record", json.dumps(value).encode()) for value in observations])
    rows, skipped = select(model, ObservationDecoder(fields_of(model)).decode(records).columns)
    width = None if model.time else -1
    return {own.key: own.with_times()[:, :width].tolist() for own in SortedRows([rows])}, skipped


def test_the_key_comes_from_the_record_from_fields_or_from_nowhere():
    rows = [{"x": 1, "a": "p/q", "b": "r"}, {"x": 2, "a": "p", "b": "q/r"}, {"x": 3, "a": "p"}]
    assert selected(rows)[0] == {"record": [[1], [2], [3]]}
    assert selected(rows, key=[])[0] == {"all": [[1], [2], [3]]}
    assert selected(rows, key="a")[0] == {"p/q": [[1]], "p": [[2], [3]]}
    assert selected(rows, key=["a", "b"]) == (
        {"p\\/q/r": [[1]], "p/q\\/r": [[2]]},
        {Skip("missing", "b"): 1},
    )


def test_where_keeps_matching_rows_and_counts_the_others():
    rows = {
        "x": [1, 2, 3, 4, 5],
        "status": ["on", "off", "on", "on", 7],
        "pitch": [5, 0, 6, None, 0],
    }
    kept, skipped = selected([rows], where={"status": ["on", 7], "pitch": {"max": 5}})
    assert kept == {"record": [[1], [5]]}
    assert skipped == {Skip("where", "status"): 1, Skip("where", "pitch"): 2}


def test_sentinels_and_bad_weights_are_skipped():
    kept, skipped = selected(
        [{"x": [-200, 1, 2, 4], "w": [1, 0, 3, 1e300]}], missing=[-200], weight="w"
    )
    assert kept == {"record": [[2, 3]]}
    assert skipped == {Skip("missing", "x"): 1, Skip("weight", "w"): 2}


def test_the_hour_follows_the_zone_through_a_change_of_clocks():
    times = ["2026-03-29T00:30:00Z", "2026-03-29T01:30:00Z", None]
    rows = [{"t": times, "x": 1}]
    assert selected(rows, x="hour(t)", timezone="Europe/Berlin")[0] == {"record": [[1.5], [3.5]]}
    assert list(selected(rows, key="hour(t)", timezone="Europe/Berlin")[0]) == ["1", "3"]


def test_event_time_may_be_text_or_any_epoch_unit():
    second = datetime.fromisoformat("2027-01-02T10:00:00Z").timestamp()
    times = [
        "2027-01-02T10:00:00Z",
        second,
        second * 1e3,
        second * 1e6,
        second * 1e9,
        1e300,
        -1e300,
    ]
    kept, skipped = selected([{"x": 1, "t": times}], time="t")
    np.testing.assert_allclose(kept["record"], [[1, second]] * 5, rtol=1e-15)
    assert skipped == {Skip("missing", "t"): 2}
