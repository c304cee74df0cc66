"""Programs whose time is known come out as they are."""

import json
from collections import Counter
from itertools import pairwise

import pytest

from perfboard_converters.export import write_pass_files
from perfboard_converters.load import load
from tests.converters.profiles import cpuprofile_samples, record, slices_of, totals
from tests.support import REPOSITORY, require

CYCLES = 8
NAP_US = 60_000
PERIOD_US = 1000


def record_files(perf, folder, *command, **options):
    printed = record(perf, folder / "perf.data", *command, **options)
    return write_pass_files(load(folder / "perf.data"), folder, "Trace-p")[0], printed


@pytest.fixture(scope="module", params=[["--switch-events"], []], ids=["switches", "no-switches"])
def duty(request, perf, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("duty")
    paths, _ = record_files(perf, folder, build("duty.c"), CYCLES, options=request.param)
    assert [path.name for path in paths] == ["Trace-p.json", "Trace-p.cpuprofile"]
    return folder, bool(request.param)


def check_duty(cpu_us):
    assert cpu_us["heavy"] / (cpu_us["heavy"] + cpu_us["light"]) == pytest.approx(0.75, abs=0.06)
    # One nap in three, charged to either function, would break this.
    assert cpu_us["heavy"] + cpu_us["light"] == pytest.approx(CYCLES * 40_000, rel=0.3)


def test_duty_in_the_cpuprofile(duty):
    lengths_us = Counter()
    for path, _, length_us in cpuprofile_samples((duty[0] / "Trace-p.cpuprofile").read_text()):
        lengths_us.update(dict.fromkeys(path, length_us))
    check_duty(lengths_us)
    assert lengths_us["(idle)"] > 0.9 * (CYCLES - 1) * NAP_US


def test_duty_in_the_trace(duty):
    folder, has_switches = duty
    slices = slices_of((folder / "Trace-p.json").read_text())
    sampled_us, drawn_us = Counter(), Counter()
    for event in slices:
        sampled_us.update(dict.fromkeys(event["path"].split(";"), event["samples"] * PERIOD_US))
        drawn_us[event["name"]] += event.get("tdur", event["dur"])
    check_duty(sampled_us)
    assert all(("tdur" in event) == has_switches for event in slices)
    naps = [e for e in slices if e.get("args", {}).get("state") == "blocked" and e["dur"] > 55_000]
    assert len(naps) == (CYCLES if has_switches else 0)
    assert not any("heavy" in nap["path"] or "light" in nap["path"] for nap in naps)
    if has_switches:
        check_duty(drawn_us)
        return

    # Without switches a slice is wall time, which holds the neighbours' short turns on the CPU.
    work = [event for event in slices if event["name"] in ("heavy", "light")]
    holes_us = [after["ts"] - before["ts"] - before["dur"] for before, after in pairwise(work)]
    assert sum(hole_us > 55_000 for hole_us in holes_us) >= CYCLES - 1
    for name in ("heavy", "light"):
        assert 0.9 * sampled_us[name] <= drawn_us[name] <= 3 * sampled_us[name]


def test_the_recording_and_its_files_hold_the_same_samples(duty):
    recorded = totals(load(duty[0] / "perf.data"))[0]
    assert totals(load(duty[0] / "Trace-p.json"))[0] == recorded
    assert totals(load(duty[0] / "Trace-p.cpuprofile"))[0] == recorded


def test_a_known_gap_is_found_in_a_threads_own_file(perf, build, tmp_path):
    program = build(REPOSITORY / "tests/converters/stages.c")
    paths, printed = record_files(perf, tmp_path, program)
    by_name = {
        json.loads(path.read_text())["$perfboard"]["threads"][0]["name"]: path
        for path in paths
        if ".thread-" in path.name
    }
    assert set(by_name) == {"stages", "worker"}

    document = json.loads(by_name["worker"].read_text())
    names = {node["id"]: node["callFrame"]["functionName"] for node in document["nodes"]}
    times_us, now_us = {"before_gap": [], "after_gap": []}, 0
    for node, delta_us in zip(document["samples"], document["timeDeltas"], strict=True):
        now_us += delta_us
        times_us.get(names[node], []).append(now_us)
    gap_us = times_us["after_gap"][0] - times_us["before_gap"][-1]

    # A loaded machine may preempt the thread beside the gap, which the recording tells exactly.
    profile = load(tmp_path / "perf.data")
    (samples,) = profile.samples.values()
    leaves = [profile.stacks.leaf(stack).name for stack in samples.stack]
    last = len(leaves) - 1 - leaves[::-1].index("before_gap")
    sampled_gap_us = (samples.time_ns[leaves.index("after_gap")] - samples.time_ns[last]) / 1000
    assert gap_us == pytest.approx(sampled_gap_us, abs=3000)
    assert -3000 < gap_us - int(printed) < 150_000


def test_off_cpu_slices_lie_under_the_call_that_slept(perf, build, tmp_path):
    options = [
        "--switch-events",
        "-e",
        "context-switches/period=1/",
        "-e",
        "page-faults/period=1/u",
    ]
    paths, _ = record_files(perf, tmp_path, build("duty.c"), 2, options=options)
    require("context-switches" in load(tmp_path / "perf.data").samples, "needs kernel events")
    naps = [
        e for e in slices_of(paths[0].read_text()) if e.get("args", {}).get("state") == "blocked"
    ]
    assert sum("nanosleep" in nap["path"] and nap["dur"] > 55_000 for nap in naps) == 2

    faults = json.loads((tmp_path / "Trace-p.event-page-faults.cpuprofile").read_text())
    assert faults["$perfboard"]["unit"] == "count"
    assert faults["endTime"] - faults["startTime"] == len(faults["samples"]) > 10
