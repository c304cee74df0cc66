"""Priorities, and what had a CPU that a thread was waiting for, in words."""

from perfboard_analyzer.names import thread_name, user_frames
from perfboard_analyzer.report.cells import listing
from perfboard_analyzer.report.numbers import duration
from perfboard_analyzer.report.waits import brief_chain
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_analyzer.results.culprits import Culprit, CulpritKind, Policy, RankedThread
from perfboard_analyzer.results.waits import Inversion

_NOTABLE_SHARE = 0.1
_NAMED_IN_PROSE = 3
_NAMES = {
    CulpritKind.IRQ: "the interrupt {}",
    CulpritKind.SOFTIRQ: "the soft interrupt {}",
    CulpritKind.IDLE: "nothing (idle)",
    CulpritKind.UNKNOWN: "something unrecorded",
}


def priority_text(ranked: RankedThread | Culprit) -> str:
    """Nothing for a normal thread that is as nice as any."""
    if ranked.policy is Policy.REAL_TIME:
        return f"real-time priority {ranked.priority}"
    if ranked.policy is Policy.DEADLINE:
        return "deadline"
    return f"nice {ranked.nice}" if ranked.nice else ""


def ranked_name(ranked: RankedThread) -> str:
    """`control (12, real-time priority 80)`."""
    return _with_priority(ranked.thread, priority_text(ranked))


def _with_priority(thread: ThreadInfo, priority: str) -> str:
    name = thread_name(thread)
    if not priority:
        return name
    return f"{name[:-1]}, {priority})" if thread.tid > 0 else f"{name} ({priority})"


def culprit_name(culprit: Culprit) -> str:
    if culprit.thread:
        return _with_priority(culprit.thread, priority_text(culprit))
    return _NAMES[culprit.kind].format(culprit.name)


def _notable(culprits: list[Culprit]) -> list[Culprit]:
    least_ns = _NOTABLE_SHARE * sum(each.total_ns for each in culprits)
    return [each for each in culprits[:_NAMED_IN_PROSE] if each.total_ns >= least_ns] or culprits[
        :1
    ]


def culprits_cell(culprits: list[Culprit]) -> str:
    notable = _notable(culprits)
    return listing(f"{culprit_name(each)} for {duration(each.total_ns).text}" for each in notable)


def describe_culprits(culprits: list[Culprit]) -> str:
    """`hog (12) for 30.0 ms, in burn ← main; the interrupt eth0 for 8.00 ms`."""
    parts = []
    for each in _notable(culprits):
        frames = each.stack.frames if each.stack else ()
        place = f", in {brief_chain(user_frames(frames) or frames)}" if frames else ""
        parts.append(f"{culprit_name(each)} for {duration(each.total_ns).text}{place}")
    return "; ".join(parts)


def instead_sentence(culprits: list[Culprit]) -> str:
    return f" In its place ran {describe_culprits(culprits)}." if culprits else ""


def why_it_could(waiter: RankedThread, culprits: list[Culprit]) -> str:
    """Where the main culprit should not have been able to keep the thread from its CPU."""
    main = culprits[0] if culprits else None
    if main and main.kind is CulpritKind.IDLE:
        throttling = "real-time throttling" if waiter.priority else "a cgroup's CPU quota"
        return (
            " An idle CPU is that slow when it wakes from a deep sleep state or a hypervisor has "
            f"it, or when {throttling} holds the thread back."
        )
    if main and main.priority is not None and main.priority < (waiter.priority or 0):
        frames = main.stack.frames if main.stack else ()
        in_kernel = f" (in {frames[-1].name})" if frames and frames != user_frames(frames) else ""
        return (
            f" {main.name} is less urgent, so it was in kernel code that cannot be preempted"
            f"{in_kernel}, a hypervisor had the CPU, or real-time throttling held the thread back."
        )
    return ""


def inversion_sentence(inversion: Inversion, is_lock: bool) -> str:
    fix = " A lock with priority inheritance (PTHREAD_PRIO_INHERIT) prevents it." * is_lock
    return (
        f" This is a priority inversion: {ranked_name(inversion.blocked)} waited for "
        f"{ranked_name(inversion.holder)}, which {culprit_name(inversion.intruder)} kept off the "
        f"CPU.{fix}"
    )
