"""Binding the socket to each endpoint, with the protection that its kind needs."""

from __future__ import annotations

import logging
import os
from pathlib import Path

import zmq

from perfboard_controller import keys
from perfboard_controller.config import Config
from perfboard_controller.errors import SetupError, quoted
from perfboard_controller.locks import hold_lock

log = logging.getLogger(__name__)


def bind_all(socket: zmq.Socket[bytes], config: Config) -> list[str]:
    """Returns the bound addresses. Options are fixed at each bind, so the local ones go first."""
    bound = []
    for endpoint in sorted(config.listen, key=lambda endpoint: endpoint.startswith("tcp://")):
        if endpoint.startswith("tcp://"):
            _protect_tcp(socket, endpoint, config)
        elif endpoint.startswith("ipc://") and not endpoint.startswith("ipc://@"):
            _claim_path(Path(endpoint.removeprefix("ipc://")))
        else:
            raise SetupError(
                f"cannot listen on {quoted(endpoint)}: use tcp://ADDRESS:PORT or ipc://PATH"
            )
        # The socket's file must never exist with wider permissions.
        umask = os.umask(0o177)
        try:
            socket.set(zmq.IPV6, endpoint.startswith("tcp://["))
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            raise SetupError(
                f"cannot listen on {endpoint}: {error.strerror}; choose another --listen"
            ) from None
        finally:
            os.umask(umask)
        bound.append(socket.getsockopt_string(zmq.LAST_ENDPOINT))
    return bound


def _claim_path(path: Path) -> None:
    # libzmq would delete whatever is there, a living daemon's socket included.
    if os.path.lexists(path) and not path.is_socket():
        raise SetupError(f"{path} exists and is not a socket: choose another --listen")
    hold_lock(Path(f"{path}.lock"), f"the socket {path}", "--listen")


def _protect_tcp(socket: zmq.Socket[bytes], endpoint: str, config: Config) -> None:
    if config.insecure:
        log.warning(
            "%s is insecure: anyone who can reach it can run commands and read profiles", endpoint
        )
        return
    pair = keys.read_pair(keys.board_key_path(config.keys_path))
    if pair is None:
        raise SetupError(
            f"{endpoint} needs CURVE keys, and {config.keys_path} has none: run `perfboard keys "
            f"init --data-dir {config.data_path}`, or on a trusted network pass --insecure"
        )
    if not keys.read_list(keys.clients_path(config.keys_path)):
        log.info("no client is paired yet: run `perfboard keys pair HOST` on a laptop")
    socket.set(zmq.CURVE_SERVER, 1)
    socket.set(zmq.CURVE_SECRETKEY, keys.to_z85(pair.secret))
    socket.set(zmq.ZAP_DOMAIN, b"perfboard")
