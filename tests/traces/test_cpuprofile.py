import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters import columns
from perfboard_converters.model import COUNT_UNIT, Frame, FrameKind
from perfboard_core.errors import InputError
from tests.traces.files import node, read, sample_rows, time_by_stack

NODES = [
    node(1, "(root)", children=[2, 4]),
    node(2, "main", "app.js", 0, children=[3], hitCount=1),
    node(3, "work", "app.js", 9, hitCount=2),
    node(4, "(idle)", hitCount=1),
]
PROFILE = {
    "nodes": NODES,
    "startTime": 1000,
    "endTime": 1100,
    "samples": [2, 3, 3, 4],
    "timeDeltas": [10, 20, 30, 15],
}
ROWS = [(1010, "main", 20), (1030, "main;work", 30), (1060, "main;work", 15), (1075, "(idle)", 25)]


def without(*keys):
    return {key: value for key, value in PROFILE.items() if key not in keys}


def test_a_sample_lasts_until_the_next():
    profile = read(PROFILE)
    assert sample_rows(profile) == ROWS
    assert (profile.start_ns, profile.end_ns) == (1_000_000, 1_100_000)
    assert Frame("work", "", "app.js", 10) in profile.stacks.frames
    assert profile.stacks.frames[-1].kind is FrameKind.IDLE


def test_the_inspectors_wrapper_is_opened():
    assert sample_rows(read({"profile": PROFILE})) == ROWS


def test_negative_deltas_are_added_up_and_then_sorted():
    rows = sample_rows(read(PROFILE | {"timeDeltas": [10, 20, -25, 45]}))
    assert rows == [
        (1005, "main;work", 5),
        (1010, "main", 20),
        (1030, "main;work", 20),
        (1050, "(idle)", 50),
    ]


@pytest.mark.parametrize("scale", [1, 2**40])
def test_parent_links_in_any_order_with_any_ids(scale):
    links = [(4, "(idle)", 1), (3, "work", 2), (2, "main", 1)]
    nodes = [node(i * scale, name, parent=parent * scale) for i, name, parent in links]
    samples = [i * scale for i in PROFILE["samples"]]
    profile = read(PROFILE | {"nodes": [*nodes, node(scale, "(root)")], "samples": samples})
    assert sample_rows(profile) == ROWS


def test_functions_of_one_name_stay_apart():
    nodes = [node(2, "", "a.js", 1), node(3, "", "b.js", 1), node(4, "", "a.js", 1)]
    frames = read(PROFILE | {"nodes": nodes}).stacks.frames
    assert [(f.name, f.file) for f in frames] == [("(anonymous)", "a.js"), ("(anonymous)", "b.js")]


def test_the_old_format_counts_seconds():
    work = {"functionName": "work", "lineNumber": 7, "hitCount": 4, "children": []}
    profile = read(
        {"head": {"functionName": "(root)", "children": [work]}, "startTime": 1, "endTime": 1.5}
    )
    assert time_by_stack(profile) == {"work": 500_000}
    assert profile.stacks.frames[-1].line == 7
    assert not profile.has_wall_clock


def test_hit_counts_stand_in_for_samples():
    profile = read(without("samples", "timeDeltas"))
    assert time_by_stack(profile) == {"main": 25, "main;work": 50, "(idle)": 25}
    assert "evenly spaced" in profile.warnings[0]


def test_without_any_time_it_counts():
    profile = read(without("timeDeltas", "startTime", "endTime"))
    assert [(s.unit, sum(s.weight)) for s in profile.samples.values()] == [(COUNT_UNIT, 4)]


def test_a_file_cut_off_anywhere_gives_what_it_holds():
    text = json.dumps(PROFILE).encode()
    first_node_end = text.index(b"[2, 4]}") + len(b"[2, 4]}")
    for length in range(1, first_node_end):
        with pytest.raises(InputError, match="cut off"):
            read(text[:length])
    for length in range(first_node_end, len(text)):
        assert "cut off" in read(text[:length]).warnings[0]
    in_deltas = sample_rows(read(text[: text.index(b"30, 15") + 1]))
    assert [row[:2] for row in in_deltas[:2]] == [row[:2] for row in ROWS[:2]]
    assert [row[1] for row in in_deltas] == [row[1] for row in ROWS]
    in_samples = time_by_stack(read(text[: text.index(b"3, 4]")]))
    assert in_samples == {"main": 25, "main;work": 25}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes": [node(2, "a", children=[3]), node(3, "b", children=[2])]}, "cycle"),
        ({"nodes": [node(2, "a", parent=2)]}, "cycle"),
        ({"nodes": [*NODES, node(5, "b", children=[3])]}, "two parents"),
        ({"nodes": [*NODES, node(3, "other")]}, "two nodes have the id 3"),
        ({"nodes": [*NODES, node(5, "b", children=[77])]}, "node 77"),
        ({"nodes": [*NODES, node(5, "b", parent=77)]}, "node 77"),
        ({"nodes": [{"id": 1}]}, "callFrame"),
        ({"nodes": [3, 0, 1]}, "heap snapshot"),
        ({"samples": [2, 99]}, "node 99"),
        ({"samples": [2, -1]}, "not a node id"),
        ({"samples": [2, "x"]}, "node ids"),
        ({"timeDeltas": [1, None]}, "times"),
        ({"timeDeltas": [1, 1e300]}, "times"),
        ({"timeDeltas": [1, 10**400]}, "times"),
        ({"nodes": [node(1, "a", hitCount=10**15)], "samples": []}, "limit"),
    ],
)
def test_damage_is_named(change, message):
    with pytest.raises(InputError, match=message):
        read(PROFILE | change)


def test_a_very_deep_stack_needs_no_recursion():
    nodes = [node(i, "f", parent=i - 1) for i in range(20_000, 0, -1)]
    profile = read(PROFILE | {"nodes": nodes, "samples": [20_000] * 4})
    assert len(profile.stacks.path(profile.samples["cpu-profile"].stack[0])) == 20_000


@given(
    st.lists(st.tuples(st.sampled_from([2, 3, 4]), st.integers(-50, 90) | st.just(10**10))),
    st.permutations(list(PROFILE)),
)
def test_any_timeline_in_any_key_order(pairs, keys):
    names, time_us, timed = {2: "main", 3: "main;work", 4: "(idle)"}, 1000, []
    for node_id, delta_us in [(2, 0), *pairs]:
        time_us += delta_us
        timed.append((time_us, names[node_id]))
    timed.sort(key=lambda row: row[0])
    ends = [time_us for time_us, _ in timed[1:]] + [timed[-1][0] + 5]
    samples, deltas = zip((2, 0), *pairs, strict=True)
    content = PROFILE | {"samples": samples, "timeDeltas": deltas, "endTime": ends[-1]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "BLOCK_ROWS", 3)
        profile = read({key: content[key] for key in keys})
    # A gap takes over where its sample ends, so together they reach the next sample.
    gaps_us = {gap.start_ns / 1000: (gap.end_ns - gap.start_ns) / 1000 for gap in profile.gaps}
    rows = [(at, name, us + gaps_us.pop(at + us, 0)) for at, name, us in sample_rows(profile)]
    assert rows == [(at, name, end - at) for (at, name), end in zip(timed, ends, strict=True)]
