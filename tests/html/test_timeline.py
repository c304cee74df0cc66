"""What the timeline's tracks show, and the flame graph's processes."""

import re
from itertools import groupby

import pytest
from playwright.sync_api import expect

from perfboard_converters.load import load
from tests.html.driving import (
    BUSY_HEIGHT,
    STACK_ROW,
    drag,
    flame_tip,
    point,
    settle,
    tooltip,
    track,
)
from tests.html.scenes import busy_board, frame_loop, page_of, sleeper, trace_of

pytestmark = pytest.mark.browser


def row_y(depth):
    return BUSY_HEIGHT + (depth + 0.5) * STACK_ROW


def boxes_in(canvas, depth):
    """The width and the middle of each run of one colour along the top edge of a row."""
    canvas.scroll_into_view_if_needed()
    settle(canvas.page)
    read = """(canvas, y) => [...new Uint32Array(
        canvas.getContext("2d").getImageData(0, y, canvas.width, 1).data.buffer)]"""
    colors = canvas.evaluate(read, BUSY_HEIGHT + depth * STACK_ROW)
    background = {0, *canvas.evaluate(read, 0)}
    runs = groupby(range(len(colors)), colors.__getitem__)
    columns = [list(run) for color, run in runs if color not in background]
    return [(len(each), each[len(each) // 2] / len(colors)) for each in columns]


def thread_names(page):
    return page.locator(".tracks-threads .track-label > span")


def test_long_tasks_with_one_name_are_drawn_apart(show, corpus):
    page = show(page_of(load(corpus / "trace/lighthouse-blocking-time-trace.json.gz")))
    main = track(page, "threads")
    tasks = [middle for width, middle in boxes_in(main, 0) if width > 10]
    assert len(tasks) == 40
    pattern = r"RunTask\s+([\d.]+) ms, from ([\d.]+) s\s+A long task"
    found = [re.match(pattern, tooltip(main, x, row_y(0)).inner_text()) for x in tasks[::13]]
    assert all(50 < float(each[1]) < 70 for each in found)
    assert len({each[2] for each in found}) == 4


def test_400_sleeps_are_400_boxes(show):
    page = show(page_of(sleeper(400)))
    thread = track(page, "threads")
    assert len(boxes_in(thread, 0)) == len(boxes_in(thread, 1)) == 400
    expect(tooltip(thread, 0.5012, row_y(1))).to_contain_text("(blocked)4.99 ms, from 1.0000 s")


def test_tasks_are_shown_by_default_and_a_button_leads_to_the_longest(show, corpus):
    page = show(page_of(load(corpus / "trace/mcp-web-dev-with-commit.json.gz")))
    expect(thread_names(page).first).to_have_text("CrRendererMain")
    assert boxes_in(track(page, "threads"), 0)
    page.get_by_role("button", name="Longest task").click()
    expect(page.locator(".timeline-selection")).to_contain_text("RunTask 39.1 ms, from 1.186 s")
    main = track(page, "threads")
    expect(tooltip(main, 0.4, row_y(0))).to_contain_text("RunTask39.1 ms, from 1.18")
    expect(tooltip(main, 0.4, row_y(1))).to_contain_text(
        re.compile(r"UpdateLayoutTree21.4 ms.*elements: \d+")
    )


def test_a_slices_args_are_shown_as_text_and_stay_when_it_is_selected(show, tmp_path):
    args = {"query": {"sql": "<img src=x onerror=alert(1)>", "rows": 2**62 + 1}}
    page = show(page_of(trace_of(tmp_path, ("fetch", 0, 400, {"n": 1}), ("fetch", 400, 600, args))))
    lines = ["query.sql: <img src=x onerror=alert(1)>", "query.rows: 4611686018427387905"]
    thread = track(page, "threads")
    expect(tooltip(thread, 0.2, row_y(0))).to_contain_text("n: 1")
    expect(tooltip(thread, 0.7, row_y(0))).to_contain_text("".join(lines))
    page.mouse.click(*point(thread, 0.7, row_y(0)))
    page.reload()
    expect(page.locator(".timeline-selection code")).to_have_text(lines)
    expect(page.locator("img")).to_have_count(0)


def test_each_cpu_has_a_lane_from_switches_or_else_from_samples(show):
    page = show(page_of(frame_loop()))
    tip = tooltip(track(page, "cpus"), 0.31, 10)
    expect(tip).to_have_text("render (7)On CPU 0 for 20.0 ms, from 0.3000 sIn (7)")
    page.goto("about:blank")
    page = show(page_of(busy_board()))
    expect(page.locator(".tracks-cpus .track-label")).to_have_text(["CPU 0100.0 %", "CPU 14.0 %"])
    tip = tooltip(track(page, "cpus", 1), 0.61, 10)
    expect(tip).to_have_text(
        re.compile(r"backup \(50\)On CPU 1 for 30.0 ms.*Estimated from samples")
    )


def test_threads_are_ordered_by_their_work_in_the_visible_range(show):
    page = show(page_of(busy_board()))
    expect(page.get_by_role("button", name="Show 5 more threads")).to_be_visible()
    assert "backup" not in thread_names(page).all_inner_texts()
    drag(track(page, "cpus", 1), 0.59, 0.65)
    expect(thread_names(page).nth(0)).to_have_text("backup")
    expect(thread_names(page).nth(1)).to_have_text("backup-io")
    expect(tooltip(track(page, "threads"), 0.4, row_y(1))).to_contain_text("compress")


def test_the_flame_graph_has_a_level_of_processes_and_a_filter(show):
    page = show(page_of(busy_board()), "#range=600ms..640ms")
    expect(flame_tip(page, 0.1, 1)).to_contain_text("backup (50)Total 40.0 ms (50.0 %)")
    page.get_by_label("By process").uncheck()
    expect(flame_tip(page, 0.1, 1)).to_contain_text("mainTotal 80.0 ms (100.0 %)")
    page.get_by_label("Process", exact=True).select_option(label="backup (50)")
    expect(flame_tip(page, 0.1, 2)).to_contain_text("compressTotal 30.0 ms (75.0 %)")
    threads = page.get_by_label("Thread", exact=True).locator("option")
    expect(threads).to_have_text(["All threads", "backup (50)", "backup-io (51)"])
