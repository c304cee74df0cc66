"""Two code paths in one profile."""

import json
from pathlib import Path

import pytest

from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_converters.load import load
from perfboard_converters.model import Mark
from perfboard_core.errors import InputError
from tests.analyzer.building import MS, Builder
from tests.support import run_cli
from tests.traces.files import event


def compared(builder, before="parseOld", after="parseNew", **options):
    """The totals in ms, and the warnings about the parts by code."""
    profile = builder.build()
    result = compare([profile], [profile], CompareOptions(parts=(before, after), **options)).result
    warnings = {each.code: each.message for each in result.diagnostics}
    warnings.pop("different-lengths", None)
    return (result.total.before / MS, result.total.after / MS), warnings


def test_two_paths_within_one_bucket():
    path = Path(__file__).with_name("two-paths.cpuprofile")
    parts = ("--before-part", "parseOld", "--after-part", "parseNew")
    result = run_cli("compare", path, *parts, "--json")
    total = json.loads(result.stdout)["total"]
    assert (total["before_us"], total["after_us"], total["verdict"]) == (300_000, 100_000, "faster")
    assert "overlap" not in result.stderr


def test_a_name_that_begins_the_other_means_only_itself():
    builder = Builder().run(0, 300, "main;parse").run(300, 400, "main;parseFast")
    assert compared(builder, "parse", "parseFast") == ((300, 100), {})


def test_interleaved_calls_count_only_their_own_samples():
    builder = Builder()
    for at in range(0, 500, 5):
        builder.run(at, at + 3, "parseOld;lex").sample(at + 3, "parseNew;lex").sample(at + 4, "log")
    totals, warnings = compared(builder)
    assert totals == (300, 100)
    assert list(warnings) == ["overlapping-parts"]
    assert "both" not in warnings["overlapping-parts"]


def test_a_function_within_the_other_counts_on_both_sides():
    builder = Builder().run(0, 200, "parseOld").run(200, 300, "parseOld;parseNew")
    totals, warnings = compared(builder)
    assert totals == (300, 100)
    assert "count on both sides" in warnings["overlapping-parts"]


def test_overlapping_time_ranges():
    builder = Builder().run(0, 400, "work")
    totals, warnings = compared(builder, (0, 300 * MS), (200 * MS, None))
    assert totals == (300, 200)
    assert "overlap for 100 ms" in warnings["overlapping-parts"]
    assert "overlapping-parts" not in compared(builder, (0, 200 * MS), (200 * MS, None))[1]


def test_the_same_part_of_two_inputs_is_no_overlap():
    before, after = (Builder().run(0, 100, "parse").build() for _ in range(2))
    assert not compare([before], [after], CompareOptions(parts=("parse", "parse"))).result.warnings


def test_other_threads_are_left_out_with_a_warning():
    builder = Builder().run(0, 300, "parseOld").run(300, 400, "parseNew")
    builder.run(300, 400, "index", thread="one").run(300, 400, "index", thread="two")
    totals, warnings = compared(builder)
    assert totals == (300, 100)
    assert list(warnings) == ["other-threads"]
    assert "200 ms" in warnings["other-threads"]


def test_work_between_the_calls_is_named_and_the_remedy_removes_it():
    builder = Builder().run(1000, 1100, "parseNew")
    for at in range(0, 300, 10):
        builder.run(at, at + 2, "parseOld").run(at + 2, at + 10, "draw")
    totals, warnings = compared(builder)
    assert totals == (292, 100)
    assert "Only 60.0 ms of the before side's 292 ms" in warnings["work-between-calls"]
    assert compared(builder, bucket_ns=1000) == ((60, 100), {})


def test_slices_that_run_at_once_on_two_threads(tmp_path):
    slices = [event("X", "parseOld", 0, 300_000, tid=1), event("X", "parseNew", 0, 100_000, tid=2)]
    (tmp_path / "trace.json").write_text(json.dumps(slices))
    profile = load(tmp_path / "trace.json")
    result = compare([profile], [profile], CompareOptions(parts=("parseOld", "parseNew"))).result
    assert (result.total.before, result.total.after) == (300 * MS, 100 * MS)


def test_a_deadline_whose_span_is_in_neither_part():
    builder = Builder().run(0, 400, "work").span("frame", 0, 50)
    parts = (100 * MS, 200 * MS), (200 * MS, 300 * MS)
    _, warnings = compared(builder, *parts, deadlines_ns={"frame": MS})
    assert "no 'frame' in this range" in warnings["absent-spans"]
    with pytest.raises(InputError, match=r"--fail-over cannot judge .* no 'frame' in this range"):
        compared(builder, *parts, deadlines_ns={"frame": MS}, fail_over_percent=10)
    with pytest.raises(InputError, match="no span is named 'fram'; there are only: frame"):
        compared(builder, *parts, deadlines_ns={"fram": MS})


@pytest.mark.parametrize(
    ("parts", "counts"),
    [(((0, 110 * MS), (110 * MS, None)), (2, 1)), (("outer", "between"), (2, 1))],
    ids=["across a bound", "between two regions"],
)
def test_a_slice_with_a_deadline_belongs_to_the_part_in_which_it_begins(parts, counts, tmp_path):
    slices = []
    for at, name in ((0, "outer"), (100_000, "between"), (200_000, "outer")):
        slices += [event("X", name, at, 50_000), event("X", "render", at + 1000, 20_000)]
    (tmp_path / "trace.json").write_text(json.dumps(slices))
    profile = load(tmp_path / "trace.json")
    options = CompareOptions(parts=parts, deadlines_ns={"render": 16 * MS})
    [span] = compare([profile], [profile], options).result.spans
    assert (span.misses.before, span.misses.after) == counts


def marked_work(*times_ms):
    """After each mark, 100 ms more of work than after the last."""
    builder = Builder().sample(times_ms[-1] + 1000, "(idle)")
    for number, at in enumerate(times_ms, 1):
        builder.run(at, at + 100 * number, "work").profile.marks.append(Mark("open", at * MS))
    return builder


def test_numbers_count_marks_where_there_are_too_few_regions():
    assert compared(marked_work(0, 1000, 2000), "open#1", "open#2") == ((100, 200), {})
    with pytest.raises(InputError, match="its marks are numbered 1 to 3"):
        compared(marked_work(0, 1000, 2000), "open#1", "open#4")


def test_numbers_count_a_marks_regions_where_there_are_enough():
    assert compared(marked_work(0, 5000), "open#1", "open#2") == ((100, 200), {})
    totals, warnings = compared(marked_work(0, 1000, 5000), "open#1", "open#2")
    assert (totals, list(warnings)) == ((300, 300), ["joined-marks"])


def test_a_long_sample_of_another_thread_counts_in_each_region_that_it_lasts_into():
    builder = Builder("cpuprofile").sample(0, "index", 100 * MS, thread="worker")
    builder.span("job", 10, 20).span("job", 30, 30).span("job", 50, 55).span("other", 90, 120)
    assert compared(builder, "job", "other")[0] == (15, 10)
