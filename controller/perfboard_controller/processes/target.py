"""What is being profiled: a command that we launch, processes that we attach to, or a cgroup."""

from __future__ import annotations

import abc
import asyncio
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

from perfboard_controller.errors import Code, Failure
from perfboard_controller.processes import cgroups, procfs
from perfboard_controller.processes.cgroup_lookup import FoundCgroup
from perfboard_controller.processes.child import Child, python_command
from perfboard_controller.processes.family import CgroupFamily, CpuTime, Family
from perfboard_controller.processes.launch_cgroup import LaunchCgroup
from perfboard_controller.processes.launch_policy import Command
from perfboard_controller.processes.procfs import ProcessStat
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.processes.strays import NOTE_PERIOD_S, LaunchNote
from perfboard_controller.tasks import Ticker, first_of, settle

_START_TIMEOUT_S = 30
_STOP_TIMEOUT_S = 10
_EXIT_POLL_S = 0.2


class _RunningTarget(abc.ABC):
    """Processes that are someone else's. They are never signalled."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self.exited: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._ticker = Ticker(_EXIT_POLL_S, self.check)

    @abc.abstractmethod
    def check(self) -> None:
        """Notice whether it has exited."""

    def read_cpu_time(self) -> CpuTime:
        self.family.refresh()
        return self.family.cpu_time

    def release(self) -> bool:
        """They are running already."""
        return False

    async def close(self) -> None:
        self._ticker.stop()


class AttachedTarget(_RunningTarget):
    def __init__(self, roots: list[ProcessStat], family: Family) -> None:
        super().__init__(family)
        self._roots = roots

    @classmethod
    async def create(cls, roots: list[ProcessStat]) -> AttachedTarget:
        return cls(roots, await asyncio.to_thread(Family, roots))

    def check(self) -> None:
        if not any(procfs.is_alive(root) for root in self._roots):
            settle(self.exited)


class CgroupTarget(_RunningTarget):
    """It has exited once the cgroup is removed. A service never has, since it may start again."""

    family: CgroupFamily

    def __init__(
        self, cgroup: FoundCgroup, family: CgroupFamily, on_pids: Callable[[list[int]], None]
    ) -> None:
        super().__init__(family)
        self.cgroup = cgroup
        self.replacements = 0  # how often the cgroup was seen to be a new one
        self._identity = cgroups.identity(cgroup.folder)
        self._on_pids = on_pids
        self.check()

    @classmethod
    async def create(
        cls, cgroup: FoundCgroup, on_pids: Callable[[list[int]], None]
    ) -> CgroupTarget:
        return cls(cgroup, await asyncio.to_thread(CgroupFamily, cgroup.folder), on_pids)

    def check(self) -> None:
        identity = cgroups.identity(self.cgroup.folder)
        if not self.cgroup.is_service and (identity is None or identity != self._identity):
            settle(self.exited)
        elif identity is not None and identity != self._identity:
            self._identity = identity
            self.replacements += 1
        self._on_pids(sorted(self.family.members))


class LaunchedTarget:
    """A command under the launcher. It does not start until `release`."""

    family: Family

    def __init__(
        self, order_path: Path, note: LaunchNote, cgroup: LaunchCgroup, scratch: Scratch
    ) -> None:
        loop = asyncio.get_running_loop()
        self.cgroup = cgroup
        self.exited: asyncio.Future[None] = loop.create_future()
        self.exit_status: int | None = None  # stays None if we had to stop it
        self.error: str | None = None
        self.leftover_count = 0  # descendants that outlived the command
        self.dropped_output_bytes = 0
        self._held: asyncio.Future[int] = loop.create_future()
        self._reaped_cpu_time = CpuTime()  # exact, where the family's last reading is not
        self._is_released = False
        self._is_closing = False
        self._note = note
        self._ticker: Ticker | None = None
        command = python_command("processes.launcher", str(order_path))
        self._launcher = Child(command, scratch, on_stdout=self._on_line)
        self._launcher.exited.add_done_callback(lambda _: self._notice_launcher_exit())

    @classmethod
    async def create(
        cls,
        command: Command,
        output: Path,
        max_output_bytes: int,
        note: LaunchNote,
        scratch: Scratch,
        *,
        records_exec: bool,
    ) -> LaunchedTarget:
        # The order goes by file, so that the command's variables never apply to the launcher.
        order_path = scratch.new_path(".json")
        cgroup = LaunchCgroup(scratch)
        order = {
            "cgroup": cgroup.folder,
            "output": str(output),
            "max_output_bytes": max_output_bytes,
            "records_exec": records_exec,
        }
        order_path.write_text(json.dumps({**dataclasses.asdict(command), **order}))
        target = cls(order_path, note, cgroup, scratch)
        await first_of(target._held, target.exited, timeout_s=_START_TIMEOUT_S)
        root = procfs.read_stat(target._held.result()) if target._held.done() else None
        target.family = await asyncio.to_thread(
            Family, [root] if root else [], target._launcher.pid
        )
        if root is None:
            await target.close()
            raise Failure(Code.FAILED, target.error or "the launcher did not start the command")
        target._update_note()
        target._ticker = Ticker(NOTE_PERIOD_S, target._update_note)
        return target

    @property
    def held_pid(self) -> int | None:
        return None if self._is_released else self._held.result()

    def read_cpu_time(self) -> CpuTime:
        self.family.refresh()
        return max(self.family.cpu_time, self._reaped_cpu_time)

    def _update_note(self) -> None:
        self.family.refresh()
        self._note.update(self.family.members.values())

    def _on_line(self, line: str) -> None:
        facts = json.loads(line)
        if "pid" in facts:
            settle(self._held, facts["pid"])
        elif "stopped" in facts:
            self.leftover_count = facts["stopped"] if self.exit_status is not None else 0
            self.dropped_output_bytes = facts["dropped_bytes"]
        else:
            self.error = facts.get("error")
            self._reaped_cpu_time = CpuTime(facts["cpu_s"], facts["user_cpu_s"])
            if not self._is_closing:
                self.exit_status = facts.get("exit")
            settle(self.exited)

    def _notice_launcher_exit(self) -> None:
        if not self.exited.done():
            cause = self._launcher.last_error_line or "it was killed"
            self.error = f"the command's launcher died: {cause}"
            settle(self.exited)

    def check(self) -> None:
        """The launcher reports an exit by itself."""

    def release(self) -> bool:
        """Whether it was held until now."""
        was_held, self._is_released = not self._is_released, True
        if was_held:
            self._launcher.write(b"!")
        return was_held

    async def close(self) -> None:
        """Stop the command and its descendants."""
        self._is_closing = True
        self._launcher.close_input()
        await self._launcher.finish(_STOP_TIMEOUT_S)
        if not self._launcher.exited.done() or self._launcher.exited.result() != 0:
            # Its orphans have gone to init, so the family may not know of the newest.
            self._update_note()
            await asyncio.to_thread(self._note.kill_all)
        if self._ticker:
            self._ticker.stop()
        self._note.remove()
        await asyncio.to_thread(self.cgroup.remove)


Target = AttachedTarget | CgroupTarget | LaunchedTarget
