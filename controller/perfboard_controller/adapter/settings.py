"""RunAdvancedSettings, and what else the requests for a run and for a watch have in common."""

import dataclasses
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from google.protobuf.unknown_fields import UnknownFieldSet
from msgspec import Meta, Struct

from perfboard_controller import diagnostics
from perfboard_controller.errors import Code, Failure, quoted
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.probes import MAX_HOST_SYMBOLS, MAX_PROBES, HostSymbol, check_probe_names
from perfboard_core.spec import (
    MAX_STACK_KIB,
    CallGraph,
    ConversionTime,
    PassSpec,
    RecordingSpec,
    StorageSpec,
    TargetSpec,
)
from perfboard_proto import perfboard_pb2 as wire

MAX_TEXT_BYTES = 128 * 1024
MAX_EVENTS = 32
MAX_TARGETS = 1024
MAX_DURATION_S = 30 * 24 * 3600
MAX_BACKGROUND_MIB = 8
LAUNCH, ATTACH = 1, 2  # RunType
_MAX_UNKNOWN_REPORTED = 20
_BLANKS: tuple[object, ...] = ("", None, [], {})  # what an IDE's form sends for an untouched field

RequestMessage = wire.RunPerfRecordS | wire.StartWatchS
_Text = Annotated[str, Meta(pattern="^[^\0]*$")]
_Name = Annotated[str, Meta(pattern="^[^\0]*$", max_length=4000)]
_Events = Annotated[tuple[str, ...], Meta(max_length=MAX_EVENTS)]


class PassSettings(Struct, frozen=True):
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

    first_analysis: PassSettings = PassSettings()
    second_analysis: PassSettings = PassSettings()
    event_analysis: PassSettings = PassSettings()
    checked_events: _CheckedEvents = _CheckedEvents()
    environment_variables: tuple[_Variable, ...] = ()
    contain_software_events: bool | None = None
    relaunch: bool = True
    call_graph: CallGraph = "auto"
    stack_kib: Annotated[int, Meta(ge=1, le=MAX_STACK_KIB)] | None = msgspec.field(
        default=None, name="stackKiB"
    )
    raw_stacks: bool = False
    working_directory: _Text = ""
    pids: Annotated[
        tuple[Annotated[int, Meta(ge=0, lt=2**31)], ...], Meta(max_length=MAX_TARGETS)
    ] = ()
    process_names: Annotated[tuple[_Text, ...], Meta(max_length=MAX_TARGETS)] = ()
    cgroup: _Name = ""
    unit: _Name = ""
    system: bool = False
    conversion: ConversionTime = "early"
    off_cpu: bool = False
    latency: bool = False
    probes: Annotated[tuple[str, ...], Meta(max_length=MAX_PROBES)] = ()
    probe_symbols: Annotated[tuple[HostSymbol, ...], Meta(max_length=MAX_HOST_SYMBOLS)] = ()
    keep: bool = False
    background: bool = False
    max_size_mib: Annotated[float, Meta(gt=0, le=1e9)] | None = msgspec.field(
        default=None, name="maxSizeMiB"
    )

    @property
    def variables(self) -> tuple[tuple[str, str], ...]:
        """A row with no key is a form's spare one."""
        rows = self.environment_variables
        return tuple((row.key, str(row.value)) for row in rows if row.key.strip())


