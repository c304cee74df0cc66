"""`perfboard status`."""

import click

from perfboard.commands import board as boards
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire


@click.command("status")
@boards.board_option
@boards.json_option
def command(board: str | None, as_json: bool) -> None:
    """Say what the daemon is doing."""
    with boards.connect(board) as client:
        status = client.status()
    if as_json:
        boards.print_json(status)
        return
    for line in (
        f"perfboard {status.Version} on {status.Hostname}, with runs in {status.DataDir}",
        f"Run: {_describe_run(status.Run) if status.HasField('Run') else 'none (idle)'}",
        f"Flight recorder: {_describe_watch(status.Watch) if status.HasField('Watch') else 'off'}",
        f"Usage subscribers: {status.Subscribers}",
    ):
        click.echo(printable(line))
    if status.HasField("Background"):
        click.echo(printable(f"Background run: {_describe_run(status.Background)}"))


def _describe_run(run: wire.ProgressR) -> str:
    length = f" of {run.DurationSeconds:g}" if run.DurationSeconds else ""
    return (
        f"{run.RunId} on {run.Target}, asked by {run.AskedBy}; "
        f"phase {run.Phase}, {run.ElapsedSeconds:.1f}{length} s"
    )


def _describe_watch(watch: wire.WatchStateR) -> str:
    taken = f"snapshots taken: {watch.Taken}" + (f" of {watch.Count}" if watch.Count else "")
    if watch.State == "ended":
        return f"ended ({watch.Reason}); {taken}"
    return (
        f"{watch.State} on {watch.Target}, for {' or '.join(watch.Rules) or 'a snapshot'}; {taken}"
    )
