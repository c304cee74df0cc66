"""Reaching a board with the user's own `ssh`, and so with their configuration, agent and keys."""

from __future__ import annotations

import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

from perfboard.errors import BoardError, LinkError
from perfboard_core.errors import InputError
from perfboard_proto.envelope import DEFAULT_PORT

SCHEME = "ssh://"
SSH_FAILED = 255  # any other status is the remote command's

_ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@+-]*)@)?(?P<host>\[[0-9a-fA-F:.]+(?:%[\w.-]+)?\]|\w[\w.-]*)"
    r"(?::(?P<port>\d{1,5}))?(?:/(?P<daemon_port>\d{1,5})?)?",
    re.ASCII,
)
# A host's entry may be written for a login. A pulled cable must end in an error, and not hang.
_OPTIONS = (
    "RemoteCommand=none",
    "RequestTTY=no",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "ServerAliveInterval=15",
)
_EXIT_TIMEOUT_S = 5
_SHOWN_LINES = 12


@dataclass(frozen=True)
class SshAddress:
    user: str
    host: str
    port: int | None
    daemon_port: int = DEFAULT_PORT

    @classmethod
    def parse(cls, text: str) -> SshAddress:
        user, at, host = text.removeprefix(SCHEME).rpartition("@")
        is_bare_ipv6 = host.count(":") > 1 and "[" not in host
        found = _ADDRESS.fullmatch(user + at + (f"[{host}]" if is_bare_ipv6 else host))
        ports = [int(each) for each in found.group("port", "daemon_port") if each] if found else []
        if not found or not all(0 < port < 65536 for port in ports):
            raise InputError(f"'{text}' is not an SSH address: give [USER@]HOST[:PORT]")
        port = int(found["port"]) if found["port"] else None
        daemon_port = int(found["daemon_port"] or DEFAULT_PORT)
        return cls(found["user"] or "", found["host"], port, daemon_port)

    @property
    def login(self) -> str:
        return (self.user and f"{self.user}@") + self.host + (f":{self.port}" if self.port else "")

    @property
    def endpoint(self) -> str:
        path = "" if self.daemon_port == DEFAULT_PORT else f"/{self.daemon_port}"
        return SCHEME + self.login + path

    @property
    def paired_as(self) -> str:
        """It is the same board, whoever logs in."""
        return replace(self, user="").endpoint

    def command(self, *options: str) -> list[str]:
        """A remote command may follow it."""
        if not shutil.which("ssh"):
            raise BoardError("this machine has no ssh: install OpenSSH's client", "unsupported")
        words = ["ssh", *options, *(f"-o{each}" for each in _OPTIONS)]
        words += ["-l", self.user] if self.user else []
        words += ["-p", str(self.port)] if self.port else []
        return [*words, "--", self.host.strip("[]")]

    def failure(self, said: str) -> str:
        port = f" -p {self.port}" if self.port else ""
        trial = f"ssh{port} {self.user and f'{self.user}@'}{self.host.strip('[]')}"
        return f"ssh could not reach {self.login}: check that `{trial}` works. It said:\n{said}"


def last_lines(file: IO[bytes]) -> str:
    """Of a temporary file that took a program's output."""
    file.seek(0)
    lines = file.read().decode(errors="replace").strip().splitlines()
    return "\n".join(lines[-_SHOWN_LINES:])


class Tunnel:
    """One connection to the daemon's TCP port, as seen from the board itself.

    libzmq connects to a socket in a private folder, and that connection becomes the standard input
    and output of `ssh -W`. So no port opens here, and ssh ends when this process does.
    """

    def __init__(self, address: SshAddress, options: Sequence[str]) -> None:
        if os.name != "posix":
            raise BoardError("ssh:// needs Linux or macOS: forward the port with `ssh -L`")
        self._address = address
        # At a quieter level, ssh would not say why the board refused.
        forwarding = ("-oLogLevel=INFO", "-W", f"127.0.0.1:{address.daemon_port}")
        self._command = address.command(*options, *forwarding)
        self._folder = tempfile.TemporaryDirectory(prefix="perfboard-ssh-")
        self._said = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder.name}/socket")
        self._listener.listen()
        self.endpoint = f"ipc://{self._folder.name}/socket"

    def open(self) -> None:
        """Once libzmq has been told to connect to `endpoint`."""
        self._listener.settimeout(_EXIT_TIMEOUT_S)
        # The folder goes at once, so that a process that is killed leaves nothing.
        with self._folder, self._listener, self._listener.accept()[0] as connection:
            # Ctrl-C stops a recording, which must then still be fetched.
            command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *self._command]
            end = connection.fileno()
            self._process = subprocess.Popen(command, stdin=end, stdout=end, stderr=self._said)

    def why_closed(self) -> BoardError | None:
        """None if it was the daemon that hung up."""
        assert self._process
        try:
            status = self._process.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return None
        said, address = last_lines(self._said), self._address
        if status == 0:
            return None
        if "administratively prohibited" in said or "unknown channel type" in said:
            return BoardError(
                f"the SSH server of {address.host} does not forward ports: set AllowTcpForwarding "
                "to local in its sshd_config, or start Dropbear without -j",
                "not-permitted",
            )
        if "open failed" in said or "forwarding request failed" in said:
            return LinkError(
                f"nothing listens on port {address.daemon_port} of {address.host}'s 127.0.0.1: "
                f"start the daemon with `perfboard deploy {address.login}`"
            )
        if "Permission denied" in said:  # asking again could lock the account
            return BoardError(address.failure(said), "not-permitted")
        return LinkError(address.failure(said))

    def close(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
        self._listener.close()
        self._said.close()
        self._folder.cleanup()
