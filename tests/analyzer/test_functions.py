from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_analyzer.analysis import analyze
from perfboard_converters.assessment import assess
from perfboard_converters.select import Selection
from perfboard_core.errors import InputError
from tests.analyzer.building import MS, Builder, answers, findings, named, report

weighted_stacks = st.lists(
    st.tuples(st.lists(st.sampled_from(["a", "b", "c:x", "c:y"]), min_size=1), st.integers(1, 9)),
    min_size=1,
)


def profile_of(stacks):
    builder = Builder()
    for at, (names, weight) in enumerate(stacks):
        builder.sample(at, ";".join(names), weight * 1000)
    return builder.build()


@given(weighted_stacks)
def test_functions_and_libraries_match_a_count_sample_by_sample(stacks):
    result = answers(profile_of(stacks))
    for key, name_of in (
        ("functions", lambda name: name.removeprefix("c:")),
        ("libraries", lambda name: "/usr/lib/libc.so.6" if ":" in name else "/opt/app"),
    ):
        own, total = Counter(), Counter()
        for names, weight in stacks:
            own[name_of(names[-1])] += weight
            total.update(dict.fromkeys(map(name_of, names), weight))
        found = {entry["name"]: (entry["self_us"], entry["total_us"]) for entry in result[key]}
        assert found == {name: (own[name], total[name]) for name in total}
        order = [entry["self_us"] for entry in result[key]]
        assert order == sorted(order, reverse=True)


@given(weighted_stacks)
def test_callers_and_callees_add_up_under_recursion(stacks):
    stacks = [(["main", *names], weight) for names, weight in [*stacks, (["a"], 1)]]
    callers, callees = Counter(), Counter()
    for names, weight in stacks:
        names = [name.removeprefix("c:") for name in names]
        if "a" in names:
            callers[names[names.index("a") - 1]] += weight
            if names[-1] != "a":
                callees[names[len(names) - names[::-1].index("a")]] += weight
    [calls] = answers(profile_of(stacks), functions=["a"])["calls"]
    assert {each["name"]: each["total_us"] for each in calls["callers"]} == callers
    assert {each["name"]: each["total_us"] for each in calls["callees"]} == callees
    assert callers.total() == calls["total_us"] == callees.total() + calls["self_us"]


def test_a_stack_deeper_than_pythons_own_is_no_trouble():
    profile = Builder().sample(0, "f;g;" * 10_000 + "leaf").build()
    times = analyze(profile).result.functions
    assert [(time.name, time.total_weight) for time in times] == [
        ("leaf", MS),
        ("f", MS),
        ("g", MS),
    ]


def test_inactive_time_is_reported_apart():
    builder = Builder().run(0, 10, "main").run(10, 12, "(garbage collector)")
    builder.run(12, 15, "(program)").run(15, 19, "main;(off-cpu)").run(19, 100, "(idle)")
    result = answers(builder.build())
    assert [(f["name"], f["total_us"]) for f in result["functions"]] == [("main", 10_000)]
    assert result["activity"] == {
        "state": "partly busy",
        "load": 0.15,
        "active_us": 10_000,
        "gc_us": 2000,
        "program_us": 3000,
        "off_cpu_us": 4000,
        "idle_us": 81_000,
    }
    assert result["samples"] == 100
    assert result["threads"][0]["active_us"] == 10_000


def test_an_event_that_is_not_time_has_weights_and_no_load():
    profile = Builder().run(0, 5, "main").sample(1, "main;touch", 7, event="page-faults").build()
    result = answers(profile, selection=Selection(event="page-faults"))
    assert result["unit"] == "count"
    assert result["functions"][0] == {
        "name": "touch",
        "library": "/opt/app",
        "self_weight": 7,
        "total_weight": 7,
        "self_samples": 1,
    }
    assert result["activity"]["state"] is None


@pytest.fixture
def two_threads():
    builder = Builder().run(0, 100, "main;parse").run(0, 30, "work;hash", "worker")
    return builder.run(900, 1000, "main;draw").build()


