"""What the command line asks of a board, and the adapter that words it in the inherited protocol.

Modes and the keys of RunAdvancedSettings are known here and nowhere else in the command line. What
is None is left to the board. A released board warns of a key that it does not know, so a new key is
sent only when its flag was given.
"""

from collections.abc import Container, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import msgspec

from perfboard_core.probes import HostSymbol
from perfboard_core.spec import DEFAULT_FREQUENCY_HZ, CallGraph, ConversionTime, Scope, TargetSpec

_TWO_PASSES, _ONE_PASS, _WHOLE_SYSTEM = 1, 2, 3


@dataclass(frozen=True)
class RecordingOptions:
    """What a run and a watch have in common."""

    target: TargetSpec  # an empty one is the whole system
    call_graph: CallGraph | None
    stack_kib: int | None = None
    raw_stacks: bool = False
    off_cpu: bool = False
    latency: bool = False
    probes: tuple[str, ...] = ()
    probe_symbols: tuple[HostSymbol, ...] = ()
    conversion: ConversionTime | None = None
    keep: bool = False


@dataclass(frozen=True)
class Timing:
    duration: float | None = None  # in seconds
    frequency: str | None = None  # as it was typed: the board checks it


@dataclass(frozen=True)
class RunRequest:
    options: RecordingOptions
    timing: Timing
    second_pass: Timing | None = None
    events: tuple[str, ...] = ()  # on the target
    system_events: tuple[str, ...] = ()
    relaunch: bool = True
    max_size_mib: float | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # of RunAdvancedSettings


@dataclass(frozen=True)
class WatchRequest:
    options: RecordingOptions
    rules: tuple[str, ...]
    window: Mapping[str, Any]  # the other keyword arguments of `Client.watch`


def read_mode(mode: int) -> tuple[Scope, bool]:
    """For `--mode`: the scope that is profiled, and whether there is a second pass."""
    return Scope.SYSTEM if mode == _WHOLE_SYSTEM else Scope.PROCESS, mode == _TWO_PASSES


def run_mode(request: RunRequest) -> int:
    if request.options.target.scope is Scope.SYSTEM:
        return _WHOLE_SYSTEM
    return _TWO_PASSES if request.second_pass else _ONE_PASS


def run_settings(request: RunRequest, known_settings: Container[str] = ()) -> dict[str, Any]:
    """`known_settings` are the board's. One that unwinds can be left to lower the frequency."""
    default = "auto" if "stackKiB" in known_settings else str(DEFAULT_FREQUENCY_HZ)
    timing = replace(request.timing, frequency=request.timing.frequency or default)
    timings = {"eventAnalysis": timing}
    if request.second_pass:
        timings = {"firstAnalysis": timing, "secondAnalysis": request.second_pass}
    events = {"process": request.events, "system": request.system_events}
    if request.options.target.scope is Scope.SYSTEM:
        events = {"system": request.events + request.system_events}
    return {
        **shared_settings(request.options),
        **{section: asdict(timing) for section, timing in timings.items()},
        "checkedEvents": events,
        "relaunch": request.relaunch,
        "maxSizeMiB": request.max_size_mib,
        **request.overrides,
    }


def shared_settings(options: RecordingOptions) -> dict[str, Any]:
    target = options.target
    settings = {
        "pids": target.pids,
        "processNames": target.names,
        "cgroup": target.cgroup,
        "unit": target.unit,
        "system": target.with_system,
        "environmentVariables": [{"key": key, "value": value} for key, value in target.variables],
        "workingDirectory": target.directory,
        "callGraph": None if options.call_graph == "auto" else options.call_graph,
        "stackKiB": options.stack_kib,
        "rawStacks": options.raw_stacks,
        "offCpu": options.off_cpu,
        "latency": options.latency,
        "probes": options.probes,
        "probeSymbols": msgspec.to_builtins(options.probe_symbols),
        "conversion": options.conversion,
        "keep": options.keep,
    }
    given = {key: value for key, value in settings.items() if value}
    # Despite its name, this key says whether call chains are recorded.
    return {**given, "containSoftwareEvents": options.call_graph is not None}
