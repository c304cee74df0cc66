"""The rule `wakeup:THREAD>1ms`, and snapshots with the scheduler's events."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfboard
from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.adapter.watch_request import configured_request, watch_spec
from perfboard_controller.config import Watch
from perfboard_controller.errors import Code, Failure
from perfboard_controller.watch import scheduler_feed
from perfboard_controller.watch.delays import RENAMING, SWITCH, WAKING, WaitFinder
from perfboard_controller.watch.status import WatchStatus
from perfboard_controller.watch.wakeups import WakeupWatcher
from perfboard_converters.timeline.cpus import cpu_turns
from perfboard_converters.timeline.waiting import waits
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import AS_NOBODY, codes, manifest_of
from tests.daemon.test_watch import ended
from tests.support import PERFBOARD

MS = 10**6
ASLEEP, PREEMPTED = 1, 0x100


def test_the_rule_is_parsed_and_implies_latency():
    rule = parse_rule(" wakeup:a: b>c > 1.5ms")
    assert (rule.thread, rule.tid, rule.limit_us) == ("a: b>c", None, 1500)
    assert parse_rule("wakeup:412>200us").tid == 412
    for text in ("wakeup:>1ms", "wakeup: >1ms", "wakeup:a>1", "wakeup:0>1ms", f"wakeup:{2**40}>1s"):
        with pytest.raises(Failure, match=r"wakeup:THREAD>1ms|can never fire"):
            parse_rule(text)
    recording = watch_spec(configured_request(Watch(rules=["wakeup:a>1ms"]))).recording
    assert (recording.latency, recording.off_cpu) == (True, True)


def woken(time_ms):
    return round(time_ms * MS), WAKING, b"loop\0junk", 7


def runs(time_ms):
    return round(time_ms * MS), SWITCH, 9, 9, b"other", 9, PREEMPTED, b"loop\0junk", 7


def leaves(time_ms, state):
    return round(time_ms * MS), SWITCH, 6, 7, b"loop\0junk", 7, state, b"other", 9


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([leaves(1, ASLEEP), woken(50), runs(53)], [(50, 53, False)]),
        ([leaves(1, ASLEEP), woken(50), runs(51)], []),
        ([leaves(1, PREEMPTED), woken(4), runs(9)], [(1, 9, True)]),
        ([leaves(1, 0), runs(9)], [(1, 9, True)]),
        ([runs(1), woken(2.99), leaves(3, ASLEEP), runs(9)], [(3, 9, False)]),
        ([runs(1), woken(2), leaves(3, ASLEEP), runs(9)], []),
        ([woken(2), leaves(3, ASLEEP), woken(8.5), runs(9)], []),
        ([leaves(1, PREEMPTED), (2 * MS, RENAMING, b"new", 7), runs(9)], []),
        ([leaves(1, PREEMPTED), (2 * MS, RENAMING, b"new"), runs(9)], []),
        ([leaves(1, PREEMPTED), (2 * MS, RENAMING, b"child", 8), runs(9)], [(1, 9, True)]),
    ],
)
def test_what_counts_as_a_wait(events, expected):
    found = WaitFinder([parse_rule("wakeup:loop>1ms")]).take(events)
    assert [(w.start_ns / MS, w.end_ns / MS, w.is_preemption) for w in found] == expected


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 4), st.sets(st.integers(0, 2)))))
def test_lost_events_hide_waits_and_never_make_one_up(cycles):
    finder, now_ms, found, whole, true = WaitFinder([parse_rule("wakeup:loop>2ms")]), 0, [], [], []
    for sleeps, wait_ms, lost in cycles:
        start_ms = now_ms + 10 + 20 * sleeps
        events = [leaves(now_ms + 10, ASLEEP if sleeps else PREEMPTED)]
        events += [woken(start_ms)] * sleeps + [runs(now_ms := start_ms + wait_ms)]
        for number, event in enumerate(events):
            found += (finder.forget() or []) if number in lost else finder.take([event])
        true += [(start_ms * MS, now_ms * MS)] * (wait_ms > 2)
        whole += true[-1:] * (wait_ms > 2 and not lost)
    assert set(whole) <= {(wait.start_ns, wait.end_ns) for wait in found} <= set(true)


@contextlib.contextmanager
def watching(*rules, pids=None, **fields):
    spec = watch_spec(wire.StartWatchS(Rules=rules, **fields))
    status = WatchStatus(spec, "", is_configured=False)
    with contextlib.closing(WakeupWatcher(spec, status, lambda: pids or [os.getpid()])) as watcher:
        yield watcher, status


def nap_as(name, times=3):
    """A new thread that names itself and sleeps. Returns its tid, once it has exited."""

    def nap():
        Path("/proc/thread-self/comm").write_bytes(name.encode())
        for _ in range(times):
            time.sleep(0.0001)

    thread = threading.Thread(target=nap)
    thread.start()
    thread.join()
    return thread.native_id


def test_later_threads_of_any_name_are_caught_but_only_the_targets(root):
    names = ["a b:c/1", 'say "hi" || x', "it's\\*[", "!9", "longer than fifteen bytes", "é" * 9]
    with watching(*(f"wakeup:{name}>0us" for name in names)) as (watcher, status):
        assert [each.code for each in status.diagnostics] == ["no-thread"] * len(names)
        assert "name one of " in status.diagnostics[0].remedy
        tids = {nap_as(name): f"wakeup:{name}>0us" for name in names}
        nap_as("say 'hi' || x")  # which the kernel's filter lets through
        script = "import time; open('/proc/self/comm', 'w').write('!9'); time.sleep(0.001)"
        subprocess.run([sys.executable, "-S", "-c", script], check=True)
        triggers = watcher.check()
        assert {each.delay.tid: each.rule for each in triggers} == tids
        assert {each.delay.pid for each in triggers} == {os.getpid()}
        assert status.diagnostics == []


def test_a_tid_must_be_the_targets(root):
    own = threading.get_native_id()
    with watching(f"wakeup:{own}>0us") as (watcher, _):
        time.sleep(0.001)
        assert {each.delay.tid for each in watcher.check()} == {own}
    with pytest.raises(Failure, match="has no such tid") as refusal, watching("wakeup:1>1ms"):
        pass
    assert refusal.value.code is Code.NOT_FOUND


def test_a_wait_that_does_not_end_fires_too():
    finder = WaitFinder([parse_rule("wakeup:loop>1ms")])
    finder.take([woken(1)])  # perhaps as it ran
    assert finder.unended(50 * MS) == []
    finder.take([leaves(60, ASLEEP), woken(70)])
    assert [(w.start_ns, w.has_ended) for w in finder.unended(90 * MS)] == [(70 * MS, False)]


def test_a_full_buffer_or_a_new_cpu_is_reported_and_checking_goes_on(root, monkeypatch):
    monkeypatch.setattr(scheduler_feed, "_BUFFER_BYTES", 8192)
    with watching("wakeup:storm>0us") as (watcher, status):
        nap_as("storm", times=300)
        assert 0 < len(watcher.check()) < 300
        assert [each.code for each in status.diagnostics] == ["missed-wakeups"]
        tid = nap_as("storm")
        assert {each.delay.tid for each in watcher.check()} == {tid}

        nap_as("storm")
        monkeypatch.setattr(scheduler_feed, "online_cpus", lambda: frozenset({99}))
        assert watcher.check() == []
        tid = nap_as("storm")
        assert {each.delay.tid for each in watcher.check()} == {tid}


def test_a_kernel_without_the_tracepoints_refuses_the_rule(monkeypatch):
    monkeypatch.setattr(scheduler_feed, "find_tracepoint", lambda name: None)
    with pytest.raises(Failure, match=r"sched_switch cannot be read.*mount -t tracefs"):
        scheduler_feed.SchedulerFeed([parse_rule("wakeup:a>1ms")])


def test_a_user_without_the_rights_is_refused(root, perf):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 0:
        pytest.skip("every user may read the scheduler's events here")
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        command = [*AS_NOBODY, "watch", "--when", "wakeup:a>1ms", "--", "sleep", "5"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=home)
    assert done.returncode
    assert "a `wakeup:` rule cannot be used here" in done.stderr
    assert "root" in done.stderr


def assert_holds_the_delay(report):
    """Returns it, and the snapshot."""
    delay, profile = manifest_of(report)["trigger"]["delay"], perfboard.load(report.Folder)
    start_ns, end_ns = delay["start_ns"], delay["start_ns"] + delay["duration_ns"]
    own = [each for each in waits(profile) if profile.threads[each.thread].tid == delay["tid"]]
    wait = min(own, key=lambda each: abs(each.end_ns - end_ns))
    assert (wait.woken_ns or wait.start_ns, wait.end_ns) == pytest.approx(
        (start_ns, end_ns), abs=MS
    )
    return delay, profile


@pytest.mark.parametrize("mode", ["preempt", "none"])
def test_a_late_real_time_loop_is_caught(daemon, late, real_time, spawn, mode):
    client = daemon.client()
    window = {"before_s": 0.02, "after_s": 0, "frequency_hz": 499}  # shorter than the delay
    with real_time():
        if mode == "none":
            window["before_s"] = 0.5
        client.watch(["wakeup:control>33ms"], command=[late, mode], **window)
        hog = spawn(late, "hog") if mode == "none" else None
        run_id = ended(client).RunIds[0]
    report = client.report(run_id)
    delay, profile = assert_holds_the_delay(report)
    assert (delay["thread"], delay["duration_ns"] > 33 * MS) == ("control", True)

    board, during = profile.run.whole_board, (delay["start_ns"], delay["start_ns"] + 25 * MS)
    turns = (turn for cpu in cpu_turns(board).values() for turn in cpu.between(*during))
    assert "hog" in {board.threads[turn.thread].name for turn in turns}
    samples = board.samples["cpu-clock"]
    sampled = zip(samples.thread, samples.stack, strict=True)
    assert ("hog", "burn") in {
        (board.threads[t].name, board.stacks.leaf(s).name) for t, s in sampled
    }
    assert board.interrupts
    if hog:
        assert hog.pid not in {profile.threads[t].pid for t in profile.samples["cpu-clock"].thread}
    events = json.loads(Path(report.Folder, "Trace-snapshot.json").read_text())["traceEvents"]
    lanes = [each for each in events if each["cat"] == "perfboard.cpus"]
    assert any(e["name"].startswith("hog (") and e["args"]["priority"] == 9 for e in lanes)


def test_a_thread_that_slept_since_before_the_arming_has_its_wait(daemon, spawn, root):
    client, sleeper = daemon.client(), spawn("cat", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    sleeper.stdin.write(b"x")
    sleeper.stdin.flush()
    sleeper.stdout.read(1)
    client.watch(["wakeup:cat>0us"], settings={"pids": [sleeper.pid]}, before_s=0.1, after_s=0)
    sleeper.communicate()
    delay, _ = assert_holds_the_delay(client.report(ended(client).RunIds[0]))
    assert delay["tid"] == sleeper.pid


@pytest.mark.board
@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_a_snapshot_begins_where_every_ring_is_whole(daemon, spawn, root, call_graph):
    cpu, client = str(max(os.sched_getaffinity(0))), daemon.client()
    settings = {"latency": True, "callGraph": call_graph}
    client.watch(settings=settings, before_s=30, after_s=0, buffer_mib=1)
    script = "import time\nfor _ in range(3000): time.sleep(1e-6)"
    spawn("taskset", "-c", cpu, sys.executable, "-S", "-c", script).wait()
    report = client.report(client.snapshot())
    ended(client)
    profile = perfboard.load(report.Folder)
    assert "short-buffer" in codes(report)
    wrapped_ns = profile.metadata["cpu_first_ns"][cpu]
    assert profile.start_ns >= min(wrapped_ns, profile.end_ns)
    assert all(time_ns >= wrapped_ns for time_ns in profile.switches.time_ns)


@pytest.mark.board
def test_a_snapshot_is_saved_before_its_delay_is_overwritten(daemon, spawn, root):
    client = daemon.client()
    settings = {"callGraph": "fp"}
    client.watch(["wakeup:flood>0us"], settings=settings, before_s=0, after_s=500, buffer_mib=1)
    script = "import time; open('/proc/self/comm', 'w').write('flood')\nwhile 1: time.sleep(0.002)"
    spawn(sys.executable, "-S", "-c", script)
    report = client.report(ended(client).RunIds[0])
    assert any("saved early" in warning for warning in report.Warnings)


@pytest.mark.board
def test_in_a_pid_namespace_a_name_works_and_a_missing_one_is_reported(root, perf, tmp_path):
    script = "import time; open('/proc/self/comm', 'w').write('loop'); time.sleep(0.01)"
    rules = ["--when", "wakeup:loop>0us", "--when", "wakeup:lop>1ms"]
    command = [sys.executable, "-S", "-c", f"{script}; time.sleep(1)"]
    watch = [*PERFBOARD, "watch", *rules, "-o", tmp_path, "--", *command]
    done = subprocess.run(
        ["unshare", "-pf", "--mount-proc", *watch], capture_output=True, text=True
    )
    assert "no thread of the target has been named 'lop'" in done.stderr
    delay = json.loads((tmp_path / "0001/manifest.json").read_text())["trigger"]["delay"]
    assert delay["pid"] == delay["tid"] < 200
