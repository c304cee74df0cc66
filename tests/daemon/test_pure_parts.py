"""A run's state table, perf's command lines and its counts: none needs a process."""

import importlib.util
import itertools
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_controller import diagnostics
from perfboard_controller.config import load_config
from perfboard_controller.errors import Failure
from perfboard_controller.perf import commands, selectors
from perfboard_controller.perf.counts import CountReader, parse_row
from perfboard_controller.perf.messages import explain
from perfboard_controller.perf.selectors import ProbedEvent
from perfboard_controller.runs.state import Cause, Outcome, Phase, State, advance
from perfboard_core.manifest import EventTotal
from perfboard_core.spec import Scope
from perfboard_proto import perfboard_pb2 as wire
from tests.support import ARM64, REPOSITORY

BIG_LITTLE = dict.fromkeys(["armv8_cortex_a53", "armv8_cortex_a72"], frozenset({"cpu_cycles"}))


@given(st.text("ac-.:/=,1 {}u\n", max_size=12))
def test_an_accepted_event_is_one_word_that_is_no_option_list_or_file(name):
    try:
        selectors.check_name(name)
    except Failure:
        return
    assert name[0] not in "-/." and not set(name) & set(" {}\n") and not name.endswith(".c")
    assert "," not in name or name.count("/") == 2


def test_every_history_ends_and_keeps_its_worst_outcome():
    for two_stages, causes in itertools.product([False, True], itertools.product(Cause, repeat=5)):
        state, phases, counted = State(), [], []
        for cause in causes:
            if state.phase not in (Phase.FINISHING, Phase.DONE):
                counted.append(cause)
            state = advance(state, cause, two_stages=two_stages)
            phases.append(state.phase)
        assert phases[-1] is Phase.DONE and phases.count(Phase.FINISHING) == 1
        assert (state.outcome is Outcome.FAILED) == (Cause.FAILURE in counted)
        assert (state.outcome is Outcome.FINISHED) == (set(counted) <= {Cause.DONE, Cause.FULL})
        assert (Phase.SECOND in phases) == (two_stages and causes[:2] == (Cause.DONE,) * 2)
        if Cause.SHUTDOWN in counted:
            assert phases[counted.index(Cause.SHUTDOWN)] is Phase.FINISHING


def test_each_kind_of_core_gets_the_event_under_one_name():
    assert selectors.selectors_for("cycles", BIG_LITTLE, user_only=True) == [
        "armv8_cortex_a53/cpu_cycles,name=cycles/u",
        "armv8_cortex_a72/cpu_cycles,name=cycles/u",
    ]
    assert selectors.selectors_for("page-faults", BIG_LITTLE, user_only=True) == ["page-faults:u"]


def test_wakeups_are_never_thinned_by_the_frequency():
    cycles = ProbedEvent("cycles:u", ("cycles:u",))
    sampling = commands.Sampling(99, "fp", (cycles,), off_cpu=True, wakeups=True)
    line = " ".join(commands.record_options(commands.PerfFeatures("perf"), sampling, Path("out")))
    assert line == (
        "perf record -N -e cpu-clock/freq=99/ -e cycles/freq=99/u -e sched:sched_waking "
        "-e context-switches/period=1/ --call-graph fp -o out"
    )


def count(lines, names, scope="process"):
    reader = CountReader([ProbedEvent(name, (name,)) for name in names], Scope(scope))
    for line in lines:
        reader.feed(line)
    rates = {name: each.rate_per_s for name, each in reader.counts.items()}
    reader.close()
    return reader.counts, rates


def test_real_hardware_counts():
    lines = (ARM64 / "stat_x_interval.csv").read_text().replace(",", ";").splitlines()
    counts, rates = count(lines, ["cycles", "cache-misses", "task-clock"])
    assert counts["cycles"].total == 99261159 + 100072307 + 100072029 + 61649043
    assert rates["cycles"] == pytest.approx(61649043 / (0.362375984 - 0.300465328))
    assert (counts["cache-misses"].total, rates["cache-misses"]) == (None, None)
    assert (counts["task-clock"].unit, counts["task-clock"].total) == ("ns", 361_070_000)


def test_real_multiplexing_is_reported():
    row = (ARM64 / "stat_x_multiplexed.csv").read_text().replace(",", ";").splitlines()[2]
    cycles = count([f"0.1;{row}"], ["cycles"])[0]["cycles"]
    assert (cycles.total, cycles.counted_share) == (120749320, 0.7)
    total = EventTotal("cycles", "process", True, counted_share=cycles.counted_share, sampled=True)
    assert [finding.code for finding in diagnostics.check_events([(total, None)])] == [
        "multiplexed"
    ]


def test_real_refusals_are_explained():
    assert "no such event" in explain((ARM64 / "stat_unknown_event.txt").read_text()).cause
    assert (
        "cache-misses event is not supported"
        in explain((ARM64 / "record_unsupported_event.txt").read_text()).cause
    )


