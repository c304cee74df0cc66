"""Findings, tables and the views of functions in Chromium, beside the command line."""

import io
import json
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.compare import compare
from perfboard_analyzer.report.html import write_comparison_html
from perfboard_converters.load import load
from perfboard_converters.model import Frame
from perfboard_core.diagnostics import skipped
from tests.compare.made_up import MS, sampled, with_spans
from tests.compare.test_callers import AFTER, BEFORE
from tests.html.driving import FLAME_ROW, LAPTOP, pixel, settle, shown_ms
from tests.html.scenes import frame_loop, page_of
from tests.support import corpus_cases, run_cli

pytestmark = pytest.mark.browser

SORT = "std::__introsort_loop<…>"


@pytest.fixture(scope="module")
def run(perf, build, tmp_path_factory):
    """A real C++ program with two threads, templates and recursion."""
    folder = tmp_path_factory.mktemp("cpp") / "run"
    result = run_cli("record", "-o", folder, "--", build("mixed.cpp", "-O2"), 1)
    assert result.returncode == 0, result.stderr
    return folder


def cells(page, selector):
    """The texts of each row, without a function's place."""
    read = """rows => rows.map(row => [...row.cells].map(cell => [...cell.childNodes]
        .filter(node => node.className !== "place").map(node => node.textContent).join("")))"""
    return page.locator(f"{selector} tbody tr").evaluate_all(read)


def printed_rows(text, title):
    """The rows of each table under a heading of the terminal's report."""
    body = re.search(rf"(?ms)^{re.escape(title)}\n(.*?)(?=^\S|\Z)", text)[1]
    rows = [re.split(r"  +", line.strip()) for line in body.splitlines()]
    return [row for row in rows if re.match(r"[\d<]", row[0])]


def terminal(*arguments):
    result = run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_functions_of_a_view_are_those_of_the_command_line(show, run):
    tid = json.loads(terminal("analyze", run, "--json"))["threads"][0]["tid"]
    page = show((run / "report.html").read_text())
    for fragment, filters in (
        ("", []),
        (f"range=200ms..700ms&thread={tid}", ["--start=200ms", "--end=700ms", "--thread", tid]),
    ):
        page.evaluate("fragment => location.hash = fragment", fragment)
        caption = page.locator("#functions .toolbar")
        expect(caption).to_contain_text(str(tid) if fragment else "all threads")
        printed = printed_rows(terminal("analyze", run, "--top", 3, *filters), "Functions")
        shown = cells(page, ".function-list")[:3]
        assert printed and [row[:4] for row in printed] == [
            [own or "0", share or "0.0 %", *total[:2]] for own, share, *total in shown
        ]


def test_a_cpp_name_from_a_finding_is_found_everywhere(show, run):
    assert f"{SORT} " in terminal("analyze", run)
    page = show((run / "report.html").read_text(), size=LAPTOP)
    page.locator(".flame-search").fill(SORT)
    expect(page.locator(".flame-status")).to_contain_text("Stacks that match")
    expect(page.locator(".function-list tbody tr")).to_have_count(1)
    page.locator("#tables").get_by_role("tab", name="Functions").click()
    page.locator("#tables").get_by_role("link", name=SORT, exact=True).first.click()
    expect(page.locator(".function-name")).to_have_text(SORT)
    expect(page.locator(".function-name")).to_be_in_viewport()

    title = f"Callers and callees of {SORT}"
    printed = printed_rows(terminal("analyze", run, "--function", SORT), title)
    assert sorted(row[:3] for row in printed) == sorted(cells(page, ".function-content"))

    annotation = terminal("annotate", run, SORT)
    assert annotation.startswith(f"{SORT} in mixed")
    _, share, *_ = hottest = printed_rows(annotation, "Hottest lines")[0]
    page.get_by_role("tab", name="Source").click()
    current = page.locator(".listing [aria-current] td")
    expect(current.first).to_have_text(share)
    assert any(text.endswith(f":{current.nth(2).inner_text()}") for text in hottest)
    expect(current.first).to_be_in_viewport()

    instructions = json.loads(terminal("annotate", run, SORT, "--json"))["instructions"]
    page.keyboard.press("ArrowRight")
    page.reload()
    expect(page.locator(".listing tbody tr .text").first).to_have_text(instructions[0]["text"])
    weights = {f"{each['address']:x}": each["self_us"] for each in instructions}
    assert weights[current.nth(2).inner_text()] == max(weights.values())
    expect(page.locator(".function-name")).to_be_focused()
    page.keyboard.press("h")
    assert weights[current.nth(2).inner_text()] == sorted(weights.values())[-2]


