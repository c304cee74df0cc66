"""The slices, args and CPU lanes that the file holds for the timeline."""

from dataclasses import replace
from itertools import accumulate, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from perfboard_analyzer.report.html import args as page_args
from perfboard_analyzer.report.html import packing
from perfboard_analyzer.report.html.cpus import pack_cpus
from perfboard_analyzer.report.html.slices import pack_slices
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import InterruptLabel, Interrupts, Samples, SliceLabel
from perfboard_converters.trace_model import ROUNDING_NS
from tests.compare.made_up import MS
from tests.html.scenes import busy_board, data_of, frame_loop, page_of, trace_of
from tests.support import EXAMPLES

extents = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 12)), min_size=1, max_size=12)


def stretches(packed):
    return list(zip(accumulate(packed["steps"]), packed["length"], strict=True))


def are_apart(row):
    return all(a[1] >= 0 and sum(a) <= b[0] for a, b in pairwise(row))


@settings(max_examples=EXAMPLES)
@given(extents)
def test_every_slice_is_in_a_row_in_which_none_overlap(extents_us):
    profile = ProfileBuilder("trace")
    slices, thread = profile.slices, profile.add_thread(1, 1)
    for index, (start_us, length_us) in enumerate(extents_us):
        slices.labels.append(SliceLabel(str(index), ""))
        slices.label.append(index)
        slices.thread.append(thread)
        slices.start_ns.append(start_us * 1000)
        slices.duration_ns.append(length_us * 1000)
    packed = pack_slices(packing.Packing(profile.build(), 0), page_args.PageArgs(), None)
    found = {}
    for row in packed["threads"][0]["rows"]:
        assert are_apart(stretches(row))
        names = (int(packed["names"][name]) for name in row["name"])
        found.update(zip(names, stretches(row), strict=True))
    for index, (start_us, length_us) in enumerate(extents_us):
        assert found[index][0] == start_us * 1000
        assert 0 <= length_us * 1000 - found[index][1] <= ROUNDING_NS


@settings(max_examples=EXAMPLES)
@given(extents)
def test_interrupts_cover_the_same_time_once_and_the_latest_is_on_top(extents_ns):
    runs = sorted((start, length + 1) for start, length in extents_ns)
    table = Interrupts([InterruptLabel(str(index), False) for index in range(len(runs))])
    expected = {}
    for index, (start_ns, length_ns) in enumerate(runs):
        table.label.append(index)
        table.time_ns.append(start_ns)
        table.duration_ns.append(length_ns)
        table.cpu.append(0)
        expected |= dict.fromkeys(range(start_ns, start_ns + length_ns), index)
    profile = replace(ProfileBuilder("perf.data").build(), interrupts=table, end_ns=100)
    (lane,) = pack_cpus(packing.Packing(profile, 0), Samples("", "ns"))
    row = stretches(lane["interrupts"])
    assert are_apart(row)
    named = zip(row, lane["interrupts"]["name"], strict=True)
    assert {t: name for (start, n), name in named for t in range(start, start + n)} == expected


def test_a_lane_holds_turns_and_says_whether_they_are_estimates():
    (lane,) = data_of(page_of(frame_loop()))["recording"]["cpus"]
    assert not lane["isSampled"]
    assert stretches(lane)[5:7] == [(500 * MS, 10 * MS), (570 * MS, 10 * MS)]
    _, lane = data_of(page_of(busy_board()))["recording"]["cpus"]
    assert lane["isSampled"]
    assert stretches(lane) == [(600 * MS, 30 * MS), (630 * MS, 10 * MS)]


def test_args_are_bounded():
    args = page_args.PageArgs()
    for value in ({"a": "x\n" * 9999}, {str(n): n for n in range(99)}, {"b": [{"c": [1, 2]}]}):
        args.add(value)
    too_deep = args.add_json(b"[" * 9999 + b"]" * 9999)
    long, many, nested = (text.split("\n") for text in args.texts[2:5])
    assert [len(line) for line in long] == [page_args.MAX_LINE_LENGTH]
    assert (len(many), many[-1]) == (page_args.MAX_LINES, "and more")
    assert nested == ["b.0.c: [1, 2]"]
    assert args.texts[too_deep].startswith("(not shown)")


def test_with_too_many_slices_or_args_the_longest_keep_theirs(monkeypatch, tmp_path):
    monkeypatch.setattr(packing, "MAX_STRETCHES", 2)
    monkeypatch.setattr(page_args, "MAX_CHARACTERS", 1)
    slices = [(name, 100 * n, 10 * n, {"n": n}) for n, name in enumerate("abc", 1)]
    page = page_of(trace_of(tmp_path, *slices))
    data = data_of(page)["recording"]
    (row,) = data["slices"]["threads"][0]["rows"]
    assert [data["args"][index] for index in row["args"]] == [
        "(args left out of this page)",
        "n: 3",
    ]
    assert "only the longest 2 slices" in page
    assert "leaves out the args of 1 event" in page
