"""What the daemon reports of a recording: one diagnostic for a cause, with advice that helps."""

import asyncio
import json
import signal
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from perfboard.findings import diagnostics_of
from perfboard_controller import diagnostics
from perfboard_controller.adapter.reports import add_findings
from perfboard_controller.adapter.watch_request import watch_spec
from perfboard_controller.config import Storage
from perfboard_controller.errors import Problem
from perfboard_controller.processes.busy import BusyMeter
from perfboard_controller.runs import conversion
from perfboard_controller.worker_messages import WorkerLine
from perfboard_core.manifest import EventTotal, Manifest, Pass
from perfboard_core.run_folder import RunFolder
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import timed
from tests.daemon.test_adapter import spec_of
from tests.support import run_cli

TOO_FAST = {"frequency": 10**9, "duration": 0}


def controls(diagnostic):
    return [(action.flag, action.setting) for action in diagnostic.actions if action.setting]


def findings(report, code):
    return [finding for finding in report.Findings if finding.Code == code]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (spec_of(1, {"firstAnalysis": TOO_FAST}), [("-F", "firstAnalysis.frequency")]),
        (spec_of(1, {}, RunFreq="99999"), [("--second-frequency", "secondAnalysis.frequency")]),
        (
            spec_of(1, {"eventAnalysis": TOO_FAST, "checkedEvents": {"system": ["cycles"]}}),
            [("""--settings '{"eventAnalysis": {"frequency": N}}'""", "eventAnalysis.frequency")],
        ),
        (
            spec_of(2, {"eventAnalysis": TOO_FAST, "checkedEvents": {"system": ["cycles"]}}),
            [("-F", "eventAnalysis.frequency")],
        ),
        (watch_spec(wire.StartWatchS(Frequency=99999)).recording, [("-F", "Frequency")]),
    ],
)
def test_a_remedy_names_the_control_of_the_pass(spec, expected):
    assert controls(diagnostics.frequency_lowered(spec, 99999, 5000)) == expected


def test_advice_that_cannot_help_is_not_given():
    attached = spec_of(1, {})
    launched = spec_of(1, {"rawStacks": True}, RunPid=0, RunCMD="true")
    for make, flag, helps in [
        (lambda spec: diagnostics.profiler_cpu(spec, 9, 9), "--call-graph fp", launched),
        (lambda spec: diagnostics.second_pass_skipped(spec, "gone"), "--relaunch", launched),
        (lambda spec: diagnostics.missed_processes(spec, "first", 1), "-- COMMAND", attached),
    ]:
        assert [spec for spec in (attached, launched) if flag in make(spec).remedy] == [helps]
    assert "--max-size" not in diagnostics.size_limit(attached, 1, is_boards=True).remedy
    assert "storage." not in diagnostics.size_limit(attached, 1, is_boards=False).remedy
    assert not controls(diagnostics.overlapped(is_own=False))
    assert not controls(diagnostics.profiler_cpu(launched, 0.5, 1))


@pytest.mark.parametrize("make", [diagnostics.no_off_cpu, diagnostics.no_wakers])
def test_a_reason_is_in_the_message_and_the_remedy_is_never_empty(make):
    found = make(Problem("it is forbidden", "allow it"))
    assert ("it is forbidden" in found.message, found.remedy) == (True, "allow it")
    assert "perfboard doctor" in make(Problem("it is absent")).remedy


def test_events_are_reported_by_cause():
    absent, denied = Problem("absent"), Problem("denied", "allow it")
    results = [
        (EventTotal("cycles", "process", False), absent),
        (EventTotal("cycles", "system", False), absent),
        (EventTotal("branches", "process", False), absent),
        (EventTotal("cs", "system", False), denied),
        (EventTotal("page-faults", "process", True, sampled=True), None),
    ]
    first, second = diagnostics.check_events(results)
    assert first.message.startswith("cycles (process and system), branches (process) could not")
    assert (first.passes, second.passes) == (("process", "system"), ("system",))
    assert (first.cause != second.cause, second.remedy) == (True, "allow it")


