"""`perfboard snapshot`."""

from pathlib import Path

import click

from perfboard.client import DEFAULT_PATIENCE_S
from perfboard.commands import board as boards
from perfboard.commands import results
from perfboard.private import reachable_endpoint
from perfboard_core.text import printable


@click.command("snapshot")
@boards.board_option
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Also fetch the snapshot into this folder.",
)
@results.symfs_option
def command(board: str | None, output: Path | None, symfs: tuple[Path, ...]) -> None:
    """Have the armed flight recorder save its last seconds now.

    Without --board, that is this machine's daemon or your own `perfboard watch`.
    """
    if not board and (endpoint := reachable_endpoint()):
        if output:
            raise click.UsageError("your `perfboard watch` saves the snapshot itself: drop -o")
        with boards.connect(endpoint) as client:
            client.snapshot()
        click.echo("The snapshot is taken, and `perfboard watch` is saving it.")
        return
    with boards.connect(board, DEFAULT_PATIENCE_S) as client:
        run_id = client.snapshot()
        if output:
            report = results.bring_home(client, run_id, results.make_folder(output), symfs)
        else:
            report = client.report(run_id)
            results.print_findings(report)
            click.echo(printable(f"The snapshot is run {run_id}, in {report.Folder}"))
        results.raise_if_failed(report)
