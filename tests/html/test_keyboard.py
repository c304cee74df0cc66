"""The graphs with no pointer at all."""

import pytest
from playwright.sync_api import expect

from tests.compare.made_up import sampled
from tests.html.driving import LAPTOP, settle, shown_ms
from tests.html.scenes import frame_loop, page_of

pytestmark = pytest.mark.browser


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    settle(page)


def tab_to(page, selector):
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"Tab never reaches {selector}")


def expect_tip(page, text):
    expect(page.locator(".tooltip")).to_contain_text(text)
    expect(page.locator(".tooltip")).to_be_in_viewport(ratio=1)
    expect(page.locator(".key-cursor:visible")).to_be_in_viewport(ratio=0.99)


def test_the_flame_graphs_cursor_and_its_tooltip_stay_in_sight(show):
    page = show(page_of(sampled({";".join(f"f{n}" for n in range(60)): 9})), size=LAPTOP)
    tab_to(page, ".flame-canvas")
    expect_tip(page, "allTotal 9.00 ms")
    press(page, *["ArrowDown"] * 55)
    expect_tip(page, "f54Total 9.00 ms")
    press(page, "Enter")
    expect_tip(page, "f54Total 9.00 ms")
    press(page, "Escape")
    expect_tip(page, "allTotal 9.00 ms")
    press(page, "Tab")
    expect(page.locator(".tooltip")).to_be_hidden()


def test_the_timelines_cursor_reaches_every_kind_of_tooltip(show):
    page = show(page_of(frame_loop()), size={"width": 1280, "height": 400})
    tab_to(page, ".tracks")
    press(page, "ArrowRight")
    expect_tip(page, "CPU0: 80 %")
    press(page, "ArrowDown", "ArrowRight")
    expect_tip(page, "On CPU 0 for 10.0 ms")
    press(page, "ArrowDown", "ArrowRight")
    expect_tip(page, "frame took 80 ms")
    press(page, "ArrowDown", "ArrowLeft")
    expect_tip(page, "ready")
    press(page, "ArrowDown", *["ArrowRight"] * 3)
    expect_tip(page, "frame")
    press(page, "n")
    expect_tip(page, "frame80.0 ms")
    press(page, *["ArrowDown"] * 5)
    expect_tip(page, "Woken by loader (8)")
    press(page, "Enter")
    assert shown_ms(page) == [510, 570]


def test_the_timeline_pans_to_keep_up_with_its_cursor(show):
    page = show(page_of(frame_loop()), "#span=frame@300ms", size=LAPTOP)
    press(page, "ArrowRight")
    expect_tip(page, "frame20.0 ms, from 400")
    press(page, "ArrowLeft", "ArrowLeft")
    expect_tip(page, "frame20.0 ms, from 200")


def test_keys_work_as_the_help_shows_them(show):
    page = show(page_of(frame_loop()))
    press(page, "?")
    shown = page.locator("dialog kbd").all_inner_texts()
    assert {"W", "S", "A", "D", "N", "0", "/", "Esc"} <= set(shown)
    press(page, "W")
    assert shown_ms(page) == []  # not behind the dialog
    press(page, "Escape")
    for key, range_ms in [
        ("W", [187.5, 812.5]),
        ("D", [312.5, 937.5]),
        ("a", [187.5, 812.5]),
        ("S", []),
        ("N", [480, 600]),
        ("0", []),
    ]:
        press(page, key)
        assert shown_ms(page) == range_ms, key
    press(page, "/", "n", "a", "p", "Enter")
    expect(page.locator(".flame-search")).to_have_value("nap")
    expect(page.locator(".flame-canvas")).to_be_focused()


def test_the_slowest_span_is_shown_with_the_stacks_below_it(show):
    page = show(page_of(frame_loop()), size=LAPTOP)
    page.keyboard.press("n")
    expect(page.locator(".tracks-threads canvas").last).to_be_in_viewport(ratio=1)
