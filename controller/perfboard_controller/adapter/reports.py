"""A run's report, which is made from its manifest alone, so a stored run gives it again."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path

from perfboard_controller.adapter.run_request import final_report_type
from perfboard_controller.errors import Failure
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.run_files import FIRST_PASS, MANIFEST, SECOND_PASS, USAGE, trace_name
from perfboard_core.run_folder import RunFolder, describe_file, folder_bytes
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import wire_text

FIRST_PASS_TYPE = 1
SNAPSHOT_TYPE = 100
MAX_LISTED_RUNS = 2000


def add_findings(
    message: wire.ReportToFrontR | wire.WatchStateR | wire.ProgressR,
    diagnostics: Iterable[Diagnostic],
) -> None:
    """The texts name settings, for an IDE. The command line words the actions with its flags."""
    for each in map(Diagnostic.for_ide, diagnostics):
        text, remedy = wire_text(each.message), wire_text(each.remedy)
        message.Warnings.append(f"{text} ({remedy})" if remedy else text)
        finding = message.Findings.add(
            Code=each.code, Level=each.level, Message=text, Remedy=remedy
        )
        for action in each.actions:
            finding.Actions.add(
                Text=wire_text(action.text),
                Flag=action.flag or None,
                Setting=action.setting or None,
                Value=None if action.value is None else json.dumps(action.value),
            )


def refusal(json_type: int, failure: Failure) -> wire.ReportToFrontR:
    return wire.ReportToFrontR(
        JsonType=json_type,
        Error=wire_text(str(failure)),
        ErrorCode=failure.code.value,
        Status="refused",
    )


def first_pass_report(folder: RunFolder, failure: Failure | None) -> wire.ReportToFrontR:
    report = _start_report(folder, FIRST_PASS_TYPE)
    if failure:
        report.Error, report.ErrorCode = wire_text(str(failure)), failure.code.value
    return report


def final_report(folder: RunFolder) -> wire.ReportToFrontR:
    run = folder.manifest
    json_type = SNAPSHOT_TYPE if run.trigger else final_report_type(run.request.get("RunMode", 0))
    report = _start_report(folder, json_type)
    if run.error:
        report.Error, report.ErrorCode = wire_text(run.error), run.error_code or ""
    if run.target.exit_status is not None:
        report.ExitStatus = run.target.exit_status
    if path := _trace_path(folder, SECOND_PASS):
        report.FreqPath = path
    if (folder.path / USAGE).exists():
        report.UsagePath = wire_text(str(folder.path / USAGE))
    files = list(run.files)
    with contextlib.suppress(OSError):
        files.append(describe_file(folder.path / MANIFEST))
    for file in files:
        report.Files.add(Name=wire_text(file.name), Size=file.size, Sha256=file.sha256)
    return report


def _start_report(folder: RunFolder, json_type: int) -> wire.ReportToFrontR:
    run = folder.manifest
    report = wire.ReportToFrontR(
        JsonType=json_type,
        MaxPath=_trace_path(folder, FIRST_PASS),
        Status=run.status,
        RunId=run.id,
        Folder=wire_text(str(folder.path)),
    )
    add_findings(report, run.verdict())
    main = run.find_pass(run.main_pass)
    for top in next(iter(main.top_functions.values()), []) if main else []:
        report.TopFunctions.add(Name=top.name, Library=top.library, Share=top.share)
    return report


def _trace_path(folder: RunFolder, name: str) -> str | None:
    recorded = folder.manifest.find_pass(name)
    is_there = recorded is not None and recorded.converted
    return wire_text(str(folder.path / trace_name(name))) if is_there else None


def list_runs(parent: Path, runs: Iterable[tuple[str, RunFolder | None]]) -> wire.RunsR:
    listing = wire.RunsR()
    for run_id, folder in runs:
        entry = listing.Runs.add(RunId=run_id, Status="damaged", Size=folder_bytes(parent / run_id))
        if folder:
            run = folder.manifest
            entry.Status, entry.StartedAt, entry.Keep = run.status, run.started_at, run.keep
            entry.Target = wire_text(run.target.description, 100)
            entry.AskedBy = wire_text(run.asked_by, 60)
    listing.Omitted = max(0, len(listing.Runs) - MAX_LISTED_RUNS)
    del listing.Runs[: listing.Omitted]
    return listing
