"""The view in the address: reloads, Back, shared links and wrong ones."""

import io
import re

import pytest
from playwright.sync_api import expect

from perfboard_analyzer.compare import compare
from perfboard_analyzer.report.html import write_comparison_html
from tests.compare.made_up import sampled
from tests.html.driving import FLAME_ROW, LAPTOP, flame_tip, point, settle, shown_ms, track
from tests.html.scenes import frame_loop, page_of

pytestmark = pytest.mark.browser


def go_to(page, fragment):
    page.evaluate("fragment => { location.hash = fragment }", fragment)
    settle(page)


def open_afresh(page):
    """As whoever is sent the link does."""
    url = page.url
    page.goto("about:blank")
    page.goto(url)
    settle(page)


def click_box(page, share, row):
    page.mouse.click(*point(page.locator(".flame-canvas"), share, (row + 0.5) * FLAME_ROW))


def test_the_fragment_chooses_the_range(show):
    page = show(page_of(frame_loop()))
    for fragment, range_ms in {
        "range=0.2s..300ms": [200, 300],
        "range=900ms..5s": [900, 1000],
        "range=..200ms": [0, 200],
        "range=700ms..": [700, 1000],
        "range=..2s": [],
        "span=slowest": [480, 600],
        "span=frame&thread=8&range=0..1ms": [480, 600],
        "span=frame@300ms&thread=loader": [295, 325],
        "span=frame@300ms&range=0..400ms": [0, 400],
    }.items():
        go_to(page, fragment)
        assert shown_ms(page) == range_ms, fragment
        expect(page.locator(".link-problems")).to_be_hidden()


def test_a_wrong_part_says_what_is_wrong_and_the_others_still_work(show):
    page = show(page_of(frame_loop()), size=LAPTOP)
    for part, problem in {
        "thread=999": "no such thread (there are: render (7), loader (8))",
        "process=1": "no such process",
        "span=paint": "no span has this name (there are: frame)",
        "span=frame@1ms": "no frame begins at exactly 1ms",
        "event=cycles": "no such event (there are: cpu-clock)",
        "flame=on": "use off-cpu",
        "slow=yes": "use 0 or 1",
        "function=<b>": "no function has this name",
        "zoom=main;paint": "main does not call paint",
        "library=libc.so": "it needs a function=",
        "range=1s..2s": "a link can have only one range",
        "threads=7": "not a part of a link to this page",
    }.items():
        go_to(page, f"range=200ms..300ms&{part}")
        expect(page.locator(".link-problems")).to_contain_text(f"{part}: {problem}")
        expect(page.locator(".link-problems")).to_be_in_viewport()
        assert shown_ms(page) == [200, 300]
    for text, problem in {"1..2": "with units", "2s..3s": "to 1.00 s", "9ms..1ms": "ends"}.items():
        go_to(page, f"range={text}")
        expect(page.locator(".link-problems")).to_contain_text(problem)
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator(".link-problems")).to_be_hidden()


def test_a_zoomed_flame_graph_survives_a_reload_a_share_and_back(show):
    page = show(page_of(frame_loop()), size=LAPTOP)
    click_box(page, 0.9, 2)
    expect(page).to_have_url(re.compile("#zoom=loader_main;reload&function=reload$"))
    for come_again in (page.reload, lambda: open_afresh(page)):
        come_again()
        expect(page.locator(".flame-canvas")).to_be_in_viewport(ratio=1)
        expect(flame_tip(page, 0.1, 2)).to_contain_text("reload")
    click_box(page, 0.5, 0)
    expect(flame_tip(page, 0.1, 2)).to_contain_text("frame")
    page.go_back()
    settle(page)
    expect(flame_tip(page, 0.1, 2)).to_contain_text("reload")


def test_a_shared_link_leads_to_what_was_chosen_last(show):
    page = show(page_of(frame_loop()), "#function=draw", size=LAPTOP)
    expect(page.locator(".flame-status")).to_contain_text("draw · Total 200 ms")
    page.mouse.click(*point(track(page, "spans"), 0.31, 18))
    page.keyboard.press("d")
    expect(page).to_have_url(re.compile("#range=301ms..331ms&span=frame@300ms&.*at=timeline"))
    open_afresh(page)
    expect(track(page, "spans")).to_be_in_viewport(ratio=1)
    expect(page.locator(".timeline-selection")).to_contain_text("frame 20.0 ms, from 300 ms")
    assert shown_ms(page) == [301, 331]


def test_a_comparisons_side_survives_a_reload_and_back(show):
    stream = io.BytesIO()
    before, after = sampled({"main;gone": 2000}), sampled({"main;new": 3000})
    write_comparison_html(compare([before], [after]), stream)
    page = show(stream.getvalue().decode(), size=LAPTOP)
    side = page.get_by_label("The side that sets the widths")

    def expect_side(value, function):
        settle(page)
        expect(side).to_have_value(value)
        expect(flame_tip(page, 0.5, 2)).to_contain_text(function)

    side.select_option("before")
    page.reload()
    expect(page.locator(".flame-canvas")).to_be_in_viewport(ratio=1)
    expect_side("before", "gone")
    page.go_back()
    expect_side("after", "new")
    page.go_forward()
    expect_side("before", "gone")


@pytest.mark.parametrize(
    ("fragment", "target"),
    [("#range=100ms..200ms", "#timeline h2"), ("#function=draw", ".flame-canvas")],
)
def test_a_plain_link_leads_there_each_time_and_back_returns(show, fragment, target):
    markup = f'<p style="margin-top: 2000px"><a id="far" href="{fragment}">there</a></p></main>'
    page = show(page_of(frame_loop()).replace("</main>", markup), "#search=nap", size=LAPTOP)
    link = page.locator("#far")
    for _ in range(2):
        link.click()
        expect(page.locator(target)).to_be_in_viewport(ratio=1)
        expect(page.locator(".flame-search")).to_have_value("")
    page.go_back()
    page.go_back()
    expect(link).to_be_in_viewport()
    expect(page.locator(".flame-search")).to_have_value("nap")


def test_many_small_moves_are_one_step_for_back(show):
    page = show(page_of(frame_loop()), "#range=0..500ms")
    for key in "ddaddd":
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("#range=400ms..900ms$"))
    page.go_back()
    assert shown_ms(page) == [0, 500]
