"""Whether the records of waits are whole enough for what is said of them."""

from collections.abc import Iterator

from perfboard_converters.model import Profile, SwitchKind
from perfboard_converters.timeline.waiting import sampled_switches, switch_samples
from perfboard_core import actions
from perfboard_core.diagnostics import NOTE, Action, Diagnostic, Origin, diagnose

_WOKEN_SHARE = 0.9


def check_waits(profile: Profile, codes_so_far: set[str]) -> Iterator[Diagnostic]:
    switches = profile.switches
    if sampled := sampled_switches(profile):
        by_hand = Action("record every one, as with `-e sched:sched_switch -c 1`")
        yield diagnose(
            "sampled-waits",
            f"{sampled.event} was sampled, {len(sampled):,} times in "
            f"{len(switches) - switches.kind.count(SwitchKind.IN):,} waits, so the time "
            "that was waited in each place is not known",
            actions.RECORD_OFF_CPU if profile.run else by_hand,
            level=NOTE,
            origin=Origin.SAMPLES,
        )
    elif switch_samples(profile) and not switches.priority and "no-latency" not in codes_so_far:
        # A thread's last wait has no end, and so no wake-up.
        ended_count = switches.kind.count(SwitchKind.BLOCKED) - len(set(switches.thread))
        if len(profile.wakeups) < _WOKEN_SHARE * ended_count:
            yield diagnose(
                "no-latency",
                "wake-ups by a timer or another process were not recorded, so a wait for a CPU "
                "after one cannot be told from the sleep before it, and counts as blocked",
                actions.RECORD_LATENCY if profile.run else "record with `-a -e sched:sched_waking`",
                level=NOTE,
                origin=Origin.SAMPLES,
                subject="wake-ups",
            )
