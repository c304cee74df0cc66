"""Admitting runs, one at a time, and finishing those that a stopped daemon left."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import shutil
import time
from collections.abc import Callable

from perfboard_controller import diagnostics
from perfboard_controller.adapter import reports
from perfboard_controller.adapter.run_request import refusal_type, run_spec
from perfboard_controller.errors import Code, Failure, Problem, quoted
from perfboard_controller.probes.availability import check_probes
from perfboard_controller.runs.resolve import ResolvedTarget
from perfboard_controller.runs.run import Run
from perfboard_controller.runs.stages import COUNT_NOT_SAVED, StageRunner
from perfboard_controller.runs.state import Cause, Outcome
from perfboard_controller.services import Services, describe_board
from perfboard_controller.tasks import TaskSet
from perfboard_controller.transport.peer import Request
from perfboard_core.manifest import NOT_CONVERTED, UNFINISHED, EventTotal, Manifest, Target, Trigger
from perfboard_core.run_folder import RunFolder
from perfboard_core.spec import RecordingSpec
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger(__name__)


def describe_run(
    spec: RecordingSpec, resolved: ResolvedTarget, asked_by: str, trigger: Trigger | None = None
) -> Callable[[str], Manifest]:
    return lambda run_id: Manifest(
        id=run_id,
        started_at=time.time(),
        asked_by=asked_by,
        request=dict(spec.request),
        board=describe_board(resolved.features.version),
        target=Target(resolved.description),
        status="recording",
        passes=[],
        main_pass=spec.main_pass.name,
        keep=spec.storage.keep,
        background=spec.storage.is_background,
        skip_conversion=spec.storage.conversion == "skip",
        trigger=trigger,
    )


class RunManager:
    def __init__(self, services: Services) -> None:
        self.active: Run | None = None
        self.background: Run | None = None  # never at the same time as an active one
        self._services = services
        self._unfinished: dict[str, Run] = {}  # the active run, snapshots and recovered runs
        self._admission = asyncio.Lock()  # so that a cancel waits for the request before it
        self._tasks = TaskSet()
        self._is_stopping = False

    @property
    def current(self) -> Run | None:
        """The active run, or else a snapshot or a recovered run that is being converted."""
        others = (run for run in self._unfinished.values() if run is not self.background)
        return self.active or next(others, None)

    async def start(self, request: Request) -> None:
        async with self._admission:
            await self._admit(request, run_spec(request.body))

    def refuse(self, request: Request, failure: Failure) -> None:
        # A client that waits for a run's end would take its final type for that end.
        is_waiting = self.active and request.peer in self.active.listeners
        json_type = 0 if is_waiting else refusal_type(request.body)
        log.info("refused a run for %s: %s", request.peer.name, quoted(str(failure), 300))
        request.reply(wire.ReportToFront, reports.refusal(json_type, failure))

    async def _admit(self, request: Request, spec: RecordingSpec) -> None:
        is_background = spec.storage.is_background
        busy = self.active.folder if self.active else None
        if is_background:  # a snapshot has its folder long before it is supervised
            busy = next(iter(self._services.store.in_use.values()), None)
        if busy:
            raise Failure(
                Code.BUSY,
                f"the board is busy with run {busy.manifest.id}, which "
                f"{busy.manifest.asked_by} started: wait for it, or cancel it",
            )
        if is_background and self._services.converter_lock.locked():
            raise Failure(Code.BUSY, "the board is busy with an analysis: try again later")
        check_probes(self._services.config, spec)
        resolved = await ResolvedTarget.find(self._services, spec.target)
        await self._end_background(f"a run of {request.peer.name}")
        describe = describe_run(spec, resolved, request.peer.name)
        folder = await asyncio.to_thread(self._services.store.create, describe, is_background)
        runner = StageRunner(self._services, folder, spec, resolved)
        run = Run(self._services, folder, runner)
        self.active, self.background = (None, run) if is_background else (run, None)
        log.info(
            "run %s: recording %s, asked by %s",
            run.id,
            quoted(resolved.description),
            request.peer.name,
        )
        run.listen(request, is_owner=True)
        request.inform(wire.Ack, wire.AckR(RunId=run.id))
        self.supervise(run)

    async def create_snapshot(self, describe: Callable[[str], Manifest]) -> RunFolder:
        async with self._admission:
            await self._end_background("a snapshot")
            return await asyncio.to_thread(self._services.store.create, describe)

    async def make_way_for(self, what: str) -> None:
        async with self._admission:
            await self._end_background(what)

    async def _end_background(self, for_what: str) -> None:
        """It holds disk and memory, and its worker, which starves under load, the converter."""
        if self.background:
            await self.background.give_way()
            remove = self._services.store.remove_background
            await asyncio.to_thread(remove, f"it gave way to {for_what}")

    def supervise(self, run: Run) -> None:
        self._unfinished[run.id] = run
        self._services.store.in_use[run.id] = run.folder
        if self._is_stopping:
            run.shut_down()
        self._tasks.start(self._complete(run))

    async def _complete(self, run: Run) -> None:
        try:
            final = await run.complete()
            run.ended.set_result(final)
        finally:
            run.ended.cancel()
            del self._unfinished[run.id], self._services.store.in_use[run.id]
            if self.active is run:
                self.active = None
            if self.background is run:
                self.background = None
        for request in run.listeners.values():
            request.reply(wire.ReportToFront, final)

    async def cancel(self, request: Request) -> None:
        async with self._admission:
            only_run = ""
            with contextlib.suppress(envelope.Unreadable):  # the inherited message has no body
                only_run = envelope.parse(wire.RunS, request.body).Run
            # A basic client knows nothing of snapshots and recovered runs.
            current = self.active if request.request_id is None else self.current
            run = self._unfinished.get(only_run) if only_run else current
            if run is None:
                raise Failure(Code.NOT_FOUND, "there is no run to cancel")
            log.info("run %s: cancelled by %s", run.id, request.peer.name)
            request.inform(wire.Ack, wire.AckR(RunId=run.id))
            run.listen(request)
            run.cancel()

    async def find(self, reference: str) -> tuple[str, Run | None]:
        """A run's id, and the run itself while it is in progress."""
        store = self._services.store
        run_id, _ = await asyncio.to_thread(store.resolve, reference)
        while run_id in store.in_use and run_id not in self._unfinished:
            await asyncio.sleep(0.05)  # its folder is made, and it is about to begin
        return run_id, self._unfinished.get(run_id)

    async def stored_report(self, run_id: str) -> wire.ReportToFrontR:
        store = self._services.store
        return await asyncio.to_thread(lambda: reports.final_report(store.open(run_id)))

    async def send_report(self, request: Request, reference: str) -> None:
        """At once for a stored run; when it ends for one in progress."""
        run_id, run = await self.find(reference)
        if run:
            request.inform(wire.Ack, wire.AckR(RunId=run_id))
            request.inform(wire.Progress, run.progress_message())
            run.listen(request)
        else:
            request.reply(wire.ReportToFront, await self.stored_report(run_id))

    def recover(self) -> None:
        """Take up every run that was cut off. Call it before any request is served."""
        store = self._services.store
        for run_id, folder in store.each():
            if folder is None:
                if not any(path.name[0] != "." for path in (store.path / run_id).iterdir()):
                    shutil.rmtree(store.path / run_id)  # cut off before it had begun
                continue
            contents = folder.manifest
            if contents.background:
                store.remove(run_id, "it was a background run")
            elif contents.status in UNFINISHED or contents.conversion_pending:
                log.warning("run %s was interrupted: converting what it holds", run_id)
                has_failed = contents.recording_status == Outcome.FAILED.value
                outcome = Outcome.FAILED if has_failed else Outcome.INTERRUPTED
                self.supervise(Run(self._services, _reopen(folder), outcome=outcome))

    def shut_down(self) -> None:
        self._is_stopping = True
        for run in self._unfinished.values():
            run.shut_down()

    async def wait(self) -> None:
        await self._tasks.wait()


def _reopen(folder: RunFolder) -> RunFolder:
    manifest = folder.manifest
    manifest.passes = [each for each in manifest.passes if folder.complete(each.data)]
    for each in manifest.passes:
        each.ended_by = each.ended_by or Cause.SHUTDOWN.value
    manifest.remove_diagnostics(NOT_CONVERTED)  # it is about to be tried again
    if manifest.status == "recording":  # in any later status, its events have been checked
        results = [(total, _stored_problem(total)) for total in manifest.event_totals]
        for diagnostic in diagnostics.check_events(results):
            manifest.add_diagnostic(diagnostic)
    return folder


def _stored_problem(total: EventTotal) -> Problem | None:
    fix = "record again" if total.reason == COUNT_NOT_SAVED else ""
    return Problem(total.reason, fix) if total.reason else None
