"""One connection to a daemon. It tells why it could not be made, and when it has dropped."""

from __future__ import annotations

import contextlib
import os
import shlex
import time
from collections.abc import Sequence
from functools import partial

import zmq
from zmq.utils.monitor import recv_monitor_message

from perfboard import pairing
from perfboard.errors import BoardError, LinkError
from perfboard.ssh import SCHEME, SshAddress, Tunnel
from perfboard_controller.addresses import resolve
from perfboard_controller.keys import missing_curve, to_z85
from perfboard_core import limits
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

CONNECT_TIMEOUT_S = 8
_LOGIN_TIMEOUT_S = 180  # ssh may be asking for a password
_OPTIONS = {zmq.LINGER: 0, zmq.SNDTIMEO: 15_000, zmq.MAXMSGSIZE: 8 * envelope.MAX_FRAME_BYTES}
# A pulled cable closes nothing, so silence has to count as a dropped link.
_TCP_OPTIONS = {zmq.HEARTBEAT_IVL: 2000, zmq.HEARTBEAT_TIMEOUT: 15_000}
_MIN_DESCRIPTORS = 20  # libzmq aborts if it runs out as it starts
_REFUSALS_TO_BELIEVE = 3  # a handshake also fails if the link drops during it


def connect(
    endpoint: str,
    board_key: str | None,
    ssh_options: Sequence[str] = (),
    *,
    has_worked: bool = False,
) -> Connection:
    """libzmq would try one address of one kind, so a name's IPv4 and IPv6 are tried in turn."""
    attempt = partial(Connection, endpoint, board_key, has_worked=has_worked)
    if endpoint.startswith(SCHEME):
        tunnel = Tunnel(SshAddress.parse(endpoint), ssh_options)
        return attempt(address=tunnel.endpoint, tunnel=tunnel)
    *earlier, last = _addresses(endpoint)
    for address in earlier:
        with contextlib.suppress(LinkError):
            return attempt(address=address)
    return attempt(address=last)


def _addresses(endpoint: str) -> list[str]:
    """The endpoint with its host's first address of each kind in place of a name."""
    if not endpoint.startswith("tcp://") or "[" in endpoint:
        return [endpoint]
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    if not (addresses := resolve(host)):
        raise LinkError(
            f"the name {host} is not known: check its spelling, or give an IP address, or "
            f"ssh://{host} if only your ssh knows it"
        )
    return [f"tcp://{address}:{port}" for address in addresses]


