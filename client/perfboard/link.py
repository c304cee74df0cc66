"""Requests and replies over a connection that is made again when it drops."""

from __future__ import annotations

import itertools
import time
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
        self._connection: Connection | None = self._connect()

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def close(self) -> None:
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
        return message

    def reply_to(self, request_id: int, timeout_s: float = REPLY_TIMEOUT_S) -> wire.Envelope:
        """The first answer. Whatever earlier requests still bring is passed over."""
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s:
            message = self.receive(1)
            if message is not None and message.RequestId == request_id:
                raise_if_refused(message)
                return message
        raise LinkError(f"{pairing.short_name(self.endpoint)} gave no answer in {timeout_s:g} s")

    def ask(
        self,
        message_type: int,
        body: Message | None,
        reply: type[MessageT],
        timeout_s: float = REPLY_TIMEOUT_S,
    ) -> MessageT:
        """Ask once. For requests that must not be repeated."""
        if self._connection and self._connection.has_dropped():
            self.close()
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
