"""The stacks that touched new pages while memory grew."""

from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Literal

from perfboard_analyzer.memory.trend import Rise
from perfboard_analyzer.names import to_called_library, user_frames
from perfboard_analyzer.off_cpu.causes import may_skip_a_caller
from perfboard_analyzer.results.base import Stack, ThreadInfo
from perfboard_analyzer.results.memory import SITE_DEPTH, Faults, FaultStack
from perfboard_converters.model import Frame, Profile, Samples
from perfboard_core.events import PAGE_FAULTS, plain_name

_MOST_STACKS = 50
_EQUAL_WITHIN = 1.25  # sampled counts are estimates
_EXIT_NS = 100_000_000  # a process that has freed its memory takes a moment more to end


def is_fault_event(name: str) -> bool:
    return plain_name(name) in (PAGE_FAULTS, "faults", "minor-faults")


def fault_samples(profile: Profile) -> Samples | None:
    """Of one event, since these count the same faults."""
    recorded = (each for each in profile.samples.values() if is_fault_event(each.event))
    return max(recorded, key=lambda each: sum(each.weight), default=None)


def find_faults(profile: Profile, samples: Samples, rise: Rise, page_bytes: int | None) -> Faults:
    holders = _holders(profile, rise)
    rows = range(*(bisect_right(samples.time_ns, each) for each in (rise.start_ns, rise.end_ns)))
    counts: Counter[tuple[int, int]] = Counter()
    sample_count = 0
    for row in rows:
        if (thread := samples.thread[row]) in holders:
            counts[samples.stack[row], thread] += samples.weight[row]
            sample_count += 1
    sites: dict[tuple[Frame, ...], Counter[tuple[int, int]]] = defaultdict(Counter)
    for (stack, thread), count in counts.items():
        sites[tuple(to_called_library(_path(profile, stack))[-SITE_DEPTH:])][stack, thread] = count

    def describe(site: Counter[tuple[int, int]]) -> FaultStack:
        [((stack, thread), _)] = site.most_common(1)
        path = _path(profile, stack)
        return FaultStack(
            Stack(path),
            ThreadInfo.of(profile, thread),
            site.total(),
            page_bytes and page_bytes * site.total(),
            may_skip_caller=samples.call_graph == "fp" and may_skip_a_caller(path),
        )

    largest = sorted(sites.values(), key=Counter.total, reverse=True)[:_MOST_STACKS]
    touched_bytes = page_bytes and page_bytes * counts.total()
    fit = None if touched_bytes is None else _fit(touched_bytes, rise.size_bytes)
    stacks = list(map(describe, largest))
    return Faults(counts.total(), sample_count, touched_bytes, fit, stacks, len(sites))


def _path(profile: Profile, stack: int) -> list[Frame]:
    path = profile.stacks.path(stack)
    return user_frames(path) or path


def _holders(profile: Profile, rise: Rise) -> set[int]:
    """The threads of the target's processes, but for those that ended and so freed it all."""
    pids = profile.run and profile.run.recorded.target_pids
    threads = profile.family_threads(pids) if pids else range(len(profile.threads))
    last_ns = rise.end_ns - _EXIT_NS
    living = {t.pid for t in profile.threads if t.end_ns is None or t.end_ns >= last_ns}
    return {thread for thread in threads if profile.threads[thread].pid in living}


def _fit(touched_bytes: int, grown_bytes: int) -> Literal["equal", "more", "less"]:
    if touched_bytes > grown_bytes * _EQUAL_WITHIN:
        return "more"
    return "less" if touched_bytes * _EQUAL_WITHIN < grown_bytes else "equal"
