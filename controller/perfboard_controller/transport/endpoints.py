"""Binding the socket to each endpoint, with the protection that its kind needs."""

from __future__ import annotations

import errno
import logging
import os
from collections.abc import Iterator
from pathlib import Path

import zmq

from perfboard_controller import keys
from perfboard_controller.addresses import resolve
from perfboard_controller.config import Config
from perfboard_controller.errors import SetupError, quoted
from perfboard_controller.locks import Lock

log = logging.getLogger(__name__)


class Endpoints:
    def __init__(self, router: zmq.Socket[bytes], config: Config) -> None:
        """Options are fixed at each bind, so the local endpoints go first."""
        self.bound: list[str] = []
        self._router = router
        self._config = config
        self._locks: dict[Path, Lock] = {}  # by local socket
        for endpoint in sorted(config.listen, key=lambda endpoint: endpoint.startswith("tcp://")):
            if endpoint.startswith("tcp://"):
                _protect_tcp(router, endpoint, config)
            elif endpoint.startswith("ipc://") and not endpoint.startswith("ipc://@"):
                self._claim(Path(endpoint.removeprefix("ipc://")))
            else:
                raise SetupError(
                    f"cannot listen on {quoted(endpoint)}: use tcp://ADDRESS:PORT or ipc://PATH"
                )
            self._bind(endpoint)
            self.bound.append(router.getsockopt_string(zmq.LAST_ENDPOINT))

    @property
    def folders(self) -> list[Path]:
        return [path.parent for path in self._locks]

    def restore(self) -> None:
        """Listen again on each local socket whose file has been removed."""
        for path, lock in self._locks.items():
            lock.renew()
            if not os.path.lexists(path):
                log.warning("%s was removed, and is made again", path)
                if self._router.get(zmq.MECHANISM) == zmq.CURVE:
                    self._router.set(zmq.CURVE_SERVER, 0)  # those that are bound keep theirs
                self._bind(f"ipc://{path}")

    def _claim(self, path: Path) -> None:
        # libzmq would delete whatever is there, a living daemon's socket included.
        if os.path.lexists(path) and not path.is_socket():
            raise SetupError(f"{path} exists and is not a socket: choose another --listen")
        self._locks[path] = Lock(Path(f"{path}.lock"), f"the socket {path}", "--listen")

    def _bind(self, endpoint: str) -> None:
        # The socket's file must never exist with wider permissions.
        umask = os.umask(0o177)
        try:
            for address, is_ipv6 in _spellings(endpoint, self._config):
                self._router.set(zmq.IPV6, is_ipv6)
                try:
                    self._router.bind(address)
                    return
                except zmq.ZMQError as error:
                    cause = error.strerror
                    if error.errno not in (errno.ENODEV, errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                        break
        finally:
            os.umask(umask)
        raise SetupError(f"cannot listen on {endpoint}: {cause}; choose another --listen")


def _spellings(endpoint: str, config: Config) -> Iterator[tuple[str, bool]]:
    """What to bind, in order of preference, and whether libzmq is to take it for IPv6."""
    if not endpoint.startswith("tcp://"):
        yield endpoint, False
        return
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    if host == "*":
        if _star_takes_ipv6(port, config):
            yield endpoint, True  # such a socket takes IPv4 too
        yield endpoint, False
        return
    prefers_ipv6 = ":" in host
    yield endpoint, prefers_ipv6
    yield endpoint, not prefers_ipv6  # an interface may have addresses of only one kind
    for address in resolve(host):  # libzmq looks up no name to listen on
        yield f"tcp://{address}:{port}", "[" in address


def _star_takes_ipv6(port: str, config: Config) -> bool:
    if config.insecure:  # IPv6 often passes the NAT or firewall that guards IPv4
        return False
    # An IPv6 address that is listed with the same port would find it taken.
    return port in ("*", "0") or not any(each.endswith(f"]:{port}") for each in config.listen)


def _protect_tcp(router: zmq.Socket[bytes], endpoint: str, config: Config) -> None:
    if config.insecure:
        log.warning(
            "%s is insecure: anyone who can reach it can run commands and read profiles", endpoint
        )
        if endpoint.startswith("tcp://*:"):
            log.info("without keys, `*` is IPv4 only: `[::]` in its place takes IPv6 too")
        return
    if problem := keys.missing_curve():
        raise SetupError(
            f"cannot listen on {endpoint}, as {problem.cause}: {problem.fix}, or on a trusted "
            "network pass --insecure"
        )
    pair = keys.read_pair(keys.board_key_path(config.keys_path))
    if pair is None:
        raise SetupError(
            f"{endpoint} needs CURVE keys, and {config.keys_path} has none: run `perfboard keys "
            f"init --data-dir {config.data_path}`, or on a trusted network pass --insecure"
        )
    if not keys.read_list(keys.clients_path(config.keys_path)):
        log.info("no client is paired yet: run `perfboard keys pair HOST` on a laptop")
    router.set(zmq.CURVE_SERVER, 1)
    router.set(zmq.CURVE_SECRETKEY, keys.to_z85(pair.secret))
    router.set(zmq.ZAP_DOMAIN, b"perfboard")
