import dataclasses

import pytest

from perfboard_analyzer.parts import find_part
from perfboard_analyzer.patterns import loose_matcher
from perfboard_converters.model import Mark
from perfboard_converters.select import Selection
from perfboard_core.errors import InputError
from tests.analyzer.building import MS, Builder, answers, findings, report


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
    assert bounds_ms(regions) == [(0, 2000), (3500, 500)]
    assert [each["name"] for each in first["functions"][:2]] == ["parse", "read"]
    assert first["first_stacks"][0] == ["main", "Editor.openFile", "read"]
    assert second["activity"]["active_us"] == 31_000


def test_any_of_several_patterns_and_another_bucket(session):
    result = answers(session, regions=["read", "save", "absent"], bucket_ns=100 * MS)
    assert bounds_ms(result["regions"]) == [(100, 100), (3600, 100)]
    assert "no function, span or mark matches 'absent'" in result["findings"][0]


def test_a_span_is_a_region_with_its_own_bounds(session):
    assert bounds_ms(answers(session, regions=["startup"])["regions"]) == [(50, 1650)]


def test_times_stay_relative_to_the_input_under_a_filter(session):
    result = answers(session, regions=["save"], selection=Selection(start_ns=3000 * MS))
    assert bounds_ms(result["regions"]) == [(3500, 500)]


def test_a_long_slice_fills_every_bucket_that_it_lasts_through():
    profile = Builder("trace").sample(400, "layout", 3000 * MS).build(9000)
    [region] = answers(profile, regions=["layout"])["regions"]
    assert bounds_ms([region]) == [(0, 3500)]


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


def test_regions_need_a_wall_clock(session):
    session = dataclasses.replace(session, has_wall_clock=False)
    with pytest.raises(InputError, match="need a timeline"):
        answers(session, regions=["save"])


def test_parts_for_comparing(session):
    def part(text):
        ranges = find_part(session, session.samples["cpu-clock"], text)
        return [(time.start_ns / MS, time.end_ns / MS) for time in ranges]

    assert part("openFile") == [(0, 2000), (3500, 4000)]
    assert part("openFile#2") == [(3500, 4000)]
    assert part("read..save") == [(100, 3600)]
    assert part("span:startup") == [(50, 1700)]
    for text, message in (
        ("openFile#3", "numbered 1 to 2"),
        ("span:save", "no span matches 'save'; there are only: startup"),
        ("save..", "is empty"),
    ):
        with pytest.raises(InputError, match=message):
            part(text)
