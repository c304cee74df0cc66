"""`perfboard serve`."""

import os

import click

from perfboard.private import daemon_command


@click.command("serve")
@click.option(
    "--listen",
    multiple=True,
    metavar="ENDPOINT",
    help="ipc://PATH or tcp://ADDRESS:PORT. May be repeated. "
    "By default a socket that only this user can open.",
)
@click.option("--data-dir", metavar="DIR", help="Where runs and keys are kept.")
@click.option(
    "--config",
    metavar="FILE",
    help="A TOML file of settings. For root, /etc/perfboard/perfboard.toml by default.",
)
@click.option("--perf", metavar="PATH", help="The perf to use.")
@click.option(
    "--insecure",
    is_flag=True,
    help="Serve TCP without keys or encryption, to anyone who can reach it.",
)
def command(listen: tuple[str, ...], insecure: bool, **settings: str | None) -> None:
    """Run the daemon on the board. `perfboard deploy` has it started at boot."""
    given = [f"listen={endpoint}" for endpoint in listen]
    given += [f"{name}={value}" for name, value in settings.items() if value is not None]
    arguments = daemon_command(*given, *(["insecure=true"] if insecure else []))
    # A fresh process, so that the daemon does not hold this command's libraries for ever.
    os.execv(arguments[0], arguments)
