from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.trace import SLICE_EVENT, TraceThresholds, with_slice_samples
from tests.schemas import validated
from tests.traces.files import event, node, profile_events, read, thread_name, time_by_stack
from tests.traces.test_cpuprofile import PROFILE

MAIN = thread_name("CrRendererMain")


def x(name, start_ms, duration_ms, **more):
    return event("X", name, start_ms * 1000, duration_ms * 1000, **more)


def call(start_ms, duration_ms):
    data = {"functionName": "onClick", "url": "https://example.test/app.js", "lineNumber": 12}
    return x("FunctionCall", start_ms, duration_ms, args={"data": data})


def analysis(*events, **thresholds):
    return analyze(read([MAIN, *events]), AnalysisOptions(thresholds=TraceThresholds(**thresholds)))


def trace_of(*events, **thresholds):
    return validated("analyze", analysis(*events, **thresholds).to_json())["trace"]


def self_times(entries):
    return [(entry["name"], entry["self_us"]) for entry in entries]


def test_long_tasks_are_those_of_renderer_main_threads():
    events = [
        x("RunTask", 0, 50),
        x("RunTask", 100, 80, tdur=30_000),
        call(110, 60),
        x("Layout", 120, 15),
        x("RunTask", 0, 90, tid=2),
        thread_name("CrBrowserMain", pid=2),
        x("RunTask", 0, 70, pid=2),
        event("B", "RunTask", 200_000),
        x("Paint", 300, 1),
    ]
    report = trace_of(*events)
    (task,) = report["long_tasks"]
    assert (task["ts_us"], task["dur_us"], task["suspended_us"]) == (100_000, 80_000, 50_000)
    assert self_times(task["slices"]) == [
        ("onClick", 45_000),
        ("RunTask", 20_000),
        ("Layout", 15_000),
    ]
    assert [task["dur_us"] for task in report["other_long_tasks"]] == [70_000]
    assert len(trace_of(*events, long_task_ns=40_000_000)["long_tasks"]) == 2
    assert "onClick 45.0 ms" in analysis(*events).result.findings[0]


def test_a_long_task_takes_only_its_own_threads_samples():
    nodes = [node(1, "before"), node(2, "inside"), node(3, "elsewhere")]
    own = profile_events(nodes, [1, 2, 1], [0, 20_000, 100_000])
    other = profile_events(nodes, [3, 3], [15_000, 30_000], pid=2)
    (task,) = trace_of(x("RunTask", 10, 60), *own, *other)["long_tasks"]
    assert self_times(task["functions"]) == [("inside", 50_000), ("before", 10_000)]


def test_the_part_of_a_task_that_the_sampler_missed_is_shown():
    samples = profile_events([node(1, "seen")], [1, 1], [0, 10_000])
    (task,) = trace_of(x("RunTask", 0, 90), *samples)["long_tasks"]
    assert self_times(task["functions"]) == [("(not sampled)", 70_000), ("seen", 20_000)]


def test_time_by_thread_counts_nested_and_overlapping_slices_once():
    report = trace_of(
        x("a", 0, 10, tdur=4000), x("b", 2, 3, tdur=0), x("c", 8, 7), x("d", 0, 4, tid=2)
    )
    times = [(t["thread"]["tid"], t["busy_us"], t["suspended_us"]) for t in report["thread_times"]]
    assert times == [(1, 15_000, 6000), (2, 4000, None)]
    assert [(p["role"], p["busy_us"]) for p in report["process_times"]] == [("Renderer", 19_000)]


def test_scripts_and_input():
    report = trace_of(
        call(0, 10),
        call(20, 11),
        x("EvaluateScript", 40, 2, args={"data": {"url": "boot.js", "lineNumber": 1}}),
        *(
            x("EventDispatch", start, length, args={"data": {"type": kind}})
            for start, length, kind in [(50, 60, "click"), (200, 5, "click"), (300, 1, "keyup")]
        ),
    )
    assert [(c["function"], c["line"], c["dur_us"]) for c in report["function_calls"]] == [
        ("onClick", 12, 11_000)
    ]
    assert [script["url"] for script in report["evaluated_scripts"]] == ["boot.js"]
    assert [(t["type"], t["count"], t["total_us"]) for t in report["input"]["by_type"]] == [
        ("click", 2, 65_000),
        ("keyup", 1, 1000),
    ]
    assert [handler["dur_us"] for handler in report["input"]["slow"]] == [60_000]


