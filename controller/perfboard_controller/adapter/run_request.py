"""RunPerfRecordS, checked and turned into a spec. Nothing here touches the board."""

import contextlib
from typing import NamedTuple

from perfboard_controller import diagnostics
from perfboard_controller.adapter.settings import (
    ATTACH,
    LAUNCH,
    MAX_DURATION_S,
    PassSettings,
    Settings,
    make_spec,
    make_system_target,
    make_target,
    parse_settings,
)
from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.perf.selectors import check_name
from perfboard_core.run_files import FIRST_PASS, SECOND_PASS
from perfboard_core.spec import (
    DEFAULT_DURATION_S,
    DEFAULT_FREQUENCY_HZ,
    CallGraph,
    Frequency,
    PassSpec,
    Purpose,
    RecordingSpec,
    Scope,
    TargetSpec,
)
from perfboard_proto import envelope
from perfboard_proto import perfboard_pb2 as wire

_MODES = _TWO_PASSES, _ONE_PASS, _WHOLE_SYSTEM = 1, 2, 3
_DEFAULT_EVENT_FREQUENCY_HZ = 100


def final_report_type(mode: int) -> int:
    return mode + 1 if mode in _MODES else 0


def refusal_type(body: bytes) -> int:
    """The `JsonType` with which to refuse a request, however wrong it is."""
    with contextlib.suppress(envelope.Unreadable):
        return final_report_type(envelope.parse(wire.RunPerfRecordS, body).RunMode)
    return 0


def run_spec(body: bytes) -> RecordingSpec:
    message = envelope.parse(wire.RunPerfRecordS, body)
    mode = message.RunMode
    if mode not in _MODES:
        raise Failure(
            Code.INVALID,
            f"RunMode is {mode}: give 1 (call chains), 2 (one process) or 3 (the whole system)",
        )
    settings, ignored = parse_settings(message.RunAdvancedSettings)
    target: TargetSpec | None
    if mode == _WHOLE_SYSTEM:
        target = make_system_target(message.RunCMD, settings) if settings.system else None
        for_targets = {
            "checkedEvents.process": settings.checked_events.process,
            "cgroup": settings.cgroup,
            "unit": settings.unit,
        }
        for name in filter(for_targets.get, for_targets):
            ignored.append(diagnostics.ignored(name, "mode 3 has no target"))
    else:
        target = _required_target(message, settings)
        if settings.system:
            ignored.append(diagnostics.ignored("system", "only mode 3 records the whole system"))
    if settings.background and (target or settings.keep or settings.probes):
        raise Failure(
            Code.INVALID, "background goes only with mode 3, without a command, probes or keep"
        )
    call_graph = _call_graph(mode, settings)
    return make_spec(message, settings, target, _stages(message, settings), call_graph, ignored)


def _required_target(message: wire.RunPerfRecordS, settings: Settings) -> TargetSpec:
    target = make_target(message.RunCMD, message.RunPid, settings, message.RunType)
    if target is None:
        needed = {0: "RunCMD or RunPid", LAUNCH: "RunCMD", ATTACH: "RunPid"}[message.RunType]
        raise Failure(Code.INVALID, f"mode {message.RunMode} needs a target: set {needed}")
    return target


def _call_graph(mode: int, settings: Settings) -> CallGraph | None:
    """Despite its name, `containSoftwareEvents` says whether call chains are recorded."""
    has_chains = settings.contain_software_events
    if has_chains is False and settings.off_cpu:
        raise Failure(Code.INVALID, "offCpu needs call chains: set containSoftwareEvents to true")
    if has_chains is None:
        has_chains = mode == _TWO_PASSES or settings.off_cpu or settings.latency
    return settings.call_graph if has_chains else None


class _Timing(NamedTuple):
    frequency: Frequency = DEFAULT_FREQUENCY_HZ
    duration_s: float = DEFAULT_DURATION_S
    is_frequency_set: bool = False

    def with_frequency(self, field: str, value: float | str | None) -> "_Timing":
        text = "" if value is None else str(value).strip().lower().removesuffix(".0")
        if not text:
            return self
        if text == "auto":
            return _Timing(duration_s=self.duration_s)
        if text == "max":
            return _Timing("max", self.duration_s, True)
        if text.isascii() and text.isdigit() and len(text) <= 18 and int(text) > 0:
            return _Timing(int(text), self.duration_s, True)
        raise Failure(
            Code.INVALID, f"{field} is {quoted(text)}: give a frequency in whole Hz from 1, or max"
        )

    def with_section(self, section: str, given: PassSettings) -> "_Timing":
        timing = self.with_frequency(f"{section}.frequency", given.frequency)
        return timing if given.duration is None else timing._replace(duration_s=given.duration)

    def of_pass(
        self, name: str, scope: Scope, purpose: Purpose, events: tuple[str, ...] = ()
    ) -> PassSpec:
        frequency, duration_s, is_set = self
        return PassSpec(name, scope, purpose, frequency, duration_s, events, is_set)


def _second_timing(message: wire.RunPerfRecordS, settings: Settings) -> _Timing:
    duration_s = (
        message.RunCallchainTime if message.HasField("RunCallchainTime") else DEFAULT_DURATION_S
    )
    timing = _Timing(duration_s=duration_s).with_frequency("RunFreq", message.RunFreq)
    if not 0 <= duration_s <= MAX_DURATION_S:
        raise Failure(
            Code.INVALID, f"RunCallchainTime is {duration_s}: give 0 to {MAX_DURATION_S} seconds"
        )
    return timing.with_section("secondAnalysis", settings.second_analysis)


def _stages(message: wire.RunPerfRecordS, settings: Settings) -> tuple[tuple[PassSpec, ...], ...]:
    # A wrong value is refused even in a mode that would not use it.
    second = _second_timing(message, settings)
    first = _Timing().with_section("firstAnalysis", settings.first_analysis)
    if message.RunMode == _TWO_PASSES:
        first_pass = first.of_pass(FIRST_PASS, Scope.PROCESS, Purpose.PROFILE)
        second_pass = second.of_pass(SECOND_PASS, Scope.PROCESS, Purpose.PROFILE)
        return (first_pass,), (second_pass, *_scope_passes(settings, None, second_pass.duration_s))
    profiled = Scope.PROCESS if message.RunMode == _ONE_PASS else Scope.SYSTEM
    return (_scope_passes(settings, profiled, DEFAULT_DURATION_S),)


def _scope_passes(
    settings: Settings, profiled: Scope | None, default_s: float
) -> tuple[PassSpec, ...]:
    """A pass for the scope that is profiled, and one for each other that has events."""
    checked = settings.checked_events
    by_scope = {Scope.PROCESS: checked.process, Scope.SYSTEM: checked.system}
    if profiled is Scope.SYSTEM:
        del by_scope[Scope.PROCESS]
    passes = []
    for scope, events in by_scope.items():
        if events or scope is profiled:
            for event in events:
                check_name(event)
            purpose = Purpose.PROFILE if scope is profiled else Purpose.EVENTS
            timing = _Timing(_DEFAULT_EVENT_FREQUENCY_HZ, default_s)
            timing = timing.with_section("eventAnalysis", settings.event_analysis)
            passes.append(timing.of_pass(scope.value, scope, purpose, tuple(dict.fromkeys(events))))
    return tuple(passes)
