"""Admitting watches, one at a time."""

import asyncio
import logging

from perfboard_controller.adapter.watch_request import configured_request, watch_spec
from perfboard_controller.errors import Code, Failure, SetupError, quoted
from perfboard_controller.probes.availability import check_probes
from perfboard_controller.runs.manager import RunManager
from perfboard_controller.runs.resolve import ResolvedTarget
from perfboard_controller.services import Services
from perfboard_controller.transport.peer import Request
from perfboard_controller.watch.monitor import Monitor
from perfboard_controller.watch.recorder import FlightRecorder
from perfboard_controller.watch.state import Phase
from perfboard_core.actions import WATCH_KEYS
from perfboard_core.spec import LevelRule, WatchSpec
from perfboard_proto import envelope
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

    @property
    def monitor(self) -> Monitor | None:
        return self.active.monitor if self.active else None

    def _check(self, message: wire.StartWatchS) -> WatchSpec:
        spec = watch_spec(message)
        for rule in spec.rules:
            needs_thermometer = isinstance(rule, LevelRule) and rule.series == "Temperature"
            if needs_thermometer and not self._services.board.sensors.thermometers:
                raise Failure(
                    Code.UNSUPPORTED,
                    f"the rule {quoted(rule.text)} needs a temperature sensor, and this board has "
                    "none in /sys/class/thermal or hwmon: load its driver, or drop the rule",
                )
        return spec

    def configured_spec(self) -> WatchSpec | None:
        request = configured_request(self._services.config.watch)
        try:
            return self._check(request) if request else None
        except Failure as failure:
            field, space, rest = str(failure).partition(" ")
            key = WATCH_KEYS.get(field, field)
            raise SetupError(f"wrong setting in [watch]: {key}{space}{rest}") from None

    async def start_on_request(self, request: Request) -> None:
        await self.start(self._check(envelope.parse(wire.StartWatchS, request.body)), request)

    async def start(self, spec: WatchSpec, owner: Request | None) -> None:
        async with self._admission:
            if self.active:
                raise Failure(
                    Code.BUSY,
                    "the flight recorder is armed already: `perfboard watch --stop` ends it",
                )
            check_probes(self._services.config, spec.recording)
            resolved = await ResolvedTarget.find(self._services, spec.recording.target)
            recorder = FlightRecorder(self._services, self._runs, spec, resolved, owner)
            await recorder.start()
            if self.latest:
                recorder.totals.carry_over(self.latest.totals)
            self.latest = recorder
            self._watching = asyncio.create_task(recorder.watch())
            log.info(
                "watching %s for %s, asked by %s",
                quoted(resolved.description),
                [rule.text for rule in spec.rules] or "snapshots",
                owner.peer.name if owner else "the configuration",
            )

    async def keep_armed(self, spec: WatchSpec) -> None:
        """The configured watch: at boot its target may not have started, and it may restart."""
        complaint = ""
        taken = 0
        while not self._is_dismissed:
            try:
                await self.start(spec, None)
                assert self._watching and self.latest
                recorder, complaint = self.latest, ""
                await asyncio.shield(self._watching)
                taken += recorder.state.taken
                if spec.count and taken >= spec.count:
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

    async def send_totals(self, request: Request) -> None:
        totals = self.latest.totals.describe() if self.latest else wire.WatchTotalsR()
        request.reply(wire.WatchTotals, totals)

    async def take_snapshot(self, request: Request) -> None:
        async with self._admission:
            if self.active is None or self.active.state.phase is Phase.ENDING:
                raise Failure(
                    Code.NOT_FOUND,
                    "the flight recorder is not armed: start it with `perfboard watch`",
                )
            self.active.take_snapshot(request)
