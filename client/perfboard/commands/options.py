"""Options that several commands share, and their progress display."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from perfboard_converters.options import ReadOptions, host_debuginfod
from perfboard_converters.select import Selection
from perfboard_core.durations import parse_duration_ns as parse_duration_ns

Command = Callable[..., Any]

DURATION = click.types.FuncParamType(parse_duration_ns)
"""An option's type, whose value is nanoseconds. Give a default as text."""
DURATION.name = "duration"

INPUT = click.Path(path_type=Path, allow_dash=True, readable=False)
"""The type of an input argument. `load` says what is wrong with a path."""

source_dir_option: Callable[[Command], Command] = click.option(
    "--source-dir",
    "source_folders",
    multiple=True,
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with the sources, if they are not where they were compiled. May be repeated.",
)


def _option_if(is_wanted: bool, *names: str, **settings: Any) -> Callable[[Command], Command]:
    return click.option(*names, **settings) if is_wanted else lambda command: command


def read_options(command: Command, *, with_lines: bool = True) -> Command:
    """Add `--symfs`, `--lines` and `--pass`, which reach the command as `read_options`."""

    @click.option(
        "--symfs",
        multiple=True,
        metavar="DIR",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="A sysroot or folder with the board's binaries or debug files. May be repeated.",
    )
    @_option_if(
        with_lines,
        "--lines",
        is_flag=True,
        help="Add source files, lines and inlined functions, from debug information.",
    )
    @click.option(
        "--pass",
        "run_pass",
        metavar="NAME",
        help="The pass of a run's folder to read, instead of its main one.",
    )
    @functools.wraps(command)
    def gather(
        symfs: tuple[Path, ...], run_pass: str | None, lines: bool = False, **rest: Any
    ) -> Any:
        options = ReadOptions(
            symfs=symfs, lines=lines, run_pass=run_pass, debuginfod=host_debuginfod()
        )
        return command(read_options=options, **rest)

    return gather


def source_map_option(flag: str, name: str, purpose: str) -> Command:
    paths = click.Path(exists=True, path_type=Path)
    return click.option(flag, name, multiple=True, metavar="PATH", type=paths, help=purpose)


def source_map_options(command: Command) -> Command:
    """Add the options that reach the command as `source_maps` and `find_source_maps`."""
    given = source_map_option(
        "--source-map",
        "source_maps",
        "Map a minified script's names and lines back, with this map, the one that this script "
        "names, or those in this folder. May be repeated.",
    )
    find = click.option(
        "--no-source-maps",
        "find_source_maps",
        is_flag=True,
        callback=lambda context, parameter, is_set: not is_set,
        help="Do not use the maps that a trace holds, or that scripts on this disk name.",
    )
    with_both: Command = given(find(command))
    return with_both


def selection_options(command: Command, *, with_categories: bool = True) -> Command:
    """Add the filters, which reach the command as `selection`."""

    @click.option(
        "--process",
        "processes",
        multiple=True,
        metavar="PID|NAME",
        help="Keep only this process. A name may hold * and ?. May be repeated.",
    )
    @click.option(
        "--thread",
        "threads",
        multiple=True,
        metavar="TID|NAME",
        help="Keep only this thread. A name may hold * and ?. May be repeated.",
    )
    @click.option(
        "--event",
        metavar="NAME",
        help="The sampled event to use. By default CPU time, or else the first event.",
    )
    @_option_if(
        with_categories,
        "--category",
        "categories",
        multiple=True,
        metavar="NAME",
        help="Keep only a trace's slices of this category. May be repeated.",
    )
    @click.option(
        "--start",
        "start_ns",
        type=DURATION,
        help="Drop what came before this time from the input's start, such as 1.5s or 200ms.",
    )
    @click.option(
        "--end",
        "end_ns",
        type=DURATION,
        help="Drop what came after this time from the input's start.",
    )
    @functools.wraps(command)
    def gather(**values: Any) -> Any:
        names = ("processes", "threads", "event", "categories", "start_ns", "end_ns")
        selection = Selection(**{name: values.pop(name) for name in names if name in values})
        return command(selection=selection, **values)

    return gather
