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
from perfboard_controller.errors import Code, Failure
from perfboard_controller.perf.buffers import ring_pages, start_recording
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.session import Session
from perfboard_controller.processes import procfs
from perfboard_controller.processes.child import run_helper
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.services import Services
from perfboard_controller.watch.monitor import Monitor
from perfboard_controller.watch.spool import Spool
from perfboard_controller.worker_messages import UnwinderTask
from perfboard_core.process_list import SavedProcess, write_process_list
from perfboard_core.run_files import process_list_path
from perfboard_core.spec import WatchSpec

# What a busy CPU writes in a second, besides its samples, at about 2,000 switches a second.
_SWITCH_BYTES_PER_S = 200_000
_OFF_CPU_BYTES_PER_S = 1_000_000
_INTERRUPT_BYTES_PER_S = 500_000  # at about 3,000 a second
_SAMPLE_BYTES = 400  # without a copy of the stack
_SWITCH_BYTES = 400  # with --latency, and with its share of wake-ups
_FILLING_CHECK_S = 0.05
_MEMORY_SHARE = 1 / 16
_OPTIONAL_MEMORY_SHARE = 1 / 32  # for copies of the stack that nobody asked for
_UNWINDING_TIMEOUT_S = 300
_MIN_RING_BYTES = 64 * 1024
# With a spool, samples only pass through perf's own buffer.
_MIN_PASSING_PAGES = 8
_MAX_PASSING_BYTES = 2 * MIB


def _window_bytes(spec: WatchSpec, sampling: Sampling) -> float:
    """What one busy CPU writes in the time that is kept."""
    sample_bytes = _SAMPLE_BYTES + sampling.stack_bytes * (sampling.call_graph == "dwarf")
    rate = sampling.frequency_hz * sample_bytes
    rate += _OFF_CPU_BYTES_PER_S if spec.recording.off_cpu else _SWITCH_BYTES_PER_S
    rate += _INTERRUPT_BYTES_PER_S * sampling.latency
    return rate * (spec.window_s + 1)


def pages_for_window(spec: WatchSpec, sampling: Sampling, services: Services) -> int:
    """For each CPU: enough for the window, within a share of the memory."""
    cpus = os.cpu_count() or 1
    memory_bytes = services.board.readings.take().memory_total_bytes
    if spec.buffer_mib:
        total_bytes = min(spec.buffer_mib * MIB, memory_bytes // 4)
    else:
        is_optional = spec.recording.call_graph == "auto" and sampling.call_graph == "dwarf"
        share = _OPTIONAL_MEMORY_SHARE if is_optional else _MEMORY_SHARE
        wanted_bytes = 1 << int(_window_bytes(spec, sampling)).bit_length()
        total_bytes = min(wanted_bytes * cpus, int(memory_bytes * share))
    # perf writes the ring into the scratch folder, which must have room for it twice over.
    room_bytes = shutil.disk_usage(services.scratch.path).free // 2
    return ring_pages(max(_MIN_RING_BYTES, min(total_bytes, room_bytes) // cpus), sharers=2)


def holds_window(spec: WatchSpec, sampling: Sampling, services: Services) -> bool:
    size_bytes = pages_for_window(spec, sampling, services) * mmap.PAGESIZE
    return size_bytes >= _window_bytes(spec, sampling)


@dataclasses.dataclass
class Ring:
    session: Session
    sampling: Sampling
    path: Path  # in RAM
    processes: dict[int, SavedProcess] = dataclasses.field(default_factory=dict)
    spool: Spool | None = None
    is_stopped_early: bool = False  # so that it would not overwrite the trigger's delay
    whole_from_ns: int = 0  # before this, it is known to have lost samples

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

    async def half_filled(self) -> None:
        """Returns when switches may have overwritten half of what one CPU's ring holds now."""
        has_copies = self.sampling.call_graph == "dwarf" and not self.sampling.has_plain_waits
        switch_bytes = _SWITCH_BYTES + 2 * self.sampling.stack_bytes * has_copies
        last_count = procfs.switch_count() + self.size_bytes // 2 // switch_bytes
        while procfs.switch_count() < last_count:
            await asyncio.sleep(_FILLING_CHECK_S)

    async def stop(self) -> None:
        if self.spool:
            self.spool.stop()
        await self.session.stop()

    async def unwind(self, scratch: Scratch) -> None:
        """Once perf has stopped: replace the copies of the stack, while they are still in RAM."""
        raw, unwound = self.path, scratch.new_path(".data")
        try:
            if self.spool:
                raw = scratch.new_path(".data")
                await asyncio.to_thread(self.save, raw)
                self.spool = None
            await asyncio.to_thread(
                write_process_list, process_list_path(raw), self.processes.values()
            )
            task = UnwinderTask(
                output=os.fsencode(unwound), snapshot=os.fsencode(raw), ring_bytes=self.size_bytes
            )
            answer, problem = await run_helper("unwinder", task, scratch, _UNWINDING_TIMEOUT_S)
        finally:
            for path in (self.path, raw, process_list_path(raw)):
                path.unlink(missing_ok=True)
            self.path = unwound
        if problem:
            unwound.unlink(missing_ok=True)
            raise Failure(Code.FAILED, f"the snapshot could not be unwound: {problem}")
        if not self.sampling.spooled:
            self.whole_from_ns = int(answer)

    def save(self, destination: Path) -> None:
        if self.spool:
            self.whole_from_ns = self.spool.save(destination)
        else:
            shutil.copyfile(self.path, destination)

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
