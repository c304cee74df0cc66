"""What the file holds, without a browser."""

import re
from dataclasses import replace
from html.parser import HTMLParser
from importlib.resources import files
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import perfboard
from perfboard_analyzer.report.html import analysis_page, packing
from perfboard_converters.model import Frame, Mark, Profile, Span
from perfboard_converters.packed_rows import PackedRows
from perfboard_converters.select import Selection
from perfboard_core.diagnostics import skipped
from tests.compare.made_up import MS, sampled, with_counter, with_spans
from tests.html.scenes import data_of, frame_loop, page_of
from tests.support import EXAMPLES
from tests.traces.files import DATA


def markup_of(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, list(dict(attributes))))
    parser.feed(page)
    return tags


def named(name):
    profile = with_spans([1], name, sampled({(Frame(name, "app"),): 3}, thread_name=name))
    profile = replace(profile, marks=[Mark(name, 0)], diagnostics=[skipped(name, name)])
    return page_of(with_counter(profile, name, name, name, [1]), title=name)


hazards = ["</script>", "<!--", "<script>", '">', "{{ 7 }}", "<b>", "&amp;", "\ud800", "\0", "é"]


@settings(max_examples=EXAMPLES // 3 + 1)
@given(st.lists(st.sampled_from(hazards), min_size=1, max_size=4).map("".join))
def test_a_name_cannot_change_the_markup(name):
    page = named(name)
    assert markup_of(page) == markup_of(named("plain"))
    assert data_of(page)["recording"]["spans"]["length"] == [MS]


def test_the_file_refers_to_nothing_outside_itself_and_holds_every_asset():
    page = page_of(frame_loop())
    assert not re.search(r'https?:|\bsrc=|href="[^#]|@import|url\(', page)
    for asset in files("perfboard_analyzer.report.html").joinpath("static").iterdir():
        assert asset.read_text(encoding="utf-8") in page, asset.name


def test_filters_apply_and_times_stay_those_of_the_input():
    selection = Selection(threads=["render"], start_ns=450 * MS, end_ns=650 * MS)
    data = data_of(page_of(frame_loop(), selection=selection))["recording"]
    (thread,) = data["events"][0]["threads"]
    assert (data["start"], data["end"]) == (450 * MS, 650 * MS)
    assert (thread["steps"][0], len(thread["steps"])) == (500 * MS, 40)
    (waits,) = data["waits"]
    assert list(accumulate(waits["steps"])) == [ms * MS for ms in (450, 510, 580, 620)]
    assert "reload" not in [frame[0] for frame in data["tree"]["frames"]]


def test_a_deadline_decides_which_spans_are_slow():
    def slow(**options):
        return data_of(page_of(frame_loop(), **options))["recording"]["spans"]["slow"]

    assert slow() == [5]
    assert slow(deadlines_ns={"frame": 90 * MS}) == []


def test_slow_spans_are_marked_where_spans_are_held_packed():
    profile = frame_loop()
    packed = replace(profile, spans=PackedRows(Span._make, profile.spans))
    assert data_of(page_of(packed))["recording"]["spans"]["slow"] == [5]


def test_a_traces_slow_slices_are_marked():
    spans = data_of(page_of(perfboard.load(DATA / "hand-written.json")))["recording"]["spans"]
    assert (spans["names"], spans["length"]) == (["fetchUser", "render"], [300 * MS, 40 * MS])
    assert spans["slow"] == [1]


def test_too_much_for_a_page_is_thinned_and_the_page_says_so(monkeypatch):
    monkeypatch.setattr(analysis_page, "MAX_SAMPLES", 100)
    monkeypatch.setattr(packing, "MAX_STRETCHES", 4)
    page = page_of(frame_loop())
    data = data_of(page)["recording"]
    render = data["events"][0]["threads"][0]
    assert (len(render["steps"]), sum(render["weight"])) == (67, 200 * MS)
    assert 80 * MS in data["spans"]["length"]
    assert "one sample of cpu-clock in 3" in page
    assert "only the longest 4 waits" in page


@pytest.mark.parametrize(
    ("profile", "graphs"),
    [
        (Profile("trace"), set()),
        (with_spans([1, 2]), {"timeline"}),
        (sampled({"a": 1}), {"timeline", "flame"}),
    ],
)
def test_graphs_with_nothing_to_show_are_left_out(profile, graphs):
    assert set(re.findall(r'<section id="(timeline|flame)"', page_of(profile))) == graphs


def test_there_is_no_timeline_without_a_wall_clock():
    profile = replace(sampled({"a": 5}), has_wall_clock=False)
    assert re.findall(r'<section id="(timeline|flame)"', page_of(profile)) == ["flame"]
