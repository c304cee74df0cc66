"""Delays from wake-up to running, and their causes, on schedules whose every figure is known."""

import dataclasses
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters.assessment import assess
from perfboard_converters.model import RunInfo, SwitchKind
from perfboard_converters.select import Selection
from perfboard_core.manifest import Manifest, Pass
from tests.analyzer.building import MS, Builder, answers, findings, report
from tests.latency.boards import LOCK, SLEEP, UNLOCK, Board, causes, of_thread, steady


def with_hog():
    board = steady(hog=90).turn(53, "hog").run(53, 93, "main;burn", "hog")
    board.wake(55, None, "k:hrtimer_wakeup", "control").turn(93, "control", stack=SLEEP)
    return board.turn(93.2, "swapper", stack=SLEEP)


def test_the_figures_of_a_thread_and_the_culprit_of_its_worst_delay():
    result = answers(with_hog().build(100))
    control = of_thread(result, "control")
    figures = [control[key] for key in ("priority", "wakeups", "median_us", "p99_us", "worst_us")]
    assert figures == [80, 11, 10, 38_000, 38_000]
    counts = {bucket["below_us"]: bucket["count"] for bucket in control["histogram"]}
    assert {bound: count for bound, count in counts.items() if count} == {16: 10, 65_536: 1}
    worst = control["worst"][0]
    assert (worst["start_us"], worst["duration_us"], worst["cpu"]) == (55_000, 38_000, 0)
    assert causes(worst) == [("hog", "thread", 38_000)]
    assert worst["delayed_by"][0]["stack"] == ["main", "burn"]
    assert result["findings"][0].startswith(
        "control (100, real-time priority 80) was woken at 0.055 s, and waited 38.0 ms for CPU 0. "
        "In its place ran hog (101, real-time priority 90) for 38.0 ms, in burn ← main."
    )


def test_a_filter_keeps_the_causes_and_whole_delays():
    profile = with_hog().build(100)
    chosen = Selection(threads=["control"], start_ns=52 * MS, end_ns=60 * MS)
    (control,) = answers(profile, selection=chosen)["scheduling"]["threads"]
    assert (control["wakeups"], causes(control["worst"][0])) == (1, [("hog", "thread", 38_000)])
    earlier = answers(profile, selection=Selection(end_ns=54 * MS))
    assert of_thread(earlier, "control")["worst_us"] == 10


def test_one_spike_outranks_thousands_of_small_waits():
    board = with_hog().turn(0, "busy", cpu=1)
    for at in range(1, 999):
        board.turn(at / 10, "busy" if at % 2 else "other", cpu=1)
    first, *others = answers(board.build(100))["findings"]
    assert first.startswith("control") and "hog" in first
    assert any(each.startswith("In sum, busy") and "50.0 ms" in each for each in others)


def test_interrupts_are_named_and_counted_once():
    board = steady().turn(52, "worker").cycle(55, 10)
    board.interrupt(54, 56, "eth0").interrupt(56, 64, "NET_RX", is_soft=True)
    board.interrupt(60, 61, "eth0").interrupt(60, 63, "elsewhere", cpu=1)
    result = answers(board.build(100))
    assert causes(of_thread(result, "control")["worst"][0]) == [
        ("NET_RX", "softirq", 7000),
        ("eth0", "irq", 2000),
        ("worker", "thread", 1000),
    ]
    assert "ran the soft interrupt NET_RX for 7.00 ms; the interrupt eth0" in result["findings"][0]


def test_a_preemption_is_a_finding_but_no_wakeup():
    board = steady(hog=90).wake(55, None, "", "control").turn(55.01, "control").turn(55.1, "hog")
    result = answers(board.turn(95.1, "control", stack=SLEEP).build(100))
    control = of_thread(result, "control")
    assert (control["worst_us"], control["preemptions"]) == (10, 1)
    assert causes(control["worst_preemptions"][0]) == [("hog", "thread", 40_000)]
    assert "was preempted at 0.055 s, and waited 40.0 ms" in result["findings"][0]


def test_the_cause_is_on_the_cpu_that_it_waited_for():
    board = (
        steady(hog=90).turn(53, "hog").turn(53, "bystander", cpu=1).wake(55, None, "", "control")
    )
    board.migrate(74, "control", from_cpu=0).turn(75, "control", cpu=1)
    worst = of_thread(answers(board.build(100)), "control")["worst"][0]
    assert (worst["cpu"], causes(worst)) == (
        0,
        [("hog", "thread", 19_000), ("bystander", "thread", 1000)],
    )


