"""perf's ring buffer: it is overwritten in the kernel, and written out only when perf stops."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import mmap
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from perfboard_controller.perf.commands import Abilities, Sampling
from perfboard_controller.perf.recorder import start_recording
from perfboard_controller.perf.session import Session
from perfboard_controller.processes import procfs
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.scratch import Scratch


@dataclasses.dataclass
class Ring:
    session: Session
    sampling: Sampling
    path: Path  # in RAM
    processes: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)

    @classmethod
    async def start(
        cls, abilities: Abilities, sampling: Sampling, family: Family | None, scratch: Scratch
    ) -> Ring:
        """With -p, perf loses the names of later processes, so -a is used wherever it may be."""
        path = scratch.new_path(".data")
        scope = None if abilities.system_wide else family
        return cls(*await start_recording(abilities, sampling, path, scope, scratch), path)

    @property
    def size_bytes(self) -> int:
        return (self.sampling.ring_pages or 0) * mmap.PAGESIZE

    async def note_processes(self, pids: Iterable[int] | None) -> None:
        """Save names and maps now: perf looks only when it stops, and some will have gone."""
        wanted = None if pids is None else list(pids)
        self.processes |= await asyncio.to_thread(_describe_processes, wanted)

    async def discard(self) -> None:
        await self.session.abandon()
        self.path.unlink(missing_ok=True)


def _describe_processes(pids: list[int] | None) -> dict[int, dict[str, Any]]:
    found = {}
    for process in procfs.read_all(procfs.list_pids() if pids is None else pids):
        folder = f"/proc/{process.pid}"
        maps = [line for line in procfs.read_text(f"{folder}/maps").splitlines() if "xp " in line]
        with contextlib.suppress(OSError):
            threads = {
                tid: procfs.read_text(f"{folder}/task/{tid}/comm")
                for tid in os.listdir(f"{folder}/task")
            }
            if maps:
                found[process.pid] = {
                    "pid": process.pid,
                    "ppid": process.parent_pid,
                    "threads": threads,
                    "maps": "\n".join(maps),
                }
    return found
