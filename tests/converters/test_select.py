import dataclasses
import json

import pytest

from perfboard.commands.options import parse_duration_ns
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.load import load
from perfboard_converters.model import COUNT_UNIT, TIME_UNIT, Frame, Samples
from perfboard_converters.select import Selection, main_samples, select
from perfboard_core.errors import InputError
from tests.converters.profiles import MS, add_samples, start_profile


@pytest.fixture
def profile():
    rows = [(100 + n, 11 + n % 2, "a") for n in range(10)]
    builder = start_profile(rows, [(100, 11, "IN")], "context-switches", COUNT_UNIT)
    add_samples(builder, "cycles:u", COUNT_UNIT, rows)
    add_samples(builder, "cpu-clock", TIME_UNIT, rows)
    return builder.build()


@pytest.mark.parametrize(
    ("selection", "times_ms"),
    [
        (Selection(threads=[11]), [0, 2, 4, 6, 8]),
        (Selection(threads=["t12"], start_ns=4 * MS), [5, 7, 9]),
        (Selection(processes=["a*"], threads=["11", "t1?"], end_ns=2 * MS), [0, 1, 2]),
        (Selection(processes=[10], start_ns=8 * MS, end_ns=99 * MS), [8, 9]),
    ],
)
def test_filters(profile, selection, times_ms):
    assert [t // MS - 100 for t in main_samples(select(profile, selection)).time_ns] == times_ms
    assert len(main_samples(profile)) == 10


def test_time_comes_first_and_switches_only_when_asked_for(profile):
    assert main_samples(profile).event == "cpu-clock"
    for asked, found in [("cycles", "cycles:u"), ("context-switches", "context-switches")]:
        assert main_samples(select(profile, Selection(event=asked))).event == found
    only_switches = {"context-switches": profile.samples["context-switches"]}
    assert main_samples(dataclasses.replace(profile, samples=only_switches)) is None


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (Selection(threads=[11, 99]), r"no thread matches '99'.*t11 \(11\), t12 \(12\)"),
        (Selection(processes=["x"]), r"no process matches 'x'.*app \(10\)"),
        (Selection(event="branches"), "no sampled event matches 'branches'.*cycles:u"),
        (Selection(categories=["gc"]), "no category matches 'gc'.*none"),
        (Selection(start_ns=10**9), "only 0.009 s long"),
        (Selection(start_ns=5, end_ns=5), "range is empty"),
        (Selection(threads=[12], start_ns=10, end_ns=20), "nothing was recorded"),
    ],
)
def test_a_filter_that_matches_nothing_says_what_there_is(profile, selection, message):
    with pytest.raises(InputError, match=message):
        select(profile, selection)


def test_slices_are_cut_to_the_range_and_keep_their_details(tmp_path):
    call = {"name": "FunctionCall", "cat": "js,v8", "args": {"data": {"functionName": "f"}}}
    events = [{"name": "Other", "cat": "gc", "ts": 0, "dur": 90}, {**call, "ts": 10, "dur": 50}]
    (tmp_path / "t").write_text(json.dumps([{"ph": "X", "pid": 1, "tid": 1, **e} for e in events]))
    slices = select(load(tmp_path / "t"), Selection(categories=["v8"], start_ns=20_000)).slices
    assert (list(slices.start_ns), list(slices.duration_ns)) == ([20_000], [40_000])
    assert slices.details[0]["function"] == "f"


def test_lasting_samples_are_cut_to_the_range():
    builder = start_profile([(0, 11, "a", 100 * MS), (100, 11, "b", 100 * MS)])
    builder.source_format, builder.end_ns = "cpuprofile", 200 * MS
    profile = builder.build()
    samples = main_samples(select(profile, Selection(start_ns=90 * MS, end_ns=130 * MS)))
    assert (list(samples.time_ns), list(samples.weight)) == (
        [90 * MS, 100 * MS],
        [10 * MS, 30 * MS],
    )


def test_an_idle_range_can_be_an_answer(profile):
    idle = Selection(threads=[12], start_ns=10, end_ns=20)
    assert main_samples(select(profile, idle, allow_idle=True)) is None


def test_durations():
    texts = ["33ms", "2s", "2", ".5 s", "250us", "1.5min", "7ns"]
    expected = [33 * MS, 2000 * MS, 2000 * MS, 500 * MS, 250_000, 90_000 * MS, 7]
    assert list(map(parse_duration_ns, texts)) == expected
    for text in ["", "-1s", "nan", "1e999", "3 parsecs", "1,5s"]:
        with pytest.raises(ValueError, match="not a duration"):
            parse_duration_ns(text)


def test_a_schedulers_event_is_the_main_one_only_if_it_is_alone():
    builder = ProfileBuilder("perf.data")
    stack = builder.stacks.add_path([Frame("work")])
    for event in ("sched:sched_switch", "cycles"):
        builder.samples[event] = Samples(event, COUNT_UNIT)
        builder.samples[event].append(0, builder.add_thread(1, 1), stack, 1)
    profile = builder.build()
    assert main_samples(profile).event == "cycles"
    alone = {"sched:sched_switch": profile.samples["sched:sched_switch"]}
    assert main_samples(dataclasses.replace(profile, samples=alone)).event == "sched:sched_switch"
