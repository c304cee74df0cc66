"""The flight recorder's rules and the reader see the same spans."""

import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.watch.spans import SpanWatcher
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.readers.markers import read_markers
from perfboard_core.markers import OpenSpans

NOW_NS = 10**9


def lines_of(events, ending=""):
    return [f"{json.dumps({'pid': 1, 'tid': 1, **event})}{ending}\n".encode() for event in events]


def late_ends_ns(lines):
    """The ends of the spans named `frame` that are over 1 ms: by the rule, and by the reader."""
    watcher = SpanWatcher([parse_rule("span:frame>1ms")])
    fired = [trigger.time_ns for line in lines for trigger in watcher.check(line, NOW_NS)]
    builder = ProfileBuilder("perf.data")
    read_markers(io.BytesIO(b"".join(lines)), builder, 0, NOW_NS)
    late = (span for span in builder.spans if span.name == "frame" and span.duration_ns > 10**6)
    return sorted(fired), sorted(span.start_ns + span.duration_ns for span in late)


@pytest.mark.parametrize("ending", ["", ",", "\r"])
@pytest.mark.parametrize(
    "events",
    [
        [("B", "frame", {}), ("B", "inner", {}), ("E", "frame", {})],
        [("B", "frame", {}), ("i", "tick", {}), ("E", "", {})],
        [
            ("b", "frame", {"id2": {"local": 1}}),
            ("b", "frame", {"id2": {"local": 2}}),
            ("e", "frame", {"id2": {"local": 1}, "tid": 2}),
        ],
    ],
)
def test_a_late_span_fires_however_it_is_written(events, ending):
    timed = zip(events, (1000, 2900, 3000), strict=True)
    lines = lines_of(
        [{"ph": ph, "name": n, "ts": ts, **rest} for (ph, n, rest), ts in timed], ending
    )
    assert late_ends_ns(lines) == ([3_000_000], [3_000_000])


EVENTS = st.fixed_dictionaries(
    {"ph": st.sampled_from("XBEbe"), "name": st.sampled_from(["frame", "inner", ""])},
    optional={
        "dur": st.integers(0, 3000),
        "pid": st.sampled_from([1, 2, None]),
        "tid": st.sampled_from([1, 2, None]),
        "id": st.sampled_from([1, "1", 2]),
        "id2": st.sampled_from([{"local": 1}, {"global": 1}]),
    },
)


@given(st.lists(EVENTS, max_size=30))
def test_any_markers_pair_alike(events):
    fired, read = late_ends_ns(lines_of({**e, "ts": 600 * n} for n, e in enumerate(events)))
    assert fired == read


def test_spans_that_never_end_are_forgotten_oldest_first():
    open_spans = OpenSpans(limit=3)
    for number in range(100):
        open_spans.begin(number // 10, "leak", number)
    assert list(open_spans) == [77, 78, 79, 87, 88, 89, 97, 98, 99]


def test_room_for_many_threads_does_not_let_each_leak_as_many_spans():
    open_spans = OpenSpans(limit=4096)
    for number in range(5000):
        open_spans.begin("thread", "leak", number)
    assert list(open_spans) == list(range(5000 - 256, 5000))


def test_a_span_that_never_ends_does_not_hold_its_arguments():
    watcher = SpanWatcher([parse_rule("span:frame>1ms")])
    (line,) = lines_of([{"ph": "B", "name": "frame", "ts": 1, "args": {"body": "x" * 50_000}}])
    tracemalloc.start()
    for _ in range(100):
        watcher.check(line, NOW_NS)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 500_000
