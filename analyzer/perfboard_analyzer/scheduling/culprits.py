"""What had a CPU while a thread was waiting for it."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable

from perfboard_analyzer.off_cpu.schedule import Schedule, Stall, State
from perfboard_analyzer.results.base import Stack, Time
from perfboard_analyzer.results.culprits import Culprit, CulpritKind
from perfboard_analyzer.scheduling.priorities import priority_from, rank
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.model import NO_PRIORITY, TIME_UNIT, UNKNOWN, InterruptLabel
from perfboard_converters.timeline.cpus import Turn, Turns

_MOST_CULPRITS = 10
_SEARCHED_TURNS = 100  # the longest of a thread's, for its stack


def find_culprits(scope: Scope, schedule: Schedule, stalls: Iterable[Stall]) -> list[Culprit]:
    """The longest first. `scope` has the samples of every thread that was recorded."""
    times: Counter[int | InterruptLabel] = Counter()
    turns: dict[int, list[Turn]] = defaultdict(list)
    for stall in stalls:
        parts = schedule.queued_on(stall) if stall.state == State.RUNNABLE else []
        for cpu, start_ns, end_ns in parts:
            for turn in (schedule.turns.get(cpu) or Turns.empty()).between(start_ns, end_ns):
                thread = UNKNOWN if turn.thread == stall.thread else turn.thread
                times[thread] += turn.end_ns - turn.start_ns
                turns[thread].append(turn)
                if schedule.profile.interrupts:
                    times.update(handlers := schedule.handlers.during(cpu, *turn[:2]))
                    times[thread] -= handlers.total()
    return [
        _thread(scope, schedule, key, Time(total_ns), turns[key])
        if isinstance(key, int)
        else _handler(key, total_ns)
        for key, total_ns in (+times).most_common(_MOST_CULPRITS)
    ]


def find_interrupts(schedule: Schedule, threads: Container[int], time: TimeRange) -> list[Culprit]:
    """The handlers that ran while these threads had a CPU, the longest first."""
    times: Counter[InterruptLabel] = Counter()
    for cpu, turns in schedule.turns.items() if schedule.profile.interrupts else ():
        for turn in turns.between(*time):
            if turn.thread in threads:
                times.update(schedule.handlers.during(cpu, turn.start_ns, turn.end_ns))
    return [_handler(*each) for each in (+times).most_common(_MOST_CULPRITS)]


def _handler(label: InterruptLabel, total_ns: int) -> Culprit:
    kind = CulpritKind.SOFTIRQ if label.is_soft else CulpritKind.IRQ
    return Culprit(label.name, kind, Time(total_ns))


def _thread(
    scope: Scope, schedule: Schedule, thread: int, total_ns: Time, turns: list[Turn]
) -> Culprit:
    if thread == UNKNOWN:
        return Culprit("unknown", CulpritKind.UNKNOWN, total_ns)
    if schedule.profile.threads[thread].tid == 0:
        return Culprit("idle", CulpritKind.IDLE, total_ns)
    turns = sorted(turns, key=lambda turn: turn.start_ns - turn.end_ns)[:_SEARCHED_TURNS]
    # It may have raised its priority after it got the CPU.
    priorities = {turns[0].priority, priority_from(schedule, thread, turns[0].end_ns)}
    ranked = rank(schedule.profile, thread, min(priorities - {NO_PRIORITY}, default=NO_PRIORITY))
    name, stack = ranked.thread.name or "thread", _main_stack(scope, thread, turns)
    facts = ranked.thread, ranked.priority, ranked.policy, ranked.nice
    return Culprit(name, CulpritKind.THREAD, total_ns, *facts, stack)


def _main_stack(scope: Scope, thread: int, turns: list[Turn]) -> Stack | None:
    weights: Counter[int] = Counter()
    for turn in turns if scope.unit == TIME_UNIT else ():
        weights.update(scope.during(TimeRange(turn.start_ns, turn.end_ns), (thread,)).weight)
    path = scope.tree.main_path(scope.tree.inclusive(weights))
    frames = scope.tree.table.path(path[-1]) if path else []
    return Stack(frames) if any(frame.library for frame in frames) else None
