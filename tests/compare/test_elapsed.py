"""Elapsed time, and the gate on it."""

import re
from dataclasses import replace

import pytest

from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_converters.model import SwitchKind
from perfboard_converters.select import Selection
from perfboard_core.errors import InputError
from tests.analyzer.families import Family, script
from tests.schemas import validated


def compared(before, after, **options):
    comparison = compare(before, after, CompareOptions(**options))
    return validated("compare", comparison.to_json()), comparison.document().findings


def working(work_ms, sleep_ms=0):
    family = Family().process("app", 0, work_ms + sleep_ms + 2, waits=[(1, work_ms + sleep_ms + 1)])
    family.process("job", 1, work_ms + 1, "app", is_busy=True)
    return family.build()


def test_a_longer_wait_leads_and_fails_without_any_samples():
    found, findings = compared([script(1000)], [script(1300)], fail_over_elapsed_percent=10)
    assert findings[0].startswith("Elapsed time is longer: 1.00 s → 1.30 s")
    assert findings[0].endswith("It spends 300 ms more in sleep, blocked.")
    assert findings[1].startswith("Failed: elapsed time")
    assert [each["kind"] for each in found["regressions"]] == ["elapsed"]
    assert found["elapsed"]["before_us"] == 1_004_000


@pytest.mark.parametrize(
    "after_ms, verdict", [(1010, "within noise"), (1080, "slower"), (500, "faster")]
)
def test_what_is_not_over_the_limit_passes(after_ms, verdict):
    found, findings = compared([script(1000)], [script(after_ms)], fail_over_elapsed_percent=10)
    assert (found["elapsed"]["verdict"], found["regressions"]) == (verdict, [])
    assert findings[verdict != "within noise"].startswith("Passed")


def test_the_gate_on_work_does_not_call_a_longer_run_a_pass():
    found, findings = compared([working(100)], [working(90, 3000)], fail_over_percent=10)
    assert found["regressions"] == []
    assert findings[0].startswith("Elapsed time is longer")
    assert "add --fail-over-elapsed" in findings[1]
    both = {"fail_over_percent": 10, "fail_over_elapsed_percent": 10}
    assert "Passed" not in " ".join(compared([working(100)], [working(90, 3000)], **both)[1])


def test_one_busy_run_a_side_is_allowed_more_than_several_steady_ones():
    assert compared([working(100)], [working(130)])[0]["elapsed"]["verdict"] == "within noise"
    steady = [[working(ms + step) for step in range(4)] for ms in (100, 130)]
    assert compared(*steady)[0]["elapsed"]["verdict"] == "slower"


def test_one_run_is_not_failed_for_waiting_for_a_cpu():
    family = Family().process("app", 0, 300, is_busy=True)
    family.builder.wait(1050, 1250, thread="app", kind=SwitchKind.PREEMPTED)
    assert compared([working(100)], [family.build()])[0]["elapsed"]["verdict"] == "within noise"


def test_the_spread_between_runs_is_noise():
    spread = [[script(ms + step) for step in (0, 400, 800)] for ms in (1000, 1300)]
    assert compared(*spread)[0]["elapsed"]["verdict"] == "within noise"


def test_a_command_that_failed_is_not_just_faster():
    found, _ = compared([script(1000)], [script(10, exit_status=1)])
    assert "exit status is 0 before and 1 after" in found["warnings"][0]


@pytest.mark.parametrize(
    "change, options, reason",
    [
        (
            lambda run: replace(run, run=None),
            {},
            "after input has none, as it is not a run's folder",
        ),
        (lambda _: script(9, ended_by="duration"), {}, "ended by 'duration'"),
        (
            lambda _: script(9, lists_pid=False, exit_status=None),
            {},
            "launched command's whole life",
        ),
        (lambda run: run, {"selection": Selection(processes=("job",))}, "drop the filters"),
        (lambda run: run, {"fail_over_elapsed_percent": float("nan")}, "a percentage of 0 or more"),
    ],
)
def test_unknown_elapsed_time_cannot_be_gated(change, options, reason):
    with pytest.raises(InputError, match=f"^--fail-over-elapsed .*{re.escape(reason)}"):
        compared([working(50)], [change(working(50))], **{"fail_over_elapsed_percent": 5} | options)


def test_unknown_elapsed_time_is_left_out():
    assert "elapsed" not in compared([working(50)], [replace(working(50), run=None)])[0]