def test_layout_is_forced_only_inside_a_script():
    report = trace_of(
        x("RunTask", 0, 40),
        call(1, 10),
        call(12, 10),
        *(x("Layout", start, 2) for start in (2, 5, 13, 30)),
        x("UpdateLayoutTree", 8, 1, args={"elementCount": 40}),
        x("RunTask", 50, 10),
        *(x("Layout", start, 2) for start in (51, 54)),
        x("RunTask", 70, 10),
        call(71, 5),
        x("Layout", 72, 1),
    )
    (forced,) = report["forced_layouts"]
    assert (forced["layouts"], forced["style_updates"], forced["total_us"]) == (3, 1, 7000)
    assert (forced["task"]["dur_us"], forced["script"]["function"]) == (40_000, "onClick")
    assert report["rendering"]["Layout"]["count"] == 7
    assert report["rendering"]["UpdateLayoutTree"]["elements"] == 40


def test_forced_layout_blames_the_script_that_does_it_most_often():
    def layout(start, length, function, line):
        stack = [{"functionName": function, "url": "app.js", "lineNumber": line}]
        return x("Layout", start, length, args={"beginData": {"stackTrace": stack}})

    layouts = [layout(2, 9, "once", 1), layout(12, 1, "often", 2), layout(14, 1, "often", 2)]
    (forced,) = trace_of(x("RunTask", 0, 40), call(1, 20), *layouts)["forced_layouts"]
    assert forced["script"]["function"] == "often"


def test_cppgc_is_counted_once_and_apart():
    gc = trace_of(
        x("MajorGC", 0, 10),
        x("CppGC.AtomicMark", 1, 4),
        x("CppGC.MarkTransitiveClosure", 2, 1),
        x("MinorGC", 0, 1, tid=2),
    )["gc"]
    assert (gc["count"], gc["total_us"], gc["main_count"]) == (2, 11_000, 1)
    assert gc["by_kind"]["cppgc"] == {
        "count": 1,
        "total_us": 4000,
        "longest_us": 4000,
        "longest_start_us": 1000,
    }


def test_sections_that_do_not_apply_are_left_out():
    assert [section.title for section in analysis(x("work", 0, 1)).document().sections] == [
        "Functions (from the trace's slices)",
        "Time in slices, by process and thread",
    ]
    assert analyze(read(PROFILE)).result.trace is None


def test_slices_become_samples_only_where_there_are_none():
    events = [x("leaf", 0, 2), x("main", 0, 10), x("MinorGC", 5, 3), x("V8.GCScavenger", 6, 1)]
    profile = read(events)
    expected = {"main": 5000, "main;leaf": 2000, "main;(garbage collector)": 3000}
    assert time_by_stack(with_slice_samples(profile)) == expected
    assert not profile.samples
    assert not profile.stacks
    sampled = read(events + profile_events([node(1, "f")], [1], [1]))
    assert with_slice_samples(sampled) is sampled


def test_thousands_of_threads_merge_in_time_order():
    profile = read([x("job", (tid * 7) % 5000, 1, tid=tid) for tid in range(5000)])
    assert list(with_slice_samples(profile).samples[SLICE_EVENT].time_ns) == list(
        range(0, 5 * 10**9, 10**6)
    )


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 12)), min_size=1, unique=True))
def test_each_moment_goes_to_the_slice_that_began_last(spans):
    profile = read([x(f"{start}+{length}", start, length) for start, length in spans])
    profile = with_slice_samples(profile)
    expected, found = Counter(), Counter()
    for moment in range(45):
        if covering := [
            (start, -length) for start, length in spans if 0 <= moment - start < length
        ]:
            start, negated_length = max(covering)
            expected[f"{start}+{-negated_length}"] += 1000
    for stack, time_us in time_by_stack(profile).items():
        found[stack.rpartition(";")[2]] += time_us
    assert found == expected


@given(st.lists(st.lists(st.tuples(st.integers(2, 4), st.integers(1, 3)), min_size=1), min_size=1))
def test_the_report_has_the_samples_of_every_process(recordings):
    nodes = [node(1, "(root)"), *(node(n, f"f{n}", parent=1) for n in (2, 3, 4))]
    events = [MAIN, x("RunTask", 30, 60)]
    for pid, samples in enumerate(recordings, 1):
        deltas = [steps * 10_000 for _, steps in samples]
        events += profile_events(nodes, [n for n, _ in samples], deltas, pid=pid)
    profile = read(events)
    assert len(profile.samples["cpu-profile"].time_ns) == sum(map(len, recordings))
    report = analyze(profile).to_json()
    assert report["samples"] == sum(map(len, recordings))
    assert sum(each["active_us"] for each in report["threads"]) == time_by_stack(profile).total()
