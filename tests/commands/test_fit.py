import re
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread

from estimators import Regression
from stream_app.engine.digits import rounded
from stream_app.errors import UserError
from tests.commands.running import fit, snapshots

HOSTILE = "[red]$\\frac$\x1b[2J"


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """Two turbines of 300 rows, of which ten each hold a sentinel, and one with no power."""
    random = np.random.default_rng(1)
    wind, pitch = random.uniform(3, 12, (2, 600))
    power = wind**3 + pitch * wind + random.normal(0, 20, 600)
    power[:20] = -9999
    lines = [
        f"2024-01-01T{row % 24:02}:30:00,{['A', HOSTILE][row % 2]},{w},{p},{y}"
        for row, (w, p, y) in enumerate(zip(wind, pitch, power, strict=True))
    ]
    path = tmp_path_factory.mktemp("fit") / "farm.csv"
    path.write_text("\n".join(["at,turbine,wind,pitch,power", *lines, "2024-01-02,idle,5,5,"]))
    return path, wind, power


def test_curves_equal_the_librarys(farm):
    path, wind, power = farm
    found = snapshots(path, "--x", "wind", "--y", "power", "--by", "turbine", "--missing", -9999)
    assert [(snapshot["key"], snapshot["n"]) for snapshot in found] == [("A", 290), (HOSTILE, 290)]
    curve = Regression()
    curve.update(wind[20::2], power[20::2])
    expected = rounded(curve.snapshot())
    np.testing.assert_array_equal(np.array(found[0]["estimate"], float), expected.estimate)
    assert found[0]["cmse"] == expected.cmse


def test_the_summary_accounts_for_every_row_and_shows_keys_as_text(farm):
    flags = ["--x", "wind", "--y", "power", "--by", "turbine", "--missing", -9999]
    summary = fit(farm[0], *flags).stdout
    assert "Read 601 rows" in summary
    assert 'Skipped 21 rows with no value of "power"' in summary
    assert "every row of idle" in summary
    assert "[red]$\\frac$\\x1b[2J" in summary


def test_what_is_set_aside_is_named_over_all_keys(farm):
    flags = ["--x", "wind", "--y", "power", "--by", "turbine"]
    remark = 'Set aside 20 rows as absurd or out of bounds: "power" = -9999 in 20.'
    assert remark in fit(farm[0], *flags).stdout
    assert remark in fit(farm[0], *flags, "--json").stderr
    for snapshot in snapshots(farm[0], *flags):
        assert (snapshot["n"], snapshot["set_aside"]) == (300, 10)
        assert snapshot["set_aside_values"] == [{"field": "power", "value": -9999, "n": 10}]
    assert "Set aside" not in fit(farm[0], *flags, "--missing", -9999).stdout


def test_configured_models_with_conditions_and_hours(farm, tmp_path):
    config = tmp_path / "models.toml"
    config.write_text(
        'missing = [-9999]\n[[model]]\nname = "daily"\nestimator = "regression"\nx = "hour(at)"\n'
        'y = "power"\ntime = "at"\nwhere = { turbine = "A" }\n'
        '[[model]]\nname = "wind"\nestimator = "density"\nx = "wind"\nkey = []\n'
    )
    daily, wind = snapshots(farm[0], "--config", config, "--by", "turbine")
    assert (daily["key"], daily["n"], daily["time"]) == ("A", 290, "2024-01-01T22:30:00Z")
    assert (wind["key"], wind["n"]) == ("all", 601)


@pytest.mark.parametrize(
    "flags",
    [
        "--x wind",
        "--x wind --y power --by turbine --set c=1 --set at=[4,6,8,10]",
        "--x wind --x pitch --y power",
        "--u wind --x pitch --y power",
        "--x wind --y power --by turbine --quantiles 0.1,0.9",
    ],
)
def test_plots(farm, tmp_path, flags):
    fit(farm[0], *flags.split(), "--missing", -9999, "--plot", tmp_path / "curves.png")
    pixels = imread(tmp_path / "curves.png")[..., :3]
    assert np.count_nonzero(np.ptp(pixels, axis=2) > 0.3) > 500, "nothing was drawn in colour"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--x wnd", 'reads field "wnd".*Did you mean "wind"'),
        ("", "Name the columns with --x"),
        ("--y power", "--y needs --x"),
        ("--x turbine", 'gives no curve.*"turbine" is not a number.*line 2'),
        ("--x wind --set kernal=gaussian", 'Did you mean "kernel"'),
        ("--x wind --set half_life=1h", "--set time=COLUMN"),
        ("--x wind --plot curves.doc", ".png"),
    ],
)
def test_mistakes_name_the_way_out(farm, flags, message):
    with pytest.raises(UserError, match=message):
        fit(farm[0], *flags.split())


def test_air_quality(shared_data):
    flags = ["--x", "T", "--y", "C6H6(GT)", "--missing", "-200"]
    [snapshot] = snapshots(shared_data / "AirQualityUCI.csv", *flags)
    assert snapshot["n"] == 8991
    assert -5 < min(snapshot["points"]) < max(snapshot["points"]) < 50
    # The rows from 19 to 21 degrees average 11.26.
    estimate = np.array(snapshot["estimate"], float)
    assert np.interp(20, snapshot["points"], estimate) == pytest.approx(11.26, abs=0.5)


def test_an_error_is_one_line_with_status_1():
    command = [sys.executable, "-m", "stream_app", "fit", "-", "--x", "wind"]
    done = subprocess.run(command, input="a,b\n1,2\n", capture_output=True, text=True)
    expected = 'livecurve: model "density" reads field "wind", but standard input has "a", "b".\n'
    assert (done.returncode, done.stdout, done.stderr) == (1, "", expected)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("stream_app.commands", {"numpy", "pydantic", "rich", "aiokafka", "polars"}),
        ("estimators", {"faust", "aiokafka", "stream_app"}),
    ],
)
def test_imports_stay_light(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert module in loaded and not unwanted & set(loaded)


def test_a_value_that_is_set_aside_is_not_drawn(tmp_path):
    rows = [f"{k % 50},{-9999 if k % 3 == 0 else k % 50 + k % 7}\n" for k in range(600)]
    (tmp_path / "rows.csv").write_text("a,b\n" + "".join(rows))
    fit(tmp_path / "rows.csv", "--x", "a", "--y", "b", "--plot", tmp_path / "curve.svg")
    # matplotlib notes each label of an axis in a comment.
    labels = re.findall(r"<!-- (.*?) -->", (tmp_path / "curve.svg").read_text())
    assert "50" in labels
    assert not any(label.endswith("000") for label in labels)