def test_a_sleeping_target_counts_zero_but_a_starved_counter_is_unknown():
    counts, _ = count(["1;<not counted>;;a;0;100.00;;", "1;<not counted>;;b;0;0.00;;"], "ab")
    assert [(each.total, each.counted_share) for each in counts.values()] == [(0, 1), (None, 0)]


@pytest.mark.parametrize(
    ("scope", "total"), [("process", 3000 * 0.25 + 1000 * 0.75), ("system", 4000)]
)
def test_two_kinds_of_core_merge_without_scaling_twice(scope, total):
    lines = ["1;3000;;armv8_cortex_a72/cycles/;250;25.00;;", "1;1000;;cycles;750;75.00;;"]
    assert count(lines, ["cycles"], scope)[0]["cycles"].total == total


NUMBERS = ["1", "0.00", "-1", "nan", "inf", "1e308", "9" * 400, "<not counted>", ""]


def test_any_line_is_a_count_or_is_passed_over():
    """Every combination is tried, because a random line is almost never shaped like a row."""
    rows = 0
    for time, value, running, percent in itertools.product(NUMBERS, repeat=4):
        for unit in ("", "msec"):
            fields = [value, unit, "a", running, percent]
            if row := parse_row(fields):
                rows += 1
                assert 0 <= (row.value or 0) < math.inf and row.running_ns >= 0, fields
            counts, rates = count([";".join([time, *fields])], ["a"])
            figures = (counts["a"].total, counts["a"].counted_share, rates["a"])
            assert all(0 <= (figure or 0) < math.inf for figure in figures), (time, fields)
    assert rows


@pytest.mark.parametrize("length", range(5))
def test_a_short_line_is_passed_over(length):
    assert parse_row(["1", "", "a", "1", "100.00"][:length]) is None


def test_flags_win_over_the_environment_and_that_over_the_file(tmp_path):
    path = tmp_path / "perfboard.toml"
    path.write_text("perf = 'file'\ndata_dir = 'file'\n[storage]\nquota_mib = 5\nmin_free_mib = 6")
    environment = {"PERFBOARD_PERF": "variable", "PERFBOARD_STORAGE_QUOTA_MIB": "7"}
    environment["PERFBOARD_LISTEN"] = "ipc:///a, ipc:///b"
    config = load_config(path, environment, {"perf": "flag"})
    assert (config.perf, config.data_dir, config.listen) == (
        "flag",
        "file",
        ("ipc:///a", "ipc:///b"),
    )
    assert (config.storage.quota_mib, config.storage.min_free_mib) == (7, 6)


def test_the_generated_protobuf_code_is_current():
    spec = importlib.util.spec_from_file_location(
        "generate", REPOSITORY / "scripts/generate_proto.py"
    )
    generator = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(generator)
    assert Path(wire.__file__).read_text() == generator.module_source()


def test_the_inherited_wire_format_is_as_published():
    request = wire.RunPerfRecordS(
        RunMode=1,
        RunType=2,
        RunPid=3,
        RunCMD="c",
        RunFreq="f",
        RunCallchainTime=6,
        RunAdvancedSettings="s",
    )
    report = wire.ReportToFrontR(JsonType=2, MaxPath="m", FreqPath="f", UsagePath="u", Error="e")
    assert request.SerializeToString() == b'\x08\x01\x10\x02\x18\x03"\x01c*\x01f0\x06:\x01s'
    assert report.SerializeToString() == b'\x08\x02\x12\x01m\x1a\x01f"\x01u\xa2\x06\x01e'
    assert (
        wire.SystemUsageR(IsRunning=1, JsonResult="j").SerializeToString() == b"\x08\x01\x12\x01j"
    )
    assert (
        wire.Envelope(Type=3, Body=b"b", RequestId=9).SerializeToString()
        == b"\x08\x03\x12\x01b\x18\x09"
    )


def test_an_older_perfs_clock_is_milliseconds():
    clock = count(["1;250.500000;;task-clock;250500000;100.00"], ["task-clock"])[0]["task-clock"]
    assert (clock.total, clock.unit) == (250_500_000, "ns")


def test_an_event_with_a_modifier_is_opened_on_each_kind_of_core_too():
    opened = tuple(selectors.selectors_for("cycles:k", BIG_LITTLE, user_only=False))
    assert opened[1] == "armv8_cortex_a72/cpu_cycles,name=cycles_k/k"
    reader = CountReader(
        [ProbedEvent("cycles", ("a", "b")), ProbedEvent("cycles:k", opened)], Scope.SYSTEM
    )
    for line in ("1;5;;cycles_k;9;100.00", "1;6;;cycles_k;9;100.00", "1;70;;cycles;9;100.00"):
        reader.feed(line)
    reader.close()
    assert [each.total for each in reader.counts.values()] == [70, 11]