def test_the_bottom_up_list_by_keyboard_counts_recursion_once(show):
    stacks = {"main;walk;visit;walk": 40, "main;walk;visit;walk;hash": 20, "main;hash": 10}
    page = show(page_of(sampled(stacks)), size=LAPTOP)
    page.get_by_role("link", name="Functions").click()
    page.locator(".function-list tbody tr").first.focus()
    for key in ("ArrowDown", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert [(row[0], row[2], row[4]) for row in cells(page, ".function-list")[:4]] == [
        ("40.0 ms", "60.0 ms", "walk"),
        ("30.0 ms", "30.0 ms", "hash"),
        ("20.0 ms", "20.0 ms", "walk"),
        ("10.0 ms", "10.0 ms", "main"),
    ]
    expect(page.locator(".function-name")).to_have_text("walk")
    assert cells(page, ".callers") == [["60.0 ms", "100.0 %", "main"]]
    assert cells(page, ".callees") == [["20.0 ms", "33.3 %", "hash"]]
    for key in ("ArrowLeft", "ArrowLeft", "End"):
        page.keyboard.press(key)
    expect(page.locator(".function-list tbody tr")).to_have_count(4)
    expect(page.locator(".function-list tbody tr").last).to_be_focused()

    page.locator(".callees button").first.press("Enter")
    expect(page.locator(".function-name")).to_be_focused()
    expect(page).to_have_url(re.compile("function=walk"))
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".function-content")).to_contain_text("made without source")


def test_the_functions_follow_the_event_and_say_when_there_are_none(show):
    page = show(page_of(frame_loop()), "#flame=off-cpu&thread=7&range=500ms..580ms")
    expect(page.locator(".function-figures")).to_contain_text("Self 60.0 ms (100.0 %)")
    assert cells(page, ".callers") == [["60.0 ms", "100.0 %", "lock_scene"]]
    page.evaluate("location.hash = 'range=30ms..90ms'")
    expect(page.locator("#functions")).to_contain_text("None ran in this view")


def test_a_finding_a_row_and_a_bar_lead_to_the_slow_frame(show):
    page = show(page_of(frame_loop()), size=LAPTOP)
    page.get_by_role("tab", name="Slow spans").click()
    for source in (
        page.locator("#findings li", has_text="took 80.0 ms").locator(".text"),
        page.locator(".sheet:not([hidden]) tbody td").nth(1),
        page.get_by_role("link", name="1 span of 80.0 ms"),
    ):
        source.click()
        expect(page.locator("#timeline h2")).to_be_in_viewport()
        assert shown_ms(page) == [492, 588]
        page.go_back()
        expect(source).to_be_in_viewport()


def test_every_figure_and_the_verdict_are_on_the_first_screen(show):
    warnings = [skipped(f"warning {n} {'goes on and on ' * 20}", "fix it") for n in range(6)]
    milestones = [("ready", "reload"), ("frame", "end:frame"), ("draw", "reload")]
    options = {"milestones": milestones, "functions": ["draw", "frame"], "regions": ["reload"]}
    profile = replace(frame_loop(), diagnostics=warnings)
    page = show(page_of(profile, deadlines_ns={"frame": 40 * MS}, **options), size=LAPTOP)
    items = page.locator("#findings .figure, #verdict .state, #verdict li").all()
    assert len(items) > 18
    for item in items:
        expect(item).to_be_in_viewport(ratio=1)
    findings = analyze(profile, AnalysisOptions(deadlines_ns={"frame": 40 * MS}, **options))
    assert page.locator("#findings .text").all_text_contents() == findings.result.findings
    page.locator("#findings").get_by_role("button", name="Show in full").click()
    is_cut = "texts => texts.some(text => text.scrollHeight > text.clientHeight + 1)"
    assert not page.locator("#findings .text").evaluate_all(is_cut)


