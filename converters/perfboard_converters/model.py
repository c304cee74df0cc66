"""The profile that lies between every reader and every writer and analysis.

Times are integer nanoseconds on the input's own clock. Bulk data is held in parallel arrays, and
refers to frames, stacks and threads by index.
"""

from __future__ import annotations

import enum
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from perfboard_converters.trace_model import ArgsTable, TraceRecords
from perfboard_core.diagnostics import WARNING, Diagnostic, Origin
from perfboard_core.events import EventRole
from perfboard_core.manifest import EventTotal, Manifest, Pass

NO_STACK = -1
UNKNOWN = -1  # in a column of CPUs, threads or CPU times

NO_PRIORITY = -2  # the scheduler's own run from -1, for a deadline, to 139, for nice 19

TIME_UNIT = "ns"
COUNT_UNIT = "count"

CallGraphMethod = Literal["fp", "dwarf", "lbr"]

# A stack's key is an int, which costs half the memory of a tuple. The factor is above any index,
# and odd: with a shift, all of a frame's stacks would share their low bits, and collide in a dict.
_KEY_FACTOR = 0x9E3779B1

_int8s = partial(array, "b")
_int16s = partial(array, "h")
_int32s = partial(array, "i")
_int64s = partial(array, "q")


class FrameKind(enum.Enum):
    CODE = "code"
    KERNEL = "kernel"
    # The kinds below are not the program's active work, and are reported apart from it.
    IDLE = "idle"
    PROGRAM = "program"
    GC = "gc"
    OFF_CPU = "off-cpu"


class Frame(NamedTuple):
    """A function. Equal frames are one function, so no field may vary with the sampled address."""

    name: str
    library: str = ""  # path of the binary, where there is one
    file: str = ""  # source path or URL
    line: int = 0  # of the function's start, from 1; 0 is unknown
    column: int = 0  # from 1; 0 is unknown
    kind: FrameKind = FrameKind.CODE
    inlined: bool = False
    resolved: bool = True  # False when no symbol was found and `name` only says where

    @property
    def is_named_by_offset(self) -> bool:
        """Whether it is one function of a stripped binary, as `libz.so.1+0x4f10` is."""
        return not self.resolved and "+0x" in self.name and not self.name.endswith("]")


IDLE_FRAME = Frame("(idle)", kind=FrameKind.IDLE)
PROGRAM_FRAME = Frame("(program)", kind=FrameKind.PROGRAM)
GC_FRAME = Frame("(garbage collector)", kind=FrameKind.GC)
OFF_CPU_FRAME = Frame("(off-cpu)", kind=FrameKind.OFF_CPU)


class StackCut(enum.Enum):
    """Why unwinding ended before the thread's start. It is then the stack's outermost frame.

    A stored call chain has a cut's position here, so a new one is added last.
    """

    TOO_DEEP = "stack too deep"
    NO_TABLE = "no unwind table"
    NO_BINARY = "binary not found"
    NO_CALLER = "no valid caller"
    UNREADABLE = "stack not readable"
    OTHER_STACK = "signal stack"
    NOT_UNWOUND = "not unwound"
    IN_PROBE = "in a probe"
    FRAME_LIMIT = "frame limit"

    @property
    def frame(self) -> Frame:
        return Frame(f"(cut: {self.value})", resolved=False)


CUTS_BY_FRAME = {cut.frame: cut for cut in StackCut}


class MissingSymbols(enum.Enum):
    """Why a binary's functions may have no names. The values complete "it is ..."."""

    STRIPPED = "stripped"
    NOT_FOUND = "not found"
    OTHER_BUILD = "another build"
    ONLY_DEBUG_FILE = "only a debug file, which needs the binary beside it"
    NO_JIT_MAP = "generated code with no /tmp/perf-PID.map"
    HIDDEN = "hidden by kernel.kptr_restrict"


