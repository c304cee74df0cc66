"""The few lines with which `record`, `watch` and `fetch` end."""

import os
import shlex
import sys
from pathlib import Path

import click

from perfboard_analyzer.analysis import Analysis
from perfboard_analyzer.functions import function_times
from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.document import Cell, Document, Section, Table
from perfboard_analyzer.report.text import write_text
from perfboard_core.run_files import OUTPUT, REPORT_PAGE, trace_name
from perfboard_core.text import printable

_TOP_FUNCTIONS = 10
_OUTPUT_LINES = 10


def print_summary(analysis: Analysis, folder: Path) -> None:
    _print_output(folder / OUTPUT)
    sections = [*_top_functions(analysis), *_event_totals(analysis)]
    whole = analysis.document()
    write_text(Document(whole.title, whole.summary, analysis.answers(), [], sections), sys.stdout)
    assert analysis.profile.run
    _print_files(folder, analysis.profile.run.recorded.name)


def _top_functions(analysis: Analysis) -> list[Section]:
    samples = analysis.samples
    times = (
        [t for t in function_times(analysis.profile, samples) if t.self_weight] if samples else []
    )
    if not samples or not times:
        return []
    whole = sum(time.self_weight for time in times)
    rows: list[list[Cell]] = [
        [
            numbers.share(time.self_weight, whole),
            numbers.weight(time.self_weight, samples.unit),
            time.frame.name,
            os.path.basename(time.frame.library),
        ]
        for time in times[:_TOP_FUNCTIONS]
    ]
    table = Table(["Share", "Self", "Function", "Library"], rows, len(times) - len(rows))
    return [Section("Top functions", [table])]


def _event_totals(analysis: Analysis) -> list[Section]:
    rows: list[list[Cell]] = [
        [
            event.name,
            event.scope,
            "unavailable" if event.total is None else numbers.weight(event.total, event.unit),
        ]
        for event in (analysis.profile.run.event_totals if analysis.profile.run else [])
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
