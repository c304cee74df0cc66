"""Priorities: the kernel's numbers, where less is more urgent, and those that people use."""

from collections import Counter
from typing import NamedTuple

from perfboard_analyzer.off_cpu.schedule import Schedule
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_analyzer.results.culprits import Policy, RankedThread
from perfboard_converters.model import NO_PRIORITY, Profile, Switches, SwitchKind

_FIRST_NORMAL = 100
_NICE_0 = 120


class Usual(NamedTuple):
    priority: int
    real_time_from_ns: int | None = None  # set for a real-time one


def is_real_time(priority: int) -> bool:
    return NO_PRIORITY < priority < _FIRST_NORMAL


def rank(profile: Profile, thread: int, priority: int) -> RankedThread:
    ranked = RankedThread(thread=ThreadInfo.of(profile, thread), priority=None)
    if is_real_time(priority):
        ranked.priority = _FIRST_NORMAL - 1 - priority
        ranked.policy = Policy.DEADLINE if priority < 0 else Policy.REAL_TIME
    elif priority != NO_PRIORITY:
        ranked.priority, ranked.policy, ranked.nice = 0, Policy.NORMAL, priority - _NICE_0
    return ranked


def priority_from(schedule: Schedule, thread: int, time_ns: int) -> int:
    """At the thread's next switch."""
    priorities = schedule.profile.switches.priority
    row = schedule.next_switch(thread, time_ns) if priorities else None
    return NO_PRIORITY if row is None else priorities[row]


def usual_priorities(switches: Switches) -> dict[int, Usual]:
    """By thread: that with which it most often blocks, as it may inherit another while it runs."""
    if not switches.priority:
        return {}
    counts = Counter(zip(switches.thread, switches.priority, switches.kind, strict=True))
    pairs = zip(reversed(switches.thread), reversed(switches.priority), strict=True)
    first_ns = dict(zip(pairs, reversed(switches.time_ns), strict=True))
    real_time_from_ns: dict[int, int] = {}
    for thread, priority, _ in counts:  # in the order of their first switches
        if is_real_time(priority):
            real_time_from_ns.setdefault(thread, first_ns[thread, priority])
    # Of two that are as common, the later is the one that the thread chose.
    ranked = sorted(counts, key=lambda key: (key[2] == SwitchKind.BLOCKED, counts[key]))
    return {
        thread: Usual(priority, real_time_from_ns[thread] if is_real_time(priority) else None)
        for thread, priority, _ in ranked
    }