def test_the_wire_names_the_setting_and_the_command_line_the_flag():
    found = diagnostics.missed_processes(spec_of(2, {}), "process", 1)
    for message in (wire.ReportToFrontR(), wire.WatchStateR()):
        add_findings(message, [found])
        assert '"RunMode": 3' in message.Findings[0].Remedy and "--" not in message.Warnings[0]
        (received,) = diagnostics_of(message)
        assert (received.text, received.actions) == (found.text, found.actions)


def test_a_released_boards_texts_are_kept():
    report = wire.ReportToFrontR(Warnings=["a (b)"])
    report.Findings.add(Code="c", Level="note", Message="a", Remedy="b")
    received = diagnostics_of(report) + diagnostics_of(wire.WatchStateR(Warnings=["a (b)"]))
    assert [(each.level, each.text) for each in received] == [
        ("note", "a (b)"),
        ("warning", "a (b)"),
    ]


def test_passes_and_launches_that_share_a_cause_share_a_diagnostic(daemon, root):
    settings = {
        **dict.fromkeys(("firstAnalysis", "secondAnalysis", "eventAnalysis"), TOO_FAST),
        "checkedEvents": {"process": ["no_such_event"], "system": ["no_such_event"]},
        "conversion": "skip",
    }
    client = daemon.client()
    report = client.report(client.start(1, command="sh -c 'sleep 60 & exit 3'", settings=settings))
    for code in ("frequency-lowered", "event-unavailable", "target-failed", "not-converted"):
        assert len(findings(report, code)) == 1, code
    assert ["left 2 processes" in f.Message for f in findings(report, "leftovers-stopped")] == [
        True
    ]
    assert "the board has not checked its samples" in findings(report, "not-converted")[0].Message
    assert all(finding.Remedy and finding.Actions for finding in report.Findings)


def test_launches_that_fail_differently_are_both_reported(daemon, tmp_path):
    command = f"sh -c 'mkdir {tmp_path}/once && exit 3; exit 4'"
    settings = {"firstAnalysis": {"duration": 0}, "conversion": "skip"}
    client = daemon.client()
    report = client.report(client.start(1, command=command, settings=settings))
    assert [each.Message[-1] for each in findings(report, "target-failed")] == ["3", "4"]


def test_recovery_does_not_repeat_what_a_released_manifest_holds(start_daemon):
    daemon = start_daemon()
    client = daemon.client()
    settings = timed(0, checkedEvents={"process": ["no_such_event"]}, conversion="skip")
    report = client.report(client.start(2, command="true", settings=settings))
    daemon.stop(signal.SIGTERM)
    path = Path(report.Folder, "manifest.json")
    manifest = json.loads(path.read_text())
    manifest |= {"status": "interrupted", "conversion_pending": True}
    held = ["event-unavailable", "interrupted", "not-converted"]
    manifest["quality"]["findings"] = [
        {"code": code, "level": "warning", "message": f"old {code}", "remedy": "old"}
        for code in held
    ]
    path.write_text(json.dumps(manifest))
    report = daemon.start().client().report("latest")
    assert sorted(finding.Code for finding in report.Findings) == held


def test_the_commands_print_flags(daemon, root):
    flags = ["--board", daemon.endpoint, "-F", "1000000000", "--conversion", "skip"]
    recorded = run_cli("record", *flags, "--no-fetch", "--", "true")
    armed = run_cli("watch", *flags, "--detach", "--buffer", "1", "--", "sleep", "600")
    daemon.client().stop_watch()
    for result in (recorded, armed):
        assert "lower the frequency with -F" in result.stderr and "setting" not in result.stderr


def test_a_conversion_adds_its_diagnostic_on_the_loop_that_adds_the_others(tmp_path, monkeypatch):
    recorded, threads = Pass("first", "perf-first.data"), []
    (tmp_path / recorded.data).touch()
    monkeypatch.setattr(conversion._Conversion, "_work", AsyncMock(return_value=WorkerLine()))
    monkeypatch.setattr(
        Manifest, "add_diagnostic", lambda *_: threads.append(threading.current_thread())
    )
    full_store = SimpleNamespace(clear_disk_for=lambda _: False, floor_bytes=0, limits=Storage())
    services = SimpleNamespace(converter_lock=asyncio.Lock(), store=full_store)
    folder = RunFolder(tmp_path, Manifest(passes=[recorded]))
    asyncio.run(conversion.convert(services, folder, recorded, print, BusyMeter()))
    assert threads == [threading.current_thread()]
