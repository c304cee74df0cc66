"""`perfboard compare`."""

import contextlib
import dataclasses
import sys
from pathlib import Path

import click

from perfboard.commands import options, terminal
from perfboard.commands.analyze import deadline_option, print_json, refuse_to_overwrite
from perfboard.inputs import all_with_source_maps
from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_analyzer.compare.comparison import DEFAULT_ROWS
from perfboard_analyzer.compare.options import Part
from perfboard_analyzer.report.text import write_text
from perfboard_converters.export import atomic_output
from perfboard_converters.load import load
from perfboard_converters.locations import without_locations
from perfboard_converters.options import ReadOptions
from perfboard_converters.select import Selection

EXIT_REGRESSION = 1
_SEPARATOR = "vs"


def _parse_part(text: str) -> Part:
    """`1s..2s`, `..2s` and `1s..` are times. Anything else names what happened."""
    start, dots, end = text.partition("..")
    if not dots:
        return text
    try:
        start_ns, end_ns = (options.parse_duration_ns(t) if t else None for t in (start, end))
    except ValueError:
        return text
    return start_ns, end_ns


def _split_sides(inputs: tuple[str, ...], has_parts: bool) -> tuple[list[Path], list[Path]]:
    paths = list(map(Path, inputs))
    if inputs.count(_SEPARATOR) == 1 and _SEPARATOR not in (inputs[0], inputs[-1]):
        middle = inputs.index(_SEPARATOR)
        return paths[:middle], paths[middle + 1 :]
    if _SEPARATOR not in inputs:
        if len(paths) == 2:
            return paths[:1], paths[1:]
        if len(paths) == 1 and has_parts:
            return paths, paths
    raise click.UsageError(
        "give BEFORE AFTER; or several runs a side, as in 'old/* vs new/*'; "
        "or one input with --before-part and --after-part"
    )


def _label(paths: list[Path], part: Part | None) -> str:
    label = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    if isinstance(part, tuple):
        part = "..".join("" if ns is None else f"{ns / 1e9:g}s" for ns in part)
    return f"{label} [{part}]" if part else label


def _check_paths(sides: tuple[list[Path], list[Path]], html: Path | None) -> None:
    for side in sides:
        resolved = {path.resolve() for path in side}
        if len(resolved) < len(side):
            raise click.UsageError("a run is given twice on one side, which would hide its spread")
        if html:
            refuse_to_overwrite(html, side)


@click.command()
@click.argument("inputs", nargs=-1, required=True, metavar="BEFORE... [vs] AFTER...")
@click.option(
    "--fail-over",
    type=click.FloatRange(min=0),
    metavar="PERCENT",
    help="Exit 1 if the total, a function or a span is slower by more than this, beyond noise.",
)
@click.option(
    "--fail-over-elapsed",
    type=click.FloatRange(min=0),
    metavar="PERCENT",
    help="Exit 1 if the launched command takes longer from start to exit by more than this, "
    "beyond noise.",
)
@click.option(
    "--min-share",
    type=click.FloatRange(0, 100),
    default=CompareOptions.material_percent,
    show_default=True,
    metavar="PERCENT",
    help="The share of the total that a function needs to be a finding, or to fail --fail-over.",
)
@deadline_option
@click.option(
    "--before-part",
    type=_parse_part,
    metavar="PART",
    help="Use only this part of the before side: a time range such as 1s..2.5s; the regions of a "
    "function, span or mark, as NAME or NAME#2; or X..Y, between two milestones.",
)
@click.option("--after-part", type=_parse_part, metavar="PART", help="Likewise for the after side.")
@click.option(
    "--bucket",
    "bucket_ns",
    type=options.DURATION,
    default="500ms",
    show_default=True,
    help="The steps in which a function's regions are found.",
)
@click.option("--json", "as_json", is_flag=True, help="Print every figure as one JSON object.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page with a differential flame graph, as one file that works offline.",
)
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=DEFAULT_ROWS,
    show_default=True,
    metavar="N",
    help="Rows in each table on the terminal.",
)
@options.source_map_options
@options.source_map_option(
    "--before-source-map", "before_maps", "As --source-map, for the before side's build only."
)
@options.source_map_option("--after-source-map", "after_maps", "Likewise for the after side.")
@options.selection_options
@options.read_options
@click.pass_context
def command(
    ctx: click.Context,
    inputs: tuple[str, ...],
    fail_over: float | None,
    fail_over_elapsed: float | None,
    min_share: float,
    deadlines_ns: dict[str, int],
    before_part: Part | None,
    after_part: Part | None,
    bucket_ns: int,
    as_json: bool,
    html: Path | None,
    top: int,
    source_maps: tuple[Path, ...],
    find_source_maps: bool,
    before_maps: tuple[Path, ...],
    after_maps: tuple[Path, ...],
    selection: Selection,
    read_options: ReadOptions,
) -> None:
    """Show what became slower or faster, and what is only noise.

    An input is a run's folder, or any file or folder that `analyze` reads. Both sides should do the
    same work. With several runs a side, the spread between runs counts too.

    \b
      perfboard compare old new
      perfboard compare old/* vs new/* --fail-over 10 --deadline frame=33ms
      perfboard compare run --before-part 0s..2s --after-part 8s..10s
    """
    before, after = _split_sides(inputs, has_parts=bool(before_part and after_part))
    _check_paths((before, after), html)
    with terminal.StatusLine() as line:
        read_options = dataclasses.replace(read_options, progress=line.progress)
        paths = dict.fromkeys(before + after)
        profiles = {path: without_locations(load(path, read_options)) for path in paths}
    if html:
        refuse_to_overwrite(html, (p for each in profiles.values() for p in each.member_paths))
    sides = (before, before_maps), (after, after_maps)
    runs = all_with_source_maps(
        [(profiles[path], (*own, *source_maps)) for side, own in sides for path in side],
        find_source_maps,
    )
    comparison = compare(
        runs[: len(before)],
        runs[len(before) :],
        CompareOptions(
            labels=(_label(before, before_part), _label(after, after_part)),
            selection=selection,
            parts=(before_part, after_part),
            bucket_ns=bucket_ns,
            deadlines_ns=deadlines_ns,
            fail_over_percent=fail_over,
            fail_over_elapsed_percent=fail_over_elapsed,
            material_percent=min_share,
        ),
    )
    for warning in comparison.result.warnings:
        terminal.warn(warning)
    if html:
        from perfboard_analyzer.report.html import write_comparison_html

        with atomic_output(html) as stream:
            write_comparison_html(comparison, stream)
        click.echo(f"Wrote {click.format_filename(html)}", err=True)
    # A reader that leaves early, as `| head` does, must not turn a failed gate into a pass.
    with contextlib.suppress(BrokenPipeError):
        if as_json:
            print_json(comparison.result)
        else:
            write_text(comparison.document(top), sys.stdout)
    if comparison.regressions:
        ctx.exit(EXIT_REGRESSION)
