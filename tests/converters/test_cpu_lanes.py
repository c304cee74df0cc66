"""The trace's lane for each CPU."""

import json
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from perfboard import api
from perfboard_converters.model import InterruptLabel, SwitchKind
from perfboard_converters.select import keep_range
from tests.converters.profiles import MS, add_thread, slices_of, start_profile, totals, written

LANES = "perfboard.cpus"
LABELS = [InterruptLabel("eth0", False), InterruptLabel("NET_RX", True)]


def board(turns, interrupts=(), lost_ns=()):
    """From CPU 1's turns `(ns, tid)` and its interrupts `(ns, length, label)`."""
    builder = start_profile([(ms, 11, "main;work") for ms in range(1, 9)])
    switches, last = builder.switches, 0
    for time_ns, tid in turns:
        for each, kind in ((last, SwitchKind.BLOCKED), (tid, SwitchKind.IN)):
            switches.time_ns.append(time_ns)
            switches.thread.append(add_thread(builder, each))
            switches.kind.append(kind)
            switches.cpu.append(1)
            switches.priority.append(100 + each)
        last = tid
    switches.lost_ns = lost_ns
    table = builder.interrupts
    table.labels = LABELS
    for time_ns, duration_ns, label in sorted(interrupts):
        table.time_ns.append(time_ns)
        table.duration_ns.append(duration_ns)
        table.label.append(label)
        table.cpu.append(1)
    builder.start_ns, builder.end_ns = 0, 10 * MS
    return builder.build()


def lanes_of(text):
    return [each for each in slices_of(text) if each["cat"] == LANES]


TURNS = [(1 * MS, 11), (4 * MS, 12), (6 * MS, 0)]
INTERRUPTS = [(2 * MS, MS, 1), (2 * MS + 5000, 7000, 0), (8 * MS, 3000, 0)]


def test_a_lane_has_threads_and_within_them_interrupts():
    profile = board(TURNS, INTERRUPTS)
    text = written(profile, "trace")
    lanes = lanes_of(text)
    assert [(each["path"], each["dur"]) for each in lanes] == [
        ("t11 (11)", 3000),
        ("t11 (11);softirq: NET_RX", 1000),
        ("t11 (11);softirq: NET_RX;irq: eth0", 7),
        ("t12 (12)", 2000),
        ("irq: eth0", 3),
    ]
    args = {"kind": "thread", "process": "app", "pid": 10, "tid": 12, "priority": 112}
    assert lanes[3]["args"] == args
    events = json.loads(text)["traceEvents"]
    names = [e["args"]["name"] for e in events if e["ph"] == "M" and e["pid"] == lanes[0]["pid"]]
    assert names == ["CPUs", "CPU 1"]
    part = lanes_of(written(keep_range(profile, 3 * MS, 5 * MS), "trace"))
    assert [(each["name"], each["dur"]) for each in part] == [
        ("t11 (11)", 1000),
        ("t12 (12)", 1000),
    ]


def test_a_turn_whose_end_was_lost_is_not_drawn():
    text = written(board(TURNS, lost_ns=[(1 * MS, 3 * MS)]), "trace")
    assert [each["name"] for each in lanes_of(text)] == ["t12 (12)"]


def test_lanes_are_not_read_back_as_the_programs(tmp_path):
    profile = board(TURNS, INTERRUPTS)
    (tmp_path / "trace.json").write_bytes(written(profile, "trace"))
    again = api.load(tmp_path / "trace.json")
    assert totals(again) == totals(profile)
    assert {thread.pid for thread in again.threads} == {10}
    assert not again.warnings
    assert "irq" not in json.dumps(api.analyze(tmp_path / "trace.json").to_json())
    copy = json.loads(written(again, "trace"))["metadata"]["perfboard"]
    assert any("lanes were not copied" in warning for warning in copy["warnings"])


def test_the_shortest_are_left_out_to_fit_the_budget_and_that_is_said():
    profile = board(TURNS, [(MS + 4000 * n, 1000 + 1000 * (n % 3), 0) for n in range(1500)])
    text = written(profile, "trace", max_trace_bytes=100_000)
    noted = json.loads(text)["metadata"]["perfboard"]
    assert len(text) <= 100_000
    assert Counter(each["dur"] for each in lanes_of(text)) == {3: 500, 2000: 1, 3000: 1}
    assert noted["cpu_lanes_from_us"] == 3
    (warning,) = noted["warnings"]
    assert "shorter than 0.003 ms were left out of the CPUs' lanes" in warning


@given(
    st.dictionaries(st.integers(0, 9000), st.sampled_from([0, 11, 12]), min_size=1),
    st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 4000), st.integers(0, 1))),
)
def test_any_overlap_is_made_to_nest(turns, interrupts):
    lanes = lanes_of(written(board(sorted(turns.items()), interrupts), "trace"))
    wanted = [each for each in interrupts if each[0] + each[1]]
    assert sum("irq" in each["name"] for each in lanes) == len(wanted)
