"""Making real recordings, and looking at what was read from them."""

import subprocess
from collections import Counter

from perfboard_converters.options import ReadOptions

NO_PERF = ReadOptions(perf="no-such-perf")


def record(perf, path, *arguments, **options):
    command = [perf, "record", "-q", "-N", "--no-bpf-event", "-o", path, *map(str, arguments)]
    subprocess.run(command, check=True, timeout=100, **options)
    return path


def named_stacks(profile, event=None):
    """Each sample's function names, outermost first."""
    samples = profile.samples[event] if event else next(iter(profile.samples.values()))
    names = {
        stack: tuple(frame.name for frame in profile.stacks.path(stack))
        for stack in set(samples.stack)
    }
    return [names[stack] for stack in samples.stack]


def leaf_counts(profile, event=None):
    return Counter(stack[-1] for stack in named_stacks(profile, event))


def check_invariants(profile):
    for table in (*profile.samples.values(), profile.switches, profile.wakeups):
        assert list(table.time_ns) == sorted(table.time_ns)
    for samples in profile.samples.values():
        columns = (samples.thread, samples.stack, samples.weight, samples.cpu)
        assert {len(column) for column in columns} == {len(samples)}
        assert 0 <= min(samples.stack) <= max(samples.stack) < len(profile.stacks)
        assert 0 <= min(samples.thread) <= max(samples.thread) < len(profile.threads)
        assert min(samples.weight) >= 0
        assert 0 <= profile.start_ns <= samples.time_ns[0] <= samples.time_ns[-1] <= profile.end_ns
    assert profile.samples or any("no samples" in text for text in profile.warnings)
