"""The clients that follow a run. Each has a task, which sends no faster than its client reads."""

from __future__ import annotations

import asyncio
import contextlib
import os
import stat
import time
from pathlib import Path

from perfboard_controller.errors import Failure
from perfboard_controller.follow.live import LiveProfiles
from perfboard_controller.runs.manager import RunManager
from perfboard_controller.runs.run import Run
from perfboard_controller.services import Services
from perfboard_controller.tasks import TaskSet, first_of
from perfboard_controller.transport.peer import Peer, Request
from perfboard_core.run_files import OUTPUT, PARTIAL
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

OUTPUT_CHUNK_BYTES = 32 * 1024  # small, since a report may have to wait behind a few
_OUTPUT_POLL_S = 0.25
_PROGRESS_PERIOD_S = 1
_FAREWELL_S = 1


def _read_output(folder: Path, offset: int) -> bytes:
    for name in (OUTPUT + PARTIAL, OUTPUT):  # in the order of its renaming
        with contextlib.suppress(OSError):
            descriptor = os.open(folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                status = os.fstat(descriptor)
                has_more = stat.S_ISREG(status.st_mode) and offset < status.st_size
                return os.pread(descriptor, OUTPUT_CHUNK_BYTES, offset) if has_more else b""
            finally:
                os.close(descriptor)
    return b""


class _Output:
    """One client's place in a command's output. It is read from the log, so none is held here."""

    def __init__(
        self, request: Request, asked: wire.FollowRunS, folder: Path, limit_bytes: int
    ) -> None:
        self._request = request
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._offset = asked.OutputOffset
        self._is_wanted = asked.Output

    async def send_news(self) -> None:
        while self._is_wanted:
            data = await asyncio.to_thread(_read_output, self._folder, self._offset)
            if data:
                await self._request.peer.drained()
                news = wire.CommandOutputR(RunId=self._folder.name, Offset=self._offset, Data=data)
                self._offset += len(data)
                if self._offset == self._limit_bytes:
                    news.IsAtLimit = True
                self._request.reply(wire.CommandOutput, news)
            if len(data) < OUTPUT_CHUNK_BYTES:
                return


class Following:
    def __init__(self, services: Services, runs: RunManager) -> None:
        self._services = services
        self._runs = runs
        self._tasks = TaskSet()
        self._by_peer: dict[Peer, asyncio.Task[None]] = {}
        self._live: dict[Run, LiveProfiles] = {}

    async def follow(self, request: Request) -> None:
        """It replaces whatever this client was following."""
        asked, peer = envelope.parse(wire.FollowRunS, request.body), request.peer
        replaced = self._end(peer)
        task = self._tasks.start(self._serve_after(replaced, request, asked))
        self._by_peer[peer] = task
        task.add_done_callback(lambda _: self._by_peer.get(peer) is task and self._end(peer))

    async def unfollow(self, request: Request) -> None:
        if task := self._end(request.peer):
            await first_of(task)  # so that nothing comes after the Ack
        request.reply(wire.Ack, wire.AckR())

    async def close(self) -> None:
        """Once the runs have ended: give their followers a moment to get the last of them."""
        if tasks := list(self._by_peer.values()):
            await asyncio.wait(tasks, timeout=_FAREWELL_S)
        self._tasks.cancel()
        await self._tasks.wait()

    def _end(self, peer: Peer) -> asyncio.Task[None] | None:
        if task := self._by_peer.pop(peer, None):
            task.cancel()
        return task

    async def _serve_after(
        self, replaced: asyncio.Task[None] | None, request: Request, asked: wire.FollowRunS
    ) -> None:
        if replaced:  # an equal request would be removed as that one tidies up
            await first_of(replaced)
        await request.peer.while_connected(self._serve(request, asked))

    async def _serve(self, request: Request, asked: wire.FollowRunS) -> None:
        try:
            run_id, run = await self._runs.find(asked.Run or "latest")
            request.inform(wire.Ack, wire.AckR(RunId=run_id))
            store = self._services.store
            output = _Output(request, asked, store.path / run_id, store.limits.max_output_bytes)
            if run:
                await self._accompany(request, run, output, wants_profile=asked.Profile)
            if run and not run.ended.cancelled():
                report = run.ended.result()
            else:
                report = await self._runs.stored_report(run_id)
            await output.send_news()
            request.reply(wire.ReportToFront, report)
        except Exception as error:
            request.fail(Failure.of(error))

    async def _accompany(
        self, request: Request, run: Run, output: _Output, *, wants_profile: bool
    ) -> None:
        live = self._join_live(request, run) if wants_profile else None
        run.followers.add(request)
        try:
            next_progress_s = 0.0
            while not run.ended.done():
                is_due = time.monotonic() >= next_progress_s
                if is_due and not (next_progress_s and request.peer.has_unsent):
                    next_progress_s = time.monotonic() + _PROGRESS_PERIOD_S
                    request.inform(wire.Progress, run.progress_message())
                if run.launches:
                    await output.send_news()
                pause_s = _OUTPUT_POLL_S if run.launches else _PROGRESS_PERIOD_S
                await first_of(run.ended, timeout_s=pause_s)
            if live:
                await live.send_last(request)
        finally:
            run.followers.discard(request)
            if live and not live.leave(request):
                del self._live[run]

    def _join_live(self, request: Request, run: Run) -> LiveProfiles:
        if run not in self._live:
            self._live[run] = LiveProfiles(run, self._services.scratch, self._tasks)
        self._live[run].join(request)
        return self._live[run]
