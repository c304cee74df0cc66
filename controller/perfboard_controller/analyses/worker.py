"""Analyzes a stored run, in a process of its own, as `perfboard analyze` does on a host."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS
from perfboard_analyzer.report.document import PAGE_ROWS
from perfboard_analyzer.results.base import encode_json
from perfboard_analyzer.trace import TraceThresholds
from perfboard_controller.analyses.options import AnalysisTask, Duration, Names, Options
from perfboard_controller.worker_messages import WorkerLine
from perfboard_controller.worker_process import progress_reporter, run_worker
from perfboard_converters.load import load
from perfboard_converters.options import ReadOptions
from perfboard_converters.select import Selection
from perfboard_core.durations import parse_duration_ns
from perfboard_core.errors import InputError


def _ns(duration: Duration | None) -> int | None:
    try:
        if isinstance(duration, str):
            return parse_duration_ns(duration)
    except ValueError as error:
        raise InputError(str(error)) from None
    return None if duration is None else round(duration * 1e9)


def _deadline_ns(name: str, limit: str) -> int:
    if not limit[-1:].isalpha():
        raise InputError(f"the deadline of '{name}' needs its unit, as in 33ms")
    return _ns(limit) or 0


def _listed(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _analysis_options(given: Options, title: str, most_regions: int | None) -> AnalysisOptions:
    processes, threads = (
        [str(each) for each in (ids if isinstance(ids, list) else [ids])]
        for ids in (given.process, given.thread)
    )
    thresholds = {
        "long_task_ns": _ns(given.long_task),
        "function_call_ns": _ns(given.long_call),
        "input_ns": _ns(given.slow_input),
        "forced_layouts": given.forced_layouts,
    }
    bucket_ns = _ns(given.bucket)
    return AnalysisOptions(
        title,
        Selection(
            processes, threads, given.event, given.category, _ns(given.start), _ns(given.end)
        ),
        functions=_listed(given.function),
        regions=_listed(given.region),
        bucket_ns=DEFAULT_BUCKET_NS if bucket_ns is None else bucket_ns,
        most_regions=most_regions,
        milestones=given.between,
        deadlines_ns={name: _deadline_ns(name, limit) for name, limit in given.deadline.items()},
        thresholds=TraceThresholds(**{k: v for k, v in thresholds.items() if v is not None}),
    )


def _work(task: AnalysisTask) -> WorkerLine:
    folder, given, progress = Path(os.fsdecode(task.folder)), task.options, progress_reporter()
    reading = ReadOptions(
        lines=given.lines, perf=os.fsdecode(task.perf), run_pass=given.run_pass, progress=progress
    )
    try:
        options = _analysis_options(given, folder.name, PAGE_ROWS if task.is_html else None)
        profile = load(folder, reading)
        progress("Analyzing", 0, None)
        analysis = analyze(profile, options)
    except InputError as error:
        return WorkerLine(error=str(error).encode(errors="backslashreplace").decode())
    progress("Writing", 0, None)
    with open(task.output, "wb") as output:
        if task.is_html:
            from perfboard_analyzer.report.html import write_html

            write_html(analysis, output)
        else:
            output.write(encode_json(analysis.result))
    return WorkerLine()


def main() -> None:
    task = msgspec.json.decode(sys.argv[1], type=AnalysisTask)
    run_worker(lambda: _work(task), yields_cpu=task.yields_cpu)


if __name__ == "__main__":
    main()
