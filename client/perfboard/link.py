"""Requests and replies over a connection that is made again when it drops."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from google.protobuf.message import Message

from perfboard import pairing
from perfboard.connection import Connection, connect
from perfboard.errors import BoardError, LinkError
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MessageT

REPLY_TIMEOUT_S = 120  # a slow board's first trials of perf come before some replies
_RECONNECT_PAUSE_S = 0.3

Result = TypeVar("Result")


def body_of(message: wire.Envelope, kind: type[MessageT]) -> MessageT:
    try:
        return envelope.parse(kind, message.Body)
    except envelope.Unreadable as error:
        raise BoardError(f"the board sent nonsense: {error}", "unreadable") from None


def raise_if_refused(message: wire.Envelope) -> None:
    if message.Type == wire.Error:
        error = body_of(message, wire.ErrorR)
        if error.Code == "unknown-type":
            error.Text += ". The board's perfboard is older than this one: upgrade it"
        raise BoardError(error.Text, error.Code)
    if message.Type == wire.ReportToFront:
        report = body_of(message, wire.ReportToFrontR)
        if report.Status == "refused":
            raise BoardError(report.Error, report.ErrorCode)


class Link:
    def __init__(
        self,
        endpoint: str,
        board_key: str | None,
        patience_s: float,
        ssh_options: Sequence[str] = (),
    ) -> None:
        self.endpoint = endpoint
        self.on_outage: Callable[[LinkError], None] | None = None
        self._connect = partial(connect, endpoint, board_key, ssh_options)
        self._patience_s = patience_s
        self._request_ids = itertools.count(1)
        self._heard_s = time.monotonic()
        self._streams: dict[int, deque[wire.Envelope]] = {}  # what has come, by request id
        self._connection: Connection | None = self._connect()

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def close(self) -> None:
        self._streams.clear()
        if self._connection:
            self._connection.close()
            self._connection = None

    def send(self, message_type: int, body: Message | None = None) -> int:
        request_id = next(self._request_ids)
        frame = envelope.pack(message_type, body, request_id)
        if len(frame) > envelope.MAX_FRAME_BYTES:
            raise BoardError("the request is over the limit of 1 MiB", "invalid")
        if self._connection is None:
            self._connection = self._connect(has_worked=True)
        self._connection.send(frame)
        return request_id

    def receive(self, timeout_s: float) -> wire.Envelope | None:
        if self._connection is None:
            raise LinkError(f"the connection to {pairing.short_name(self.endpoint)} is closed")
        try:
            message = self._connection.receive(timeout_s)
        except LinkError:
            self.close()
            raise
        if message is not None:
            self._heard_s = time.monotonic()
            if not message.HasField("RequestId"):  # about the connection itself, as a revocation is
                raise_if_refused(message)
            elif message.RequestId in self._streams:
                self._streams[message.RequestId].append(message)
        return message

    def open_stream(self, message_type: int, body: Message, most_kept: int | None = None) -> int:
        """Send a request with many answers, which are kept if they come during another call."""
        self._close_if_dropped()
        request_id = self.send(message_type, body)
        self._streams[request_id] = deque(maxlen=most_kept)
        return request_id

    def has_stream(self, request_id: int) -> bool:
        """A stream ends with its connection."""
        return request_id in self._streams

    def next_of_stream(self, request_id: int, timeout_s: float) -> wire.Envelope | None:
        waiting, deadline_s = self._streams[request_id], time.monotonic() + timeout_s
        while not waiting and (left_s := deadline_s - time.monotonic()) > 0:
            self.receive(min(left_s, 1))
        if not waiting:
            return None
        raise_if_refused(message := waiting.popleft())
        return message

    def close_stream(self, request_id: int, ending_type: int | None = None) -> None:
        """`ending_type` is the request that tells the board."""
        if self._streams.pop(request_id, None) is not None and ending_type:
            with contextlib.suppress(BoardError):
                self.send(ending_type)

    def _close_if_dropped(self) -> None:
        if self._connection and self._connection.has_dropped():
            self.close()

    def reply_to(self, request_id: int, timeout_s: float = REPLY_TIMEOUT_S) -> wire.Envelope:
        """The first answer. Whatever earlier requests still bring is passed over."""
        deadline_s = time.monotonic() + timeout_s
        while (left_s := deadline_s - time.monotonic()) > 0:
            message = self.receive(min(left_s, 1))
            if message is not None and message.RequestId == request_id:
                raise_if_refused(message)
                return message
        raise self.no_answer(timeout_s)

    def no_answer(self, timeout_s: float) -> LinkError:
        return LinkError(f"{pairing.short_name(self.endpoint)} gave no answer in {timeout_s:g} s")

    def ask(
        self,
        message_type: int,
        body: Message | None,
        reply: type[MessageT],
        timeout_s: float = REPLY_TIMEOUT_S,
    ) -> MessageT:
        """Ask once. For requests that must not be repeated."""
        self._close_if_dropped()
        return body_of(self.reply_to(self.send(message_type, body), timeout_s), reply)

    def persistently(self, attempt: Callable[[], Result]) -> Result:
        """Repeat what is safe to repeat, until the link has been down for too long."""
        down_since_s = None
        while True:
            try:
                return attempt()
            except LinkError as error:
                self.close()
                if down_since_s is None or self._heard_s > down_since_s:
                    down_since_s = time.monotonic()
                    if self.on_outage and self._patience_s:
                        self.on_outage(error)
                if time.monotonic() - down_since_s >= self._patience_s:
                    raise
                time.sleep(_RECONNECT_PAUSE_S)
