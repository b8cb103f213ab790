"""What `fit` shows of several keys and several models."""

import json

import numpy as np
import pytest
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from msgspec.structs import replace
from rich.console import Console

from stream_app.display.reading import explain_lookalikes
from stream_app.display.tables import curve_detail
from stream_app.display.text import figures, key_order
from stream_app.errors import UserError
from stream_app.wire.snapshot import decode_snapshot
from tests.commands.running import cells, drawn, fit, snapshots

SITES = [10, 2, -1]
CONFIG = """
[[model]]
name = "absent"
estimator = "density"
x = ["wind", "pitch", "yaw"]
c = 1
at = [[1, 1, 1]]
half_life = "1h"
[[model]]
name = "first"
estimator = "density"
x = "a"
[[model]]
name = "second"
estimator = "regression"
x = "a"
y = "y"
"""


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """y is uniform from 10 times the site's number to 1 more."""
    a, b, noise = np.random.default_rng(1).random((3, 900))
    site = np.resize(SITES, 900)
    path = tmp_path_factory.mktemp("report") / "sites.csv"
    table = np.column_stack([site, a, b, 10 * site + noise])
    np.savetxt(path, table, "%g", ",", header="site,a,b,y", comments="")
    path.with_suffix(".toml").write_text(CONFIG)
    return path


def test_each_keys_quantiles_are_shown(sites):
    summary = fit(sites, "--x", "y", "--by", "site", "--quantiles", "0.5,0.9").stdout
    expected = [[site, 10 * site + 0.5, 10 * site + 0.9] for site in sorted(SITES)]
    _, *rows = cells(summary, ["key", "median", "90%"])
    np.testing.assert_allclose(np.array(rows, float), expected, atol=0.15)


def test_numeric_keys_are_in_the_order_of_their_values_everywhere(sites):
    flags, expected = [sites, "--x", "a", "--by", "site"], ["-1", "2", "10"]
    assert [row[0] for row in cells(fit(*flags).stdout, ["key", "curve"])[1:]] == expected
    assert [snapshot["key"] for snapshot in snapshots(*flags)] == expected
    assert [text.get_text() for text in drawn(*flags)[0].get_legend().get_texts()] == expected


def test_the_order_of_keys_with_text_fractions_and_several_fields():
    keys = [
        "",
        "-10",
        "-2",
        "0.25",
        "0.5",
        "2/9",
        "2/10",
        "10/1",
        "1e3",
        "T2",
        "T10",
        "a/2",
        "a/10",
    ]
    keys[9:9] = ["1800000000000000001", "1800000000000000002"]
    assert sorted(keys[1::2] + keys[::2], key=key_order) == keys


def test_points_have_the_colour_of_their_keys_curve(sites):
    [axes] = drawn(sites, "--x", "a", "--y", "y", "--by", "site")
    clouds = [each for each in axes.collections if isinstance(each, PathCollection)]
    heights = {tuple(c.get_facecolor()[0, :3]): c.get_offsets()[:, 1] for c in clouds}
    assert len(heights) == 3
    for line in axes.lines:
        own = heights[to_rgb(line.get_color())]
        assert len(own) == 300 and np.abs(own - line.get_ydata().mean()).max() < 1


def test_heat_maps_side_by_side_share_their_scales(sites):
    maps = drawn(sites, "--x", "a", "--x", "b", "--y", "y", "--by", "site")
    [(colours, _, _)] = {(m.collections[0].get_clim(), m.get_xlim(), m.get_ylim()) for m in maps}
    assert [axes.get_title("left").split()[4] for axes in maps] == ["-1", "2", "10"]
    assert colours == pytest.approx((-9.5, 100.5), abs=0.5)


def test_rounding_error_about_zero_prints_as_zero_and_small_numbers_do_not(sites):
    def shown(snapshot):
        console = Console(width=100)
        with console.capture() as capture:
            console.print(curve_detail(snapshot, 100))
        return capture.get()

    zero = 1.776e-15
    density = decode_snapshot(fit(sites, "--x", "a", "--json").stdout)
    curve = {"points": [zero, 8], "estimate": [-0.0, 9], "lower": [-zero, 8], "upper": [zero, 10]}
    density = replace(density, **curve, quantiles={"0.01": zero})
    assert cells(shown(density), ["quantile"])[1] == ["a", "0"]
    regression = shown(replace(density, quantiles=None, response="y"))
    assert cells(regression, ["a", "y"])[1] == ["0", "0", "0", "to", "0"]
    assert "e-15" not in regression and "-0" not in regression
    assert figures([zero, 3e-15], 4) == ["1.776e-15", "3e-15"]


def test_a_response_that_is_always_zero_prints_as_zero(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,y\n" + "".join(f"{n},0\n" for n in range(200)))
    assert "e-" not in fit(path, "--x", "a", "--y", "y").stdout.partition("Read")[0]


def test_keys_that_differ_only_by_case_or_spaces_get_a_remark(tmp_path, sites):
    keys = ["North 1", "north1", "T2", "T2 ", "T3"]
    path = tmp_path / "rows.json"
    path.write_text(json.dumps([{"site": key, "a": 1} for key in keys]))
    summary = fit(path, "--x", "a", "--by", "site").stdout
    assert 'have separate curves: "North 1" and "north1"; "T2" and "T2 ".' in summary
    assert "case or spaces" not in fit(sites, "--x", "a", "--by", "site").stdout
    many = explain_lookalikes(f"{letter}{number}" for number in range(50) for letter in "tT")
    assert many.endswith('"T2" and "t2"; and 94 more.')


def test_a_model_whose_columns_are_absent_is_left_out_with_a_remark(sites):
    flags = [sites, "--config", sites.with_suffix(".toml")]
    assert [(s["model"], s["n"]) for s in snapshots(*flags)] == [("first", 900), ("second", 900)]
    assert 'Left out: model "absent" reads field "pitch", but' in fit(*flags, "--json").stderr
    assert len(drawn(*flags)) == 2


def test_with_no_flags_a_column_x_alone_gives_its_density(tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,z\n1,2\n3,4\n")
    assert [(s["model"], s["n"]) for s in snapshots(path)] == [("density", 2)]


def test_model_chooses_among_the_configured_ones(sites):
    flags = [sites, "--config", sites.with_suffix(".toml"), "--model", "second"]
    assert [snapshot["model"] for snapshot in snapshots(*flags)] == ["second"]
    assert "Left out" not in fit(*flags).stdout
    for more, message in [
        ("--model absent", 'model "absent" reads field'),
        ("--model frist", 'has the models "absent", "first", "second". Did you mean "first"'),
        ("--x a", "give one"),
    ]:
        with pytest.raises(UserError, match=message):
            fit(*flags, *more.split())
