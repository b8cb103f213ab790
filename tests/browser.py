"""Headless Chromium, and looking at what the live page has drawn."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.programs import program

BLUE, ORANGE, GREEN = (0x2F, 0x7A, 0xE5), (0xE8, 0x80, 0x2A), (0x1F, 0xA6, 0x7A)  # of three keys
LINE, BAND, SHADE = (200, 255), (0x2E, 0x32), (0x15, 0x17)  # opacities
_FRUGAL = ["--disable-gpu", "--disable-software-rasterizer", "--renderer-process-limit=1"]
_PAINTED = """(canvas, wanted) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const [columns, rows] = [new Set(), new Set()];
  let count = 0;
  for (let at = 0; at < data.length; at += 4) {
    if (data[at + 3] < wanted.least || data[at + 3] > wanted.most) continue;
    if (wanted.colour.some((part, place) => Math.abs(data[at + place] - part) >= 14)) continue;
    count += 1;
    columns.add((at / 4) % canvas.width);
    rows.add(Math.floor(at / 4 / canvas.width));
  }
  return { count, across: columns.size / canvas.width, up: rows.size / canvas.height };
}"""
# Makes each canvas keep the text that has been written on it since it was last cleared.
KEEP_LABELS = """{
  const { prototype } = CanvasRenderingContext2D;
  const { clearRect, fillText } = prototype;
  prototype.clearRect = function (...given) {
    this.canvas.labels = [];
    clearRect.apply(this, given);
  };
  prototype.fillText = function (text, ...given) {
    this.canvas.labels?.push(text);
    fillText.call(this, text, ...given);
  };
}"""

expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FRUGAL)


def watch(page, url):
    """A list that gains any dialog, script error, blocked content or request to another site."""
    faults = []
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    return faults


def painted(page, colour, opacity=LINE, place=0, within="#charts"):
    """The `count` of such pixels, and the share of columns (`across`) and rows (`up`) with any."""
    page.evaluate("new Promise(requestAnimationFrame)")
    wanted = {"colour": colour, "least": opacity[0], "most": opacity[1]}
    return page.locator(f"{within} canvas").nth(place).evaluate(_PAINTED, wanted)


def pixels(*arguments, **keywords):
    return painted(*arguments, **keywords)["count"]


def keep_picture(page, name):
    """Only if LIVECURVE_SCREENSHOTS names a folder."""
    if folder := os.environ.get("LIVECURVE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
