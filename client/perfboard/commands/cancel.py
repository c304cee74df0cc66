"""`perfboard cancel`."""

import click

from perfboard.commands import board as boards
from perfboard_core.text import printable


@click.command("cancel")
@boards.board_option
def command(board: str | None) -> None:
    """Stop the board's run, and keep what it has recorded.

    During a conversion, this abandons the conversion and keeps the recording.
    """
    with boards.connect(board) as client:
        run_id = client.cancel()
        if run_id is None:
            click.echo("There is no run to cancel.")
            return
        report = client.report(run_id)
    click.echo(
        printable(f"Run {run_id} {report.Status}; `perfboard fetch {run_id}` gets its files.")
    )
