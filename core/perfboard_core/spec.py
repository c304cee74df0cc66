"""What is to be recorded, once a request has been checked. Runs and watches see nothing else."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from perfboard_core.diagnostics import Diagnostic
from perfboard_core.probes import HostSymbol

DEFAULT_FREQUENCY_HZ = 1000
DEFAULT_DURATION_S = 10
DEFAULT_STACK_KIB, MAX_STACK_KIB = 24, 63  # a whole record must be under 64 KiB

Frequency = int | Literal["max"]
CallGraph = Literal["auto", "fp", "dwarf"]
# When the board converts a pass: during the next stage, after the last one, or never.
ConversionTime = Literal["early", "deferred", "skip"]
Series = Literal["CPU", "Memory", "Temperature"]  # of a usage frame


class Scope(enum.Enum):
    PROCESS = "process"  # the target's processes
    SYSTEM = "system"  # every CPU


class Purpose(enum.Enum):
    PROFILE = "profile"  # where the time goes; a stage has one such pass, its first
    EVENTS = "events"  # runs beside it, only for its events


@dataclass(frozen=True)
class TargetSpec:
    """One of: a command to launch, processes to attach to, a cgroup, or a systemd unit."""

    command: str = ""
    directory: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    pids: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    cgroup: str = ""
    unit: str = ""
    with_system: bool = False  # the whole system is recorded, for as long as the command runs

    @property
    def is_empty(self) -> bool:
        return not (self.command or self.pids or self.names or self.is_cgroup)

    @property
    def is_cgroup(self) -> bool:
        return bool(self.cgroup or self.unit)

    @property
    def scope(self) -> Scope:
        return Scope.SYSTEM if self.is_empty or self.with_system else Scope.PROCESS

    @property
    def description(self) -> str:
        if self.is_cgroup:
            return f"cgroup {self.cgroup}" if self.cgroup else f"unit {self.unit}"
        if self.with_system:
            return f"the whole system, during {self.command}"
        attached = [*(f"PID {pid}" for pid in self.pids), *self.names]
        return self.command or ", ".join(attached)


@dataclass(frozen=True)
class PassSpec:
    name: str
    scope: Scope
    purpose: Purpose
    frequency: Frequency
    duration_s: float  # 0 is until the target exits or the recording is stopped
    events: tuple[str, ...] = ()
    is_frequency_set: bool = True  # otherwise it may be lowered, to keep the cost of unwinding down


@dataclass(frozen=True)
class StorageSpec:
    conversion: ConversionTime = "early"
    keep: bool = False
    max_size_mib: float | None = None  # None is the board's limit
    is_background: bool = False  # it gives way to any other run, and lies outside the quota


@dataclass(frozen=True)
class RecordingSpec:
    target: TargetSpec | None  # None is the whole system
    stages: tuple[tuple[PassSpec, ...], ...]  # one after another; a stage's passes run together
    call_graph: CallGraph | None
    stack_kib: int | None = None  # copied for each sample; None is the default
    raw_stacks: bool = False  # the copies are stored, and unwound when they are read
    off_cpu: bool = False
    latency: bool = False  # the scheduler and interrupts, on every CPU
    probes: tuple[str, ...] = ()  # each as [BINARY:]FUNCTION
    probe_symbols: tuple[HostSymbol, ...] = ()
    relaunch: bool = True  # a command that has exited, for a later stage
    storage: StorageSpec = StorageSpec()
    ignored: tuple[Diagnostic, ...] = ()  # what the request asked for that has no effect
    request: Mapping[str, Any] = field(default_factory=dict)  # as it was sent; only ever stored

    @property
    def main_pass(self) -> PassSpec:
        return self.stages[0][0]

    @property
    def passes(self) -> list[PassSpec]:
        return [each for stage in self.stages for each in stage]


@dataclass(frozen=True)
class SpanRule:
    text: str
    name: str
    limit_us: float


@dataclass(frozen=True)
class LevelRule:
    text: str
    series: Series
    limit: float
    hold_s: float


@dataclass(frozen=True)
class WakeupRule:
    text: str
    thread: str  # a name, or a tid
    limit_us: float

    @property
    def tid(self) -> int | None:
        return int(self.thread) if self.thread.isascii() and self.thread.isdecimal() else None

    @property
    def stored_name(self) -> bytes:
        """As much of the name as the kernel keeps."""
        return self.thread.encode()[:15]

    def matches(self, tid: int, name: bytes) -> bool:
        return tid == self.tid if self.tid else name == self.stored_name


Rule = SpanRule | LevelRule | WakeupRule


@dataclass(frozen=True)
class WatchSpec:
    """A recording of one endless pass, and when to save a part of it."""

    recording: RecordingSpec
    rules: tuple[Rule, ...]
    before_s: float
    after_s: float
    cooldown_s: float
    count: int  # of snapshots; 0 is no limit
    buffer_mib: int  # for all CPUs; 0 is sized for the window

    @property
    def window_s(self) -> float:
        return self.before_s + self.after_s
