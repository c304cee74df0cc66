"""The ROUTER socket on the event loop. It never blocks, and never drops a reply silently."""

from __future__ import annotations

import asyncio
import logging
import struct
from collections.abc import Callable

import zmq

from perfboard_controller import keys
from perfboard_controller.addresses import plain_address
from perfboard_controller.config import Config
from perfboard_controller.errors import Code, Failure
from perfboard_controller.transport.access import ZAP_ENDPOINT, AllowList
from perfboard_controller.transport.endpoints import Endpoints
from perfboard_controller.transport.handshakes import Handshakes
from perfboard_controller.transport.peer import Peer, Request
from perfboard_core import limits
from perfboard_proto.envelope import MAX_FRAME_BYTES

log = logging.getLogger(__name__)

_MESSAGES_PER_TURN = 32  # so that a flood cannot starve timers
_RETRY_S = 0.25
_LINGER_MS = 1000
_SOCKET_OPTIONS = {
    zmq.ROUTER_MANDATORY: 1,
    zmq.MAXMSGSIZE: MAX_FRAME_BYTES,
    zmq.SNDHWM: 8,
    zmq.RCVHWM: 16,
    zmq.SNDBUF: 256 * 1024,
    zmq.LINGER: _LINGER_MS,
    zmq.HANDSHAKE_IVL: 30_000,
    # ZeroMQ's heartbeats would also drop a client that is merely not reading.
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 30,
    zmq.TCP_KEEPALIVE_INTVL: 10,
    zmq.TCP_KEEPALIVE_CNT: 3,
}
# Plain integers: arithmetic on pyzmq's enums costs more than a send.
_POLLIN, _NOBLOCK, _MORE = int(zmq.POLLIN), int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
_REVOKED = Failure(Code.NOT_PERMITTED, "this client's key has been revoked: pair again")


def _has_input(socket: zmq.Socket[bytes]) -> bool:
    return bool(int(socket.get(zmq.EVENTS)) & _POLLIN)


def _property(frame: zmq.Frame, name: str) -> str:
    try:
        return str(frame.get(name))  # type: ignore[call-overload,unused-ignore]
    except zmq.ZMQError:
        return ""


