"""Steady growth, told from what only looks like it, on series whose truth is known."""

import dataclasses
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_analyzer.memory.trend import MIN_GROWTH_BYTES, find_rise
from perfboard_converters import usage_names
from perfboard_converters.model import Counter, RunInfo
from perfboard_converters.select import Selection
from perfboard_core.manifest import Board, Manifest, Pass, Trigger
from tests.analyzer.building import MS, Builder, answers, findings, report

MIB = 1 << 20
PAGE = 4096


def frames(mib_at, seconds=10):
    times_ns = range(0, round(seconds * 1000 * MS) + 1, 100 * MS)
    return list(times_ns), [mib_at(time_ns / 1e9) * MIB for time_ns in times_ns]


@pytest.mark.parametrize(
    ("mib_at", "mib_per_s", "seconds", "end"),
    [
        pytest.param(lambda t: 5 + 6 * t, 6, 10, "continuing", id="a line"),
        pytest.param(lambda t: 2000 + t / 4, 0.25, 10, "continuing", id="small beside the heap"),
        pytest.param(lambda t: min(500 * t, 200) + t, 1, 9.5, "continuing", id="after start-up"),
        pytest.param(lambda t: 8 * (t // 0.8), 10, 10, "continuing", id="in steps"),
        pytest.param(lambda t: 3 * max(t - 5, 0), 3, 5, "continuing", id="from halfway"),
        pytest.param(lambda t: 3 * min(t, 7), 3, 7, "stopped", id="up to a limit"),
        pytest.param(lambda t: 3 * t if t < 9.7 else 2, 3, 9.6, "continuing", id="freed at exit"),
        pytest.param(lambda t: 2 * t + 40 * (t % 1), 2, 10, "continuing", id="under teeth"),
        pytest.param(lambda t: 10 * t - t * t / 3, 6.67, 10, "slowing", id="slowing"),
    ],
)
def test_growth_has_its_rate_and_length(mib_at, mib_per_s, seconds, end):
    rise = find_rise(*frames(mib_at), may_exit=True)
    length_s = (rise.end_ns - rise.start_ns) / 1e9
    assert rise.size_bytes / MIB / length_s == pytest.approx(mib_per_s, rel=0.1)
    assert (length_s, rise.end) == (pytest.approx(seconds, rel=0.1), end)


@pytest.mark.parametrize(
    "mib_at",
    [
        pytest.param(lambda t: 50, id="flat"),
        pytest.param(lambda t: min(100 * t, 60), id="start-up"),
        pytest.param(lambda t: min(15 * t, 60), id="a slow start-up"),
        pytest.param(lambda t: 100 * (1 - math.exp(-t)), id="a cache that fills"),
        pytest.param(lambda t: 10 + 60 * (t > 5), id="one allocation"),
        pytest.param(lambda t: 20 * ((t > 2) + (t > 5) + (t > 8)), id="three allocations"),
        pytest.param(lambda t: 20 * t if t < 7 else 1, id="given back"),
        pytest.param(lambda t: 50 + t / 20, id="too little"),
        pytest.param(lambda t: 100 - 5 * t, id="shrinking"),
    ],
)
def test_what_is_not_steady_growth(mib_at):
    assert find_rise(*frames(mib_at), may_exit=True) is None


@pytest.mark.property
def test_no_sawtooth_or_noise_is_growth(seeded_random):
    random = seeded_random(1)

    def sawtooth(period_s, phase_s, noise_mib):
        return lambda t: 50 + 30 * ((t + phase_s) % period_s) + random.uniform(0, noise_mib)

    for _ in range(60):
        seconds = random.uniform(2, 30)
        period_s = random.uniform(0.5, max(0.5, seconds / 2))
        teeth = frames(sawtooth(period_s, random.uniform(0, 9), random.choice([0, 2])), seconds)
        noise = frames(lambda _: random.gauss(100, 10), seconds)
        assert find_rise(*teeth, may_exit=True) is None, (seconds, period_s)
        assert find_rise(*noise, may_exit=True) is None


@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(-4, 9)), max_size=80), st.booleans())
def test_a_rise_was_really_held(steps, may_exit):
    times_ns, sizes = [0], [400 * MIB]
    for ms, mib in steps:
        times_ns.append(times_ns[-1] + ms * MS)
        sizes.append(sizes[-1] + mib * MIB)
    if rise := find_rise(times_ns, sizes, may_exit=may_exit):
        assert 0 <= rise.start_ns < rise.end_ns <= times_ns[-1]
        assert MIN_GROWTH_BYTES <= rise.size_bytes <= max(sizes) - min(sizes)


def counter(key, value_at):
    times_ns, values = frames(lambda t: value_at(t) / MIB)
    made = Counter(*key)
    made.time_ns.extend(times_ns)
    made.value.extend(values)
    return made


