"""When a pass begins and ends, and what it holds."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import perfboard
from perfboard_controller.processes import procfs
from perfboard_controller.processes.launcher import _gains_privileges
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.processes.strays import LaunchNote
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import codes, eventually, is_running, manifest_of, timed
from tests.support import PERFBOARD, run_cli

CHURN = """
import threading, time
while True:
    thread = threading.Thread(target=lambda: sum(range(300_000)))
    thread.start(); thread.join()
"""


def test_a_launched_programs_events_are_its_own(daemon, build, tmp_path):
    source = tmp_path / "bare.c"
    source.write_text(
        "#include <unistd.h>\nstatic volatile char pages[50][65536];\n"
        "void _start(void) { for (int i = 0; i < 50; i++) pages[i][0] = 1; _exit(0); }"
    )
    program = build(source, "-static", "-nostartfiles")
    settings = timed(0, containSoftwareEvents=True, checkedEvents={"process": ["page-faults"]})
    client = daemon.client()
    report = client.report(client.start(2, command=[program], settings=settings))
    (total,) = manifest_of(report)["event_totals"]
    assert 0 < total["total"] <= 60  # one for each page, and its own code and stack
    assert {each["library"] for each in total["top_functions"]} == {str(program)}
    profile = perfboard.load(report.Folder)
    assert {thread.name for thread in profile.threads} == {"bare"}
    is_far_off = "rough-weights" in {each.code for each in profile.diagnostics}
    assert ("rough-weights" in codes(report)) == is_far_off  # the board and the host agree


def test_the_time_that_a_command_is_held_is_not_in_its_pass(start_daemon, faulty_perf, tmp_path):
    perf = faulty_perf(
        "if arguments[0] == 'stat' and arguments[-1] == 'cat':\n"
        f"    while not os.path.exists({str(tmp_path / 'gate')!r}): time.sleep(0.02)"
    )
    daemon = start_daemon("--perf", perf)
    client = daemon.client()
    settings = timed(0, conversion="skip", checkedEvents={"process": ["task-clock"]})
    run_id = client.start(2, command="true", settings=settings)
    record = daemon.find_descendant("record", "cat")
    eventually(lambda: any(each.name() == "cat" for each in record.children()))
    time.sleep(0.1)
    held_ns = time.monotonic_ns()
    (tmp_path / "gate").touch()
    report = client.report(run_id)
    assert manifest_of(report)["passes"][0]["start_ns"] > held_ns
    assert perfboard.load(report.Folder).start_ns > held_ns


def test_a_timed_pass_of_a_sleeping_target_has_its_whole_length(daemon):
    client = daemon.client()
    report = client.report(
        client.start(2, command="sleep 60", settings=timed(0.5, conversion="skip"))
    )
    profile = perfboard.load(report.Folder)
    assert profile.end_ns - profile.start_ns == 500_000_000


def test_a_command_that_cannot_be_executed_does_not_blame_its_events(daemon, tmp_path):
    (script := tmp_path / "script").write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    client = daemon.client()
    settings = timed(0, checkedEvents={"process": ["page-faults"]})
    report = client.report(client.start(2, command=[script], settings=settings))
    assert (report.Status, f"cannot run {script}" in report.Error) == ("failed", True)
    (total,) = manifest_of(report)["event_totals"]
    assert total["reason"].startswith("the run ended before its pass began")


@pytest.mark.parametrize(("mode", "is_privileged"), [(0o755, False), (0o4755, True)])
def test_a_script_is_as_privileged_as_its_interpreter(tmp_path, root, mode, is_privileged):
    (interpreter := tmp_path / "interpreter").write_bytes(b"\x7fELF")
    os.chown(interpreter, 65534, 0)
    interpreter.chmod(mode)
    (tmp_path / "script").write_text("#! ./interpreter -x\n")
    order = {"account": None, "directory": str(tmp_path), "path": "script"}
    assert _gains_privileges(order) is is_privileged


def test_a_timed_pass_holds_its_time_however_slow_perf_is(start_daemon, faulty_perf, build, spawn):
    perf = faulty_perf(
        "if arguments[-1] == 'cat':\n"
        "    if arguments[0] == 'stat': time.sleep(0.2)\n"
        "    else: arguments.insert(1, '-B')\n"  # no names are needed, and perf ends sooner
        "    arguments[-1:] = ['sh', '-c', 'sleep 0.1; cat; sleep 0.1']"
    )
    target = spawn(build("duty.c"), 1234)
    client = start_daemon("--perf", perf).client()
    settings = {
        "firstAnalysis": {"duration": 0.3},
        "secondAnalysis": {"duration": 0.4},
        "checkedEvents": {"process": ["page-faults"]},
        "conversion": "skip",
    }
    report = client.report(client.start(1, pid=target.pid, settings=settings))
    for name, wanted_s in (("first", 0.3), ("second", 0.4), ("process", 0.4)):
        profile = perfboard.load(report.Folder, run_pass=name)
        times_ns = profile.samples["cpu-clock"].time_ns
        assert (profile.end_ns - profile.start_ns) / 1e9 == pytest.approx(wanted_s, abs=0.001)
        assert profile.start_ns <= times_ns[0] < times_ns[-1] <= profile.end_ns


def test_events_that_are_all_unavailable_get_no_pass_and_are_reported_first(daemon, root):
    client = daemon.raw()
    settings = {
        "firstAnalysis": {"duration": 0.1},
        "secondAnalysis": {"duration": 0.1},
        "eventAnalysis": {"duration": 600},
        "checkedEvents": {"process": ["no_such_event"], "system": ["no_such_event"]},
        "conversion": "skip",
    }
    client.run(1, settings, request_id=1, RunCMD="sleep 60")
    first = client.skip_to(wire.Progress, lambda progress: progress.Phase == "first")
    assert codes(first) == {"event-unavailable"}
    second = client.skip_to(wire.Progress, lambda progress: progress.Phase == "second")
    assert second.DurationSeconds == 0.1
    report = client.skip_to(wire.ReportToFront, lambda report: report.JsonType == 2)
    manifest = manifest_of(report)
    assert [each["name"] for each in manifest["passes"]] == ["first", "second"]
    assert [total["available"] for total in manifest["event_totals"]] == [False, False]


def test_recording_is_announced_once_perf_is_attached_and_ctrl_c_is_an_ordinary_end(
    start_daemon, faulty_perf, build, spawn, tmp_path
):
    gate = tmp_path / "gate"
    perf = faulty_perf(
        f"while is_attaching and not os.path.exists({str(gate)!r}): time.sleep(0.02)"
    )
    daemon = start_daemon("--perf", perf)
    target = spawn(build("duty.c"), 1234)
    command = ["env", "--default-signal", *PERFBOARD, "record", "--board", daemon.endpoint]
    command += ["-d", "0", "-e", "no_such_event", "-p", target.pid, "-o", tmp_path / "out"]
    record = spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    daemon.find_descendant("record", "cat")
    assert daemon.client().status().Run.Phase == "starting"
    gate.touch()
    before = "".join(iter(record.stderr.readline, "recording\n"))
    ticks = procfs.read_stat(target.pid).own_ticks
    eventually(lambda: procfs.read_stat(target.pid).own_ticks > ticks + 10)
    record.send_signal(signal.SIGINT)
    stdout, after = record.communicate(timeout=60)

    assert (record.returncode, "heavy" in stdout) == (0, True)
    assert (before.count("no_such_event"), after.count("no_such_event")) == (1, 0)
    page = (tmp_path / "out/report.html").read_text()
    for text in (stdout + after, page, run_cli("analyze", tmp_path / "out").stdout):
        assert "did not finish" not in text and "stopped on request" not in text


def test_a_cancel_that_cuts_a_timed_run_short_is_noted(daemon):
    client = daemon.raw()
    client.run(2, timed(600, conversion="skip"), request_id=1, RunCMD="sleep 60")
    client.skip_to(wire.Progress, lambda progress: progress.Phase == "recording")
    client.send(wire.CancelAnalysis)
    report = client.skip_to(wire.ReportToFront)
    assert (report.Status, "stopped-early" in codes(report)) == ("cancelled", True)
    assert any("of the 600 s" in warning for warning in report.Warnings)


def test_a_cancel_between_the_passes_is_noted(start_daemon, faulty_perf):
    perf = faulty_perf(
        "if is_attaching and '77' in arguments: os.execvp('sleep', ['sleep', '600'])"
    )
    daemon = start_daemon("--perf", perf)
    client = daemon.client()
    settings = {"firstAnalysis": {"duration": 0.1}, "conversion": "skip"}
    run_id = client.start(
        1, command="sleep 60", settings={**settings, "secondAnalysis": {"frequency": 77}}
    )
    daemon.find_descendant("sleep", "600")
    client.cancel()
    report = client.report(run_id)
    assert (report.Status, "stopped-early" in codes(report)) == ("cancelled", True)


def test_a_perf_that_fails_when_a_thread_exits_still_records(start_daemon, faulty_perf, spawn):
    perf = faulty_perf(
        "if '-p' in arguments:\n"
        "    sys.exit('Error:\\nThe sys_perf_event_open() syscall returned with 3 '\n"
        "             '(No such process) for event (cpu-clock).')"
    )
    target = spawn(sys.executable, "-S", "-c", CHURN)
    client = start_daemon("--perf", perf).client()
    settings = timed(0.5, conversion="skip", checkedEvents={"process": ["task-clock"]})
    report = client.report(client.start(2, pid=target.pid, settings=settings))
    profile = perfboard.load(report.Folder)
    assert report.Status == "finished"
    assert len({profile.threads[each].tid for each in profile.samples["cpu-clock"].thread}) > 2
    assert json.loads(Path(report.UsagePath).read_text())["events"][0]["total"] > 0
    assert "missed-processes" in codes(report)


def test_the_next_start_ends_what_outlived_the_daemon_and_the_launcher(start_daemon, spawn):
    daemon = start_daemon()
    bystander = spawn("sleep", 101)
    script = "setsid sleep 102 & env -i sleep 103 & (sleep 104 &); sleep 101; :"
    daemon.client().start(2, command=["sh", "-c", script], settings=timed(0, conversion="skip"))
    sleepers = [daemon.find_descendant("sleep", str(each)) for each in range(101, 105)]
    eventually(lambda: all(each.name() == "sleep" for each in sleepers))
    launcher = daemon.find_descendant("perfboard_controller.processes.launcher")
    daemon.process.send_signal(signal.SIGSTOP)  # so that neither sees the other's death
    launcher.kill()
    daemon.stop(signal.SIGKILL)
    assert all(map(is_running, sleepers))
    daemon.start()
    eventually(lambda: not any(map(is_running, sleepers)), patience_s=10)
    assert bystander.poll() is None


def test_a_reused_session_number_is_not_taken_for_ours(tmp_path, spawn, monkeypatch):
    bystander = spawn("sleep", 60)
    dead = Scratch(tmp_path)
    stat = procfs.read_stat(bystander.pid)
    with monkeypatch.context() as earlier:
        earlier.setattr("time.clock_gettime", lambda _: stat.start_ticks / procfs.TICKS_PER_S - 2)
        LaunchNote(dead.path).update([stat])
    assert stat.session == os.getsid(bystander.pid)
    Scratch(tmp_path).close()
    with pytest.raises(subprocess.TimeoutExpired):
        bystander.wait(0.2)


@pytest.mark.parametrize("is_older", [False, True], ids=["later", "older, with no leader"])
def test_a_session_that_was_only_given_the_variable_is_spared(tmp_path, spawn, is_older):
    name, value = "PERFBOARD_MARKERS", f"{tmp_path}/markers"
    note = None if is_older else LaunchNote(tmp_path, [(name, value)])
    script = f"sleep 60 & echo $!; read _; {name}={value} sleep 60 & echo $!; read _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    shell = spawn("sh", "-c", script, **pipes)
    editor = psutil.Process(int(shell.stdout.readline()))
    time.sleep(2 / procfs.TICKS_PER_S)
    note = note or LaunchNote(tmp_path, [(name, value)])
    shell.stdin.write(b"\n")
    helper = psutil.Process(int(shell.stdout.readline()))
    eventually(lambda: name in helper.environ())
    if is_older:
        shell.stdin.close()
        eventually(lambda: procfs.read_stat(shell.pid).has_exited)
    ours = spawn("sleep", 60, env={**os.environ, name: value})
    eventually(lambda: name in psutil.Process(ours.pid).environ())
    note.kill_all()
    assert ours.wait(10) == -signal.SIGKILL
    time.sleep(0.1)
    assert is_running(editor) and is_running(helper)