class Mapping(NamedTuple):
    """Where a process had a binary's code."""

    pid: int
    start: int
    size: int
    offset: int  # in the binary, of the byte at `start`


class Binary(NamedTuple):
    """A file of code that was sampled, or the kernel, the vDSO or a process's generated code."""

    path: str  # the `library` of its frames
    build_id: str = ""
    missing_symbols: MissingSymbols | None = None  # set only if some of its code has no name
    mapping: Mapping | None = None  # the first, for code whose offsets are not its addresses
    is_program: bool = False  # a process was started from it


class StackTable:
    """Frames and stacks, each stored once. A stack is a parent stack and a frame.

    A parent's index is always below its child's, so one pass in either order folds the tree.
    """

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.parent: array[int] = _int32s()  # NO_STACK for an outermost frame
        self.frame: array[int] = _int32s()
        self._frame_indexes: dict[Frame, int] = {}
        self._stack_indexes: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.parent)

    def add_frame(self, frame: Frame) -> int:
        index = self._frame_indexes.get(frame)
        if index is None:
            index = self._frame_indexes[frame] = len(self.frames)
            self.frames.append(frame)
        return index

    def add_stack(self, parent: int, frame_index: int) -> int:
        key = parent * _KEY_FACTOR + frame_index
        index = self._stack_indexes.get(key)
        if index is None:
            index = self._stack_indexes[key] = len(self.parent)
            self.parent.append(parent)
            self.frame.append(frame_index)
        return index

    def add_path(self, outermost_first: Iterable[Frame], parent: int = NO_STACK) -> int:
        for frame in outermost_first:
            parent = self.add_stack(parent, self.add_frame(frame))
        return parent

    def add_tree(self, parents: Iterable[int], frame_indexes: Iterable[int]) -> array[int]:
        """The stack of each node of another tree, in which parents come before their children."""
        stacks, known = _int32s(), self._stack_indexes.get
        for node, frame in zip(parents, frame_indexes, strict=True):
            parent = stacks[node] if node != NO_STACK else NO_STACK
            stacks.append(known(parent * _KEY_FACTOR + frame) or self.add_stack(parent, frame))
        return stacks

    def add_table(self, other: StackTable, frames: Iterable[Frame]) -> array[int]:
        """The index here of each of another table's stacks, with `frames` in place of its own."""
        indexes = list(map(self.add_frame, frames))
        return self.add_tree(other.parent, map(indexes.__getitem__, other.frame))

    def copy(self) -> StackTable:
        """For adding stacks to those of a built profile, whose indexes stay valid."""
        table = StackTable()
        table.frames, table.parent, table.frame = self.frames[:], self.parent[:], self.frame[:]
        table._frame_indexes = self._frame_indexes.copy()
        table._stack_indexes = self._stack_indexes.copy()
        return table

    def leaf(self, stack: int) -> Frame:
        return self.frames[self.frame[stack]]

    def path(self, stack: int) -> list[Frame]:
        """The stack's frames, outermost first."""
        frames = []
        while stack != NO_STACK:
            frames.append(self.leaf(stack))
            stack = self.parent[stack]
        return frames[::-1]


class SourceLine(NamedTuple):
    file: str
    line: int  # from 1; 0 is unknown


@dataclass(slots=True)
class LocationTable:
    """The places in code where samples were taken, and their callers. `locations.py` reads it.

    A caller's row is always below its callee's. Unlike stacks, two rows may be equal.
    """

    caller: array[int] = field(default_factory=_int32s)  # a row, or NO_STACK for the outermost
    binary: array[int] = field(default_factory=_int32s)  # in `Profile.binaries`, or UNKNOWN
    offset: array[int] = field(default_factory=lambda: array("Q"))
    # The line that each of a row's frames had reached. Empty unless lines were asked for.
    lines: list[tuple[SourceLine, ...]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.caller)


PayloadValue = int | str | tuple[int, ...]


