"""`perfboard convert`."""

import dataclasses
import signal
import sys
from pathlib import Path

import click

from perfboard.commands import options, terminal
from perfboard.conversion import STDOUT, Conversion, analyze_run, write_report_page
from perfboard.folder_lock import locked_folder
from perfboard_converters.export import FORMATS, SUFFIXES, is_stream
from perfboard_converters.load import is_run
from perfboard_converters.options import ReadOptions
from perfboard_converters.select import Selection
from perfboard_converters.writers.job import DEFAULT_MAX_TRACE_BYTES
from perfboard_core.diagnostics import Origin
from perfboard_core.errors import InputError
from perfboard_core.run_files import REPORT_PAGE
from perfboard_core.text import printable

_MB = 10**6


@click.command("convert")
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True, type=options.INPUT)
@click.option(
    "-o",
    "--output",
    metavar="OUTPUT",
    type=click.Path(path_type=Path, allow_dash=True, readable=False),
    help="The file to write, - for standard output, or a folder for a run's Trace files.",
)
@click.option("--to", type=click.Choice(FORMATS), help="The format, whatever OUTPUT's suffix is.")
@click.option(
    "--max-trace-mb",
    metavar="MB",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_TRACE_BYTES // _MB,
    show_default=True,
    help="Fold a trace's shortest slices into their callers to keep it under this size.",
)
@options.source_map_options
@options.read_options
@options.selection_options
def command(
    sources: tuple[Path, ...],
    output: Path | None,
    to: str | None,
    max_trace_mb: int,
    source_maps: tuple[Path, ...],
    find_source_maps: bool,
    read_options: ReadOptions,
    selection: Selection,
) -> None:
    """Convert a recording or a profile for a viewer.

    INPUT is perf.data, `perf script` text, a .cpuprofile, a trace or a run's folder. It may be
    gzipped, or - for standard input. Several .cpuprofile files, or a folder of them, are read as
    the threads of one program. OUTPUT's suffix picks the format:

    \b
      .json        a trace, for DevTools, Perfetto and speedscope
      .cpuprofile  for VS Code, DevTools and speedscope
      .pb.gz       for pprof
      .folded      for flamegraph.pl

    For a run, without -o, all of its Trace files, its verdict and its report are written again
    in place. That is how a stripped program gets its names on the host:

    \b
      perfboard convert RUN --symfs SYSROOT
    """
    # Unwind, so that the unfinished file is removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with terminal.StatusLine() as line:
        read_options = dataclasses.replace(read_options, progress=line.progress)
        conversion = Conversion(
            read_options, selection, max_trace_mb * _MB, source_maps, find_source_maps
        )
        source = sources[0]
        is_one_run = len(sources) == 1 and is_run(source)
        if is_one_run and to is None and (output is None or _is_folder(output)):
            with locked_folder(output or source):
                paths, verdict = conversion.to_folder(source, output)
                if (source / REPORT_PAGE).is_file() and source.samefile(output or source):
                    write_report_page(source, analyze_run(source, read_options))
            terminal.report(each for each in verdict if each.origin is not Origin.RECORDING)
        else:
            output = _file_output(output, to)
            paths = [output]
            for warning in conversion.to_file(sources, output, to):
                terminal.warn(warning)
    for path in paths:
        if path != STDOUT and not is_stream(path):
            click.echo(printable(str(path)))


def _is_folder(output: Path) -> bool:
    return output.is_dir() or not (output.suffix or output == STDOUT or output.exists())


def _file_output(output: Path | None, to: str | None) -> Path:
    if output is None or output.is_dir():
        raise InputError(f"name the file to write with -o; it may end in {', '.join(SUFFIXES)}")
    if output == STDOUT and to == "pprof" and sys.stdout.isatty():
        raise InputError("pprof is not text: name a file with -o, or pipe it on")
    return output
