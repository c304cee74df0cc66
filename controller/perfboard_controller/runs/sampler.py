"""A pass's `perf record`: its rate, its buffer and its way of finding callers."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from perfboard_controller import diagnostics
from perfboard_controller.config import MIB
from perfboard_controller.perf.buffers import ring_pages
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.selectors import ProbedEvent
from perfboard_controller.perf.session import PerfRefusal, Session
from perfboard_controller.processes.target import Target
from perfboard_controller.runs.callers import (
    Callers,
    affordable_waits_per_s,
    afforded_frequency_hz,
    count_perfs,
    frame_pointers,
)
from perfboard_controller.runs.sampling import out_of_step_hz, permitted_frequency_hz, with_waits
from perfboard_controller.runs.scopes import start_sampling
from perfboard_controller.runs.unwound_waits import UnwoundWaits, unwound_path
from perfboard_controller.services import Services
from perfboard_controller.worker_messages import TOO_MANY_WAITS
from perfboard_core.manifest import Pass
from perfboard_core.run_files import recording_name
from perfboard_core.run_folder import RunFolder
from perfboard_core.spec import PassSpec, Purpose, RecordingSpec

_RING_BYTES = MIB // 2
_LARGE_RING_BYTES = 4 * MIB  # for each CPU, where samples are large or come in bursts
# With every CPU's stacks, the unwinder stops for each program that it has not met before.
_WHOLE_BOARD_RING_BYTES = 32 * MIB
_RUNNING_TARGET_RING_BYTES = 8 * MIB  # the kernel may clear one without being preemptible
_WHOLE_BOARD_MEMORY_SHARE = 1 / 32


class Sampler:
    _callers: Callers  # from `prepare` on
    _sharers: int  # the perfs that lock memory at once

    def __init__(
        self,
        services: Services,
        folder: RunFolder,
        features: PerfFeatures,
        recording: RecordingSpec,
        spec: PassSpec,
    ) -> None:
        self._services = services
        self._features = features
        self._recording = recording
        self._spec = spec
        self._output = folder.partial(recording_name(spec.name))
        self._add_diagnostic = folder.manifest.add_diagnostic
        self._perf_count = count_perfs(recording, spec, features)
        self._waits: UnwoundWaits | None = None

    async def prepare(self, callers: Callers, events: tuple[ProbedEvent, ...]) -> None:
        recording, probe = self._recording, self._services.probe
        sampling = dataclasses.replace(callers.sampling, events=events)
        if self._spec.purpose is Purpose.PROFILE:
            sampling = dataclasses.replace(sampling, is_flushable=self._features.has_control)
            add = self._add_diagnostic
            sampling = await with_waits(sampling, recording, probe, self._features, add)
        if sampling.off_cpu and sampling.unwinds and recording.call_graph == "auto":
            most_per_s = affordable_waits_per_s(sampling.stack_bytes)
            sampling = dataclasses.replace(sampling, most_waits_per_s=most_per_s)
        self._sharers = self._perf_count + bool(sampling.most_waits_per_s)
        self._callers = callers._replace(sampling=self._with_ring(sampling))

    def _with_ring(self, sampling: Sampling) -> Sampling:
        is_bulky = sampling.off_cpu or sampling.latency or sampling.call_graph == "dwarf"
        size_bytes = _LARGE_RING_BYTES if is_bulky else _RING_BYTES
        if sampling.latency and sampling.unwinds:
            memory_bytes = self._services.board.readings.take().memory_total_bytes
            spare_bytes = int(memory_bytes * _WHOLE_BOARD_MEMORY_SHARE) // (os.cpu_count() or 1)
            target = self._recording.target
            is_held = target is not None and bool(target.command)
            most_bytes = _WHOLE_BOARD_RING_BYTES if is_held else _RUNNING_TARGET_RING_BYTES
            size_bytes = max(size_bytes, min(most_bytes, spare_bytes))
        return dataclasses.replace(sampling, ring_pages=ring_pages(size_bytes, self._sharers))

    async def start(
        self, target: Target | None, on_session: Callable[[Session], None]
    ) -> tuple[Session, Sampling]:
        """Returns the perf that leads the pass. `on_session` is given each as it is attached."""
        session, sampling = await self._start(target, on_session)
        on_session(session)
        return session, sampling

    async def _start(
        self, target: Target | None, on_session: Callable[[Session], None]
    ) -> tuple[Session, Sampling]:
        """Where the choice was ours, starting perf is also the trial of copying stacks."""
        callers, add = self._callers, self._add_diagnostic
        permitted_hz = permitted_frequency_hz(self._recording, self._spec.frequency, add)
        frequency_hz = afforded_frequency_hz(self._spec, callers, permitted_hz, self._perf_count)
        is_lowered = frequency_hz < permitted_hz
        if callers.sampling.latency and not self._spec.is_frequency_set:
            permitted_hz, frequency_hz = map(out_of_step_hz, (permitted_hz, frequency_hz))
        elif is_lowered:  # with few samples in a program's period, their places matter
            frequency_hz = out_of_step_hz(frequency_hz)
        sampling = dataclasses.replace(callers.sampling, frequency_hz=frequency_hz)
        place = (self._output, target, self._services.scratch)
        try:
            if sampling.most_waits_per_s:
                self._waits = await UnwoundWaits.start(self._features, sampling, *place)
                on_session(self._waits.session)
            else:
                started = await start_sampling(self._features, sampling, *place)
        except PerfRefusal as refusal:
            if not (callers.reason and sampling.unwinds):
                raise
            plain = dataclasses.replace(frame_pointers(sampling), frequency_hz=permitted_hz)
            started = await start_sampling(self._features, plain, *place)
            add(diagnostics.stacks_refused(str(refusal)))
            return started
        if is_lowered:
            add(diagnostics.frequency_afforded(self._recording, self._spec, frequency_hz))
        if self._waits:
            plain = self._with_ring(frame_pointers(sampling))
            return await start_sampling(self._features, plain, *place)
        if callers.reason:
            add(diagnostics.callers_chosen(sampling, callers.reason))
        return started

    @property
    def paths(self) -> list[Path]:
        """Where its recording may be: the better perf's first, and then each later name."""
        return [unwound_path(self._output), self._output, self._output.with_suffix("")]

    def ask_to_stop(self) -> None:
        """For when the leading perf is asked to."""
        if self._waits:
            self._waits.session.ask_to_stop()

    def settle_file(self, leading: Session, entry: Pass) -> None:
        """Once every perf has stopped: where there were two, keep the better one's file."""
        waits, self._waits = self._waits, None
        if waits is None:
            return
        sampling, reason, _ = self._callers
        if waits.take_over(leading):
            entry.call_graph, entry.unwound, entry.command = "dwarf", True, waits.session.command
            self._add_diagnostic(diagnostics.callers_chosen(sampling, reason))
        elif waits.session.unwinder_problem == TOO_MANY_WAITS:
            self._add_diagnostic(diagnostics.waits_given_up(sampling))
        else:
            problem = f"the second perf {waits.session.last_words()}"
            self._add_diagnostic(diagnostics.stacks_refused(problem))

    def forget(self) -> None:
        """For an attach that came to nothing."""
        waits, self._waits = self._waits, None
        if waits:
            waits.discard()
