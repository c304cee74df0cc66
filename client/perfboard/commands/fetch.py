"""`perfboard fetch`."""

from pathlib import Path

import click

from perfboard.client import DEFAULT_PATIENCE_S
from perfboard.commands import board as boards
from perfboard.commands import results, terminal


@click.command("fetch")
@click.argument("run", default="latest")
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Where the files go. By default perfboard-runs/BOARD-RUN.",
)
@boards.board_option
@results.symfs_option
def command(run: str, output: Path | None, board: str | None, symfs: tuple[Path, ...]) -> None:
    """Bring a run's files from the board, checked by SHA-256.

    RUN is a run's id, `latest` (the default) or a path from a report. A fetch that was cut off
    resumes, and a run that the board did not convert is converted here.
    """
    with boards.connect(board, DEFAULT_PATIENCE_S) as client:
        with terminal.StatusLine() as line:
            report = client.report(
                run, lambda progress: line.show(f"waiting: the run is {progress.Phase}")
            )
        name = results.fetched_name(client.status().Hostname, report.RunId)
        folder = results.make_folder(output or results.DEFAULT_PARENT / name)
        results.bring_home(client, report.RunId, folder, symfs)
        if report.Error:
            terminal.warn(f"run {report.RunId} {report.Status}: {report.Error}")