def test_filters_apply_to_every_table_but_not_to_the_inputs_counts(two_threads):
    result = answers(two_threads, selection=Selection(threads=["worker"], start_ns=10 * MS))
    assert named(result["functions"]).keys() == {"work", "hash"}
    assert [thread["active_us"] for thread in result["threads"]] == [20_000]
    assert result["stacks"] == [{"frames": ["work", "hash"], "self_us": 20_000}]
    assert (result["samples"], result["selected"]["samples"]) == (230, 20)


def test_a_time_range_is_idle_or_busy_and_says_with_what(two_threads):
    busy = findings(two_threads, selection=Selection(start_ns=900 * MS))
    assert "busy: 100 ms of work in 100 ms (100.0 %). The work: draw 100.0 %" in busy
    assert "was idle" in findings(
        two_threads, selection=Selection(start_ns=95 * MS, end_ns=800 * MS)
    )


def test_a_time_range_with_nothing_in_it_is_idle(two_threads):
    quiet = Selection(start_ns=200 * MS, end_ns=800 * MS)
    assert answers(two_threads, selection=quiet)["activity"]["state"] == "idle"
    assert "idle: no work was recorded in its 600 ms" in findings(two_threads, selection=quiet)


def test_a_quiet_range_does_not_change_the_event():
    builder = Builder().run(0, 5, "main").sample(50, "touch", event="page-faults")
    result = answers(builder.build(), selection=Selection(start_ns=10 * MS))
    assert (result["event"], result["functions"]) == ("cpu-clock", [])


def test_a_range_between_two_samples_is_not_called_idle(two_threads):
    two_threads.samples["cpu-clock"].period_ns = MS
    result = answers(two_threads, selection=Selection(start_ns=1_100_000, end_ns=1_900_000))
    assert result["activity"]["state"] is None
    assert "too short" in result["findings"][-1]


def test_a_time_range_takes_its_part_of_a_sample_that_lasts():
    builder = Builder("cpuprofile").sample(0, "parse", 100 * MS).sample(100, "draw", 100 * MS)
    part = Selection(start_ns=90 * MS, end_ns=130 * MS)
    result = answers(builder.build(200), selection=part)
    assert {f["name"]: f["self_us"] for f in result["functions"]} == {
        "draw": 30_000,
        "parse": 10_000,
    }
    assert result["threads"][0]["active_us"] == 40_000


def test_an_unknown_function_is_refused_with_the_nearest(two_threads):
    with pytest.raises(InputError, match=r"no sampled function matches 'prase'.*parse"):
        answers(two_threads, functions=["prase"])


def test_a_question_is_answered_first_and_alone(two_threads):
    text = report(two_threads, functions=["main"])
    assert "* main takes 200 ms with its callees" in text
    assert "Hottest stacks" not in text
    assert "Hottest stacks" in report(two_threads, 5, functions=["main"])


def test_a_finding_names_a_template_without_its_arguments():
    name = f"std::sort<{'std::vector<int>, ' * 9}less>::run"
    assert findings(Builder().sample(0, name).build()).startswith("std::sort<…>::run (app) takes")


def test_lost_records_are_counted_and_reported_once(two_threads):
    assert "with 1 record lost" in report(replace(two_threads, lost_samples=1))
    profile = replace(two_threads, lost_samples=230)
    result = answers(replace(profile, diagnostics=assess(profile)))
    assert [each["code"] for each in result["diagnostics"]] == ["lost-samples"]
    assert "lost 230 samples (50.0%)" in result["warnings"][0]
    assert "Caution" not in str(result["findings"])


def test_stacks_that_differ_only_in_depth_of_recursion_are_one_row():
    recursive = [(["main", *["walk"] * depth, "leaf"], 2) for depth in (1, 2, 3)]
    text = report(profile_of([*recursive, (["main", "flat"], 4)]), 5)
    assert text.endswith("callers 6.00 µs 60.0 % leaf ← walk ← main 4.00 µs 40.0 % flat ← main")
