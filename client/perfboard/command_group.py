"""The subcommands, and the group that finds them."""

import contextlib
import gc
import importlib
from collections.abc import Iterator
from typing import Any

import click

from perfboard_converters.collector import collector_paused
from perfboard_proto import VERSION

COMMANDS = (
    "record",
    "analyze",
    "annotate",
    "compare",
    "convert",
    "ui",
    "top",
    "watch",
    "snapshot",
    "status",
    "cancel",
    "runs",
    "fetch",
    "rm",
    "fleet",
    "doctor",
    "deploy",
    "serve",
    "keys",
    "service",
)


class Smuggled(Exception):
    """Carries its cause past click, which has its own statuses for a broken pipe and EOF."""


@contextlib.contextmanager
def _past_click() -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, EOFError) as error:
        raise Smuggled from error


class LazyCommands(click.Group):
    """Imports only the command that runs, since imports are slow on a board."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with collector_paused():
            module = importlib.import_module(f"perfboard.commands.{cmd_name}")
            gc.freeze()  # modules last for good, so the collector need never look through them
        command: click.Command = module.command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _past_click():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _past_click():
            return super().invoke(ctx)


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def perfboard() -> None:
    """Profile programs on a Linux board, and ask questions of the result."""
