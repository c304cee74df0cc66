"""`perfboard ui`."""

import importlib.util
import logging
from pathlib import Path

import click

from perfboard.commands import board as boards
from perfboard.commands import options, results
from perfboard_core.errors import PerfboardError


@click.command("ui")
@click.argument("inputs", metavar="[RUN]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--board",
    "board_names",
    multiple=True,
    envvar="PERFBOARD_BOARD",
    metavar="HOST[:PORT]",
    help="A board, as for `record`. May be repeated. Also PERFBOARD_BOARD.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. By default any that is free.",
)
@click.option("--no-open", is_flag=True, help="Only print the address, and start no browser.")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=results.DEFAULT_PARENT,
    show_default=True,
    help="The folder whose runs are listed, and into which new ones go.",
)
@results.symfs_option
@options.source_dir_option
@boards.perf_option
def command(
    inputs: tuple[Path, ...],
    board_names: tuple[str, ...],
    port: int,
    no_open: bool,
    output: Path,
    symfs: tuple[Path, ...],
    source_folders: tuple[Path, ...],
    perf: str | None,
) -> None:
    """Watch, record and explore in a browser.

    It serves a page on this machine, and prints its address as the first line. RUN is a run's
    folder, or any file that `analyze` reads. Without --board, it records this machine.

    \b
    perfboard ui
    perfboard ui --board cam1 --board cam2 --symfs ~/sysroot
    perfboard ui before after perf.data
    """
    if board_names and perf:
        raise click.UsageError("--perf is for the private daemon: a board's is set in its `serve`")
    if not importlib.util.find_spec("perfboard.ui"):
        raise PerfboardError(
            "a board's bundle has no page: run `perfboard ui --board HOST` on your own machine"
        )
    from perfboard.ui.server import ServerOptions, serve

    handler = boards.WarningHandler()
    handler.addFilter(boards.EachOnce())
    logging.getLogger("perfboard").handlers = [handler]
    boards.treat_endings_as_ctrl_c()
    serve(
        ServerOptions(inputs, board_names, port, not no_open, output, perf, symfs, source_folders)
    )
