"""The marks and measures that the program named itself."""

from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.trace import UserTiming
from perfboard_converters.model import UNKNOWN, Profile


def user_timing(profile: Profile, origin_ns: int) -> list[UserTiming]:
    def entry(name: str, time_ns: int, duration_ns: int | None, thread: int) -> UserTiming:
        return UserTiming(
            name,
            ts_ns=Time(time_ns),
            dur_ns=Time(duration_ns or 0),
            start_ns=Time(time_ns - origin_ns),
            kind="mark" if duration_ns is None else "measure",
            pid=None if thread == UNKNOWN else profile.threads[thread].pid,
            tid=None if thread == UNKNOWN else profile.threads[thread].tid,
        )

    entries = [entry(mark.name, mark.time_ns, None, mark.thread) for mark in profile.marks]
    entries += [entry(s.name, s.start_ns, s.duration_ns, s.thread) for s in profile.spans]
    return sorted(entries, key=lambda each: (each.ts_ns, each.name))
