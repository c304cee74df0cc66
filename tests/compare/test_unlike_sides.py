"""Sides that did the same work, but whose names or stacks were not found alike."""

from dataclasses import replace

import pytest

from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_converters.model import IDLE_FRAME, Binary, Frame, MissingSymbols, StackCut
from tests.compare.made_up import sampled

FIRST, SECOND = (Frame(f"app+{at:#x}", "/opt/app", resolved=False) for at in (0x1000, 0x2000))


def build_of(build_id, first_count, second_count):
    profile = sampled({(FIRST,): first_count, (SECOND,): second_count})
    return [replace(profile, binaries=[Binary("/opt/app", build_id)])]


@pytest.mark.parametrize(
    ("before", "after", "names"),
    [("ab", "ab", {FIRST.name, SECOND.name}), ("ab", "cd", {"[app]"}), ("", "", {"[app]"})],
)
def test_offsets_are_matched_only_within_one_build(before, after, names):
    options = CompareOptions(fail_over_percent=10)
    result = compare(build_of(before, 800, 200), build_of(after, 200, 800), options).result
    is_matched = len(names) == 2
    assert {each.name for each in result.functions} == names
    assert bool(result.differences) == is_matched
    assert ("different-builds" in {each.code for each in result.diagnostics}) != is_matched


def side(counts, *binaries, call_graph="dwarf"):
    profile = sampled(counts)
    profile.samples["cpu-clock"].call_graph = call_graph
    return [replace(profile, binaries=list(binaries))]


def gated(before, after):
    result = compare(before, after, CompareOptions(fail_over_percent=10)).result
    return [each.name for each in result.regressions], {each.code for each in result.diagnostics}


@pytest.mark.parametrize(
    ("path", "build_id", "name"),
    [
        ("/opt/app", "ab", "blend"),
        ("/opt/app", "cd", "blend"),
        ("/build/app-debug", "ab", "blend"),
        ("/opt/app-2", "cd", "app-2+0x1000"),
    ],
)
def test_a_side_with_other_names_for_the_same_work(path, build_id, name):
    stripped = side({(FIRST,): 800}, Binary("/opt/app", "ab", MissingSymbols.STRIPPED))
    frame = Frame(name, path, resolved="+" not in name)
    other = side({(frame,): 800}, Binary(path, build_id))
    assert gated(stripped, other) == gated(other, stripped) == ([], {"different-symbols"})
    assert gated(stripped, side({(frame,): 1600}, Binary(path, build_id)))[0][1:]


def test_new_use_of_one_stripped_build_is_named():
    binary, work = Binary("/opt/app", "ab", MissingSymbols.STRIPPED), (Frame("work"),)
    before, after = side({work: 800, (FIRST,): 1}, binary), side({work: 700, (FIRST,): 100}, binary)
    assert gated(before, after) == ([FIRST.name], set())


def test_callers_that_only_one_side_reaches_are_not_a_regression():
    whole = side({"_start;main;work": 800})
    cut = side({(StackCut.TOO_DEEP.frame, Frame("work")): 800})
    for other in (side({"work": 800}, call_graph="fp"), side({"work": 800}, call_graph=None), cut):
        assert gated(other, whole) == gated(whole, other) == ([], {"different-stacks"})
    assert "work" in gated(cut, side({"_start;main;work": 1600}))[0]


def test_idle_samples_do_not_count_in_the_share_of_cut_stacks():
    cut = {(StackCut.TOO_DEEP.frame, Frame("work")): 800}
    assert gated(side(cut), side(cut | {(IDLE_FRAME,): 70})) == ([], set())
