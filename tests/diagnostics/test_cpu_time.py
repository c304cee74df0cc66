"""The samples beside the kernel's accounting, on profiles whose every sample is chosen."""

from dataclasses import replace

import pytest

from perfboard_converters.assessment import assess
from perfboard_converters.assessment.cpu_time import check_shortfall
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import TIME_UNIT, Frame, RunInfo, Samples
from perfboard_core.diagnostics import diagnose, skipped
from perfboard_core.manifest import Manifest, Pass, Quality


def shortfall(count, used_s, *, threads=1, user_s=None, hz=1000, findings=(), run=None, **changes):
    """With `user_s`, only user space was sampled."""
    builder = ProfileBuilder("perf.data")
    event = "cpu-clock" if user_s is None else "cpu-clock:u"
    samples = builder.samples[event] = Samples(event, TIME_UNIT, user_only=user_s is not None)
    stack = builder.stacks.add_path([Frame("work")])
    for index in range(count):
        samples.append(index, builder.add_thread(1, 1 + index % threads), stack, 10**9 // hz)
    recorded = Pass(
        "process", "", frequency_hz=hz, target_cpu_s=used_s, target_user_cpu_s=user_s, **run or {}
    )
    manifest = Manifest(passes=[recorded], quality=Quality(list(findings)))
    profile = replace(builder.build(), run=RunInfo(manifest, recorded), **changes)
    return next(check_shortfall(profile), None)


def test_short_threads_are_named_with_what_would_sample_them():
    found = shortfall(600, 1.2, threads=600, run={"per_cpu_remedy": "run perfboard as root"})
    assert found.level == "warning"
    assert "0.60 s of the 1.20 s" in found.message and "600 threads" in found.message
    assert found.remedy.startswith("run perfboard as root")
    assert "in user space (50%)" in shortfall(600, 3, user_s=1.2, threads=600).message


def test_threads_that_were_all_too_short_are_not_blamed_on_the_board():
    builder = ProfileBuilder("perf.data")
    builder.switches.thread.extend(builder.add_thread(pid, pid) for pid in range(1, 1000))
    recorded = Pass("process", "", frequency_hz=1000, target_cpu_s=0.5)
    profile = replace(builder.build(), run=RunInfo(Manifest(passes=[recorded]), recorded))
    assert [each.code for each in assess(profile)] == ["missing-cpu-time"]


@pytest.mark.parametrize("options", [{}, {"threads": 600, "run": {"per_cpu": True}}])
def test_another_cause_is_not_blamed_on_threads(options):
    found = shortfall(1700, 2, **options)
    assert found.level == "note" and "threads" not in found.message and "--system" in found.remedy


@pytest.mark.parametrize(
    ("count", "used_s", "options"),
    [
        (1850, 2, {}),
        (2500, 2, {}),  # a hypervisor took some of the time
        (10, 0.08, {}),
        (6, 1, {"hz": 10}),
        (600, 2, {"user_s": 0.62, "threads": 600}),
        (100, 2, {"user_s": 2}),  # no tick fell in its system calls
        (1000, 2, {"lost_samples": 950}),
        (1000, 2, {"throttle_count": 3}),
        (1000, 2, {"diagnostics": [skipped("", "", subject="cut off")]}),
        (1000, 2, {"findings": [diagnose("perf-killed", "", "")]}),
        (1000, None, {}),
    ],
)
def test_no_false_alarm(count, used_s, options):
    assert shortfall(count, used_s, **options) is None
