"""The live page in headless Chromium. Set LIVECURVE_SCREENSHOTS to a folder to keep pictures."""

import os
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.kafka.served.fleet import KEYS, SCRIPT, TOKEN, WORN, key_path
from tests.programs import program

BLUE, ORANGE = (0x2F, 0x7A, 0xE5), (0xE8, 0x80, 0x2A)  # of the first and second key
PIXELS = """(canvas, wanted) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) {
    const near = wanted.colour.every((part, place) => Math.abs(data[at + place] - part) < 14);
    count += near && wanted.least <= data[at + 3] && data[at + 3] <= wanted.most;
  }
  return count;
}"""
LINE, BAND, SHADE = (200, 255), (0x2E, 0x32), (0x15, 0x17)  # opacities

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser, fleet):
    """Fails the test on any dialog, script error, blocked content or request to another site."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(fleet.pair[0].url) or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


def visit(page, fleet, model=None, keys=()):
    choice = [("model", model), *(("key", key) for key in keys)] if model else []
    page.goto(f"{fleet.pair[0].url}/#{urlencode(choice)}")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Live")


def pixels(page, colour, opacity=LINE, place=0, within="#charts"):
    page.evaluate("new Promise(requestAnimationFrame)")
    wanted = {"colour": colour, "least": opacity[0], "most": opacity[1]}
    return page.locator(f"{within} canvas").nth(place).evaluate(PIXELS, wanted)


def keep_picture(page, name):
    if folder := os.environ.get("LIVECURVE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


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
    expect(page.locator("#charts .readout").first).to_contain_text(" at (")
    keep_picture(page, "heat-maps")


def test_a_wrong_token_and_a_lost_worker_are_named(page, fleet):
    page.goto(fleet.pair[0].url)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#login")).to_contain_text("That token was refused")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Live")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The worker does not answer")
    page.context.set_offline(False)
    expect(page.get_by_role("status")).to_have_text("Live")
