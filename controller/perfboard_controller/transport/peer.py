"""One connected client, and one request from it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf.message import Message

from perfboard_controller.errors import Failure
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

MAX_UNREAD_BYTES = 8 * 1024 * 1024
MAX_UNREAD_MESSAGES = 1000


class Peer:
    """Replies wait here until the client reads them. Of usage frames, only the newest waits."""

    def __init__(self, routing_id: bytes, key: str, name: str, flush: Callable[["Peer"], None]):
        self.routing_id = routing_id
        self.key = key  # empty on a connection without CURVE
        self.name = name  # for the log
        self.descriptor = -1
        self.connected = True
        self.requests_in_hand = 0
        self.is_throttled = False
        self._flush = flush
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._newest_frame: bytes | None = None

    @property
    def is_behind(self) -> bool:
        return self._queued_bytes > MAX_UNREAD_BYTES or len(self._queue) > MAX_UNREAD_MESSAGES

    def send(self, frame: bytes) -> None:
        if self.connected:
            self._queue.append(frame)
            self._queued_bytes += len(frame)
            self._flush(self)

    def offer(self, frame: bytes | None) -> None:
        """Send a frame that a later one may replace. None withdraws the one that waits."""
        if self.connected:
            self._newest_frame = frame
            self._flush(self)

    def deliver(self, transmit: Callable[[bytes], bool]) -> bool:
        """Pass on what waits, for as long as `transmit` takes it. True when nothing is left."""
        while self._queue:
            if not transmit(self._queue[0]):
                return False
            self._queued_bytes -= len(self._queue.popleft())
        if self._newest_frame is not None and not transmit(self._newest_frame):
            return False
        self._newest_frame = None
        return True

    def close(self) -> None:
        self.connected = False
        self._queue.clear()
        self._newest_frame = None


@dataclass(frozen=True)
class Request:
    peer: Peer
    request_id: int | None = None
    body: bytes = b""

    def reply(self, message_type: int, body: Message | None = None) -> None:
        self.peer.send(envelope.pack(message_type, body, self.request_id))

    def inform(self, message_type: int, body: Message) -> None:
        """Send what only a client that set a RequestId has asked for."""
        if self.request_id is not None:
            self.reply(message_type, body)

    def fail(self, failure: Failure) -> None:
        text = envelope.wire_text(str(failure))
        self.reply(wire.Error, wire.ErrorR(Code=failure.code.value, Text=text))
