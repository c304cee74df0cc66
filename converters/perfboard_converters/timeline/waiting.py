"""The stretches that threads spent off the CPU."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, count
from typing import NamedTuple

from perfboard_converters.model import NO_STACK, UNKNOWN, Profile, Samples, SwitchKind
from perfboard_core.events import EventRole

# A thread can be woken while it is still on its way off the CPU.
_EARLY_WAKEUP_NS = 20_000
_NEARLY_ALL = 0.95  # a filter or a recording's ends may part a few switches from their samples
_KINDS = tuple(SwitchKind)
_IN, _PREEMPTED = int(SwitchKind.IN), int(SwitchKind.PREEMPTED)
_NEVER = (1 << 64, UNKNOWN, UNKNOWN)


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
    next_cpu: int = UNKNOWN  # the one that it got


_new_wait = partial(tuple.__new__, Wait)  # at half the cost of calling the class


def waits(profile: Profile) -> Iterator[Wait]:
    """Each wait whose start was recorded, in order of their ends. The idle task has none."""
    switches, wakeups = profile.switches, profile.wakeups
    leaving = switch_samples(profile) or Samples("", "")
    tids = [thread.tid for thread in profile.threads]
    # Each is read as far as the switch at hand, and ends with a time that is never reached.
    samples = chain(zip(leaving.time_ns, leaving.thread, leaving.stack, strict=True), [_NEVER])
    wakings = chain(zip(wakeups.time_ns, wakeups.woken_tid, count()), [_NEVER])
    sample_ns, sampled, stack = next(samples)
    wakeup_ns, woken_tid, wakeup = next(wakings)
    last_stack: dict[int, int] = {}  # by thread, since it last got a CPU
    last_wakeup: dict[int, int] = {}  # a row, by tid
    under_way: dict[int, tuple[int, int, int]] = {}  # by thread: since when, how, and the CPU
    turn_ns: list[int | None] = [None] * len(tids)  # by thread: when it last got a CPU
    # Where all wake-ups were recorded, an early one is not taken for an older wait's.
    early_ns = _NEVER[0] if switches.priority else _EARLY_WAKEUP_NS

    def wait(thread: int, end_ns: int, ended: bool, next_cpu: int) -> Wait:
        start_ns, kind, cpu = under_way.pop(thread)
        own_stack, row = last_stack.pop(thread, NO_STACK), last_wakeup.pop(tids[thread], None)
        # One that came as the thread ran may have kept it from sleeping, and ended no wait.
        earliest_ns = start_ns - early_ns if ended else start_ns
        if row is None or kind == _PREEMPTED or wakeups.time_ns[row] < earliest_ns:
            woken_ns, waker, waker_stack = None, UNKNOWN, NO_STACK
        else:
            woken_ns = min(max(wakeups.time_ns[row], start_ns), end_ns)
            waker, waker_stack = wakeups.waker[row], wakeups.waker_stack[row]
        fields = thread, start_ns, end_ns, _KINDS[kind], cpu, own_stack
        return _new_wait((*fields, woken_ns, waker, waker_stack, ended, next_cpu))

    def unseen(thread: int, start_ns: int | None, end_ns: int, ended: bool) -> Iterator[Wait]:
        """A switch in this stretch is missing, so none of it is known to be work."""
        if switches.priority and tids[thread] > 0 and start_ns is not None and start_ns < end_ns:
            yield Wait(thread, start_ns, end_ns, SwitchKind.OUT, UNKNOWN, ended=ended)

    rows = zip(switches.time_ns, switches.thread, switches.kind, switches.cpu, strict=True)
    for time_ns, thread, kind, cpu in chain(rows, [(profile.end_ns, UNKNOWN, _IN, UNKNOWN)]):
        while sample_ns <= time_ns:
            last_stack[sampled] = stack
            sample_ns, sampled, stack = next(samples)
        while wakeup_ns <= time_ns:
            last_wakeup[woken_tid] = wakeup
            wakeup_ns, woken_tid, wakeup = next(wakings)
        if kind != _IN:
            if tids[thread] > 0:
                # This replaces a wait whose end was lost, and whose length is therefore unknown.
                if earlier := under_way.pop(thread, None):
                    yield from unseen(thread, earlier[0], time_ns, True)
                    last_wakeup.pop(tids[thread], None)
                under_way[thread] = time_ns, kind, cpu
        elif thread in under_way:
            turn_ns[thread] = time_ns
            yield wait(thread, time_ns, True, cpu)
        elif thread != UNKNOWN:
            yield from unseen(thread, turn_ns[thread], time_ns, True)
            turn_ns[thread] = time_ns
            last_stack.pop(thread, None)
            last_wakeup.pop(tids[thread], None)

    if switches.priority:
        holders = dict(zip(switches.cpu, switches.thread, strict=True)).values()
        for thread in sorted(set(range(len(tids))).difference(holders, under_way)):
            if profile.threads[thread].end_ns is None:
                yield from unseen(thread, turn_ns[thread], profile.end_ns, False)
    for thread, (start_ns, _, _) in list(under_way.items()):
        exit_ns = profile.threads[thread].end_ns  # a thread's last switch follows its exit
        if (exit_ns is None or exit_ns > profile.end_ns) and start_ns < profile.end_ns:
            yield wait(thread, profile.end_ns, False, UNKNOWN)


def switch_samples(profile: Profile) -> Samples | None:
    """The samples that were taken as threads left the CPU."""
    found = (s for s in profile.samples.values() if s and s.role is EventRole.SWITCH)
    return max(found, key=lambda each: (each.is_complete, len(each)), default=None)


def sampled_switches(profile: Profile) -> Samples | None:
    """Those, if they were taken at a rate and so missed some waits."""
    leaving, switches = switch_samples(profile), profile.switches
    if not leaving or leaving.is_complete:
        return None
    leaving_count = len(switches) - switches.kind.count(_IN)
    return leaving if len(leaving) < _NEARLY_ALL * leaving_count else None
