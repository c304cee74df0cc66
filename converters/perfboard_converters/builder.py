"""A profile while a reader is filling it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Any

from perfboard_converters.model import (
    Binary,
    Counter,
    DiskRequests,
    Gap,
    Interrupts,
    LocationTable,
    Mark,
    Migrations,
    Profile,
    Samples,
    Slices,
    Span,
    StackTable,
    Switches,
    Thread,
    Wakeups,
)
from perfboard_converters.packed_rows import PackedRows
from perfboard_converters.trace_model import TraceRecords
from perfboard_core.diagnostics import Diagnostic, merged
from perfboard_core.events import role_of


@dataclass(slots=True)
class ProfileBuilder:
    """Its fields are those of `Profile`, which says what they mean."""

    source_format: str
    stacks: StackTable = field(default_factory=StackTable)
    binaries: list[Binary] = field(default_factory=list)
    locations: LocationTable = field(default_factory=LocationTable)
    threads: list[Thread] = field(default_factory=list)
    samples: dict[str, Samples] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    switches: Switches = field(default_factory=Switches)
    wakeups: Wakeups = field(default_factory=Wakeups)
    migrations: Migrations = field(default_factory=Migrations)
    interrupts: Interrupts = field(default_factory=Interrupts)
    disk_requests: DiskRequests = field(default_factory=DiskRequests)
    slices: Slices = field(default_factory=Slices)
    spans: list[Span] | PackedRows[Span] = field(default_factory=list)
    marks: list[Mark] | PackedRows[Mark] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    trace: TraceRecords = field(default_factory=TraceRecords)
    start_ns: int = 0
    end_ns: int = 0
    has_wall_clock: bool = True
    epoch_offset_ns: int | None = None
    log_counts: dict[str, int] = field(default_factory=dict)
    lost_samples: int = 0
    throttle_count: int = 0
    diagnostics: list[Diagnostic] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    _thread_indexes: dict[tuple[int, int], int] = field(default_factory=dict)

    @classmethod
    def extending(cls, profile: Profile) -> ProfileBuilder:
        """For adding threads, spans, marks or counters to what another reader built."""
        builder = cls(**{name: getattr(profile, name) for name in _shared_fields()})
        builder.replace_threads(list(map(replace, profile.threads)))
        builder.spans, builder.marks = list(profile.spans), list(profile.marks)
        builder.counters, builder.metadata = list(profile.counters), dict(profile.metadata)
        builder.diagnostics = list(profile.diagnostics)
        return builder

    def add_thread(self, pid: int, tid: int) -> int:
        """The index of this thread, which is added if it is new."""
        index = self._thread_indexes.get((pid, tid))
        if index is None:
            index = self._thread_indexes[pid, tid] = len(self.threads)
            self.threads.append(Thread(pid, tid))
        return index

    def replace_threads(self, threads: list[Thread]) -> None:
        """Start from other threads. The caller renumbers whatever refers to the old ones."""
        self.threads = threads
        self._thread_indexes = {(t.pid, t.tid): index for index, t in enumerate(threads)}

    def set_extent(self) -> None:
        """Start and end with the samples and switches, which must be in time order."""
        columns = [each.time_ns for each in self.samples.values()] + [self.switches.time_ns]
        self.start_ns = min((times[0] for times in columns if times), default=0)
        self.end_ns = max((times[-1] for times in columns if times), default=0)

    def warn(self, diagnostic: Diagnostic) -> None:
        if diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)

    def build(self) -> Profile:
        """The profile takes the tables, so the builder is not used again."""
        for samples in self.samples.values():
            samples.role = role_of(samples.event)
        self.diagnostics = merged(self.diagnostics)
        return Profile(**{name: getattr(self, name) for name in _shared_fields()})


def _shared_fields() -> list[str]:
    return [each.name for each in fields(ProfileBuilder) if not each.name.startswith("_")]
