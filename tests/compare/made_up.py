"""Profiles whose true figures are known."""

from perfboard_converters.model import Counter, Frame, Profile, RunInfo, Samples, Span
from perfboard_core.manifest import Manifest, Pass

MS = 1_000_000


def sampled(counts, event="cpu-clock", unit="ns", weight=MS, ended_by=None):
    """One sample a millisecond. A key of `counts` is a stack: `main;work`, or a tuple of frames."""
    profile = Profile("perf.data")
    thread = profile.add_thread(7, 7)
    samples = profile.samples[event] = Samples(event, unit, period_ns=MS)
    for path, count in counts.items():
        frames = map(Frame, path.split(";")) if isinstance(path, str) else path
        stack = profile.stacks.add_path(frames)
        for _ in range(count):
            samples.append(len(samples) * MS, thread, stack, weight)
    profile.end_ns = len(samples) * MS
    if ended_by:
        profile.run = RunInfo(Manifest(passes=[]), Pass("process", "", ended_by=ended_by))
    return profile


def with_spans(durations_ms, name="frame", profile=None):
    profile = profile or Profile("trace")
    thread, now_ns = profile.add_thread(7, 7), 0
    for duration_ms in durations_ms:
        profile.spans.append(Span(name, now_ns, round(duration_ms * MS), thread, thread))
        now_ns += round(duration_ms * MS)
    profile.end_ns = max(profile.end_ns, now_ns)
    return profile


def with_counter(profile, group, name, unit, values):
    counter = Counter(group, name, unit)
    counter.time_ns.extend(index * 100 * MS for index in range(len(values)))
    counter.value.extend(values)
    profile.counters.append(counter)
    return profile
