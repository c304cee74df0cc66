"""Serving AnalyzeRun: a worker writes the result to a file in RAM, which goes out in chunks."""

import asyncio
import os
import time
from pathlib import Path

import msgspec

from perfboard_controller.analyses.options import AnalysisTask, parse_options
from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.processes.child import Child, helper_command
from perfboard_controller.runs.manager import RunManager
from perfboard_controller.services import Services
from perfboard_controller.tasks import Ticker
from perfboard_controller.transport.peer import Request
from perfboard_controller.worker_messages import WorkerLine
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

MAX_IN_HAND = 4  # of all clients
CHUNK_BYTES = 64 * 1024  # only a whole message is a sign of life, so a slow link needs small ones
_WORK_TIMEOUT_S = 15 * 60  # conversions wait meanwhile
_UNREAD_TIMEOUT_S = 120
_PROGRESS_PERIOD_S = 1
_ON_THE_HOST = "fetch the run, and analyze it on the host"


class Analyses:
    def __init__(self, services: Services, runs: RunManager) -> None:
        self._services = services
        self._runs = runs
        self._in_hand = 0

    async def serve(self, request: Request) -> None:
        asked = envelope.parse(wire.AnalyzeRunS, request.body)
        if asked.Format not in ("json", "html"):
            raise Failure(Code.INVALID, f"Format is {quoted(asked.Format)}", "give json or html")
        options, services = parse_options(asked.Options), self._services
        run_id, run = await self._runs.find(asked.Run or "latest")
        if run:
            raise Failure(Code.BUSY, f"run {run_id} is in progress", "wait for it, or cancel it")
        if self._in_hand >= MAX_IN_HAND:
            raise Failure(
                Code.BUSY, f"{MAX_IN_HAND} analyses are under way", "ask again when one has ended"
            )
        output = services.scratch.new_path(f".{asked.Format}")
        task = AnalysisTask(
            folder=bytes(services.store.path / run_id),
            output=bytes(output),
            perf=os.fsencode(services.probe.path),
            is_html=asked.Format == "html",
            options=options,
            yields_cpu=not services.is_private or self._runs.active is not None,
        )
        request.inform(wire.Ack, wire.AckR(RunId=run_id))

        async def answer() -> None:
            await self._runs.make_way_for(f"an analysis for {request.peer.name}")
            await self._make(request, run_id, task)
            await _send(request, output)

        self._in_hand += 1
        try:
            await request.peer.while_connected(answer())
        finally:
            self._in_hand -= 1
            output.unlink(missing_ok=True)

    async def _make(self, request: Request, run_id: str, task: AnalysisTask) -> None:
        progress = wire.ProgressR(
            RunId=run_id, Phase="analyzing", Detail="waiting for another conversion", Fraction=0
        )
        started_s, result = time.monotonic(), WorkerLine()

        def on_line(line: str) -> None:
            nonlocal result
            result = msgspec.json.decode(line, type=WorkerLine)
            if result.progress:
                progress.Detail, progress.Fraction = result.progress, result.fraction or 0

        def announce() -> None:
            progress.ElapsedSeconds = time.monotonic() - started_s
            if not request.peer.has_unsent:
                request.inform(wire.Progress, progress)

        announcing = Ticker(_PROGRESS_PERIOD_S, announce)
        try:
            async with self._services.converter_lock:
                progress.Detail = "starting"
                command = helper_command("analyses.worker", task)
                worker = Child(command, self._services.scratch, on_stdout=on_line)
                is_in_time = await worker.finish(_WORK_TIMEOUT_S)
        finally:
            announcing.stop()
        cannot = f"run {run_id} could not be analyzed"
        if not is_in_time:
            raise Failure(Code.FAILED, f"{cannot} in {_WORK_TIMEOUT_S // 60} minutes", _ON_THE_HOST)
        if worker.problem:
            raise Failure(Code.FAILED, f"{cannot} ({result.error or worker.problem})", _ON_THE_HOST)
        if result.error:
            raise Failure(Code.INVALID, result.error)


async def _send(request: Request, path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        for offset in range(0, size, CHUNK_BYTES):
            try:
                await asyncio.wait_for(request.peer.drained(), _UNREAD_TIMEOUT_S)
            except asyncio.TimeoutError:
                raise Failure(
                    Code.TOO_MANY_REQUESTS,
                    f"the analysis lay unread for {_UNREAD_TIMEOUT_S} s",
                    "ask for it again",
                ) from None
            data = await asyncio.to_thread(file.read, CHUNK_BYTES)  # it may have been swapped out
            request.reply(wire.AnalysisChunk, wire.FileChunkR(Offset=offset, Data=data, Size=size))
