"""Time by process and thread, and how much of it the threads were suspended."""

import heapq
from collections import defaultdict

from perfboard_analyzer.results.base import ThreadInfo, Time
from perfboard_analyzer.results.trace import RENDERER_MAIN, ProcessSlices, Slice, ThreadSlices
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.pages import Pages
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


def thread_times(index: SliceIndex) -> tuple[list[ThreadSlices], list[Slice], int]:
    """Threads, the busiest first; and of the notable suspensions, the longest and their count."""
    slices, roles = index.slices, _process_roles(index.profile)
    starts, durations, cpu_times = slices.start_ns, slices.duration_ns, slices.cpu_ns
    times, suspensions = [], []
    for thread, tops in index.tops.items():
        busy_ns = suspended_ns = longest_ns = 0
        longest_start_ns = starts[tops[0]]
        covered_ns, has_cpu_time = -(2**63), False
        for row in tops:
            start_ns, duration_ns, cpu_ns = starts[row], durations[row], cpu_times[row]
            busy_ns += (
                duration_ns if start_ns >= covered_ns else start_ns + duration_ns - covered_ns
            )
            covered_ns = start_ns + duration_ns
            if duration_ns > longest_ns:
                longest_ns, longest_start_ns = duration_ns, start_ns
            if cpu_ns != UNKNOWN:
                has_cpu_time = True
                if duration_ns > cpu_ns:
                    suspended_ns += duration_ns - cpu_ns
                    if duration_ns - cpu_ns > _NOTABLE_SUSPENSION_NS:
                        suspensions.append((duration_ns - cpu_ns, row))
        info = ThreadInfo.of(index.profile, thread)
        suspended = Time(suspended_ns) if has_cpu_time else None
        longest_slice = Time(longest_ns), Time(longest_start_ns - index.origin_ns)
        times.append(
            ThreadSlices(info, roles.get(info.pid), Time(busy_ns), suspended, *longest_slice)
        )
    longest = [index.slice(row) for _, row in heapq.nlargest(_SUSPENSIONS_KEPT, suspensions)]
    return sorted(times, key=lambda time: -time.busy_ns), longest, len(suspensions)


def process_times(
    threads: list[ThreadSlices], labels: dict[str, str], pages: Pages
) -> list[ProcessSlices]:
    by_pid: dict[int, list[ThreadSlices]] = defaultdict(list)
    for time in threads:
        by_pid[time.thread.pid].append(time)
    processes = [
        ProcessSlices(
            pid,
            times[0].thread.process,
            times[0].role,
            labels.get(str(pid), ""),
            Time(sum(time.busy_ns for time in times)),
            pages.url(pid),
            is_inspected=pid in pages.inspected_pids,
            is_browsers=pid in pages.browser_pids,
        )
        for pid, times in by_pid.items()
    ]
    return sorted(processes, key=lambda process: -process.busy_ns)


def _process_roles(profile: Profile) -> dict[int, str]:
    """Electron renames its processes, but their main threads keep Chromium's names."""
    roles = {t.pid: _ROLES[t.name] for t in profile.threads if t.name in _ROLES}
    return roles | {
        t.pid: _ROLES[t.process_name] for t in profile.threads if t.process_name in _ROLES
    }
