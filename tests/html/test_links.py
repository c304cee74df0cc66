"""Every finding and table row leads to its moment or its function, where it has one."""

import html
import io
import re
from dataclasses import replace
from urllib.parse import parse_qsl

import pytest

import perfboard
from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_analyzer.report.document import PAGE_ROWS, Caution, Table, link_of
from perfboard_analyzer.report.html import write_comparison_html
from perfboard_converters.model import Frame
from perfboard_converters.select import Selection
from perfboard_core.manifest import Board, Target
from tests.compare.made_up import MS, sampled, with_spans
from tests.html.scenes import frame_loop, page_of
from tests.support import corpus_cases, run_cli
from tests.traces.files import DATA, event, node, profile_events, read, thread_name

# Their rows are sums over the whole input, or facts about it.
WITHOUT_A_PLACE = {"Metadata", "The trace's own totals", "Totals"}
# These say that something did not happen, or cannot be known.
ABOUT_NOTHING = re.compile(
    r"No (active work|function|span)|There is no|Whether |This stretch is too short"
)


def unlinked(document):
    found = [
        text
        for text in document.findings
        if not (link_of(text) or isinstance(text, Caution) or ABOUT_NOTHING.match(text))
    ]
    for section in document.sections:
        tables = [block for block in section.blocks if isinstance(block, Table)]
        for row in (row for table in tables for row in table.rows):
            is_nameless = bool({"(unknown)", "(native)"} & {c for c in row if isinstance(c, str)})
            if section.title not in WITHOUT_A_PLACE and not is_nameless:
                found += [] if any(map(link_of, row)) else [(section.title, row)]
    return found


def links_in(page):
    """The parts of each link, by the text of its finding or row."""
    items = re.findall(r"<(?:li|tr)\b[^>]*>(.*?)</(?:li|tr)>", page, re.DOTALL)
    return {
        html.unescape(" ".join(re.sub("<[^>]*>", " ", item).split())): dict(
            parse_qsl(html.unescape(href[1]), keep_blank_values=True)
        )
        for item in items
        if (href := re.search(r'href="#([^"]*)"', item))
    }


def link_with(page, text):
    return next(parts for item, parts in links_in(page).items() if text in item)


def range_ms(parts):
    return [float(end.removesuffix("ms")) for end in parts["range"].split("..")]


QUESTIONS = {
    "functions": ["draw"],
    "regions": ["reload"],
    "milestones": [("ready", "reload"), ("frame", "end:frame")],
    "deadlines_ns": {"frame": 40 * MS},
}


def test_all_of_an_analysis_is_linked():
    document = analyze(frame_loop(), AnalysisOptions(**QUESTIONS)).document(PAGE_ROWS)
    assert len(document.sections) > 10
    assert unlinked(document) == []


@pytest.mark.parametrize("name", ["hand-written", "input-delay", "unended-slice", "clang-totals"])
def test_all_of_a_trace_is_linked(name):
    assert unlinked(perfboard.analyze(DATA / f"{name}.json").document(PAGE_ROWS)) == []


@pytest.mark.parametrize(
    ("path", "expected"),
    [case for case in corpus_cases("trace") if case.id.startswith(("mcp", "no-corpus"))],
)
def test_a_browsers_trace_is_linked_and_leads_to_its_longest_task(path, expected):
    profile = perfboard.load(path)
    document = analyze(profile).document(PAGE_ROWS)
    assert unlinked(document) == []
    assert "39.1 ms at 1.186 s: UpdateLayoutTree " in document.findings[0]
    start_ns, end_ns = link_of(document.findings[0]).range_ns
    assert 1180 * MS < start_ns < 1186 * MS and 1225 * MS < end_ns < 1231 * MS


def test_the_longest_task_is_told_by_its_slices_where_samples_say_only_program():
    nodes = [node(1, "(root)"), node(2, "(program)", parent=1), node(3, "tick", "a.js", parent=1)]
    page = page_of(
        read(
            [
                thread_name("CrRendererMain"),
                event("X", "RunTask", 0, 2000),
                event("X", "RunTask", 100_000, 40_000),
                event("X", "UpdateLayoutTree", 101_000, 35_000),
                *profile_events(nodes, [3, *[2] * 40], [100_000, *[1000] * 40]),
            ]
        )
    )
    parts = link_with(page, "The longest took 40.0 ms at 0.100 s: UpdateLayoutTree 35.0 ms")
    assert (range_ms(parts), parts["thread"]) == ([96, 140], "1")  # where the trace ends
    assert link_with(page, "40.0 ms CrRendererMain") == parts


def test_all_of_a_real_commands_elapsed_time_is_linked(perf, tmp_path):
    script = "for i in $(seq 12); do /bin/true; done; sleep 0.3"
    assert run_cli("record", "-o", tmp_path / "run", "--", "sh", "-c", script).returncode == 0
    document = perfboard.analyze(tmp_path / "run").document(PAGE_ROWS)
    assert "Short-lived processes" in [section.title for section in document.sections]
    assert unlinked(document) == []
    page = (tmp_path / "run" / "report.html").read_text()
    assert link_with(page, "sleep blocked").keys() == {"thread", "flame"}


