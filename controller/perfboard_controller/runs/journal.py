"""What a run writes down as it goes: usage frames and the program's markers."""

import asyncio
import time

import msgspec

from perfboard_controller.config import MIB
from perfboard_controller.tasks import Ticker
from perfboard_controller.usage.frames import UsageFrame, UsageMeter
from perfboard_core.run_files import FRAMES, MARKERS
from perfboard_core.run_folder import RunFolder

MAX_MARKER_BYTES = 64 * MIB
_FRAME_PERIOD_S = 0.1
_FAST_FRAMES = 3000  # five minutes; after them, one frame a second keeps a long run small
_FRAMES_PER_FLUSH = 10


def stored_line(frame: UsageFrame) -> bytes:
    return msgspec.json.encode({**frame, "monotonic_ns": time.monotonic_ns()}) + b"\n"


class Journal:
    def __init__(self, folder: RunFolder, meter: UsageMeter) -> None:
        self.dropped_marker_bytes = 0
        self._folder = folder
        self._meter = meter
        self._pending: dict[str, list[bytes]] = {FRAMES: [], MARKERS: []}
        self._marker_room_bytes = MAX_MARKER_BYTES
        self._ticks = 0
        self._ticker = Ticker(_FRAME_PERIOD_S, self._tick)
        self._flushing = asyncio.Lock()
        self._flush_task: asyncio.Task[None] | None = None

    def add_markers(self, lines: bytes) -> None:
        if len(lines) > self._marker_room_bytes:
            self._marker_room_bytes = 0
            self.dropped_marker_bytes += len(lines)
        else:
            self._marker_room_bytes -= len(lines)
            self._pending[MARKERS].append(lines)
            self._flush_soon()

    def _tick(self) -> None:
        self._ticks += 1
        is_whole_second = self._ticks % _FRAMES_PER_FLUSH == 0
        if is_whole_second or self._ticks < _FAST_FRAMES:
            self._pending[FRAMES].append(stored_line(self._meter.next_frame()))
        if is_whole_second:
            self._flush_soon()

    def _flush_soon(self) -> None:
        if self._flush_task is None or self._flush_task.done():
            self._flush_task = asyncio.create_task(self.flush())

    async def flush(self) -> None:
        async with self._flushing:
            for name in (FRAMES, MARKERS):
                data, self._pending[name] = b"".join(self._pending[name]), []
                try:
                    if data:
                        await asyncio.to_thread(self._folder.append, name, data)
                except OSError:  # a full disk, which ends the run and is reported there
                    self.dropped_marker_bytes += len(data) if name == MARKERS else 0

    async def close(self) -> None:
        self._ticker.stop()
        await self.flush()
