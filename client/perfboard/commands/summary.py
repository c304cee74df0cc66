"""The few lines with which `record`, `watch` and `fetch` end."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from perfboard_analyzer.analysis import Analysis
from perfboard_analyzer.names import function_name
from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.analysis import answers
from perfboard_analyzer.report.document import Cell, Document, Section, Table
from perfboard_analyzer.report.overview import summary
from perfboard_analyzer.report.text import write_text
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_core.manifest import EventTotal
from perfboard_core.run_files import OUTPUT, REPORT_PAGE, trace_name
from perfboard_core.text import printable

_TOP_FUNCTIONS = 10
_OUTPUT_LINES = 10


def print_summary(analysis: Analysis, folder: Path) -> None:
    _print_output(folder / OUTPUT)
    result, options, run = analysis.result, analysis.options, analysis.scope.profile.run
    assert run
    findings = list(answers(result, options.thresholds))
    sections = [*_top_functions(result), *_event_totals(run.event_totals)]
    write_text(Document(options.title, summary(result), findings, [], sections), sys.stdout)
    _print_files(folder, run.recorded.name)


def _top_functions(result: AnalysisResult) -> list[Section]:
    functions = [each for each in result.functions if each.self_weight]
    rows: list[list[Cell]] = [
        [
            numbers.share(each.self_weight, result.activity.active_weight),
            numbers.weight(each.self_weight, result.weight_unit),
            function_name(each),
            os.path.basename(each.library),
        ]
        for each in functions[:_TOP_FUNCTIONS]
    ]
    table = Table(["Share", "Self", "Function", "Library"], rows, len(functions) - len(rows))
    return [Section("Top functions", [table])] if rows else []


def _event_totals(totals: Sequence[EventTotal]) -> list[Section]:
    rows: list[list[Cell]] = [
        [
            event.name,
            event.scope,
            "unavailable" if event.total is None else numbers.weight(event.total, event.unit),
        ]
        for event in totals
    ]
    return [Section("Events", [Table(["Event", "Scope", "Total"], rows)])] if rows else []


def _print_output(log: Path) -> None:
    if log.is_file() and (size := log.stat().st_size):
        with open(log, "rb") as file:
            file.seek(max(0, size - 4096))
            lines = file.read().decode(errors="replace").splitlines()[-_OUTPUT_LINES:]
        click.echo(printable(f"The command's last output (all of it is in {log}):"), err=True)
        for line in lines:
            click.echo(f"  {printable(line.expandtabs())[:200]}", err=True)
        click.echo(err=True)


def _print_files(folder: Path, pass_name: str) -> None:
    ways = {
        folder / REPORT_PAGE: "open in any browser",
        folder / trace_name(pass_name): "load in DevTools' Performance panel, or Perfetto",
        folder / trace_name(pass_name, ".cpuprofile"): "open in VS Code, or speedscope",
    }
    width = max(len(str(path)) for path in ways)
    click.echo("\nFiles")
    for path, way in ways.items():
        if path.exists():
            click.echo(printable(f"  {path!s:{width}}  {way}"))
    click.echo(printable(f"  Ask more with: perfboard analyze {shlex.quote(str(folder))}"))
