"""Profiles whose true figures are known."""

from dataclasses import replace

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Counter, Frame, RunInfo, Samples, Span
from perfboard_core.manifest import Manifest, Pass

MS = 1_000_000


def sampled(counts, event="cpu-clock", unit="ns", weight=MS, ended_by=None, thread_name=""):
    """One sample a millisecond. A key of `counts` is a stack: `main;work`, or a tuple of frames."""
    profile = ProfileBuilder("perf.data")
    thread = profile.add_thread(7, 7)
    profile.threads[thread].name = thread_name
    samples = profile.samples[event] = Samples(event, unit, period_ns=MS)
    for path, count in counts.items():
        frames = map(Frame, path.split(";")) if isinstance(path, str) else path
        stack = profile.stacks.add_path(frames)
        for _ in range(count):
            samples.append(len(samples) * MS, thread, stack, weight)
    profile.end_ns = len(samples) * MS
    run = ended_by and RunInfo(Manifest(passes=[]), Pass("process", "", ended_by=ended_by))
    return replace(profile.build(), run=run)


def with_spans(durations_ms, name="frame", profile=None):
    """One after another, on the profile's first thread."""
    if profile is None:
        builder = ProfileBuilder("trace")
        builder.add_thread(7, 7)
        profile = builder.build()
    spans, now_ns = [], 0
    for duration_ms in durations_ms:
        spans.append(Span(name, now_ns, round(duration_ms * MS), 0, 0))
        now_ns += round(duration_ms * MS)
    return replace(profile, spans=[*profile.spans, *spans], end_ns=max(profile.end_ns, now_ns))


def with_counter(profile, group, name, unit, values):
    counter = Counter(group, name, unit)
    counter.time_ns.extend(index * 100 * MS for index in range(len(values)))
    counter.value.extend(values)
    return replace(profile, counters=[*profile.counters, counter])
