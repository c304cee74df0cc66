"""A lane for each CPU: who ran on it, from the switches or else from the samples."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from perfboard_analyzer.report.html.packing import Packing
from perfboard_converters.model import TIME_UNIT, UNKNOWN, FrameKind, Profile, Samples
from perfboard_converters.timeline.cpus import cpu_turns, known_turns
from perfboard_core.text import printable

_JOINED_PERIODS = 1.5  # a thread's samples that are this near count as one turn


class _Use(NamedTuple):
    start_ns: int
    duration_ns: int
    cpu: int
    user: int  # a thread, or an interrupt's label


def pack_cpus(packing: Packing, samples: Samples) -> list[dict[str, Any]]:
    profile = packing.profile
    turns = _by_cpu(packing.longest(_turns(profile), "turns on a CPU"))
    is_sampled = not turns
    if is_sampled:
        turns = _by_cpu(packing.longest(_sampled_turns(profile, samples), "turns on a CPU"))
    interrupts = _by_cpu(packing.longest(_interrupts(profile), "interrupts"))
    names = [printable(label.title) for label in profile.as_recorded.interrupts.labels]
    lanes = []
    for cpu in sorted({*turns, *interrupts}):
        threads = [packing.thread(turn.user) for turn in turns[cpu]]
        lane = packing.times(turns[cpu]) | {"cpu": cpu, "thread": threads, "isSampled": is_sampled}
        if runs := list(_unnested(interrupts[cpu])):
            labels = [run.user for run in runs]
            lane["interrupts"] = packing.times(runs) | {"names": names, "name": labels}
        lanes.append(lane)
    return lanes


def _by_cpu(uses: Iterable[_Use]) -> dict[int, list[_Use]]:
    by_cpu = defaultdict(list)
    for use in uses:
        by_cpu[use.cpu].append(use)
    return by_cpu


def _turns(profile: Profile) -> Iterator[_Use]:
    board = profile.as_recorded
    for cpu, turns in cpu_turns(board).items():
        for turn in known_turns(board, turns, profile.start_ns, profile.end_ns):
            yield _Use(turn.start_ns, turn.end_ns - turn.start_ns, cpu, turn.thread)


def _sampled_turns(profile: Profile, samples: Samples) -> Iterator[_Use]:
    """Only samples of time say how long a thread ran."""
    if samples.unit != TIME_UNIT or not samples.cpu:
        return
    frames = profile.stacks.frames
    is_idle = [frames[frame].kind is FrameKind.IDLE for frame in profile.stacks.frame]
    latest: dict[int, list[int]] = {}  # by CPU: a turn's start, its end so far, and its thread
    rows = zip(samples.time_ns, samples.weight, samples.cpu, samples.thread, samples.stack)  # noqa: B905
    for time_ns, weight_ns, cpu, thread, stack in rows:
        if cpu == UNKNOWN or is_idle[stack] or profile.threads[thread].tid == 0:
            continue
        turn = latest.get(cpu)
        if turn and turn[2] == thread and time_ns - turn[1] <= (_JOINED_PERIODS - 1) * weight_ns:
            turn[1] = time_ns + weight_ns
            continue
        if turn:
            yield _Use(turn[0], min(turn[1], time_ns) - turn[0], cpu, turn[2])
        latest[cpu] = [time_ns, time_ns + weight_ns, thread]
    for cpu, (start_ns, end_ns, thread) in latest.items():
        yield _Use(start_ns, end_ns - start_ns, cpu, thread)


def _interrupts(profile: Profile) -> Iterator[_Use]:
    table = profile.as_recorded.interrupts
    for run in map(_Use, table.time_ns, table.duration_ns, table.cpu, table.label):
        if run.start_ns < profile.end_ns and run.start_ns + run.duration_ns > profile.start_ns:
            yield run


def _unnested(runs: list[_Use]) -> Iterator[_Use]:
    """A hard interrupt cuts the soft one in which it lies in two."""
    waiting: list[_Use] = []  # what is left of those that have begun, the innermost last
    for run in runs:
        end_ns = run.start_ns + run.duration_ns
        outer, waiting = waiting, []
        for each in reversed(outer):
            each_end_ns = each.start_ns + each.duration_ns
            if each.start_ns < run.start_ns:
                yield each._replace(duration_ns=min(each_end_ns, run.start_ns) - each.start_ns)
            if each_end_ns > (from_ns := max(end_ns, each.start_ns)):
                waiting.insert(
                    0, each._replace(start_ns=from_ns, duration_ns=each_end_ns - from_ns)
                )
        waiting.append(run)
    yield from reversed(waiting)
