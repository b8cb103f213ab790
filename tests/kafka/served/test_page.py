"""The live page in headless Chromium, on two real workers."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.browser import BAND, BLUE, ORANGE, SHADE, chromium, keep_picture, pixels, watch
from tests.kafka.served.fleet import KEYS, SCRIPT, TOKEN, WORN, key_path

HEALTHY = re.compile("^(Live|Idle)$")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, fleet):
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    faults = watch(page, fleet.pair[0].url)
    yield page
    page.close()
    assert faults == []


def visit(page, fleet, model=None, keys=()):
    choice = [("model", model), *(("key", key) for key in keys)] if model else []
    page.goto(f"{fleet.pair[0].url}/#{urlencode(choice)}")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text(HEALTHY)


def test_a_key_that_looks_like_a_script_is_text_and_its_curve_updates(page, fleet):
    visit(page, fleet)
    expect(page.locator("#keys li")).to_have_count(len(KEYS))
    page.get_by_label("Search keys").fill("<SCRIPT>")
    expect(page.locator("#keys button")).to_have_text([SCRIPT])
    page.get_by_role("button", name=SCRIPT).click()
    cells = page.locator("#facts td")
    expect(page.locator("#facts td:first-child")).to_have_text([SCRIPT])
    expect(cells.nth(1)).to_have_text(f"{fleet.sent[SCRIPT]:,}")
    drawn = page.locator("#charts canvas").evaluate("canvas => canvas.toDataURL()")

    fleet.feed([SCRIPT], 4000)
    expect(cells.nth(1)).to_have_text(f"{fleet.sent[SCRIPT]:,}")
    assert page.locator("#charts canvas").evaluate("canvas => canvas.toDataURL()") != drawn
    assert page.locator("body script").count() == 0
    assert fleet.ask(key_path("power", SCRIPT))[1]["n"] == fleet.sent[SCRIPT]
    keep_picture(page, "script")


def test_keys_are_overlaid_with_their_bands_and_cmse(page, fleet):
    visit(page, fleet, "winds", ["T01"])
    assert pixels(page, BLUE) > 500 and pixels(page, ORANGE) == 0
    page.get_by_label("Overlay ..").check()
    expect(page.locator("#facts td:first-child")).to_have_text(["T01", ".."])
    assert pixels(page, ORANGE) > 500 and pixels(page, ORANGE, within="#history") > 0
    keep_picture(page, "overlay")
    with_band = pixels(page, BLUE, BAND)
    page.get_by_label("95% band").uncheck()
    assert pixels(page, BLUE, BAND) < with_band / 3
    page.reload()
    expect(page.locator("#facts td:first-child")).to_have_text(["T01", ".."])


def test_drift_is_drawn_over_the_long_run_curve_with_its_range(page, fleet):
    visit(page, fleet, "power", [WORN])
    page.get_by_label("Order of keys").select_option("drift")
    expect(page.locator("#keys li").first).to_contain_text(f"{WORN}drift")
    expect(page.locator("#alarms")).to_contain_text("below the long-run curve")
    assert pixels(page, BLUE, SHADE) > 10_000
    keep_picture(page, "drift")
    with_recent = pixels(page, BLUE)
    page.get_by_label("Recent curve").uncheck()
    assert pixels(page, BLUE) < with_recent - 100


def test_coefficients_and_heat_maps_are_drawn(page, fleet):
    visit(page, fleet, "effects", ["T01", "T03"])
    expect(page.locator("#charts h2")).to_have_text(["Intercept", "Coefficient of celsius"])
    assert pixels(page, ORANGE, place=1) > 300
    keep_picture(page, "coefficients")

    page.get_by_label("Model").select_option("surface")
    expect(page.locator("#charts h2")).to_contain_text(["kw by wind, celsius"])
    page.get_by_label("Overlay T05").check()
    expect(page.locator("#charts canvas")).to_have_count(2)
    assert pixels(page, (32, 144, 152), place=1) > 100  # the middle of the colour scale
    page.locator("#charts .u-over").first.hover()
    expect(page.locator("#charts .readout").first).to_contain_text(re.compile("wind .*, celsius "))
    keep_picture(page, "heat-maps")


def test_a_wrong_token_and_a_lost_worker_are_named(page, fleet):
    page.goto(fleet.pair[0].url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#login")).to_contain_text("That token was refused")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text(HEALTHY)
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The worker does not answer")
    page.context.set_offline(False)
    expect(page.get_by_role("status")).to_have_text(HEALTHY)
