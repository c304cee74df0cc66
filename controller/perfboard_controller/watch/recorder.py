"""One watch, led through its phases: arm, wait for a trigger, save a snapshot, and arm again."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import time
from typing import Any

from perfboard_controller import diagnostics
from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.perf.commands import Sampling
from perfboard_controller.perf.session import EXIT_NOTICE_S
from perfboard_controller.probes.session import ProbeSession
from perfboard_controller.processes.child import describe_exit
from perfboard_controller.processes.target import LaunchedTarget, Target
from perfboard_controller.runs.callers import choose_callers, frame_pointers
from perfboard_controller.runs.manager import RunManager, describe_run
from perfboard_controller.runs.resolve import ResolvedTarget
from perfboard_controller.runs.run import Run
from perfboard_controller.runs.sampling import permitted_frequency_hz, with_waits
from perfboard_controller.runs.scopes import with_own_threads
from perfboard_controller.runs.state import Outcome
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of, settle
from perfboard_controller.transport.peer import Request
from perfboard_controller.watch.callers import fit_callers
from perfboard_controller.watch.dump import Dump
from perfboard_controller.watch.monitor import Monitor
from perfboard_controller.watch.ring import Ring, pages_for_window
from perfboard_controller.watch.state import Cause, Phase, State, advance
from perfboard_controller.watch.status import WatchStatus
from perfboard_controller.watch.totals import Totals
from perfboard_controller.watch.triggers import DueSnapshot, Triggers
from perfboard_controller.watch.wakeups import WakeupWatcher
from perfboard_core.spec import WakeupRule, WatchSpec
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger(__name__)

_NOTE_PROCESSES_S = 5


class FlightRecorder:
    _ring: Ring  # from the first arming on

    def __init__(
        self,
        services: Services,
        runs: RunManager,
        spec: WatchSpec,
        resolved: ResolvedTarget,
        owner: Request | None,
    ) -> None:
        self.state = State()
        self.owner = owner  # None is the configuration
        self._services = services
        self._runs = runs
        self._spec = spec
        self._resolved = resolved
        self._status = WatchStatus(spec, resolved.description, is_configured=owner is None)
        self.totals = Totals(spec.rules)
        self._triggers = Triggers(spec, self.totals)
        self.monitor = Monitor(services, runs, spec.window_s, self._triggers)
        self._stop: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._target: Target | None = None
        self._probes = ProbeSession(services, spec.recording, resolved)
        self._output = services.scratch.new_path(".log")

    def describe(self) -> wire.WatchStateR:
        return self._status.describe(
            self.state,
            is_cooling=self._triggers.is_cooling,
            others=self._probes.lasting_diagnostics,
        )

    def stop(self, reason: str) -> None:
        settle(self._stop, reason)

    def take_snapshot(self, request: Request) -> None:
        if self.state.phase is Phase.SAVING:
            raise Failure(Code.BUSY, "the last snapshot is being saved: ask again in a moment")
        self._triggers.due.ask(request)

    async def start(self) -> None:
        """The first arming. If it fails, nothing is left behind."""
        try:
            sampling = await self._choose_sampling()
            collector = self.monitor.collector
            # perf lists maps only as it stops, which is too late for a command that exits.
            self._target = await self._resolved.open(
                self._services, collector, self._output, records_exec=True
            )
            if self.monitor.family:
                self.monitor.owners.follow(self.monitor.family)
            for problem in collector.problems:
                self._status.add_diagnostic(diagnostics.no_markers(problem))
            if any(isinstance(rule, WakeupRule) for rule in self._spec.rules):
                pids = self.monitor.recent_pids
                self.monitor.wakeups = WakeupWatcher(self._spec, self._status, pids)
            await self._probes.start(self._target, collector)
            await self._start_ring(sampling)
        except BaseException:
            await self._close()
            raise
        if self._target:
            self._target.release()
        self._advance(Cause.DONE)

    async def watch(self) -> None:
        """Go through the phases that follow `start`, whatever fails."""
        work = {
            Phase.ARMING: self._arm_again,
            Phase.ARMED: self._await_trigger,
            Phase.CAPTURING: self._capture,
            Phase.SAVING: self._save,
            Phase.ENDING: self._end,
        }
        while self.state.phase is not Phase.ENDED:
            try:
                cause = await work[self.state.phase]()
            except Exception as error:
                cause = self._cause_of(error)
            self._advance(cause)
        level = logging.ERROR if self.state.has_failed else logging.INFO
        log.log(level, "watch ended: %r", self._status.reason)

    def _advance(self, cause: Cause) -> None:
        self.state = advance(self.state, cause)
        if self.state.phase is Phase.ARMED:
            self._triggers.arm()
        elif self.state.phase is Phase.ENDED:
            self._status.reason = self._status.reason or self._stop.result()
        if self.owner and self.state.phase in (Phase.ARMED, Phase.CAPTURING, Phase.ENDED):
            self.owner.reply(wire.WatchState, self.describe())

    def _cause_of(self, error: Exception) -> Cause:
        failure = Failure.of(error)
        # perf fails when its target has gone, which is no fault. A snapshot that is lost is one.
        if self._should_stop() and self.state.phase in (Phase.ARMING, Phase.ARMED):
            return Cause.STOP
        self._status.reason = str(failure)
        self.stop(str(failure))
        return Cause.FAILURE

    def _should_stop(self) -> bool:
        return self._stop.done() or (self._target is not None and self._target.exited.done())

    def _endings(self) -> tuple[asyncio.Future[Any] | None, ...]:
        return self._stop, self._ring.session.exited, self._target.exited if self._target else None

    def _frequency_hz(self) -> int:
        spec = self._spec.recording
        return permitted_frequency_hz(spec, spec.main_pass.frequency, self._status.add_diagnostic)

    async def _choose_sampling(self) -> Sampling:
        features, add = self._resolved.features, self._status.add_diagnostic
        probe = self._services.probe
        for diagnostic in diagnostics.check_features(features):
            add(diagnostic)
        overwrite = await probe.ring_keeps_newest(features)
        if not overwrite:
            if problem := await probe.why_no_spool(features):
                cause = f"the flight recorder cannot run: {problem.cause}"
                raise Failure(Code.UNSUPPORTED, cause, problem.fix)
            add(diagnostics.spooled())
        callers = await choose_callers(self._services, self._resolved, self._spec.recording)
        sampling = dataclasses.replace(
            callers.sampling,
            frequency_hz=self._frequency_hz(),
            overwrite=overwrite,
            spooled=not overwrite,
        )
        sampling = await with_waits(sampling, self._spec.recording, probe, features, add)
        if callers.reason and sampling.unwinds and (problem := await probe.why_no_copies(features)):
            add(diagnostics.stacks_refused(problem.cause))
            sampling = frame_pointers(sampling)
        else:
            sampling = fit_callers(
                callers._replace(sampling=sampling), self._spec, self._services, add
            )
        pages = pages_for_window(self._spec, sampling, self._services)
        return dataclasses.replace(sampling, ring_pages=pages)

    async def _start_ring(self, sampling: Sampling) -> None:
        sampling = dataclasses.replace(sampling, frequency_hz=self._frequency_hz())
        if not sampling.has_plain_waits:
            sampling = await with_own_threads(sampling, self.monitor.family)
        self._ring = await Ring.start(
            self._resolved.features, sampling, self.monitor, self._services.scratch
        )

    async def _arm_again(self) -> Cause:
        await self._start_ring(self._ring.sampling)
        return Cause.DONE

    async def _await_trigger(self) -> Cause:
        trigger = self._triggers.due.trigger
        # A launched command has no maps of its own at first, so the first look comes soon.
        pause_s = 0.5 if self._target else None
        while not await first_of(trigger, *self._endings(), timeout_s=pause_s):
            await self._ring.note_processes(self.monitor.recent_pids())
            pause_s = _NOTE_PROCESSES_S if self.monitor.family else None
        await self._services.markers.drain()  # a program's last span may be the late one
        self.monitor.check_wakeups()
        if trigger.done():
            return Cause.DONE
        if self._should_stop():
            return Cause.STOP
        if self._target:
            await first_of(self._target.exited, timeout_s=EXIT_NOTICE_S)
        raise self._ring.session.early_end()

    async def _capture(self) -> Cause:
        await self._ring.note_processes(self.monitor.recent_pids())
        trigger = self._triggers.due.trigger.result()
        left_s = trigger.time_ns / 1e9 + self._spec.after_s - time.monotonic()
        filling = asyncio.create_task(self._ring.half_filled()) if trigger.delay else None
        try:
            await first_of(filling, *self._endings(), timeout_s=max(0, left_s))
        finally:
            if filling:
                self._ring.is_stopped_early = not filling.cancel()
        return Cause.STOP if self._should_stop() else Cause.DONE

    async def _save(self) -> Cause:
        await self._ring.stop()
        await self._services.markers.drain()
        self._triggers.disarm(self._spec.cooldown_s)
        due = self._triggers.due
        run = await self._make_run(due)
        for request in due.requests:
            request.inform(wire.Ack, wire.AckR(RunId=run.id))
        for request in filter(None, (*due.requests, self.owner)):
            run.listen(request)
        self._triggers.due = DueSnapshot()
        self._status.run_ids.append(run.id)
        self.totals.snapshots[due.trigger.result().rule] += 1
        self._runs.supervise(run)
        if self.state.taken + 1 == self._spec.count:
            self.stop("it has taken the snapshots that were asked for")
        return Cause.STOP if self._should_stop() else Cause.DONE

    async def _make_run(self, due: DueSnapshot) -> Run:
        store, trigger = self._services.store, due.trigger.result()
        dump = Dump(self._spec, trigger, self._ring, self.monitor)
        asker = due.caused_by or self.owner
        asked_by = asker.peer.name if asker else "the configuration"
        describe = describe_run(self._spec.recording, self._resolved, asked_by, trigger)
        folder = await self._runs.create_snapshot(describe)
        manifest = folder.manifest
        log.info("run %s: snapshot on %s, asked by %s", manifest.id, quoted(trigger.rule), asked_by)
        manifest.configured_watch = self.owner is None
        manifest.quality.findings = [*self._status.diagnostics, *self._probes.diagnostics]
        try:
            if self._ring.sampling.unwinds:
                await self._ring.unwind(self._services.scratch)
            await asyncio.to_thread(dump.save, store, folder, self._output)
        except Exception as error:
            failure = Failure.of(error)
            manifest.error, manifest.error_code = str(failure), failure.code.value
        return Run(
            self._services, folder, outcome=Outcome.FAILED if manifest.error else Outcome.FINISHED
        )

    async def _end(self) -> Cause:
        cause, target = Cause.DONE, self._target
        if isinstance(target, LaunchedTarget) and target.error:
            cause = Cause.FAILURE
            self.stop(target.error)
        elif isinstance(target, LaunchedTarget) and target.exit_status and not self._stop.done():
            cause = Cause.DONE if self.state.taken else Cause.FAILURE
            self.stop(f"the command {describe_exit(target.exit_status)}{self._last_output()}")
        self.stop("the target has exited")
        for request in self._triggers.due.requests:
            request.fail(Failure(Code.FAILED, f"the watch ended first: {self._stop.result()}"))
        await self._ring.discard()
        await self._close()
        return cause

    def _last_output(self) -> str:
        lines = self._output.read_bytes()[-1000:].decode(errors="replace").strip().splitlines()
        return f", after printing {quoted(' '.join(lines[-2:]), 300)}" if lines else ""

    async def _close(self) -> None:
        for diagnostic in await self._probes.stop():
            self._status.add_diagnostic(diagnostic)
        if self._target:
            await self._target.close()
        await self.monitor.close()
        self._output.unlink(missing_ok=True)
