import pytest

from perfboard_analyzer.off_cpu.causes import Cause, cause_of
from perfboard_converters.model import SwitchKind
from perfboard_converters.select import Selection
from tests.analyzer.building import LIBC, MS, Builder, answers, findings, path

SLEEPING = "main;c:nanosleep;k:do_nanosleep;k:schedule"
STRIPPED = "main;c:[libc.so.6];k:futex_wait"


def states_ms(profile, **options):
    keys = ("running_us", "blocked_us", "runnable_us", "off_cpu_unexplained_us")
    return {
        entry["thread"]["name"]: tuple(entry[key] / 1000 for key in keys)
        for entry in answers(profile, **options)["off_cpu"]["threads"]
    }


@pytest.mark.parametrize(
    ("stack", "waker", "cause"),
    [
        ("f;c:__pthread_mutex_lock;c:[libc.so.6];k:futex_wait_queue_me", "", Cause.LOCK),
        ("f;c:pthread_rwlock_wrlock;k:futex_wait", "", Cause.LOCK),
        ("f;c:ioctl;k:v4l2_ioctl;k:__mutex_lock", "", Cause.KERNEL_LOCK),
        ("f;c:pthread_cond_timedwait;k:futex_wait", "", Cause.CONDITION),
        ("f;c:pthread_mutex_lock;k:do_page_fault;k:io_schedule", "", Cause.PAGE_FAULT),
        ("f;c:write;k:ext4_sync_file;k:io_schedule", "", Cause.DISK),
        ("f;c:epoll_wait;k:[kernel.kallsyms]", "", Cause.POLL),
        ("f;c:ioctl;k:vb2_dqbuf", "", Cause.UNKNOWN),
        (STRIPPED, "", Cause.FUTEX),
        (STRIPPED, "g;c:pthread_cond_signal;k:futex_wake", Cause.CONDITION),
        (STRIPPED, "c:[libc.so.6];k:do_exit;k:mm_release;k:futex_wake", Cause.JOIN),
        (STRIPPED, "g;c:[libc.so.6];k:futex_wake", Cause.LIKELY_LOCK),
    ],
)
def test_causes(stack, waker, cause):
    assert cause_of(path(stack), path(waker), {LIBC}) is cause


def test_a_c_library_with_no_names_at_all_gives_no_hint():
    assert cause_of(path(STRIPPED), path("c:[libc.so.6];k:futex_wake")) is Cause.FUTEX


def test_blocked_is_told_from_preempted_and_from_the_wait_after_a_wakeup():
    builder = Builder().wait(10, 40, SLEEPING).wake(35, None, "k:hrtimer_wakeup")
    profile = builder.wait(50, 60, kind=SwitchKind.PREEMPTED).build(100)
    assert states_ms(profile) == {"app": (60, 25, 15, 0)}
    [wait] = answers(profile)["off_cpu"]["waits"]
    assert (wait["cause"], wait["stack"], wait["total_us"]) == (
        "sleep",
        ["main", "nanosleep"],
        25e3,
    )
    assert wait["waker"] == {"thread": None, "stack": ["hrtimer_wakeup"]}


def test_an_old_kernels_switches_are_told_apart_by_their_stacks():
    builder = Builder().wait(10, 40, SLEEPING, kind=SwitchKind.OUT)
    builder.wait(50, 60, "main;k:work_pending;k:do_notify_resume;k:schedule", kind=SwitchKind.OUT)
    profile = builder.wait(70, 75, kind=SwitchKind.OUT).build(100)
    assert states_ms(profile) == {"app": (55, 30, 10, 5)}


def test_a_thread_is_not_running_before_it_is_first_switched_in():
    profile = Builder().switch(80, "app", SwitchKind.IN).build(100)
    assert states_ms(profile) == {"app": (20, 0, 0, 80)}


def test_a_time_range_cuts_waits():
    builder = Builder().wait(10, 40, SLEEPING).wait(60, 90, SLEEPING)
    builder.profile.threads[0].end_ns = 100 * MS
    part = Selection(start_ns=30 * MS, end_ns=70 * MS)
    assert states_ms(builder.build(100), selection=part) == {"app": (20, 20, 0, 0)}


def test_what_ran_instead_is_known_though_it_is_filtered_out():
    builder = Builder().wait(10, 60, kind=SwitchKind.PREEMPTED).switch(10, "hog", SwitchKind.IN)
    profile = builder.switch(10, "elsewhere", SwitchKind.IN, cpu=1).build(100)
    text = findings(profile, selection=Selection(processes=["app"]))
    assert "waiting for a CPU 50.0 %). In its place ran hog (101) for 50.0 ms." in text


def test_the_waker_is_the_thread_that_ended_most_of_the_waiting():
    builder = Builder()
    for start, length, waker, stack in [(0, 3, "a", "x"), (10, 2, "b", "y"), (20, 2, "b", "z")]:
        builder.wait(start, start + length, "main;c:read;k:pipe_read")
        builder.wake(start + length, waker, stack)
    [wait] = answers(builder.build(30))["off_cpu"]["waits"]
    assert (wait["count"], wait["longest_us"], wait["waker"]["thread"]["name"]) == (3, 3000, "b")
