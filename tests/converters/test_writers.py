"""What holds of every file that we write, whatever the profile."""

import io
import json
from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters import export
from perfboard_converters.load import load
from perfboard_converters.model import COUNT_UNIT, TIME_UNIT, Frame, FrameKind, Mark, Span
from perfboard_converters.model import Counter as Series
from perfboard_converters.select import Selection, select
from perfboard_converters.writers.trace import budget
from perfboard_core.actions import GIVE_SYMBOLS, USE_DWARF
from perfboard_core.diagnostics import NOTE, Origin, diagnose, skipped
from perfboard_core.errors import InputError
from perfboard_core.events import EventRole
from tests.converters.profiles import (
    FILLERS,
    MS,
    add_samples,
    cpuprofile_samples,
    make_profile,
    slices_of,
    start_profile,
    totals,
    written,
)

OWN_FORMATS = ["trace", "trace-samples", "cpuprofile"]
TIMES_MS = st.integers(0, 60) | st.floats(0, 60) | st.integers(0, 10**7)
TIDS = st.integers(11, 13)
PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map(";".join)
SWITCHES = st.lists(st.tuples(TIMES_MS, TIDS, st.sampled_from(["IN", "BLOCKED", "PREEMPTED"])))


@st.composite
def profiles(draw):
    unit = draw(st.sampled_from([TIME_UNIT, COUNT_UNIT]))
    weights = draw(st.sampled_from([st.just(MS), st.just(1_001_001), st.integers(1, 5 * MS)]))
    tids = draw(st.sampled_from([st.just(11), TIDS]))
    rows = draw(st.lists(st.tuples(TIMES_MS, tids, PATHS, weights), max_size=60))
    return make_profile(rows, draw(SWITCHES), "cpu-clock" if unit == TIME_UNIT else "cycles", unit)


@pytest.fixture(scope="module")
def read_back(tmp_path_factory):
    path = tmp_path_factory.mktemp("written") / "file"

    def write_and_read(profile, to, **options):
        path.write_bytes(written(profile, to, **options))
        return load(path)

    return write_and_read


def by_names(counter):
    named = Counter()
    for (tid, path), value in counter.items():
        named[tid, ";".join(frame.name for frame in path)] += value
    return named


@given(profiles())
def test_slices_nest_and_hold_every_sample(profile):
    counts = Counter()
    for event in slices_of(written(profile, "trace")):
        assert event["dur"] > 0
        assert "(off-cpu);" not in event["path"]
        counts[event["tid"], event["path"]] += event["samples"]
    assert +counts == by_names(totals(profile)[0])


@given(profiles())
def test_a_cpuprofile_has_every_sample_for_as_long_as_it_weighs(profile):
    (samples,) = profile.samples.values()
    rows = cpuprofile_samples(written(profile, "cpuprofile"))
    lengths = [length for path, _, length in rows if path[-1] not in FILLERS]
    assert len(lengths) == len(samples)
    if samples.unit == COUNT_UNIT:
        assert sorted(lengths) == sorted(samples.weight)
    else:
        assert sum(lengths) == pytest.approx(sum(samples.weight) / 1000, abs=len(samples))


@given(profiles())
def test_folded_stacks_have_every_weight(profile):
    lines = [line.rsplit(" ", 1) for line in written(profile, "folded").decode().splitlines()]
    expected = {f"t{tid};{path}": w for (tid, path), w in by_names(totals(profile)[1]).items()}
    assert len(lines) == len(expected)
    assert {path: int(weight) for path, weight in lines} == expected


@pytest.mark.parametrize("to", OWN_FORMATS)
@given(profile=profiles())
def test_reading_back_gains_and_loses_nothing(read_back, to, profile):
    (samples,) = profile.samples.values()
    again = read_back(profile, to)
    (counts, weights), (new_counts, new_weights) = totals(profile), totals(again)
    assert new_counts == counts
    is_exact = to == "trace" or samples.unit == COUNT_UNIT or len(set(samples.weight)) == 1
    for key, weight in weights.items():
        assert abs(new_weights[key] - weight) <= (0 if is_exact else 1000 * counts[key])
    if samples:
        assert again.samples[samples.event].unit == samples.unit
        assert again.warnings == []


