"""The stretches that threads spent off the CPU."""

from collections.abc import Iterator
from typing import NamedTuple

from perfboard_converters.model import NO_STACK, UNKNOWN, Profile, Samples, SwitchKind
from perfboard_core.events import EventRole

# A thread can be woken while it is still on its way off the CPU.
_EARLY_WAKEUP_NS = 20_000
_KINDS = tuple(SwitchKind)


class Wait(NamedTuple):
    thread: int
    start_ns: int
    end_ns: int
    kind: SwitchKind  # how it left the CPU
    cpu: int  # the one that it left
    stack: int = NO_STACK  # where it was then
    woken_ns: int | None = None  # from here to the end it was runnable, and waiting for a CPU
    waker: int = UNKNOWN  # a thread; UNKNOWN beside a `woken_ns` means an interrupt
    waker_stack: int = NO_STACK
    ended: bool = True  # False if it was still waiting when the profile ends


def waits(profile: Profile) -> Iterator[Wait]:
    """Each wait whose start was recorded, in order of their ends. The idle task has none."""
    switches, wakeups, threads = profile.switches, profile.wakeups, profile.threads
    leaving = switch_samples(profile) or Samples("", "")
    sample_count, wakeup_count = len(leaving), len(wakeups)
    next_sample = next_wakeup = 0
    last_stack: dict[int, int] = {}  # by thread, since it last switched
    last_wakeup: dict[int, int] = {}  # a row, by tid
    under_way: dict[int, Wait] = {}

    rows = zip(switches.time_ns, switches.thread, switches.kind, switches.cpu, strict=True)
    for time_ns, thread, kind, cpu in rows:
        while next_sample < sample_count and leaving.time_ns[next_sample] <= time_ns:
            last_stack[leaving.thread[next_sample]] = leaving.stack[next_sample]
            next_sample += 1
        while next_wakeup < wakeup_count and wakeups.time_ns[next_wakeup] <= time_ns:
            last_wakeup[wakeups.woken_tid[next_wakeup]] = next_wakeup
            next_wakeup += 1
        tid = threads[thread].tid
        stack = last_stack.pop(thread, NO_STACK)
        if kind == SwitchKind.IN:
            wakeup = last_wakeup.pop(tid, None)
            if wait := under_way.pop(thread, None):
                yield _ended(profile, wait, time_ns, wakeup)
        elif tid > 0:
            # This replaces a wait whose end was lost, and whose length is therefore unknown.
            under_way[thread] = Wait(
                thread, time_ns, profile.end_ns, _KINDS[kind], cpu, stack, ended=False
            )

    for wait in under_way.values():
        exit_ns = threads[wait.thread].end_ns  # a thread's last switch follows its exit
        if (exit_ns is None or exit_ns > wait.end_ns) and wait.start_ns < wait.end_ns:
            yield wait


def switch_samples(profile: Profile) -> Samples | None:
    """The samples that were taken as threads left the CPU."""
    found = (s for s in profile.samples.values() if s and s.role is EventRole.SWITCH)
    return max(found, key=len, default=None)


def _ended(profile: Profile, wait: Wait, end_ns: int, wakeup: int | None) -> Wait:
    wakeups = profile.wakeups
    thread, start_ns, _, kind, cpu, stack = wait[:6]
    if (
        wakeup is None
        or kind == SwitchKind.PREEMPTED
        or wakeups.time_ns[wakeup] < start_ns - _EARLY_WAKEUP_NS
    ):
        return Wait(thread, start_ns, end_ns, kind, cpu, stack)
    woken_ns = max(wakeups.time_ns[wakeup], start_ns)
    waker = wakeups.waker[wakeup], wakeups.waker_stack[wakeup]
    return Wait(thread, start_ns, end_ns, kind, cpu, stack, woken_ns, *waker)
