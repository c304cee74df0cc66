"""Whatever order a damaged recording puts its records in, the report is written and adds up."""

from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters.model import SwitchKind
from tests.analyzer.building import MS, Builder, answers, report

times = st.integers(0, 30)
threads = st.sampled_from(["app", "loader", "swapper"])
stacks = st.sampled_from(["main", "main;f;f", "(idle)", "f;c:pthread_mutex_lock;k:futex_wait"])


@given(
    samples=st.lists(st.tuples(times, stacks, st.sampled_from([0, MS, 9 * MS]), threads)),
    switches=st.lists(st.tuples(times, threads, st.sampled_from(SwitchKind), st.integers(-1, 1))),
    leavings=st.lists(st.tuples(times, stacks, st.just(1), threads)),
    wakeups=st.lists(st.tuples(times, st.none() | threads, stacks, threads)),
    spans=st.lists(st.tuples(times, times, threads, threads), min_size=1),
    source_format=st.sampled_from(["perf.data", "trace"]),
)
def test_any_records(samples, switches, leavings, wakeups, spans, source_format):
    builder = Builder(source_format)
    for add, rows in (
        (builder.sample, samples),
        (builder.switch, switches),
        (builder.wake, wakeups),
    ):
        for row in rows:
            add(*row)
    for row in leavings:
        builder.sample(*row, event="context-switches")
    for one, other, *ends in spans:
        builder.span("frame", min(one, other), max(one, other), *ends)
    profile = builder.build(30)
    questions = {
        "regions": ["main", "frame"],
        "milestones": [("main", "end:frame")],
        "deadlines_ns": {"frame": 5 * MS},
    }
    assert "'frame'" in report(profile, 10, **questions)
    result = answers(profile, **questions)
    for thread in result.get("off_cpu", {}).get("threads", ()):
        states = [value for key, value in thread.items() if key.endswith("_us")]
        assert min(states) >= 0
        assert sum(states) == 30_000
    for slow in result["spans"][0]["slowest"]:
        assert min(value for key, value in slow.items() if key.endswith("_us")) >= 0
