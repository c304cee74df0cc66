"""Switches, wakeups, flight-recorder snapshots, and what is left to `perf script`."""

import os
import subprocess
from collections import Counter
from pathlib import Path

from perfboard_converters.model import UNKNOWN, SwitchKind
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from tests.perf_data.recordings import (
    NO_PERF,
    check_invariants,
    leaf_counts,
    named_stacks,
    record,
)
from tests.support import require

# Runs the rest of a command line on one CPU.
PINNED = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]


def test_blocking_is_told_from_preemption(perf, program, tmp_path):
    script = '"$0" & "$0"; wait'
    options = ["-e", "cpu-clock", "--switch-events", "--sample-cpu"]
    path = record(perf, tmp_path / "p.data", *options, *PINNED, "sh", "-c", script, program("busy"))
    profile = read_perf_data(path, NO_PERF)
    printed = subprocess.run(
        [perf, "script", "--show-switch-events", "-F", "tid", "-i", path], capture_output=True
    ).stdout
    kinds = Counter(profile.switches.kind)
    assert kinds[SwitchKind.PREEMPTED] == printed.count(b"OUT preempt") > 0
    assert kinds[SwitchKind.BLOCKED] == printed.count(b"OUT") - kinds[SwitchKind.PREEMPTED] > 0
    assert kinds[SwitchKind.IN] == printed.count(b"SWITCH IN")
    assert profile.switches.cpu[-1] == int(PINNED[2])


def test_an_old_kernel_does_not_say_why_a_thread_left(corpus):
    path = corpus / "perfdata" / "quipper-ctx_switch_namespaces-4.14.perf.data"
    assert list(read_perf_data(path, NO_PERF).switches.kind) == [SwitchKind.OUT, SwitchKind.IN]


def test_wakeups_name_the_waker_unless_it_was_an_interrupt(system_perf, tmp_path):
    require(Path("/sys/kernel/tracing/events/sched").is_dir(), "tracefs is not mounted")
    events = "cpu-clock/freq=99/,context-switches/period=1/,sched:sched_waking"
    script = "(sleep 0.3; /bin/echo) | tac"
    path = record(system_perf, tmp_path / "p.data", "-a", "-g", "-e", events, "sh", "-c", script)
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    assert list(profile.samples) == ["cpu-clock", "context-switches", "sched:sched_waking"]
    wakeups, names = profile.wakeups, {thread.tid: thread.name for thread in profile.threads}
    assert len(wakeups) == len(profile.samples["sched:sched_waking"])
    found = {
        (None if waker == UNKNOWN else profile.threads[waker].name, names.get(tid), frame.name)
        for waker, tid, stack in zip(
            wakeups.waker, wakeups.woken_tid, wakeups.waker_stack, strict=True
        )
        for frame in profile.stacks.path(stack)
    }
    assert ("echo", "tac", "ksys_write") in found
    assert (None, "sleep", "hrtimer_wakeup") in found
    assert not any("only some wakeups" in text for text in profile.warnings)


def test_a_snapshot_names_samples_from_perfs_closing_list(system_perf, build, tmp_path):
    source = tmp_path / "spinner.c"
    source.write_text("""
        #include <unistd.h>
        #include "spin.h"
        FRAME void spin_on(void) { SPIN(); }
        int main(void) { for (int n = 0;; n++) { spin_on(); if (n == 3) write(1, "\\n", 1); } }
    """)
    target = build(source, f"-I{Path(__file__).parent / 'programs'}")
    path = tmp_path / "p.data"
    options = ["-a", "--overwrite", "-m", 16, "-e", "cpu-clock", "-g", "--sample-cpu"]
    with subprocess.Popen([*PINNED, target], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            record(system_perf, path, *options, "sleep", 0.5)
        finally:
            process.kill()
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    assert ("main", "spin_on") in {stack[-2:] for stack in named_stacks(profile)}
    assert [t.name for t in profile.threads if t.pid == process.pid] == ["spinner"]
    cpu = PINNED[2]
    assert 0.9 * 65536 < profile.metadata["cpu_bytes"][cpu] <= 65536
    assert profile.metadata["cpu_first_ns"][cpu] <= profile.end_ns


def test_group_counts_go_through_perf_and_keep_the_switches(perf, program, tmp_path):
    options = ["-e", "{cpu-clock,task-clock}:S", "-g", "--switch-events"]
    script = 'sleep 0.01; exec "$0"'
    path = record(perf, tmp_path / "p.data", *options, "sh", "-c", script, program("busy"))
    profile, leader_only = read_perf_data(path, ReadOptions()), read_perf_data(path, NO_PERF)
    check_invariants(profile)
    assert profile.metadata["decoded_by"] == "perf script"
    assert any("decoded by `perf script`" in text for text in profile.warnings)
    assert leaf_counts(profile, "task-clock")["busy"] > 0
    assert profile.switches.time_ns == leader_only.switches.time_ns
    assert len(profile.switches) > 0
    assert list(leader_only.samples) == ["cpu-clock"]
    assert leaf_counts(leader_only)["busy"] > 0
    assert any("only each group's leader" in text for text in leader_only.warnings)