def test_all_of_a_comparison_is_linked():
    before = with_spans([10] * 30, profile=sampled({"main;a": 300, "main;b": 300}))
    after = with_spans([20] * 30, profile=sampled({"main;a": 900, "main;b": 300}))
    comparison = compare([before], [after], CompareOptions(fail_over_percent=5))
    assert unlinked(comparison.document(PAGE_ROWS)) == []
    stream = io.BytesIO()
    write_comparison_html(comparison, stream)
    page = stream.getvalue().decode()
    assert link_with(page, "a is slower") == {"function": "a"}
    assert link_with(page, "The total is") == link_with(page, "Active work") == {"flame": ""}
    (pair,) = link_with(page, "Span frame is slower")
    assert link_with(page, "frame count 30 30") == link_with(page, "frame median") == {pair: ""}
    assert re.search(f'id="{pair}">.*?Span frame, before.*?Span frame, after', page, re.DOTALL)


def test_a_sum_of_slices_leads_to_the_longest_of_them():
    page = page_of(
        read(
            [
                thread_name("CrRendererMain"),
                event("X", "RunTask", 0, 200_000),
                event("X", "MinorGC", 10_000, 1000),
                event("X", "MinorGC", 50_000, 20_000),
                event("X", "EventDispatch", 100_000, 10_000, args={"data": {"type": "click"}}),
                event("X", "EventDispatch", 150_000, 30_000, args={"data": {"type": "scroll"}}),
            ]
        )
    )
    assert range_ms(link_with(page, "2 21.0 ms 20.0 ms MinorGC")) == [48, 72]
    assert range_ms(link_with(page, "1 10.0 ms 10.0 ms click")) == [99, 111]


def test_links_name_the_moment_the_thread_and_the_function():
    page = page_of(frame_loop(), **QUESTIONS)
    slow = link_with(page, "'frame' at 0.500 s took 80.0 ms")
    assert (range_ms(slow), slow["thread"], slow["flame"]) == ([492, 588], "7", "off-cpu")
    assert range_ms(link_with(page, "From ready")) == [200, 510]
    assert range_ms(link_with(page, "Snapshot triggered")) == [570, 590]
    assert link_with(page, "draw (app) takes") == {"function": "draw", "details": "calls"}
    wait = link_with(page, "60.0 ms 1 60.0 ms render")
    assert wait == {"thread": "7", "flame": "off-cpu", "function": "lock_scene"}


def test_a_link_has_only_what_its_page_can_show():
    selection = Selection(threads=["render"], start_ns=450 * MS, end_ns=650 * MS)
    for parts in links_in(page_of(frame_loop(), selection=selection)).values():
        assert parts.get("thread", "7") == "7"
        assert "range" not in parts or 450 <= range_ms(parts)[0] < range_ms(parts)[1] <= 650
    clockless = replace(frame_loop(), has_wall_clock=False)
    assert not any("range" in parts for parts in links_in(page_of(clockless)).values())


def test_functions_of_one_name_are_told_apart_and_any_name_survives():
    name = "operator&=<a b, c#1+%20>"
    page = page_of(sampled({(Frame(name, "/lib/a.so"),): 3, (Frame(name, "/lib/b.so"),): 2}))
    assert link_with(page, f"{name} b.so") == {
        "function": name,
        "library": "b.so",
        "details": "calls",
    }


def test_json_has_the_same_findings_as_plain_text():
    analysis = analyze(frame_loop())
    assert analysis.to_json()["findings"] == analysis.document(PAGE_ROWS).findings


def title_of(profile, **options):
    return html.unescape(re.search("<title>(.*)</title>", page_of(profile, **options))[1])


def test_titles_say_what_was_run_where_and_when(tmp_path):
    def run(command, board, started_at):
        profile = frame_loop()
        manifest = profile.run.manifest
        manifest.target, manifest.board = Target(command), Board(board)
        manifest.started_at = started_at
        return title_of(profile, title="Run 0001")

    first = run("/usr/bin/camera --fps 30", "cam1", 1.8e9)
    assert re.fullmatch(r"camera --fps 30 on cam1 · 2027-01-1\d \d\d:\d\d:00 · Run 0001.*", first)
    others = [
        run("/usr/bin/camera --fps 30", *rest) for rest in [("cam2", 1.8e9), ("cam1", 1.8e9 + 1)]
    ]
    assert len({first, *others, run("decoder", "cam1", 1.8e9), run("", None, 1e30)}) == 5

    (tmp_path / "app.json").touch()
    saved = replace(sampled({"a": 3}), source_format="trace", source_path=tmp_path / "app.json")
    assert re.match(r"app\.json · saved 20\d\d-", title_of(saved, title="app.json"))
    assert "thread render" in title_of(frame_loop(), selection=Selection(threads=["render"]))


def test_a_comparisons_title_leaves_out_the_folder_that_its_sides_share():
    options = CompareOptions(labels=("/runs/cam1/old", "/runs/cam2/old"))
    assert compare([sampled({"a": 1})], [sampled({"a": 1})], options).page_title == (
        "cam1/old vs cam2/old"
    )


def test_a_minified_scripts_functions_are_told_apart_by_column():
    first, second = (Frame("(anonymous)", "", "app.js", 1, column) for column in (10, 99))
    page = page_of(sampled({(first,): 3, (second,): 2}))
    assert link_with(page, "2 (anonymous) app.js:1")["library"] == "app.js:1:99"
