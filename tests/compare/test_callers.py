"""A function that is called from several places, and changed under only some."""

import io

import pytest

from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_analyzer.report.html import write_comparison_html
from tests.compare.made_up import sampled
from tests.html.scenes import data_of
from tests.schemas import validated

BEFORE = {"main;draw;checksum": 1000, "main;load;checksum": 300}
AFTER = {"main;draw;checksum": 1003, "main;load;checksum": 1200}


def compared(before, after):
    return compare([sampled(before)], [sampled(after)])


def colours(comparison):
    stream = io.BytesIO()
    write_comparison_html(comparison, stream)
    data = data_of(stream.getvalue().decode())["difference"]
    tree, paths = data["tree"], []
    for parent, frame in zip(tree["parent"], tree["frame"], strict=True):
        paths.append(f"{paths[parent] if parent > 0 else ''}/{tree['frames'][frame][0]}")
    return {path: look for path, look in zip(paths, data["looks"], strict=True) if look}


def function_finding(comparison):
    return next(text for text in comparison.document().findings if text.startswith("checksum"))


def test_only_the_boxes_that_changed_are_coloured():
    assert colours(compared(BEFORE, AFTER)) == {
        "/all": "slower-below",
        "/main": "slower-below",
        "/main/load": "slower-below",
        "/main/load/checksum": "slower",
    }
    assert set(colours(compared(AFTER, BEFORE)).values()) == {"faster", "faster-below"}
    assert colours(compared(BEFORE, BEFORE)) == {}


def test_the_finding_names_the_caller():
    comparison = compared(BEFORE, AFTER)
    assert function_finding(comparison).endswith(
        "under load (300 ms → 1.20 s), and not under draw."
    )
    callers = validated("compare", comparison.to_json())["differences"][1]["callers"]
    verdicts = [(each["name"], each["change"]["verdict"]) for each in callers]
    assert verdicts == [("load", "slower"), ("draw", "within noise")]


@pytest.mark.parametrize("between", ["wrapper;", "checksum;", "a;b;a;"])
def test_shared_wrappers_and_recursion_are_passed_over(between):
    before, after = (
        {path.replace("checksum", f"{between}checksum"): count for path, count in side.items()}
        for side in (BEFORE, AFTER)
    )
    assert " under load (" in function_finding(compared(before, after))


def test_no_caller_is_named_where_all_have_changed():
    comparison = compared(BEFORE, {path: 2 * count for path, count in BEFORE.items()})
    assert " under " not in function_finding(comparison)
    assert list(colours(comparison).values()).count("slower") == 2


def test_work_that_only_moved_is_not_coloured_as_slower_by_itself():
    moved = {"main;draw;checksum": 300, "main;load;checksum": 1000}
    assert "slower" not in colours(compared(BEFORE, moved)).values()


@pytest.mark.parametrize(
    ("after", "limit", "outcome"),
    [
        (AFTER, None, "Slower"),
        (BEFORE, None, "No change beyond noise"),
        ({"main;draw;checksum": 300}, None, "Faster"),
        ({"main;draw;checksum": 300, "main;new": 1000}, None, "Partly slower"),
        (AFTER, 10, "Failed: slower"),
        (AFTER, 500, "Passed: slower"),
    ],
)
def test_the_pages_verdict_has_the_outcome(after, limit, outcome):
    options = CompareOptions(fail_over_percent=limit)
    assert compare([sampled(BEFORE)], [sampled(after)], options).document().outcome == outcome
