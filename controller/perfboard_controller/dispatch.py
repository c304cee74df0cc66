"""Answering each frame: one handler for each message type."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING

from perfboard_controller.adapter import reports
from perfboard_controller.adapter.settings import Settings
from perfboard_controller.errors import Code, Failure
from perfboard_controller.perf.doctor import examine
from perfboard_controller.processes.lookup import list_processes
from perfboard_controller.runs.manager import RunManager
from perfboard_controller.services import Services
from perfboard_controller.tasks import TaskSet
from perfboard_controller.transport.peer import Peer, Request
from perfboard_controller.usage.streams import Streams
from perfboard_controller.watch.manager import WatchManager
from perfboard_proto import VERSION, envelope
from perfboard_proto import perfboard_pb2 as wire

if TYPE_CHECKING:
    from perfboard_controller.analyses.requests import Analyses
    from perfboard_controller.follow.following import Following
    from perfboard_controller.processes.load import LoadMeter

MAX_REQUESTS_IN_HAND = 64
_STOPPING = Failure(Code.BUSY, "the daemon is stopping: try again once it is back")
_USING_PERF = (
    wire.RunPerfRecord,
    wire.StartWatch,
    wire.TakeSnapshot,
    wire.GetAbilities,
    wire.AnalyzeRun,
)

Handler = Callable[[Request], Awaitable[None]]


class Dispatcher:
    def __init__(self, services: Services) -> None:
        self.runs = RunManager(services)
        self.watches = WatchManager(services, self.runs)
        self.streams = Streams(services.board, lambda: self.runs.active or self.watches.monitor)
        self.tasks = TaskSet()
        self.before_using_perf: Callable[[], None] = lambda: None
        self._services = services
        self._store = services.store
        self._is_stopping = False
        self._instance_id = os.urandom(8).hex()
        self._event_listing: asyncio.Task[wire.EventsR] | None = None
        self._examination: asyncio.Task[wire.AbilitiesR] | None = None
        self._file_reads = asyncio.Lock()  # chunks go out in the order that they were asked for
        self._handlers: dict[int, Handler] = {
            wire.RunPerfRecord: self.runs.start,
            wire.CancelAnalysis: self.runs.cancel,
            wire.StartUsageTransfer: self._start_usage,
            wire.StopUsageTransfer: self._stop_usage,
            wire.GetStatus: self._status,
            wire.GetAbilities: self._abilities,
            wire.ListProcesses: self._processes,
            wire.ListRuns: self._list_runs,
            wire.GetReport: self._report,
            wire.ReadFile: self._read_file,
            wire.RemoveRun: self._remove_run,
            wire.KeepRun: self._keep_run,
            wire.StartWatch: self.watches.start_on_request,
            wire.StopWatch: self.watches.stop_on_request,
            wire.TakeSnapshot: self.watches.take_snapshot,
            wire.FollowRun: lambda request: self._following.follow(request),
            wire.UnfollowRun: lambda request: self._following.unfollow(request),
            wire.AnalyzeRun: lambda request: self._analyses.serve(request),
            wire.GetLoad: self._load,
            wire.ListEvents: self._events,
            wire.Ping: self._ping,
            wire.GetWatchTotals: self.watches.send_totals,
        }

    # These are imported on first use, since an idle daemon's memory is the board's.

    @cached_property
    def _following(self) -> Following:
        from perfboard_controller.follow.following import Following

        return Following(self._services, self.runs)

    @cached_property
    def _analyses(self) -> Analyses:
        from perfboard_controller.analyses.requests import Analyses

        return Analyses(self._services, self.runs)

    @cached_property
    def _load_meter(self) -> LoadMeter:
        from perfboard_controller.processes.load import LoadMeter

        return LoadMeter()

    def on_frame(self, peer: Peer, frame: bytes) -> None:
        if not self._keeps_up(peer):
            return
        try:
            message = envelope.parse(wire.Envelope, frame)
        except envelope.Unreadable as error:
            Request(peer).fail(Failure.of(error))
            return
        request_id = message.RequestId if message.HasField("RequestId") else None
        request = Request(peer, request_id, message.Body)
        if message.Type not in self._handlers:
            text = f"message type {message.Type} is not one that a board takes: see perfboard.proto"
            request.fail(Failure(Code.UNKNOWN_TYPE, text))
        elif self._is_stopping:
            self._refuse(request, message.Type, _STOPPING)
        elif peer.requests_in_hand >= MAX_REQUESTS_IN_HAND:
            text = f"{MAX_REQUESTS_IN_HAND} requests are waiting already: wait for their replies"
            self._refuse(request, message.Type, Failure(Code.TOO_MANY_REQUESTS, text))
        else:
            peer.requests_in_hand += 1
            self.tasks.start(self._handle(request, message.Type))

    async def stop(self) -> None:
        """End what is going on, and leave no client waiting."""
        self._is_stopping = True
        await asyncio.sleep(0)  # a handler that has not begun could not answer its cancelling
        self.tasks.cancel()
        self.runs.shut_down()
        await self.tasks.wait()
        await self.watches.stop("the daemon is stopping")
        await self.runs.wait()
        if "_following" in vars(self):
            await self._following.close()
        self.streams.close()

    def _keeps_up(self, peer: Peer) -> bool:
        """A client that asks and never reads must not fill the board's memory with replies."""
        if not peer.is_behind:
            peer.is_throttled = False
        elif not peer.is_throttled:
            text = "too many replies are unread: requests are ignored until they have been read"
            Request(peer).fail(Failure(Code.TOO_MANY_REQUESTS, text))
            peer.is_throttled = True
        return not peer.is_throttled

    async def _handle(self, request: Request, message_type: int) -> None:
        try:
            if message_type in _USING_PERF:
                self.before_using_perf()
            await self._handlers[message_type](request)
        except asyncio.CancelledError:
            self._refuse(request, message_type, _STOPPING)
        except Exception as error:
            self._refuse(request, message_type, Failure.of(error))
        finally:
            request.peer.requests_in_hand -= 1

    def _refuse(self, request: Request, message_type: int, failure: Failure) -> None:
        """The inherited requests are refused in inherited messages, which any client can read."""
        if message_type == wire.RunPerfRecord:
            self.runs.refuse(request, failure)
        elif message_type == wire.CancelAnalysis:
            request.reply(wire.ReportToFront, reports.refusal(0, failure))
        elif message_type in (wire.StartUsageTransfer, wire.StopUsageTransfer):
            self.streams.stop(request, str(failure))
        else:
            request.fail(failure)

    async def _start_usage(self, request: Request) -> None:
        self.streams.start(
            request, envelope.parse(wire.StartUsageTransferS, request.body).Frequency
        )

    async def _stop_usage(self, request: Request) -> None:
        self.streams.stop(request)

    async def _status(self, request: Request) -> None:
        run, watch = self.runs.current, self.watches.latest
        status = wire.StatusR(
            Version=VERSION,
            Hostname=envelope.wire_text(os.uname().nodename),
            Run=run.progress_message() if run else None,
            Background=self.runs.background.progress_message() if self.runs.background else None,
            Watch=watch.describe() if watch else None,
            Subscribers=len(self.streams),
            DataDir=envelope.wire_text(str(self._services.config.data_path)),
            Settings=Settings.__struct_encode_fields__,
        )
        request.reply(wire.Status, status)

    async def _abilities(self, request: Request) -> None:
        # Its trials are real recordings, which would disturb a run: then the last answer serves.
        if self._examination is None or (self._examination.done() and not self.runs.active):
            self._examination = self.tasks.start(
                examine(self._services.probe, self._services.config)
            )
        request.reply(wire.Abilities, await asyncio.shield(self._examination))

    async def _processes(self, request: Request) -> None:
        request.reply(wire.Processes, await asyncio.to_thread(list_processes))

    async def _load(self, request: Request) -> None:
        limit = envelope.parse(wire.GetLoadS, request.body).Limit
        request.reply(wire.Load, await self._load_meter.measure(limit))

    async def _events(self, request: Request) -> None:
        # Requests that come together share one perf. The list is too large to keep.
        if self._event_listing is None:
            self._event_listing = asyncio.create_task(self._list_events())
        request.reply(wire.Events, await self._event_listing)

    async def _list_events(self) -> wire.EventsR:
        from perfboard_controller.perf.event_list import parse_event_list

        try:
            listing = await self._services.probe.event_listing()
            return await asyncio.to_thread(parse_event_list, listing)
        finally:
            self._event_listing = None

    async def _ping(self, request: Request) -> None:
        request.reply(wire.Pong, wire.PongR(InstanceId=self._instance_id))

    async def _list_runs(self, request: Request) -> None:
        listing = await asyncio.to_thread(reports.list_runs, self._store.path, self._store.each())
        request.reply(wire.Runs, listing)

    async def _report(self, request: Request) -> None:
        await self.runs.send_report(request, envelope.parse(wire.RunS, request.body).Run)

    async def _read_file(self, request: Request) -> None:
        asked = envelope.parse(wire.ReadFileS, request.body)
        length = min(asked.Length or envelope.MAX_CHUNK_BYTES, envelope.MAX_CHUNK_BYTES)
        async with self._file_reads:
            if request.peer.is_behind:
                raise Failure(
                    Code.TOO_MANY_REQUESTS, "too many chunks are unread: ask for fewer at once"
                )
            data, size = await asyncio.to_thread(
                self._store.read, asked.Run, asked.Name, asked.Offset, length
            )
            request.reply(
                wire.FileChunk, wire.FileChunkR(Offset=asked.Offset, Data=data, Size=size)
            )

    async def _remove_run(self, request: Request) -> None:
        run = envelope.parse(wire.RunS, request.body).Run
        run_id = await asyncio.to_thread(self._store.remove, run, f"{request.peer.name} asked")
        request.reply(wire.Ack, wire.AckR(RunId=run_id))

    async def _keep_run(self, request: Request) -> None:
        asked = envelope.parse(wire.KeepRunS, request.body)
        run_id = await asyncio.to_thread(self._store.set_keep, asked.Run, asked.Keep)
        request.reply(wire.Ack, wire.AckR(RunId=run_id))
