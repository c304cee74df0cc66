"""perf, the converter and the daemon itself failing at each stage."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

import perfboard
from perfboard_controller.processes import procfs
from perfboard_controller.processes.scratch import Scratch
from perfboard_core.run_files import OUTPUT
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import codes, eventually, is_running, manifest_of, timed


def function_names(folder):
    return {function["name"] for function in perfboard.analyze(folder).to_json()["functions"]}


def record_duty(daemon, build, mode=2, settings=None):
    """Start a run without an end, and wait until it has seen some work."""
    client = daemon.raw()
    client.run(mode, settings or timed(0), RunCMD=f"{build('duty.c')} 1234")
    target = daemon.find_descendant("1234")
    eventually(lambda: sum(target.cpu_times()[:2]) > 0.1)
    return client


def test_a_perf_without_the_newer_options_still_records(start_daemon, faulty_perf, build):
    perf = faulty_perf(
        "for option in ('--no-bpf-event', '--switch-events'):\n"
        "    if option in arguments:\n"
        '        print(f"  Error: unknown option `{option[2:]}\'", file=sys.stderr); sys.exit(129)'
    )
    client = start_daemon("--perf", perf).raw()
    client.run(2, timed(0), RunCMD=f"{build('duty.c')} 2")
    report = client.report()
    assert (report.TopFunctions[0].Name, "no-switches" in codes(report)) == ("heavy", True)


def test_a_perf_that_floods_stderr_still_records(start_daemon, faulty_perf, build):
    perf = faulty_perf(
        "if is_attaching: sys.stderr.write('noise ' * 1_000_000); sys.stderr.flush()"
    )
    client = start_daemon("--perf", perf).raw()
    client.run(2, timed(0), RunCMD=f"{build('duty.c')} 2")
    assert client.report().TopFunctions[0].Name == "heavy"


def test_a_perf_that_dies_at_once_fails_the_run_before_the_command_starts(
    start_daemon, faulty_perf, tmp_path
):
    daemon = start_daemon("--perf", faulty_perf("if is_attaching: sys.exit('the PMU is on fire')"))
    client = daemon.raw()
    client.run(2, timed(0), RunCMD=f"touch {tmp_path}/ran")
    report = client.report()
    assert (report.JsonType, report.Status, "the PMU is on fire" in report.Error) == (
        3,
        "failed",
        True,
    )
    assert not (tmp_path / "ran").exists() and not daemon.descendants()


@pytest.mark.parametrize("greeting", ["", "print(flush=True);"], ids=["attaching", "stopping"])
def test_a_perf_that_hangs_is_killed(start_daemon, faulty_perf, greeting):
    deaf = "[signal.signal(n, signal.SIG_IGN) for n in (2, 15)];"
    daemon = start_daemon(
        "--perf", faulty_perf(f"if is_attaching: {deaf}{greeting}time.sleep(600)")
    )
    client = daemon.raw()
    client.run(2, timed(0.1), RunCMD="sleep 60")
    if not greeting:
        daemon.find_descendant("record", "cat")
        client.send(wire.CancelAnalysis)
    report = client.report()
    assert report.Status == ("failed" if greeting else "cancelled")
    assert ("perf-killed" in codes(report)) == bool(greeting)
    assert not daemon.descendants()


def test_a_killed_perf_fails_the_run_but_its_samples_are_kept(daemon, build):
    client = record_duty(
        daemon, build, settings={"eventAnalysis": {"duration": 0, "frequency": 20000}}
    )
    perf = daemon.find_descendant("record", "cat")
    data = Path(perf.cmdline()[perf.cmdline().index("-o") + 1])
    eventually(lambda: data.stat().st_size > 100_000)
    perf.kill()
    report = client.report()
    assert (report.Status, "killed by signal 9" in report.Error) == ("failed", True)
    assert report.TopFunctions[0].Name == "heavy"


def test_a_killed_converter_fails_the_run_and_keeps_the_recording(daemon, build):
    client = daemon.raw()
    client.run(2, timed(0), RunCMD=f"{build('duty.c')} 2")
    daemon.find_descendant("perfboard_controller.worker").kill()
    report = client.report()
    assert (report.Status, "could not be converted" in report.Error) == ("failed", True)
    assert "heavy" in function_names(report.Folder)


@pytest.mark.parametrize("stage", ["attaching", "first", "second", "converting"])
def test_a_killed_daemon_leaves_nothing_running_and_loses_nothing(start_daemon, build, stage):
    daemon = start_daemon()
    client = daemon.raw()
    passes = {
        "firstAnalysis": {"duration": 0 if stage == "first" else 0.5},
        "conversion": "deferred",
    }
    passes["secondAnalysis"] = {"duration": 0.1 if stage == "converting" else 0}
    client.run(1, passes, request_id=1, RunCMD=f"{build('duty.c')} 1234")
    if stage == "attaching":
        daemon.find_descendant("record", "cat")
    elif stage == "converting":
        daemon.find_descendant("perfboard_controller.worker")
    else:
        client.skip_to(wire.Progress, lambda progress: progress.Phase == stage)
        target = daemon.find_descendant("1234")
        eventually(lambda: sum(target.cpu_times()[:2]) > 0.1)
    family = daemon.descendants()
    scratch = (daemon.data_dir / "scratch").readlink()
    daemon.stop(signal.SIGKILL)
    eventually(lambda: not any(map(is_running, family)))

    report = daemon.start().client().report("latest")
    assert (report.JsonType, report.Status, "interrupted" in codes(report)) == (
        2,
        "interrupted",
        True,
    )
    assert not scratch.exists()
    assert any("nothing was lost" in text for text in report.Warnings) == (stage == "converting")
    assert {path.name for path in Path(report.Folder).iterdir()} == {
        file.Name for file in report.Files
    }
    if stage != "attaching":
        assert "heavy" in function_names(report.MaxPath)
        assert bool(report.FreqPath) == (stage != "first")


def test_the_next_start_kills_strays_and_keeps_finished_runs_whole(start_daemon, build):
    daemon = start_daemon()
    client = daemon.raw()
    client.run(2, timed(0), RunCMD="true")
    finished = client.report()
    record_duty(daemon, build)
    family = daemon.descendants()
    for process in family:
        process.suspend()  # so that none can notice the daemon's death by itself
    daemon.stop(signal.SIGKILL)
    restarted = daemon.start().client()
    eventually(lambda: not any(map(is_running, family)))
    assert restarted.report(finished.RunId) == finished
    assert restarted.report("latest").Status == "interrupted"


def test_a_reused_pid_is_not_taken_for_ours(tmp_path, spawn):
    bystander = spawn("sleep", 60)
    start_ticks = procfs.read_stat(bystander.pid).start_ticks
    dead = Scratch(tmp_path)
    (dead.path / f"{procfs.boot_id()}_{bystander.pid}_{start_ticks - 1}.process").touch()
    (dead.path / f"an-earlier-boot_{bystander.pid}_{start_ticks}.process").touch()
    Scratch(tmp_path).close()
    assert not dead.path.exists()
    with pytest.raises(subprocess.TimeoutExpired):
        bystander.wait(0.2)


def test_sigterm_reports_at_once_and_the_next_start_converts(start_daemon, build):
    daemon = start_daemon()
    client, subscriber = record_duty(daemon, build), daemon.raw()
    subscriber.subscribe(10)
    subscriber.frame()
    family = daemon.descendants()
    assert daemon.stop() == 0
    report = client.report()
    assert (report.JsonType, report.Status, bool(report.Error)) == (3, "interrupted", True)
    assert not any(map(is_running, family)) and not list(Path(report.Folder).glob("Trace-*"))
    subscriber.skip_to(wire.TotalUsage, lambda usage: usage.IsRunning == 0)

    report = daemon.start().client().report(report.RunId)
    assert (report.Status, report.TopFunctions[0].Name) == ("interrupted", "heavy")
    assert json.loads(Path(report.UsagePath).read_text())["frames"]
    assert not manifest_of(report)["conversion_pending"]


def test_a_damaged_run_does_not_keep_the_daemon_from_starting(start_daemon):
    daemon = start_daemon(is_started=False)
    (daemon.data_dir / "runs/0003").mkdir(parents=True)
    (daemon.data_dir / "runs/0003/manifest.json").write_text('{"format": 99}')
    client = daemon.start().client()
    assert [(run.RunId, run.Status) for run in client.runs().Runs] == [("0003", "damaged")]
    with pytest.raises(perfboard.BoardError, match="later release"):
        client.report("3")
    assert client.remove("0003") == "0003"


def test_systemd_is_told_of_readiness_and_fed_from_the_loop(start_daemon):
    address = f"perfboard-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{address}")
        systemd.settimeout(30)
        daemon = start_daemon(
            environment={"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "150000"}
        )
        assert systemd.recv(999).startswith(b"READY=1\nSTATUS=listening on ipc://")
        assert [systemd.recv(99) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        daemon.stop()


def test_an_idle_daemon_sleeps_and_holds_no_heavy_library(start_daemon):
    daemon = start_daemon()
    assert daemon.client().status().Version
    process = psutil.Process(daemon.process.pid)

    def wakes_in_a_while():
        before = process.num_ctx_switches()
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(0.7)
        return process.num_ctx_switches() != before

    eventually(lambda: not wakes_in_a_while(), patience_s=10)
    listing = "import sys, perfboard_controller.daemon; print(*sys.modules)"
    modules = subprocess.check_output([process.cmdline()[0], "-c", listing], text=True).split()
    heavy = {"perfboard_converters", "perfboard_analyzer", "click", "rich", "psutil"}
    assert not heavy & set(modules)


def test_a_program_that_gains_privileges_is_explained(
    start_daemon, faulty_perf, build, tmp_path, root
):
    """Only where perf refuses a cgroup, and so follows the process."""
    daemon = start_daemon("--perf", faulty_perf("if '-G' in arguments: sys.exit('Invalid')"))
    program = tmp_path / "setgid"
    program.write_bytes(build("duty.c").read_bytes())
    os.chown(program, 0, 65534)
    program.chmod(0o2755)
    client = daemon.raw()
    client.run(2, timed(20), RunCMD=f"{program} 1234")
    report = client.report()
    assert "gains privileges" in report.Error
    (recorded,) = manifest_of(report)["passes"]
    assert not recorded["per_cpu"] and recorded["per_cpu_remedy"]


def test_a_recovered_run_shows_can_be_cancelled_and_says_that_its_counts_are_gone(
    start_daemon, build
):
    daemon = start_daemon()
    idle_client = daemon.client()
    record_duty(daemon, build, settings=timed(0, checkedEvents={"process": ["page-faults"]}))
    daemon.stop(signal.SIGKILL)
    daemon.start().find_descendant("perfboard_controller.worker").suspend()
    assert idle_client.status().Run.Phase == "converting"
    report = idle_client.report(idle_client.cancel())
    (event,) = json.loads(Path(report.UsagePath).read_text())["events"]
    assert (event["total"], "daemon stopped" in event["reason"]) == (None, True)
    assert {"event-unavailable", "not-converted"} <= codes(report)


def test_signals_that_its_parent_blocked_or_ignored_reach_the_daemon_and_its_children(start_daemon):
    def inherit():
        signal.pthread_sigmask(signal.SIG_SETMASK, signal.valid_signals())
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    daemon = start_daemon(preexec_fn=inherit)
    client = daemon.raw()
    client.run(2, timed(0, conversion="skip"), RunCMD="grep SigBlk /proc/self/status")
    report = client.report()
    assert (report.Status, report.ExitStatus) == ("finished", 0)
    assert Path(report.Folder, OUTPUT).read_text().split() == ["SigBlk:", "0" * 16]
    assert daemon.stop() == 0
