"""Making real recordings, and looking at what was read from them."""

import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from perfboard_converters.model import NO_STACK, UNKNOWN
from perfboard_converters.options import ReadOptions

NO_PERF = ReadOptions(perf="no-such-perf")
PROGRAMS = Path(__file__).parent / "programs"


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


def doubts(profile):
    """The warnings, but for those that a busy machine may cause."""
    return [text for text in profile.warnings if "lost" not in text and "throttled" not in text]


def check_invariants(profile):
    for table in (*profile.samples.values(), profile.switches, profile.wakeups):
        assert list(table.time_ns) == sorted(table.time_ns)
    for samples in profile.samples.values():
        columns = (samples.thread, samples.stack, samples.weight, samples.cpu)
        columns += tuple(field.column for field in samples.payload.values())
        assert {len(column) for column in columns} == {len(samples)}
        assert 0 <= min(samples.stack) <= max(samples.stack) < len(profile.stacks)
        assert 0 <= min(samples.thread) <= max(samples.thread) < len(profile.threads)
        assert min(samples.weight) >= 0
        assert samples.weight.typecode == "q"
        if "decoded_by" not in profile.metadata:
            check_locations(profile, samples)
        assert 0 <= profile.start_ns <= samples.time_ns[0] <= samples.time_ns[-1] <= profile.end_ns
    assert profile.samples or any("no samples" in text for text in profile.warnings)


def check_locations(profile, samples):
    """A stack has one location for each frame that is not inlined, in that frame's binary."""
    table = profile.locations
    for stack, row in set(zip(samples.stack, samples.location, strict=True)):
        for frame in reversed(profile.stacks.path(stack)):
            if not frame.inlined:
                assert table.caller[row] < row != NO_STACK
                if table.binary[row] != UNKNOWN:
                    assert profile.binaries[table.binary[row]].path == frame.library
                row = table.caller[row]
        assert row == NO_STACK


@contextmanager
def attached(perf, path, options, command):
    """Record a command up to its first line of output. It lives on until the block ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    gate = ["sh", "-c", 'read _; exec "$@"', "sh", *command]
    with subprocess.Popen(gate, **pipes) as target:
        with recorder(perf, path, *options, "-p", target.pid):
            _round_trip(target)
        yield target


@contextmanager
def recorder(perf, path, *options):
    """A perf that has begun to record, and that stops when the block ends."""
    command = [perf, "record", "-q", "-N", "--no-bpf-event", "-o", path, *map(str, options), "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        _round_trip(process)
        yield process


def _round_trip(process):
    process.stdin.write(b"\n")
    process.stdin.flush()
    assert process.stdout.readline()
