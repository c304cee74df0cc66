import json

from perfboard_converters.model import COUNT_UNIT, NO_STACK, SwitchKind
from perfboard_converters.select import Selection, select
from perfboard_converters.timeline import waits
from tests.converters.profiles import (
    MS,
    add_samples,
    add_stack,
    add_thread,
    make_profile,
    slices_of,
    start_profile,
    written,
)

WORK = [(0, 11, "main;a"), (1, 11, "main;a"), (50, 11, "main;b"), (51, 11, "main;b")]
SLEEP = [(1.5, 11, "BLOCKED"), (49.5, 11, "IN")]


def shape(profile):
    slices = slices_of(written(profile, "trace"))
    return [(e["path"], e["ts"] - slices[0]["ts"], e["dur"], e.get("tdur")) for e in slices]


def with_lock_wait(woken_ms=40):
    builder = start_profile(WORK, SLEEP)
    add_samples(builder, "context-switches", COUNT_UNIT, [(1.499, 11, "main;lock")])
    builder.wakeups.time_ns.append(round(woken_ms * MS))
    builder.wakeups.waker.append(add_thread(builder, 12))
    builder.wakeups.waker_stack.append(add_stack(builder, "holder;unlock"))
    builder.wakeups.woken_tid.append(11)
    return builder.build()


def test_without_switches_a_gap_closes_the_stack():
    assert shape(make_profile(WORK)) == [
        ("main", 0, 2000, None),
        ("main;a", 0, 2000, None),
        ("main", 50_000, 2000, None),
        ("main;b", 50_000, 2000, None),
    ]


def test_a_wait_is_a_leaf_under_the_callers_on_both_sides():
    assert shape(make_profile(WORK, SLEEP)) == [
        ("main", 0, 52_000, 4000),
        ("main;a", 0, 1500, 1500),
        ("main;(off-cpu)", 1500, 48_000, 0),
        ("main;b", 49_500, 2500, 2500),
    ]


def test_only_a_preempted_thread_waits_inside_its_last_function():
    rows = [(0, 11, "main;a"), (50, 11, "main;a")]
    for kind, path in [("PREEMPTED", "main;a;(off-cpu)"), ("BLOCKED", "main;(off-cpu)")]:
        profile = make_profile(rows, [(0.5, 11, kind), (49.5, 11, "IN")])
        assert (path, 500, 49_000, 0) in shape(profile)


def test_a_burst_without_samples_is_charged_to_no_function():
    profile = make_profile(WORK, [*SLEEP, (20, 11, "IN"), (20.2, 11, "BLOCKED")])
    assert ("main;(program)", 20_000, 200, 200) in shape(profile)


def test_samples_overrule_a_wait_whose_end_was_lost():
    rows = [(n, 11, "main;a") for n in (0, *range(30, 50))]
    found = shape(make_profile(rows, [(0.5, 11, "BLOCKED"), (49.5, 11, "IN")]))
    assert [row for row in found if "off-cpu" in row[0]] == [("main;(off-cpu)", 500, 29_500, 0)]


def test_a_wait_lies_under_the_stack_that_blocked_and_names_its_waker():
    (wait,) = [e for e in slices_of(written(with_lock_wait(), "trace")) if e["cat"] == "off-cpu"]
    assert wait["path"] == "main;lock;(off-cpu)"
    assert wait["args"] == {
        "state": "blocked",
        "runnable_us": 9500,
        "waker": "t12 (12)",
        "waker_stack": ["unlock", "holder"],
    }


def test_a_wakeup_from_before_the_wait_counts_only_if_it_raced_with_the_switch():
    assert [wait.woken_ns for wait in waits(with_lock_wait(1.495))] == [1_500_000]
    assert [wait.woken_ns for wait in waits(with_lock_wait(0.5))] == [None]


def test_a_wait_that_spans_a_time_range_keeps_its_stack():
    profile = with_lock_wait()
    profile.threads[0].end_ns = profile.end_ns
    (wait,) = waits(select(profile, Selection(start_ns=10 * MS, end_ns=20 * MS)))
    assert (wait.start_ns, wait.end_ns, wait.ended) == (10 * MS, 20 * MS, False)
    assert profile.stacks.leaf(wait.stack).name == "lock"


def test_the_last_switch_of_a_thread_that_exited_is_no_wait():
    profile = make_profile([*WORK, (99, 12, "x")], [(52, 11, "BLOCKED")])
    (wait,) = waits(profile)
    assert (wait.end_ns, wait.kind, wait.stack) == (99 * MS, SwitchKind.BLOCKED, NO_STACK)
    profile.threads[0].end_ns = 52 * MS - 1000
    assert list(waits(profile)) == []


def test_writing_leaves_the_profile_as_it_was():
    profile = with_lock_wait()
    before = len(profile.stacks), list(profile.warnings)
    written(profile, "trace", max_trace_bytes=1)
    assert (len(profile.stacks), profile.warnings) == before


def test_one_slice_holds_more_samples_than_sixteen_bits_count():
    profile = make_profile([(ms, 11, "spin") for ms in range(70_000)])
    assert [e["samples"] for e in slices_of(written(profile, "trace"))] == [70_000]


def test_one_slice_holds_more_weight_than_thirty_two_bits_count():
    profile = make_profile([(0, 11, "spin", 3000 * MS), (3000, 11, "spin", 3001 * MS)])
    (thread,) = json.loads(written(profile, "trace"))["metadata"]["perfboard"]["threads"]
    assert thread["weights"] == [6001 * MS]