@dataclass(slots=True)
class PayloadField:
    """One field of a tracepoint. `field[row]` is its value in that row of the samples."""

    column: array[int]  # of the type that the tracepoint declares, or of indexes in `values`
    values: Sequence[PayloadValue] | None = None  # for strings and arrays

    def __getitem__(self, row: int) -> PayloadValue:
        return self.column[row] if self.values is None else self.values[self.column[row]]


class EarlierName(NamedTuple):
    """What a thread and its process were called before an exec or a renaming."""

    until_ns: int  # not included
    name: str
    process_name: str


@dataclass(slots=True)
class Thread:
    """Its names are the last that it had."""

    pid: int
    tid: int
    name: str = ""
    process_name: str = ""
    start_ns: int | None = None  # set where the input saw the thread begin or end
    end_ns: int | None = None
    parent_pid: int | None = None  # of the process that started this one
    earlier_names: tuple[EarlierName, ...] = ()  # those under which it was sampled, oldest first


class CoreKind(NamedTuple):
    """One kind of core on which an event was sampled."""

    pmu: str
    event: str  # the name that perf recorded for it there


@dataclass(slots=True)
class Samples:
    """One event's samples, in time order. Every sample has a stack of at least one frame.

    A .cpuprofile's reader gives `thread` and `weight` narrower types, so assume no typecode.
    """

    event: str
    unit: str  # TIME_UNIT or COUNT_UNIT: what `weight` measures
    time_ns: array[int] = field(default_factory=_int64s)
    thread: array[int] = field(default_factory=_int32s)
    stack: array[int] = field(default_factory=_int32s)
    weight: array[int] = field(default_factory=_int64s)
    cpu: array[int] = field(default_factory=_int16s)  # empty where the format has no CPUs
    period_ns: int | None = None  # the nominal time between a busy thread's samples
    role: EventRole = EventRole.MEASUREMENT  # declared when the profile is built
    is_complete: bool = False  # every occurrence is here, and not one in so many
    call_graph: CallGraphMethod | None = None  # how callers were asked for
    user_only: bool = False  # the kernel was left out
    # The innermost row in `Profile.locations`. Empty where the input has no addresses.
    location: array[int] = field(default_factory=_int32s)
    payload: dict[str, PayloadField] = field(default_factory=dict)  # a tracepoint's, by field
    # Where the event was sampled on several kinds of core: those, and each sample's index in them.
    core_kinds: tuple[CoreKind, ...] = ()
    core_kind: array[int] = field(default_factory=_int16s)

    @property
    def is_scheduling_log(self) -> bool:
        """Whether it was recorded to explain waits, and is no measurement of its own."""
        return self.role is not EventRole.MEASUREMENT and self.is_complete

    def __len__(self) -> int:
        return len(self.time_ns)

    def append(
        self, time_ns: int, thread: int, stack: int, weight: int, cpu: int = UNKNOWN
    ) -> None:
        self.time_ns.append(time_ns)
        self.thread.append(thread)
        self.stack.append(stack)
        self.weight.append(weight)
        self.cpu.append(cpu)


class SwitchKind(enum.IntEnum):
    IN = 0
    BLOCKED = 1
    PREEMPTED = 2
    OUT = 3  # off the CPU, on a kernel that does not say why (before 4.17)


@dataclass(slots=True)
class Switches:
    """Threads going on and off a CPU, in time order."""

    time_ns: array[int] = field(default_factory=_int64s)
    thread: array[int] = field(default_factory=_int32s)
    kind: array[int] = field(default_factory=_int8s)  # SwitchKind
    cpu: array[int] = field(default_factory=_int16s)
    # The kernel's own number, where less is more urgent. Empty unless `sched_switch` gave it.
    priority: array[int] = field(default_factory=_int16s)
    lost_ns: Sequence[tuple[int, int]] = ()  # the stretches in which some may be missing, in order

    def __len__(self) -> int:
        return len(self.time_ns)


