"""One pass while it runs: a `perf record`, and a `perf stat` if it has events."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import Iterator

from perfboard_controller.config import MIB
from perfboard_controller.errors import Failure
from perfboard_controller.perf import commands
from perfboard_controller.perf.commands import Abilities, Sampling
from perfboard_controller.perf.counts import Count, CountReader
from perfboard_controller.perf.events import Event
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.perf.recorder import ring_pages, start_recording
from perfboard_controller.perf.session import Session
from perfboard_controller.processes.target import Target
from perfboard_controller.runs import verdict
from perfboard_controller.runs.plan import PassPlan, Plan
from perfboard_controller.runs.sampling import permitted_frequency_hz, with_off_cpu
from perfboard_controller.runs.state import Cause
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of, settle
from perfboard_core.events import CLOCK
from perfboard_core.manifest import EventTotal, Pass
from perfboard_core.run_folder import RunFolder

_RING_BYTES = MIB // 2
_LARGE_RING_BYTES = 4 * MIB  # for each CPU, where samples are large or come in bursts
_EXIT_NOTICE_S = 0.5  # perf may see the target's exit before we do


class Measurement:
    def __init__(self, services: Services, folder: RunFolder, abilities: Abilities, plan: PassPlan):
        self.plan = plan
        self.sessions: list[Session] = []
        self._data_name = f"perf-{plan.name}.data"
        self._services = services
        self._folder = folder
        self._abilities = abilities
        self._notice = folder.manifest.add_diagnostic
        self._events: list[Event] = []
        self._sampling: Sampling | None = None
        self._reader = CountReader([], plan.name)
        self._record: Session | None = None
        self._stat: Session | None = None
        self._entry: Pass | None = None
        self._target_cpu_s = 0.0
        self._has_stopped = False

    @property
    def counts(self) -> list[Count]:
        return list(self._reader.counts.values())

    async def prepare(self, run: Plan) -> None:
        """Find out which of its events this board has."""
        probe, is_wide = self._services.probe, self.plan.is_system_wide
        if is_wide and not self._abilities.system_wide:
            reason = f"the whole system may not be measured; {paranoid_remedy(0)}"
            self._events = [Event(name, (), reason=reason) for name in self.plan.events]
            return
        for name in self.plan.events:
            self._events.append(await probe.event(self._abilities, name, system_wide=is_wide))
        sampling = Sampling(0, run.call_graph, tuple(e for e in self._events if e.sampled))
        is_extra = self.plan is not run.stages[-1][0] and self.plan is not run.stages[0][0]
        if run.settings.off_cpu and not is_extra:
            sampling = await with_off_cpu(sampling, probe, self._abilities, self._notice)
        is_bulky = sampling.off_cpu or run.call_graph == "dwarf"
        pages = ring_pages(_LARGE_RING_BYTES if is_bulky else _RING_BYTES, len(run.stages[-1]))
        self._sampling = dataclasses.replace(sampling, ring_pages=pages)

    async def attach(self, target: Target | None) -> None:
        if self._sampling is None:
            return
        family = target.family if target and not self.plan.is_system_wide else None
        frequency_hz = permitted_frequency_hz(self.plan.frequency, self._notice)
        sampling = dataclasses.replace(self._sampling, frequency_hz=frequency_hz)
        output = self._folder.partial(self._data_name)
        self._record, sampling = await start_recording(
            self._abilities, sampling, output, family, self._services.scratch
        )
        self.sessions.append(self._record)
        self._entry = Pass(
            name=self.plan.name,
            data=self._data_name,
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
                self._notice(verdict.missed_processes(len(missed)))
            self._target_cpu_s = family.cpu_s
        counted = [event for event in self._events if event.counted]
        if counted:
            self._reader = CountReader(counted, self.plan.name)
            options = [
                *commands.stat_options(self._abilities, counted),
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
            timeout_s=self.plan.duration_s or None,
        )
        died = self._record.exited.done()
        if died and target and not stop.done():
            await first_of(target.exited, timeout_s=_EXIT_NOTICE_S)
        if target and not self.plan.is_system_wide:
            self._entry.target_cpu_s = round(target.family.cpu_s - self._target_cpu_s, 2)
        self._entry.ended_by = "exit" if target and target.exited.done() else "duration"
        if died and self._entry.ended_by != "exit":
            if "No space left" in self._record.stderr:
                self._notice(verdict.disk_full(self._services.store.room_advice()))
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
                self._notice(verdict.perf_killed(self.plan.name))

    async def discard(self) -> None:
        """Forget an attach that came to nothing, so that it can be tried again."""
        await self.stop()
        if self._entry:
            self._folder.manifest.passes.remove(self._entry)
        self._record = self._stat = self._entry = None
        self._folder.partial(self._data_name).unlink(missing_ok=True)

    def hurry(self, within_s: float) -> None:
        for session in self.sessions:
            session.hurry_by_s = time.monotonic() + within_s

    def _lose_counts(self, reason: str) -> None:
        self._events = [
            dataclasses.replace(event, counted=False, reason=reason) if event.counted else event
            for event in self._events
        ]

    def totals(
        self, why_no_count: str = "it was never counted while the run lasted"
    ) -> Iterator[EventTotal]:
        for event in self._events:
            total = EventTotal(
                event.name, self.plan.name, False, event.reason, sampled=event.sampled
            )
            count = self._reader.counts.get(event.name)
            if event.counted and count and count.total is not None and self._has_stopped:
                total.available, total.total, total.unit = True, count.total, count.unit
                total.counted_share = count.counted_share
            elif event.counted:
                total.reason = why_no_count
            yield total
