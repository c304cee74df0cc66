"""A run that has been accepted: it is led through its phases, and its clients are told."""

from __future__ import annotations

import asyncio
import logging
import time
from typing import Any

from perfboard_controller.errors import Code, Failure
from perfboard_controller.perf.counts import Count
from perfboard_controller.processes.family import Family
from perfboard_controller.runs import report, verdict
from perfboard_controller.runs.conversion import convert
from perfboard_controller.runs.recording import Recording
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
    """Without a `recording` it begins at conversion, as a snapshot or a recovered run does."""

    def __init__(
        self,
        services: Services,
        folder: RunFolder,
        recording: Recording | None = None,
        outcome: Outcome = Outcome.FINISHED,
    ) -> None:
        self.folder = folder
        self.id = folder.manifest.id
        self.state = State(Phase.STARTING if recording else Phase.CONVERTING, outcome)
        self.listeners: dict[Peer, Request] = {}  # each gets the final report, once
        self._services = services
        self._recording = recording
        self._owner: Request | None = None
        self._stop: asyncio.Future[Cause] = asyncio.get_running_loop().create_future()
        self._is_shutting_down = False
        self._phase_started_s = time.monotonic()
        self._detail: str | None = None
        self._owes_first_report = False
        self._conversions: dict[str, asyncio.Task[None]] = {}

    @property
    def family(self) -> Family | None:
        return self._recording.family if self._recording else None

    @property
    def counts(self) -> list[Count]:
        return self._recording.counts if self._recording else []

    def progress(self) -> dict[str, Any]:
        phase = self.state.phase
        started_s: float | None = self._phase_started_s
        duration_s = 0.0
        if self._recording and phase in _STAGES:
            started_s = self._recording.stage_started_s
            duration_s = self._recording.stage_duration_s(_STAGES[phase])
        elapsed_s = 0 if started_s is None else round(time.monotonic() - started_s, 3)
        return {
            "id": self.id,
            "phase": phase.value,
            "elapsed_s": elapsed_s,
            "duration_s": duration_s or None,
        }

    def progress_message(self) -> wire.ProgressR:
        progress, manifest = self.progress(), self.folder.manifest
        return wire.ProgressR(
            RunId=self.id,
            Phase=progress["phase"],
            ElapsedSeconds=progress["elapsed_s"],
            DurationSeconds=progress["duration_s"],
            Target=wire_text(manifest.target.description, 200),
            AskedBy=wire_text(manifest.asked_by),
            Detail=self._detail if self.state.phase is Phase.CONVERTING else None,
        )

    def listen(self, request: Request, *, is_owner: bool = False) -> None:
        self.listeners = {peer: each for peer, each in self.listeners.items() if peer.connected}
        self.listeners.setdefault(request.peer, request)
        if is_owner:
            self._owner = request

    def cancel(self) -> None:
        settle(self._stop, Cause.CANCEL)

    def shut_down(self) -> None:
        self._is_shutting_down = True
        settle(self._stop, Cause.SHUTDOWN)
        if self._recording:
            self._recording.hurry()

    async def complete(self) -> wire.ReportToFrontR:
        """Go through every phase, whatever fails, and return the final report."""
        if self._recording:
            self._recording.begin(self, self._announce)
        two_stages = self._recording is not None and len(self._recording.plan.stages) > 1
        while self.state.phase is not Phase.DONE:
            self._phase_started_s = time.monotonic()
            if self.state.phase not in _STAGES:  # a stage is announced once perf is attached
                self._announce()
            cause = await self._attempt_phase()
            self.state = advance(self.state, cause, two_stages=two_stages)
            self._stop = asyncio.get_running_loop().create_future()
            if self._is_shutting_down:
                settle(self._stop, Cause.SHUTDOWN)
        manifest = self.folder.manifest
        log.info(
            "run %s %s%s",
            self.id,
            manifest.status,
            f": {manifest.error!r}" if manifest.error else "",
        )
        return await asyncio.to_thread(report.final_report, self.folder)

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
        elif self._recording and phase is Phase.STARTING:
            await unless_stopped(self._stop, self._recording.prepare())
        elif self._recording:
            if phase is Phase.SECOND:
                self._owes_first_report = True
                if self._recording.plan.settings.conversion == "early":
                    self._conversion_of(self.folder.manifest.passes[0])
            await self._recording.record(_STAGES[phase], self._stop)

    def _announce(self, detail: str | None = None) -> None:
        self._detail = detail
        for request in self.listeners.values():
            request.inform(wire.Progress, self.progress_message())

    def _conversion_of(self, recording: Pass) -> asyncio.Task[None]:
        if recording.name not in self._conversions:
            self._conversions[recording.name] = asyncio.create_task(self._convert_pass(recording))
        return self._conversions[recording.name]

    async def _convert_pass(self, recording: Pass) -> None:
        def show(detail: str) -> None:
            if self.state.phase is Phase.CONVERTING:
                self._announce(f"{recording.name}: {detail}")

        try:
            await convert(self._services, self.folder, recording, show)
        except Exception as error:
            failure = Failure.of(error)
            self._report_first_pass(recording, failure)
            raise failure from None
        self._report_first_pass(recording, None)

    def _report_first_pass(self, recording: Pass, failure: Failure | None) -> None:
        if recording.name == "first" and self._owes_first_report and self._owner:
            self._owner.reply(wire.ReportToFront, report.first_pass_report(self.folder, failure))

    async def _convert(self) -> None:
        if self._recording:
            await self._recording.close()
        self.folder.manifest.status = "converting"
        if self.state.outcome is not Outcome.INTERRUPTED:
            self.folder.manifest.recording_status = self.state.outcome.value
        failures = []
        for recording in self.folder.manifest.passes:
            if not recording.converted and not self._stop.done():
                conversion = self._conversion_of(recording)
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
            if self._recording:
                await self._recording.close()
        finally:
            is_unconverted = not all(recording.converted for recording in manifest.passes)
            manifest.conversion_pending = is_unconverted and self._is_shutting_down
            findings = manifest.quality.findings
            findings[:] = [finding for finding in findings if finding.code != "interrupted"]
            if outcome is Outcome.INTERRUPTED:
                manifest.add_diagnostic(verdict.interrupted(manifest))
                manifest.error = manifest.error or "the daemon stopped before the run had ended"
                manifest.error_code = manifest.error_code or Code.FAILED.value
            elif outcome is Outcome.CANCELLED and is_unconverted and not manifest.skip_conversion:
                manifest.add_diagnostic(verdict.not_converted("the conversion was cancelled"))
            await asyncio.to_thread(self.folder.seal, outcome.value)
        await asyncio.to_thread(self._services.store.make_room, 0)
