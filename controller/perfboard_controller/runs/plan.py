"""A request, checked and turned into a frozen plan. Nothing here touches the board."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.perf.events import check_name
from perfboard_proto import perfboard_pb2 as wire

MODES = (1, 2, 3)
MAX_TEXT_BYTES = 128 * 1024
MAX_EVENTS = 32
MAX_TARGETS = 1024
MAX_DURATION_S = 30 * 24 * 3600
MAX_FREQUENCY = "max"
DEFAULT_FREQUENCY_HZ = 1000
DEFAULT_EVENT_FREQUENCY_HZ = 100
DEFAULT_DURATION_S = 10.0

Frequency = int | Literal["max"]
_LAUNCH, _ATTACH = 1, 2

_Text = Annotated[str, Meta(pattern="^[^\0]*$")]
_Events = Annotated[tuple[str, ...], Meta(max_length=MAX_EVENTS)]


class _Pass(Struct, frozen=True):
    frequency: float | str | None = None
    duration: Annotated[float, Meta(ge=0, le=MAX_DURATION_S)] | None = None


class _CheckedEvents(Struct, frozen=True):
    system: _Events = ()
    process: _Events = ()


class _Variable(Struct, frozen=True):
    key: Annotated[str, Meta(pattern="^[^\0=]*$")] = ""
    value: _Text | int = ""


class Settings(Struct, frozen=True, rename="camel"):
    """RunAdvancedSettings."""

    first_analysis: _Pass = _Pass()
    second_analysis: _Pass = _Pass()
    event_analysis: _Pass = _Pass()
    checked_events: _CheckedEvents = _CheckedEvents()
    environment_variables: tuple[_Variable, ...] = ()
    contain_software_events: bool | None = None
    relaunch: bool = True
    call_graph: Literal["fp", "dwarf"] = "fp"
    working_directory: _Text = ""
    pids: Annotated[
        tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...], Meta(max_length=MAX_TARGETS)
    ] = ()
    process_names: Annotated[tuple[_Text, ...], Meta(max_length=MAX_TARGETS)] = ()
    conversion: Literal["early", "deferred", "skip"] = "early"
    off_cpu: bool = False
    keep: bool = False
    max_size_mib: Annotated[float, Meta(gt=0, le=1e9)] | None = msgspec.field(
        default=None, name="maxSizeMiB"
    )


@dataclass(frozen=True)
class TargetPlan:
    command: str = ""
    directory: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    pids: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        attached = [*(f"PID {pid}" for pid in self.pids), *self.names]
        return self.command or ", ".join(attached)


@dataclass(frozen=True)
class PassPlan:
    name: str
    frequency: Frequency
    duration_s: float  # 0 is until the target exits or the run is cancelled
    events: tuple[str, ...] = ()

    @property
    def is_system_wide(self) -> bool:
        return self.name == "system"


@dataclass(frozen=True)
class Plan:
    mode: int
    target: TargetPlan | None
    stages: tuple[tuple[PassPlan, ...], ...]  # one after another; a stage's passes run together
    call_graph: str | None
    settings: Settings
    ignored: tuple[str, ...]  # what the request asked for that has no effect


def final_report_type(mode: int) -> int:
    return mode + 1 if mode in MODES else 0


def make_plan(request: wire.RunPerfRecordS) -> Plan:
    mode = request.RunMode
    if mode not in MODES:
        raise Failure(
            Code.INVALID,
            f"RunMode is {mode}: give 1 (call chains), 2 (one process) or 3 (the whole system)",
        )
    settings, ignored = parse_settings(request.RunAdvancedSettings)
    target = None if mode == 3 else _required_target(request, settings)
    if mode == 3 and settings.checked_events.process:
        ignored.append("mode 3 has no target, so checkedEvents.process is ignored")
    if settings.environment_variables and not (target and target.command):
        ignored.append("no command is launched, so environmentVariables are ignored")
    chains = settings.contain_software_events
    if chains is False and settings.off_cpu:
        raise Failure(Code.INVALID, "offCpu needs call chains: set containSoftwareEvents to true")
    if chains is None:
        chains = mode == 1 or settings.off_cpu
    call_graph = settings.call_graph if chains else None
    return Plan(mode, target, _stages(request, settings), call_graph, settings, tuple(ignored))


def parse_settings(text: str) -> tuple[Settings, list[str]]:
    _check_text("RunAdvancedSettings", text)
    try:
        values = _without_blanks(msgspec.json.decode(text) if text.strip() else {})
        settings = msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        raise Failure(Code.INVALID, f"RunAdvancedSettings has a wrong value: {problem}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Failure(Code.INVALID, f"RunAdvancedSettings is not valid JSON: {error}") from None
    unknown = _unknown_keys(values, settings)
    return settings, [f"the unknown setting {quoted(key)} is ignored" for key in unknown[:20]]


def _without_blanks(value: Any) -> Any:
    """An IDE's form sends an empty string or null for a field that was left alone."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item not in ("", None)}
    if isinstance(value, list):
        return [_without_blanks(item) for item in value if item not in ("", None)]
    return value


