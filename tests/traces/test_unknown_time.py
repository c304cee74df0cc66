"""Time of which a file says nothing is never counted as work, or as idleness."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfboard
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.select import Selection
from tests.support import require
from tests.traces.files import DATA, event, node, profile_events, read, time_by_stack
from tests.traces.test_own_traces import MS, answers, text_of

NODES = [node(1, "(root)"), node(2, "work", parent=1), node(3, "(program)", parent=1)]


def cpuprofile(deltas_us, nodes=NODES[:2], end_us=1000):
    times = {"startTime": 0, "endTime": sum(deltas_us) + end_us, "timeDeltas": deltas_us}
    return read({"nodes": nodes, "samples": [2] * len(deltas_us), **times})


def test_a_gap_is_reported_apart():
    profile = perfboard.load(DATA / "no-idle-samples.cpuprofile")
    report = answers(profile)
    assert time_by_stack(profile) == {"crunch": 40_000, "quick": 2000}
    assert (report["activity"]["not_sampled_us"], report["activity"]["state"]) == (2e6, None)
    assert "not sampled" in report["warnings"][0]
    assert answers(profile, selection=Selection(end_ns=30 * MS))["activity"]["state"] == "busy"
    within = answers(profile, selection=Selection(start_ns=100 * MS, end_ns=200 * MS))["activity"]
    assert (within["not_sampled_us"], within["state"]) == (100_000, None)


@pytest.mark.parametrize(
    ("profile", "work_us"),
    [
        (lambda: cpuprofile([1000] * 30, end_us=900_000), 30_000),
        (lambda: cpuprofile([1000, 1000, 1000, 6000] * 20), 80_000),
        (lambda: cpuprofile([1000, 500_000, 500_000] * 10), 30_000),  # most intervals are gaps
        (lambda: cpuprofile([1000, 500_000] * 4), 8000),
        (lambda: cpuprofile([200_000] * 30, end_us=200_000), 6_000_000),  # only a slow sampler
        (lambda: cpuprofile([1000] * 30 + [40_000], NODES), 70_000),  # V8 was only held up
        (lambda: read(profile_events(NODES, [2] * 31, [1000] * 30 + [700_000])), 31_000),
    ],
)
def test_what_is_a_gap(profile, work_us):
    assert time_by_stack(profile()) == {"work": work_us}


def test_the_time_before_the_first_sample_may_be_a_gap():
    activity = answers(cpuprofile([2_000_000] + [1000] * 39))["activity"]
    assert [activity[key] for key in ("active_us", "not_sampled_us", "state")] == [4e4, 2e6, None]


@given(st.lists(st.integers(1, 2000) | st.integers(1, 10**10), min_size=1, max_size=60))
def test_samples_and_gaps_fill_the_time(deltas_us):
    profile = cpuprofile(deltas_us)
    gaps_ns = sum(gap.end_ns - gap.start_ns for gap in profile.gaps if gap.start_ns)
    total_ns = sum(profile.samples["cpu-profile"].weight) + gaps_ns
    assert total_ns == (sum(deltas_us[1:]) + 1000) * 1000


def test_a_slice_with_no_end_is_listed_apart():
    report = answers(perfboard.load(DATA / "unended-slice.json"))
    assert (report["activity"]["active_us"], report["activity"]["state"]) == (2000, "idle")
    assert [each["name"] for each in report["trace"]["unended"]] == ["RunTask", "LoadURL"]


def test_a_task_that_never_ends_may_be_a_hang():
    events = [
        event("X", "RunTask", 0, 10),
        event("B", "RunTask", 20),
        event("i", "end", 5e6, tid=2),
    ]
    assert answers(read(events))["activity"]["state"] is None


@pytest.mark.parametrize("is_converted", [False, True])
def test_load_is_judged_from_the_start_of_tracing(tmp_path, is_converted):
    path = DATA / "stale-early-event.json"
    if is_converted:
        perfboard.convert(path, path := tmp_path / "copy.json")
    profile = perfboard.load(path)
    report = answers(profile)
    assert (report["activity"]["state"], report["duration_us"]) == ("busy", 71_899_100)
    assert report["trace"]["tracing_started_us"] == 69_999_000
    assert answers(profile, selection=Selection(end_ns=1000 * MS))["activity"]["state"] is None


def test_a_trace_fresh_from_node(tmp_path):
    require(shutil.which("node"), "node is not installed")
    script = "console.time('ct'); for (const t = Date.now(); Date.now() - t < 600;); "
    (tmp_path / "busy.js").write_text(f"{script} console.timeEnd('ct')")  # `-e` would be a slice
    command = ["node", "--trace-event-categories", "node", "busy.js"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    report = answers(profile := perfboard.load(tmp_path / "node_trace.1.log"), regions=["ct"])
    assert (report["activity"]["state"], report["activity"]["is_partly_unknown"]) == (None, True)
    (region,) = report["regions"]
    assert region["duration_us"] >= 599_000
    assert "there may have been more" in text_of(profile, regions=["ct"])


@given(st.lists(st.integers(1, 300_000), min_size=2, max_size=2).map(sorted))
def test_any_range_has_its_part_of_the_samples_and_of_the_gaps(bounds_us):
    events = profile_events(NODES[:2], [2] * 1500, [100] * 700 + [50_000] + [100] * 799)
    events += profile_events(NODES[:2], [2] * 900, [150] * 600 + [90_000] + [150] * 299, pid=2)
    profile = read(events)
    samples, time = profile.samples["cpu-profile"], TimeRange(*(us * 1000 for us in bounds_us))
    scope, rows = Scope(profile, samples), zip(samples.time_ns, samples.weight, strict=True)
    parts_ns = [time.overlap_ns(TimeRange(at_ns, at_ns + weight)) for at_ns, weight in rows]
    own_ns = sum(ns for ns, thread in zip(parts_ns, samples.thread, strict=True) if thread == 0)
    assert (scope.during(time).total, scope.during(time, {0}).total) == (sum(parts_ns), own_ns)
    assert len(profile.gaps) == 2
    gaps_ns = (time.overlap_ns(TimeRange(gap.start_ns, gap.end_ns)) for gap in profile.gaps)
    assert scope.not_sampled_ns(time) == sum(gaps_ns)


@pytest.mark.parametrize("to", ["cpuprofile", "trace", "trace-samples"])
@pytest.mark.parametrize("name", ["no-idle-samples.cpuprofile", "hand-written.json"])
def test_converting_does_not_make_unknown_time_idle(tmp_path, name, to):
    perfboard.convert(DATA / name, tmp_path / "copy", to=to)
    activity = answers(perfboard.load(tmp_path / "copy"))["activity"]
    assert (activity["state"], activity["is_partly_unknown"]) == (None, True)
