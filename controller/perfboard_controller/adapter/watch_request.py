"""StartWatchS, checked and turned into a spec. Nothing here touches the board."""

import json

import msgspec

from perfboard_controller import diagnostics
from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.adapter.settings import (
    PassSettings,
    Settings,
    make_spec,
    make_system_target,
    make_target,
    parse_settings,
)
from perfboard_controller.config import Watch
from perfboard_controller.errors import Code, Failure
from perfboard_core.run_files import SNAPSHOT_PASS
from perfboard_core.spec import PassSpec, Purpose, Scope, WakeupRule, WatchSpec
from perfboard_proto import perfboard_pb2 as wire

MAX_RULES = 32
MAX_WINDOW_S = 600
MAX_COOLDOWN_S = 24 * 3600


def watch_spec(message: wire.StartWatchS) -> WatchSpec:
    _check_limits(message)
    settings, ignored = parse_settings(message.RunAdvancedSettings)
    for name in _for_runs_only(settings):
        ignored.append(diagnostics.ignored(name, "the request is for a watch"))
    settings = msgspec.structs.replace(settings, background=False)
    rules = tuple(map(parse_rule, message.Rules))
    if any(isinstance(rule, WakeupRule) for rule in rules):
        settings = msgspec.structs.replace(settings, latency=True)
    if settings.system:
        target = make_system_target(message.RunCMD, settings)
    else:
        target = make_target(message.RunCMD, 0, settings)
    scope = target.scope if target else Scope.SYSTEM
    only_pass = PassSpec(SNAPSHOT_PASS, scope, Purpose.PROFILE, message.Frequency, duration_s=0)
    return WatchSpec(
        make_spec(message, settings, target, ((only_pass,),), settings.call_graph, ignored),
        rules,
        before_s=message.BeforeSeconds,
        after_s=message.AfterSeconds,
        cooldown_s=message.CooldownSeconds,
        count=message.Count,
        buffer_mib=message.BufferMiB,
    )


def _for_runs_only(settings: Settings) -> list[str]:
    is_given = {
        "checkedEvents": settings.checked_events.system or settings.checked_events.process,
        "containSoftwareEvents": settings.contain_software_events is False,
        "firstAnalysis": settings.first_analysis != PassSettings(),
        "secondAnalysis": settings.second_analysis != PassSettings(),
        "eventAnalysis": settings.event_analysis != PassSettings(),
        "maxSizeMiB": settings.max_size_mib,
        "background": settings.background,
    }
    return [name for name in is_given if is_given[name]]


def _check_limits(message: wire.StartWatchS) -> None:
    if len(message.Rules) > MAX_RULES:
        raise Failure(
            Code.INVALID, f"there are {len(message.Rules)} rules: give at most {MAX_RULES}"
        )
    for field, limit_s in (
        ("BeforeSeconds", MAX_WINDOW_S),
        ("AfterSeconds", MAX_WINDOW_S),
        ("CooldownSeconds", MAX_COOLDOWN_S),
    ):
        if not 0 <= getattr(message, field) <= limit_s:
            raise Failure(
                Code.INVALID, f"{field} is {getattr(message, field):g}: give 0 to {limit_s}"
            )
    if message.BeforeSeconds + message.AfterSeconds == 0:
        raise Failure(Code.INVALID, "a snapshot would be empty: give some time before or after")
    if message.Frequency == 0:
        raise Failure(Code.INVALID, "Frequency is 0: give a frequency in Hz from 1")


def configured_request(watch: Watch) -> wire.StartWatchS | None:
    """What the configuration asks to watch from the start, if anything."""
    if not (bool(watch.rules) if watch.enabled is None else watch.enabled):
        return None
    settings = {
        "offCpu": watch.off_cpu,
        "latency": watch.latency,
        "probes": watch.probes,
        "processNames": watch.names,
        "callGraph": watch.call_graph,
        "stackKiB": watch.stack_kib or None,
    }
    return wire.StartWatchS(
        Rules=watch.rules,
        BeforeSeconds=watch.before_s,
        AfterSeconds=watch.after_s,
        CooldownSeconds=watch.cooldown_s,
        Count=watch.count,
        Frequency=watch.frequency_hz,
        BufferMiB=watch.buffer_mib,
        RunAdvancedSettings=json.dumps(settings),
    )
