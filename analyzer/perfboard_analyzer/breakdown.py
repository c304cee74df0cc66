"""Where the active work went: by library, thread and stack. Each list has the heaviest first."""

import heapq
from collections import Counter
from collections.abc import Mapping
from itertools import compress, count

from perfboard_analyzer.results.base import Stack, in_unit
from perfboard_analyzer.results.samples import FunctionTime, LibraryTime, StackTime, ThreadTime
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import CUTS_BY_FRAME, NO_STACK, Samples
from perfboard_converters.thread_names import split_by_name

_CUT = "\0"  # stands for the mark of a cut, which is no library's code


def library_times(scope: Scope, functions: list[FunctionTime]) -> list[LibraryTime]:
    frames = scope.tree.table.frames
    if not any(frame.library or frame.file for frame in frames):
        return []
    by_frame = [_CUT if f in CUTS_BY_FRAME else f.library or f.file for f in frames]
    own: Counter[str] = Counter()
    for function in functions:
        own[function.library or function.file] += function.self_weight
    totals = scope.tree.totals_by(scope.active.weight, by_frame)
    totals.pop(_CUT, None)
    times = [in_unit(LibraryTime(path, own[path], w), scope.unit) for path, w in totals.items()]
    return sorted(times, key=lambda time: (-time.self_weight, -time.total_weight))


def thread_times(scope: Scope) -> list[ThreadTime]:
    """A thread that was renamed has an entry for each name."""
    threads, samples = split_by_name(scope.profile.threads, scope.samples)
    times = [
        in_unit(ThreadTime(each.pid, each.tid, each.name, each.process_name, weight), scope.unit)
        for each, weight in zip(
            threads, _active_by_thread(scope, samples, len(threads)), strict=True
        )
        if weight
    ]
    return sorted(times, key=lambda time: -time.active_weight)


def _active_by_thread(scope: Scope, samples: Samples, thread_count: int) -> list[int]:
    if thread_count == 1:
        return [scope.active.total]
    is_active = [kind is None for kind in scope.tree.inactive_kind]
    totals = [0] * thread_count
    threads, weights = samples.thread, samples.weight
    flags = map(is_active.__getitem__, samples.stack)
    for row in compress(count(), flags):  # most of a trace's samples are idle
        totals[threads[row]] += weights[row]
    return totals


def hottest_stacks(scope: Scope, weights: Mapping[int, int], limit: int) -> list[StackTime]:
    return [
        in_unit(StackTime(Stack(scope.tree.table.path(stack)), weights[stack]), scope.unit)
        for stack in heapq.nlargest(limit, weights, key=weights.__getitem__)
    ]


def hottest_call_chains(scope: Scope, limit: int) -> tuple[list[StackTime], int]:
    """The hottest stacks and how many there are, where direct recursion makes no difference.

    There are none if no sample has a caller.
    """
    table = scope.tree.table
    if all(table.parent[stack] == NO_STACK for stack in scope.active.weight):
        return [], 0
    first_alike: dict[tuple[int, int], int] = {}
    alike: list[int] = []
    for stack, (parent, frame) in enumerate(zip(table.parent, table.frame, strict=True)):
        caller = NO_STACK if parent == NO_STACK else alike[parent]
        is_recursive = parent != NO_STACK and table.frame[parent] == frame
        alike.append(caller if is_recursive else first_alike.setdefault((caller, frame), stack))
    weights: Counter[int] = Counter()
    for stack, weight in scope.active.weight.items():
        weights[alike[stack]] += weight
    return hottest_stacks(scope, weights, limit), len(weights)
