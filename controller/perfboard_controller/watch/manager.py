"""Admitting watches, one at a time."""

import asyncio
import logging

from perfboard_controller.errors import Code, Failure, SetupError, quoted
from perfboard_controller.runs.manager import RunManager
from perfboard_controller.runs.subject import Subject
from perfboard_controller.services import Services
from perfboard_controller.transport.peer import Request
from perfboard_controller.watch.plan import WatchPlan, configured_request, make_watch_plan
from perfboard_controller.watch.recorder import FlightRecorder
from perfboard_controller.watch.rules import LevelRule
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger(__name__)

_RETRY_S = 5


class WatchManager:
    def __init__(self, services: Services, runs: RunManager) -> None:
        self.latest: FlightRecorder | None = None
        self._services = services
        self._runs = runs
        self._admission = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None
        self._is_dismissed = False  # someone has stopped the configuration's watch

    @property
    def active(self) -> FlightRecorder | None:
        return self.latest if self._watching and not self._watching.done() else None

    def check(self, message: wire.StartWatchS) -> WatchPlan:
        plan = make_watch_plan(message)
        for rule in plan.rules:
            needs_thermometer = isinstance(rule, LevelRule) and rule.series == "Temperature"
            if needs_thermometer and not self._services.board.sensors.thermometers:
                raise Failure(
                    Code.UNSUPPORTED,
                    f"the rule {quoted(rule.text)} needs a temperature sensor, and this board has "
                    "none in /sys/class/thermal or hwmon: load its driver, or drop the rule",
                )
        return plan

    def configured_plan(self) -> WatchPlan | None:
        request = configured_request(self._services.config.watch)
        try:
            return self.check(request) if request else None
        except Failure as failure:
            raise SetupError(f"wrong setting in [watch]: {failure}") from None

    async def start(self, plan: WatchPlan, owner: Request | None) -> None:
        async with self._admission:
            if self.active:
                raise Failure(
                    Code.BUSY,
                    "the flight recorder is armed already: `perfboard watch --stop` ends it",
                )
            subject = await Subject.find(self._services, plan.target)
            recorder = FlightRecorder(self._services, self._runs, plan, subject, owner)
            await recorder.arm()
            self.latest = recorder
            self._watching = asyncio.create_task(recorder.watch())
            log.info(
                "watching %s for %s, asked by %s",
                quoted(subject.description),
                [rule.text for rule in plan.rules] or "snapshots",
                owner.peer.name if owner else "the configuration",
            )

    async def keep_armed(self, plan: WatchPlan) -> None:
        """The configured watch: at boot its target may not have started, and it may restart."""
        complaint = ""
        taken = 0
        while not self._is_dismissed:
            try:
                await self.start(plan, None)
                assert self._watching and self.latest
                recorder, complaint = self.latest, ""
                await asyncio.shield(self._watching)
                taken += recorder.describe().Taken
                if plan.request.Count and taken >= plan.request.Count:
                    return
            except Failure as failure:
                if str(failure) != complaint:
                    complaint = str(failure)
                    log.warning("the configured watch is not armed yet: %s", complaint)
            await asyncio.sleep(_RETRY_S)

    async def stop(self, reason: str) -> None:
        async with self._admission:
            if self.active and self._watching:
                self._is_dismissed |= self.active.owner is None
                self.active.stop(reason)
                await asyncio.shield(self._watching)

    async def stop_on_request(self, request: Request) -> None:
        was_active = self.active is not None or self._admission.locked()
        await self.stop(f"{request.peer.name} stopped it")
        if not was_active or self.latest is None:
            raise Failure(Code.NOT_FOUND, "the flight recorder is not armed")
        request.reply(wire.WatchState, self.latest.describe())

    async def take_snapshot(self, request: Request) -> None:
        async with self._admission:
            if self.active is None or self.active.state == "ending":
                raise Failure(
                    Code.NOT_FOUND,
                    "the flight recorder is not armed: start it with `perfboard watch`",
                )
            self.active.take_snapshot(request)
