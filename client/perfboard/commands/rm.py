"""`perfboard rm`."""

import click

from perfboard.commands import board as boards
from perfboard_core.text import printable


@click.command("rm")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...")
@boards.board_option
def command(runs: tuple[str, ...], board: str | None) -> None:
    """Remove runs from the board. RUN is a run's id, or `latest`."""
    with boards.connect(board) as client:
        for run in runs:
            click.echo(printable(f"Removed run {client.remove(run)}."))
