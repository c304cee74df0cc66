"""`perfboard analyze`."""

import dataclasses
import functools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import click

from perfboard.commands import options, terminal
from perfboard.commands.options import DURATION, Command
from perfboard.inputs import with_source_maps
from perfboard_analyzer.analysis import Analysis, AnalysisOptions, analyze
from perfboard_analyzer.kept_code import KeptCode
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS
from perfboard_analyzer.report.document import PAGE_ROWS
from perfboard_analyzer.report.text import write_text
from perfboard_analyzer.results.base import Result, encode_json
from perfboard_analyzer.trace import TraceThresholds
from perfboard_converters.load import load_all
from perfboard_converters.options import ReadOptions
from perfboard_core.errors import InputError

_DEFAULT = TraceThresholds()


def _parse_deadline(text: str) -> tuple[str, int]:
    name, _, limit = text.rpartition("=")
    # A bare number means seconds elsewhere, and `frame=33` would then pass unnoticed.
    if not name or not limit[-1:].isalpha():
        raise ValueError(
            f"'{text}' is not a span's name and a time with its unit, as in frame=33ms"
        )
    return name, options.parse_duration_ns(limit)


def _duration_option(flag: str, name: str, default_ns: int, purpose: str) -> Command:
    default = f"{default_ns / 1e6:g}ms"
    return click.option(flag, name, type=DURATION, default=default, show_default=True, help=purpose)


deadline_option = click.option(
    "--deadline",
    "deadlines_ns",
    multiple=True,
    metavar="NAME=TIME",
    type=click.types.FuncParamType(_parse_deadline),
    callback=lambda context, parameter, pairs: dict(pairs),
    help="Count the spans of this name that took longer, as in frame=33ms. May be repeated.",
)


def _threshold_options(command: Command) -> Command:
    """Add the thresholds for traces, which reach the command as `thresholds`."""

    @_duration_option(
        "--long-task", "long_task_ns", _DEFAULT.long_task_ns, "In a trace, list tasks over this."
    )
    @_duration_option(
        "--long-call",
        "function_call_ns",
        _DEFAULT.function_call_ns,
        "In a trace, list function calls over this.",
    )
    @_duration_option(
        "--slow-input", "input_ns", _DEFAULT.input_ns, "In a trace, list input handlers over this."
    )
    @click.option(
        "--forced-layouts",
        type=click.IntRange(min=1),
        metavar="N",
        default=_DEFAULT.forced_layouts,
        show_default=True,
        help="In a trace, list tasks that forced layout this often.",
    )
    @functools.wraps(command)
    def gather(**values: Any) -> Any:
        names = [field.name for field in dataclasses.fields(TraceThresholds)]
        thresholds = TraceThresholds(**{name: values.pop(name) for name in names})
        return command(thresholds=thresholds, **values)

    return cast(Command, gather)


@click.command("analyze")
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True, type=options.INPUT)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not the report.")
@click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Also write a page with flame graphs and a timeline, which works offline.",
)
@click.option(
    "--no-code",
    is_flag=True,
    help="Leave the hottest functions' source and disassembly out of the page.",
)
@options.source_dir_option
@click.option(
    "--top",
    type=click.IntRange(min=1),
    metavar="N",
    help="Show every table, with up to N rows, instead of the brief report.",
)
@click.option(
    "--function",
    "functions",
    multiple=True,
    metavar="PATTERN",
    help="Show this function's callers and callees. May be repeated.",
)
@click.option(
    "--region",
    "regions",
    multiple=True,
    metavar="PATTERN",
    help="Find the stretches in which this function, span or mark appears. Repeat it for any of "
    "several.",
)
@_duration_option("--bucket", "bucket_ns", DEFAULT_BUCKET_NS, "The grain of regions.")
@click.option(
    "--between",
    "milestones",
    nargs=2,
    multiple=True,
    metavar="X Y",
    help="Time from the first X to the first Y after it, and the work between; also the median and "
    "worst of all such pairs. Each is a function, span or mark, or end:SPAN. May be repeated.",
)
@deadline_option
@options.source_map_options
@options.selection_options
@_threshold_options
@options.read_options
def command(
    sources: tuple[Path, ...],
    as_json: bool,
    html: Path | None,
    no_code: bool,
    source_folders: tuple[Path, ...],
    top: int | None,
    source_maps: tuple[Path, ...],
    find_source_maps: bool,
    read_options: ReadOptions,
    **questions: Any,
) -> None:
    """Say where the time went, and why the slow parts were slow.

    INPUT is a run's folder, perf.data, perf script text, a .cpuprofile or a trace, gzipped or not,
    or - for standard input. Several .cpuprofile files, or a folder of them, are read as the threads
    of one program. A PATTERN matches any part of a name, ignoring case and separators, and NAME#2
    is its second occurrence.

    \b
    perfboard analyze run/ --deadline frame=33ms
    perfboard analyze perf.data --function parse --thread worker
    perfboard analyze Trace.json.gz --start 1.2s --end 1.5s --html report.html
    """
    if html:
        refuse_to_overwrite(html, sources)
    with terminal.StatusLine() as line:
        read_options = dataclasses.replace(read_options, progress=line.progress)
        code = KeptCode(read_options, source_folders) if html and not no_code else None
        profile = load_all(sources, code.read_options if code else read_options)
    if html:
        refuse_to_overwrite(html, profile.member_paths)
    profile = with_source_maps(profile, source_maps, find_source_maps)
    title = "standard input" if str(sources[0]) == "-" else sources[0].absolute().name
    title += f" and {len(sources) - 1} more" if len(sources) > 1 else ""
    most_regions = None if as_json else max(top or 0, PAGE_ROWS)
    analysis = analyze(
        profile, AnalysisOptions(title, most_regions=most_regions, code=code, **questions)
    )
    for warning in analysis.result.warnings:
        terminal.warn(warning)
    if html:
        _write_page(analysis, html)
    if as_json:
        print_json(analysis.result)
    else:
        write_text(analysis.document(top), sys.stdout)


def print_json(result: Result) -> None:
    click.echo(encode_json(result, indent=sys.stdout.isatty()))


def refuse_to_overwrite(html: Path, sources: Iterable[Path]) -> None:
    for source in filter(Path.exists, sources if html.exists() else ()):
        is_in_folder = html.absolute().parent.samefile(source) and html.suffix != ".html"
        if html.samefile(source) or is_in_folder:
            raise InputError(f"--html {html} would overwrite the input: choose another name")


def _write_page(analysis: Analysis, path: Path) -> None:
    from perfboard_analyzer.report.html import write_html
    from perfboard_converters.export import atomic_output

    with atomic_output(path) as stream:
        write_html(analysis, stream)
    click.echo(f"Wrote {click.format_filename(path)}", err=True)
