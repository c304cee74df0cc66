"""Waits in words and in JSON, for the off-CPU section and for slow spans alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from perfboard_analyzer import names
from perfboard_analyzer.off_cpu.causes import Cause, is_system, may_skip_a_caller, user_frames
from perfboard_analyzer.off_cpu.schedule import Site
from perfboard_analyzer.report.numbers import duration, microseconds
from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, FrameKind, Profile

_SKIPPED_CALLER_NOTE = (
    "Note: the function that took a lock or slept may be missing here, since frame pointers skip "
    "the caller of a library function that keeps no frame. --call-graph dwarf records it."
)
_CHAIN_DEPTH = 3


def _chain(path: Sequence[Frame]) -> str:
    """From the library function that the program called; what that called in turn says little."""
    own = [depth for depth, frame in enumerate(path) if not is_system(frame)]
    if own and path[-1].kind is not FrameKind.KERNEL:
        path = path[: own[-1] + 2]
    return names.call_chain(path, _CHAIN_DEPTH, in_prose=True)


def site_phrase(site: Site) -> str:
    """What follows "blocked": ` waiting for a lock in lock ← draw`."""
    cause = f" {site.cause.value}" if site.cause.value else ""
    return cause + (f" in {_chain(site.place)}" if site.place else "")


def cause_name(cause: Cause) -> str:
    return "" if cause is Cause.UNKNOWN else cause.key.replace("_", " ")


def site_json(site: Site) -> dict[str, Any]:
    return {"cause": site.cause.key, "stack": [frame.name for frame in site.place]}


def waker_name(profile: Profile, waker: int, stack: int) -> str:
    """Empty where no wake-up was recorded."""
    if waker != UNKNOWN:
        return names.thread_name(profile, waker)
    if stack == NO_STACK:
        return ""
    is_timer = any("timer" in frame.name for frame in profile.stacks.path(stack))
    return "a timer" if is_timer else "an interrupt"


def waker_chain(profile: Profile, stack: int) -> str:
    path = profile.stacks.path(stack)
    return _chain(user_frames(path) or path)


def waker_json(profile: Profile, waker: int, stack: int) -> dict[str, Any] | None:
    if (waker, stack) == (UNKNOWN, NO_STACK):
        return None
    return {"thread": names.thread_json(profile, waker), "stack": names.stack_json(profile, stack)}


def replacement_name(profile: Profile, thread: int) -> str:
    if thread == UNKNOWN:
        return "something unrecorded"
    return names.thread_name(profile, thread) if profile.threads[thread].tid else "nothing (idle)"


def replacements_phrase(profile: Profile, times: Counter[int], limit: int = 2) -> str:
    """The main ones: `hog (12) for 30.0 ms, irq/5 (40) for 8.00 ms`."""
    return ", ".join(
        f"{replacement_name(profile, thread)} for {duration(time_ns).text}"
        for thread, time_ns in times.most_common(limit)
        if time_ns * 20 >= times.total()
    )


def are_known(replacements: Counter[int]) -> bool:
    return 2 * replacements[UNKNOWN] < replacements.total()


def instead_sentence(profile: Profile, times: Counter[int]) -> str:
    if are_known(times):
        return f" In its place ran {replacements_phrase(profile, times)}."
    return " A system-wide run would show what had the CPU." if times else ""


def replacements_json(profile: Profile, times: Counter[int]) -> list[dict[str, Any]]:
    return [
        {"thread": names.thread_json(profile, thread), "total_us": microseconds(time_ns)}
        for thread, time_ns in times.most_common(10)
    ]


def skipped_caller_note(profile: Profile, sites: Iterable[Site]) -> list[str]:
    if profile.metadata.get("call_graph") == "dwarf":
        return []
    return [_SKIPPED_CALLER_NOTE] if any(may_skip_a_caller(site.place) for site in sites) else []