def test_a_thread_that_never_gets_its_cpu_is_not_asleep():
    result = answers(steady(hog=90).turn(53, "hog").wake(55, None, "", "control").build(100))
    assert of_thread(result, "control")["worst"][0]["is_unfinished"]
    assert "had waited 45.0 ms for CPU 0 when the recording ended" in result["findings"][0]


@pytest.mark.parametrize(
    ("holder", "wording"),
    [("swapper", "An idle CPU is that slow"), ("normal", "normal is less urgent, so")],
)
def test_a_cause_that_priorities_do_not_explain_is_explained(holder, wording):
    assert wording in findings(steady().turn(52, holder).cycle(55, 5).build(100))


def test_a_delay_during_lost_records_is_counted_and_not_measured():
    board = with_hog()
    board.profile.switches.lost_ns = [(60 * MS, 70 * MS)]
    profile = board.build(100)
    control = of_thread(answers(profile), "control")
    assert (control["wakeups"], control["worst_us"], control["unmeasured"]) == (10, 10, 1)
    assert "these figures leave out 1 wait," in report(profile)


def test_a_real_time_threads_start_as_a_normal_one_is_left_out():
    board = Board().turn(0, "control").turn(1, "other", stack=SLEEP).cycle(2, 8)
    board.priorities["control"] = 80
    for at in (20, 25, 30, 35):
        board.cycle(at, 0.01)
    control = of_thread(answers(board.build(40)), "control")
    assert (control["priority"], control["worst_us"], control["since_us"]) == (80, 10, 20_010)


def inverted(logger=10, encoder=50):
    board = steady(logger=logger, encoder=encoder).turn(52, "logger").wake(55, None, "", "control")
    board.turn(55.01, "control").turn(55.1, "logger", stack=LOCK).turn(58, "encoder")
    board.run(58, 98, "encode", "encoder").turn(98, "logger", stack=SLEEP)
    board.wake(105, "logger", UNLOCK, "control").turn(105.01, "control")
    return board.turn(105.2, "swapper", stack=SLEEP)


def test_a_priority_inversion_is_named_once_with_its_three_threads():
    result = answers(inverted().build(110))
    inversion = of_thread(result, "control")["longest_wait"]["reason"]["inversion"]
    roles = [inversion[role] for role in ("blocked", "holder", "intruder")]
    assert [(each["thread"]["name"], each["priority"]) for each in roles] == [
        ("control", 80),
        ("logger", 10),
        ("encoder", 50),
    ]
    assert "This is a priority inversion" in result["findings"][0]
    assert not any("was preempted" in each for each in result["findings"])


@pytest.mark.parametrize("priorities", [{"encoder": 90}, {"logger": 80, "encoder": 90}])
def test_a_more_urgent_intruder_is_no_inversion(priorities):
    text = findings(inverted(**priorities).build(110))
    assert "encoder" in text and "inversion" not in text


def test_a_slow_span_tells_the_inversion_in_place_of_its_thread():
    board = inverted().span("step", 55.02, 105.1, "control")
    for at in range(5, 55, 5):
        board.span("step", at + 0.02, at + 0.2, "control")
    told = [each for each in answers(board.build(110))["findings"] if "inversion" in each]
    assert len(told) == 1 and told[0].startswith("'step' at 0.055 s")


def test_a_wait_is_followed_through_its_wakers_to_a_kernel_lock():
    kernel_lock = "log;c:write;k:ext4_write;k:down_write;k:rwsem_down_write_slowpath;k:schedule"
    board = steady().turn(51, "middle").turn(52, "last", stack=kernel_lock)
    board.wake(55, None, "", "control").turn(55.01, "control").turn(55.1, "last", stack=LOCK)
    board.run(56, 80, "flush", "last").wake(80, "last", "flush;k:up_write", "middle")
    board.turn(80.1, "middle").wake(81, "middle", UNLOCK, "control").turn(81.1, "control")
    first = answers(board.build(100))["findings"][0]
    assert (
        "middle (101) held the lock, and released it in __lll_lock_wake ← work. Meanwhile it was "
        "itself blocked for 24.9 ms waiting for a lock of the kernel's in ext4_write ← write ← "
        "log. last (102) held that lock, and released it in flush. Meanwhile it ran flush for 24.9"
    ) in first