class Router:
    def __init__(self, config: Config, on_frame: Callable[[Peer, bytes], None]) -> None:
        self._on_frame = on_frame
        self._loop = asyncio.get_running_loop()
        self._allowed = AllowList(keys.clients_path(config.keys_path))
        self._peers: dict[bytes, Peer] = {}
        self._stalled: set[Peer] = set()
        self._open_descriptors: set[int] = set()
        self._handshakes = Handshakes(is_encrypted=not config.insecure)
        self._wake_up: asyncio.Handle | None = None
        self._retry: asyncio.TimerHandle | None = None
        limits.try_threads(2)  # libzmq's own
        self._context = zmq.Context()
        self._zap = self._context.socket(zmq.REP)
        self._zap.bind(ZAP_ENDPOINT)
        self._socket = self._context.socket(zmq.ROUTER)
        for option, value in _SOCKET_OPTIONS.items():
            self._socket.set(option, value)
        self._socket.set(zmq.BACKLOG, self._handshakes.limit)  # libzmq accepts it all at once
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        try:
            self.endpoints = Endpoints(self._socket, config)
        except BaseException:
            self._context.destroy(linger=0)
            raise
        self._readers: dict[int, Callable[[], None]] = {
            self._socket.fileno(): self._pump,
            self._monitor.fileno(): self._track_connections,
            self._zap.fileno(): lambda: self._allowed.answer_handshakes(self._zap),
        }
        for descriptor, read in self._readers.items():
            self._loop.add_reader(descriptor, read)
            self._loop.call_soon(read)  # libzmq signals only a socket that has been found empty

    def close(self) -> None:
        for descriptor in self._readers:
            self._loop.remove_reader(descriptor)
        for peer in list(self._stalled):
            self._flush(peer)
        for peer in list(self._peers.values()):
            self._drop(peer)
        for handle in (self._wake_up, self._retry):
            if handle:
                handle.cancel()
        self._socket.disable_monitor()
        self._context.destroy(linger=_LINGER_MS)

    def _pump(self) -> None:
        if self._wake_up:
            self._wake_up.cancel()
            self._wake_up = None
        for peer in list(self._stalled):
            self._flush(peer)
        for _ in range(_MESSAGES_PER_TURN):
            if not _has_input(self._socket):
                return
            self._receive()
        self._pump_soon()

    def _pump_soon(self) -> None:
        if self._wake_up is None:
            self._wake_up = self._loop.call_soon(self._pump)

    def _receive(self) -> None:
        routing_id = self._socket.recv()
        frame = self._socket.recv(copy=False)
        is_multipart = frame.more
        while self._socket.get(zmq.RCVMORE):
            self._socket.recv(copy=False)
        peer = self._peer_for(routing_id, frame)
        if self._is_revoked(peer):
            self._flush(peer)
        elif is_multipart:
            text = "a message is one frame, with no empty delimiter: use a DEALER socket"
            Request(peer).fail(Failure(Code.UNREADABLE, text))
        else:
            self._on_frame(peer, frame.bytes)

    def _peer_for(self, routing_id: bytes, frame: zmq.Frame) -> Peer:
        self._track_connections()
        key = _property(frame, "User-Id")
        peer = self._peers.get(routing_id)
        if peer and peer.key == key:
            return peer
        if peer:
            self._drop(peer)
        address = plain_address(_property(frame, "Peer-Address"))
        if address.startswith("localhost") or not address:
            address = "the local socket"
        name = f"{self._allowed.name_of(key)} at {address}" if key else address
        peer = Peer(routing_id, key, name, self._flush)
        peer.descriptor = int(frame.get(zmq.SRCFD))  # type: ignore[call-overload,unused-ignore]
        if peer.descriptor in self._open_descriptors:
            self._peers[routing_id] = peer
            self._handshakes.forget(peer.descriptor)
        else:
            peer.close()  # it sent and left
        return peer

    def _track_connections(self) -> None:
        """Forget a client as it leaves: whoever takes its routing id must not get its messages."""
        accepted: dict[int, None] = {}
        while _has_input(self._monitor):
            event, descriptor = struct.unpack("=HI", self._monitor.recv_multipart()[0])
            if event == zmq.EVENT_ACCEPTED:
                self._open_descriptors.add(descriptor)
                accepted[descriptor] = None
                continue
            self._open_descriptors.discard(descriptor)
            self._handshakes.forget(descriptor)
            accepted.pop(descriptor, None)
            for peer in [peer for peer in self._peers.values() if peer.descriptor == descriptor]:
                self._drop(peer)
        self._handshakes.add(accepted)

    def _is_revoked(self, peer: Peer) -> bool:
        return bool(peer.key) and self._allowed.name_of(peer.key) is None

    def _drop(self, peer: Peer) -> None:
        peer.close()
        self._stalled.discard(peer)
        if self._peers.get(peer.routing_id) is peer:
            del self._peers[peer.routing_id]

    def _flush(self, peer: Peer) -> None:
        self._track_connections()
        if not peer.connected:
            return
        if self._is_revoked(peer):
            self._drop(peer)
            self._tell_revoked(peer.routing_id)
        elif peer.deliver(lambda frame: self._transmit(peer.routing_id, frame)):
            self._stalled.discard(peer)
        else:
            self._stalled.add(peer)
            self._retry = self._retry or self._loop.call_later(_RETRY_S, self._retry_stalled)
        # A send may swallow the signal that input has arrived.
        if _has_input(self._socket):
            self._pump_soon()

    def _retry_stalled(self) -> None:
        self._retry = None
        self._pump()

    def _tell_revoked(self, routing_id: bytes) -> None:
        def deliver_once(farewell: Peer) -> None:
            farewell.deliver(lambda frame: self._transmit(routing_id, frame))

        Request(Peer(routing_id, "", "", deliver_once)).fail(_REVOKED)

    def _transmit(self, routing_id: bytes, frame: bytes) -> bool:
        """False means try later. A frame for a client that has gone counts as sent."""
        try:
            self._socket.send(routing_id, _MORE)
            self._socket.send(frame, _NOBLOCK)
        except zmq.Again:
            return False
        except zmq.ZMQError as error:
            if error.errno != zmq.EHOSTUNREACH:
                raise
        return True
