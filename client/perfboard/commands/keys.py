"""`perfboard keys`."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from perfboard import pairing
from perfboard.commands import terminal
from perfboard.link import Link
from perfboard_controller import keys
from perfboard_controller.config import load_config
from perfboard_core.errors import InputError
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

_NAME = re.compile(r"\w[\w.@-]{0,63}", re.ASCII)


@click.group("keys")
def command() -> None:
    """Pair a laptop with a board. Start with `perfboard keys pair HOST` on the laptop."""


def _on_the_board(subcommand: Callable[..., None]) -> Callable[..., None]:
    """Add the options that find the daemon's keys, whose folder the command gets as `folder`."""

    @click.option(
        "--data-dir",
        metavar="DIR",
        help="The daemon's data folder, if it is not the configured one.",
    )
    @click.option(
        "--config",
        metavar="FILE",
        type=click.Path(path_type=Path),
        help="The daemon's configuration.",
    )
    @functools.wraps(subcommand)
    def gather(data_dir: str | None, config: Path | None, **rest: Any) -> None:
        with pairing.setup_errors():
            flags = {"data_dir": data_dir} if data_dir else {}
            subcommand(folder=load_config(config, os.environ, flags).keys_path, **rest)

    return gather


@command.command()
@click.argument("host", metavar="HOST[:PORT]")
@click.option("--board-key", metavar="KEY", help="The board's key, instead of being asked for it.")
def pair(host: str, board_key: str | None) -> None:
    """On the laptop: show what to run on the board, and take the board's key."""
    endpoint = pairing.endpoint_of(host)
    if endpoint.startswith("ipc://"):
        raise InputError("a local socket needs no pairing: give the board's HOST")
    if board_key is None:
        allowing = f"sudo perfboard keys allow {pairing.own_name()} {pairing.own_pair().public}"
        click.echo(f"On the board, run:\n\n  {allowing}\n")
        board_key = click.prompt("Then paste the board's key, which it prints", err=True)
    with pairing.setup_errors():
        key = keys.parse_key(str(board_key).strip().rpartition(" ")[2])
    link = Link(endpoint, key, patience_s=0)
    try:
        board_name = link.ask(wire.GetStatus, None, wire.StatusR).Hostname
    finally:
        link.close()
    pairing.remember_board(pairing.paired_as(endpoint), key)
    click.echo(printable(f"Paired with {board_name}. Try: perfboard doctor --board {host}"))


@command.command()
def show() -> None:
    """On the laptop: print its public key."""
    click.echo(pairing.own_pair().public)


@command.command()
@click.argument("host", metavar="HOST[:PORT]")
def forget(host: str) -> None:
    """On the laptop: drop a board's key."""
    boards, endpoint = pairing.known_boards(), pairing.endpoint_of(host)
    if boards.pop(pairing.paired_as(endpoint), None) is None:
        known = ", ".join(map(pairing.short_name, boards)) or "none"
        raise InputError(f"{host} is not paired; the paired boards are: {known}")
    if endpoint.startswith("tcp://"):  # a deploy pairs both ways to reach it
        name, _, port = endpoint.removeprefix("tcp://").rpartition(":")
        boards.pop(pairing.endpoint_of(f"ssh://{name}/{port}"), None)
    pairing.remember_boards(boards)
    click.echo(f"Forgot {host}.")


@command.command()
@_on_the_board
def init(folder: Path) -> None:
    """On the board: make its key if it has none, and print the public half."""
    click.echo(f"This board's key: {keys.ensure_pair(keys.board_key_path(folder)).public}")


# A Z85 key may begin with a dash.
@command.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("name")
@click.argument("key")
@_on_the_board
def allow(name: str, key: str, folder: Path) -> None:
    """On the board: admit a client's KEY, in hexadecimal or Z85, and print the board's own."""
    if not _NAME.fullmatch(name):
        raise InputError(f"'{name}' will not do as a name: use up to 64 letters, digits and ._@-")
    key = keys.parse_key(key)
    clients = keys.read_list(keys.clients_path(folder))
    if clients.get(name, key) != key:
        raise InputError(
            f"{name} has another key already: choose another name, or run "
            f"`perfboard keys revoke {name}` first"
        )
    board_key = keys.ensure_pair(keys.board_key_path(folder)).public
    others = {other: its_key for other, its_key in clients.items() if its_key != key}
    keys.write_list(keys.clients_path(folder), {**others, name: key})
    click.echo(f"{name} may now use the daemon whose keys are in {folder}.", err=True)
    click.echo(f"This board's key: {board_key}")


@command.command()
@click.argument("name", metavar="NAME|KEY")
@_on_the_board
def revoke(name: str, folder: Path) -> None:
    """On the board: shut a client out at once, even on an open connection."""
    clients = keys.read_list(keys.clients_path(folder))
    kept = {other: key for other, key in clients.items() if name not in (other, key)}
    if kept == clients:
        raise InputError(f"{name} is not a client; there are: {', '.join(clients) or 'none'}")
    keys.write_list(keys.clients_path(folder), kept)
    click.echo(f"Revoked {name}.")


@command.command("list")
@click.option("--z85", is_flag=True, help="Print keys as ZeroMQ's libraries take them.")
@_on_the_board
def list_keys(z85: bool, folder: Path) -> None:
    """On the board: print its public key and those of its clients."""
    board = keys.read_pair(keys.board_key_path(folder))
    if problem := keys.missing_curve():
        terminal.warn(f"keys cannot be used, as {problem}")
    if board is None:
        raise InputError(f"there are no keys in {folder}: run `perfboard keys init`")
    for name, key in {
        "(this board)": board.public,
        **keys.read_list(keys.clients_path(folder)),
    }.items():
        click.echo(printable(f"{keys.to_z85(key).decode() if z85 else key}  {name}"))
