"""The live page's charts show ordinary data, and read out what the worker estimates."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import BAND, BLUE, GREEN, ORANGE, SHADE, keep_picture, painted, pixels
from tests.web.visitor import PHONE, numbers_in

DARKEST = (38, 24, 92)  # of a heat map
FAN = (0x1A, 0x50)  # opacities


def test_a_long_tail_leaves_room_for_the_body_and_has_its_quantiles(visitor):
    visitor.open("latency", "a")
    places = [numbers_in(visitor.point(share))[0] for share in (0.1, 0.3, 0.99)]
    assert places[0] < 80 < places[1] < 400 and places[2] > 20_000
    assert visitor.labels >= {"ms (log scale)", "100", "1000", "10,000", "median", "99%"}
    expect(visitor.page.locator("#facts th")).to_contain_text(["median", "99%", "99.9%"])
    keep_picture(visitor.page, "latency")
    visitor.page.get_by_label("Log scale").uncheck()
    visitor.poll()
    assert numbers_in(visitor.point(0.3))[0] > 5000


def test_a_skewed_heat_map_is_not_one_colour_and_can_be_zoomed(visitor):
    visitor.open("sizes", "a", stretch="off")
    dark = pixels(visitor.page, DARKEST)
    visitor.page.get_by_label("Log scale").check()
    visitor.poll()
    assert pixels(visitor.page, DARKEST) < 0.8 * dark
    keep_picture(visitor.page, "skewed-heat-map")

    def cell(share):
        visitor.point(share, share)
        return numbers_in(visitor.readout.locator(".at").inner_text())

    visitor.drag((0.2, 0.4), (0.3, 0.6))
    (left, right), (bottom, top) = visitor.zoom
    cells = [cell(share) for share in (0.1, 0.3, 0.5, 0.7, 0.9)]
    assert all(left < x < right and bottom < y < top for x, y in cells)
    assert len({x for x, _ in cells}) == len({y for _, y in cells}) == 5


def test_times_read_as_dates_and_hours_as_a_clock(visitor):
    visitor.open("trend", "a")
    assert visitor.point(0).startswith("when 2013-06-23 17:06")  # in Berlin
    assert visitor.labels >= {"2013-06-26", "when (Europe/Berlin)"}
    visitor.open("daily", "a")
    assert re.match(r"hour\(when\) 1[12]:\d\d\s", visitor.point(0.49))
    assert "12:00" in visitor.labels
    visitor.open("memory", "a")
    assert visitor.point(0).startswith("heap_bytes 1,372,000,000")


@pytest.mark.parametrize(
    ("model", "at", "point"),
    [
        ("trend", "2013-06-26", 1_372_197_600),
        ("trend", "2013-06-26T02:00Z", 1_372_212_000),
        ("trend", "2013-06-26T02:00:00+01:00", 1_372_208_400),
        ("daily", "11:48", 11.8),
    ],
)
def test_at_takes_what_the_page_shows(stage, model, at, point):
    assert stage.ask(f"/{model}/keys/a?at={at}")["points"] == [point]


@pytest.mark.parametrize("query", ["trend/keys/a?at=2013-02-30", "daily/keys/a?at=2013-06-26"])
def test_at_refuses_what_is_no_such_time(stage, query):
    assert "is not a point" in stage.ask(f"/{query}")["error"]


def test_a_small_range_far_from_zero_keeps_its_digits(visitor):
    visitor.open("mains", "a")
    _, value, lower, upper = numbers_in(visitor.point(0.26))
    assert lower < value < upper and value == pytest.approx(50.004, abs=1e-4)
    assert visitor.labels >= {"49.996", "50.004"}


def test_overlaid_keys_are_read_at_one_point_and_zoom_brings_finer_ones(visitor, stage):
    visitor.open("waves", "a", "d", zoom="0.4_0.41")
    readings = [numbers_in(visitor.point(share)) for share in (0.1, 0.3, 0.5, 0.7)]
    assert len({x for x, *_ in readings}) == 4
    visitor.page.get_by_label("Show all").click()
    visitor.poll()
    readings += [numbers_in(visitor.point(share)) for share in (0.05, 0.17, 0.39, 0.61)]
    for x, *shown in readings:
        found = [stage.ask(f"/waves/keys/{key}?at={x}") for key in "ad"]
        exact = [each[layer][0] for each in found for layer in ("estimate", "lower", "upper")]
        assert shown == pytest.approx(exact, abs=2e-3)


def test_a_model_with_fixed_points_is_read_only_at_them(visitor):
    visitor.open("fixed", "a", "b", zoom="0.3_0.9")
    assert {numbers_in(visitor.point(share))[0] for share in (0.1, 0.4, 0.9)} == {0.5, 0.8}
    expect(visitor.notices).to_be_empty()


def test_a_recent_curve_far_from_the_long_run_one_is_in_the_chart(visitor):
    visitor.open("jump", "a", bands="off")
    # Two nearly flat lines far apart take few of the rows. One alone is spread over the chart.
    assert painted(visitor.page, BLUE)["up"] < 0.25
    visitor.page.get_by_label("Recent curve").uncheck()
    assert painted(visitor.page, BLUE)["up"] > 0.6


def test_an_alarm_names_and_shades_the_coefficient_that_moved(visitor):
    visitor.open("effects", "a")
    expect(visitor.page.locator("#alarms")).to_contain_text("the coefficient of dose is higher")
    shaded = [pixels(visitor.page, BLUE, SHADE, place) for place in (0, 1)]
    assert shaded[1] > 10 * shaded[0]


@pytest.mark.parametrize("model", ["latency", "fan"])
def test_a_key_with_one_observation_is_shown(visitor, stage, model):
    fields = ("ms", "load", "wait")
    stage.send(("lone", dict.fromkeys(fields, 1)))
    for keys in (["lone"], ["lone", "a"]):
        visitor.open(model, *keys)
        visitor.chart.press("ArrowRight")
        visitor.chart.press("+")
        visitor.poll()
        expect(visitor.notices).to_be_empty()
        assert not re.search("NaN|undefined|null", visitor.page.inner_text("main"))
    for name in ("latency", "fan"):
        stage.delete_key(name, "lone")


def test_the_keyboard_reads_values_and_zooms(visitor):
    page = visitor.page
    visitor.open("waves", "a")
    visitor.chart.focus()
    places = []
    for key in ("Home", "ArrowRight", "End"):
        page.keyboard.press(key)
        places.append(numbers_in(visitor.readout.inner_text())[0])
    assert places[0] < places[1] < 0.05 and places[2] > 0.95
    page.keyboard.press("+")
    visitor.poll()
    assert visitor.zoom == [pytest.approx((0.5, 1), abs=0.02)]
    page.keyboard.press("0")
    assert visitor.zoom == []

    visitor.open("sizes", "a")
    visitor.chart.focus()
    cells = []
    for key in ("ArrowRight", "ArrowUp"):
        page.keyboard.press(key)
        cells.append(numbers_in(visitor.readout.locator(".at").inner_text()))
    assert cells[0][0] == cells[1][0] and cells[0][1] < cells[1][1]


def test_a_finger_selects_a_range_and_two_pinch(visitor):
    visitor.page.set_viewport_size(PHONE)
    visitor.open("waves", "a")
    visitor.touch((0.2, 0.8))
    assert visitor.zoom == [pytest.approx((0.2, 0.8), abs=0.02)]
    visitor.touch((0.35, 0.2), (0.65, 0.8))
    assert visitor.zoom == [pytest.approx((0.35, 0.65), abs=0.02)]


def test_a_fan_reads_out_each_level_with_its_band(visitor, stage):
    visitor.open("fan", "a")
    visitor.point(0.7)
    headings = visitor.readout.locator("th")
    expect(headings).to_contain_text(["Key", "5%", "median", "95%", "99.99%"])
    [x] = numbers_in(visitor.readout.locator(".at").inner_text())
    exact = stage.ask(f"/fan/keys/a?at={x}")
    cells = visitor.readout.locator("td").all_inner_texts()[1:]
    for level, cell in zip(exact["quantile_curves"], cells, strict=True):
        wanted = [exact[f"quantile_{layer}"][level][0] for layer in ("curves", "lower", "upper")]
        assert numbers_in(cell) == pytest.approx([v for v in wanted if v is not None], rel=2e-3)
    assert cells[-1].endswith("or more")
    assert visitor.labels >= {"median", "95%", "99.99%"}
    fan = painted(visitor.page, BLUE, FAN)
    assert fan["across"] > 0.8 and fan["up"] > 0.6
    keep_picture(visitor.page, "fan")


def test_of_many_keys_one_has_its_fan_and_a_level_can_be_compared(visitor):
    page = visitor.page

    def fanned():
        return [pixels(page, colour, FAN) > 10_000 for colour in (BLUE, ORANGE, GREEN)]

    visitor.open("fan", "a", "b", "c")
    assert fanned() == [True, False, False]
    visitor.point(0.5, 0.05)
    assert fanned() == [False, False, True]
    visitor.chart.press("ArrowDown")
    assert fanned() == [False, True, False]
    page.get_by_label("Level").select_option("0.95")
    expect(page.locator("#charts h2")).to_have_text("95% quantile of wait by load")
    assert all(pixels(page, colour, BAND) > 1000 for colour in (BLUE, ORANGE, GREEN))
    assert visitor.address["level"] == ["0.95"]


def test_two_inputs_have_a_choice_of_level(visitor, stage):
    visitor.open("fans", "a")
    for level, title in [("0.5", "Median of wait"), ("0.95", "95% quantile of wait")]:
        visitor.page.get_by_label("Level").select_option(level)
        expect(visitor.page.locator("#charts h2")).to_contain_text(title)
        visitor.point(0.6, 0.4)
        x, y = numbers_in(visitor.readout.locator(".at").inner_text())
        [exact] = stage.ask(f"/fans/keys/a?at={x},{y}")["quantile_curves"][level]
        assert float(visitor.readout.locator("b").inner_text()) == pytest.approx(exact, rel=2e-3)
