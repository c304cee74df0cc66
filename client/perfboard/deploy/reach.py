"""Finding the address by which this machine reaches a daemon that has just been deployed."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import replace

from perfboard import pairing
from perfboard.deploy.layout import Answer
from perfboard.deploy.session import Session
from perfboard.errors import BoardError
from perfboard.link import Link
from perfboard.ssh import SshAddress

_DIRECT_TIMEOUT_S = 2


def pair_and_connect(session: Session, answer: Answer) -> Link:
    """Directly if that works, and else through SSH, which is paired either way."""
    if not answer.tcp_ports:
        raise BoardError(
            "the daemon is running, but its settings have no tcp:// address under `listen`, so "
            'no other machine can reach it: add "tcp://127.0.0.1:7410" there for SSH alone'
        )
    address = replace(session.address, daemon_port=answer.tcp_ports[0])
    key = answer.board_key or None
    pairing.remember_board(address.paired_as, key)
    # Without a key, nothing would show that it is this board which answers.
    for endpoint in _direct_endpoints(address) if key else ():
        with contextlib.suppress(BoardError):
            link = Link(endpoint, key, patience_s=0)
            pairing.remember_board(endpoint, key)
            return link
    return Link(address.endpoint, key, patience_s=0, ssh_options=session.options)


def _direct_endpoints(address: SshAddress) -> Iterator[str]:
    """The host that ssh itself connects to, unless that is by way of another."""
    printed = subprocess.run(address.command("-G"), capture_output=True, text=True).stdout
    settings = dict(line.partition(" ")[::2] for line in printed.splitlines())
    if {"proxyjump", "proxycommand"} & settings.keys():
        return
    host = settings.get("hostname", "")
    try:
        socket.create_connection((host, address.daemon_port), _DIRECT_TIMEOUT_S).close()
    except (OSError, UnicodeError):
        return
    name = f"[{host}]" if ":" in host else host
    yield pairing.endpoint_of(f"{name}:{address.daemon_port}")
