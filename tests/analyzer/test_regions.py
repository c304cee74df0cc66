import dataclasses
import json

import pytest

from perfboard_analyzer.parts import find_part
from perfboard_analyzer.patterns import loose_matcher
from perfboard_converters.load import load
from perfboard_converters.model import Mark
from perfboard_converters.select import Selection
from perfboard_core.errors import InputError
from tests.analyzer.building import MS, Builder, answers, findings, report
from tests.traces.files import event


def bounds_ms(entries):
    return [(each["start_us"] / 1000, each["duration_us"] / 1000) for each in entries]


@pytest.fixture
def session():
    builder = Builder().run(100, 110, "main;Editor.openFile;read")
    builder.run(1600, 1620, "main;Editor.openFile;parse")  # after two empty buckets
    builder.run(3600, 3630, "main;save").run(3700, 3701, "main;Editor.openFile")  # after three
    builder.span("startup", 50, 1700).profile.marks.append(Mark("code/ready", 3650 * MS))
    return builder.build(5000)


@pytest.mark.parametrize(
    ("pattern", "name", "matches"),
    [
        ("open_file", "Editor.openFile", True),
        ("editor::open", "Editor.openFile", True),
        ("ed*file", "Editor.openFile", True),
        ("file*ed", "Editor.openFile", False),
        ("operator()", "F::operator()(int)", True),
        ("a+", "aaa", False),
        ("_", "main", False),
        ("*", "main", True),
    ],
)
def test_loose_patterns(pattern, name, matches):
    assert loose_matcher(pattern)(name) is matches


def test_regions_join_across_two_buckets_and_no_more(session):
    first, second = regions = answers(session, regions=["openfile"])["regions"]
    assert bounds_ms(regions) == [(100, 1520), (3700, 1)]
    assert [each["name"] for each in first["functions"][:2]] == ["parse", "read"]
    assert first["first_stacks"][0] == ["main", "Editor.openFile", "read"]
    assert second["activity"]["active_us"] == 1000


def test_any_of_several_patterns_and_another_bucket(session):
    result = answers(session, regions=["read", "save", "absent"], bucket_ns=100 * MS)
    assert bounds_ms(result["regions"]) == [(100, 10), (3600, 30)]
    assert "no function, span or mark matches 'absent'" in result["findings"][0]


def test_a_span_is_a_region_with_its_own_bounds(session):
    assert bounds_ms(answers(session, regions=["startup"])["regions"]) == [(50, 1650)]


def test_times_stay_relative_to_the_input_under_a_filter(session):
    result = answers(session, regions=["save"], selection=Selection(start_ns=3000 * MS))
    assert bounds_ms(result["regions"]) == [(3600, 30)]


def test_a_long_slice_is_a_region_for_as_long_as_it_lasts():
    profile = Builder("trace").sample(400, "layout", 3000 * MS).build(9000)
    [region] = answers(profile, regions=["layout"])["regions"]
    assert bounds_ms([region]) == [(400, 3000)]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("read", "save", (100, 3500)),
        ("save", "openFile", (3600, 100)),  # the first after it, not the first of all
        ("startup", "code/ready", (50, 3600)),
        ("span:startup", "end:startup", (50, 1650)),
        ("end:start", "mark:ready", (1700, 1950)),
        ("read", "read", (100, 1)),
    ],
)
def test_milestones(session, first, second, expected):
    assert bounds_ms(answers(session, milestones=[(first, second)])["milestones"]) == [expected]


def test_a_milestone_gives_the_work_in_between(session):
    text = report(session, milestones=[("read", "save")])
    assert "takes 3.50 s. That stretch was idle: 30.0 ms of work" in text
    assert "parse 66.7 %, read 33.3 %" in text


def test_a_milestone_skips_samples_that_are_not_active():
    builder = Builder().sample(0, "load;(off-cpu)").sample(5, "load").sample(9, "show")
    assert bounds_ms(answers(builder.build(), milestones=[("load", "show")])["milestones"]) == [
        (5, 4)
    ]


def test_a_milestone_that_never_comes_says_so(session):
    assert "'read' is not seen after save" in findings(session, milestones=[("save", "read")])


def test_a_region_ends_before_a_sample_that_comes_early():
    builder = Builder().run(0, 10, "load").sample(9.9, "show")
    [region] = answers(builder.build(), regions=["load"])["regions"]
    assert [each["name"] for each in region["functions"]] == ["load"]


def test_a_mark_stands_for_its_bucket(session):
    assert bounds_ms(answers(session, regions=["code/ready"])["regions"]) == [(3500, 500)]


def test_a_number_picks_a_region_unless_it_is_part_of_a_name(session):
    [region] = answers(session, regions=["openFile#2"])["regions"]
    assert (region["number"], bounds_ms([region])) == (2, [(3700, 1)])
    with pytest.raises(InputError, match="numbered 1 to 2"):
        answers(session, regions=["openFile#0"])
    jobs = Builder().span("job#2", 0, 5).span("job", 10, 15).span("job", 20, 25).build()
    assert bounds_ms(answers(jobs, regions=["job#2"])["regions"]) == [(0, 5)]


def marked(**times_ms):
    builder = Builder("trace")
    builder.profile.marks += [Mark(name, at * MS) for name in times_ms for at in times_ms[name]]
    return builder.build(3000)


def pairs_ms(profile, first, second):
    [milestone] = answers(profile, milestones=[(first, second)])["milestones"]
    pairs = milestone["pairs"]
    return pairs["count"], pairs["median_us"] / 1000, pairs["worst_us"] / 1000, pairs["unpaired"]


OPENINGS = marked(willOpen=[0, 1000, 2000], didOpen=[140, 1172, 2227])