class Connection:
    def __init__(
        self,
        endpoint: str,
        board_key: str | None,
        *,
        has_worked: bool,
        address: str,
        tunnel: Tunnel | None = None,
    ) -> None:
        if shortage := limits.too_few_descriptors(_MIN_DESCRIPTORS):
            raise BoardError(shortage)
        if not has_worked:
            limits.try_threads(2)  # libzmq's own
        self._endpoint = endpoint
        self._has_worked = has_worked
        self._tunnel = tunnel
        self._name = pairing.short_name(endpoint)
        self._has_key = board_key is not None
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        options = {**_OPTIONS, **({} if endpoint.startswith("ipc://") else _TCP_OPTIONS)}
        if tunnel:
            options[zmq.HANDSHAKE_IVL] = _LOGIN_TIMEOUT_S * 1000
        for option, value in {**options, zmq.IPV6: "[" in address}.items():
            self._socket.set(option, value)
        self._monitor: zmq.Socket[bytes] = self._socket.get_monitor_socket()
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        try:
            if board_key:
                pair = pairing.own_pair()
                self._socket.set(zmq.CURVE_PUBLICKEY, to_z85(pair.public))
                self._socket.set(zmq.CURVE_SECRETKEY, to_z85(pair.secret))
                self._socket.set(zmq.CURVE_SERVERKEY, to_z85(board_key))
            self._socket.connect(address)
            if tunnel:
                tunnel.open()
            self._await_handshake()
        except BaseException as error:
            self.close()
            if isinstance(error, zmq.ZMQError):
                raise BoardError(f"cannot connect to {endpoint}: {error}", "invalid") from None
            raise

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()
        if self._tunnel:
            self._tunnel.close()

    def _await_handshake(self) -> None:
        deadline_s = time.monotonic() + (_LOGIN_TIMEOUT_S if self._tunnel else CONNECT_TIMEOUT_S)
        refusals = retries = 0
        was_reached = False
        while self._monitor.poll(max(0, int((deadline_s - time.monotonic()) * 1000))):
            event = recv_monitor_message(self._monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                return
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                raise self._denied("does not allow this machine's key, or has revoked it")
            if event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
                raise self._mismatch()
            was_reached |= event == zmq.EVENT_CONNECTED
            refusals += event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
            retries += event == zmq.EVENT_CONNECT_RETRIED
            has_closed = bool(self._tunnel and (refusals or retries))  # it has only one try
            if self._tunnel and has_closed and (error := self._tunnel.why_closed()):
                raise error
            if has_closed or refusals >= _REFUSALS_TO_BELIEVE:
                # A tunnel or a forwarded port hangs up too, while the daemon behind it restarts.
                raise LinkError(str(self._wrong_key())) if self._has_worked else self._wrong_key()
            if retries >= 5 and not was_reached:
                break
        raise LinkError(self._why_unreachable(was_reached))

    def _denied(self, reason: str) -> BoardError:
        fix = f"run `perfboard keys pair {shlex.quote(self._name)}`"
        if problem := missing_curve():
            fix = f"it cannot pair, as {problem}"
        return BoardError(f"{self._name} {reason}: {fix}", "not-permitted")

    def _mismatch(self) -> BoardError:
        if not self._has_key:
            return self._denied("needs a key, and this machine is not paired with it")
        return BoardError(
            f"{self._name} was paired, but now answers without encryption. If it is meant to run "
            f"with --insecure, run `perfboard keys forget {self._name}`",
            "not-permitted",
        )

    def _wrong_key(self) -> BoardError:
        if not self._has_key:
            return self._denied("hung up, so it needs a key or is no perfboard daemon")
        return self._denied(
            "hung up during the handshake. Its key may have changed, it may now run without "
            "encryption, or another machine may have its address. If it was reinstalled"
        )

    def _why_unreachable(self, was_reached: bool) -> str:
        if was_reached:
            return (
                f"{self._name} takes connections but does not answer: is perfboard running there?"
            )
        if self._endpoint.startswith("ipc://"):
            path = self._endpoint.removeprefix("ipc://")
            try:
                os.stat(path)
                is_permitted = os.access(path, os.W_OK)
            except OSError as error:
                is_permitted = not isinstance(error, PermissionError)
            if not is_permitted:
                return f"only the daemon's own user may open {path}: run this with sudo"
            return (
                f"no daemon is listening on {path}: start `perfboard serve`, or pass --board HOST"
            )
        return (
            f"nothing answers at {self._endpoint}: check the address, the network, and "
            "`perfboard status` on the board. If only SSH is open, use ssh://HOST"
        )

    def has_dropped(self) -> bool:
        """Whether that happened while no one was listening."""
        while self._monitor.poll(0):
            if recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED:
                return True
        return False

    def send(self, frame: bytes) -> None:
        try:
            self._socket.send(frame)
        except zmq.Again:
            raise LinkError(f"{self._name} has stopped taking messages") from None

    def receive(self, timeout_s: float) -> wire.Envelope | None:
        ready = dict(self._poller.poll(max(0, round(timeout_s * 1000))))
        if self._socket in ready:
            try:
                return envelope.parse(wire.Envelope, self._socket.recv())
            except envelope.Unreadable as error:
                raise BoardError(f"{self._name} sent nonsense: {error}", "unreadable") from None
        if ready and recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED:
            raise LinkError(f"the connection to {self._name} was lost")
        return None
