"""A name such as `app+0x4f10` holds for one build only."""

from dataclasses import replace

import pytest

from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_converters.model import Binary, Frame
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
