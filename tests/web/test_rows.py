from msgspec.structs import replace

from stream_app.web.rows import as_rows
from stream_app.wire.snapshot import decode_snapshot
from tests.manual import DOCS, blocks

SNAPSHOT = decode_snapshot(blocks(DOCS / "messages.md", "json")[-1])


def test_a_single_input_is_x_too_and_no_input_hides_another_column():
    [row, _] = as_rows(SNAPSHOT, 0, ascending=True).rows
    assert (row["x"], row["wind_speed"], row["fan_lower"]) == (3.0, 3.0, None)
    [row, _] = as_rows(replace(SNAPSHOT, inputs=["lower"]), 0, ascending=True).rows
    assert (row["input_lower"], row["lower"]) == (3.0, 9.8)


def test_the_fan_reaches_the_median_when_all_levels_are_on_one_side():
    curves = {"0.9": [20, 21], "0.99": [30, 31]}
    fan = replace(SNAPSHOT, quantile_curves=curves, quantile_lower=curves, quantile_upper=curves)
    [row, _] = as_rows(fan, 0, ascending=True).rows
    assert (row["fan_lower"], row["fan_upper"]) == (11.2, 30)