def leaking(touched_mib=None, passes=(), target_pids=None, **manifest):
    """A run that grows by 60 MiB. `touched_mib` is by thread and stack."""
    builder = Builder().run(0, 50, "main")
    for (thread, stack), mib in (touched_mib or {}).items():
        for at in range(1, 5):
            builder.sample(at * 2000, stack, mib * MIB // PAGE // 4, thread, "page-faults:u")
    builder.profile.counters += [
        counter(usage_names.TARGET_ANONYMOUS, lambda t: (4 + 6 * t) * MIB),
        counter(usage_names.TARGET_RESIDENT, lambda t: (9 + 6 * t) * MIB),
        counter(usage_names.BOARD_USED, lambda t: (100 + 6 * t) * MIB),
    ]
    board = Board(memory_bytes=512 * MIB, page_bytes=PAGE)
    stored = Manifest(passes=list(passes), board=board, **manifest)
    run = RunInfo(stored, Pass("first", "", target_pids=target_pids))
    return dataclasses.replace(builder.build(end=10_000), run=run)


def test_without_faults_the_finding_says_how_to_get_them():
    text = report(leaking())
    assert "grew steadily by 60.0 MiB in 10.0 s (6.00 MiB/s), from 4.00 MiB at 0.000 s" in text
    assert "record page faults with -e page-faults" in text
    assert "69.0 MiB resident and 64.0 MiB anonymous. The board used at most 160 MiB of 512" in text
    assert "--pass process" in findings(leaking(passes=[Pass("process", "", events=["faults"])]))
    assert "--latency" in findings(leaking(trigger=Trigger(rule="manual", time_ns=0)))


def test_the_stacks_that_account_for_the_growth_are_named():
    profile = leaking({("app", "main;keep;c:memset"): 30, ("app", "main;keep;c:malloc"): 30})
    assert "first touched in keep ← main (100.0 %)." in findings(profile)
    assert "may free" not in findings(profile)
    half = answers(profile, selection=Selection(start_ns=5000 * MS))["memory"]["growth"]
    assert (half["start_us"], half["faults"]["touched_bytes"]) == (5_000_000, 30 * MIB)


@pytest.mark.parametrize("scratch_mib", [8, 60, 600])
def test_a_stack_that_may_free_its_pages_is_not_blamed_outright(scratch_mib):
    text = findings(leaking({("app", "main;keep"): 60, ("app", "main;scratch"): scratch_mib}))
    assert "may free what it touches" in text
    assert text.index("keep ← main") < text.index("scratch ← main")


def test_frame_pointers_are_said_to_hide_the_caller_of_a_library():
    profile = leaking({("app", "main;c:memset"): 60})
    assert "--call-graph dwarf" not in findings(profile)
    profile.samples["page-faults:u"].call_graph = "fp"
    assert "--call-graph dwarf" in findings(profile)


def test_too_few_faults_are_not_taken_for_the_cause():
    assert "the cause may be elsewhere" in findings(leaking({("app", "main;other"): 2}))


def test_other_processes_and_those_that_ended_are_not_blamed():
    touched = {("app", "keep"): 60, ("child", "parse"): 90, ("stranger", "render"): 70}
    profile = leaking(touched, target_pids=[100, 101])
    next(each for each in profile.threads if each.name == "child").end_ns = 9000 * MS
    faults = answers(profile)["memory"]["growth"]["faults"]
    assert ([each["frames"] for each in faults["stacks"]], faults["fit"]) == ([["keep"]], "equal")


def test_stalls_are_a_finding_and_are_unknown_where_the_kernel_has_none():
    profile = leaking()
    assert answers(profile)["memory"]["stalled_share"] is None
    profile.counters.append(counter(usage_names.MEMORY_STALLS, lambda t: 40 * (t > 5)))
    assert "short of memory: for 20.0 % of the time" in findings(profile)
    result = answers(profile)
    names = [each["name"] for each in result["memory"]["series"]]
    assert (names, "usage" in result) == (["resident", "anonymous", "used", "memory"], False)


@pytest.mark.parametrize(("percent", "expected_mib"), [(12.5, 128), (0.2, None)])
def test_percentages_become_bytes_where_they_are_exact_enough(percent, expected_mib):
    profile = dataclasses.replace(
        leaking(),
        counters=[
            counter(usage_names.BOARD_PERCENT, lambda t: 50),
            counter(usage_names.TARGET_PERCENT, lambda t: percent * t / 10),
        ],
        metadata={"memory_bytes": 1024 * MIB},
        run=RunInfo(Manifest(passes=[]), Pass("process", "")),
    )
    memory = answers(profile)["memory"]
    assert memory["peak_resident_bytes"] == (expected_mib and expected_mib * MIB)
    assert (memory["growth"], memory["error_bytes"]) == (None, round(0.512 * MIB))
    assert "about 512 MiB of 1.00 GiB. This run stored only percentages" in report(profile)
