import dataclasses
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_analyzer.spans.statistics import slow_spans, span_statistics
from perfboard_converters.model import RunInfo, SwitchKind
from perfboard_converters.select import Selection
from perfboard_core.errors import InputError
from perfboard_core.manifest import Manifest, Pass
from tests.analyzer.building import MS, Builder, answers, findings, named, report

LOCKING = "main;frame;c:pthread_mutex_lock;k:futex_wait;k:schedule"
UNLOCKING = "loader;reload;c:pthread_mutex_unlock;k:futex_wake"


def frames(*, switches=True):
    """Twenty frames of 4 ms, leaving the time from 1000 ms on for a slow one."""
    builder = Builder()
    for start in range(0, 200, 10):
        builder.span("frame", start, start + 4).run(start, start + 4, "main;frame;draw")
    if switches:
        builder.wait(500, 1000, "main;c:nanosleep;k:do_nanosleep")
    return builder.span("frame", 1000, 1044).run(1000, 1004, "main;frame;draw")


@given(st.lists(st.integers(0, 500), min_size=1, max_size=300), st.integers(0, 500))
def test_statistics_match_their_definitions(lengths, deadline):
    builder = Builder()
    for length in lengths:
        builder.span("frame", 0, length)
    [each] = span_statistics(builder.build(), {"frame": deadline * MS})
    assert (each.count, each.worst_ns) == (len(lengths), max(lengths) * MS)
    assert each.median_ns == statistics.median(lengths) * MS
    covering = [x for x in lengths if sum(y <= x for y in lengths) * 100 >= 99 * len(lengths)]
    assert each.p99_ns == min(covering) * MS
    assert each.misses == len(each.slow) == sum(length > deadline for length in lengths)
    assert all(span.duration_ns <= deadline * MS for span in each.typical(10))


def test_without_a_deadline_slow_is_far_above_the_median():
    profile = frames().span("frame", 300, 305).span("once", 0, 900).build()
    assert [span.duration_ns for span in slow_spans(profile)] == [44 * MS]


def test_the_programs_own_function_is_named_rather_than_the_librarys():
    profile = frames().run(1004, 1044, "main;frame;rebuild;c:memcpy").build()
    [spans] = answers(profile)["spans"]
    [slow] = spans["slowest"]
    assert slow["finding"].startswith(
        "'frame' at 1.000 s took 44.0 ms, against a typical 4.00 ms. It ran 40.0 ms longer, "
        "mostly in rebuild ← frame ← main, which was calling memcpy"
    )
    functions = named(slow["functions"])
    assert (functions["frame"]["total_us"], functions["frame"]["typical_total_us"]) == (44e3, 4e3)
    assert "draw" not in functions


@pytest.mark.parametrize("selection", [Selection(), Selection(threads=["app"])])
def test_a_lock_wait_names_the_holder_and_what_it_did(selection):
    builder = frames().wait(1004, 1044, LOCKING).wake(1043, "loader", UNLOCKING)
    profile = builder.run(990, 1043, "loader;reload", "loader").build()
    assert (
        "blocked 39.0 ms longer, waiting for a lock in pthread_mutex_lock ← frame ← main. "
        "loader (101) held the lock, and released it in pthread_mutex_unlock ← reload ← loader. "
        "Meanwhile it ran reload ← loader for 39.0 ms."
    ) in findings(profile, selection=selection)
    [slow] = answers(profile, selection=selection)["spans"][0]["slowest"]
    assert (slow["running_us"], slow["blocked_us"], slow["runnable_us"]) == (4000, 39_000, 1000)
    assert report(profile).count("frame pointers skip the caller") == 1


def test_priority_inversion_is_followed_to_the_thread_that_had_the_cpu():
    builder = frames().wait(1004, 1044, LOCKING).wake(1044, "loader", UNLOCKING)
    builder.wait(1000, 1043, "", "loader", SwitchKind.PREEMPTED, cpu=1)
    builder.switch(1000, "hog", SwitchKind.IN, cpu=1)
    assert "it waited 39.0 ms for a CPU. In its place ran hog (102)" in findings(builder.build())


