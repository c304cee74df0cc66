"""Deciding that a snapshot is due: a rule has fired, or someone has asked."""

import asyncio
import math
import time

from perfboard_controller.tasks import settle
from perfboard_controller.transport.peer import Request
from perfboard_controller.usage.frames import UsageFrame
from perfboard_controller.watch.levels import LevelWatcher
from perfboard_controller.watch.spans import SpanWatcher, WatchedSpan
from perfboard_controller.watch.totals import ON_REQUEST, Totals
from perfboard_core.manifest import Trigger
from perfboard_core.spec import LevelRule, SpanRule, WatchSpec


class DueSnapshot:
    """The next snapshot. Its first trigger counts, and everyone who asks meanwhile shares it."""

    def __init__(self) -> None:
        self.trigger: asyncio.Future[Trigger] = asyncio.get_running_loop().create_future()
        self.requests: list[Request] = []
        self.caused_by: Request | None = None  # None if a rule fired
        self.span: WatchedSpan | None = None  # the one that fired a rule

    def ask(self, request: Request) -> None:
        self.requests.append(request)
        if not self.trigger.done():
            self.caused_by = request
            detail = f"asked by {request.peer.name}"
            settle(
                self.trigger, Trigger(rule=ON_REQUEST, detail=detail, time_ns=time.monotonic_ns())
            )


class Triggers:
    def __init__(self, spec: WatchSpec, totals: Totals | None = None) -> None:
        self.due = DueSnapshot()
        self._levels = [LevelWatcher(rule) for rule in spec.rules if isinstance(rule, LevelRule)]
        span_rules = [rule for rule in spec.rules if isinstance(rule, SpanRule)]
        self._spans = SpanWatcher(span_rules, totals)
        self._armed_at_s = math.inf
        self._quiet_until_s = 0.0

    @property
    def is_cooling(self) -> bool:
        return time.monotonic() < self._quiet_until_s

    @property
    def _ready_from_ns(self) -> float:
        """Anything earlier would not be in the snapshot, however late the news of it comes."""
        return max(self._armed_at_s, self._quiet_until_s) * 1e9

    def arm(self) -> None:
        self._armed_at_s = time.monotonic()

    def disarm(self, cooldown_s: float) -> None:
        """No rule fires until the next `arm`, nor on anything within the cool-down."""
        self._armed_at_s = math.inf
        self._quiet_until_s = time.monotonic() + cooldown_s

    def check_usage(
        self,
        frame: UsageFrame,
        start_s: float,
        end_s: float,
        *,
        is_converting: bool,
        excused_cpus: int = 0,
    ) -> None:
        # Our own work must not fire a rule: each snapshot's conversion would cause the next.
        # A background run comes unasked and starves under load, so it must not blind the rules
        # for that long: only the CPUs that it can explain are excused.
        is_load_ours = is_converting or start_s < self._armed_at_s
        for level in self._levels:
            is_cpu = level.rule.series == "CPU"
            if is_load_ours and is_cpu:
                level.reset()
            elif seen := level.check(frame, start_s, end_s, excused_cpus if is_cpu else 0):
                self._fire(Trigger(rule=level.rule.text, detail=seen, time_ns=time.monotonic_ns()))

    def check_markers(self, lines: bytes, arrived_ns: int) -> None:
        triggers = self._spans.check(lines, arrived_ns)
        for trigger, span in zip(triggers, self._spans.causes, strict=True):
            self._fire(trigger, span)

    def check_delay(self, trigger: Trigger) -> None:
        assert trigger.delay
        if trigger.delay.start_ns >= self._ready_from_ns:
            self._fire(trigger)

    def watched_spans(self) -> list[WatchedSpan]:
        """The latest spans that the rules name, and always the one that fired."""
        fired = self.due.span
        return [*([fired] if fired else []), *(s for s in self._spans.recent if s is not fired)]

    def _fire(self, trigger: Trigger, span: WatchedSpan | None = None) -> None:
        if trigger.time_ns >= self._ready_from_ns and not self.due.trigger.done():
            self.due.span = span
            self.due.trigger.set_result(trigger)
