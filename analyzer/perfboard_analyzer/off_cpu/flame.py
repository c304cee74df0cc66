"""Off-CPU time by stack, for a flame graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from perfboard_analyzer.off_cpu.schedule import Schedule, Stall, State
from perfboard_analyzer.regions import joined
from perfboard_analyzer.scope import TimeRange
from perfboard_converters.model import Frame, FrameKind, Profile, Span


def off_cpu_weights(
    selected: Profile, schedule: Schedule, spans: Sequence[Span] | None = None
) -> dict[tuple[int, int], int]:
    """Nanoseconds by thread and stack, within these spans if any are given.

    Each stack ends in a frame such as `(blocked)`, which is added to the profile's table.
    """
    table = schedule.profile.stacks
    leaves = [table.add_frame(Frame(f"({s.phrase})", kind=FrameKind.OFF_CPU)) for s in State]
    weights: dict[tuple[int, int], int] = defaultdict(int)
    for stall in _stalls(selected, schedule, spans):
        if stall.duration_ns:
            stack = table.add_stack(stall.stack, leaves[stall.state])
            weights[stall.thread, stack] += stall.duration_ns
    return dict(weights)


def _stalls(selected: Profile, schedule: Schedule, spans: Sequence[Span] | None) -> Iterator[Stall]:
    if spans is None:
        for thread in sorted(schedule.threads_of(selected)):
            yield from schedule.stalls_during(thread, TimeRange(selected.start_ns, selected.end_ns))
        return
    bounds: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for span in spans:
        for thread in {span.thread, span.end_thread}:
            bounds[thread].append((span.start_ns, span.start_ns + span.duration_ns))
    for thread, pairs in bounds.items():
        for pair in joined(pairs, 0):  # nested spans count once
            yield from schedule.stalls_during(thread, TimeRange(*pair))
