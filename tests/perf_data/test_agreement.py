"""Fresh recordings, read directly and by perf."""

from collections import Counter

import pytest

from perfboard_converters.model import IDLE_FRAME, FrameKind
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from tests.perf_data.perf_peer import disagreements, report_counts, spelled
from tests.perf_data.recordings import (
    NO_PERF,
    PROGRAMS,
    check_invariants,
    doubts,
    leaf_counts,
    named_stacks,
    record,
)

WORK = {"in_parent", "in_first", "in_second", "in_child", "after_exec", "run"}


def self_counts(profile, library):
    leaves = map(profile.stacks.leaf, next(iter(profile.samples.values())).stack)
    return Counter(spelled(f.name) for f in leaves if f.library == str(library) and f.resolved)


def without_stubs(counts):
    return {name: n for name, n in counts.items() if not name.endswith(("@plt", "_init"))
            and not name.startswith("0x")}  # fmt: skip


@pytest.mark.parametrize(
    ("source", "argument", "expected"),
    [("duty.c", 3, "heavy"), (PROGRAMS / "threads.cpp", 2, "app::Job<int>::run")],
)
def test_samples_and_totals_equal_perfs(perf, build, tmp_path, source, argument, expected):
    binary = build(source)
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock", "-g", "-F", 4000, binary, argument)
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    assert any(expected in stack for stack in named_stacks(profile))
    assert disagreements(profile, perf, path) == {}
    ours = without_stubs(self_counts(profile, binary))
    assert ours == without_stubs(report_counts(perf, path, binary.name, ours)) != {}


def test_maps_follow_dlopen_fork_and_exec(perf, lifecycle_data):
    profile = read_perf_data(lifecycle_data, NO_PERF)
    assert disagreements(profile, perf, lifecycle_data) == {}
    order = [stack[-1] for stack in named_stacks(profile) if stack[-1] in WORK - {"run"}]
    phases = [name for name, before in zip(order, [None, *order], strict=False) if name != before]
    assert phases == ["in_parent", "in_first", "in_second", "in_child", "after_exec"]
    assert doubts(profile) == []


def test_threads_have_names_parents_and_lifetimes(lifecycle_data):
    profile = read_perf_data(lifecycle_data, NO_PERF)
    parent, child = profile.threads
    assert (parent.name, child.name, child.process_name) == ("plugin", "lifecycle", "lifecycle")
    assert child.parent_pid == parent.pid
    assert profile.start_ns < child.start_ns < child.end_ns < parent.end_ns


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(["-e", "cpu-clock"], id="no-call-chains"),
        pytest.param(["-e", "cpu-clock", "-g", "-z", "-m", "8"], id="zstd"),
        pytest.param(["-e", "cpu-clock", "-g", "--buildid-mmap"], id="build-ids-in-maps"),
        pytest.param(["-e", "cpu-clock/call-graph=fp/,page-faults/period=3/", "-d"], id="layouts"),
    ],
)
def test_other_ways_to_record(perf, lifecycle, tmp_path, options):
    path = record(perf, tmp_path / "p.data", *options, *lifecycle)
    profile = read_perf_data(path, ReadOptions())
    assert leaf_counts(profile).keys() >= WORK
    assert disagreements(profile, perf, path) == {}


def test_pipe_mode(perf, lifecycle, tmp_path):
    path = tmp_path / "piped.data"
    with path.open("wb") as output:
        record(perf, "-", "-e", "cpu-clock", "-g", *lifecycle, stdout=output)
    profile = read_perf_data(path, NO_PERF)
    assert profile.metadata["piped"]
    assert leaf_counts(profile).keys() >= WORK
    assert disagreements(profile, perf, path) == {}


def test_system_wide(system_perf, lifecycle, tmp_path):
    options = ["-a", "-e", "cpu-clock", "-g", "-F", 500, "-m", 16]
    path = record(system_perf, tmp_path / "p.data", *options, *lifecycle)
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    assert leaf_counts(profile).keys() >= WORK
    # Other programs on this machine may be rebuilt or gone by now, which perf does not notice.
    pids = {0} | {t.pid for t in profile.threads if t.name in ("lifecycle", "plugin")}
    assert disagreements(profile, system_perf, path, pids) == {}
    samples = profile.samples["cpu-clock"]
    for thread, stack in zip(samples.thread, samples.stack, strict=True):
        frames = profile.stacks.path(stack)
        if IDLE_FRAME in frames:
            assert (profile.threads[thread].pid, frames) == (0, [IDLE_FRAME])
    kernel = [frame for frame in profile.stacks.frames if frame.kind is FrameKind.KERNEL]
    assert any(frame.resolved for frame in kernel)


def test_unwound_stacks_are_perfs_as_far_as_it_gets_and_then_whole(perf, lifecycle, tmp_path):
    options = ["-e", "cpu-clock", "--call-graph", "dwarf", "-F", 500]
    path = record(perf, tmp_path / "p.data", *options, *lifecycle)
    profile = read_perf_data(path, NO_PERF)
    assert leaf_counts(profile).keys() >= WORK
    assert {stack[0] for stack in named_stacks(profile) if stack[-1] in WORK} == {"_start"}
    # A difference in depth has two parts: a text that begins with ours, and then perf's.
    differences = disagreements(profile, perf, path)
    assert [d for d in differences if len(d) > 2 or int(d[0].split()[0]) < d[1]] == []