def test_a_shared_helper_is_red_only_where_it_changed(show):
    stream = io.BytesIO()
    write_comparison_html(compare([sampled(BEFORE)], [sampled(AFTER)]), stream)
    page = show(stream.getvalue().decode(), size=LAPTOP)

    def redness(share, row):
        red, _, blue = pixel(page.locator(".flame-canvas"), share, row * FLAME_ROW + 3)
        return red - blue

    assert redness(0.4, 3) > redness(0.4, 0) > 20 and redness(0.9, 3) < 0
    expect(page.locator("#verdict .outcome")).to_have_text("Slower")


def test_a_comparisons_rows_lead_to_its_graphs_and_back_returns(show):
    before, after = sampled(BEFORE), sampled(AFTER)
    for number in range(8):
        before = with_spans([10] * 30, f"step {number}", before)
        after = with_spans([20] * 30, f"step {number}", after)
    stream = io.BytesIO()
    write_comparison_html(compare([before], [after]), stream)
    page = show(stream.getvalue().decode(), "#side=before", size=LAPTOP)

    def follow(source, target):
        source.click()
        expect(target).to_be_in_viewport()
        expect(source).not_to_be_in_viewport()
        page.go_back()
        expect(source).to_be_in_viewport()
        assert page.url.endswith("#side=before")

    follow(page.get_by_role("cell", name="Active work"), page.locator(".flame-canvas"))
    follow(page.locator("#findings li", has_text="Also beyond"), page.locator("#section-2 h2"))
    follow(page.get_by_role("link", name="step 2").first, page.get_by_text("Span step 2, after"))


def test_a_long_verdict_takes_the_room_that_few_findings_leave(show):
    warnings = [skipped(f"warning {n} {'goes on and on ' * 14}", "fix it") for n in range(3)]
    page = show(page_of(replace(sampled({"main;a": 9}), diagnostics=warnings)), size=LAPTOP)
    expect(page.locator("#timeline .overview")).to_be_in_viewport()
    assert page.locator("#verdict").bounding_box()["width"] > 500


def test_a_file_that_is_cut_off_has_its_findings_and_says_why_it_has_no_graphs(show):
    whole = page_of(frame_loop())
    page = show(whole[: whole.index('<script id="data"') + 100])
    expect(page.locator("#findings")).to_contain_text("took 80.0 ms")
    expect(page.get_by_text("the file is cut off")).to_have_count(3)
    expect(show(whole).get_by_text("the file is cut off")).to_have_count(0)


def rejected_links(page):
    follow = """() => {
        const links = [...document.querySelectorAll("main a[href*='=']")];
        const kind = link => link.closest("section").id + link.hash.replace(/=[^&]*/g, "");
        const kinds = new Map(links.map(link => [kind(link), link]));
        return [...kinds.values()].flatMap(link => {
            link.click();
            const notice = document.querySelector(".link-problems");
            return notice.hidden ? [] : [link.hash, notice.textContent];
        }).concat(kinds.size > 3 ? [] : ["too few links"]);
    }"""
    return page.evaluate(follow)


def test_the_page_accepts_each_kind_of_its_own_links(show, run):
    assert rejected_links(show((run / "report.html").read_text())) == []


@pytest.mark.parametrize(
    ("path", "expected"),
    [case for case in corpus_cases("trace") if case.id.startswith(("mcp", "no-corpus"))],
)
def test_the_longest_task_is_one_click_away(show, path, expected):
    page = show(page_of(load(path)), size=LAPTOP)
    page.locator("#findings li", has_text="39.1 ms at 1.186 s: UpdateLayoutTree").click()
    assert shown_ms(page) == [1182, 1229]
    expect(page.locator("#timeline h2")).to_be_in_viewport()
    expect(page.locator(".function-name")).to_have_text("UpdateLayoutTree")
    assert rejected_links(page) == []


def test_names_stay_text_in_the_views_of_functions(show):
    name = "<img src=x>"
    page = show(page_of(sampled({(Frame(name, name), Frame(name * 2, name)): 3})))
    settle(page)
    assert cells(page, ".callers")[0][2] == name
    expect(page.locator("img")).to_have_count(0)
