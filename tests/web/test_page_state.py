"""The live page tells the truth about the worker, and keeps what the user has chosen."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from stream_app.worker import notices
from tests.web.stage import Stage
from tests.web.visitor import PHONE, Visitor

ITEMS = {"item": np.linspace(-1, 1, 60)}


def test_a_lost_broker_and_the_age_of_the_data_are_in_view_on_a_phone(visitor, stage):
    page = visitor.page
    page.set_viewport_size(PHONE)
    visitor.open("waves", "a")
    stage.lose_kafka()
    visitor.poll()
    expect(visitor.status).to_have_text("No Kafka")
    expect(visitor.notices).to_contain_text("Check the brokers")
    expect(visitor.notices).to_be_in_viewport()
    page.locator("#history").scroll_into_view_if_needed()
    expect(visitor.status).to_be_in_viewport()
    expect(page.get_by_text("last observation")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_old_data_is_not_called_live(visitor, stage):
    stage.send(("old", {"speed": [1, 2, 3]}), seconds_ago=3.5 * 3600)
    visitor.open("unfed", "old")
    expect(visitor.status).to_have_text("Idle")
    expect(visitor.page.locator("#age")).to_have_text("last observation 3 hours ago")
    stage.send(("old", {"speed": 4}), seconds_ago=-3600)  # and so fresh, however slow the test
    visitor.poll()
    expect(visitor.status).to_have_text("Live")
    stage.delete_key("unfed", "old")


def test_a_recovering_worker_is_not_said_to_be_empty(visitor, stage):
    stage.restart()
    visitor.open("waves")
    expect(visitor.status).to_have_text("Recovering")
    assert not re.search("0 keys|No keys|No observations", visitor.page.inner_text("body"))
    stage.put_right()
    stage.lose_shard()
    visitor.poll()
    expect(visitor.status).to_have_text("Partly live")
    assert not re.search("0 keys|No keys|No observations", visitor.page.inner_text("body"))
    stage.put_right()
    visitor.poll()
    expect(visitor.shown_keys).to_have_text(["a", "b", "c"])
    expect(visitor.notices).to_be_empty()


def test_refused_records_are_explained(visitor, stage):
    stage.send(("a", {"sped": 1}), ("a", {"speed": "<b>fast</b>"}))
    visitor.open("unfed")
    expect(visitor.status).to_have_text("Taking no records")
    for words in ('field "speed" is absent', "<b>fast</b>", "livecurve check"):
        expect(visitor.notices).to_contain_text(words)
    expect(visitor.notices).not_to_contain_text('"waves"')
    visitor.page.get_by_role("button", name="Dismiss").first.click()
    visitor.poll()
    expect(visitor.notices.locator("p")).to_have_count(1)


def test_a_field_that_goes_missing_later_is_named_until_it_is_back(visitor, stage, monkeypatch):
    monkeypatch.setattr(notices, "_NOTHING_KEPT_SECONDS", -1)
    stage.send(("late", ITEMS))
    stage.send(("late", {"renamed": 1}))
    visitor.open("listed", "late")
    expect(visitor.notices).to_contain_text('every row of late: field "item" is absent')
    stage.send(("late", ITEMS))
    visitor.poll()
    expect(visitor.notices).to_be_empty()
    stage.delete_key("listed", "late")


def test_the_address_holds_the_whole_view_and_back_undoes_a_step(visitor):
    page = visitor.page
    visitor.open("waves")
    visitor.drag((0.2,), (0.6,))
    page.get_by_label("Order of keys").select_option("n")
    page.get_by_label("Overlay b").uncheck()
    page.get_by_label("95% band").uncheck()
    visitor.poll()
    assert visitor.zoom == [pytest.approx((0.257, 0.771), abs=0.01)]
    seen, shared = [visitor.point(0.01), visitor.point(0.99)], page.url

    page.go_back()
    page.go_back()
    expect(visitor.shown_keys).to_have_text(["a", "b", "c"])
    expect(page.get_by_label("95% band")).to_be_checked()

    page.goto(f"{visitor.url}/healthz")
    page.goto(shared)
    expect(visitor.shown_keys).to_have_text(["a", "c"])
    expect(page.locator("#keys button")).to_have_text(["d", "c", "b", "a"])
    expect(page.get_by_label("95% band")).not_to_be_checked()
    assert [visitor.point(0.01), visitor.point(0.99)] == seen


def test_a_mangled_address_still_opens(visitor):
    visitor.open("waves", "a", order="size", zoom=["3_1", "x"], level="7")
    expect(visitor.notices).to_be_empty()
    visitor.open("waves", "a", zoom="50_60")
    visitor.page.get_by_label("Show all").click()
    assert visitor.zoom == []


def test_a_deleted_key_is_named_and_can_be_dismissed(visitor, stage):
    stage.send(("brief", ITEMS))
    visitor.open("listed", "brief")
    stage.delete_key("listed", "brief")
    visitor.poll()
    expect(visitor.notices).to_contain_text("There is no key “brief”")
    visitor.page.get_by_role("button", name="Dismiss").click()
    visitor.poll()
    expect(visitor.notices).to_be_empty()
    assert "key" not in visitor.address


def test_a_deleted_model_is_named_and_not_replaced(visitor, stage):
    visitor.open("mains", "a")
    stage.delete_model("mains")
    visitor.poll()
    expect(visitor.notices).to_contain_text("There is no model “mains”")
    expect(visitor.shown_keys).to_have_count(0)
    visitor.page.get_by_label("Model").select_option("waves")
    expect(visitor.shown_keys).to_have_text(["a", "b", "c"])


def test_a_key_that_is_sent_again_with_the_same_count_is_drawn_anew(visitor, stage):
    stage.send(("again", {"item": [0.0, 0.1]}))
    visitor.open("listed", "again")
    before = visitor.point(0)
    stage.send(("again", {"item": [1.0, 0.9]}), deleting=("listed", "again"))
    visitor.poll()
    assert stage.ask("/listed/keys/again")["n"] == 2 and visitor.point(0) != before
    stage.delete_key("listed", "again")


def test_nothing_stays_in_a_tab_whose_token_is_revoked(browser, tmp_path):
    page = browser.new_page()
    stage = Stage(tmp_path, {"secret-model": {"estimator": "density", "x": "item"}}, token="one")
    try:
        stage.send(("secret-key", ITEMS))
        page.goto(stage.url)
        page.get_by_label("Token").fill("one")
        page.keyboard.press("Enter")
        expect(Visitor(page, stage.url).shown_keys).to_have_text(["secret-key"])
        page.evaluate("sessionStorage.setItem('token', 'no longer the one')")
        expect(page.get_by_text("That token was refused")).to_be_visible()
        assert "secret" not in page.content() and page.locator("canvas").count() == 0
    finally:
        page.close()
        stage.close()


def test_the_list_shows_what_it_is_sorted_by_and_starts_at_the_top(visitor, stage):
    page, keys = visitor.page, visitor.page.locator("#keys")
    visitor.open("listed")
    for turn in (
        page.get_by_label("Next page").click,
        lambda: page.get_by_label("Order of keys").select_option("cmse"),
    ):
        page.set_viewport_size({"width": 1000, "height": 400})
        assert keys.evaluate("list => (list.scrollTop = 200, list.scrollTop)") > 0
        turn()
        visitor.poll()
        assert keys.evaluate("list => list.scrollTop") == 0
    name = keys.locator("button").first
    assert name.evaluate("button => button.scrollWidth <= button.clientWidth")

    visitor.open("waves", order="cmse")
    expect(page.locator("#value")).to_have_text("CMSE")
    shown = list(map(float, keys.locator(".quiet").all_inner_texts()))
    listed = stage.ask("/waves/keys?order=cmse")["keys"]
    assert shown == pytest.approx([entry["cmse"] for entry in listed], rel=0.01)
    expect(page.get_by_text("CMSE is the cumulative MSE")).to_be_visible()


def test_focus_and_selected_text_outlast_a_poll(visitor, stage):
    page = visitor.page
    stage.send(("race-1", ITEMS), ("race-1", ITEMS), ("race-2", ITEMS))
    visitor.open("listed", "race-1", "race-2", search="race", order="n")
    page.get_by_label("Overlay race-2").focus()
    count = page.locator("#facts tr:last-child td").nth(1)
    count.evaluate(
        "cell => getSelection().setBaseAndExtent(cell.firstChild, 0, cell.firstChild, 2)"
    )
    stage.send(("race-2", ITEMS), ("race-2", ITEMS))
    visitor.poll()
    expect(page.locator("#keys button")).to_have_text(["race-2", "race-1"])
    expect(page.get_by_label("Overlay race-2")).to_be_focused()
    assert page.evaluate("String(getSelection())") == "60"
    page.evaluate("getSelection().removeAllRanges()")
    visitor.poll()
    expect(count).to_have_text("180")
