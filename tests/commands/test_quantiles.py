"""Quantiles in the tables and pictures of `fit` and `watch`."""

import io

import numpy as np
import pytest
from matplotlib.collections import FillBetweenPolyCollection, PathCollection
from rich.console import Console

from stream_app.display.board import Board, log_line
from stream_app.errors import UserError
from stream_app.wire.snapshot import decode_snapshot
from tests.commands.running import cells, drawn, fit, snapshots

FAN = ["--x", "load", "--y", "latency"]


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """Latency is uniform from the load to 10 more, and 100 higher at the second site."""
    load, size, noise = np.random.default_rng(1).uniform(0, 10, (3, 4000))
    site = np.arange(4000) % 2
    path = tmp_path_factory.mktemp("quantiles") / "requests.csv"
    table = np.column_stack([site, load, size, load + noise + 100 * site])
    np.savetxt(path, table, "%g", ",", header="site,load,size,latency", comments="")
    return path


@pytest.mark.parametrize(
    "levels",
    ["--quantiles 0.9,0.1", "--quantiles 0.1 --quantiles 0.9", "--set quantiles=[0.1,0.9]"],
)
def test_levels_with_a_response_give_quantile_curves(requests, levels):
    found, _ = snapshots(requests, *FAN, "--by", "site", *levels.split(), "--set", "at=[5]")
    assert found["estimator"] == "quantile-regression"
    expected = {"0.1": [pytest.approx(6, abs=0.4)], "0.9": [pytest.approx(14, abs=0.4)]}
    assert found["quantile_curves"] == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--x load --quantiles 99", "--quantiles 99: give levels between 0 and 1"),
        ("--x load --quantiles p99", "--quantiles p99: give levels"),
        ("--x load --x size --quantiles 0.5", "a density of one input"),
        ("--x load --y latency --estimator regression --quantiles 0.5", "a quantile-regression"),
    ],
)
def test_mistaken_levels_name_the_way_out(requests, flags, message):
    with pytest.raises(UserError, match=message):
        fit(requests, *flags.split())


def test_the_table_has_a_column_for_each_level_and_the_median(requests):
    flags = [*FAN, "--quantiles", "0.1,0.9", "--set", "at=[2,8]", "--set", "where={site=0}"]
    titles, *rows = cells(fit(requests, *flags).stdout, ["load"])
    assert titles == ["load", "10%", "median", "90%"]
    np.testing.assert_allclose(np.array(rows, float), [[2, 3, 7, 11], [8, 9, 13, 17]], atol=0.5)


def test_keys_with_different_ranges_are_shown_at_about_the_same_points(tmp_path):
    rows = [f"{key},{x / 10},{x % 7}\n" for key in (0, 1) for x in range(100 * key, 1000)]
    (path := tmp_path / "rows.csv").write_text("k,a,y\n" + "".join(rows))
    summary = fit(path, "--x", "a", "--y", "y", "--by", "k", "--quantiles", 0.9).stdout
    points = np.array(cells(summary, ["key", "a"])[1:], float)[:, 1]
    np.testing.assert_allclose(points[:3], points[3:], atol=1)


def test_levels_that_do_not_fit_the_width_go_on_below_with_every_digit(requests):
    levels = [f"0.{percent}" for percent in range(11, 50)] + ["0.9999999"]
    words = fit(requests, "--x", "load", "--quantiles", ",".join(levels)).stdout.split()
    assert [w for w in words if w.endswith("%")] == [f"{p}%" for p in [*range(11, 50), 99.99999]]


def test_one_key_is_drawn_as_a_median_inside_a_fan_over_its_points(requests):
    [axes] = drawn(requests, *FAN, "--quantiles", "0.1,0.9", "--set", "where={site=0}")
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    assert labels == ["90%", "median, with its 95% band", "10%"]
    heights = sorted(np.interp(5, *line.get_data()) for line in axes.lines)
    np.testing.assert_allclose(heights, [6, 10, 14], atol=0.5)
    shades = [each for each in axes.collections if isinstance(each, FillBetweenPolyCollection)]
    covered = [any(s.get_paths()[0].contains_point((5, y)) for s in shades) for y in (5, 7, 13, 15)]
    assert covered == [False, True, True, False]
    [points] = (each for each in axes.collections if isinstance(each, PathCollection))
    assert len(points.get_offsets()) == 2000


def test_several_keys_have_their_medians_together_and_then_a_fan_each(requests):
    together, first, second = drawn(requests, *FAN, "--quantiles", "0.1,0.9", "--by", "site")
    assert [len(axes.lines) for axes in (together, first, second)] == [2, 3, 3]
    assert first.get_ylim() == second.get_ylim()


def test_two_inputs_have_a_map_for_the_outer_levels_and_the_median(requests):
    flags = [*FAN, "--x", "size", "--quantiles", "0.1,0.2,0.9", "--set", "where={site=0}"]
    maps = drawn(requests, *flags)
    assert [axes.get_title("left").rpartition(": ")[2] for axes in maps] == ["10%", "median", "90%"]
    means = [axes.collections[0].get_array().mean() for axes in maps]
    np.testing.assert_allclose(means, [6, 10, 14], atol=0.5)


def test_watch_shows_quantiles_where_there_is_room(requests):
    def board(flags, height):
        lines = fit(requests, *flags, "--by", "site", "--json").stdout.splitlines()
        view, output = Board(), io.StringIO()
        view.apply({(s.model, s.key): s for s in map(decode_snapshot, lines)})
        Console(file=output, width=100).print(view.render(100, height))
        assert len(output.getvalue().splitlines()) <= height
        return output.getvalue()

    fan = [*FAN, "--estimator", "quantile-regression"]
    assert len(cells(board(fan, 24), ["key", "load", "5%", "median", "95%"])) == 7
    assert "median" not in board(fan, 10)
    assert "99.9%" in board(["--x", "load"], 24)
    density = decode_snapshot(fit(requests, "--x", "site", "--quantiles", 0.999, "--json").stdout)
    assert log_line(("m", "k"), density).endswith("  q0.999=1")
