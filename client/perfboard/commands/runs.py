"""`perfboard runs`."""

import sys
import time

import click

from perfboard.commands import board as boards
from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.document import Cell, Document, Section, Table
from perfboard_analyzer.report.text import write_text
from perfboard_proto import perfboard_pb2 as wire


@click.command("runs")
@boards.board_option
@boards.json_option
@click.option(
    "--keep", metavar="RUN", help="Mark this run, so that it is never removed to make room."
)
@click.option("--unkeep", metavar="RUN", help="Take that mark away.")
def command(board: str | None, as_json: bool, keep: str | None, unkeep: str | None) -> None:
    """List the runs that the board holds."""
    with boards.connect(board) as client:
        if keep:
            client.keep(keep)
        if unkeep:
            client.keep(unkeep, False)
        listing = client.runs()
    if as_json:
        boards.print_json(listing)
    elif listing.Runs:
        columns = ["Run", "Status", "Started", "Size", "Asked by", "Target"]
        table = Table(columns, list(map(_row, listing.Runs)), listing.Omitted)
        size = numbers.size(sum(run.Size for run in listing.Runs)).text
        summary = f"{numbers.plural(len(listing.Runs), 'run')}, {size}"
        write_text(
            Document("Runs", summary, [], [], [Section("Oldest first", [table])]), sys.stdout
        )
    else:
        click.echo("The board holds no runs: `perfboard record --board` makes one.")


def _row(run: wire.RunSummary) -> list[Cell]:
    is_dated = 0 < run.StartedAt < 2**33
    return [
        run.RunId,
        f"{run.Status}, kept" if run.Keep else run.Status,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(run.StartedAt)) if is_dated else "",
        numbers.size(run.Size),
        run.AskedBy,
        run.Target,
    ]
