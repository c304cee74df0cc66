"""The page in Chromium, judged only by what a reader can see."""

import io
import json
import re

import pytest
from playwright.sync_api import expect

from perfboard_analyzer.analysis import analyze
from perfboard_analyzer.compare import compare
from perfboard_analyzer.report.html import write_comparison_html
from perfboard_converters.load import load
from perfboard_converters.model import GC_FRAME, Frame, Profile
from tests.compare.made_up import sampled, with_spans
from tests.html.driving import (
    BUSY_HEIGHT,
    FLAME_ROW,
    STACK_ROW,
    drag,
    flame_tip,
    pixel,
    settle,
    shown_ms,
    tooltip,
    track,
)
from tests.html.scenes import frame_loop, page_of

pytestmark = pytest.mark.browser


def test_the_flame_graph_zooms_by_pointer_and_by_keys(show):
    page = show(page_of(frame_loop()))
    expect(flame_tip(page, 0.5, 3)).to_contain_text("drawTotal 200 ms (76.9 %)")
    expect(flame_tip(page, 0.9, 2)).to_contain_text("reloadTotal 60.0 ms")
    page.mouse.down()
    page.mouse.up()
    expect(flame_tip(page, 0.1, 2)).to_contain_text("reload")
    page.keyboard.press("Escape")
    expect(flame_tip(page, 0.1, 2)).to_contain_text("frame")
    for key in ("ArrowDown", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".flame-status")).to_contain_text("reload · Total 60.0 ms")
    expect(flame_tip(page, 0.2, 1)).to_contain_text("loader_main")


def test_search_counts_each_stack_once_and_typing_does_not_move_the_timeline(show):
    page = show(page_of(frame_loop()))
    page.keyboard.press("/")
    page.keyboard.type("LOAD")  # both loader_main and reload
    expect(page.locator(".flame-status")).to_have_text("Stacks that match: 60.0 ms (23.1 %)")
    page.keyboard.type("www")
    expect(page.locator(".flame-status")).to_have_text("No function matches")
    expect(page.locator(".flame-caption")).to_contain_text("whole recording")


def test_every_track_shows_the_same_moment_at_the_same_place(show):
    page = show(page_of(frame_loop()))
    expect(tooltip(track(page, "charts"), 0.54, 20)).to_contain_text("CPU0: 80 %")
    expect(tooltip(track(page, "marks"), 0.58, 10)).to_contain_text("frame took 80 ms")
    expect(tooltip(track(page, "marks", 1), 0.2, 10)).to_contain_text("ready")
    expect(tooltip(track(page, "spans"), 0.54, 18)).to_contain_text("frame80.0 ms, from 0.5")
    wait = tooltip(track(page, "threads"), 0.54, BUSY_HEIGHT + 3.5 * STACK_ROW)
    expect(wait).to_contain_text("In lock_scene ← frame ← mainWoken by loader (8)from unlock")
    expect(tooltip(track(page, "threads", 1), 0.54, 20)).to_contain_text("reload")


def test_the_timeline_pans_and_zooms_and_the_flame_graph_follows(show):
    page = show(page_of(frame_loop()))
    drag(track(page, "threads"), 0.45, 0.65)
    assert shown_ms(page) == [450, 650]
    expect(flame_tip(page, 0.2, 2)).to_contain_text("reloadTotal 60.0 ms (60.0 %)")
    page.keyboard.down("Shift")
    drag(track(page, "charts"), 0.75, 0.25)
    page.keyboard.up("Shift")
    assert shown_ms(page) == [550, 750]
    page.keyboard.press("a")
    assert shown_ms(page) == [510, 710]
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator(".tracks-ruler")).to_contain_text("134 ms shown")
    page.get_by_role("button", name="Show all", exact=True).click()
    expect(page.locator(".flame-caption")).to_contain_text("whole recording")


def test_a_long_slice_counts_only_within_the_range(show, tmp_path):
    events = [
        {"ph": "X", "name": name, "pid": pid, "tid": 1, "ts": start_us, "dur": 500_000}
        for name, pid, start_us in (("parse", 1, 0), ("paint", 1, 500_000), ("other", 2, 0))
    ]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    page = show(page_of(load(tmp_path / "trace.json")), "#range=200ms..600ms&thread=1.1")
    expect(flame_tip(page, 0.5, 1)).to_contain_text("parseTotal 300 ms (75.0 %)")
    expect(flame_tip(page, 0.9, 1)).to_contain_text("paintTotal 100 ms")


