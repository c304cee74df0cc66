"""Time by process and thread, and how much of it the threads were suspended."""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from perfboard_analyzer.names import process_name, thread_json, thread_name
from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import duration, microseconds, share
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.trace.index import RENDERER_MAIN, SliceIndex
from perfboard_converters.model import UNKNOWN, Profile

_ROLES = {
    "Browser": "Browser",
    "CrBrowserMain": "Browser",
    "Renderer": "Renderer",
    RENDERER_MAIN: "Renderer",
    "GPU Process": "GPU",
    "Gpu": "GPU",
    "CrGpuMain": "GPU",
}
_NOTABLE_SUSPENSION_NS = 10_000_000
_SUSPENSIONS_KEPT = 100


@dataclass(slots=True)
class ThreadTime:
    thread: int
    busy_ns: int = 0  # within any slice
    suspended_ns: int | None = None  # of the outermost slices that have a CPU time
    longest_ns: int = 0


class Threads:
    def __init__(self, index: SliceIndex) -> None:
        self._index = index
        self._profile = index.profile
        self._roles = _process_roles(index.profile)
        self._suspensions: list[tuple[int, int]] = []
        self.times = sorted(map(self._time_of, index.tops), key=lambda time: -time.busy_ns)
        self._most_suspended = [
            row for _, row in heapq.nlargest(_SUSPENSIONS_KEPT, self._suspensions)
        ]

    def _time_of(self, thread: int) -> ThreadTime:
        slices, tops = self._index.slices, self._index.tops[thread]
        starts, durations, cpu_times = slices.start_ns, slices.duration_ns, slices.cpu_ns
        busy_ns, suspended_ns, covered_ns, has_cpu_time = 0, 0, -(2**63), False
        longest_ns = 0
        for row in tops:
            start_ns, duration_ns, cpu_ns = starts[row], durations[row], cpu_times[row]
            busy_ns += (
                duration_ns if start_ns >= covered_ns else start_ns + duration_ns - covered_ns
            )
            covered_ns = start_ns + duration_ns
            if duration_ns > longest_ns:
                longest_ns = duration_ns
            if cpu_ns != UNKNOWN:
                has_cpu_time = True
                if duration_ns > cpu_ns:
                    suspended_ns += duration_ns - cpu_ns
                    if duration_ns - cpu_ns > _NOTABLE_SUSPENSION_NS:
                        self._suspensions.append((duration_ns - cpu_ns, row))
        return ThreadTime(thread, busy_ns, suspended_ns if has_cpu_time else None, longest_ns)

    def _processes(self) -> list[dict[str, Any]]:
        threads = self._profile.threads
        labels = self._profile.metadata.get("trace", {}).get("process_labels", {})
        by_pid: dict[int, list[ThreadTime]] = defaultdict(list)
        for time in self.times:
            by_pid[threads[time.thread].pid].append(time)
        processes: list[dict[str, Any]] = [
            {
                "pid": pid,
                "name": threads[times[0].thread].process_name,
                "role": self._roles.get(pid),
                "label": labels.get(str(pid), ""),
                "busy_us": microseconds(sum(time.busy_ns for time in times)),
            }
            for pid, times in by_pid.items()
        ]
        return sorted(processes, key=lambda process: -process["busy_us"])

    def to_json(self) -> dict[str, Any]:
        threads = self._profile.threads
        return {
            "renderer_main_threads": sum(thread.name == RENDERER_MAIN for thread in threads),
            "process_times": self._processes(),
            "thread_times": [
                {
                    "thread": thread_json(self._profile, time.thread),
                    "role": self._roles.get(threads[time.thread].pid),
                    "busy_us": microseconds(time.busy_ns),
                    "suspended_us": time.suspended_ns and microseconds(time.suspended_ns),
                    "longest_us": microseconds(time.longest_ns),
                }
                for time in self.times
            ],
            "most_suspended": list(map(self._index.to_json, self._most_suspended)),
        }

    def findings(self) -> list[str]:
        index = self._index
        return [
            f"{thread_name(self._profile, index.slices.thread[row])} was suspended, not running, "
            f"for {duration(index.suspended_ns(row) or 0).text} of a "
            f"{duration(index.slices.duration_ns[row]).text} task at {index.when(row)}."
            for row in self._most_suspended
            if index.is_on_renderer_main(row)
            and 2 * (index.suspended_ns(row) or 0) > index.slices.duration_ns[row]
        ][:1]

    def sections(self, rows: int) -> list[Section]:
        if not self.times:
            return []
        section = Section("Time in slices, by process and thread")
        if len(processes := self._processes()) > 1:
            columns = ["In slices", "PID", "Role", "Process", "Page"]
            section.blocks.append(top_table(columns, processes, rows, _process_cells))
        columns = ["In slices", "Of the trace", "Suspended", "Longest", "Thread", "Process"]
        section.blocks.append(top_table(columns, self.times, rows, self._thread_cells))
        if not self._most_suspended:
            return [section]
        columns = ["Suspended", "At", "Length", "Thread", "Slice"]
        table = top_table(columns, self._most_suspended, rows, self._suspension_cells)
        table.omitted_rows = len(self._suspensions) - len(table.rows)
        return [section, Section("Suspended: blocked, or waiting for a CPU", [table])]

    def _thread_cells(self, time: ThreadTime) -> list[Cell]:
        profile = self._profile
        return [
            duration(time.busy_ns),
            share(time.busy_ns, profile.end_ns - profile.start_ns),
            "" if time.suspended_ns is None else duration(time.suspended_ns),
            duration(time.longest_ns),
            thread_name(profile, time.thread),
            process_name(profile, time.thread),
        ]

    def _suspension_cells(self, row: int) -> list[Cell]:
        index = self._index
        return [duration(index.suspended_ns(row) or 0), *index.cells(row), index.name(row)]


def _process_cells(process: dict[str, Any]) -> list[Cell]:
    name = "" if process["name"] == process["role"] else process["name"]
    busy = duration(process["busy_us"] * 1000)
    return [busy, str(process["pid"]), process["role"] or "", name, process["label"]]


def _process_roles(profile: Profile) -> dict[int, str]:
    """Electron renames its processes, but their main threads keep Chromium's names."""
    roles = {t.pid: _ROLES[t.name] for t in profile.threads if t.name in _ROLES}
    return roles | {
        t.pid: _ROLES[t.process_name] for t in profile.threads if t.process_name in _ROLES
    }