def test_a_number_picks_a_mark_though_all_lie_in_one_region():
    for number, start in enumerate((0, 1000, 2000), 1):
        [region] = answers(OPENINGS, regions=[f"willOpen#{number}"])["regions"]
        assert (region["number"], bounds_ms([region])) == (number, [(start, 500)])
    with pytest.raises(InputError, match="its marks are numbered 1 to 3"):
        answers(OPENINGS, regions=["willOpen#4"])


def test_a_number_is_not_the_beginning_of_a_longer_one():
    jobs = Builder().span("job#20", 0, 5).span("job", 10, 15).span("job", 20, 25).build()
    assert bounds_ms(answers(jobs, regions=["job#2"])["regions"]) == [(20, 5)]


def test_repeated_milestones_give_the_first_and_all_pairs():
    assert pairs_ms(OPENINGS, "willOpen", "didOpen") == (3, 172, 227, 0)
    text = findings(OPENINGS, milestones=[("willOpen", "didOpen")])
    assert "takes 140 ms" in text
    assert "first of 3 pairs: median 172 ms, worst 227 ms (at 2.000 s)" in text
    assert pairs_ms(OPENINGS, "willOpen", "willOpen") == (2, 1000, 1000, 0)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("willOpen#2", "didOpen", (1000, 172)),
        ("willOpen#3", "didOpen#3", (2000, 227)),
        ("willOpen", "didOpen#2", (0, 1172)),
    ],
)
def test_a_number_picks_a_milestone(first, second, expected):
    assert bounds_ms(answers(OPENINGS, milestones=[(first, second)])["milestones"]) == [expected]
    [time] = find_part(OPENINGS, None, f"{first}..{second}").ranges
    assert (time.start_ns / MS, time.duration_ns / MS) == expected


def test_a_numbered_function_is_the_start_of_that_region(session):
    found = answers(session, milestones=[("read", "openFile#2"), ("read#2", "save")])["milestones"]
    assert bounds_ms(found[:1]) == [(100, 3600)]
    assert "numbered 1 to 1" in found[1]["problem"]


def test_starts_without_an_end_of_their_own_are_counted():
    profile = marked(ask=[0, 10, 100, 900], answer=[30, 40, 150])
    assert pairs_ms(profile, "ask", "answer") == (2, 40, 50, 2)
    assert "2 more of 'ask'" in findings(profile, milestones=[("ask", "answer")])


def test_a_span_does_not_end_where_the_one_before_it_does():
    profile = Builder().span("frame", 0, 10).span("frame", 10, 30).span("frame", 30, 70).build()
    assert pairs_ms(profile, "frame", "end:frame") == (3, 20, 40, 0)
    assert pairs_ms(profile, "frame#2", "end:frame") == (1, 20, 20, 0)


def test_pairs_of_functions_start_where_a_call_does():
    builder = Builder()
    for at, length in ((0, 10), (100, 20), (200, 60)):
        builder.run(at, at + length, "main;open").sample(at + 3.5, "(garbage collector)")
        builder.run(at + length, at + length + 5, "main;openDone")
    profile = builder.build()
    assert pairs_ms(profile, "open", "openDone") == (3, 20, 60, 0)
    assert pairs_ms(profile, "main", "openDone") == (1, 10, 10, 0)


def test_a_function_has_one_share_in_a_finding_and_its_table():
    builder = Builder().run(0, 30, "parse").run(30, 40, "read").run(40, 60, "(garbage collector)")
    profile = builder.sample(60, "show").build()
    text = report(profile, milestones=[("parse", "show")])
    assert "parse 75.0 % of active work, (garbage collector) 33.3 % of busy time" in text
    assert "30.0 ms 75.0 % 30 parse" in text
    text = report(profile, selection=Selection(end_ns=59 * MS))
    assert "takes 75.0 % of active time" in text
    assert "parse 75.0 % of active work" in text


def test_an_events_top_functions_have_the_shares_of_the_function_table():
    builder = Builder().run(0, 3, "parse").sample(3, "read").run(4, 10, "(idle)")
    text = report(builder.sample(0, "parse", 1, event="page-faults").build())
    assert "parse (app) takes 75.0 % of active time" in text
    assert "parse 75.0 %, read 25.0 %" in text


def test_a_programs_own_slices_are_spans(tmp_path):
    slices = [event("X", "render", at * 1000, length * 1000) for at, length in ((0, 5), (20, 40))]
    (tmp_path / "trace.json").write_text(json.dumps(slices))
    profile = load(tmp_path / "trace.json")
    assert bounds_ms(answers(profile, regions=["render#2"])["regions"]) == [(20, 40)]
    assert pairs_ms(profile, "render", "end:render") == (2, 22.5, 40, 0)


def test_regions_need_a_wall_clock(session):
    session = dataclasses.replace(session, has_wall_clock=False)
    with pytest.raises(InputError, match="need a timeline"):
        answers(session, regions=["save"])


def test_parts_for_comparing(session):
    def part(text):
        ranges = find_part(session, session.samples["cpu-clock"], text).ranges
        return [(time.start_ns / MS, time.end_ns / MS) for time in ranges]

    assert part("openFile") == [(100, 1620), (3700, 3701)]
    assert part("openFile#2") == [(3700, 3701)]
    assert part("read..save") == [(100, 3600)]
    assert part("span:startup") == [(50, 1700)]
    for text, message in (
        ("openFile#3", "numbered 1 to 2"),
        ("span:save", "no span matches 'save'; there are only: startup"),
        ("save..", "is empty"),
    ):
        with pytest.raises(InputError, match=message):
            part(text)