class InterruptLabel(NamedTuple):
    name: str  # the handler's, as in /proc/interrupts, or a soft one's, as in /proc/softirqs
    is_soft: bool

    @property
    def title(self) -> str:
        return f"{'softirq' if self.is_soft else 'irq'}: {self.name}"


@dataclass(slots=True)
class Interrupts:
    """Runs of handlers, in order of their starts. A hard one may lie within a soft one."""

    labels: list[InterruptLabel] = field(default_factory=list)
    label: array[int] = field(default_factory=_int16s)
    time_ns: array[int] = field(default_factory=_int64s)
    duration_ns: array[int] = field(default_factory=_int64s)
    cpu: array[int] = field(default_factory=_int16s)

    def __len__(self) -> int:
        return len(self.label)


@dataclass(slots=True)
class Migrations:
    """Threads being moved from one CPU's queue to another's, in time order."""

    time_ns: array[int] = field(default_factory=_int64s)
    thread: array[int] = field(default_factory=_int32s)
    from_cpu: array[int] = field(default_factory=_int32s)


@dataclass(slots=True)
class DiskRequests:
    """Reads and writes of block devices, by whomever, in order of their completion."""

    time_ns: array[int] = field(default_factory=_int64s)  # of the completion
    duration_ns: array[int] = field(default_factory=_int64s)
    size_bytes: array[int] = field(default_factory=_int64s)
    is_write: array[int] = field(default_factory=_int8s)


@dataclass(slots=True)
class Wakeups:
    """One thread ending another's wait, in time order."""

    time_ns: array[int] = field(default_factory=_int64s)
    waker: array[int] = field(default_factory=_int32s)  # a thread index
    waker_stack: array[int] = field(default_factory=_int32s)
    woken_tid: array[int] = field(default_factory=_int32s)  # a tid: it may never be sampled
    cpu: array[int] = field(default_factory=_int16s)  # the waker's; empty where it is not known

    def __len__(self) -> int:
        return len(self.time_ns)


class SliceLabel(NamedTuple):
    name: str
    category: str


