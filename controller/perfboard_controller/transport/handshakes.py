"""Keeping TCP connections that never finish a handshake from taking the daemon's descriptors.

libzmq accepts without limit, and its monitor names a connection's descriptor when it is accepted
and when it closes, but not when its handshake ends. The kernel's count of the bytes written to it
tells that instead, since only an admitted client is sent a READY command.
"""

import fcntl
import logging
import socket
import struct
import termios
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from perfboard_controller.addresses import plain_address
from perfboard_core import limits

log = logging.getLogger(__name__)

MAX_PENDING = 128
_SHARE_OF_DESCRIPTORS = 8
# libzmq's thread accepts until its monitor's queue is full, which is 2,000 ahead of the event loop.
# The limit is not raised any sooner, since launched programs inherit it.
_DESCRIPTORS_IN_A_FLOOD = 4096
_LOG_INTERVAL_S = 60
# ZeroMQ RFCs 23 and 26. READY is longer than the ERROR with which a key is refused.
_GREETING_BYTES, _WELCOME_BYTES, _ERROR_BYTES = 64, 170, 24
_BYTES_ACKED = struct.Struct("=120xQ")  # in struct tcp_info, from Linux 4.1

Result = TypeVar("Result")


class Handshakes:
    """Over the limit, the address with the most that are pending loses its oldest."""

    def __init__(self, *, is_encrypted: bool) -> None:
        self._unfinished_bytes = _GREETING_BYTES + _WELCOME_BYTES * is_encrypted + _ERROR_BYTES
        descriptors = limits.descriptor_limit() or MAX_PENDING * _SHARE_OF_DESCRIPTORS
        self.limit = min(MAX_PENDING, descriptors // _SHARE_OF_DESCRIPTORS)
        self._addresses: dict[int, str] = {}  # by descriptor
        self._by_address: dict[str, dict[int, None]] = {}  # descriptors, oldest first
        self._next_log_s = 0.0

    def add(self, accepted: Iterable[int]) -> None:
        """Call it when all closings are known, since descriptors are reused."""
        for descriptor in accepted:
            self.forget(descriptor)
            if address := _on_tcp(descriptor, lambda connection: connection.getpeername()[0]):
                self._addresses[descriptor] = address
                self._by_address.setdefault(address, {})[descriptor] = None
            if len(self._addresses) > self.limit:
                limits.allow_descriptors(_DESCRIPTORS_IN_A_FLOOD)
                self._drop_oldest()

    def forget(self, descriptor: int) -> None:
        """It has closed, or has shown by a message that its handshake is over."""
        if (address := self._addresses.pop(descriptor, None)) is not None:
            del self._by_address[address][descriptor]
            if not self._by_address[address]:
                del self._by_address[address]

    def _drop_oldest(self) -> None:
        address = max(self._by_address, key=lambda each: len(self._by_address[each]))
        descriptor = next(iter(self._by_address[address]))
        self.forget(descriptor)
        if (_on_tcp(descriptor, _written_bytes) or 0) <= self._unfinished_bytes:
            # libzmq sees the end of the stream, and closes the descriptor itself.
            _on_tcp(descriptor, lambda connection: connection.shutdown(socket.SHUT_RDWR))
            self._log(address)

    def _log(self, address: str) -> None:
        if time.monotonic() >= self._next_log_s:
            self._next_log_s = time.monotonic() + _LOG_INTERVAL_S
            log.warning(
                "over %d connections have not finished a handshake: closing the oldest, from %s",
                self.limit,
                plain_address(address),
            )


def _on_tcp(descriptor: int, action: Callable[[socket.socket], Result]) -> Result | None:
    """Borrow libzmq's connection. None if it is a local one, or has closed."""
    try:
        connection = socket.socket(fileno=descriptor)
        try:
            is_tcp = connection.family in (socket.AF_INET, socket.AF_INET6)
            return action(connection) if is_tcp else None
        finally:
            connection.detach()
    except OSError:
        return None


def _written_bytes(connection: socket.socket) -> int:
    (unacknowledged,) = struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_ACKED.size)
    (acknowledged,) = _BYTES_ACKED.unpack(info.ljust(_BYTES_ACKED.size, b"\0"))
    return int(unacknowledged + acknowledged)
