"""`perfboard watch`."""

import contextlib
import re
from pathlib import Path
from typing import Any

import click

from perfboard.client import Client
from perfboard.commands import board as boards
from perfboard.commands import results, terminal
from perfboard.commands.target import SECONDS, TargetCommand, target_options
from perfboard.errors import BoardError
from perfboard.findings import diagnostics_of
from perfboard.request import RecordingOptions, WatchRequest, shared_settings
from perfboard_core.diagnostics import NOTE, Diagnostic
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

_NEWS_S = 2  # the board reports changes at once; asking covers a link that has dropped
_WINDOW = ("before_s", "after_s", "count", "cooldown_s", "frequency_hz", "buffer_mib")
_COUNT = click.IntRange(0, 2**31)


@click.command("watch", cls=TargetCommand)
@click.option(
    "--when",
    "rules",
    multiple=True,
    metavar="RULE",
    help="Take a snapshot on 'cpu>90', 'memory>80', 'temp>85' "
    "(each with an optional 'for 2s'), 'span:NAME>40ms' or 'wakeup:THREAD>1ms', which implies "
    "--latency. May be repeated.",
)
@click.option(
    "--before", "before_s", type=SECONDS, help="Time to keep from before the trigger.  [default: 5]"
)
@click.option("--after", "after_s", type=SECONDS, help="Time to record after it.  [default: 1]")
@click.option(
    "--count", type=_COUNT, help="End after this many snapshots; 0 is never.  [default: 1]"
)
@click.option(
    "--cooldown",
    "cooldown_s",
    type=SECONDS,
    help="Time after a snapshot in which no rule fires.  [default: 10]",
)
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(path_type=Path),
    default=results.DEFAULT_PARENT,
    show_default=True,
    help="Each snapshot gets a numbered folder in it.",
)
@click.option(
    "-F",
    "--frequency",
    "frequency_hz",
    type=_COUNT,
    metavar="HZ",
    help="Samples a second.  [default: 99]",
)
@click.option(
    "--buffer",
    "buffer_mib",
    type=_COUNT,
    metavar="MIB",
    help="Memory for samples. By default it is sized for the window.",
)
@target_options
@boards.board_option
@results.symfs_option
@click.option(
    "--detach", is_flag=True, help="Arm a daemon's recorder and return. Snapshots stay there."
)
@click.option("--stop", is_flag=True, help="End a daemon's watch.")
@boards.perf_option
def command(
    rules: tuple[str, ...],
    output: Path,
    options: RecordingOptions,
    system: bool,  # which is also the default
    board: str | None,
    symfs: tuple[Path, ...],
    detach: bool,
    stop: bool,
    perf: str | None,
    **window: Any,
) -> None:
    """Keep the last seconds in memory, and save them when something goes wrong.

    It watches the whole system unless a target is given. Put each rule in quotes.

    \b
    perfboard watch --when 'span:frame>33ms' --off-cpu -- ./my-program
    perfboard watch --board cam1 --when 'cpu>90 for 2s' --count 3
    """

    request = watch_request(options, rules, window)

    def arm(client: Client) -> wire.WatchStateR:
        state = start_watch(client, request)
        diagnostics = list(diagnostics_of(state))
        terminal.report([each for each in diagnostics if each.level != NOTE])
        waiting_for = " or ".join(rules) or "`perfboard snapshot`"
        click.echo(printable(f"armed on {state.Target}, waiting for {waiting_for}"), err=True)
        terminal.report([each for each in diagnostics if each.level == NOTE])
        return state

    if stop or detach:
        with boards.connect(board) as client:
            if stop:
                _print_end(client.stop_watch())
            else:
                arm(client)
        return
    boards.treat_endings_as_ctrl_c()
    with (
        results.removed_if_empty(results.make_folder(output)),
        boards.connect_or_start(board, perf, output, is_reachable=True) as client,
    ):
        with boards.interrupts_held() as interrupts:
            follower = _Follower(client, arm(client), output, symfs)
        with contextlib.suppress(KeyboardInterrupt):
            if not interrupts:
                follower.follow()
        follower.finish()


def watch_request(
    options: RecordingOptions, rules: tuple[str, ...], flags: dict[str, Any]
) -> WatchRequest:
    if options.call_graph is None:
        raise click.UsageError("the flight recorder always records callers: use auto, fp or dwarf")
    return WatchRequest(options, rules, {name: flags[name] for name in _WINDOW})


def start_watch(client: Client, request: WatchRequest) -> wire.WatchStateR:
    command, settings = request.options.target.command, shared_settings(request.options)
    return client.watch(request.rules, command=command, settings=settings, **request.window)


class _Follower:
    def __init__(
        self, client: Client, armed: wire.WatchStateR, output: Path, symfs: tuple[Path, ...]
    ) -> None:
        self._client = client
        self._watch_id = armed.WatchId
        self._said = set(map(_without_figures, diagnostics_of(armed)))
        self._output = output
        self._symfs = symfs
        self._folders: dict[str, Path] = {}
        self._fetched: set[str] = set()
        self._failure: BoardError | None = None

    def follow(self) -> None:
        state = self._state()
        while state.State != "ended":
            has_news = self._fetch_new(state)
            state = self._state(0 if has_news else _NEWS_S)

    def finish(self) -> None:
        state = self._state()
        if state.State != "ended":
            state = self._client.stop_watch()
            self._show_new(state)
        self._fetch_new(state)
        if state.Failed:
            raise BoardError(f"the watch failed: {state.Reason}")
        _print_end(state)
        if self._failure:
            raise self._failure

    def _state(self, wait_s: float = 0) -> wire.WatchStateR:
        state = self._client.watch_state(wait_s)
        if state.WatchId != self._watch_id:
            raise BoardError(
                "the daemon no longer has this watch: `perfboard runs` lists its snapshots"
            )
        self._show_new(state)
        return state

    def _show_new(self, state: wire.WatchStateR) -> None:
        """Such as that a probe was dropped, after which its rule can never fire."""
        new = [each for each in diagnostics_of(state) if _without_figures(each) not in self._said]
        self._said.update(map(_without_figures, new))
        terminal.report(new)

    def _fetch_new(self, state: wire.WatchStateR) -> bool:
        new = [run_id for run_id in state.RunIds if run_id not in self._fetched]
        for run_id in new:
            folder = self._folders.get(run_id) or results.next_folder(self._output)
            self._folders[run_id] = folder
            report = results.bring_home(self._client, run_id, folder, self._symfs)
            self._fetched.add(run_id)
            try:
                results.raise_if_failed(report)
            except BoardError as error:
                self._failure = error
        return bool(new)


def _without_figures(diagnostic: Diagnostic) -> str:
    return re.sub(r"\b\d[\d,.]*", "", diagnostic.message)


def _print_end(state: wire.WatchStateR) -> None:
    click.echo(printable(f"The watch has ended: {state.Reason}. Snapshots taken: {state.Taken}."))
