"""The three modes, with real perf, as a basic client sees them."""

import hashlib
import json
import signal
from pathlib import Path

import psutil
import pytest

import perfboard
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import codes, eventually, is_running, manifest_of, timed


def self_us(path):
    return {f["name"]: f["self_us"] for f in perfboard.analyze(path).to_json()["functions"]}


def two_passes(first_s, second_s, **settings):
    return {
        "firstAnalysis": {"duration": first_s},
        "secondAnalysis": {"duration": second_s},
        **settings,
    }


def test_mode_1_relaunches_and_shows_duty_as_it_is(daemon, build):
    client = daemon.raw()
    client.run(
        1,
        {"checkedEvents": {"process": ["page-faults"]}},
        RunCMD=f"{build('duty.c')} 10",
        RunFreq="500",
    )
    first, final = client.report(), client.report()

    assert (first.JsonType, first.MaxPath, first.FreqPath) == (1, final.MaxPath, "")
    assert (final.JsonType, final.Status, final.Error, final.ExitStatus) == (2, "finished", "", 0)
    for trace in map(Path, (final.MaxPath, final.FreqPath)):
        for path in (trace, trace.with_suffix(".cpuprofile")):
            times = self_us(path)
            assert times["heavy"] / (times["heavy"] + times["light"]) == pytest.approx(
                0.75, abs=0.05
            )
            assert times["heavy"] + times["light"] == pytest.approx(400_000, rel=0.2)
    passes = {each["name"]: each["frequency_hz"] for each in manifest_of(final)["passes"]}
    assert passes == {"first": 1000, "second": 500, "process": 100}
    assert [top.Name for top in final.TopFunctions[:2]] == ["heavy", "light"]
    assert sorted(file.Name for file in final.Files) == sorted(
        p.name for p in Path(final.Folder).iterdir()
    )
    for file in final.Files:
        assert hashlib.sha256(Path(final.Folder, file.Name).read_bytes()).hexdigest() == file.Sha256
    assert client.is_quiet()


def test_start_up_threads_and_children_are_in_the_profile(daemon, build):
    client = daemon.raw()
    client.run(2, timed(0), RunCMD=str(build("family.c")))
    times = self_us(client.report().Folder)
    assert times["start_up"] == pytest.approx(20_000, rel=0.35)
    assert times["in_thread"] == pytest.approx(60_000, rel=0.3)
    assert times["in_child"] == pytest.approx(60_000, rel=0.3)


def test_attaching_covers_living_children_and_never_signals(daemon, build, spawn):
    target = psutil.Process(spawn(build("family.c"), 100_000).pid)
    eventually(lambda: target.children() and target.num_threads() == 2)
    client = daemon.raw()
    client.run(
        1,
        two_passes(0.3, 0.3, conversion="deferred"),
        RunType=2,
        RunPid=target.pid,
        RunCMD="ignored",
    )
    assert client.report().JsonType == 1
    final = client.report()
    for path in (final.MaxPath, final.FreqPath):
        assert {"in_thread", "in_child"} <= set(self_us(path))
    assert "conversion-overlap" not in codes(final)
    assert is_running(target) and is_running(target.children()[0])


def test_several_targets_by_pid_and_name(daemon, build, spawn, tmp_path):
    named = tmp_path / "a-name-longer-than-fifteen-bytes"
    named.write_bytes(build("duty.c").read_bytes())
    named.chmod(0o755)
    pids = [spawn(named, 1000).pid, spawn(named, 1000).pid, spawn(build("duty.c"), 1000).pid]
    client = daemon.raw()
    client.run(2, timed(0.5, processNames=[named.name], pids=[str(pids[2])]))
    assert {thread.pid for thread in perfboard.load(client.report().Folder).threads} == set(pids)


def test_the_second_pass_continues_on_a_living_command(daemon):
    client = daemon.raw()
    client.run(1, two_passes(0.2, 0.2), RunCMD="sh -c 'echo launched; exec sleep 60'")
    final = client.skip_to(wire.ReportToFront, lambda report: report.JsonType == 2)
    assert Path(final.Folder, "output.log").read_text() == "launched\n"
    assert final.FreqPath and not final.HasField("ExitStatus")
    assert [each["ended_by"] for each in manifest_of(final)["passes"]] == ["duration"] * 2


