"""What the commands that talk to a daemon share."""

import contextlib
import logging
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message

from perfboard.client import DEFAULT_PATIENCE_S, Client
from perfboard.commands.terminal import warn
from perfboard.private import private_daemon

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class WarningHandler(logging.Handler):
    """Shows what the Python client logs."""

    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


class EachOnce(logging.Filter):
    """Every new connection to a board would repeat its warning."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return is_new


board_option: Decorator = click.option(
    "--board",
    envvar="PERFBOARD_BOARD",
    metavar="HOST[:PORT]",
    help="The board, ssh://[USER@]HOST for a tunnel to it, or a daemon's endpoint. "
    "Also PERFBOARD_BOARD.",
)
perf_option: Decorator = click.option(
    "--perf",
    metavar="PATH",
    help="The perf that the private daemon uses, where there is no --board.",
)
json_option: Decorator = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def connect(board: str | None, patience_s: float = 0) -> Client:
    logging.getLogger("perfboard").handlers = [WarningHandler()]
    return Client(board, patience_s=patience_s)


def connect_or_start(
    board: str | None,
    perf: str | None,
    beside: Path | None = None,
    *,
    max_recording_mib: float | None = None,
    is_reachable: bool = False,
) -> contextlib.AbstractContextManager[Client]:
    """The named board, for as long as a command lasts, or else a private daemon."""
    if board and perf:
        raise click.UsageError("--perf is for the private daemon: a board's is set in its `serve`")
    if board:
        return connect(board, DEFAULT_PATIENCE_S)
    logging.getLogger("perfboard").handlers = [WarningHandler()]
    limit = {"storage.max_recording_mib": str(max_recording_mib)} if max_recording_mib else {}
    return private_daemon(beside, {**limit, "perf": perf or "perf"}, is_reachable=is_reachable)


def writable_folder() -> Path | None:
    """Where a private daemon's runs would go by default."""
    return Path() if os.access(".", os.W_OK) else None


@contextlib.contextmanager
def interrupts_held() -> Iterator[list[int]]:
    """Collect Ctrl-C and its kin, for a step that must not be cut in half."""
    received: list[int] = []
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM") if hasattr(signal, name)]
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def treat_endings_as_ctrl_c() -> None:
    """So that SIGTERM, or an ssh session that drops, also keeps what was recorded."""
    terminals = list(filter(os.isatty, (1, 2)))  # a dead one no longer says that it is one

    def hang_up(*_: object) -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        for terminal in terminals:
            os.dup2(os.open(os.devnull, os.O_WRONLY), terminal)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, hang_up)


def print_json(message: Message) -> None:
    click.echo(MessageToJson(message, preserving_proto_field_name=True))
