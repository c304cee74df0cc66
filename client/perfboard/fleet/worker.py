"""The process that does one `Task`, which is its argument, and prints the `Answer`."""

import contextlib
import json
import os
import shutil
import sys
import threading
from pathlib import Path

import msgspec

from perfboard.fleet.board import describe_error
from perfboard.fleet.records import ANALYSIS
from perfboard.fleet.tasks import AnalyzeSnapshot, Answer, Task, WriteProfile
from perfboard.folder_lock import locked_folder
from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.errors import Failure
from perfboard_converters.load import load
from perfboard_converters.options import ReadOptions, host_debuginfod
from perfboard_core.diagnostics import WARNING, Diagnostic
from perfboard_core.files import write_durably
from perfboard_core.spec import SpanRule


def _analyze(folder: Path, options: ReadOptions) -> Answer:
    from perfboard.commands.results import complete_run
    from perfboard.fleet.glitches import find_glitches
    from perfboard_analyzer.analysis import AnalysisOptions, analyze
    from perfboard_analyzer.results.base import encode_json

    # What a worker left that was killed.
    for path in folder.glob(".convert-*"):
        shutil.rmtree(path)
    for path in folder.glob(".*.part"):
        path.unlink()
    analysis, rule = complete_run(folder, options, is_private=False), None
    if analysis.result.run and (trigger := analysis.result.run.trigger):
        with contextlib.suppress(Failure):  # it was asked for
            rule = parse_rule(trigger.rule)
    if isinstance(rule, SpanRule) and any(each.name == rule.name for each in analysis.result.spans):
        deadlines_ns = {rule.name: round(rule.limit_us * 1000)}
        analysis = analyze(analysis.scope.profile, AnalysisOptions(deadlines_ns=deadlines_ns))
    write_durably(folder / ANALYSIS, [encode_json(analysis.result, indent=True), b"\n"])
    return Answer(glitches=find_glitches(analysis, rule))


def _write_profile(task: WriteProfile, options: ReadOptions) -> Answer:
    from perfboard.fleet.cpu_profile import encode_for_pyroscope

    profile = load(Path(task.folder), options)
    assert profile.run
    verdict = profile.run.manifest.verdict(profile.run.recorded.name, profile.diagnostics)
    warnings = {each.code: _worded(each) for each in verdict if each.level == WARNING}
    body, merged_share = encode_for_pyroscope(profile, task.started_at)
    if merged_share:
        warnings["merged"] = (
            f"to fit Pyroscope's limits, its rarest stacks became (other), with {merged_share:.1%} "
            "of the time (lower pyroscope.frequency_hz or --profile-for)"
        )
    Path(task.output).write_bytes(body)
    return Answer(warnings=warnings)


def _worded(warning: Diagnostic) -> str:
    """Without the remedies that are flags of `record`."""
    actions = [x for x in warning.actions if not x.flag or x.flag.startswith("--symfs")]
    return warning.with_actions(actions).text if actions else warning.message


def _end_with_the_collector() -> None:
    os.read(0, 1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_end_with_the_collector, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)  # scrapes come first
    task: Task = msgspec.convert(json.loads(sys.argv[1]), Task)
    try:
        options = ReadOptions(tuple(map(Path, task.symfs)), debuginfod=host_debuginfod())
        if isinstance(task, AnalyzeSnapshot):
            with locked_folder(folder := Path(task.folder)):
                answer = _analyze(folder, options)
        else:
            answer = _write_profile(task, options)
    except Exception as error:
        answer = Answer(describe_error(error).encode(errors="backslashreplace").decode())
    sys.stdout.buffer.write(msgspec.json.encode(answer))


if __name__ == "__main__":
    main()
