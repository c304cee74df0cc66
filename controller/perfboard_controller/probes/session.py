"""The daemon's side of probing: a helper whose calls become marker lines."""

from __future__ import annotations

import asyncio
import os
import re
from collections import deque

import msgspec

from perfboard_controller.errors import Code, Failure
from perfboard_controller.markers.hub import Collector
from perfboard_controller.probes import diagnostics, uprobes
from perfboard_controller.probes.messages import FLUSH, ProbeLine, ProbeTask
from perfboard_controller.processes import procfs
from perfboard_controller.processes.child import Child, python_command
from perfboard_controller.processes.target import CgroupTarget, Target
from perfboard_controller.runs.resolve import ResolvedTarget
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of, settle
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.spec import RecordingSpec

_START_TIMEOUT_S = 120
_FLUSH_TIMEOUT_S = 5
_STOP_TIMEOUT_S = 120  # each event takes the kernel up to 75 ms to let go of
_decode_line = msgspec.json.Decoder(ProbeLine).decode


class ProbeSession:
    """It does nothing for a recording that has no probes."""

    def __init__(self, services: Services, spec: RecordingSpec, resolved: ResolvedTarget) -> None:
        self._services = services
        self._spec = spec
        self._resolved = resolved
        self._helper: Child | None = None
        self._answers: deque[asyncio.Future[None]] = deque()
        self._found: list[Diagnostic] = []
        self._at_flush: list[Diagnostic] = []
        self._refusal: Failure | None = None
        self.cpu_s = 0.0

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """With those that held when the markers were last drained."""
        return [*self.lasting_diagnostics, *self._at_flush]

    @property
    def lasting_diagnostics(self) -> list[Diagnostic]:
        problem = self._helper.problem if self._helper else ""
        return [*self._found, *([diagnostics.helper_failed(problem)] if problem else [])]

    async def start(self, target: Target | None, markers: Collector) -> None:
        """The probes are in place when it returns. Call `stop` even if it raises."""
        if not self._spec.probes:
            return
        task = self._task(target)
        self._check_shadow_stacks(task.pids)
        scratch, self._markers = self._services.scratch, markers
        path = scratch.new_path(".json")
        path.write_bytes(msgspec.json.encode(task))
        command = python_command("probes.helper", str(path))
        self._helper = helper = Child(command, scratch, on_stdout=self._on_line)
        helper.exited.add_done_callback(lambda _: uprobes.remove_abandoned())
        self._services.markers.flushers.append(self._flush)
        try:
            is_ready = await self._await_answer(helper, _START_TIMEOUT_S)
        finally:
            path.unlink()
        if not is_ready:
            problem = helper.problem or f"it took more than {_START_TIMEOUT_S} s"
            self._helper = None
            self._services.markers.flushers.remove(self._flush)
            await helper.finish(0)
            raise self._refusal or Failure(Code.FAILED, f"the probes were not placed: {problem}")

    def _check_shadow_stacks(self, pids: list[int]) -> None:
        """x86 kernels may run a probed `call` without updating one, and its return then faults."""
        command = self._resolved.command
        is_asked_for = command and re.search(
            r"[=,]SHSTK", command.environment.get("GLIBC_TUNABLES", "")
        )
        if is_asked_for or any(
            "shstk" in procfs.status_field(pid, "x86_Thread_features") for pid in pids
        ):
            cause = "the target uses a shadow stack, with which a probe could crash it"
            raise Failure(Code.UNSUPPORTED, cause, "start it without SHSTK in GLIBC_TUNABLES")

    def _task(self, target: Target | None) -> ProbeTask:
        task = ProbeTask(
            probes=self._spec.probes,
            host_symbols=self._spec.probe_symbols,
            max_hits_per_s=self._services.config.probes.max_hits_per_s,
            pids=target.family.living_pids() if target else [],
            is_wide=target is None or self._resolved.with_system,
        )
        if isinstance(target, CgroupTarget):
            task.is_wide, task.cgroup = True, os.fsencode(target.cgroup.folder)
        if command := self._resolved.command:
            task.program = os.fsencode(os.path.join(command.directory, command.path))
            task.directory = os.fsencode(command.directory)
            task.search_path, task.library_path, task.preloaded = (
                os.fsencode(command.environment.get(name, ""))
                for name in ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
            )
        return task

    def _on_line(self, text: str) -> None:
        line = _decode_line(text)
        if line.markers:
            self._markers.on_lines(line.markers.encode())
        if line.diagnostics is not None:
            self._found = line.diagnostics
        if line.refusal:
            self._refusal = Failure(Code(line.refusal[0]), *line.refusal[1:])
        if line.is_answer:
            self._at_flush = line.at_flush
            if self._answers:  # its last is to the end of its input
                settle(self._answers.popleft())

    async def _await_answer(self, helper: Child, timeout_s: float) -> bool:
        answer: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._answers.append(answer)
        await first_of(answer, helper.exited, timeout_s=timeout_s)
        return answer.done()

    async def _flush(self) -> None:
        if self._helper and not self._helper.exited.done():
            self._helper.write(FLUSH)
            await self._await_answer(self._helper, _FLUSH_TIMEOUT_S)

    async def stop(self) -> list[Diagnostic]:
        """Remove the probes. Returns all that there is to say about them."""
        if self._helper is None:
            return []
        self._services.markers.flushers.remove(self._flush)
        self._helper.close_input()
        await self._helper.finish(_STOP_TIMEOUT_S)
        self.cpu_s += self._helper.cpu_s
        found, self._found, self._helper = self.diagnostics, [], None
        self._at_flush = []
        self._answers.clear()
        return found
