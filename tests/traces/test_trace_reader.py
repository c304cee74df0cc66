import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters import columns, merging
from perfboard_converters.readers.trace import chunked_profile
from perfboard_core.errors import InputError
from tests.traces.files import event, node, profile_events, read, sample_rows, slice_rows

NODES = [node(1, "(root)"), node(2, "a", parent=1), node(3, "b", parent=2)]
TIMING = "blink.user_timing"


def test_every_phase_is_accepted():
    profile = read([event(ph, "thing", 5, id=1) for ph in "IiRMNDOsftbenCSTFc"])
    assert profile.metadata["trace"]["events"] == 18
    assert not profile.warnings


@given(
    st.permutations(
        [
            event("B", "outer", 0, tts=100),
            event("B", "UpdateLayoutTree", 2),
            event("X", "leaf", 2.5, 0.25),
            event("E", "UpdateLayoutTree", 4, args={"elementCount": 7}),
            event("E", "", 10, tts=106),
            event("B", "elsewhere", 3, tid=2),
            event("E", "elsewhere", 20, tid=2),
        ]
    )
)
def test_slices_in_any_order(events):
    profile = read(events)
    assert slice_rows(profile) == [
        ("UpdateLayoutTree", 2, 2),
        ("elsewhere", 3, 17),
        ("leaf", 2.5, 0.25),
        ("outer", 0, 10),
    ]
    assert list(profile.slices.details.values()) == [{"elements": 7}]
    assert max(profile.slices.cpu_ns) == 6000
    assert (profile.start_ns, profile.end_ns) == (0, 20_000)


@given(
    st.permutations(
        [event("B", "a", 0), event("E", "a", 50), event("B", "b", 50), event("E", "b", 70)]
    )
)
def test_a_slice_may_begin_as_another_ends_in_any_order(events):
    profile = read(events)
    assert slice_rows(profile) == [("a", 0, 50), ("b", 50, 20)]
    assert not profile.warnings


def test_an_end_of_another_name_closes_the_last_slice_with_a_warning():
    profile = read([event("B", "a", 0), event("B", "b", 1), event("E", "c", 2), event("E", "a", 3)])
    assert slice_rows(profile) == [("a", 0, 3), ("b", 1, 1)]
    assert "another name: 1" in profile.warnings[0]


def test_a_slice_whose_end_was_lost_does_not_take_its_callers():
    profile = read([event("B", "a", 0), event("B", "lost", 1), event("E", "a", 900)])
    assert slice_rows(profile) == [("a", 0, 900)]
    assert [each.name for each in profile.trace.unended] == ["lost"]


def test_unclosed_and_stray_events_are_counted():
    profile = read([event("E", "stray", 0), event("B", "open", 1), event("X", "inner", 2, 5)])
    assert slice_rows(profile) == [("inner", 2, 5)]
    assert [(each.name, each.time_ns) for each in profile.trace.unended] == [("open", 1000)]
    assert ["never end" in profile.warnings[0], "no `B`" in profile.warnings[1]] == [True, True]


@pytest.mark.parametrize("length", [b"NaN", b"Infinity", b"null", b"-5", b'"NaN"'])
@pytest.mark.parametrize("category", [b"", TIMING.encode()])
def test_a_length_that_is_no_number_gets_a_warning(length, category):
    bad = b'{"ph":"X","name":"bad","cat":"%b","ts":0,"dur":%b}' % (category, length)
    profile = read(b'[%b,{"ph":"X","name":"good","ts":5,"dur":1}]' % bad)
    assert (slice_rows(profile), profile.spans) == ([("good", 5, 1)], [])
    assert len(profile.warnings) == 1


def test_unusable_entries_are_counted():
    profile = read([event("X", "good", 0, 1), {}, None, {"ph": "X"}, event("X", "bad", "soon")])
    assert slice_rows(profile) == [("good", 0, 1)]
    assert "skipped: 4" in profile.warnings[0]


def test_ids_may_be_names():
    profile = read(
        [event("X", "a", 0, 1, pid="GPU 0", tid="stream"), event("X", "b", 0, 1, pid="7")]
    )
    named, numbered = profile.threads
    assert (named.process_name, named.name, numbered.pid) == ("GPU 0", "stream", 7)


