"""One pass while it runs: a `perf record`, and a `perf stat` if it has events."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import Iterator

from perfboard_controller import diagnostics
from perfboard_controller.config import MIB
from perfboard_controller.errors import Failure, Problem
from perfboard_controller.perf import commands
from perfboard_controller.perf.buffers import ring_pages, start_recording
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.counts import Count, CountReader
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.perf.selectors import ProbedEvent
from perfboard_controller.perf.session import EXIT_NOTICE_S, Session
from perfboard_controller.processes.target import Target
from perfboard_controller.runs.sampling import permitted_frequency_hz, with_off_cpu
from perfboard_controller.runs.state import Cause
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of, settle
from perfboard_core.events import CLOCK
from perfboard_core.manifest import EventTotal, Pass
from perfboard_core.run_files import recording_name
from perfboard_core.run_folder import RunFolder
from perfboard_core.spec import PassSpec, Purpose, RecordingSpec, Scope

_RING_BYTES = MIB // 2
_LARGE_RING_BYTES = 4 * MIB  # for each CPU, where samples are large or come in bursts
_NEVER_COUNTED = Problem(
    "it was never counted while the run lasted", "measure fewer events, or record for longer"
)


class Measurement:
    def __init__(
        self,
        services: Services,
        folder: RunFolder,
        features: PerfFeatures,
        recording: RecordingSpec,
        spec: PassSpec,
    ) -> None:
        self.sessions: list[Session] = []
        self._recording = recording
        self._spec = spec
        self._services = services
        self._folder = folder
        self._features = features
        self._add_diagnostic = folder.manifest.add_diagnostic
        self._events: list[ProbedEvent] = []
        self._sampling: Sampling | None = None
        self._reader = CountReader([], spec.scope)
        self._record: Session | None = None
        self._stat: Session | None = None
        self._entry: Pass | None = None
        self._target_cpu_s = 0.0
        self._has_stopped = False

    @property
    def counts(self) -> list[Count]:
        return list(self._reader.counts.values())

    async def prepare(self) -> None:
        """Find out which of its events this board has."""
        probe, recording = self._services.probe, self._recording
        is_wide = self._spec.scope is Scope.SYSTEM
        if is_wide and not self._features.system_wide:
            problem = Problem("the whole system may not be measured", paranoid_remedy(0))
            self._events = [ProbedEvent(name, (), problem=problem) for name in self._spec.events]
            return
        for name in self._spec.events:
            self._events.append(await probe.event(self._features, name, system_wide=is_wide))
        sampling = Sampling(0, recording.call_graph, tuple(e for e in self._events if e.sampled))
        if recording.off_cpu and self._spec.purpose is Purpose.PROFILE:
            sampling = await with_off_cpu(sampling, probe, self._features, self._add_diagnostic)
        is_bulky = sampling.off_cpu or recording.call_graph == "dwarf"
        pages = ring_pages(
            _LARGE_RING_BYTES if is_bulky else _RING_BYTES, len(recording.stages[-1])
        )
        self._sampling = dataclasses.replace(sampling, ring_pages=pages)

    async def attach(self, target: Target | None) -> None:
        if self._sampling is None:
            return
        family = target.family if target and self._spec.scope is Scope.PROCESS else None
        frequency_hz = permitted_frequency_hz(
            self._recording, self._spec.frequency, self._add_diagnostic
        )
        sampling = dataclasses.replace(self._sampling, frequency_hz=frequency_hz)
        output = self._folder.partial(recording_name(self._spec.name))
        self._record, sampling = await start_recording(
            self._features, sampling, output, family, self._services.scratch
        )
        self.sessions.append(self._record)
        self._entry = Pass(
            name=self._spec.name,
            data=recording_name(self._spec.name),
            command=self._record.command,
            events=list(dict.fromkeys([CLOCK, *(event.name for event in sampling.events)])),
            frequency_hz=frequency_hz,
            call_graph=sampling.call_graph,
            off_cpu=sampling.off_cpu,
            start_ns=self._record.start_ns,
        )
        self._folder.manifest.passes.append(self._entry)
        if family:
            if missed := set(family.living_pids()).difference(self._record.pids or ()):
                self._add_diagnostic(
                    diagnostics.missed_processes(self._recording, self._spec.name, len(missed))
                )
            self._target_cpu_s = family.cpu_s
        counted = [event for event in self._events if event.counted]
        if counted:
            self._reader = CountReader(counted, self._spec.scope)
            options = [
                *commands.stat_options(self._features, counted),
                *commands.interval_options(),
            ]
            try:
                self._stat = await Session.attach(
                    options, family, self._services.scratch, self._reader.feed
                )
                self.sessions.append(self._stat)
            except Failure as failure:
                self._lose_counts(str(failure))

    async def run(self, target: Target | None, stop: asyncio.Future[Cause]) -> None:
        """Until its time is up, the target exits or `stop` is done. Sets `stop` if perf fails."""
        if self._record is None or self._entry is None:
            return
        await first_of(
            stop,
            self._record.exited,
            target.exited if target else None,
            timeout_s=self._spec.duration_s or None,
        )
        died = self._record.exited.done()
        if died and target and not stop.done():
            await first_of(target.exited, timeout_s=EXIT_NOTICE_S)
        if target and self._spec.scope is Scope.PROCESS:
            self._entry.target_cpu_s = round(target.family.cpu_s - self._target_cpu_s, 2)
        self._entry.ended_by = "exit" if target and target.exited.done() else "duration"
        if died and self._entry.ended_by != "exit":
            if "No space left" in self._record.stderr:
                self._add_diagnostic(diagnostics.disk_full(self._services.store.room_advice()))
                settle(stop, Cause.FULL)
            else:
                self._entry.ended_by = Cause.FAILURE.value
                raise self._record.early_end()
        if stop.done():
            self._entry.ended_by = stop.result().value
        if self._stat and self._stat.exited.done() and self._entry.ended_by != "exit":
            self._lose_counts(f"perf stat {self._stat.last_words()}")
        await self.stop()

    async def stop(self) -> None:
        await asyncio.gather(*(session.stop() for session in self.sessions))
        self._reader.close()
        self._has_stopped = True
        if self._record and self._entry:
            self._entry.end_ns = self._record.end_ns
            if self._record.was_killed:
                self._add_diagnostic(diagnostics.perf_killed(self._spec.name))

    async def discard(self) -> None:
        """Forget an attach that came to nothing, so that it can be tried again."""
        await self.stop()
        if self._entry:
            self._folder.manifest.passes.remove(self._entry)
        self._record = self._stat = self._entry = None
        self._folder.partial(recording_name(self._spec.name)).unlink(missing_ok=True)

    def hurry(self, within_s: float) -> None:
        for session in self.sessions:
            session.hurry_by_s = time.monotonic() + within_s

    def _lose_counts(self, cause: str) -> None:
        problem = Problem(cause)
        self._events = [
            dataclasses.replace(event, counted=False, problem=problem) if event.counted else event
            for event in self._events
        ]

    def results(
        self, why_no_count: Problem = _NEVER_COUNTED
    ) -> Iterator[tuple[EventTotal, Problem | None]]:
        """Each event's total, and what kept it from being counted or sampled."""
        for event in self._events:
            total = EventTotal(event.name, self._spec.name, False, sampled=event.sampled)
            count, problem = self._reader.counts.get(event.name), event.problem
            if event.counted and count and count.total is not None and self._has_stopped:
                total.available, total.total, total.unit = True, count.total, count.unit
                total.counted_share = count.counted_share
            elif event.counted:
                problem = why_no_count
            total.reason = str(problem) if problem else None
            yield total, problem
