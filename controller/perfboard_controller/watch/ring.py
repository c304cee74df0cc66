"""perf's ring buffer: it is overwritten in the kernel, and written out only when perf stops.

Where that does not work, a `Spool` takes its place.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import mmap
import os
import shutil
from pathlib import Path

from perfboard_controller.config import MIB
from perfboard_controller.perf.buffers import ring_pages, start_recording
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.session import Session
from perfboard_controller.processes import procfs
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.services import Services
from perfboard_controller.watch.monitor import Monitor
from perfboard_controller.watch.spool import Spool
from perfboard_core.process_list import SavedProcess
from perfboard_core.spec import WatchSpec

# What a busy CPU writes in a second, besides its samples, at about 2,000 switches a second.
_SWITCH_BYTES_PER_S = 200_000
_OFF_CPU_BYTES_PER_S = 1_000_000
_SAMPLE_BYTES = {None: 100, "fp": 400, "dwarf": 8800}
_MEMORY_SHARE = 1 / 16
_MIN_RING_BYTES = 64 * 1024
# With a spool, samples only pass through perf's own buffer.
_MIN_PASSING_PAGES = 8
_MAX_PASSING_BYTES = 2 * MIB


def pages_for_window(spec: WatchSpec, frequency_hz: int, services: Services) -> int:
    """For each CPU: enough for the window, within a share of the memory."""
    cpus = os.cpu_count() or 1
    memory_bytes = services.board.readings.take().memory_total_bytes
    if spec.buffer_mib:
        total_bytes = min(spec.buffer_mib * MIB, memory_bytes // 4)
    else:
        rate = frequency_hz * _SAMPLE_BYTES[spec.recording.call_graph]
        rate += _OFF_CPU_BYTES_PER_S if spec.recording.off_cpu else _SWITCH_BYTES_PER_S
        wanted_bytes = 1 << int(rate * (spec.window_s + 1)).bit_length()
        total_bytes = min(wanted_bytes * cpus, int(memory_bytes * _MEMORY_SHARE))
    # perf writes the ring into the scratch folder, which must have room for it twice over.
    room_bytes = shutil.disk_usage(services.scratch.path).free // 2
    return ring_pages(max(_MIN_RING_BYTES, min(total_bytes, room_bytes) // cpus), sharers=2)


@dataclasses.dataclass
class Ring:
    session: Session
    sampling: Sampling
    path: Path  # in RAM
    processes: dict[int, SavedProcess] = dataclasses.field(default_factory=dict)
    spool: Spool | None = None

    @classmethod
    async def start(
        cls, features: PerfFeatures, sampling: Sampling, monitor: Monitor, scratch: Scratch
    ) -> Ring:
        """With -p, perf loses the names of later processes, so -a is used wherever it may be."""
        path = scratch.new_path(".data")
        scope = None if features.system_wide else monitor.family
        pages = sampling.ring_pages or 0
        passing_pages = min(
            max(pages // 4, _MIN_PASSING_PAGES), _MAX_PASSING_BYTES // mmap.PAGESIZE
        )
        wanted = dataclasses.replace(
            sampling, ring_pages=passing_pages if sampling.spooled else pages
        )
        session, granted = await start_recording(features, wanted, path, scope, scratch)
        ring = cls(session, sampling if sampling.spooled else granted, path)
        try:
            if sampling.spooled:
                ring.spool = Spool(path, ring.size_bytes * (os.cpu_count() or 1))
            await ring.note_processes(monitor.recent_pids())
        except BaseException:
            await ring.discard()
            raise
        return ring

    @property
    def size_bytes(self) -> int:
        return (self.sampling.ring_pages or 0) * mmap.PAGESIZE

    async def note_processes(self, pids: list[int] | None) -> None:
        """Save names and maps now: perf looks only when it stops, and some will have gone.

        None is every process. Otherwise, those that are no longer listed are forgotten.
        """
        found = self.processes | await asyncio.to_thread(_describe_processes, pids)
        self.processes = (
            found if pids is None else {pid: found[pid] for pid in pids if pid in found}
        )

    async def stop(self) -> None:
        if self.spool:
            self.spool.stop()
        await self.session.stop()

    def save(self, destination: Path) -> int:
        """Returns the time before which it is known to have lost samples, or 0."""
        if self.spool:
            return self.spool.save(destination)
        shutil.copyfile(self.path, destination)
        return 0

    async def discard(self) -> None:
        if self.spool:
            self.spool.stop()
        await self.session.abandon()
        self.path.unlink(missing_ok=True)
        self.processes = {}


def _describe_processes(pids: list[int] | None) -> dict[int, SavedProcess]:
    found = {}
    for process in procfs.read_all(procfs.list_pids() if pids is None else pids):
        folder = f"/proc/{process.pid}"
        maps = [line for line in procfs.read_text(f"{folder}/maps").splitlines() if "xp " in line]
        with contextlib.suppress(OSError):
            threads = {
                int(tid): procfs.read_text(f"{folder}/task/{tid}/comm")
                for tid in os.listdir(f"{folder}/task")
            }
            if maps:
                found[process.pid] = SavedProcess(
                    process.pid, process.parent_pid, threads, "\n".join(maps)
                )
    return found