@pytest.mark.parametrize("is_attached", [True, False])
def test_a_target_that_has_gone_gets_no_second_pass(daemon, spawn, is_attached):
    client = daemon.raw()
    if is_attached:
        target = spawn("sleep", 60)
        client.run(1, two_passes(0, 1), request_id=1, RunPid=target.pid)
        client.skip_to(wire.Progress, lambda progress: progress.Phase == "first")
        target.kill()
    else:
        client.run(1, two_passes(0, 1, relaunch=False), RunCMD="true")
    final = client.skip_to(wire.ReportToFront, lambda report: report.JsonType == 2)
    assert (bool(final.MaxPath), final.FreqPath, final.Status) == (True, "", "finished")
    assert "exited before" in final.Error


def test_events_are_counted_sampled_or_unavailable_but_never_zero(daemon, root):
    client = daemon.raw()
    events = {
        "process": ["page-faults", "task-clock", "no_such_event"],
        "system": ["context-switches"],
    }
    touch = "python3 -c \"b'x' * 40_000_000\""
    client.run(2, timed(0, checkedEvents=events), RunCMD=touch)
    report = client.report()
    usage = json.loads(Path(report.UsagePath).read_text())
    totals = {event["name"]: event for event in usage["events"]}

    assert (report.JsonType, report.MaxPath, report.FreqPath) == (3, "", "")
    assert totals["page-faults"]["total"] > 500 and totals["page-faults"]["top_functions"]
    assert totals["page-faults"]["counted_share"] == 1
    assert totals["task-clock"]["unit"] == "ns" and totals["task-clock"]["total"] > 1e6
    assert totals["context-switches"]["scope"] == "system" and totals["context-switches"]["total"]
    assert (totals["no_such_event"]["available"], totals["no_such_event"]["total"]) == (False, None)
    assert "no such event" in totals["no_such_event"]["reason"]
    assert any("no_such_event" in warning for warning in report.Warnings)
    assert Path(report.Folder, "Trace-process.event-page-faults.cpuprofile").exists()


def test_mode_3_records_everything_and_says_what_it_ignores(daemon, build, spawn, root):
    spawn(build("duty.c"), 1000)
    client = daemon.raw()
    settings = timed(0.5, checkedEvents={"process": ["cycles"]}, colour="red")
    settings["eventAnalysis"] |= {"frequency": "500", "speed": 1}
    client.run(3, settings, RunType=7, RunPid=-1)
    report = client.report()
    warnings = " ".join(report.Warnings)

    assert (report.JsonType, report.Error) == (4, "")
    assert "heavy" in self_us(report.Folder)
    assert all(
        word in warnings for word in ("checkedEvents.process", "colour", "eventAnalysis.speed")
    )
    assert len(json.loads(Path(report.UsagePath).read_text())["frames"]) >= 3
    assert manifest_of(report)["quality"]["profiler_cpu_s"] > 0 and "profiler-cpu" in codes(report)


def test_a_frequency_over_the_limit_is_lowered(daemon):
    client = daemon.raw()
    client.run(2, {"eventAnalysis": {"frequency": 10**9}}, RunCMD="true")
    report = client.report()
    limit_hz = int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text())
    assert "frequency-lowered" in codes(report)
    assert manifest_of(report)["passes"][0]["frequency_hz"] == limit_hz


def test_stripped_frameless_code_gets_a_verdict_and_dwarf_fixes_its_stacks(daemon, build):
    client = daemon.raw()
    frameless = ("-O2", "-fomit-frame-pointer")
    settings = timed(0, containSoftwareEvents=True, callGraph="fp")
    client.run(2, settings, RunCMD=f"{build('duty.c', *frameless, '-s')} 3")
    report = client.report()
    assert {"unknown-symbols", "shallow-stacks"} <= codes(report)
    assert all(finding.Remedy for finding in report.Findings)

    settings = timed(0, containSoftwareEvents=True, callGraph="dwarf")
    client.run(2, settings, RunCMD=f"{build('duty.c', *frameless)} 3")
    report = client.report()
    functions = {f["name"]: f for f in perfboard.analyze(report.Folder).to_json()["functions"]}
    assert not {"unknown-symbols", "shallow-stacks"} & codes(report)
    assert functions["cycle"]["total_us"] >= functions["heavy"]["total_us"] > 0


