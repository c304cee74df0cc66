"""Deciding which keys may talk to the daemon."""

from __future__ import annotations

import logging
import os
import time
from pathlib import Path

import zmq

from perfboard_controller import keys
from perfboard_controller.addresses import plain_address
from perfboard_controller.errors import SetupError

log = logging.getLogger(__name__)

ZAP_ENDPOINT = "inproc://zeromq.zap.01"
_REFUSAL_LOG_INTERVAL_S = 10


def _is_local(address: bytes) -> bool:
    """libzmq gives a local socket's client as localhost:UID:GID:PID, or as nothing."""
    return not address or address.startswith(b"localhost:")


class AllowList:
    """The allowed client keys, read again whenever their file changes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp: tuple[int, int, int] | None = None
        self._names: dict[str, str] = {}
        self._next_refusal_log_s = 0.0

    def name_of(self, key: str) -> str | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        stamp = (status.st_ino, status.st_ctime_ns, status.st_size)
        if stamp != self._stamp:
            self._stamp = stamp
            try:
                self._names = {key: name for name, key in keys.read_list(self._path).items()}
            except SetupError as error:
                log.error("no client key is admitted: %s", error)
                self._names = {}
        return self._names.get(key)

    def answer_handshakes(self, zap: zmq.Socket[bytes]) -> None:
        """Answer libzmq's pending questions (ZeroMQ RFC 27) about connecting clients."""
        while int(zap.get(zmq.EVENTS)) & zmq.POLLIN:
            version, sequence, _, address, _, mechanism, *credentials = zap.recv_multipart()
            key = credentials[0].hex() if mechanism == b"CURVE" else ""
            # Only a local socket that was made again asks about a client with no key.
            is_local = mechanism == b"NULL" and _is_local(address)
            if is_local or self.name_of(key) is not None:
                zap.send_multipart([version, sequence, b"200", b"OK", key.encode(), b""])
                continue
            # Logged first, so that whoever is refused finds the reason there.
            if time.monotonic() >= self._next_refusal_log_s:
                self._next_refusal_log_s = time.monotonic() + _REFUSAL_LOG_INTERVAL_S
                log.warning(
                    "refused the unlisted key %s from %s", key, plain_address(address.decode())
                )
            zap.send_multipart([version, sequence, b"400", b"key not allowed", b"", b""])
