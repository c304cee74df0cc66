"""The daemon's side of live profiles: one worker for each pass, for as long as anyone follows."""

from __future__ import annotations

import asyncio
import logging
from typing import Any

import msgspec

from perfboard_controller.errors import Failure
from perfboard_controller.processes.child import Child, helper_command
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.runs.measurement import Measurement
from perfboard_controller.runs.run import Run
from perfboard_controller.tasks import TaskSet, Ticker, first_of, settle
from perfboard_controller.transport.peer import Request
from perfboard_controller.worker_messages import LiveLine, LiveOrder, LiveTask
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger(__name__)

# A sample is read only once two more rounds have come, or four through the unwinder.
_FLUSH_PERIOD_S = 0.25
_PASS_POLL_S = 0.1
_PERIOD_S = 1
_FIRST_PERIODS_S = (0.55, 0.25, 0.25, 0.5)  # so that the first functions come soon
_LAST_PROFILE_S = 10  # that a follower's report may wait for it
_PIDS_PER_ORDER = 400  # so that an order always fits the pipe


class LiveProfiles:
    def __init__(self, run: Run, scratch: Scratch, tasks: TaskSet) -> None:
        self._run = run
        self._scratch = scratch
        self._requests: set[Request] = set()
        self._newest: bytes | None = None
        self._task = tasks.start(self._follow_passes())

    def join(self, request: Request) -> None:
        self._requests.add(request)
        self._offer(request)

    def leave(self, request: Request) -> bool:
        """Whether anyone still follows."""
        request.peer.withdraw(wire.LiveProfile)
        self._requests.discard(request)
        if not self._requests:
            self._task.cancel()
        return bool(self._requests)

    async def send_last(self, request: Request) -> None:
        """Once the run has ended: no profile may come after its report, or be left behind."""
        await first_of(self._task, timeout_s=_LAST_PROFILE_S)
        if unsent := request.peer.withdraw(wire.LiveProfile):
            request.peer.send(unsent)

    def _offer(self, request: Request) -> None:
        if self._newest is not None:
            frame = envelope.pack(wire.LiveProfile, self._newest, request.request_id)
            request.peer.offer(wire.LiveProfile, frame)

    def _publish(self, profile: bytes) -> None:
        self._newest = profile
        for request in list(self._requests):
            self._offer(request)

    async def _follow_passes(self) -> None:
        done: Measurement | None = None
        while not self._run.ended.done():
            measurement, phase = self._run.profile_pass, self._run.state.phase.value
            if measurement is None or measurement is done:
                await first_of(self._run.ended, timeout_s=_PASS_POLL_S)
                continue
            done = measurement
            try:
                problem = await self._follow_pass(measurement, phase)
            except Exception as error:
                problem = str(Failure.of(error))
            if problem:
                note = f"This pass has no live profile, as its worker failed: {problem}."
                log.warning("run %s: the live worker failed: %r", self._run.id, problem)
                failed = wire.LiveProfileR(
                    RunId=self._run.id, Phase=phase, Note=envelope.wire_text(note)
                )
                self._publish(failed.SerializeToString())

    async def _follow_pass(self, measurement: Measurement, phase: str) -> str:
        """Returns what went wrong, if anything."""
        loop = asyncio.get_running_loop()
        answered: asyncio.Future[Any] = loop.create_future()
        told_pids: set[int] = set()

        def on_line(text: str) -> None:
            if not answered.done():
                line = msgspec.json.decode(text, type=LiveLine)
                measurement.live_cpu_s += line.cpu_s
                self._publish(line.profile)
                settle(answered)

        def flush() -> None:
            for session in measurement.sessions:
                session.flush()

        task = LiveTask(run_id=self._run.id, phase=phase)
        worker = Child(helper_command("follow.worker", task), self._scratch, on_stdout=on_line)
        flushing = Ticker(_FLUSH_PERIOD_S, flush, first_s=0)
        stopped = asyncio.create_task(measurement.stopped.wait())
        first_periods_s = iter(_FIRST_PERIODS_S)
        try:
            while True:
                await first_of(stopped, timeout_s=next(first_periods_s, _PERIOD_S))
                order, answered = _next_order(measurement, told_pids), loop.create_future()
                worker.write(msgspec.json.encode(order) + b"\n")
                await first_of(answered, worker.exited)
                if not answered.done():
                    return worker.problem or "it ended"
                if order.is_last:
                    return ""
        finally:
            settle(answered)
            stopped.cancel()
            flushing.stop()
            await worker.finish(0)


def _next_order(measurement: Measurement, told_pids: set[int]) -> LiveOrder:
    order = measurement.live_order()
    if order.only_pids is not None:
        order.only_pids = sorted(set(order.only_pids) - told_pids)[:_PIDS_PER_ORDER]
        told_pids.update(order.only_pids)
    return order