@given(profiles(), st.integers(1, 6000))
def test_folding_keeps_the_nesting_and_every_sample(read_back, profile, limit):
    (samples,) = profile.samples.values()
    slices = slices_of(written(profile, "trace", max_trace_bytes=limit))
    assert sum(event["samples"] for event in slices) == len(samples)
    again = read_back(profile, "trace", max_trace_bytes=limit)
    assert sum(sum(each.weight) for each in again.samples.values()) == sum(samples.weight)


@pytest.mark.parametrize("is_foreseen", [False, True])
@pytest.mark.parametrize("callers", ["main;", ""])
def test_a_large_trace_fits_its_budget_and_says_so(monkeypatch, is_foreseen, callers):
    if is_foreseen:
        monkeypatch.setattr(budget, "_TRIAL_FROM_SAMPLES", 1000)
        monkeypatch.setattr(budget, "_TRIAL_ROWS", 100)
    rows = [(n, 11, callers + ("long" if n % 500 < 100 else f"f{n % 7}")) for n in range(5000)]
    profile = make_profile(rows)
    assert len(written(profile, "trace")) > 300_000

    text = written(profile, "trace", max_trace_bytes=50_000)
    assert len(text) <= 50_000
    slices = slices_of(text)
    assert [each["dur"] for each in slices if each["name"] == "long"] == [100_000] * 10
    assert sum(each["samples"] for each in slices) == 5000
    noted = json.loads(text)["metadata"]["perfboard"]
    assert 1000 < noted["folded_below_us"] <= 100_000
    assert "under 0.05 MB" in noted["warnings"][0]


def test_a_cpuprofile_has_its_keys_in_the_order_that_scanners_expect():
    document = json.loads(written(make_profile([(0, 11, "a")]), "cpuprofile"))
    assert list(document) == [
        "nodes",
        "startTime",
        "endTime",
        "samples",
        "timeDeltas",
        "$perfboard",
    ]


def test_several_threads_lie_end_to_end_under_their_names():
    text = written(make_profile([(0, 11, "a"), (0.5, 12, "b"), (90, 11, "a")]), "cpuprofile")
    assert cpuprofile_samples(text) == [
        (("t11 (10/11)", "a"), 0, 1000),
        (("t11 (10/11)", "a"), 1000, 1000),
        (("t12 (10/12)", "b"), 2000, 1000),
    ]
    noted = json.loads(text)["$perfboard"]
    assert noted["wall_clock"] is False and "not the wall clock" in noted["note"]


def test_many_threads_of_one_name_share_a_node_and_still_come_back(read_back):
    builder = start_profile([(n, 100 + n % 70, f"main;f{n % 3}") for n in range(200)])
    for thread in builder.threads[1:]:
        thread.name = "cc1"
    profile = builder.build()
    rows = cpuprofile_samples(written(profile, "cpuprofile"))
    assert Counter(path[0] for path, _, _ in rows) == {"t100 (10/100)": 3, "cc1 (69 threads)": 197}
    assert totals(read_back(profile, "cpuprofile")) == totals(profile)


def test_a_function_is_not_taken_for_an_event_of_chromes(read_back):
    profile = make_profile([(0, 11, "Layout;LayoutRow")])
    assert slices_of(written(profile, "trace"))[-1]["path"] == "Layout();LayoutRow"
    assert totals(read_back(profile, "trace")) == totals(profile)


def test_a_gap_is_idle_whichever_sample_a_tool_gives_a_delta_to():
    document = json.loads(written(make_profile([(0, 11, "a"), (50, 11, "b")]), "cpuprofile"))
    names = {node["id"]: node["callFrame"]["functionName"] for node in document["nodes"]}
    assert [names[node] for node in document["samples"]] == ["a", "(idle)", "(idle)", "b"]
    assert document["timeDeltas"] == [0, 1000, 48_999, 1]


def test_unsampled_time_on_the_cpu_is_not_called_idle():
    switches = [(-2, 11, "BLOCKED"), (-1, 11, "IN"), (60, 11, "BLOCKED"), (70, 11, "IN")]
    profile = make_profile([(0, 11, "a"), (50, 11, "b")], switches)
    rows = cpuprofile_samples(written(profile, "cpuprofile"))
    assert [path for path, time, _ in rows if 0 < time < 50_000] == [("(program)",)] * 2


