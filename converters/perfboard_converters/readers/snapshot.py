"""Keeping of a snapshot's scheduler events only what every CPU's ring still held."""

import dataclasses
from bisect import bisect_left
from collections.abc import Iterator

from perfboard_converters.assessment.coverage import rings_whole_from_ns
from perfboard_converters.model import NO_PRIORITY, UNKNOWN, Profile, SwitchKind
from perfboard_converters.tables import take
from perfboard_core import actions
from perfboard_core.diagnostics import Action, Diagnostic, Origin, diagnose
from perfboard_core.manifest import AROUND_DELAY_NS, Pass, Trigger


def whole_from_ns(profile: Profile, recorded: Pass) -> int:
    by_size = recorded.ring_bytes and rings_whole_from_ns(profile.metadata, recorded.ring_bytes)
    return max(recorded.whole_from_ns or 0, by_size or 0)


def drop_earlier_switches(profile: Profile, time_ns: int) -> Profile:
    """A thread that left one CPU before then may have run on another, whose events are gone."""
    switches = profile.switches
    kept = take(switches, range(bisect_left(switches.time_ns, time_ns), len(switches)))
    return dataclasses.replace(profile, switches=kept)


def check_trigger(profile: Profile, recorded: Pass, trigger: Trigger) -> Iterator[Diagnostic]:
    """Call it once the spans have been read: one that fired a rule ends at the trigger."""
    whole_ns = whole_from_ns(profile, recorded)
    if trigger.delay or not whole_ns:
        return
    if trigger.time_ns < whole_ns:
        lost = "the moment of the trigger"
    elif any(
        span.start_ns < whole_ns and span.start_ns + span.duration_ns == trigger.time_ns
        for span in profile.spans
    ):
        lost = "the start of the span that fired the rule"
    else:
        return
    yield diagnose(
        "short-buffer",
        f"the buffer filled up and overwrote {lost}, so the cause may not be in this snapshot",
        *_shorten_after(recorded, trigger),
        actions.ENLARGE_BUFFER,
        *([actions.USE_FRAME_POINTERS] if recorded.call_graph == "dwarf" else []),
        origin=Origin.READING,
        subject="trigger",
    )


def _shorten_after(recorded: Pass, trigger: Trigger) -> list[Action]:
    has_none = recorded.window_ns and recorded.window_ns[1] <= trigger.time_ns + AROUND_DELAY_NS
    return [] if has_none else [actions.SHORTEN_AFTER]


def with_delay(profile: Profile, recorded: Pass, trigger: Trigger) -> Profile:
    """A wait is known by the switch that began it, which may be far older than the snapshot."""
    if (delay := trigger.delay) is None:
        return profile
    if delay.start_ns < profile.start_ns:
        lost = diagnose(
            "short-buffer",
            "the buffer no longer held the start of the delay that fired the rule",
            actions.ENLARGE_BUFFER,
            *_shorten_after(recorded, trigger),
            origin=Origin.READING,
            subject="delay",
        )
        return dataclasses.replace(profile, diagnostics=[*profile.diagnostics, lost])
    switches = profile.switches
    thread = next((i for i, each in enumerate(profile.threads) if each.tid == delay.tid), None)
    if thread is None or delay.is_preemption or not switches.priority:
        return profile
    first = switches.thread.index(thread) if thread in switches.thread else None
    if first is not None and (
        switches.kind[first] != SwitchKind.IN or switches.time_ns[first] < delay.start_ns
    ):
        return profile
    switches = take(switches, range(len(switches)))
    switches.priority.insert(0, NO_PRIORITY if first is None else switches.priority[first])
    switches.time_ns.insert(0, profile.start_ns)
    switches.thread.insert(0, thread)
    switches.kind.insert(0, SwitchKind.BLOCKED)
    switches.cpu.insert(0, UNKNOWN)
    return dataclasses.replace(profile, switches=switches)