def test_preemption_names_what_ran_instead():
    builder = frames().wait(1004, 1044, kind=SwitchKind.PREEMPTED)
    assert "for a CPU. A system-wide run would show" in findings(builder.build())
    builder = frames().wait(1004, 1044, kind=SwitchKind.PREEMPTED)
    builder.switch(1004, "hog", SwitchKind.IN).switch(1034, "hog", SwitchKind.BLOCKED)
    assert "40.0 ms longer for a CPU. In its place ran hog (101) for 30.0 ms" in findings(
        builder.build()
    )


def test_an_interrupt_blames_no_thread():
    builder = frames().wait(1004, 1044, "main;frame;c:read;k:io_schedule")
    text = findings(builder.wake(1044, None, "k:mmc_irq").build())
    assert "on disk I/O in read ← frame ← main. The wait was ended by an interrupt." in text


def test_a_run_with_off_cpu_stacks_is_not_advised_to_record_them():
    run = RunInfo(Manifest(passes=[]), Pass("process", "", off_cpu=True))
    text = findings(dataclasses.replace(frames().wait(1004, 1044).build(), run=run))
    assert "blocked 40.0 ms longer, in a wait whose stack is not in the recording" in text
    assert "--off-cpu" not in text


def test_what_was_not_recorded_is_said_with_the_fix():
    assert "blocked 40.0 ms longer; record with --off-cpu" in findings(
        frames(switches=False).wait(1004, 1044).build()
    )
    assert "needs the sched_waking tracepoint" in findings(
        frames().wait(1004, 1044, LOCKING).build()
    )
    assert "40.0 ms longer with no work recorded" in findings(frames(switches=False).build())


def test_a_common_cause_does_not_hide_a_rare_one():
    builder = frames().run(1004, 1044, "main;frame;rebuild")
    for start in range(2000, 2800, 100):
        builder.span("frame", start, start + 60).wait(start, start + 60, LOCKING)
    text = findings(builder.build(), deadlines_ns={"frame": 33 * MS})
    assert "'frame' missed its 33.0 ms deadline 9 times in 29" in text
    assert "7 more had the same main cause" in text
    assert "mostly in rebuild" in text


def test_a_slow_step_within_a_slow_span_is_told_once():
    builder = frames().run(1004, 1044, "main;frame;rebuild").span("step", 1004, 1044)
    for start in range(0, 200, 10):
        builder.span("step", start, start + 1)
    assert findings(builder.build()).count("mostly in rebuild") == 1


def test_a_span_across_threads_does_not_blame_the_idle_sender():
    builder = Builder()
    for start, length in [(0, 4), (100, 4), (200, 4), (300, 50)]:
        builder.span("photo", start, start + length, "camera", "encoder")
        builder.wait(start, start + 99, "main;c:poll;k:do_sys_poll", "camera")
        builder.run(start, start + length, "main;encode", "encoder")
    [slow] = answers(builder.build())["spans"][0]["slowest"]
    assert "mostly in encode" in slow["finding"]
    assert "blocked" not in slow["finding"]


def test_when_every_span_misses_nothing_is_typical():
    text = findings(frames().run(1004, 1044, "main;rebuild").build(), deadlines_ns={"frame": MS})
    assert "took 44.0 ms. It ran 44.0 ms, mostly in rebuild" in text


def test_a_deadline_for_no_span_is_refused():
    with pytest.raises(InputError, match="no span is named 'fram'; there are only: frame"):
        answers(frames().build(), deadlines_ns={"fram": MS})


def test_a_thread_that_was_not_recorded_is_not_said_to_have_waited():
    builder = frames()
    for length in (1, 1, 50):
        builder.span("remote", 0, length, "elsewhere")
    [slow] = named(answers(builder.build())["spans"])["remote"]["slowest"]
    assert slow["finding"].endswith("Its thread was not sampled, so the cause is unknown.")


def test_a_busy_machine_does_not_hide_the_function():
    builder = frames().span("frame", 2000, 2500).run(2000, 2040, "main;frame;rebuild")
    profile = builder.wait(2040, 2500, kind=SwitchKind.PREEMPTED).build()
    slowest = answers(profile)["spans"][0]["slowest"][0]["finding"]
    assert "460 ms longer for a CPU" in slowest
    assert "36.0 ms longer, mostly in rebuild" in slowest


def test_a_span_that_outlasts_the_recording_says_so():
    profile = frames().build(1004)
    assert "40.0 ms of it lie outside the recording" in findings(profile)
