"""The recording half of a run: its target, and its stages of passes."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from perfboard_controller.errors import Code, Failure
from perfboard_controller.perf.counts import Count
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.target import LaunchedTarget, Target
from perfboard_controller.runs import verdict
from perfboard_controller.runs.journal import Journal
from perfboard_controller.runs.measurement import Measurement
from perfboard_controller.runs.plan import Plan
from perfboard_controller.runs.space_guard import SpaceGuard
from perfboard_controller.runs.state import Cause
from perfboard_controller.runs.subject import Subject, judge_launch
from perfboard_controller.services import Services
from perfboard_controller.tasks import settle, unless_stopped
from perfboard_controller.usage.frames import FrameMaker, Observed
from perfboard_core.run_files import OUTPUT
from perfboard_core.run_folder import RunFolder

_SHUTDOWN_STOP_S = 3


class Recording:
    def __init__(self, services: Services, folder: RunFolder, plan: Plan, subject: Subject) -> None:
        self.plan = plan
        self.stage_started_s: float | None = None  # None while perf is attaching
        self._services = services
        self._folder = folder
        self._subject = subject
        self._notice = folder.manifest.add_diagnostic
        self._stages = [
            [Measurement(services, folder, subject.abilities, each) for each in stage]
            for stage in plan.stages
        ]
        self._target: Target | None = None
        self._daemon_cpu_s = time.process_time()
        self._recorded_s = 0.0
        self._is_closed = False

    def begin(self, run: Observed, on_stage_start: Callable[[], None]) -> None:
        self._on_stage_start = on_stage_start
        self._journal = Journal(self._folder, FrameMaker(self._services.board, lambda: run))
        self._markers = self._services.markers.collect(self._journal.add_markers)

    @property
    def _measurements(self) -> list[Measurement]:
        return [measurement for stage in self._stages for measurement in stage]

    @property
    def family(self) -> Family | None:
        return self._target.family if self._target else None

    @property
    def counts(self) -> list[Count]:
        return [] if self._is_closed else [c for each in self._measurements for c in each.counts]

    def stage_duration_s(self, index: int) -> float:
        durations = [each.duration_s for each in self.plan.stages[index]]
        return max(durations) if all(durations) else 0

    async def prepare(self) -> None:
        for text in self.plan.ignored:
            self._notice(verdict.ignored(text))
        for finding in verdict.judge_abilities(self._subject.abilities):
            self._notice(finding)
        for measurement in self._measurements:
            await measurement.prepare(self.plan)

    async def record(self, index: int, stop: asyncio.Future[Cause]) -> None:
        """Run one stage to its end. Its perfs have all exited when this returns."""
        stage = self._stages[index]
        self.stage_started_s = None
        guard = SpaceGuard(self._services.store, self._folder, self.plan.settings.max_size_mib)
        tasks: list[asyncio.Task[Any]] = []
        try:
            if not await self._attach(index, stop) or stop.done():
                return
            # What a later start finds, if this daemon is killed before it has the counts.
            unsaved = "the daemon stopped before its count was saved"
            self._folder.manifest.event_totals = [t for each in stage for t in each.totals(unsaved)]
            await asyncio.to_thread(self._folder.save)
            if self._target:
                self._target.release()
            self.stage_started_s = time.monotonic()
            self._on_stage_start()
            if self._services.converter_lock.locked():
                self._notice(verdict.overlapped())
            tasks = [asyncio.create_task(each.run(self._target, stop)) for each in stage]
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
        if isinstance(self._target, LaunchedTarget) and self._target.error:
            raise Failure(Code.FAILED, self._target.error)

    async def _attach(self, index: int, stop: asyncio.Future[Cause]) -> bool:
        """False if the stage cannot be run, as its target has gone."""
        if index == 0:
            await self._take_hold()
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
        attaching = (each.attach(self._target) for each in stage)
        for result in await asyncio.gather(*attaching, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    def _has_target_gone(self) -> bool:
        if self._target:
            self._target.check()
        return self._target is not None and self._target.exited.done()

    async def _take_hold(self) -> None:
        output = self._folder.partial(OUTPUT)
        self._target = await self._subject.take_hold(self._services, self._markers, output)

    async def _relaunch(self) -> bool:
        if self._subject.command and self.plan.settings.relaunch:
            await self._let_go()
            await self._take_hold()
            return True
        reason = "there is no second pass, because the target exited before it"
        self._notice(verdict.second_pass_skipped(reason))
        self._folder.manifest.error, self._folder.manifest.error_code = reason, Code.NOT_FOUND.value
        return False

    async def _let_go(self) -> None:
        target, self._target = self._target, None
        if target:
            await target.close()
        if isinstance(target, LaunchedTarget):
            self._folder.manifest.target.exit_status = target.exit_status
            for finding in judge_launch(target):
                self._notice(finding)

    def hurry(self) -> None:
        for measurement in self._measurements:
            measurement.hurry(_SHUTDOWN_STOP_S)

    async def close(self) -> None:
        """Stop what was launched, and put what recording showed into the manifest."""
        if self._is_closed:
            return
        self._is_closed = True
        await self._let_go()
        await self._markers.close()
        await self._journal.close()
        manifest = self._folder.manifest
        manifest.event_totals = [total for each in self._measurements for total in each.totals()]
        for total in manifest.event_totals:
            for finding in verdict.judge_event(total):
                self._notice(finding)
        for finding in verdict.judge_markers(self._markers, self._journal.dropped_marker_bytes):
            self._notice(finding)
        perf_cpu_s = sum(session.cpu_s for each in self._measurements for session in each.sessions)
        cpu_s = round(perf_cpu_s + time.process_time() - self._daemon_cpu_s, 3)
        manifest.quality.profiler_cpu_s = cpu_s
        self._notice(verdict.profiler_cpu(cpu_s, self._recorded_s))
