"""A request to watch, checked and turned into a frozen plan."""

import json
from dataclasses import dataclass

from perfboard_controller.config import MIB, Watch
from perfboard_controller.errors import Code, Failure
from perfboard_controller.runs.plan import Settings, TargetPlan, make_target, parse_settings
from perfboard_controller.watch.rules import MAX_RULES, Rule, parse_rule
from perfboard_proto import perfboard_pb2 as wire

MAX_WINDOW_S = 600
MAX_COOLDOWN_S = 24 * 3600

# What a busy CPU writes in a second, besides its samples, at about 2,000 switches a second.
_SWITCH_BYTES_PER_S = 200_000
_OFF_CPU_BYTES_PER_S = 1_000_000
_SAMPLE_BYTES = {"fp": 400, "dwarf": 8800}
_MEMORY_SHARE = 1 / 16
_MIN_RING_BYTES = 64 * 1024


@dataclass(frozen=True)
class WatchPlan:
    request: wire.StartWatchS
    rules: tuple[Rule, ...]
    target: TargetPlan | None
    settings: Settings
    ignored: tuple[str, ...]

    @property
    def window_s(self) -> float:
        return self.request.BeforeSeconds + self.request.AfterSeconds

    def ring_bytes(self, cpus: int, memory_bytes: int, room_bytes: int) -> int:
        """For each CPU: enough for the window, within a share of the memory."""
        if self.request.BufferMiB:
            total_bytes = min(self.request.BufferMiB * MIB, memory_bytes // 4)
        else:
            rate = self.request.Frequency * _SAMPLE_BYTES[self.settings.call_graph]
            rate += _OFF_CPU_BYTES_PER_S if self.settings.off_cpu else _SWITCH_BYTES_PER_S
            wanted_bytes = 1 << int(rate * (self.window_s + 1)).bit_length()
            total_bytes = min(wanted_bytes * cpus, int(memory_bytes * _MEMORY_SHARE))
        return max(_MIN_RING_BYTES, min(total_bytes, room_bytes) // cpus)


def make_watch_plan(request: wire.StartWatchS) -> WatchPlan:
    if len(request.Rules) > MAX_RULES:
        raise Failure(
            Code.INVALID, f"there are {len(request.Rules)} rules: give at most {MAX_RULES}"
        )
    for field, limit_s in (
        ("BeforeSeconds", MAX_WINDOW_S),
        ("AfterSeconds", MAX_WINDOW_S),
        ("CooldownSeconds", MAX_COOLDOWN_S),
    ):
        if not 0 <= getattr(request, field) <= limit_s:
            raise Failure(
                Code.INVALID, f"{field} is {getattr(request, field):g}: give 0 to {limit_s}"
            )
    if request.BeforeSeconds + request.AfterSeconds == 0:
        raise Failure(Code.INVALID, "a snapshot would be empty: give some time before or after")
    if request.Frequency == 0:
        raise Failure(Code.INVALID, "Frequency is 0: give a frequency in Hz from 1")
    settings, ignored = parse_settings(request.RunAdvancedSettings)
    if settings.checked_events.system or settings.checked_events.process:
        ignored.append("the flight recorder samples CPU time only, so checkedEvents are ignored")
    rules = tuple(map(parse_rule, request.Rules))
    return WatchPlan(
        request, rules, make_target(request.RunCMD, 0, settings), settings, tuple(ignored)
    )


def configured_request(watch: Watch) -> wire.StartWatchS | None:
    """What the configuration asks to watch from the start, if anything."""
    if not (bool(watch.rules) if watch.enabled is None else watch.enabled):
        return None
    return wire.StartWatchS(
        Rules=watch.rules,
        BeforeSeconds=watch.before_s,
        AfterSeconds=watch.after_s,
        CooldownSeconds=watch.cooldown_s,
        Count=watch.count,
        Frequency=watch.frequency_hz,
        BufferMiB=watch.buffer_mib,
        RunAdvancedSettings=json.dumps({"offCpu": watch.off_cpu, "processNames": watch.names}),
    )
