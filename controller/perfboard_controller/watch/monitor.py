"""What the daemon itself follows while a watch lasts: usage, markers and the target's processes."""

import asyncio
import time
from collections import deque

from perfboard_controller.config import MIB
from perfboard_controller.perf.counts import Count
from perfboard_controller.processes.family import CpuTime, Family
from perfboard_controller.runs.journal import stored_line
from perfboard_controller.runs.manager import RunManager
from perfboard_controller.services import Services
from perfboard_controller.tasks import Ticker
from perfboard_controller.usage.frames import UsageMeter
from perfboard_controller.watch.history import History
from perfboard_controller.watch.owners import Owners
from perfboard_controller.watch.triggers import Triggers
from perfboard_controller.watch.wakeups import WakeupWatcher

_FRAME_PERIOD_S = 0.25
_FRAME_HISTORY_BYTES = 12 * MIB
_MARKER_HISTORY_BYTES = 8 * MIB
_SAVING_S = 10  # history is kept this much longer than the window, for a slow save


def _to_ns(time_s: float) -> int:
    return round(time_s * 1e9)


class Monitor:
    """Keeps the last seconds of each for a snapshot, and shows what is new to the triggers."""

    counts: tuple[Count, ...] = ()

    def __init__(
        self, services: Services, runs: RunManager, window_s: float, triggers: Triggers
    ) -> None:
        self._keep_s = window_s + _SAVING_S
        self._converter_lock = services.converter_lock
        self._runs = runs
        self._own_busy_cpus = 0  # as the last frame ended
        self._triggers = triggers
        self.frames = History(self._keep_s, _FRAME_HISTORY_BYTES)
        self.markers = History(self._keep_s, _MARKER_HISTORY_BYTES)
        self.owners = Owners()
        self.collector = services.markers.collect(self._take_markers)
        self.wakeups: WakeupWatcher | None = None
        self._pids_seen_s: dict[int, float] = {}
        self._cpu_times: deque[tuple[int, CpuTime]] = deque(  # each after the time that it was read
            maxlen=round(self._keep_s / _FRAME_PERIOD_S)
        )
        self._meter = UsageMeter(services.board, lambda: self)
        self._frame_s = time.monotonic()
        self._ticker = Ticker(_FRAME_PERIOD_S, self._take_frame)

    @property
    def family(self) -> Family | None:
        return self.collector.family

    def progress(self) -> None:
        """A watch is not a run."""

    def recent_pids(self) -> list[int] | None:
        """The target's processes, with those that exited lately. None if there is no target."""
        if not self.family:
            return None
        # One may exit before the next frame.
        self._pids_seen_s |= dict.fromkeys(self.family.members, time.monotonic())
        return sorted(self._pids_seen_s)

    def cpu_time_within(self, start_ns: int, end_ns: int) -> CpuTime | None:
        """The target's, between the first and the last reading in this stretch."""
        inside = [used for time_ns, used in self._cpu_times if start_ns <= time_ns <= end_ns]
        return inside[-1].since(inside[0]) if inside else None

    def _take_frame(self) -> None:
        frame = self._meter.next_frame()
        start_s, self._frame_s = self._frame_s, time.monotonic()
        self.frames.add(stored_line(frame))
        if self.family:
            self.owners.follow(self.family)
            self._cpu_times.append((_to_ns(self._frame_s), self.family.cpu_time))
            oldest_s = self._frame_s - self._keep_s
            recent = {pid: seen_s for pid, seen_s in self._pids_seen_s.items() if seen_s > oldest_s}
            self._pids_seen_s = recent | dict.fromkeys(self.family.members, self._frame_s)
        is_converting, background = self._converter_lock.locked(), self._runs.background
        earlier_cpus = self._own_busy_cpus
        self._own_busy_cpus = background.count_busy_cpus() if background else 0
        self._triggers.check_usage(
            frame,
            start_s,
            self._frame_s,
            is_converting=is_converting and not background,
            excused_cpus=max(earlier_cpus, self._own_busy_cpus),
        )
        self.check_wakeups()

    def check_wakeups(self) -> None:
        for trigger in self.wakeups.check() if self.wakeups else ():
            self._triggers.check_delay(trigger)

    def _take_markers(self, lines: bytes) -> None:
        lines = self.owners.complete(lines, self.family)
        trigger = self._triggers.due.trigger
        trigger_ns = trigger.result().time_ns if trigger.done() else None
        arrived_s = self.markers.add(lines, trigger_ns=trigger_ns)
        self._triggers.check_markers(lines, _to_ns(arrived_s))

    def markers_since(self, start_s: float) -> bytes:
        """The history, and what it has lost of the spans that the rules name."""
        first_ns, last_ns = map(_to_ns, self.markers.extent_since(start_s))
        restored = (
            span.missing_lines(first_ns, last_ns)
            for span in self._triggers.watched_spans()
            if span.end.arrived_ns >= _to_ns(start_s)
        )
        return b"".join([*restored, self.markers.since(start_s)])

    async def close(self) -> None:
        self._ticker.stop()
        if wakeups := self.wakeups:
            self.wakeups = None
            wakeups.finish()
            await asyncio.to_thread(wakeups.close)
        await self.collector.close()
        self.frames = self.markers = History(0, 0)  # an ended watch is kept, for its status
