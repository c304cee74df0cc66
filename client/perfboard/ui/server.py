"""The life of `perfboard ui`: its socket, its boards, and bringing the runs home at its end."""

import contextlib
import os
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import uvicorn

from perfboard.commands import results, terminal
from perfboard.private import PrivateDaemon
from perfboard.ui.board import AFTER_RECORDING, Board
from perfboard.ui.forms import Setting
from perfboard.ui.guard import ADDRESS, Access, guarded
from perfboard.ui.library import Library, run_key
from perfboard.ui.pages import Pages
from perfboard.ui.routes import make_app
from perfboard.ui.runs import Runs
from perfboard.ui.tasks import Workers
from perfboard.ui.transfer import Uploads
from perfboard_core.errors import InputError, PerfboardError
from perfboard_core.text import printable

_SCREEN_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


@dataclass(frozen=True)
class ServerOptions:
    inputs: Sequence[Path]
    boards: Sequence[str]  # with none, it starts a private daemon
    port: int
    opens_browser: bool
    output: Path
    perf: str | None
    symfs: Sequence[Path]
    source_folders: Sequence[Path]


def serve(options: ServerOptions) -> None:
    """Until Ctrl-C."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(options.port))
        access = Access(listener.getsockname()[1])
        library = Library(options.output)
        keys = [library.add(path, "given") for path in options.inputs]
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="perfboard-ui-")))
        stack.enter_context(results.removed_if_empty(options.output))
        runs = Runs(
            library,
            stack.enter_context(contextlib.closing(Workers())),
            {
                "symfs": list(map(str, options.symfs)),
                "source_folders": list(map(str, options.source_folders)),
            },
        )
        runs.boards = _boards(options, runs, stack)
        for board in runs.boards:
            board.monitor.start()
            stack.callback(board.close)
            stack.callback(_bring_home if board.is_private else _say_what_goes_on, board, runs)
        pages = Pages(runs, scratch, access.token)
        app = make_app(runs, pages, Uploads(scratch), access.token)
        # There is no access log, as each address holds the token.
        config = uvicorn.Config(
            guarded(app, access),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            server_header=False,
        )
        server = uvicorn.Server(config)
        # In a thread, it leaves the signals to this one.
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        with contextlib.suppress(KeyboardInterrupt):
            thread.start()
            _announce(access, keys, options.opens_browser)
            while thread.is_alive():
                thread.join(1)
        server.should_exit = server.force_exit = True
        thread.join(1)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another, or "
            "leave out --port"
        ) from None


def _boards(options: ServerOptions, runs: Runs, stack: contextlib.ExitStack) -> list[Board]:
    if options.boards:
        settings = [Setting(board, symfs=options.symfs) for board in options.boards]
        boards = (Board(setting, None, runs.collect) for setting in settings)
        return list({board.monitor.endpoint: board for board in boards}.values())
    try:
        beside = results.make_folder(options.output)
        daemon = PrivateDaemon(beside, {"perf": options.perf or "perf"}, takes_over=True)
    except PerfboardError as error:  # files can still be opened
        runs.why_no_board = printable(str(error))
        terminal.warn(f"this machine cannot be recorded: {error}")
        return []
    stack.enter_context(daemon)
    return [Board(Setting(None, options.perf, options.symfs), daemon, runs.collect)]


def _announce(access: Access, keys: Sequence[str], opens_browser: bool) -> None:
    place = "" if not keys else f"#open={keys[0]}" if len(keys) == 1 else "#runs"
    click.echo(access.url + place)
    click.echo("Whoever has this address can run commands as you. Ctrl-C ends it.", err=True)
    if opens_browser:
        url = access.single_use_url() + place
        threading.Thread(target=_open_browser, args=(url,), daemon=True).start()


def _open_browser(url: str) -> None:
    # With no display, Python would start a text browser in this terminal.
    has_screen = sys.platform != "linux" or any(map(os.environ.get, _SCREEN_VARIABLES))
    if not (has_screen and webbrowser.open(url)):
        terminal.warn("no browser could be started: open the address above in one", "note")


def _say_what_goes_on(board: Board, runs: Runs) -> None:
    ways = {"recording": "cancel", "watching": "watch --stop"}
    if way := ways.get(activity := board.view().activity):
        command = f"perfboard {way} --board {board.setting.board}"
        verb = "is still" if board.monitor.state.link == "connected" else "may still be"
        terminal.warn(f"{board.name} {verb} {activity}: `{command}` ends that", "note")


def _bring_home(board: Board, runs: Runs) -> None:
    """End what the private daemon is doing, and save every run that it has."""
    try:
        with board.connect() as client:
            status = client.status()
            if status.Watch.State not in ("", "ended"):
                client.stop_watch()
            if status.Run.RunId:
                click.echo("Saving the run. Another Ctrl-C leaves it unconverted.", err=True)
                if status.Run.Phase not in AFTER_RECORDING:
                    client.cancel(status.Run.RunId)
            listed = client.runs().Runs
    except PerfboardError as error:
        terminal.warn(str(error))
        return
    for run in listed:
        try:
            entry = runs.local(run_key(run.RunId, run.StartedAt), (board, run))
            if entry.view.origin == "fetched":  # perhaps by a server that was then killed
                with board.connect() as client:
                    client.remove(run.RunId)
            click.echo(printable(f"Saved {entry.view.path}: {entry.view.target}"), err=True)
        except (PerfboardError, OSError) as error:
            terminal.warn(str(error))
