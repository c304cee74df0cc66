"""One watch: arm, wait for a trigger, save a snapshot, cool down, and arm again."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import os
import shutil
import time
from collections import deque
from pathlib import Path
from typing import Any

from perfboard_controller.config import MIB
from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.perf.commands import Sampling
from perfboard_controller.perf.counts import Count
from perfboard_controller.perf.recorder import ring_pages
from perfboard_controller.processes.child import describe_exit
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.target import LaunchedTarget, Target
from perfboard_controller.runs import verdict
from perfboard_controller.runs.journal import stored_line
from perfboard_controller.runs.manager import RunManager, describe_run
from perfboard_controller.runs.run import Run
from perfboard_controller.runs.sampling import permitted_frequency_hz, with_off_cpu
from perfboard_controller.runs.state import Outcome
from perfboard_controller.runs.subject import Subject
from perfboard_controller.services import Services
from perfboard_controller.tasks import Ticker, first_of, settle
from perfboard_controller.transport.peer import Request
from perfboard_controller.usage.frames import FrameMaker
from perfboard_controller.watch.history import History
from perfboard_controller.watch.plan import WatchPlan
from perfboard_controller.watch.ring import Ring
from perfboard_controller.watch.rules import LevelRule, SpanRule
from perfboard_controller.watch.snapshot import PASS_NAME, Snapshot
from perfboard_controller.watch.spans import SpanWatcher
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.manifest import Trigger
from perfboard_core.run_folder import RunFolder
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import wire_text

log = logging.getLogger(__name__)

_FRAME_PERIOD_S = 0.25
_HISTORY_BYTES = 8 * MIB
_SAVING_S = 10  # history is kept this much longer than the window, for a slow save
_NOTE_PROCESSES_S = 5


class FlightRecorder:
    counts: tuple[Count, ...] = ()

    def __init__(
        self,
        services: Services,
        runs: RunManager,
        plan: WatchPlan,
        subject: Subject,
        owner: Request | None,
    ) -> None:
        self.state = "arming"
        self._services = services
        self._runs = runs
        self._plan = plan
        self._subject = subject
        self.owner = owner
        self._id = os.urandom(4).hex()
        self._loop = asyncio.get_running_loop()
        self._stop: asyncio.Future[str] = self._loop.create_future()
        self._trigger: asyncio.Future[Trigger] = self._loop.create_future()
        self._failed = False
        self._quiet_until_s = 0.0
        self._taken = 0
        self._run_ids: deque[str] = deque(maxlen=100)
        self._askers: list[Request] = []  # of the snapshot that is due
        self._findings: list[Diagnostic] = [verdict.ignored(text) for text in plan.ignored]
        self._target: Target | None = None
        self._ring: Ring | None = None
        self._pids_seen_s: dict[int, float] = {}
        self._output = services.scratch.new_path(".log")
        self._frames = History(plan.window_s + _SAVING_S, _HISTORY_BYTES)
        self._markers = History(plan.window_s + _SAVING_S, _HISTORY_BYTES)
        self._spans = SpanWatcher([rule for rule in plan.rules if isinstance(rule, SpanRule)])
        self._collector = services.markers.collect(self._take_markers)
        self._frame_maker = FrameMaker(services.board, lambda: self)
        self._frame_s = time.monotonic()
        self._ticker = Ticker(_FRAME_PERIOD_S, self._take_frame)

    @property
    def family(self) -> Family | None:
        return self._target.family if self._target else None

    def progress(self) -> None:
        """A watch is not a run."""

    def describe(self) -> wire.WatchStateR:
        is_cooling = self.state == "armed" and time.monotonic() < self._quiet_until_s
        return wire.WatchStateR(
            WatchId=self._id,
            State="cooling" if is_cooling else self.state,
            Rules=[rule.text for rule in self._plan.rules],
            Target=wire_text(self._subject.description, 200),
            Taken=self._taken,
            Count=self._plan.request.Count,
            RunIds=self._run_ids,
            Reason=wire_text(self._stop.result()) if self.state == "ended" else None,
            Failed=self._failed,
            Warnings=[wire_text(f"{each.message} ({each.remedy})") for each in self._findings],
        )

    def stop(self, reason: str) -> None:
        settle(self._stop, reason)

    def take_snapshot(self, request: Request) -> None:
        if self._trigger.done() and self._ring and self._ring.session.end_ns:
            raise Failure(Code.BUSY, "the last snapshot is being saved: ask again in a moment")
        self._askers.append(request)
        settle(
            self._trigger,
            Trigger(
                rule="snapshot", detail=f"asked by {request.peer.name}", time_ns=time.monotonic_ns()
            ),
        )

    def _notice(self, finding: Diagnostic) -> None:
        if finding not in self._findings:
            self._findings.append(finding)

    def _enter(self, state: str) -> None:
        self.state = state
        if self.owner:
            self.owner.reply(wire.WatchState, self.describe())

    def _fire(self, trigger: Trigger) -> None:
        if self.state == "armed" and trigger.time_ns >= self._quiet_until_s * 1e9:
            settle(self._trigger, trigger)

    def _take_frame(self) -> None:
        frame = self._frame_maker.next_frame()
        start_s, self._frame_s = self._frame_s, time.monotonic()
        self._frames.add(stored_line(frame))
        if self.family:
            oldest_s = self._frame_s - self._plan.window_s - _SAVING_S
            recent = {pid: seen_s for pid, seen_s in self._pids_seen_s.items() if seen_s > oldest_s}
            self._pids_seen_s = recent | dict.fromkeys(self.family.members, self._frame_s)
        # Our own work must not fire a rule: each snapshot's conversion would cause the next.
        is_ours = self._services.converter_lock.locked() or not (
            self._ring and start_s * 1e9 >= self._ring.session.start_ns
        )
        for rule in self._plan.rules:
            if not isinstance(rule, LevelRule):
                continue
            if is_ours and rule.series == "CPU":
                rule.reset()
            elif seen := rule.check(frame, start_s, self._frame_s):
                self._fire(Trigger(rule=rule.text, detail=seen, time_ns=time.monotonic_ns()))

    def _take_markers(self, lines: bytes) -> None:
        self._markers.add(lines)
        for trigger in self._spans.check(lines, time.monotonic_ns()):
            self._fire(trigger)

    async def arm(self) -> None:
        """The first arming. If it fails, nothing is left behind."""
        services, abilities, plan = self._services, self._subject.abilities, self._plan
        try:
            self._findings += verdict.judge_abilities(abilities)
            memory_bytes = services.board.readings.take().memory_total_bytes
            # perf writes the ring into the scratch folder, which must have room for it twice over.
            room_bytes = shutil.disk_usage(services.scratch.path).free // 2
            ring_bytes = plan.ring_bytes(os.cpu_count() or 1, memory_bytes, room_bytes)
            pages = ring_pages(ring_bytes, sharers=2)
            sampling = Sampling(0, plan.settings.call_graph, ring_pages=pages, overwrite=True)
            if plan.settings.off_cpu:
                sampling = await with_off_cpu(sampling, services.probe, abilities, self._notice)
            self._target = await self._subject.take_hold(services, self._collector, self._output)
            self._findings += verdict.judge_markers(self._collector, 0)
            await self._start_ring(sampling)
        except BaseException:
            await self._close()
            raise
        if self._target:
            self._target.release()
        self._enter("armed")

    async def _start_ring(self, sampling: Sampling) -> None:
        frequency_hz = permitted_frequency_hz(self._plan.request.Frequency, self._notice)
        sampling = dataclasses.replace(sampling, frequency_hz=frequency_hz)
        self._ring = await Ring.start(
            self._subject.abilities, sampling, self.family, self._services.scratch
        )
        await self._ring.note_processes(self.family.members if self.family else None)

    async def watch(self) -> None:
        try:
            while self._ring and await self._await_trigger(self._ring):
                sampling = self._ring.sampling
                await self._capture(self._ring, self._trigger.result())
                if self._taken == self._plan.request.Count:
                    self.stop("it has taken the snapshots that were asked for")
                if not self._stop.done() and not self._has_target_gone():
                    await self._start_ring(sampling)
                    self._enter("armed")
        except Exception as error:
            self._failed = not self._has_target_gone() and not self._stop.done()
            if self._failed:
                self.stop(str(Failure.of(error)))
        finally:
            await self._close()
        log.log(
            logging.ERROR if self._failed else logging.INFO, "watch ended: %r", self._stop.result()
        )
        self._enter("ended")

    def _has_target_gone(self) -> bool:
        return self._target is not None and self._target.exited.done()

    def _endings(self, ring: Ring) -> tuple[asyncio.Future[Any] | None, ...]:
        return self._stop, ring.session.exited, self._target.exited if self._target else None

    async def _await_trigger(self, ring: Ring) -> bool:
        # A launched command has no maps of its own at first, so the first look comes soon.
        pause_s = 0.5 if self.family else None
        while not await first_of(self._trigger, *self._endings(ring), timeout_s=pause_s):
            ring.processes = {
                pid: each for pid, each in ring.processes.items() if pid in self._pids_seen_s
            }
            await ring.note_processes(self._pids_seen_s)
            pause_s = _NOTE_PROCESSES_S
        await self._services.markers.drain()  # a program's last span may be the late one
        if not self._trigger.done() and not self._stop.done() and ring.session.exited.done():
            if self._target:
                await first_of(self._target.exited, timeout_s=0.5)
            raise ring.session.early_end()
        return self._trigger.done()

    async def _capture(self, ring: Ring, trigger: Trigger) -> None:
        request = self._plan.request
        self._enter("capturing")
        await ring.note_processes(self.family.members if self.family else None)
        start_ns = trigger.time_ns - int(request.BeforeSeconds * 1e9)
        end_ns = trigger.time_ns + int(request.AfterSeconds * 1e9)
        await first_of(*self._endings(ring), timeout_s=max(0, end_ns / 1e9 - time.monotonic()))
        await ring.session.stop()
        await self._services.markers.drain()
        self._quiet_until_s = time.monotonic() + request.CooldownSeconds
        pids = sorted({*self._pids_seen_s, *self.family.members}) if self.family else None
        start_s = start_ns / 1e9
        snapshot = Snapshot(
            ring,
            (start_ns, end_ns),
            pids,
            self._frames.since(start_s),
            self._markers.since(start_s),
            self._output,
        )
        folder = await self._make_folder(trigger)
        for finding in (
            *self._findings,
            *verdict.judge_markers(self._collector, self._markers.lost_bytes_since(start_s)),
        ):
            folder.manifest.add_diagnostic(finding)
        outcome = Outcome.FINISHED
        try:
            await asyncio.to_thread(snapshot.save, self._services.store, folder)
        except Exception as error:
            failure, outcome = Failure.of(error), Outcome.FAILED
            folder.manifest.error, folder.manifest.error_code = str(failure), failure.code.value
        self._ring = None
        self._hand_over(Run(self._services, folder, outcome=outcome))

    async def _make_folder(self, trigger: Trigger) -> RunFolder:
        settings = self._plan.settings
        asker = self._askers[0] if trigger.rule == "snapshot" else self.owner
        asked_by = asker.peer.name if asker else "the configuration"
        describe = describe_run(
            self._plan.request, self._subject, asked_by, settings, PASS_NAME, trigger
        )
        folder = await asyncio.to_thread(self._services.store.create, describe)
        log.info(
            "run %s: snapshot on %s, asked by %s",
            folder.manifest.id,
            quoted(trigger.rule),
            asked_by,
        )
        return folder

    def _hand_over(self, run: Run) -> None:
        self._taken += 1
        self._run_ids.append(run.id)
        for request in self._askers:
            request.inform(wire.Ack, wire.AckR(RunId=run.id))
        for request in (*self._askers, *([self.owner] if self.owner else [])):
            run.listen(request)
        self._askers = []
        self._trigger = self._loop.create_future()
        self._runs.see_through(run)

    async def _close(self) -> None:
        self.state = "ending"
        self._ticker.stop()
        target = self._target
        if isinstance(target, LaunchedTarget) and target.error:
            self._failed = True
            self.stop(target.error)
        elif isinstance(target, LaunchedTarget) and target.exit_status and not self._stop.done():
            self._failed = not self._taken
            self.stop(f"the command {describe_exit(target.exit_status)}{_last_line(self._output)}")
        self.stop("the target has exited")
        for request in self._askers:
            request.fail(Failure(Code.FAILED, f"the watch ended first: {self._stop.result()}"))
        if self._ring:
            await self._ring.discard()
        if target:
            await target.close()
        self._target = None
        await self._collector.close()
        self._output.unlink(missing_ok=True)
        self._frames = self._markers = History(0, 0)


def _last_line(output: Path) -> str:
    lines = output.read_bytes()[-1000:].decode(errors="replace").strip().splitlines()
    return f", after printing {quoted(' '.join(lines[-2:]), 300)}" if lines else ""