@dataclass(slots=True)
class Slices:
    """A trace's synchronous events (`X`, or `B` with `E`), in no particular order."""

    labels: list[SliceLabel] = field(default_factory=list)
    label: array[int] = field(default_factory=_int32s)
    thread: array[int] = field(default_factory=_int32s)
    start_ns: array[int] = field(default_factory=_int64s)
    duration_ns: array[int] = field(default_factory=_int64s)
    cpu_ns: array[int] = field(default_factory=_int64s)
    details: dict[int, dict[str, Any]] = field(default_factory=dict)  # by row; only what is used
    own_labels: frozenset[int] = frozenset()  # those that the program wrote, and not its engine
    args: array[int] = field(default_factory=_int32s)  # in `args_table`; empty if none has any
    args_table: ArgsTable = field(default_factory=ArgsTable, compare=False)
    # By row, for those that a time range cut: the start and duration that they had before.
    uncut_ns: dict[int, tuple[int, int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.label)


class Gap(NamedTuple):
    """A stretch between two of a thread's samples, too long for the first to stand for it."""

    thread: int
    start_ns: int
    end_ns: int


class Span(NamedTuple):
    """A stretch of time that the program named itself: a marker span, a measure or a timer."""

    name: str
    start_ns: int
    duration_ns: int
    thread: int  # where it began
    end_thread: int  # where it ended; differs for a `b`/`e` pair that crosses threads
    asynchronous: bool = False  # from a `b`/`e` pair, so it may overlap others on its thread
    args: dict[str, Any] | None = None
    category: str | None = None  # of a trace's event; None for markers and user timing


class Mark(NamedTuple):
    """A moment that the program named, or the flight recorder's trigger."""

    name: str
    time_ns: int
    thread: int = UNKNOWN
    args: dict[str, Any] | None = None
    category: str | None = None  # as for a span


@dataclass(slots=True)
class Counter:
    """One series of values over time. Series that share a `group` belong in one chart."""

    group: str
    name: str
    unit: str
    pid: int | None = None  # None for the board as a whole
    time_ns: array[int] = field(default_factory=_int64s)
    value: array[float] = field(default_factory=lambda: array("d"))


@dataclass(frozen=True, slots=True)
class RunInfo:
    """What a run's folder says beyond its samples."""

    manifest: Manifest
    recorded: Pass  # the pass that was read
    event_totals: Sequence[EventTotal] = ()
    whole_board: Profile | None = None  # where only some of the recorded processes were kept


@dataclass(frozen=True, slots=True)
class Profile:
    """Made by a `ProfileBuilder`, and never changed afterwards.

    A narrowed or renamed profile is a new one, from `dataclasses.replace`, and shares the tables
    that stay the same. So a profile may be read by several threads at once.
    """

    source_format: str  # perf.data, perf-script, cpuprofile or trace
    stacks: StackTable = field(default_factory=StackTable)
    binaries: Sequence[Binary] = ()  # empty where the input has no addresses
    locations: LocationTable = field(default_factory=LocationTable)
    threads: list[Thread] = field(default_factory=list)
    samples: dict[str, Samples] = field(default_factory=dict)  # by event, in recorded order
    gaps: Sequence[Gap] = ()  # in time order; only where samples last until the next
    switches: Switches = field(default_factory=Switches)
    wakeups: Wakeups = field(default_factory=Wakeups)
    migrations: Migrations = field(default_factory=Migrations)
    interrupts: Interrupts = field(default_factory=Interrupts)
    disk_requests: DiskRequests = field(default_factory=DiskRequests)
    slices: Slices = field(default_factory=Slices)
    spans: Sequence[Span] = field(default_factory=list)  # if very many, `PackedRows`
    marks: Sequence[Mark] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    trace: TraceRecords = field(default_factory=TraceRecords)
    start_ns: int = 0  # the first and last timestamps of the input
    end_ns: int = 0
    has_wall_clock: bool = True  # False when times were missing, or threads lie end to end
    epoch_offset_ns: int | None = None  # added to a time, gives Unix time
    log_counts: dict[str, int] = field(default_factory=dict)  # by event, of those not in `samples`
    lost_samples: int = 0
    throttle_count: int = 0
    diagnostics: Sequence[Diagnostic] = ()
    metadata: dict[str, Any] = field(default_factory=dict)  # JSON values: arch, hostname, ...
    run: RunInfo | None = None
    source_path: Path | None = None  # so that no output replaces it
    member_paths: Sequence[Path] = ()  # the files, where several profiles were read as one
    selected_event: str | None = None  # the key of `samples` that a filter chose

    @property
    def warnings(self) -> list[str]:
        """What was lost, skipped or assumed on the way in."""
        found = (each for each in self.diagnostics if each.origin is Origin.READING)
        return [each.text for each in found if each.level == WARNING]

    @property
    def as_recorded(self) -> Profile:
        """With the other processes, where a run kept only its target's."""
        return (self.run and self.run.whole_board) or self

    def explains_switches(self, samples: Samples) -> bool:
        """With no switches to explain, a scheduler's event was sampled for its own sake."""
        if samples.role is EventRole.MEASUREMENT or not self.switches:
            return False
        # Where its own payloads gave the switches, it was, unless there is something else.
        roles = (each.role for each in self.samples.values())
        return not self.switches.priority or EventRole.MEASUREMENT in roles

    def family_threads(self, pids: Iterable[int]) -> set[int]:
        """The threads of these processes and of their descendants."""
        children = defaultdict(set)
        for thread in self.threads:
            children[thread.parent_pid].add(thread.pid)
        family, pending = set(), list(pids)
        while pending:
            family.add(pid := pending.pop())
            pending += children.pop(pid, ())
        return {index for index, thread in enumerate(self.threads) if thread.pid in family}
