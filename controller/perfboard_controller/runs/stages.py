"""The recording half of a run: its target, and its stages of passes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

from perfboard_controller import diagnostics
from perfboard_controller.errors import Code, Failure, Problem
from perfboard_controller.perf.counts import Count
from perfboard_controller.perf.session import Session
from perfboard_controller.probes.session import ProbeSession
from perfboard_controller.processes.child import describe_exit
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.target import LaunchedTarget, Target
from perfboard_controller.runs.callers import choose_callers
from perfboard_controller.runs.journal import Journal
from perfboard_controller.runs.measurement import Measurement
from perfboard_controller.runs.resolve import ResolvedTarget
from perfboard_controller.runs.scopes import prepare_cgroup
from perfboard_controller.runs.space_guard import SpaceGuard
from perfboard_controller.runs.state import Cause
from perfboard_controller.services import Services
from perfboard_controller.tasks import all_of, settle, unless_stopped
from perfboard_controller.usage.frames import Observed, UsageMeter
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.run_files import OUTPUT
from perfboard_core.run_folder import RunFolder
from perfboard_core.spec import RecordingSpec

# What a later start finds in the manifest, if this daemon is killed before it has the counts.
COUNT_NOT_SAVED = "the daemon stopped before its count was saved"
_SHUTDOWN_STOP_S = 3


class StageRunner:
    def __init__(
        self, services: Services, folder: RunFolder, spec: RecordingSpec, resolved: ResolvedTarget
    ) -> None:
        self.spec = spec
        self.stage_started_s: float | None = None  # None while perf is attaching
        self.early_diagnostics: list[Diagnostic] = []  # what is known to be missing from the start
        self._services = services
        self._folder = folder
        self._resolved = resolved
        self._add_diagnostic = folder.manifest.add_diagnostic
        self._stages = [
            [Measurement(services, folder, resolved.features, spec, each) for each in stage]
            for stage in spec.stages
        ]
        self._target: Target | None = None
        self._probes = ProbeSession(services, spec, resolved)
        self._launches: list[LaunchedTarget] = []  # those that have been closed
        self._daemon_cpu_s = time.process_time()
        self._recorded_s = 0.0
        self._is_closed = False

    def begin(self, run: Observed, on_stage_start: Callable[[], None]) -> None:
        self._on_stage_start = on_stage_start
        self._journal = Journal(self._folder, UsageMeter(self._services.board, lambda: run))
        is_background = self.spec.storage.is_background
        on_lines = (lambda lines: None) if is_background else self._journal.add_markers
        self._markers = self._services.markers.collect(on_lines)

    @property
    def _measurements(self) -> list[Measurement]:
        return [measurement for stage in self._stages for measurement in stage]

    @property
    def family(self) -> Family | None:
        return self._target.family if self._target else None

    @property
    def counts(self) -> list[Count]:
        return [] if self._is_closed else [c for each in self._measurements for c in each.counts]

    def profile_pass(self, index: int) -> Measurement:
        return self._stages[index][0]

    def stage_duration_s(self, index: int) -> float:
        durations = [each.duration_s for each in self._stages[index] if each.duration_s is not None]
        return max(durations, default=0) if all(durations) else 0

    async def prepare(self) -> None:
        for diagnostic in (
            *self.spec.ignored,
            *diagnostics.check_features(self._resolved.features),
        ):
            self._add_diagnostic(diagnostic)
        callers = await choose_callers(self._services, self._resolved, self.spec)
        for measurement in self._measurements:
            await measurement.prepare(callers)
        unavailable = [
            result for each in self._measurements for result in each.unavailable_events()
        ]
        self.early_diagnostics = list(diagnostics.check_events(unavailable))
        for diagnostic in self.early_diagnostics:
            self._add_diagnostic(diagnostic)

    async def record(self, index: int, stop: asyncio.Future[Cause]) -> None:
        """Run one stage to its end. Its perfs have all exited when this returns."""
        stage = self._stages[index]
        self.stage_started_s = None
        guard = SpaceGuard(self._services, self._folder, self.spec)
        tasks: list[asyncio.Task[Any]] = []
        try:
            if not await self._attach(index, stop) or stop.done():
                return
            self._folder.manifest.event_totals = [
                total for each in stage for total, _ in each.results(Problem(COUNT_NOT_SAVED))
            ]
            await asyncio.to_thread(self._folder.save)
            now_ns = time.monotonic_ns()
            released_ns = now_ns if self._target and self._target.release() else 0
            self.stage_started_s = time.monotonic()
            self._on_stage_start()
            if self._services.converter_lock.locked():
                is_own = index > 0 and self.spec.storage.conversion == "early"
                self._add_diagnostic(diagnostics.overlapped(is_own=is_own))
            tasks = [
                asyncio.create_task(each.run(self._target, stop, released_ns)) for each in stage
            ]
            guarding = asyncio.create_task(guard.watch(stop))
            try:
                await asyncio.gather(*tasks)
            finally:
                guarding.cancel()
                self._recorded_s += time.monotonic() - self.stage_started_s
        except BaseException:
            settle(stop, Cause.FAILURE)
            raise
        finally:
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(*(each.stop() for each in stage))
            await self._services.markers.drain()
            await self._journal.flush()
            if stop.done() and stop.result() is Cause.CANCEL:
                self._note_cancel()
        if isinstance(self._target, LaunchedTarget) and self._target.error:
            raise Failure(Code.FAILED, self._target.error)

    def _note_cancel(self) -> None:
        if self._recorded_s and any(each.was_cut_short for each in self._measurements):
            durations = [self.stage_duration_s(each) for each in range(len(self._stages))]
            wanted_s = sum(durations) if all(durations) else 0
            self._add_diagnostic(diagnostics.stopped_early(self._recorded_s, wanted_s))

    async def _attach(self, index: int, stop: asyncio.Future[Cause]) -> bool:
        """False if the stage cannot be run, as its target has gone."""
        if index == 0:
            await self._open_target()
        elif self._has_target_gone() and not await self._relaunch():
            return False
        try:
            await unless_stopped(stop, self._attach_all(self._stages[index]))
        except Failure:
            # It may have exited in the moment that perf took to start.
            await asyncio.sleep(0.1)
            if index == 0 or not self._has_target_gone():
                raise
            await asyncio.gather(*(each.discard() for each in self._stages[index]))
            if not await self._relaunch():
                return False
            await unless_stopped(stop, self._attach_all(self._stages[index]))
        return True

    async def _attach_all(self, stage: list[Measurement]) -> None:
        await all_of(*(each.attach(self._target) for each in stage))

    def _has_target_gone(self) -> bool:
        if self._target:
            self._target.check()
        return self._target is not None and self._target.exited.done()

    async def _open_target(self) -> None:
        if self.spec.storage.is_background:
            return  # it has no target, and must not make every program write its spans
        output = self._folder.partial(OUTPUT)
        self._target = await self._resolved.open(self._services, self._markers, output)
        await prepare_cgroup(self._target, self._resolved)
        await self._probes.start(self._target, self._markers)

    async def _relaunch(self) -> bool:
        if self._resolved.command and self.spec.relaunch:
            await self._close_target()
            await self._open_target()
            return True
        reason = "there is no second pass, because the target exited before it"
        self._add_diagnostic(diagnostics.second_pass_skipped(self.spec, reason))
        self._folder.manifest.error, self._folder.manifest.error_code = reason, Code.NOT_FOUND.value
        return False

    async def _close_target(self) -> None:
        for diagnostic in await self._probes.stop():
            self._add_diagnostic(diagnostic)
        target, self._target = self._target, None
        if target:
            await target.close()
        if isinstance(target, LaunchedTarget):
            self._folder.manifest.target.exit_status = target.exit_status
            self._launches.append(target)
            if target.exit_status:
                self._add_diagnostic(diagnostics.target_failed(describe_exit(target.exit_status)))

    def hurry(self) -> None:
        for measurement in self._measurements:
            measurement.hurry(_SHUTDOWN_STOP_S)

    @property
    def sessions(self) -> list[Session]:
        return [session for each in self._measurements for session in each.sessions]

    async def close(self) -> None:
        """Stop what was launched, and put what recording showed into the manifest."""
        if self._is_closed:
            return
        self._is_closed = True
        await self._close_target()
        await self._markers.close()
        await self._journal.close()
        for diagnostic in self._summarize():
            self._add_diagnostic(diagnostic)

    def _summarize(self) -> Iterator[Diagnostic]:
        """Store the run's totals. What several passes or launches share is reported once."""
        manifest = self._folder.manifest
        results = [result for each in self._measurements for result in each.results()]
        manifest.event_totals = [total for total, _ in results]
        yield from diagnostics.check_events(results)
        if count := sum(each.leftover_count for each in self._launches):
            yield diagnostics.leftovers_stopped(count)
        if size := sum(each.dropped_output_bytes for each in self._launches):
            yield diagnostics.output_capped(size, is_configurable=not self._services.is_private)
        if size := self._journal.dropped_marker_bytes + self._markers.skipped_bytes:
            yield diagnostics.markers_capped(self.spec, size)
        yield from map(diagnostics.no_markers, self._markers.problems)
        perf_cpu_s = sum(session.cpu_s for each in self._measurements for session in each.sessions)
        perf_cpu_s += self._probes.cpu_s + sum(each.live_cpu_s for each in self._measurements)
        cpu_s = round(perf_cpu_s + time.process_time() - self._daemon_cpu_s, 3)
        manifest.quality.profiler_cpu_s = cpu_s
        has_unwound = any(each.unwound for each in manifest.passes)
        yield diagnostics.profiler_cpu(self.spec, cpu_s, self._recorded_s, has_unwound=has_unwound)
