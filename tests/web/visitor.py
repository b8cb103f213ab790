"""What a user does on the live page."""

import re
from urllib.parse import parse_qs, urlencode, urlsplit

from playwright.sync_api import expect

PHONE = {"width": 390, "height": 700}


def numbers_in(text):
    found = re.findall(r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?", text)
    return [float(each.replace(",", "")) for each in found]


class Visitor:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.status, self.notices = page.get_by_role("status"), page.get_by_role("alert")
        self.chart = page.get_by_role("application").first
        self.readout = page.locator("#charts .readout").first
        self.shown_keys = page.locator("#facts td:first-child")

    def open(self, model, *keys, **choices):
        self.page.goto(f"{self.url}/#{urlencode({'model': model, 'key': keys, **choices}, True)}")
        if keys:
            expect(self.shown_keys).to_have_text(list(keys))
        self.poll()

    def poll(self):
        """Have the page ask for news at once, and wait until it is drawn."""
        self.page.evaluate("async () => (await import('./static/page.js')).refresh()")

    @property
    def address(self):
        return parse_qs(urlsplit(self.page.url).fragment)

    @property
    def zoom(self):
        return [tuple(map(float, each.split("_"))) for each in self.address.get("zoom", [])]

    @property
    def labels(self):
        """The text on the first chart."""
        return set(self.page.locator("#charts canvas").first.evaluate("canvas => canvas.labels"))

    def place(self, across, down=0.5):
        box = self.chart.bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def point(self, across, down=0.5):
        self.page.mouse.move(*self.place(across, down))
        return self.readout.inner_text()

    def drag(self, start, end):
        self.point(*start)
        self.page.mouse.down()
        self.point(*end)
        self.page.mouse.up()
        self.poll()

    def touch(self, *fingers):
        """Each finger goes from one share of the way across to another."""
        self.chart.scroll_into_view_if_needed()
        session = self.page.context.new_cdp_session(self.page)
        for kind, part in [("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)]:
            places = [self.place(start + part * (end - start)) for start, end in fingers]
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(places)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        before = self.page.url
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(self.page).not_to_have_url(before)
        session.detach()
