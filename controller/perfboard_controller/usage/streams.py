"""Each subscriber's stream of usage frames."""

from collections.abc import Callable

import msgspec

from perfboard_controller.tasks import Ticker
from perfboard_controller.transport.peer import Peer, Request
from perfboard_controller.usage.frames import (
    MIN_WINDOW_S,
    Board,
    Observed,
    UsageFrame,
    UsageMeter,
    last_frame,
)
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

MAX_RATE_HZ = 100


def _pack(request: Request, frame: UsageFrame, *, is_running: bool) -> bytes:
    text = msgspec.json.encode(frame).decode()
    message = wire.SystemUsageR(IsRunning=int(is_running), JsonResult=text)
    return envelope.pack(wire.TotalUsage, message, request.request_id)


class Streams:
    def __init__(self, board: Board, observed: Callable[[], Observed | None]) -> None:
        self._board = board
        self._observed = observed
        self._streams: dict[Peer, tuple[Request, UsageMeter, Ticker]] = {}

    def __len__(self) -> int:
        return sum(peer.connected for peer in self._streams)

    def start(self, request: Request, rate_hz: int) -> None:
        if not 1 <= rate_hz <= MAX_RATE_HZ:
            self.stop(request, f"Frequency is {rate_hz}: give 1 to {MAX_RATE_HZ} frames a second")
            return
        peer = request.peer
        period_s = 1 / rate_hz
        if peer in self._streams:
            _, meter, old = self._streams[peer]
            old.stop()
            first_s = min(period_s, max(0, old.remaining_s))
        else:
            meter, first_s = UsageMeter(self._board, self._observed), MIN_WINDOW_S
        self._streams[peer] = (request, meter, Ticker(period_s, lambda: self._tick(peer), first_s))

    def stop(self, request: Request, error: str | None = None) -> None:
        self._forget(request.peer)
        request.peer.withdraw(wire.TotalUsage)
        request.peer.send(_pack(request, last_frame(error), is_running=False))

    def close(self) -> None:
        for request, _, _ in list(self._streams.values()):
            self.stop(request)

    def _tick(self, peer: Peer) -> None:
        request, meter, _ = self._streams[peer]
        if peer.connected:
            peer.offer(wire.TotalUsage, _pack(request, meter.next_frame(), is_running=True))
        else:
            self._forget(peer)

    def _forget(self, peer: Peer) -> None:
        if peer in self._streams:
            self._streams.pop(peer)[2].stop()
