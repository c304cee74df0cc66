"""Saving what the flight recorder holds as an ordinary run's folder."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec

from perfboard_controller.errors import Code, Failure
from perfboard_controller.runs import verdict
from perfboard_controller.runs.store import Store
from perfboard_controller.watch.ring import Ring
from perfboard_core.events import CLOCK
from perfboard_core.files import write_durably
from perfboard_core.manifest import Pass
from perfboard_core.run_files import FRAMES, MARKERS, OUTPUT
from perfboard_core.run_folder import RunFolder

PASS_NAME = "snapshot"
_ARMING_TOLERANCE_NS = 50_000_000


@dataclass(frozen=True)
class Snapshot:
    ring: Ring  # stopped
    window_ns: tuple[int, int]  # as it was asked for
    only_pids: list[int] | None
    frames: bytes
    markers: bytes
    output: Path

    def save(self, store: Store, folder: RunFolder) -> None:
        """Writes to flash, so the event loop calls it in a thread."""
        ring = self.ring
        try:
            if not store.clear_disk_for(ring.path.stat().st_size + len(self.markers)):
                raise Failure(Code.NO_SPACE, f"no room for the snapshot: {store.room_advice()}")
            entry = self._describe(folder)
            folder.manifest.passes.append(entry)
            folder.save()
            shutil.copyfile(ring.path, folder.partial(entry.data))
        finally:
            ring.path.unlink(missing_ok=True)
        processes = msgspec.json.encode({"format": 1, "processes": list(ring.processes.values())})
        write_durably(folder.path / f"perf-{PASS_NAME}.processes.json", [processes])
        folder.append(FRAMES, self.frames)
        if self.markers:
            folder.append(MARKERS, self.markers)
        if self.output.exists():
            shutil.copyfile(self.output, folder.partial(OUTPUT))

    def _describe(self, folder: RunFolder) -> Pass:
        session, sampling = self.ring.session, self.ring.sampling
        wanted_start_ns, wanted_end_ns = self.window_ns
        start_ns = max(wanted_start_ns, session.start_ns)
        end_ns = max(start_ns, min(wanted_end_ns, session.end_ns or wanted_end_ns))
        causes = {
            "the recorder had only just been armed": start_ns - wanted_start_ns,
            "the target or the recorder ended": wanted_end_ns - end_ns,
        }
        for cause, missing_ns in causes.items():
            if missing_ns > _ARMING_TOLERANCE_NS:
                remedy = "ask for a shorter window, or take the snapshot as it is"
                wanted_ns = wanted_end_ns - wanted_start_ns
                folder.manifest.add_diagnostic(
                    verdict.short_buffer(end_ns - start_ns, wanted_ns, cause, remedy)
                )
        if "No space left" in session.stderr:
            folder.manifest.add_diagnostic(verdict.memory_folder_full())
        if session.was_killed:
            folder.manifest.add_diagnostic(verdict.perf_killed(PASS_NAME))
        return Pass(
            name=PASS_NAME,
            data=f"perf-{PASS_NAME}.data",
            command=session.command,
            events=[CLOCK],
            frequency_hz=sampling.frequency_hz,
            call_graph=sampling.call_graph,
            off_cpu=sampling.off_cpu,
            start_ns=start_ns,
            end_ns=end_ns,
            ended_by="trigger",
            only_pids=self.only_pids,
            window_ns=(start_ns, end_ns),
            ring_bytes=self.ring.size_bytes,
        )