def test_the_commands_text_and_variables_reach_only_the_command(daemon, tmp_path):
    script = tmp_path / "my script; $(touch hacked)"
    script.write_text('#!/bin/sh\necho "$PWD $GREETING"; echo oops >&2; cat; kill -SEGV $$\n')
    script.chmod(0o755)
    variables = [{"key": "GREETING", "value": "`a` $b"}, {"key": "", "value": "skipped"}]
    client = daemon.raw()
    client.run(
        2,
        timed(0, environmentVariables=variables, workingDirectory=str(tmp_path)),
        RunCMD=str(script),
    )
    report = client.report()
    assert Path(report.Folder, "output.log").read_text() == f"{tmp_path} `a` $b\noops\n"
    assert (report.ExitStatus, report.Status) == (-signal.SIGSEGV, "finished")
    assert "target-failed" in codes(report) and not list(tmp_path.glob("hacked"))

    client.run(2, timed(0, environmentVariables=variables), request_id=1, RunCMD="sleep 60")
    client.skip_to(wire.Progress, lambda progress: progress.Phase == "recording")
    target = daemon.find_descendant("sleep", "60")
    assert [p for p in daemon.descendants() if "GREETING" in p.environ()] == [target]
    client.send(wire.CancelAnalysis)
    client.skip_to(wire.ReportToFront)


def test_nothing_that_was_launched_outlives_its_run(daemon, tmp_path):
    wait = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    stubborn = f"sh -c 'trap \"\" TERM; (setsid sleep 61 &); sleep 62 & {wait}'"
    client = daemon.raw()
    client.run(2, timed(0), RunCMD=stubborn)
    sleepers = [daemon.find_descendant("sleep", seconds) for seconds in ("61", "62")]
    (tmp_path / "go").touch()
    report = client.report()
    assert not any(map(is_running, sleepers))
    assert "leftovers-stopped" in codes(report)


def test_a_file_that_is_no_program_fails_the_run(daemon, tmp_path):
    program = tmp_path / "program"
    program.write_bytes(b"\x7fELF for some other machine")
    program.chmod(0o755)
    client = daemon.raw()
    client.run(2, timed(0), RunCMD=str(program))
    report = client.report()
    assert (report.JsonType, report.Status) == (3, "failed")
    assert "Exec format error" in report.Error


def test_a_cancel_in_the_first_pass_reports_once_to_both_clients(daemon, build):
    owner, other = daemon.raw(), daemon.raw()
    owner.run(1, two_passes(0, 0), RunCMD=f"{build('duty.c')} 1234")
    target = daemon.find_descendant("1234")
    eventually(lambda: sum(target.cpu_times()[:2]) > 0.1)
    other.send(wire.CancelAnalysis)
    report = owner.report()

    assert report == other.report()
    assert (report.JsonType, report.Status, report.FreqPath) == (2, "cancelled", "")
    assert "heavy" in self_us(report.MaxPath)
    assert owner.is_quiet() and other.is_quiet(0)
    other.send(wire.CancelAnalysis)
    assert other.report().JsonType == 0


def test_a_cancel_while_converting_keeps_the_recording(daemon, build):
    client = daemon.raw()
    client.run(2, timed(0), RunCMD=f"{build('duty.c')} 2")
    daemon.find_descendant("perfboard_controller.worker").suspend()
    client.send(wire.CancelAnalysis)
    report = client.report()
    assert (report.Status, "not-converted" in codes(report)) == ("cancelled", True)
    assert "heavy" in self_us(report.Folder)


def test_a_run_outlives_its_client_and_its_report_is_stored(daemon, tmp_path):
    leaver = daemon.raw()
    wait = f"sh -c 'until [ -e {tmp_path}/go ]; do sleep 0.05; done'"
    leaver.run(2, timed(0), request_id=7, RunCMD=wait)
    run_id = leaver.expect(wire.Ack).RunId
    assert leaver.request_id == 7
    leaver.socket.close()
    phases = []

    def follow(progress):
        phases.append(progress.Phase)
        (tmp_path / "go").touch()

    report = daemon.client().report(run_id, follow)
    assert (report.Status, "converting" in phases) == ("finished", True)
    assert daemon.client().report("latest") == report


def test_an_ide_can_list_processes_and_abilities(daemon, spawn):
    sleeper = spawn("sleep", 63)
    client = daemon.client()
    listed = {process.Pid: process for process in client.processes().Processes}
    assert (listed[sleeper.pid].Name, listed[sleeper.pid].CommandLine) == ("sleep", "sleep 63")
    abilities = client.abilities()
    assert {event.Name: event.Sampled for event in abilities.Events}["page-faults"]
    assert all(event.Sampled or event.Reason for event in abilities.Events)
    assert all(check.Level == "ok" or check.Remedy for check in abilities.Checks)
