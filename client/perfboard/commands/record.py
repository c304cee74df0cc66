"""`perfboard record`."""

import contextlib
import json
from pathlib import Path
from typing import Any

import click

from perfboard.client import Client
from perfboard.commands import board as boards
from perfboard.commands import results, terminal
from perfboard.commands.target import SECONDS, Target, TargetCommand, target_options
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

_DEFAULT_DURATION_S = 10
_DEFAULT_FREQUENCY = "1000"
_STAGES = {"first": "recording the first pass", "second": "recording the second pass"}


@click.command("record", cls=TargetCommand)
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Where the run's files go. By default a new folder in perfboard-runs.",
)
@click.option(
    "-d",
    "--duration",
    type=SECONDS,
    help="How long to record, such as 5 or 500ms; 0 is until the target exits or Ctrl-C. "
    "By default a command is recorded to its exit, and anything else for 10 s.",
)
@click.option("-F", "--frequency", metavar="HZ", help="Samples a second, or max.  [default: 1000]")
@click.option(
    "-e",
    "--event",
    "events",
    multiple=True,
    metavar="EVENT",
    help="Also count and sample this event on the target. May be repeated.",
)
@click.option(
    "--system-event",
    "system_events",
    multiple=True,
    metavar="EVENT",
    help="The same, on the whole board.",
)
@target_options
@boards.board_option
@results.symfs_option
@click.option(
    "--mode",
    type=click.IntRange(1, 3),
    help="The protocol's run mode: 1 makes two passes, 2 one pass on a target, 3 is --system.",
)
@click.option(
    "--second-duration", type=SECONDS, help="The length of mode 1's second pass. Implies --mode 1."
)
@click.option("--second-frequency", metavar="HZ", help="Its frequency. Implies --mode 1.")
@click.option("--no-relaunch", is_flag=True, help="Skip the second pass if the command has exited.")
@click.option(
    "--max-size",
    type=click.FloatRange(0, min_open=True),
    metavar="MIB",
    help="Stop when the recording reaches this size.  [default: 512]",
)
@click.option(
    "--settings",
    "extra",
    metavar="JSON",
    help="Any of the protocol's advanced settings, over those that the flags give.",
)
@click.option("--no-fetch", is_flag=True, help="Leave the files on the --board.")
@boards.perf_option
def command(
    output: Path | None,
    target: Target,
    board: str | None,
    symfs: tuple[Path, ...],
    no_fetch: bool,
    perf: str | None,
    **flags: Any,
) -> None:
    """Profile a command, a process or the whole system, and show where the time went.

    Ctrl-C stops recording and keeps what there is. Without --board, it runs on this machine.

    \b
    perfboard record -- ./my-program --its-flag
    perfboard record --board cam1 --name camerad -d 5 -e cycles
    perfboard record --system --off-cpu -o busy-board
    """
    mode, settings = _request(target, flags)
    if no_fetch and not board:
        raise click.UsageError("--no-fetch needs --board: a private daemon keeps no runs")
    parent = None if no_fetch else results.make_folder(output or results.DEFAULT_PARENT)
    boards.treat_endings_as_ctrl_c()
    with (
        results.removed_if_empty(parent),
        boards.connect_or_start(board, perf, parent, max_recording_mib=flags["max_size"]) as client,
    ):
        with boards.interrupts_held() as interrupts:
            run_id = client.start(mode, command=target.command, settings=settings)
        report = _follow(client, run_id, should_cancel=bool(interrupts))
        if parent is None:
            results.print_findings(report)
            click.echo(printable(f"Run {run_id} is on the board, in {report.Folder}"))
        else:
            results.bring_home(client, run_id, output or results.next_folder(parent), symfs)
        results.raise_if_failed(report)


def _request(target: Target, flags: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    second = {"duration": flags["second_duration"], "frequency": flags["second_frequency"]}
    has_second = any(value is not None for value in second.values())
    mode = flags["mode"] or (3 if target.is_system else 1 if has_second else 2)
    if mode != 3 and not (target.command or target.is_attached):
        raise click.UsageError("say what to record: -- COMMAND, --pid PID, --name NAME or --system")
    if (mode == 3 and (target.command or target.is_attached)) or (has_second and mode != 1):
        raise click.UsageError(f"--mode {mode} does not go with the other flags: drop one of them")
    duration_s = flags["duration"]
    if duration_s is None:
        duration_s = 0 if target.command and mode == 2 else _DEFAULT_DURATION_S
    main = {"duration": duration_s, "frequency": flags["frequency"] or _DEFAULT_FREQUENCY}
    events = {"process": flags["events"], "system": flags["system_events"]}
    if mode == 3:
        events = {"system": flags["events"] + flags["system_events"]}
    return mode, {
        **target.settings,
        **(
            {"firstAnalysis": main, "secondAnalysis": second}
            if mode == 1
            else {"eventAnalysis": main}
        ),
        "checkedEvents": events,
        "relaunch": not flags["no_relaunch"],
        "maxSizeMiB": flags["max_size"],
        **_parse_object(flags["extra"] or "{}"),
    }


def _parse_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint="--settings") from None
    if not isinstance(value, dict):
        raise click.BadParameter("give a JSON object", param_hint="--settings")
    return value


def _follow(client: Client, run_id: str, *, should_cancel: bool) -> wire.ReportToFrontR:
    """The first Ctrl-C ends the recording, a second the conversion, and a third the waiting."""
    line = terminal.StatusLine()

    def show(progress: wire.ProgressR) -> None:
        stage = _STAGES.get(progress.Phase, progress.Phase)
        detail = f"{progress.ElapsedSeconds:.1f} s"
        if progress.DurationSeconds:
            elapsed_s = min(progress.ElapsedSeconds, progress.DurationSeconds)
            detail = f"{elapsed_s:.1f} of {progress.DurationSeconds:g} s"
        hint = "(Ctrl-C stops, and keeps it)" if stage.startswith("recording") else progress.Detail
        line.show(stage, f"{detail}  {hint}")

    def wait() -> wire.ReportToFrontR:
        if should_cancel:
            client.cancel(run_id)
        return client.report(run_id, show)

    with line:
        for _ in range(2):
            with contextlib.suppress(KeyboardInterrupt):
                return wait()
            should_cancel = True
        return wait()