def test_the_off_cpu_graph_can_be_limited_to_slow_spans(show):
    page = show(page_of(frame_loop()))
    page.get_by_label("What to show").select_option("off-cpu")
    expect(flame_tip(page, 0.5, 2)).to_contain_text("napTotal 740 ms")
    page.get_by_label("Slow spans only").check()
    expect(flame_tip(page, 0.5, 3)).to_contain_text("lock_sceneTotal 60.0 ms (100.0 %)")
    expect(page).to_have_url(re.compile("#flame=off-cpu&slow=1$"))


def test_tables_sort_by_value_and_unfold(show):
    page = show(page_of(sampled({f"f{count}": count for count in (*range(1, 20), 1500)})))
    table = page.locator("section:has(h2:text-is('Functions')) .table").first
    names = table.locator("tbody tr:visible").get_by_text(re.compile(r"^f\d+$"))
    expect(names).to_have_count(12)
    table.get_by_role("button", name="Show all 20 rows").click()
    table.get_by_role("button", name="Self", exact=True).click()
    assert names.all_inner_texts()[:2] == ["f1500", "f19"]  # 1.50 s is more than 19.0 ms
    table.get_by_role("button", name="Self").first.click()
    assert names.all_inner_texts() == [f"f{count}" for count in (*range(1, 20), 1500)]


def test_names_stay_text(show):
    name = "</script><img src=x onerror=alert(1)>"
    profile = with_spans([1], name, sampled({(Frame(name),): 9}, thread_name=name))
    page = show(page_of(profile, title=name))
    expect(flame_tip(page, 0.5, 1)).to_contain_text(name)
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("img")).to_have_count(0)


def test_the_theme_follows_the_system_and_the_button(show):
    page = show(page_of(frame_loop()))
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    settle(page)
    assert max(pixel(page.locator(".flame-canvas"), 0.5, 30)) < 128
    page.get_by_role("button", name="Theme").click()
    settle(page)
    assert min(pixel(page.locator(".flame-canvas"), 0.5, 30)) > 128


def test_the_differential_graph_colours_only_changes_beyond_noise(show):
    before = sampled({"main;slow": 1000, "main;same": 1000, "main;gone": 2000})
    after = sampled({"main;slow": 3000, "main;same": 1040})
    stream = io.BytesIO()
    write_comparison_html(compare([before], [after]), stream)
    page = show(stream.getvalue().decode())

    def redness(share):
        red, _, blue = pixel(page.locator(".flame-canvas"), share, 2.5 * FLAME_ROW)
        return red - blue

    assert redness(0.5) > 50
    assert abs(redness(0.95)) < 15
    expect(flame_tip(page, 0.5, 2)).to_contain_text("slowHere: total 1.00 s → 3.00 s")
    page.get_by_label("The side that sets the widths").select_option("before")
    assert redness(0.3) < -50


def test_inactive_time_is_left_out_until_asked_for(show):
    page = show(page_of(sampled({"work": 30, (GC_FRAME,): 10})))
    expect(flame_tip(page, 0.9, 1)).to_contain_text("workTotal 30.0 ms (100.0 %)")
    page.get_by_label("With idle, program and GC").check()
    expect(flame_tip(page, 0.9, 1)).to_contain_text("(garbage collector)Total 10.0 ms")


@pytest.mark.parametrize(
    "profile",
    [Profile("trace"), with_spans([0]), sampled({"a": 1}), sampled({"f;" * 5000 + "g": 2})],
    ids=["empty", "instant", "one sample", "deep"],
)
def test_odd_profiles_open_and_take_keys(show, profile):
    page = show(page_of(profile))
    for key in "wdn0?":
        page.keyboard.press(key)
    settle(page)
    expect(page.locator("dialog")).to_be_visible()


@pytest.mark.parametrize(
    "name",
    [
        "cpuprofile/speedscope-65-sucrase.cpuprofile.gz",
        "trace/mcp-web-dev-with-commit.json.gz",
        "perfdata/quipper-callgraph-3.8.perf.data",
        "perfscript/flamegraph-perf-iperf-stacks-pidtid-01.txt.gz",
    ],
)
def test_the_graph_of_a_real_file_agrees_with_the_analysis(show, corpus, name):
    profile = load(corpus / name)
    times = analyze(profile).result.functions
    names = [f"{t.name} {t.library} {t.file}".lower() for t in times]
    top = next(t for t in times if sum(t.name.lower() in name for name in names) == 1)
    page = show(page_of(profile))
    page.fill(".flame-search", top.name)
    share = top.total_weight / sum(time.self_weight for time in times)
    expect(page.locator(".flame-status")).to_contain_text(f"({share * 100:.1f} %)")