@pytest.mark.parametrize("to", export.FORMATS)
def test_any_name_can_be_written(read_back, to):
    builder = start_profile([(0, 11, "a")])
    names = ['q"\\%d%s', "a;b\nc\x1b", "\udcff", "日本", "", "(root)x"]
    for number, name in enumerate(names, 1):
        stack = builder.stacks.add_path([Frame(name, f"/lib/{name}")])
        builder.samples["cpu-clock"].append(number * MS, 0, stack, MS)
    builder.threads[0].name = '%d"\udcff'
    profile = builder.build()
    text = written(profile, to)
    if to == "folded":
        assert [line.count(";") for line in text.decode().splitlines()] == [1] * 7
    elif to != "pprof":
        found = {frame.name for frame in read_back(profile, to).stacks.frames}
        assert found >= {names[0], names[1], "?", "日本"}


@pytest.mark.parametrize("to", OWN_FORMATS)
def test_frames_and_losses_come_back(read_back, to):
    builder = start_profile([(0, 11, "a")])
    frames = [
        Frame("run", "/opt/app", "/src/app.c", 12),
        Frame("run", "/other/app", inlined=True),
        Frame("[libc.so.6]", "/lib/libc.so.6", resolved=False),
        Frame("schedule", "[kernel.kallsyms]", kind=FrameKind.KERNEL),
    ]
    builder.samples["cpu-clock"].append(MS, 0, builder.stacks.add_path(frames), MS)
    builder.lost_samples, builder.metadata["arch"] = 7, "armv7l"
    builder.warn(skipped("samples were lost", "record again"))
    profile = builder.build()
    again = read_back(profile, to)
    assert totals(again) == totals(profile)
    assert (again.lost_samples, again.warnings) == (7, ["samples were lost (record again)"])
    assert again.metadata["arch"] == "armv7l"
    assert [(t.pid, t.tid, t.name, t.process_name) for t in again.threads] == [
        (10, 11, "t11", "app")
    ]


@pytest.mark.parametrize("to", ["trace", "trace-samples"])
@given(extents=st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30), st.booleans())))
def test_spans_marks_and_counters_have_their_own_tracks_and_come_back(read_back, to, extents):
    builder = start_profile([(0, 11, "a"), (1, 12, "b")])
    builder.spans = [
        Span(f"s{n % 2}", start * MS, length * MS, 0, int(crosses), crosses, {"n": n})
        for n, (start, length, crosses) in enumerate(extents)
    ]
    builder.marks = [Mark("ready", MS, 1), Mark("trigger: cpu>90", 2 * MS)]
    builder.counters = [Series("CPU", "CPU0", "%"), Series("queue", "depth", "", 10)]
    for counter in builder.counters:
        counter.time_ns.append(MS)
        counter.value.append(2.5)
    profile = builder.build()
    slices = slices_of(written(profile, to))
    assert not {e["tid"] for e in slices if e["cat"] == "blink.user_timing"} & {11, 12}

    def annotations(p):
        def tid(thread):
            return p.threads[thread].tid if thread >= 0 else None

        spans = [
            (
                s.args["n"],
                s.name,
                s.start_ns - p.start_ns,
                s.duration_ns,
                s.asynchronous,
                tid(s.thread),
                tid(s.end_thread),
            )
            for s in p.spans
        ]
        marks = [(m.name, m.time_ns - p.start_ns, tid(m.thread)) for m in p.marks]
        counters = [(c.group, c.name, c.unit, c.pid, list(c.value)) for c in p.counters]
        return sorted(spans), marks, counters, sorted(thread.tid for thread in p.threads)

    assert annotations(read_back(profile, to)) == annotations(profile)


@pytest.mark.parametrize("to", ["trace", "cpuprofile", "pprof"])
def test_weights_beyond_64_bits_are_refused(to):
    rows = [(0, 11, "a", 2**63 - 1), (1, 11, "a", 2**63 - 2), (2, 11, "a", 2**63 - 1)]
    profile = make_profile(rows, event="cycles", unit=COUNT_UNIT)
    if to == "cpuprofile":  # which has no such limit
        assert json.loads(written(profile, to))["endTime"] == 3 * 2**63 - 4
    else:
        with pytest.raises(InputError, match="64 bits"):
            written(profile, to)


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        (b'"format":1', b'"format":2', "another version"),
        (b'"unit":"ns"', b'"unit":7', "damaged"),
        (b'_samples":[1]', b'_samples":[1,0]', "edited or damaged"),
        (b'"sample_count":1', b'"sample_count":9', "edited or damaged"),
    ],
)
def test_notes_that_cannot_be_trusted_are_warned_of(tmp_path, old, new, warning):
    (tmp_path / "f").write_bytes(written(make_profile([(0, 11, "a")]), "trace").replace(old, new))
    assert warning in load(tmp_path / "f").warnings[0]