def _unknown_keys(values: dict[str, Any], parsed: Struct, prefix: str = "") -> list[str]:
    known = {field.encode_name: field.name for field in msgspec.structs.fields(parsed)}
    unknown = []
    for key, value in values.items():
        if key not in known:
            unknown.append(prefix + key)
        elif isinstance(section := getattr(parsed, known[key]), Struct):
            unknown += _unknown_keys(value, section, f"{prefix}{key}.")
    return unknown


def _check_text(field: str, text: str) -> None:
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise Failure(Code.INVALID, f"{field} is over the limit of {MAX_TEXT_BYTES // 1024} KiB")
    if "\0" in text:
        raise Failure(Code.INVALID, f"{field} holds a NUL character: remove it")


def make_target(command: str, pid: int, settings: Settings, run_type: int = 0) -> TargetPlan | None:
    _check_text("RunCMD", command)
    if run_type not in (0, _LAUNCH, _ATTACH):
        raise Failure(Code.INVALID, f"RunType is {run_type}: give 1 (launch) or 2 (attach)")
    pids = tuple(dict.fromkeys(each for each in (pid, *settings.pids) if each))
    launches = bool(command) and run_type != _ATTACH
    attaches = bool(pids or settings.process_names) and run_type != _LAUNCH
    if launches and attaches:
        raise Failure(
            Code.INVALID, "both a command and a process are given: drop one, or set RunType"
        )
    if launches:
        rows = settings.environment_variables
        variables = tuple((row.key, str(row.value)) for row in rows if row.key)
        return TargetPlan(command, settings.working_directory, variables)
    if attaches and pid < 0:
        raise Failure(Code.INVALID, f"RunPid is {pid}: a PID is positive")
    return TargetPlan(pids=pids, names=settings.process_names) if attaches else None


def _required_target(request: wire.RunPerfRecordS, settings: Settings) -> TargetPlan:
    target = make_target(request.RunCMD, request.RunPid, settings, request.RunType)
    if target is None:
        needed = {0: "RunCMD or RunPid", _LAUNCH: "RunCMD", _ATTACH: "RunPid"}[request.RunType]
        raise Failure(Code.INVALID, f"mode {request.RunMode} needs a target: set {needed}")
    return target


def _frequency(field: str, value: float | str | None, default: Frequency) -> Frequency:
    text = "" if value is None else str(value).strip().lower().removesuffix(".0")
    if not text:
        return default
    if text == MAX_FREQUENCY:
        return "max"
    if text.isascii() and text.isdigit() and len(text) <= 18 and int(text) > 0:
        return int(text)
    raise Failure(
        Code.INVALID, f"{field} is {quoted(text)}: give a frequency in whole Hz from 1, or max"
    )


def _pass(
    name: str,
    field: str,
    given: _Pass,
    frequency: Frequency,
    duration_s: float,
    events: tuple[str, ...] = (),
) -> PassPlan:
    for event in events:
        check_name(event)
    return PassPlan(
        name,
        _frequency(f"{field}.frequency", given.frequency, frequency),
        duration_s if given.duration is None else given.duration,
        tuple(dict.fromkeys(events)),
    )


def _stages(request: wire.RunPerfRecordS, settings: Settings) -> tuple[tuple[PassPlan, ...], ...]:
    mode, checked = request.RunMode, settings.checked_events
    second_hz = _frequency("RunFreq", request.RunFreq, DEFAULT_FREQUENCY_HZ)
    second_s = (
        request.RunCallchainTime if request.HasField("RunCallchainTime") else DEFAULT_DURATION_S
    )
    if not 0 <= second_s <= MAX_DURATION_S:
        raise Failure(
            Code.INVALID, f"RunCallchainTime is {second_s}: give 0 to {MAX_DURATION_S} seconds"
        )
    first = _pass(
        "first", "firstAnalysis", settings.first_analysis, DEFAULT_FREQUENCY_HZ, DEFAULT_DURATION_S
    )
    second = _pass("second", "secondAnalysis", settings.second_analysis, second_hz, second_s)
    scopes = {}
    if mode == 2 or (mode == 1 and checked.process):
        scopes["process"] = checked.process
    if mode == 3 or checked.system:
        scopes["system"] = checked.system
    events_s = second.duration_s if mode == 1 else DEFAULT_DURATION_S
    measured = tuple(
        _pass(
            scope,
            "eventAnalysis",
            settings.event_analysis,
            DEFAULT_EVENT_FREQUENCY_HZ,
            events_s,
            events,
        )
        for scope, events in scopes.items()
    )
    return ((first,), (second, *measured)) if mode == 1 else (measured,)
