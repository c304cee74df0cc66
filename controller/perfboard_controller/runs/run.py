"""A run that has been accepted: it is led through its phases, and reported to its clients."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import Any

from perfboard_controller import diagnostics
from perfboard_controller.adapter import reports
from perfboard_controller.errors import Code, Failure
from perfboard_controller.perf.counts import Count
from perfboard_controller.processes.busy import BusyMeter
from perfboard_controller.processes.family import Family
from perfboard_controller.runs.conversion import convert
from perfboard_controller.runs.measurement import Measurement
from perfboard_controller.runs.stages import StageRunner
from perfboard_controller.runs.state import Cause, Outcome, Phase, State, advance
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of, settle, unless_stopped
from perfboard_controller.transport.peer import Peer, Request
from perfboard_core.manifest import Pass
from perfboard_core.run_folder import RunFolder
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import wire_text

log = logging.getLogger(__name__)

_STAGES = {Phase.FIRST: 0, Phase.RECORDING: 0, Phase.SECOND: 1}


class Run:
    """Without a `runner` it begins at conversion, as a snapshot or a recovered run does."""

    def __init__(
        self,
        services: Services,
        folder: RunFolder,
        runner: StageRunner | None = None,
        outcome: Outcome = Outcome.FINISHED,
    ) -> None:
        self.folder = folder
        self.id = folder.manifest.id
        self.state = State(Phase.STARTING if runner else Phase.CONVERTING, outcome)
        self.listeners: dict[Peer, Request] = {}  # each gets the final report, once
        self.followers: set[Request] = set()  # each gets the progress
        self.ended: asyncio.Future[wire.ReportToFrontR] = asyncio.get_running_loop().create_future()
        self._services = services
        self._runner = runner
        self._owner: Request | None = None
        self._stop: asyncio.Future[Cause] = asyncio.get_running_loop().create_future()
        self._is_shutting_down = False
        self._is_giving_way = False
        self._phase_started_s = time.monotonic()
        self._detail: str | None = None
        self._fractions: dict[str, float] = {}  # of each pass's conversion
        self._owes_first_report = False
        self._conversions: dict[str, asyncio.Task[None]] = {}
        self._converter_meter = BusyMeter(with_descendants=True)  # it may run `perf script`

    @property
    def family(self) -> Family | None:
        return self._runner.family if self._runner else None

    @property
    def counts(self) -> list[Count]:
        return self._runner.counts if self._runner else []

    @property
    def launches(self) -> bool:
        target = self._runner.spec.target if self._runner else None
        return bool(target and target.command)

    @property
    def profile_pass(self) -> Measurement | None:
        """The pass that is recording where the time goes, once perf is attached."""
        stage, runner = _STAGES.get(self.state.phase), self._runner
        if runner is None or stage is None or runner.stage_started_s is None:
            return None
        return runner.profile_pass(stage)

    def count_busy_cpus(self) -> int:
        """How many its own helpers may have filled since the last call."""
        sessions = self._runner.sessions if self._runner else ()
        recording_cpus = sum(each.busy_meter.has_been_busy() for each in sessions)
        converting_cpus = self._converter_meter.has_been_busy()  # under load, the worker starves
        if self.progress()["phase"] == Phase.STARTING:
            return 2  # perf and the unwinder start side by side
        return max(recording_cpus, converting_cpus, self.state.phase is Phase.FINISHING)

    def progress(self) -> dict[str, Any]:
        phase = self.state.phase
        started_s: float | None = self._phase_started_s
        duration_s = 0.0
        if self._runner and phase in _STAGES:
            started_s = self._runner.stage_started_s
            if started_s is None:  # perf is still attaching, so nothing is recorded yet
                phase = Phase.STARTING
            else:
                duration_s = self._runner.stage_duration_s(_STAGES[phase])
        elapsed_s = round(time.monotonic() - (started_s or self._phase_started_s), 3)
        return {
            "id": self.id,
            "phase": phase.value,
            "elapsed_s": elapsed_s,
            "duration_s": duration_s or None,
        }

    def progress_message(self) -> wire.ProgressR:
        progress, manifest = self.progress(), self.folder.manifest
        message = wire.ProgressR(
            RunId=self.id,
            Phase=progress["phase"],
            ElapsedSeconds=progress["elapsed_s"],
            DurationSeconds=progress["duration_s"],
            Target=wire_text(manifest.target.description, 200),
            AskedBy=wire_text(manifest.asked_by),
            Detail=self._detail if self.state.phase is Phase.CONVERTING else None,
            Fraction=self._fraction(progress["elapsed_s"], progress["duration_s"]),
        )
        reports.add_findings(message, self._runner.early_diagnostics if self._runner else [])
        return message

    def _fraction(self, elapsed_s: float, duration_s: float | None) -> float | None:
        passes = self.folder.manifest.passes
        if self.state.phase is Phase.CONVERTING and passes:
            parts = (1 if each.converted else self._fractions.get(each.name, 0) for each in passes)
            return sum(parts) / len(passes)
        return min(1, elapsed_s / duration_s) if duration_s else None

    def listen(self, request: Request, *, is_owner: bool = False) -> None:
        self.listeners = {peer: each for peer, each in self.listeners.items() if peer.connected}
        self.listeners.setdefault(request.peer, request)
        if is_owner:
            self._owner = request

    def cancel(self) -> None:
        settle(self._stop, Cause.CANCEL)

    async def give_way(self) -> None:
        """Cancel every phase that is left, and wait for the end. The recording is spoilt."""
        self._is_giving_way = True
        self.cancel()
        for session in self._runner.sessions if self._runner else ():
            session.kill()
        await asyncio.wait([self.ended])

    def shut_down(self) -> None:
        self._is_shutting_down = True
        settle(self._stop, Cause.SHUTDOWN)
        if self._runner:
            self._runner.hurry()

    async def complete(self) -> wire.ReportToFrontR:
        """Go through every phase, whatever fails, and return the final report."""
        if self._runner:
            self._runner.begin(self, self._announce)
        two_stages = self._runner is not None and len(self._runner.spec.stages) > 1
        while self.state.phase is not Phase.DONE:
            self._phase_started_s = time.monotonic()
            if self.state.phase not in _STAGES:  # a stage is announced once perf is attached
                self._announce()
            cause = await self._attempt_phase()
            self.state = advance(self.state, cause, two_stages=two_stages)
            self._stop = asyncio.get_running_loop().create_future()
            if self._is_shutting_down:
                settle(self._stop, Cause.SHUTDOWN)
            elif self._is_giving_way:
                self.cancel()
        manifest = self.folder.manifest
        log.info(
            "run %s %s%s",
            self.id,
            manifest.status,
            f": {manifest.error!r}" if manifest.error else "",
        )
        return await asyncio.to_thread(reports.final_report, self.folder)

    async def _attempt_phase(self) -> Cause:
        try:
            await self._do_phase(self.state.phase)
        except Exception as error:
            failure = Failure.of(error)
            manifest = self.folder.manifest
            if self.state.outcome is not Outcome.FAILED:  # the first failure is the cause
                manifest.error, manifest.error_code = str(failure), failure.code.value
            return Cause.SHUTDOWN if self._is_shutting_down else Cause.FAILURE
        if self._is_shutting_down:
            return Cause.SHUTDOWN
        return self._stop.result() if self._stop.done() else Cause.DONE

    async def _do_phase(self, phase: Phase) -> None:
        if phase is Phase.CONVERTING:
            await self._convert()
        elif phase is Phase.FINISHING:
            await self._finish()
        elif self._runner and phase is Phase.STARTING:
            await unless_stopped(self._stop, self._runner.prepare())
        elif self._runner:
            if phase is Phase.SECOND:
                self._owes_first_report = True
                if self._runner.spec.storage.conversion == "early":
                    self._conversion_of(self.folder.manifest.passes[0])
            await self._runner.record(_STAGES[phase], self._stop)

    def _announce(self, detail: str | None = None) -> None:
        self._detail = detail
        for request in (*self.listeners.values(), *self.followers):
            request.inform(wire.Progress, self.progress_message())

    def _conversion_of(self, recorded: Pass) -> asyncio.Task[None]:
        if recorded.name not in self._conversions:
            self._conversions[recorded.name] = asyncio.create_task(self._convert_pass(recorded))
        return self._conversions[recorded.name]

    async def _convert_pass(self, recorded: Pass) -> None:
        def show(detail: str, fraction: float) -> None:
            # A worker that begins again does not take the figure back.
            self._fractions[recorded.name] = max(fraction, self._fractions.get(recorded.name, 0))
            if self.state.phase is Phase.CONVERTING:
                self._announce(f"{recorded.name}: {detail}")

        try:
            await convert(self._services, self.folder, recorded, show, self._converter_meter)
        except Exception as error:
            failure = Failure.of(error)
            self._report_first_pass(recorded, failure)
            raise failure from None
        self._report_first_pass(recorded, None)

    def _report_first_pass(self, recorded: Pass, failure: Failure | None) -> None:
        is_first = recorded is self.folder.manifest.passes[0]
        if is_first and self._owes_first_report and self._owner:
            self._owner.reply(wire.ReportToFront, reports.first_pass_report(self.folder, failure))

    async def _convert(self) -> None:
        if self._runner:
            await self._runner.close()
        self.folder.manifest.status = "converting"
        if self.state.outcome is not Outcome.INTERRUPTED:
            self.folder.manifest.recording_status = self.state.outcome.value
        failures = []
        for recorded in self.folder.manifest.passes:
            if not recorded.converted and not self._stop.done():
                conversion = self._conversion_of(recorded)
                await first_of(conversion, self._stop)
                failures.append(conversion.exception() if conversion.done() else None)
        if failure := next(filter(None, failures), None):
            raise failure

    async def _finish(self) -> None:
        for conversion in self._conversions.values():
            conversion.cancel()
        await asyncio.gather(*self._conversions.values(), return_exceptions=True)
        manifest, outcome = self.folder.manifest, self.state.outcome
        try:
            if self._runner:
                await self._runner.close()
        finally:
            is_unconverted = not all(recorded.converted for recorded in manifest.passes)
            manifest.conversion_pending = is_unconverted and self._is_shutting_down
            manifest.remove_diagnostics("interrupted")  # a recovered run has an earlier one
            if outcome is Outcome.INTERRUPTED:
                manifest.add_diagnostic(diagnostics.interrupted(manifest))
                manifest.error = manifest.error or "the daemon stopped before the run had ended"
                manifest.error_code = manifest.error_code or Code.FAILED.value
            elif outcome is Outcome.CANCELLED and is_unconverted and not manifest.skip_conversion:
                manifest.add_diagnostic(diagnostics.not_converted("that was cancelled"))
            await asyncio.to_thread(self._services.store.seal, self.folder, outcome.value)
        await asyncio.to_thread(self._services.store.make_room, 0, manifest.background)
