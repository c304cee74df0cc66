"""From what a board last said to the page that Prometheus reads."""

import dataclasses
import json
import re
import time

import pytest
from prometheus_client import generate_latest

from perfboard.fleet.board import Board
from perfboard.fleet.metrics import METRICS, FleetCollector
from perfboard.fleet.settings import BoardSettings
from perfboard.monitor import BoardState, UsageFrame, UsageSeries
from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.watch.spans import SpanWatcher
from perfboard_controller.watch.totals import Totals
from perfboard_proto import perfboard_pb2 as wire
from tests.fleet.harness import SPANS_RULE, values_in
from tests.support import REPOSITORY

FRAME = UsageFrame(
    [
        UsageSeries("CPU", "%", ["CPU0", "CPU1"], [92.5, None]),
        UsageSeries("Memory", "%", ["Usage"], [15.0]),
        UsageSeries("Frequency", "MHz", ["CPU0", "CPU1"], [1200.0, None]),
        UsageSeries("Temperature", "°C", ['soc "a"\n', "off"], [61.5, None]),
    ]
)


def page_of(**changes):
    board = Board(BoardSettings("cam1", "cam1", {"rack": "a"}))
    state = BoardState("connected", frame=FRAME, frame_s=time.monotonic())
    board.monitor.state = dataclasses.replace(state, **changes)
    return generate_latest(FleetCollector([board], None)).decode()


def names_in(page):
    return set(re.findall(r"(?m)^perfboard_(\w+)", page))


def lines_of(*spans):
    """Each as a name and milliseconds."""
    events = ({"ph": "X", "name": name, "ts": 1, "dur": ms * 1000, "tid": 1} for name, ms in spans)
    return "\n".join(map(json.dumps, events)).encode()


def test_values_are_in_base_units_and_unknown_ones_are_absent():
    page = page_of()

    assert values_in(page, "cpu_usage_ratio", board="cam1", rack="a") == [0.925]
    assert values_in(page, "cpu_frequency_hertz", cpu="0") == [1.2e9]
    assert values_in(page, "temperature_celsius", sensor='soc "a"\n') == [61.5]
    assert values_in(page, "memory_usage_ratio") == [0.15]
    assert values_in(page, "watch_state", state="off") == [1]
    assert not names_in(page) & {"memory_used_bytes", "snapshots_total", "late_spans_total"}
    assert 'cpu="1"' not in page and 'sensor="off"' not in page


@pytest.mark.parametrize(
    ("changes", "up"),
    [
        ({"link": "connecting"}, []),
        ({"link": "unreachable"}, [0]),
        ({"link": "refused"}, [0]),
        ({"frame_s": time.monotonic() - 6}, [1]),
    ],
)
def test_stale_values_are_absent(changes, up):
    page = page_of(**changes)
    assert values_in(page, "up") == up
    assert names_in(page) <= {"up", "refused"}


def test_spans_are_counted_once_someone_has_asked():
    rules = [parse_rule(SPANS_RULE)]
    watcher = SpanWatcher(rules, totals := Totals(rules))
    watcher.check(lines_of(("early", 1)), 1)
    totals.describe()
    watcher.check(lines_of(("frame", 2), ("frame", 2.5), ("frame", 60), ("frame", 20_000)), 1)
    watcher.check(lines_of(*((f"job {number}", 1) for number in range(20))), 1)

    page = page_of(totals=totals.describe())

    buckets = ("0.001", "0.0025", "0.05", "0.1", "10.0", "+Inf")
    assert [
        values_in(page, "span_duration_seconds_bucket", span="frame", le=le) for le in buckets
    ] == [[0], [2], [2], [3], [3], [4]]
    assert values_in(page, "span_duration_seconds_sum", span="frame") == [20.0645]
    assert values_in(page, "span_duration_seconds_count") == [4] + [1] * 16
    assert values_in(page, "other_spans_total") == [4]
    assert values_in(page, "late_spans_total", rule=SPANS_RULE) == [2]


def test_a_rules_counts_outlast_its_watch():
    earlier = Totals([parse_rule("cpu>90"), parse_rule("memory>80")])
    earlier.snapshots.update({"cpu>90": 2, "memory>80": 1})
    (later := Totals([parse_rule("cpu>90")])).carry_over(earlier)
    assert dict(later.snapshots) == {"cpu>90": 2, "snapshot": 0}


def test_a_board_cannot_flood_or_spoil_the_page():
    names = ["x" * 300 + str(number) for number in range(5)] + list(map(str, range(5000)))
    frame = UsageFrame([UsageSeries(x, "", names, [1.0] * 999) for x in ("CPU", "Temperature")])
    totals = wire.WatchTotalsR(BoundsSeconds=[1])
    for name in names:
        totals.Rules.add(Rule=name)
        totals.Spans.add(Name=name, Counts=[1, 2])

    series = re.findall(r"(?m)^perfboard_.*\}", page_of(frame=frame, totals=totals))

    assert len(set(series)) == len(series) < 600


def test_a_fault_that_shows_in_two_ways_by_turns_does_not_flood_the_log(caplog):
    board = Board(BoardSettings("cam1", "cam1"))
    for _ in range(2):
        for problem in ["it hung up", "it needs a key"] * 5:
            board.monitor._update(link="refused", problem=problem)
        board.monitor._update(link="connected", problem="")
    assert caplog.text.count("it hung up") == caplog.text.count("it needs a key") == 2


def test_the_manual_has_every_metric():
    page = (REPOSITORY / "docs/fleet.md").read_text()
    assert set(re.findall(r"`perfboard_(\w+)`", page)) == set(METRICS)
