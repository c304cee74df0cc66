"""The `perfboard` command: finds the subcommand, and turns errors into exit codes."""

import importlib
import os
import sys

import click

from perfboard_core.errors import PerfboardError
from perfboard_core.text import printable

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141

COMMANDS = (
    "record",
    "analyze",
    "compare",
    "convert",
    "top",
    "watch",
    "snapshot",
    "status",
    "cancel",
    "runs",
    "fetch",
    "rm",
    "doctor",
    "serve",
    "keys",
    "service",
)


class LazyCommands(click.Group):
    """Imports only the command that runs, since imports are slow on a board."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"perfboard.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader has gone, as with `| head`. click would exit with 1, which is a regression.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return EXIT_BROKEN_PIPE


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="perfboard")
def perfboard() -> None:
    """Profile programs on a Linux board, and ask questions of the result."""


def main() -> None:
    try:
        sys.exit(perfboard.main(prog_name="perfboard", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(EXIT_ERROR)
    except click.Abort:
        sys.exit(EXIT_INTERRUPTED)
    except (PerfboardError, OSError) as error:
        lines = "\n".join(printable(line) for line in str(error).split("\n"))
        click.echo(f"perfboard: {lines}", err=True)
        sys.exit(EXIT_ERROR)