def with_steps(slow_end):
    board = steady().wake(55, None, "", "control").turn(55.01, "control")
    for at in range(5, 55, 5):
        board.span("step", at + 0.02, at + 0.2, "control")
    return board.span("step", 55.02, slow_end, "control")


def test_a_span_that_interrupts_made_slow_does_not_blame_its_code():
    board = with_steps(75).interrupt(56, 74.9, "eth0").run(56, 75, "main;step", "control")
    (reason,) = answers(board.build(100))["spans"][0]["slowest"][0]["reasons"]
    assert (reason["kind"], causes(reason)) == ("interrupts", [("eth0", "irq", 18_900)])


def test_a_spans_page_faults_are_put_down_to_the_programs_own_function():
    fault = "main;step;grow;c:memset;k:asm_exc_page_fault;k:clear_page"
    board = with_steps(76).run(56, 72, fault, "control").run(72, 76, "main;step;grow", "control")
    for at, count in ((56, 50_000), (60, 16_384)):  # the first also stands for earlier faults
        board.sample(at, "main;step;grow;c:memset", count, "control", "page-faults")
    expected = "About 16.0 ms went on roughly 16,000 page faults, most in grow ← step ← main."
    assert expected in findings(board.build(100))


def test_without_wakeups_a_sleep_is_said_to_include_the_wait_after_it():
    builder = Builder().run(0, 2, "main")
    for at in range(2, 90, 10):
        builder.wait(at, at + 9, SLEEP)
    profile = builder.build(100)
    assert "in clock_nanosleep ← main, or woken and waiting for a CPU" in findings(profile)
    assert "scheduling" not in answers(profile)
    assert "no-latency" in {each.code for each in assess(profile)}
    assert "no-latency" not in {each.code for each in assess(with_hog().build(100))}


def test_sampled_switches_are_not_summed():
    builder = Builder().run(0, 2, "main")
    for at in range(2, 90, 10):
        builder.wait(at, at + 9, SLEEP if at < 30 else "")
    profile = builder.build(100)
    leaving = dataclasses.replace(profile.samples["context-switches"], is_complete=False)
    profile = dataclasses.replace(profile, samples=profile.samples | {leaving.event: leaving})
    off_cpu = answers(profile)["off_cpu"]
    assert (off_cpu["are_waits_sampled"], off_cpu["threads"][0]["blocked_us"]) == (True, 81_000)
    assert "clock_nanosleep" not in report(profile)
    (note,) = (each for each in assess(profile) if each.code == "sampled-waits")
    assert "3 times in 9 waits" in note.message


times = st.integers(0, 30)
threads = st.sampled_from(["control", "hog", "normal", "swapper"])
cpus = st.integers(0, 1)
kinds = st.sampled_from([SwitchKind.BLOCKED, SwitchKind.PREEMPTED])


@given(
    turns=st.lists(st.tuples(times, threads, kinds, st.sampled_from(["", LOCK, SLEEP]), cpus)),
    wakeups=st.lists(st.tuples(times, st.none() | threads, st.just(UNLOCK), threads), min_size=1),
    moves=st.lists(st.tuples(times, threads, cpus)),
    handlers=st.lists(st.tuples(times, st.booleans(), cpus), unique=True),
)
def test_in_any_schedule_the_causes_add_up_to_the_delay(turns, wakeups, moves, handlers):
    board = Board(control=80, hog=90).span("step", 3, 25, "control")
    for add, rows in ((board.turn, turns), (board.wake, wakeups), (board.migrate, moves)):
        for row in sorted(rows, key=lambda row: row[0]):
            add(*row)
    for at, is_soft, cpu in sorted(handlers):
        board.interrupt(at, at + 0.5 + 0.5 * is_soft, "line", is_soft, cpu)
    profile = board.build(31)
    assert "'step'" in report(profile, 10, deadlines_ns={"step": MS})
    for thread in answers(profile).get("scheduling", {}).get("threads", ()):
        assert sum(bucket["count"] for bucket in thread["histogram"]) == thread["wakeups"]
        for delay in thread["worst"] + thread["worst_preemptions"]:
            assert sum(total for *_, total in causes(delay)) == delay["duration_us"]


def test_a_wakeup_of_a_running_thread_does_not_end_its_last_sleep():
    board = steady().wake(55, None, "", "control").turn(55.01, "control")
    board.wake(55.19, None, "", "control").turn(55.2, "swapper", stack=SLEEP)
    control = of_thread(answers(board.build(100)), "control")
    assert (control["wakeups"], control["worst_us"]) == (11, 10)


