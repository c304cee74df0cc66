"""One connected client, and one request from it."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message import Message

from perfboard_controller.errors import Failure
from perfboard_controller.tasks import settle, unless_stopped
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

MAX_UNREAD_BYTES = 8 * 1024 * 1024
MAX_UNREAD_MESSAGES = 1000
_DRAIN_POLL_S = 0.05


class Peer:
    """Replies wait here until the client reads them. Of each stream, only the newest waits."""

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
        self._newest_frames: dict[int, bytes] = {}  # by message type
        self.on_close: set[Callable[[], None]] = set()

    @property
    def is_behind(self) -> bool:
        return self._queued_bytes > MAX_UNREAD_BYTES or len(self._queue) > MAX_UNREAD_MESSAGES

    @property
    def has_unsent(self) -> bool:
        return bool(self._queue)

    def send(self, frame: bytes) -> None:
        if self.connected:
            self._queue.append(frame)
            self._queued_bytes += len(frame)
            self._flush(self)

    def offer(self, message_type: int, frame: bytes) -> None:
        """Send a frame that a later one of its type may replace."""
        if self.connected:
            self._newest_frames[message_type] = frame
            self._flush(self)

    def withdraw(self, message_type: int) -> bytes | None:
        """The offered frame that still waits, which is then not sent."""
        return self._newest_frames.pop(message_type, None)

    def deliver(self, transmit: Callable[[bytes], bool]) -> bool:
        """Pass on what waits, for as long as `transmit` takes it. True when nothing is left."""
        while self._queue:
            if not transmit(self._queue[0]):
                return False
            self._queued_bytes -= len(self._queue.popleft())
        for message_type, frame in list(self._newest_frames.items()):
            if not transmit(frame):
                return False
            del self._newest_frames[message_type]
        return True

    def close(self) -> None:
        self.connected = False
        self._queue.clear()
        self._newest_frames.clear()
        while self.on_close:
            self.on_close.pop()()

    async def while_connected(self, work: Coroutine[Any, Any, None]) -> None:
        """Do the work, but cancel it if the client leaves."""
        gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.on_close.add(notice := partial(settle, gone))
        if not self.connected:
            notice()
        try:
            await unless_stopped(gone, work)
        finally:
            self.on_close.discard(notice)

    async def drained(self) -> None:
        """Wait until the client has taken what is queued, so that bulk delays no other reply."""
        await asyncio.sleep(0)
        while self._queue:
            await asyncio.sleep(_DRAIN_POLL_S)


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
