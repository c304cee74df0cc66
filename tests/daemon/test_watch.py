"""The flight recorder, and programs' own spans, on a real daemon."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import perfboard
from perfboard import BoardError
from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.adapter.watch_request import watch_spec
from perfboard_controller.errors import Failure
from perfboard_controller.markers.file import MarkerFile
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.transport.peer import Peer, Request
from perfboard_controller.watch.history import History
from perfboard_controller.watch.levels import LevelWatcher
from perfboard_controller.watch.spans import SpanWatcher
from perfboard_controller.watch.state import Cause, Phase, State, advance
from perfboard_controller.watch.triggers import Triggers
from perfboard_core.errors import InputError
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import codes, eventually, is_running, manifest_of, timed
from tests.support import PERFBOARD, REPOSITORY, require, run_cli

FRAME_LOOP = REPOSITORY / "examples/frame_loop.c"


def ended(client):
    return eventually(lambda: (state := client.watch_state(1)).State == "ended" and state)


def functions_by_pid(folder):
    profile = perfboard.load(folder)
    samples = profile.samples["cpu-clock"]
    pids = (profile.threads[thread].pid for thread in samples.thread)
    return {
        (pid, profile.stacks.leaf(stack).name)
        for pid, stack in zip(pids, samples.stack, strict=True)
    }


@pytest.mark.parametrize(
    ("periods", "named"),
    [
        ((40, 0), ["rebuild_glyph_cache"]),
        ((0, 40), ["lock", "asset-loader", "reload_assets"]),
    ],
    ids=["burn", "lock"],
)
def test_a_rare_slow_frame_is_caught_and_explained(daemon, build, root, periods, named):
    client = daemon.client()
    command = [build(FRAME_LOOP), "0", *map(str, periods)]
    window = {"before_s": 0.6, "after_s": 0.2, "frequency_hz": 999}
    client.watch(["span:frame>58ms"], command=command, settings={"offCpu": True}, **window)
    report = client.report(ended(client).RunIds[0])
    trigger = manifest_of(report)["trigger"]
    assert (report.JsonType, report.Status, trigger["rule"]) == (100, "finished", "span:frame>58ms")

    analysis = perfboard.analyze(report.Folder)
    slow = max(analysis.scope.profile.spans, key=lambda span: span.duration_ns)
    assert slow.duration_ns > 58e6
    assert 0 < trigger["time_ns"] - analysis.scope.profile.start_ns <= 0.61e9
    assert len({pid for pid, _ in functions_by_pid(report.Folder)}) == 1
    findings = " ".join(analysis.to_json()["findings"])
    assert all(word in findings for word in named), findings
    assert "system-wide run would show" not in findings

    events = json.loads(Path(report.Folder, "Trace-snapshot.json").read_text())["traceEvents"]
    assert any(event["name"].startswith("trigger") for event in events)
    frames = [event for event in events if event["name"] == "frame" and event["ph"] == "X"]
    culprit = "rebuild_glyph_cache" if periods[0] else "lock_scene"
    inside = max((event for event in events if event["name"] == culprit), key=lambda e: e["dur"])
    period_us = 1001
    assert any(
        frame["ts"] - period_us <= inside["ts"]
        and inside["ts"] + inside["dur"] <= frame["ts"] + frame["dur"] + period_us
        for frame in frames
    )


def test_names_survive_a_wrapped_buffer_and_a_run_can_go_on_meanwhile(
    start_daemon, build, spawn, root
):
    client = start_daemon().client()
    client.watch(before_s=60, after_s=0, count=2, frequency_hz=10000, buffer_mib=1)
    first = client.snapshot()
    late = spawn(build("duty.c"), 1234)
    ordinary = client.report(client.start(2, pid=late.pid, settings=timed(0.5)))
    assert ordinary.TopFunctions[0].Name == "heavy"
    eventually(lambda: psutil.Process(late.pid).cpu_times().user > 1.5)
    second = client.report(client.snapshot())

    assert list(ended(client).RunIds) == [first, second.RunId]
    assert (late.pid, "heavy") in functions_by_pid(second.Folder)
    assert any("because it filled up" in warning for warning in second.Warnings)
    assert "short-buffer" in codes(client.report(first))


def test_an_armed_recorder_writes_nothing_until_a_snapshot(start_daemon, build, spawn, root):
    def stored():
        stats = {path: path.lstat() for path in daemon.data_dir.rglob("*")}
        return {
            path: (stat.st_size, stat.st_mtime_ns)
            for path, stat in stats.items()
            if "scratch" not in path.relative_to(daemon.data_dir).parts  # a link into RAM
        }

    daemon = start_daemon(config="[watch]\nenabled = true\nafter_s = 0")
    client = daemon.client()
    eventually(lambda: client.status().Watch.State == "armed")
    before = stored()
    target = spawn(build("duty.c"), 1234)
    eventually(lambda: psutil.Process(target.pid).cpu_times().user > 0.4)
    assert (client.status().Watch.State, stored()) == ("armed", before)
    assert not list(daemon.data_dir.glob("runs/*"))

    report = client.report(client.snapshot())
    assert (target.pid, "heavy") in functions_by_pid(report.Folder)
    assert stored().keys() > before.keys()


def test_a_configured_rule_fires(start_daemon, build, spawn, root):
    target = spawn(build("duty.c"), 1234)
    config = "[watch]\nrules = ['memory>0.01 for 1500ms']\nbefore_s = 1\nafter_s = 0\ncount = 1"
    client = start_daemon(config=config).client()
    report = client.report(ended(client).RunIds[0])
    assert manifest_of(report)["asked_by"] == "the configuration"
    assert "Memory" in manifest_of(report)["trigger"]["detail"]
    assert (target.pid, "heavy") in functions_by_pid(report.Folder)
    assert json.loads(Path(report.UsagePath).read_text())["frames"]


def test_the_cool_down_holds_rules_back_and_stopping_ends_everything(daemon, root):
    client = daemon.client()
    client.watch(["memory>0.01"], command="sleep 60", after_s=0, count=0, cooldown_s=600)
    with pytest.raises(BoardError, match="armed already"):
        client.watch()
    eventually(lambda: client.watch_state(1).State == "cooling")
    client.report(client.watch_state().RunIds[0])
    family = daemon.descendants()
    state = client.stop_watch()
    assert (state.State, state.Taken, state.Failed) == ("ended", 1, False)
    assert family and not any(map(is_running, family))
    with pytest.raises(BoardError, match="not armed"):
        client.snapshot()


def test_a_cpu_rule_fires_but_not_on_the_recorders_own_conversion(daemon, spawn, root):
    client = daemon.client()
    spawn("sh", "-c", "while :; do :; done")
    client.watch(["cpu>40 for 250ms"], before_s=1, after_s=0, count=2, cooldown_s=0)
    worker = daemon.find_descendant("perfboard_controller.worker")
    worker.suspend()
    eventually(lambda: client.watch_state().State == "armed")
    states = [client.watch_state(1.5) for _ in range(2)]
    assert [(state.State, state.Taken) for state in states] == [("armed", 1)] * 2
    worker.resume()
    run_ids = ended(client).RunIds
    assert len(run_ids) == 2
    for run_id in run_ids:
        assert manifest_of(client.report(run_id))["trigger"]["detail"].startswith("CPU (CPU")


def test_a_killed_perf_fails_the_watch(daemon, root):
    client = daemon.client()
    client.watch()
    daemon.find_descendant("--overwrite").kill()
    state = ended(client)
    assert (state.Failed, "killed by signal 9" in state.Reason) == (True, True)


def test_a_rule_that_needs_a_missing_sensor_is_refused(daemon):
    if psutil.sensors_temperatures():
        pytest.skip("this machine has a temperature sensor")
    with pytest.raises(BoardError, match="needs a temperature sensor"):
        daemon.client().watch(["temp>85"])


def test_watch_and_snapshot_need_no_set_up(perf, build, tmp_path, root):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    command = [*PERFBOARD, "watch", "-o", "out", "--after", "0.5", "--", build("duty.c"), "1234"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, cwd=tmp_path, env=environment, **pipes) as watch:
        try:
            assert "armed on" in watch.stderr.readline()
            assert run_cli("snapshot", env=environment).returncode == 0
            stdout, _ = watch.communicate(timeout=60)
        finally:
            watch.kill()
    assert (watch.returncode, "heavy" in stdout, "Snapshots taken: 1" in stdout) == (0, True, True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["0001"]


@pytest.mark.parametrize("is_contained", [False, True], ids=["plain", "container"])
def test_an_attached_program_writes_spans(daemon, build, spawn, is_contained):
    prefix = []
    if is_contained:
        script = 'mount -t tmpfs tmpfs /dev/shm && exec "$@"'
        prefix = ["unshare", "--mount", "--pid", "--fork", "sh", "-c", script, "-"]
        require(subprocess.run([*prefix, "true"]).returncode == 0, "namespaces need root")
    parent = psutil.Process(spawn(*prefix, build(FRAME_LOOP), 0, 0, 0).pid)
    target = eventually(
        lambda: [p for p in (parent, *parent.children()) if p.name() == "frame_loop"]
    )[0]
    client = daemon.client()
    report = client.report(client.start(2, pid=target.pid, settings=timed(1)))
    profile = perfboard.load(report.Folder)
    assert {profile.threads[span.thread].tid for span in profile.spans} == {target.pid}
    assert is_running(target)  # or its /dev/shm would look empty
    assert not list(
        Path(f"/proc/{target.pid}/root/dev/shm").glob(
            f"perfboard-markers.{1 if is_contained else target.pid}"
        )
    )


def test_a_launched_programs_bad_lines_are_counted_and_its_file_is_never_swapped(daemon, tmp_path):
    (tmp_path / "secret").write_text('{"ph":"i","name":"secret","ts":1,"pid":1,"tid":1}\n')
    program = (
        "import json, os, time; path = os.environ['PERFBOARD_MARKERS']; file = open(path, 'a')\n"
        "span = dict(ph='X', name='work', ts=time.monotonic() * 1e6, dur=5)\n"
        "span['pid'] = span['tid'] = os.getpid()\n"
        "print(json.dumps(span), 'junk', sep='\\n', file=file, flush=True)\n"
        f"os.unlink(path); os.symlink({str(tmp_path / 'secret')!r}, path)"
    )
    client = daemon.client()
    report = client.report(
        client.start(2, command=[sys.executable, "-S", "-c", program], settings=timed(0))
    )
    assert "secret" not in Path(report.Folder, "markers.jsonl").read_text()
    assert [span.name for span in perfboard.load(report.Folder).spans] == ["work"]
    assert any("1 " in warning and "marker" in warning for warning in report.Warnings)


def test_a_marker_files_memory_is_recycled(tmp_path):
    scratch = Scratch(tmp_path)
    file = MarkerFile(f"test-{os.getpid()}", scratch, uid=os.geteuid())
    line = b"x" * 99 + b"\n"
    received = 0
    with open(file.path, "ab", buffering=0) as writer:
        for _ in range(50):
            writer.write(line * 1000 + line[:50])
            received += file.read_lines()[0].count(line)
            writer.write(line[50:])
        assert (received, os.stat(file.path).st_blocks * 512 <= 128 * 1024) == (50 * 1001 - 1, True)
    file.close()
    scratch.close()
    assert not os.path.exists(file.path)


def test_history_is_bounded_and_counts_what_it_lost():
    history, start_s = History(keep_s=60, max_bytes=10), time.monotonic()
    for line in (b"aaaa\n", b"bbbb\n", b"cccc\n"):
        history.add(line)
    assert (history.since(start_s), history.lost_bytes_since(start_s)) == (b"bbbb\ncccc\n", 5)


@pytest.mark.parametrize(
    "text",
    ["", "cpu", "cpu<9", "cpu>100", "cpu>90 for", "cpu>9 for 2", "span:>1s", "span:a>5", "disk>9"],
)
def test_a_malformed_rule_is_refused(text):
    with pytest.raises(Failure, match="rule"):
        parse_rule(text)


def test_a_level_must_hold_without_a_break():
    watcher = LevelWatcher(parse_rule("cpu > 90% for 2s"))
    fired = []
    for second, load in enumerate([95, 90, 95, 95, None, 95]):
        frame = {
            "system": [
                {"name": "CPU", "unit": "%", "product": ["CPU0", "CPU1"], "series": [5, load]}
            ]
        }
        fired.append(watcher.check(frame, second, second + 1))
    assert fired == [None, None, None, "CPU (CPU1) was at 95 %", None, None]


NEXT_PHASES = {  # after DONE, STOP and FAILURE
    Phase.ARMING: (Phase.ARMED, Phase.ENDING, Phase.ENDING),
    Phase.ARMED: (Phase.CAPTURING, Phase.ENDING, Phase.ENDING),
    Phase.CAPTURING: (Phase.SAVING, Phase.SAVING, Phase.ENDING),
    Phase.SAVING: (Phase.ARMING, Phase.ENDING, Phase.ENDING),
    Phase.ENDING: (Phase.ENDED, Phase.ENDED, Phase.ENDED),
    Phase.ENDED: (Phase.ENDED, Phase.ENDED, Phase.ENDED),
}


@pytest.mark.parametrize("phase", Phase)
def test_every_phase_meets_every_cause(phase):
    after = [advance(State(phase, taken=3), cause) for cause in Cause]
    assert tuple(state.phase for state in after) == NEXT_PHASES[phase]
    assert [state.taken for state in after] == ([4, 4, 3] if phase is Phase.SAVING else [3] * 3)
    assert [state.has_failed for state in after] == [False, False, phase is not Phase.ENDED]
    assert all(advance(State(phase, has_failed=True), cause).has_failed for cause in Cause)


def test_a_stopped_watch_ends_and_only_a_failure_loses_a_trigger():
    for history in itertools.product(Cause, repeat=7):
        state, triggers = State(), 0
        for cause in (*history, *[Cause.STOP] * 3):
            state = advance(state, cause)
            triggers += state.phase is Phase.CAPTURING
        assert state.phase is Phase.ENDED
        assert state.taken == triggers or (state.has_failed and state.taken == triggers - 1)


def test_rules_fire_only_while_armed_and_cool_but_a_request_always_does():
    frame = {"system": [{"name": "Memory", "unit": "%", "product": ["Usage"], "series": [99]}]}

    async def fires(*steps):
        triggers = Triggers(watch_spec(wire.StartWatchS(Rules=["memory>80"])))
        for step in steps:
            step(triggers)
        triggers.check_usage(frame, 0, 1, is_converting=False)
        return triggers.due.trigger.done()

    def disarm(cooldown_s):
        return lambda triggers: triggers.disarm(cooldown_s)

    def ask(triggers):
        triggers.due.ask(Request(Peer(b"", "", "someone", print)))

    arm = Triggers.arm
    histories = [
        ([], False),
        ([arm], True),
        ([arm, disarm(0)], False),
        ([arm, disarm(0), arm], True),
        ([arm, disarm(3600), arm], False),
        ([arm, disarm(3600), arm, ask], True),
    ]
    for steps, expected in histories:
        assert asyncio.run(fires(*steps)) == expected


def test_a_span_that_ended_before_the_arming_does_not_fire_when_it_arrives():
    async def fired_by():
        triggers = Triggers(watch_spec(wire.StartWatchS(Rules=["span:step>1ms"])))
        before_ns = time.monotonic_ns() - 1_000_000
        triggers.arm()
        for end_ns, duration_us in ((before_ns, 2000), (time.monotonic_ns() + 1000, 3000)):
            span = {"ph": "X", "name": "step", "pid": 1, "tid": 1, "dur": duration_us}
            line = json.dumps({**span, "ts": end_ns / 1000 - duration_us})
            triggers.check_markers(line.encode(), end_ns + 100_000_000)
        return triggers.due.trigger.result().detail

    assert asyncio.run(fired_by()) == "step took 3.0 ms"


def test_a_rule_that_is_not_text_is_refused(daemon):
    with pytest.raises(InputError, match="rule is not UTF-8 text"):
        daemon.client().watch([os.fsdecode(b"wakeup:\xff>1ms")])


def test_a_snapshot_that_cannot_be_stored_fails_the_watch_even_as_it_stops(start_daemon, root):
    client = start_daemon(config="[storage]\nmin_free_mib = 1e9").client()
    client.watch(["memory>0.01"], after_s=600)
    eventually(lambda: client.watch_state(0.2).State == "capturing")
    state = client.stop_watch()
    assert (state.State, state.Taken, state.Failed) == ("ended", 0, True)
    assert "no room" in state.Reason


def test_every_kind_of_span_can_fire():
    def line(ph, ts, **rest):
        return json.dumps({"ph": ph, "ts": ts, "pid": 1, "tid": 1, **rest})

    lines = [
        line("X", 0, name="a>b", dur=1000),
        line("X", 0, name="other", dur=9000),
        line("X", 0, name="a>b", dur=1001),
        *(line("B", 0, name="a>b"), line("B", 1, name="inner"), line("E", 5000), line("E", 6000)),
        *(line("b", 0, name="a>b", id=7), "junk", line("e", 9, name="a>b", id=8)),
        line("e", 7000, name="a>b", id="7", pid=2),
    ]
    watcher = SpanWatcher([parse_rule("span:a>b>1ms")])
    triggers = watcher.check("\n".join(lines).encode(), now_ns=10**9)
    assert [trigger.time_ns for trigger in triggers] == [1_001_000, 6_000_000, 7_000_000]


def test_stopping_your_own_watch_leaves_the_configured_one_waiting(
    start_daemon, spawn, tmp_path, root
):
    name = f"late-{os.getpid()}"
    client = start_daemon(config=f"[watch]\nenabled = true\nnames = ['{name}']").client()
    client.watch()
    client.stop_watch()
    (tmp_path / name).symlink_to("/bin/sleep")
    spawn(tmp_path / name, 60)
    eventually(lambda: client.watch_state(0.2).Target == name)
