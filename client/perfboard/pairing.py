"""A laptop's own key, the boards that it is paired with, and how a board is named."""

import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from perfboard.ssh import SCHEME, SshAddress
from perfboard_controller import keys, locations
from perfboard_controller.errors import SetupError
from perfboard_core.errors import InputError
from perfboard_proto.envelope import DEFAULT_PORT

_ADDRESS = re.compile(
    r"(?:tcp://)?(\[[0-9a-fA-F:.]+(?:%[\w.-]+)?\]|\w[\w.-]*)(?::(\d{1,5}))?", re.ASCII
)


@contextmanager
def setup_errors() -> Iterator[None]:
    """Show the daemon's own kind of error as any other."""
    try:
        yield
    except SetupError as error:
        raise InputError(str(error)) from None


def endpoint_of(board: str | None) -> str:
    """Any way to name a board, as an endpoint. None is this machine's daemon."""
    board = board or os.environ.get("PERFBOARD_BOARD")
    if not board:
        return f"ipc://{locations.default_socket()}"
    if board.startswith("ipc://"):
        return board
    if board.startswith(SCHEME):
        return SshAddress.parse(board).endpoint
    is_bare_ipv6 = board.count(":") > 1 and "[" not in board and "/" not in board
    address = _ADDRESS.fullmatch(f"[{board}]" if is_bare_ipv6 else board)
    if not address or not 0 < int(address[2] or DEFAULT_PORT) < 65536:
        raise InputError(
            f"'{board}' is not a board's address: give HOST, HOST:PORT, ssh://[USER@]HOST or "
            "ipc://PATH"
        )
    return f"tcp://{_one_spelling(address[1])}:{int(address[2] or DEFAULT_PORT)}"


def _one_spelling(host: str) -> str:
    """Pairing is by address, and an IPv6 address has many spellings."""
    address, percent, interface = host.strip("[]").partition("%")
    try:
        return f"[{ipaddress.IPv6Address(address).compressed}{percent}{interface}]"
    except ValueError:
        return host.lower()


def short_name(endpoint: str) -> str:
    return endpoint.removeprefix("tcp://").removesuffix(f":{DEFAULT_PORT}")


def _home() -> Path:
    return Path(os.environ.get("PERFBOARD_HOME") or click.get_app_dir("perfboard"))


def own_pair() -> keys.KeyPair:
    with setup_errors():
        return keys.ensure_pair(_home() / "client.json")


def own_name() -> str:
    """What a board lists this machine as."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", socket.gethostname().partition(".")[0]).strip("-")
    return name[:64] or "laptop"


def paired_as(endpoint: str) -> str:
    return SshAddress.parse(endpoint).paired_as if endpoint.startswith(SCHEME) else endpoint


def board_key(endpoint: str) -> str | None:
    """A board that was paired for TCP is the same one through SSH."""
    if endpoint.startswith("ipc://"):
        return None
    names = [paired_as(endpoint)]
    if endpoint.startswith(SCHEME) and not (address := SshAddress.parse(endpoint)).port:
        names.append(endpoint_of(f"{address.host}:{address.daemon_port}"))
    return next(filter(None, map(known_boards().get, names)), None)


def known_boards() -> dict[str, str]:
    with setup_errors():
        stored = keys.read_list(_home() / "boards.json")
    # The first release kept an IPv6 address as it was typed.
    return {endpoint_of(name) if "[" in name else name: key for name, key in stored.items()}


def remember_boards(boards: dict[str, str]) -> None:
    keys.write_list(_home() / "boards.json", boards)


def remember_board(name: str, key: str | None) -> None:
    """With no key, any that it had is dropped."""
    boards = known_boards()
    if key:
        boards[name] = key
    else:
        boards.pop(name, None)
    remember_boards(boards)