def test_user_timing():
    profile = read(
        [
            event("e", "load", 30, cat=TIMING, id="0x1"),
            event("b", "load", 12, cat=TIMING, id="0x1", pid=2),
            event("b", "load", 10, cat=TIMING, id="0x1", args={"detail": 1}),
            event("e", "load", 50, cat=TIMING, id="0x1", pid=2),
            event("b", "photo", 60, cat=TIMING, id2={"global": 4}),
            event("e", "photo", 70, cat=TIMING, id2={"global": 4}, pid=2),
            event("S", "old", 80, cat=TIMING, id=1),
            event("F", "old", 80, cat=TIMING, id=1),
            event("b", "open", 90, cat=TIMING, id=1),
            event("R", "code/didStart", 5, cat=TIMING),
            event("I", "newer", 6, cat=f"devtools.timeline,{TIMING}"),
            event("R", "firstPaint", 7, cat=f"{TIMING},rail"),
        ]
    )
    assert [(s.name, s.start_ns, s.duration_ns, s.args) for s in profile.spans] == [
        ("load", 10_000, 20_000, {"detail": 1}),
        ("load", 12_000, 38_000, None),
        ("photo", 60_000, 10_000, None),
        ("old", 80_000, 0, None),
    ]
    assert [mark.name for mark in profile.marks] == ["code/didStart", "newer"]
    (unpaired,) = profile.diagnostics
    assert unpaired.message == "measures with no start or no end were skipped: 1"


def test_counters():
    profile = read(
        [
            event("C", "heap", 2, args={"used": 5, "free": "x"}),
            event("C", "heap", 1, args={"used": 4}),
        ]
    )
    (counter,) = profile.counters
    assert (counter.group, counter.name, counter.pid) == ("heap", "used", 1)
    assert (list(counter.time_ns), list(counter.value)) == ([1000, 2000], [4, 5])
    assert "not numbers" in profile.warnings[0]


def test_chunks_in_any_order_belong_to_the_profiled_thread():
    header, first = profile_events(NODES[:2], [2], [10], start_us=100)
    second = profile_events(NODES[2:], [3, 2], [5, 5], start_us=200)[1]
    profile = read([second, first, header])
    assert sample_rows(profile) == [(110, "a", 5), (115, "a;b", 5), (120, "a", 5)]
    assert {profile.threads[t].tid for t in profile.samples["cpu-profile"].thread} == {1}


@given(st.lists(st.lists(st.integers(-3, 20), min_size=1, max_size=400), min_size=1, max_size=4))
def test_several_profiles_merge_in_time_order(all_deltas):
    traces = [
        profile_events(NODES, [2 + d % 2 for d in deltas * 30], deltas * 30, pid=pid)
        for pid, deltas in enumerate(all_deltas)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "WINDOW_ROWS", 16)
        patch.setattr(chunked_profile, "BLOCK_ROWS", 70)
        profile = read([e for trace in traces for e in trace])
        rows, threads = sample_rows(profile), profile.samples["cpu-profile"].thread
    assert [row[0] for row in rows] == sorted(row[0] for row in rows)
    for pid, trace in enumerate(traces):
        own = [row for row, t in zip(rows, threads, strict=True) if profile.threads[t].pid == pid]
        assert own == sample_rows(read(trace))


@given(st.lists(st.integers(-9, 60) | st.sampled_from([0.5, -(2**31), 2**31]), min_size=1))
def test_an_embedded_profile_reads_as_the_same_file_would(deltas):
    samples = [2 + at % 2 for at in range(len(deltas))]
    alone = {"nodes": NODES, "startTime": 0, "samples": samples, "timeDeltas": deltas}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "WINDOW_ROWS", 2)
        patch.setattr(merging, "MIN_STREAM_ROWS", 2)
        patch.setattr(chunked_profile, "BLOCK_ROWS", 2)
        patch.setattr(columns, "BLOCK_ROWS", 2)
        embedded = sample_rows(read(profile_events(NODES, samples, deltas)))
    assert embedded == sample_rows(read(alone))


def test_lost_chunks_are_said_and_a_cycle_is_refused():
    profile = read(profile_events(NODES, [2, 8], [1, 1]))
    assert [row[1] for row in sample_rows(profile)] == ["a", "(missing node)"]
    assert "unknown node ids" in profile.warnings[0]
    with pytest.raises(InputError, match="cycle"):
        read(profile_events([node(1, "a", parent=2), node(2, "b", parent=1)], [1], [1]))