def parse_settings(text: str) -> tuple[Settings, list[Diagnostic]]:
    """The settings, and a diagnostic for each key that is not one."""
    _check_text("RunAdvancedSettings", text)
    try:
        values = _without_blanks(msgspec.json.decode(text) if text.strip() else {})
        settings = msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        raise Failure(Code.INVALID, f"RunAdvancedSettings has a wrong value: {problem}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise Failure(Code.INVALID, f"RunAdvancedSettings is not valid JSON: {error}") from None
    unknown = _unknown_keys(values, settings)[:_MAX_UNKNOWN_REPORTED]
    return settings, [diagnostics.unknown(f"setting {quoted(key)}") for key in unknown]


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        items = zip(value, map(_without_blanks, value.values()), strict=True)
        return {key: item for key, item in items if item not in _BLANKS}
    if isinstance(value, list):
        return [item for item in map(_without_blanks, value) if item not in _BLANKS]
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


def make_target(command: str, pid: int, settings: Settings, run_type: int = 0) -> TargetSpec | None:
    _check_text("RunCMD", command)
    if run_type not in (0, LAUNCH, ATTACH):
        raise Failure(Code.INVALID, f"RunType is {run_type}: give 1 (launch) or 2 (attach)")
    pids = tuple(dict.fromkeys(each for each in (pid, *settings.pids) if each))
    launches = bool(command) and run_type != ATTACH
    attaches = bool(pids or settings.process_names) and run_type != LAUNCH
    if launches and attaches:
        raise Failure(
            Code.INVALID, "both a command and a process are given: drop one, or set RunType"
        )
    if settings.cgroup or settings.unit:
        if launches or attaches or (settings.cgroup and settings.unit):
            raise Failure(
                Code.INVALID, "give only one of a command, processes, a cgroup and a unit"
            )
        if run_type == LAUNCH:
            raise Failure(Code.INVALID, "RunType 1 launches: for a cgroup or a unit, give 2")
        return TargetSpec(cgroup=settings.cgroup, unit=settings.unit)
    if launches:
        return TargetSpec(command, settings.working_directory, settings.variables)
    if attaches and pid < 0:
        raise Failure(Code.INVALID, f"RunPid is {pid}: a PID is positive")
    return TargetSpec(pids=pids, names=settings.process_names) if attaches else None


def make_system_target(command: str, settings: Settings) -> TargetSpec | None:
    """For the setting `system`: the command, if any, during which everything is recorded."""
    target = make_target(command, 0, settings)
    if target and not target.command:
        raise Failure(Code.INVALID, "system goes only with a command: drop it, or the other target")
    return target and dataclasses.replace(target, with_system=True)


def make_spec(
    message: RequestMessage,
    settings: Settings,
    target: TargetSpec | None,
    stages: tuple[tuple[PassSpec, ...], ...],
    call_graph: CallGraph | None,
    ignored: list[Diagnostic],
) -> RecordingSpec:
    if settings.variables and not (target and target.command):
        ignored = [*ignored, diagnostics.ignored("environmentVariables", "no command is launched")]
    for name, value in (("stackKiB", settings.stack_kib), ("rawStacks", settings.raw_stacks)):
        if value and call_graph in ("fp", None):
            ignored = [*ignored, diagnostics.ignored(name, "no stack is copied")]
    return RecordingSpec(
        target,
        stages,
        "dwarf" if call_graph == "auto" and settings.raw_stacks else call_graph,
        stack_kib=settings.stack_kib,
        raw_stacks=settings.raw_stacks,
        off_cpu=settings.off_cpu or (settings.latency and call_graph is not None),
        latency=settings.latency,
        probes=_checked_probes(settings.probes),
        probe_symbols=settings.probe_symbols,
        relaunch=settings.relaunch,
        storage=_storage(settings),
        ignored=(*ignored, *_unknown_fields(message)),
        request={
            field.name: value if isinstance(value, int | float | str) else list(value)
            for field, value in message.ListFields()
        },
    )


def _storage(settings: Settings) -> StorageSpec:
    if settings.background:
        limit_mib = min(settings.max_size_mib or MAX_BACKGROUND_MIB, MAX_BACKGROUND_MIB)
        return StorageSpec("skip", max_size_mib=limit_mib, is_background=True)
    return StorageSpec(settings.conversion, settings.keep, settings.max_size_mib)


def _checked_probes(texts: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return check_probe_names(texts)
    except ValueError as error:
        raise Failure(Code.INVALID, f"probes has a wrong value: {error}") from None


def _unknown_fields(message: RequestMessage) -> Iterator[Diagnostic]:
    fields = UnknownFieldSet(message)
    numbers = {fields[index].field_number for index in range(len(fields))}
    for number in sorted(numbers)[:_MAX_UNKNOWN_REPORTED]:
        yield diagnostics.unknown(f"field {number} of {message.DESCRIPTOR.name}")