def test_a_trace_cannot_claim_billions_of_samples(tmp_path):
    text = written(make_profile([(0, 11, "a")]), "trace")
    (tmp_path / "f").write_bytes(text.replace(b'_samples":[1]', b'_samples":[9999999999]'))
    with pytest.raises(InputError, match="damaged"):
        load(tmp_path / "f")


@pytest.mark.parametrize("to", OWN_FORMATS)
def test_diagnostics_come_back_with_their_remedies(read_back, to):
    builder = start_profile([(0, 11, "a")])
    builder.diagnostics = [
        diagnose("shallow-stacks", "callers are missing", USE_DWARF, origin=Origin.SAMPLES),
        diagnose("unknown-symbols", "no names", GIVE_SYMBOLS, level=NOTE, origin=Origin.READING),
        skipped("3 lines were skipped", "save it again", "copy it again", subject="lines"),
        diagnose("size-limit", "only the daemon saw this", "raise the limit"),
    ]
    profile = builder.build()
    assert read_back(profile, to).diagnostics == profile.diagnostics[:3]


def test_what_a_writer_left_out_is_returned_and_is_missing_from_the_file_read_back(read_back):
    profile = make_profile([(n, 11, f"f{n % 7}") for n in range(200)])
    (folded,) = export.write(profile, io.BytesIO(), "trace", max_trace_bytes=8000)
    assert folded.origin is Origin.WRITING
    assert "--to trace-samples" in [action.flag for action in folded.actions]
    again = read_back(profile, "trace", max_trace_bytes=8000)
    assert again.diagnostics == [msgspec.structs.replace(folded, origin=Origin.READING)]


def test_a_file_with_only_sentences_for_warnings_keeps_them(tmp_path):
    document = json.loads(written(make_profile([(0, 11, "a")]), "cpuprofile"))
    document["$perfboard"]["warnings"] = ["Samples were lost. Lower the frequency."]
    (tmp_path / "f").write_text(json.dumps(document))
    assert load(tmp_path / "f").warnings == document["$perfboard"]["warnings"]


@pytest.mark.parametrize("is_complete", [False, True])
@pytest.mark.parametrize("to", OWN_FORMATS)
def test_an_events_role_comes_back(read_back, to, is_complete):
    builder = start_profile([(0, 11, "a"), (9, 11, "a")], [(2, 11, "BLOCKED"), (8, 11, "IN")])
    add_samples(builder, "cs:k", COUNT_UNIT, [(1.9, 11, "lock")])
    builder.samples["cs:k"].is_complete = is_complete
    profile = builder.build()

    def roles(again):
        return [(each.role, each.is_complete) for each in again.samples.values()]

    switches = (EventRole.SWITCH, is_complete)
    assert roles(read_back(select(profile, Selection(event="cs:k")), to)) == [switches]
    if to == "trace":
        assert roles(read_back(profile, to)) == [(EventRole.MEASUREMENT, False), switches]


def test_a_trace_of_switches_that_names_no_role_comes_back_as_one_event(tmp_path):
    switches = [(2, 11, "BLOCKED"), (8, 11, "IN")]
    profile = make_profile([(1.9, 11, "lock")], switches, "sched:sched_switch", COUNT_UNIT)
    document = json.loads(written(select(profile, Selection(event="sched:sched_switch")), "trace"))
    document["metadata"]["perfboard"].pop("role", None)
    (tmp_path / "f").write_text(json.dumps(document))
    assert list(load(tmp_path / "f").samples) == ["sched:sched_switch"]


def test_arguments_beyond_64_bits_are_written_whole():
    builder = start_profile([(0, 11, "a")])
    builder.marks.append(Mark("big", 0, 0, {"id": 2**70}))
    assert b'{"id":%d}' % 2**70 in written(builder.build(), "trace")
