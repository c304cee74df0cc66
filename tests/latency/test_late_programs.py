"""Real-time programs with no markers, against the delays that they measure themselves."""

import json
import re
import shutil
import subprocess
import time

import pytest

from tests.latency.boards import of_thread
from tests.support import REPOSITORY, require, run_cli

CYCLES = 260  # the late one is the 200th
TRIES = 3


@pytest.fixture(autouse=True)
def alone(perf, real_time):
    with real_time():
        yield


@pytest.fixture
def record(tmp_path):
    def run(*arguments):
        """The analysis, and what the command printed."""
        folder = tmp_path / "run"
        shutil.rmtree(folder, ignore_errors=True)
        recorded = run_cli("record", "-o", folder, *arguments, cwd=tmp_path)
        assert recorded.returncode == 0, recorded.stderr
        output = folder / "output.log"
        analysis = json.loads(run_cli("analyze", "--json", folder).stdout)
        return analysis, output.read_text() if output.exists() else ""

    return run


def agreeing(measure):
    """The analysis of a try whose figure is within 1 ms of the program's.

    A hypervisor that stops a CPU for longer makes a timer late, which only the program sees.
    """
    pairs = []
    for _ in range(TRIES):
        analysis, ours_us, theirs_us = measure()
        if abs(ours_us - theirs_us) < 1000:
            return analysis
        pairs.append((ours_us, theirs_us))
    pytest.fail(f"ours and the program's, in µs: {pairs}")


def printed(output, name):
    return int(re.search(rf"{name} +(\d+)", output)[1])


def worst_wait_us(thread):
    """A hog that starts at any moment sometimes finds the thread running."""
    return max(each["duration_us"] for each in thread["worst"] + thread["worst_preemptions"])


def first_about(analysis, name):
    return next(each for each in analysis["findings"] if name in each)


def test_a_child_that_takes_the_cpu_is_named_with_its_priority_and_stack(record, late):
    def measure():
        analysis, output = record("--latency", "--", late, "preempt", CYCLES)
        return analysis, of_thread(analysis, "control")["worst_us"], printed(output, "delay_us")

    analysis = agreeing(measure)
    control = of_thread(analysis, "control")
    culprit = control["worst"][0]["delayed_by"][0]
    assert (control["priority"], culprit["name"], culprit["priority"]) == (80, "hog", 90)
    assert CYCLES - 20 < control["wakeups"] <= CYCLES + 2
    assert "burn" in culprit["stack"]
    assert analysis["duration_us"] - analysis["elapsed"]["total_us"] < 200_000
    assert "hog" in first_about(analysis, "control")


def test_another_process_appears_only_as_a_cause_of_a_running_program(record, late):
    with subprocess.Popen([late, "none", "4000"]) as loop:
        hogs = subprocess.Popen(["sh", "-c", f"while {late} hog; do :; done"])
        try:
            analysis, _ = record("--latency", "--pid", loop.pid, "--duration", 2.5)
        finally:
            loop.kill()
            hogs.kill()
            hogs.wait()
            time.sleep(1.1)  # until the last hog has gone
    assert "hog" in first_about(analysis, "control")
    assert worst_wait_us(of_thread(analysis, "control")) > 34_000
    threads = analysis["threads"] + [each["thread"] for each in analysis["scheduling"]["threads"]]
    assert {each["pid"] for each in threads} == {loop.pid}


def test_plain_off_cpu_does_not_call_the_delay_a_sleep(record, late):
    analysis, _ = record("--off-cpu", "--", late, "preempt", CYCLES)
    assert of_thread(analysis, "control")["worst_us"] > 30_000
    waits = [each for each in analysis["off_cpu"]["waits"] if each["thread"]["name"] == "control"]
    assert not any(each.get("may_be_runnable") for each in waits if each["cause"] == "sleep")


@pytest.mark.parametrize(
    ("mode", "words"),
    [
        ("inversion", ["logger", "encoder", "priority inversion"]),
        ("faults", ["page faults, most in grow_buffer"]),
        ("disk", ["on disk I/O in fsync ← save_log"]),
    ],
)
def test_a_slow_call_of_a_probed_function_is_explained(record, late, mode, words):
    def measure():
        flags = "--latency", "--probe", "step", "--call-graph", "dwarf", "-F", 499
        analysis, output = record(*flags, "--", late, mode, CYCLES)
        (step,) = analysis["spans"]
        assert (step["name"], step["count"]) == ("step", CYCLES)
        assert "[uprobes]" not in str(analysis["diagnostics"])
        return analysis, step["worst_us"], printed(output, "step_us")

    findings = [each["finding"] for each in agreeing(measure)["spans"][0]["slowest"]]
    assert any(all(word in each for word in words) for each in findings), findings


def test_our_worst_case_is_cyclictests(record, late):
    require(shutil.which("cyclictest"), "cyclictest is not installed: run `make test-real-time`")
    script = f"{late} hog & cyclictest -q -p 80 -i 1000 -l 1300 -a $(($(nproc --all) - 1))"

    def measure():
        analysis, output = record("--latency", "--", "sh", "-c", script)
        (thread,) = (each for each in analysis["scheduling"]["threads"] if each["priority"] == 80)
        return analysis, worst_wait_us(thread), int(re.search(r"Max: *(\d+)", output)[1])

    assert "hog" in agreeing(measure)["findings"][0]


def test_the_tutorial_goes_from_a_late_loop_to_a_proven_fix(tmp_path, late):
    page = (REPOSITORY / "docs" / "late-loop.md").read_text()
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    outputs = [
        " ".join(subprocess.check_output(["sh", "-ec", block], cwd=tmp_path, text=True).split())
        for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    ]
    _, cause, deadline, proof = outputs
    assert re.search(r"priority inversion: control \S+.*? logger \S+.*? encoder", cause)
    assert "'step' missed its 20.0 ms deadline" in deadline
    assert "Span step misses its deadline less often" in proof
