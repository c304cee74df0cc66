"""Saving what the flight recorder holds as an ordinary run's folder."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from perfboard_controller import diagnostics
from perfboard_controller.errors import Code, Failure
from perfboard_controller.runs.store import Store
from perfboard_controller.watch.monitor import Monitor
from perfboard_controller.watch.ring import Ring
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.events import CLOCK
from perfboard_core.manifest import AROUND_DELAY_NS, Pass, Trigger
from perfboard_core.process_list import write_process_list
from perfboard_core.run_files import FRAMES, MARKERS, OUTPUT, process_list_path, recording_name
from perfboard_core.run_folder import RunFolder
from perfboard_core.spec import WatchSpec

_ARMING_TOLERANCE_NS = 50_000_000


class Dump:
    """Made on the event loop once perf has stopped, so that `save` reads nothing that changes."""

    def __init__(self, spec: WatchSpec, trigger: Trigger, ring: Ring, monitor: Monitor) -> None:
        self._spec = spec.recording
        self._ring = ring
        self._has_after = spec.after_s > 0
        self._trigger_ns = trigger_ns = trigger.time_ns
        self._start_ns = trigger_ns - int(spec.before_s * 1e9)
        self._end_ns = trigger_ns + int(spec.after_s * 1e9)
        if trigger.delay:
            self._start_ns = min(self._start_ns, trigger.delay.start_ns - AROUND_DELAY_NS)
            self._end_ns = max(self._end_ns, trigger_ns + AROUND_DELAY_NS)
        self._only_pids = monitor.recent_pids()
        self._cpu_time = monitor.cpu_time_within(*self._held_ns())
        start_s = self._start_ns / 1e9
        self._frames = monitor.frames.since(start_s)
        self._markers = monitor.markers_since(start_s)
        self._marker_diagnostics = list(self._check_markers(monitor, trigger_ns / 1e9))

    def _check_markers(self, monitor: Monitor, trigger_s: float) -> Iterator[Diagnostic]:
        start_s, end_s = (time_ns / 1e9 for time_ns in self._held_ns())
        if lost_bytes := monitor.markers.lost_bytes_since(start_s):
            first_s, last_s = monitor.markers.extent_since(start_s)
            kept_s = (first_s - trigger_s, min(last_s, end_s) - trigger_s)
            yield diagnostics.markers_crowded_out(lost_bytes, kept_s, has_after=self._has_after)
        if monitor.collector.skipped_bytes:
            yield diagnostics.markers_capped(self._spec, monitor.collector.skipped_bytes)
        if monitor.owners.assumed_pid:
            yield diagnostics.markers_without_process(monitor.owners.assumed_pid)

    def save(self, store: Store, folder: RunFolder, output: Path) -> None:
        """Writes to flash, so the event loop calls it in a thread."""
        ring, entry = self._ring, self._describe()
        try:
            log = output.read_bytes() if output.exists() else None  # it may still be growing
            if not store.clear_disk_for(self._needed_bytes(log)):
                raise Failure(Code.NO_SPACE, f"no room for the snapshot: {store.room_advice()}")
            folder.manifest.passes.append(entry)
            for diagnostic in self._check():
                folder.manifest.add_diagnostic(diagnostic)
            folder.save()
            ring.save(folder.partial(entry.data))
        finally:
            ring.path.unlink(missing_ok=True)
        start_ns, end_ns = self._held_ns()
        entry.whole_from_ns = ring.whole_from_ns or None
        if ring.whole_from_ns > start_ns:
            entry.start_ns = min(ring.whole_from_ns, end_ns)
            entry.window_ns = (entry.start_ns, end_ns)
            entry.target_cpu_s = entry.target_user_cpu_s = None  # they are of the longer window
            held_ns, wanted_ns = end_ns - entry.start_ns, self._end_ns - self._start_ns
            holds_trigger = ring.whole_from_ns <= self._trigger_ns
            folder.manifest.add_diagnostic(
                diagnostics.buffer_filled(held_ns, wanted_ns, holds_trigger=holds_trigger)
            )
        write_process_list(process_list_path(folder.path / entry.data), ring.processes.values())
        folder.append(FRAMES, self._frames)
        if self._markers:
            folder.append(MARKERS, self._markers)
        if log is not None:
            folder.append(OUTPUT, log)

    def _needed_bytes(self, log: bytes | None) -> int:
        ring_bytes = self._ring.path.stat().st_blocks * 512
        list_bytes = len(msgspec.json.encode(list(self._ring.processes.values())))
        frame_bytes = 2 * len(self._frames)  # they are copied into usage.json
        return ring_bytes + list_bytes + frame_bytes + len(self._markers) + len(log or b"")

    def _held_ns(self) -> tuple[int, int]:
        """The part of the window in which perf was running."""
        session = self._ring.session
        start_ns = max(self._start_ns, session.start_ns)
        return start_ns, max(start_ns, min(self._end_ns, session.end_ns or self._end_ns))

    def _check(self) -> Iterator[Diagnostic]:
        start_ns, end_ns = self._held_ns()
        if start_ns - self._start_ns > _ARMING_TOLERANCE_NS:
            yield diagnostics.armed_late(end_ns - start_ns, self._end_ns - self._start_ns)
        if self._end_ns - end_ns > _ARMING_TOLERANCE_NS:
            is_early = self._ring.is_stopped_early
            shortened = diagnostics.stopped_for_delay if is_early else diagnostics.ended_early
            yield shortened(end_ns - start_ns, self._end_ns - self._start_ns)
        if "No space left" in self._ring.session.stderr:
            yield diagnostics.memory_folder_full()
        if self._ring.session.was_killed:
            yield diagnostics.perf_killed(self._spec.main_pass.name)
        if self._ring.session.tids:
            yield diagnostics.missed_threads(self._spec, self._spec.main_pass.name)
        yield from self._marker_diagnostics

    def _describe(self) -> Pass:
        name, sampling = self._spec.main_pass.name, self._ring.sampling
        start_ns, end_ns = self._held_ns()
        return Pass(
            name=name,
            data=recording_name(name),
            command=self._ring.session.command,
            events=[CLOCK],
            frequency_hz=sampling.frequency_hz,
            call_graph=sampling.call_graph,
            unwound=sampling.unwinds,
            off_cpu=sampling.off_cpu,
            latency=sampling.latency,
            start_ns=start_ns,
            end_ns=end_ns,
            ended_by="trigger",
            only_pids=self._only_pids,
            window_ns=(start_ns, end_ns),
            ring_bytes=None if sampling.spooled else self._ring.size_bytes,
            target_cpu_s=self._cpu_time and round(self._cpu_time.total_s, 2),
            target_user_cpu_s=self._cpu_time and round(self._cpu_time.user_s, 2),
            per_cpu=self._ring.session.pids is None,
        )
