"""One pass while it runs: a `perf record`, and `perf stat` if it has events."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import Iterator

from perfboard_controller import diagnostics
from perfboard_controller.errors import Failure, Problem
from perfboard_controller.perf import commands
from perfboard_controller.perf.commands import MONOTONIC_CLOCK, CgroupScope, PerfFeatures
from perfboard_controller.perf.counts import Count, CountReader, combined_counts
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.perf.selectors import ProbedEvent
from perfboard_controller.perf.session import EXIT_NOTICE_S, PerfScope, Session
from perfboard_controller.processes.family import CpuTime
from perfboard_controller.processes.target import CgroupTarget, LaunchedTarget, Target
from perfboard_controller.runs.callers import (
    Callers,
)
from perfboard_controller.runs.sampler import Sampler
from perfboard_controller.runs.scopes import counting_scope, pids_to_keep
from perfboard_controller.runs.state import Cause
from perfboard_controller.services import Services
from perfboard_controller.tasks import all_of, first_of, settle
from perfboard_controller.worker_messages import LiveOrder
from perfboard_core.events import CLOCK
from perfboard_core.manifest import EventTotal, Pass
from perfboard_core.run_files import recording_name
from perfboard_core.run_folder import RunFolder
from perfboard_core.spec import PassSpec, Purpose, RecordingSpec, Scope

_NEVER_COUNTED = Problem(
    "it was never counted while the run lasted", "measure fewer events, or record for longer"
)
_RESTARTED = Problem(
    "the unit restarted, and counters do not follow it", "take the figures from its samples"
)
_NEVER_BEGUN = Problem("the run ended before its pass began", "record again")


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
        self.live_cpu_s = 0.0  # of the workers that made its live profiles
        self._recording = recording
        self._spec = spec
        self._services = services
        self._folder = folder
        self._features = features
        self._add_diagnostic = folder.manifest.add_diagnostic
        self._events: list[ProbedEvent] = []
        self._probed_events = self._events  # before any count was lost
        self._sampler: Sampler | None = None
        self._readers: list[CountReader] = []
        self._record: Session | None = None
        self._stats: list[Session] = []
        self._entry: Pass | None = None
        self._target: Target | None = None  # None also where this pass is of the whole system
        self._first_cpu_time = CpuTime()
        self._first_replacements = 0
        self.stopped = asyncio.Event()

    @property
    def counts(self) -> list[Count]:
        return list(combined_counts(self._readers).values())

    @property
    def duration_s(self) -> float | None:
        """0 is without an end. None, once it is prepared, means that it has nothing to record."""
        return None if self._sampler is None else self._spec.duration_s

    @property
    def was_cut_short(self) -> bool:
        """Whether a cancel took time from it. That is the ordinary end of a pass with no other."""
        if self._sampler is None:
            return False
        if self._entry is None or self._entry.ended_by is None:
            return True
        return self._entry.ended_by == Cause.CANCEL.value and self._spec.duration_s > 0

    def live_order(self) -> LiveOrder:
        """Where its recording is so far, and which of the samples the run will keep."""
        assert self._sampler and self._entry and self._record
        entry, length_ns = self._entry, round(self._spec.duration_s * 1e9)
        if not self.stopped.is_set():
            self._note_members()
        window_ns = entry.window_ns
        if length_ns and entry.start_ns and not entry.ended_by:
            window_ns = (entry.start_ns, entry.start_ns + length_ns)
        return LiveOrder(
            paths=list(map(bytes, self._sampler.paths)),
            only_pids=entry.only_pids,
            window_ns=window_ns if MONOTONIC_CLOCK in self._features.options else None,
            is_flushed=self._features.has_control,
            is_last=self.stopped.is_set(),
        )

    def unavailable_events(self) -> list[tuple[EventTotal, Problem | None]]:
        results = zip(self._events, self.results(), strict=True)
        return [result for event, result in results if not event.counted]

    async def prepare(self, callers: Callers) -> None:
        """Find out which of its events this board has."""
        probe, recording = self._services.probe, self._recording
        is_wide = self._spec.scope is Scope.SYSTEM
        if is_wide and not self._features.system_wide:
            problem = Problem("the whole system may not be measured", paranoid_remedy(0))
            self._events += [ProbedEvent(name, (), problem=problem) for name in self._spec.events]
            return
        is_wide |= recording.target is not None and recording.target.is_cgroup
        for name in self._spec.events:
            self._events.append(await probe.event(self._features, name, system_wide=is_wide))
        if self._spec.purpose is Purpose.EVENTS and not any(e.counted for e in self._events):
            return
        self._sampler = Sampler(self._services, self._folder, self._features, recording, self._spec)
        await self._sampler.prepare(callers, tuple(each for each in self._events if each.sampled))

    async def attach(self, target: Target | None) -> None:
        if self._sampler is None:
            return
        self._target = target if self._spec.scope is Scope.PROCESS else None
        if isinstance(target, CgroupTarget):
            self._first_replacements = target.replacements
        scope = counting_scope(self._target)
        counted = [event for event in self._events if event.counted]
        await all_of(
            self._attach_record(self._sampler),
            *(self._attach_stat(group, scope) for group in commands.stat_groups(counted)),
        )
        if self._entry and target and self._target is None:
            self._entry.target_pids = sorted(target.family.members)
        if self._entry and isinstance(target, LaunchedTarget):
            self._entry.launched_pid = target.held_pid

    async def _attach_record(self, sampler: Sampler) -> None:
        self._record, sampling = await sampler.start(self._target, self.sessions.append)
        self._entry = Pass(
            name=self._spec.name,
            data=recording_name(self._spec.name),
            command=self._record.command,
            events=list(dict.fromkeys([CLOCK, *(event.name for event in sampling.events)])),
            frequency_hz=sampling.frequency_hz,
            call_graph=sampling.call_graph,
            unwound=sampling.unwinds,
            off_cpu=sampling.off_cpu,
            latency=sampling.latency,
            start_ns=self._record.start_ns,
            per_cpu=self._record.pids is None,
        )
        self._folder.manifest.passes.append(self._entry)
        if self._target is None:
            return
        self._first_cpu_time = self._target.read_cpu_time()
        self._note_members()
        if self._record.pids:
            if isinstance(self._target, LaunchedTarget):
                self._entry.per_cpu_remedy = self._target.cgroup.remedy
            if missed := set(self._target.family.living_pids()).difference(self._record.pids):
                self._add_diagnostic(
                    diagnostics.missed_processes(self._recording, self._spec.name, len(missed))
                )
            self._check_threads(self._record)

    def _note_members(self) -> None:
        if self._record and self._entry:
            earlier = self._entry.only_pids or []
            self._entry.only_pids = pids_to_keep(self._target, self._record.scope, earlier)

    def _note_cpu_time(self, entry: Pass, due_ns: int | None = None) -> None:
        """What the kernel says that the target has used since the pass began."""
        if self._target is None or entry.target_cpu_s is not None:
            return
        used = self._target.read_cpu_time().since(self._first_cpu_time)
        start_ns = entry.start_ns or 0
        # A busy board reads it late, and only the time that was due is kept of the samples.
        share = min(1, (due_ns - start_ns) / (time.monotonic_ns() - start_ns)) if due_ns else 1
        entry.target_cpu_s, entry.target_user_cpu_s = (round(each * share, 2) for each in used)

    async def _attach_stat(self, events: list[ProbedEvent], scope: PerfScope) -> None:
        reader = CountReader(events, self._spec.scope, has_cgroups=isinstance(scope, CgroupScope))
        self._readers.append(reader)
        options = [*commands.stat_options(self._features, events), *commands.interval_options()]
        try:
            session = await Session.attach(options, scope, self._services.scratch, reader.feed)
        except Failure as failure:
            self._lose_counts(str(failure))
            return
        self._stats.append(session)
        self.sessions.append(session)
        self._check_threads(session)

    def _check_threads(self, session: Session) -> None:
        if session.tids:
            self._add_diagnostic(diagnostics.missed_threads(self._recording, self._spec.name))

    async def run(
        self, target: Target | None, stop: asyncio.Future[Cause], released_ns: int
    ) -> None:
        """Until its time is up, the target exits or `stop` is done. Sets `stop` if perf fails.

        Each perf's time runs from when it was attached, or from `released_ns` if the command was
        held until then.
        """
        sampler, record, entry = self._sampler, self._record, self._entry
        if sampler is None or record is None or entry is None:
            return
        entry.start_ns = max(record.start_ns, released_ns)  # being held is no wait of its own
        length_ns = round(self._spec.duration_s * 1e9)
        due_ns = {
            each: max(each.start_ns, released_ns) + length_ns for each in (record, *self._stats)
        }
        endings = (stop, target.exited if target else None)
        for session in sorted(due_ns, key=due_ns.__getitem__):
            left_s = (due_ns[session] - time.monotonic_ns()) / 1e9 if length_ns else None
            death = None if record.was_asked_to_stop else record.exited
            if await first_of(*endings, death, timeout_s=left_s):
                break
            if session is record:
                self._note_cpu_time(entry, due_ns[record])
                sampler.ask_to_stop()
            session.ask_to_stop()
        died = record.exited.done() and not record.was_asked_to_stop
        if died and target and not stop.done():
            await first_of(target.exited, timeout_s=EXIT_NOTICE_S)
        self._note_cpu_time(entry)
        self._note_members()
        has_exited = target is not None and target.exited.done()
        entry.ended_by = "exit" if has_exited else "duration"
        if died and not has_exited:
            if "No space left" in record.stderr:
                self._add_diagnostic(diagnostics.disk_full(self._services.store.room_advice()))
                settle(stop, Cause.FULL)
            else:
                entry.ended_by = Cause.FAILURE.value
                raise record.early_end()
        if record.was_asked_to_stop:
            entry.ended_by = "duration"
            # perf starts before it says so, and stops some time after it is asked to.
            if MONOTONIC_CLOCK in self._features.options:
                entry.window_ns = (due_ns[record] - length_ns, due_ns[record])
        elif stop.done():
            entry.ended_by = stop.result().value
        if isinstance(self._target, CgroupTarget):
            self._target.check()
            if self._target.replacements > self._first_replacements:
                self._lose_counts(*_RESTARTED)
        for stat in self._stats:
            if stat.exited.done() and not (stat.was_asked_to_stop or has_exited):
                self._lose_counts(f"perf stat {stat.last_words()}")
        await self.stop()

    async def stop(self) -> None:
        await asyncio.gather(*(session.stop() for session in self.sessions))
        for reader in self._readers:
            reader.close()
        self.stopped.set()
        if self._record and self._entry:
            self._entry.end_ns = self._record.end_ns
            if self._record.was_killed:
                self._add_diagnostic(diagnostics.perf_killed(self._spec.name))
            if self._sampler:
                self._sampler.settle_file(self._record, self._entry)

    async def discard(self) -> None:
        """Forget an attach that came to nothing, so that it can be tried again."""
        if self._sampler:
            self._sampler.forget()
        await self.stop()
        if self._entry:
            self._folder.manifest.passes.remove(self._entry)
        self._record = self._entry = None
        self._stats, self._readers, self._events = [], [], self._probed_events
        self.stopped.clear()
        self._folder.partial(recording_name(self._spec.name)).unlink(missing_ok=True)

    def hurry(self, within_s: float) -> None:
        for session in self.sessions:
            session.hurry_by_s = time.monotonic() + within_s

    def _lose_counts(self, cause: str, fix: str = "") -> None:
        problem = Problem(cause, fix)
        self._events = [
            dataclasses.replace(event, counted=False, problem=problem) if event.counted else event
            for event in self._events
        ]

    def results(
        self, why_no_count: Problem | None = None
    ) -> Iterator[tuple[EventTotal, Problem | None]]:
        """Each event's total, and what kept it from being counted or sampled."""
        counts = combined_counts(self._readers)
        for event in self._events:
            total = EventTotal(event.name, self._spec.name, False, sampled=event.sampled)
            count, problem = counts.get(event.name), event.problem
            if event.counted and count and count.total is not None and self.stopped.is_set():
                total.available, total.total, total.unit = True, count.total, count.unit
                total.counted_share = count.counted_share
            elif event.counted:
                problem = why_no_count or (_NEVER_COUNTED if self._readers else _NEVER_BEGUN)
            total.reason = str(problem) if problem else None
            yield total, problem
