"""`perfboard annotate`."""

import dataclasses
import sys
from functools import partial
from pathlib import Path

import click

from perfboard.commands import options, terminal
from perfboard.commands.analyze import print_json
from perfboard_analyzer.annotate import annotate
from perfboard_analyzer.report.annotation import annotation_document
from perfboard_analyzer.report.text import write_text
from perfboard_converters.options import ReadOptions
from perfboard_converters.select import Selection
from perfboard_core.diagnostics import WARNING

_PIPE_WIDTH = 200  # room for a long line of source beside its figures


@click.command("annotate")
@click.argument("source", metavar="INPUT", type=options.INPUT)
@click.argument("function")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, not the report.")
@options.source_dir_option
@click.option("--full", is_flag=True, help="Show all of a long function, not only its hot parts.")
@partial(options.selection_options, with_categories=False)
@partial(options.read_options, with_lines=False)
def command(
    source: Path,
    function: str,
    as_json: bool,
    source_folders: tuple[Path, ...],
    full: bool,
    selection: Selection,
    read_options: ReadOptions,
) -> None:
    """Show the cost of each line and instruction of a function.

    INPUT is a run's folder or perf.data. FUNCTION is a name as `analyze` shows it, or a part that
    only one function has. It may be one that was inlined. NAME@FILE:LINE or NAME@LIBRARY chooses
    among functions of one name.

    \b
    perfboard annotate run/ decode_frame
    perfboard annotate perf.data Filter::apply --symfs ~/sysroot --source-dir ~/camera
    """
    with terminal.StatusLine() as line:
        read_options = dataclasses.replace(read_options, progress=line.progress)
        result = annotate(source, function, read_options, selection, source_folders)
    terminal.report(each for each in result.diagnostics if each.level == WARNING)
    if as_json:
        print_json(result)
    else:
        width = None if sys.stdout.isatty() else _PIPE_WIDTH
        write_text(annotation_document(result, full=full), sys.stdout, width=width)