def test_a_new_threads_first_wait_is_no_preemption():
    board = steady().turn(52, "parent").turn(60, "child")
    board.profile.threads[board.thread("child")].start_ns = 53 * MS
    child = of_thread(answers(board.build(100)), "child")
    assert (child["wakeups"], child["worst_us"], child["preemptions"]) == (1, 7000, 0)


def test_a_range_that_begins_within_a_delay_has_it():
    result = answers(with_hog().build(100), selection=Selection(start_ns=56 * MS, end_ns=70 * MS))
    assert of_thread(result, "control")["worst_us"] == 38_000
    assert "In sum" not in "".join(result["findings"])


def launching(profile, thread):
    recorded = Pass("process", "", launched_pid=profile.threads[thread].pid)
    return dataclasses.replace(profile, run=RunInfo(Manifest(passes=[recorded]), recorded))


def test_the_time_for_which_a_command_is_held_is_not_its_wait():
    board = Board().turn(1, "daemon").wake(40, "daemon", "main;c:write", "dd").turn(41, "dd")
    profile = board.turn(60, "daemon", stack=SLEEP).cycle(70, 0.01, "dd", length=29).build(100)
    profile = launching(profile, board.thread("dd"))
    (dd,) = answers(profile, selection=Selection(threads=["dd"]))["off_cpu"]["threads"]
    assert (dd["running_us"], dd["blocked_us"]) == (48_000, 10_990)


def convoy(count):
    """Each thread queues for the lock, and wakes the next as soon as it has had it."""
    names = [f"worker{number}" for number in range(count)]
    board = Board().turn(0, "first")
    for at, name in enumerate(names):
        board.turn(1 + at / 100, name).turn(1.005 + at / 100, "first", stack=LOCK)
    board.run(2, 50, "flush", "first")
    for at, (waker, name) in enumerate(pairwise(["first", *names])):
        board.wake(50 + at / 50, waker, UNLOCK, name).turn(50.01 + at / 50, name, stack=SLEEP)
    return answers(board.build(60))


def test_a_queue_for_a_lock_is_told_once_and_briefly():
    (told,) = (each for each in convoy(5)["findings"] if "held the lock" in each)
    assert told.startswith("worker4 (105) was blocked") and "worker3 (104) held the lock" in told
    assert "Before it, 3 more threads waited there in turn. first (100) held that lock" in told


def test_of_many_waits_only_the_longest_are_followed():
    result = convoy(60)
    assert result["findings"][0].endswith("in turn. The chain was followed no further.")
    waits = [each.get("longest_wait") for each in result["scheduling"]["threads"]]
    followed = ["waker_activity" in each["reason"] for each in waits if each]
    assert (len(followed), sum(followed)) == (60, 50)


def test_a_command_that_mostly_waits_leads_with_that_and_not_with_its_small_delays():
    board = Board().turn(0, "app").turn(0.1, "other", stack=SLEEP)
    for at in range(5, 100, 5):
        board.cycle(at, 1, "app")
    told = answers(launching(board.build(100), board.thread("app")))["findings"]
    assert told[0].startswith("The command was recorded for 100 ms, and mostly waited")
    assert any(each.startswith("In sum, app") for each in told)


def test_a_turn_whose_end_is_missing_is_not_running_time():
    board = steady().turn(1, "steady", cpu=1)
    for at in (52, 72):
        board.turn(at, "hidden")._running[0] = "swapper"
        board.cycle(at + 3, 0.01)
    times = {t["thread"]["name"]: t for t in answers(board.build(100))["off_cpu"]["threads"]}
    assert (times["hidden"]["running_us"], times["steady"]["running_us"]) == (0, 99_000)


def test_one_missing_wakeup_does_not_put_every_sleep_in_doubt():
    board = steady(cycles=40).turn(205, "control").turn(205.2, "swapper", stack=SLEEP)
    result = answers(board.build(210))
    assert of_thread(result, "control")["unmeasured"] == 1
    assert "may_be_runnable" not in result["off_cpu"]["waits"][0]


def test_a_wait_whose_end_is_missing_is_counted_and_is_not_running_time():
    board = steady().wake(55, None, "", "control")
    board._running[0] = "control"
    result = answers(board.turn(55.2, "swapper", stack=SLEEP).build(100))
    assert of_thread(result, "control")["unmeasured"] == 1
    assert result["off_cpu"]["threads"][0]["running_us"] == 2100
