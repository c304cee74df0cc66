"""`perfboard record`."""

import contextlib
import json
from collections.abc import Container
from pathlib import Path
from typing import Any

import click

from perfboard.client import Client
from perfboard.commands import board as boards
from perfboard.commands import results, terminal
from perfboard.commands.target import SECONDS, TargetCommand, target_options
from perfboard.findings import diagnostics_of
from perfboard.request import (
    RecordingOptions,
    RunRequest,
    Timing,
    read_mode,
    run_mode,
    run_settings,
)
from perfboard_core.spec import DEFAULT_DURATION_S, Scope
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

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
@click.option(
    "-F",
    "--frequency",
    metavar="HZ",
    help="Samples a second, or max.  [default: 1000; less if unwinding needs it]",
)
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
    "--second-duration", type=SECONDS, help="Add a second pass of this length, as --mode 1 does."
)
@click.option("--second-frequency", metavar="HZ", help="Add a second pass at this frequency.")
@click.option(
    "--relaunch/--no-relaunch",
    default=True,
    help="If the command has exited, launch it again for the second pass (the default), or skip "
    "that pass.",
)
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
    options: RecordingOptions,
    board: str | None,
    symfs: tuple[Path, ...],
    no_fetch: bool,
    perf: str | None,
    **flags: Any,
) -> None:
    """Profile a command, a process, a service or the whole system, and show where the time went.

    Ctrl-C stops recording and keeps what there is. Without --board, it runs on this machine.

    \b
    perfboard record -- ./my-program --its-flag
    perfboard record --board cam1 --name camerad -d 5 -e cycles
    perfboard record --board cam1 --unit camerad
    perfboard record --system --off-cpu -o busy-board
    """
    request = run_request(options, flags)
    if no_fetch and not board:
        raise click.UsageError("--no-fetch needs --board: a private daemon keeps no runs")
    parent = None if no_fetch else results.make_folder(output or results.DEFAULT_PARENT)
    boards.treat_endings_as_ctrl_c()
    with (
        results.removed_if_empty(parent),
        boards.connect_or_start(
            board, perf, parent, max_recording_mib=request.max_size_mib
        ) as client,
    ):
        known_settings = client.status().Settings
        with boards.interrupts_held() as interrupts:
            run_id = start_run(client, request, known_settings)
        said: set[str] = set()
        report = _follow(client, run_id, said, should_cancel=bool(interrupts))
        if parent is None:
            results.print_findings(report, said)
            click.echo(printable(f"Run {run_id} is on the board, in {report.Folder}"))
        else:
            results.bring_home(client, run_id, output or results.next_folder(parent), symfs, said)
        results.raise_if_failed(report)


def start_run(client: Client, request: RunRequest, known_settings: Container[str]) -> str:
    settings = run_settings(request, known_settings)
    return client.start(
        run_mode(request), command=request.options.target.command, settings=settings
    )


def run_request(options: RecordingOptions, flags: dict[str, Any]) -> RunRequest:
    second = Timing(flags["second_duration"], flags["second_frequency"])
    has_second = second != Timing()
    scope = Scope.SYSTEM if flags["system"] else Scope.PROCESS
    scope, two_passes = read_mode(flags["mode"]) if flags["mode"] else (scope, has_second)
    if scope is Scope.PROCESS and options.target.is_empty:
        raise click.UsageError(
            "say what to record: -- COMMAND, --pid PID, --name NAME, --unit NAME, --cgroup PATH "
            "or --system"
        )
    if scope is not options.target.scope or (
        has_second and (scope is Scope.SYSTEM or not two_passes)
    ):
        flag = f"--mode {flags['mode']}" if flags["mode"] else "--system"
        raise click.UsageError(f"{flag} does not go with the other flags: drop one of them")
    if options.off_cpu and options.call_graph is None:
        raise click.UsageError("--off-cpu needs call stacks: leave out --call-graph none")
    duration_s = flags["duration"]
    if duration_s is None:
        duration_s = 0 if options.target.command and not two_passes else DEFAULT_DURATION_S
    return RunRequest(
        options,
        Timing(duration_s, flags["frequency"]),
        second_pass=second if two_passes else None,
        events=flags["events"],
        system_events=flags["system_events"],
        relaunch=flags["relaunch"],
        max_size_mib=flags["max_size"],
        overrides=_parse_object(flags["extra"] or "{}"),
    )


def _parse_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint="--settings") from None
    if not isinstance(value, dict):
        raise click.BadParameter("give a JSON object", param_hint="--settings")
    return value


def _follow(
    client: Client, run_id: str, said: set[str], *, should_cancel: bool
) -> wire.ReportToFrontR:
    """The first Ctrl-C ends the recording, a second the conversion, and a third the waiting.

    What the board warns of as it starts is printed at once, and added to `said`.
    """
    line = terminal.StatusLine()

    def show(progress: wire.ProgressR) -> None:
        news = [each for each in diagnostics_of(progress) if each.text not in said]
        said.update(each.text for each in news)
        terminal.report(news)
        stage = _STAGES.get(progress.Phase, progress.Phase)
        detail = f"{progress.ElapsedSeconds:.1f} s"
        if progress.DurationSeconds:
            elapsed_s = min(progress.ElapsedSeconds, progress.DurationSeconds)
            detail = f"{elapsed_s:.1f} of {progress.DurationSeconds:g} s"
        hint = "(Ctrl-C stops, and keeps it)" if stage.startswith("recording") else progress.Detail
        line.show(stage, f"{detail}  {hint}", repeats=stage == "converting")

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
