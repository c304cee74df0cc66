"""Waits in words and in JSON, for the off-CPU section and for slow spans alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from perfboard_analyzer import names
from perfboard_analyzer.off_cpu.causes import Cause, may_skip_a_caller, user_frames
from perfboard_analyzer.off_cpu.schedule import Site
from perfboard_analyzer.report.numbers import duration, microseconds
from perfboard_converters.model import NO_STACK, UNKNOWN, Profile

_CHAIN_DEPTH = 4


def site_phrase(site: Site) -> str:
    """What follows "blocked": ` waiting for a lock in lock ← draw`."""
    cause = f" {site.cause.value}" if site.cause.value else ""
    return cause + (f" in {names.call_chain(site.place, _CHAIN_DEPTH)}" if site.place else "")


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
    return names.call_chain(user_frames(path) or path, _CHAIN_DEPTH)


def waker_json(profile: Profile, waker: int, stack: int) -> dict[str, Any] | None:
    if (waker, stack) == (UNKNOWN, NO_STACK):
        return None
    return {"thread": names.thread_json(profile, waker), "stack": names.stack_json(profile, stack)}


def replacement_name(profile: Profile, thread: int) -> str:
    if thread == UNKNOWN:
        return "threads that were not recorded"
    return names.thread_name(profile, thread) if profile.threads[thread].tid else "nothing (idle)"


def replacements_phrase(profile: Profile, times: Counter[int], limit: int = 2) -> str:
    """The main ones: `hog (12) for 30.0 ms, irq/5 (40) for 8.00 ms`."""
    return ", ".join(
        f"{replacement_name(profile, thread)} for {duration(time_ns).text}"
        for thread, time_ns in times.most_common(limit)
        if time_ns * 20 >= times.total()
    )


def replacements_json(profile: Profile, times: Counter[int]) -> list[dict[str, Any]]:
    return [
        {"thread": names.thread_json(profile, thread), "total_us": microseconds(time_ns)}
        for thread, time_ns in times.most_common(10)
    ]


def skipped_caller_note(profile: Profile, sites: Iterable[Site]) -> list[str]:
    recording = profile.run.recording if profile.run else {}
    if recording.get("call_graph") == "dwarf" or profile.metadata.get("call_graph") == "dwarf":
        return []
    if not any(may_skip_a_caller(site.place) for site in sites):
        return []
    return [
        "A frame-pointer stack skips the function that called into a library without frame "
        "pointers, so the one that took a lock or slept may be missing here. Recording with "
        "--call-graph dwarf shows it."
    ]
