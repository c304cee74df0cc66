"""Admitting runs, one at a time, and finishing those that a stopped daemon left."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import shutil
import time
from collections.abc import Callable

from google.protobuf.message import Message

from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.runs import report, verdict
from perfboard_controller.runs.plan import Settings, final_report_type, make_plan
from perfboard_controller.runs.recording import Recording
from perfboard_controller.runs.run import Run
from perfboard_controller.runs.state import Outcome
from perfboard_controller.runs.subject import Subject
from perfboard_controller.services import Services, describe_board
from perfboard_controller.tasks import TaskSet
from perfboard_controller.transport.peer import Request
from perfboard_core.manifest import UNFINISHED, Manifest, Target, Trigger
from perfboard_core.run_folder import RunFolder
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger(__name__)


def describe_run(
    message: Message,
    subject: Subject,
    asked_by: str,
    settings: Settings,
    main_pass: str,
    trigger: Trigger | None = None,
) -> Callable[[str], Manifest]:
    asked = {
        field.name: value if isinstance(value, int | float | str) else list(value)
        for field, value in message.ListFields()
    }
    return lambda run_id: Manifest(
        id=run_id,
        started_at=time.time(),
        asked_by=asked_by,
        request=asked,
        board=describe_board(subject.abilities.version),
        target=Target(subject.description),
        status="recording",
        passes=[],
        main_pass=main_pass,
        keep=settings.keep,
        skip_conversion=settings.conversion == "skip",
        trigger=trigger,
    )


class RunManager:
    def __init__(self, services: Services) -> None:
        self.active: Run | None = None
        self._services = services
        self._unfinished: dict[str, Run] = {}  # the active run, snapshots and recovered runs
        self._admission = asyncio.Lock()  # so that a cancel waits for the request before it
        self._tasks = TaskSet()
        self._is_stopping = False

    @property
    def current(self) -> Run | None:
        """The active run, or else a snapshot or a recovered run that is being converted."""
        return self.active or next(iter(self._unfinished.values()), None)

    async def start(self, request: Request) -> None:
        async with self._admission:
            await self._admit(request, envelope.parse(wire.RunPerfRecordS, request.body))

    def refuse(self, request: Request, failure: Failure) -> None:
        json_type = 0
        # A client that waits for a run's end would take its final type for that end.
        if not (self.active and request.peer in self.active.listeners):
            with contextlib.suppress(envelope.Unreadable):
                json_type = final_report_type(
                    envelope.parse(wire.RunPerfRecordS, request.body).RunMode
                )
        log.info("refused a run for %s: %s", request.peer.name, quoted(str(failure), 300))
        request.reply(wire.ReportToFront, report.refusal(json_type, failure))

    async def _admit(self, request: Request, message: wire.RunPerfRecordS) -> None:
        plan = make_plan(message)
        if self.active:
            raise Failure(
                Code.BUSY,
                f"the board is busy with run {self.active.id}, which "
                f"{self.active.folder.manifest.asked_by} started: wait for it, or cancel it",
            )
        subject = await Subject.find(self._services, plan.target)
        describe = describe_run(
            message, subject, request.peer.name, plan.settings, plan.stages[0][0].name
        )
        folder = await asyncio.to_thread(self._services.store.create, describe)
        self.active = run = Run(
            self._services, folder, Recording(self._services, folder, plan, subject)
        )
        log.info(
            "run %s: mode %d on %s, asked by %s",
            *(run.id, plan.mode, quoted(subject.description), request.peer.name),
        )
        run.listen(request, is_owner=True)
        request.inform(wire.Ack, wire.AckR(RunId=run.id))
        self.see_through(run)

    def see_through(self, run: Run) -> None:
        self._unfinished[run.id] = run
        self._services.store.in_use[run.id] = run.folder
        if self._is_stopping:
            run.shut_down()
        self._tasks.start(self._complete(run))

    async def _complete(self, run: Run) -> None:
        try:
            final = await run.complete()
        finally:
            del self._unfinished[run.id], self._services.store.in_use[run.id]
            if self.active is run:
                self.active = None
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

    async def send_report(self, request: Request, reference: str) -> None:
        """At once for a stored run; when it ends for one in progress."""
        store = self._services.store
        run_id, _ = await asyncio.to_thread(store.resolve, reference)
        while run_id in store.in_use and run_id not in self._unfinished:
            await asyncio.sleep(0.05)  # its folder is made, and it is about to begin
        if run := self._unfinished.get(run_id):
            request.inform(wire.Ack, wire.AckR(RunId=run_id))
            request.inform(wire.Progress, run.progress_message())
            run.listen(request)
        else:
            stored = await asyncio.to_thread(lambda: report.final_report(store.open(run_id)))
            request.reply(wire.ReportToFront, stored)

    def recover(self) -> None:
        """Take up every run that was cut off. Call it before any request is served."""
        store = self._services.store
        for run_id, folder in store.each():
            if folder is None:
                if not any(path.name[0] != "." for path in (store.path / run_id).iterdir()):
                    shutil.rmtree(store.path / run_id)  # cut off before it had begun
                continue
            contents = folder.manifest
            if contents.status in UNFINISHED or contents.conversion_pending:
                log.warning("run %s was interrupted: converting what it holds", run_id)
                has_failed = contents.recording_status == Outcome.FAILED.value
                outcome = Outcome.FAILED if has_failed else Outcome.INTERRUPTED
                self.see_through(Run(self._services, _reopen(folder), outcome=outcome))

    def shut_down(self) -> None:
        self._is_stopping = True
        for run in self._unfinished.values():
            run.shut_down()

    async def wait(self) -> None:
        await self._tasks.wait()


def _reopen(folder: RunFolder) -> RunFolder:
    passes = folder.manifest.passes
    folder.manifest.passes = [each for each in passes if folder.complete(each.data)]
    for each in folder.manifest.passes:
        each.ended_by = each.ended_by or "shutdown"
    for total in folder.manifest.event_totals:
        for finding in verdict.judge_event(total):
            folder.manifest.add_diagnostic(finding)
    return folder
