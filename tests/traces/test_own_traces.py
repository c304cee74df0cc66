"""Traces that a program's own code writes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfboard
from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_converters.select import Selection
from perfboard_core.errors import InputError
from tests.schemas import validated
from tests.traces.files import DATA, event, read, time_by_stack

MS = 1_000_000


def answers(profile, **options):
    return validated("analyze", analyze(profile, AnalysisOptions(**options)).to_json())


def spans_of(report):
    return {each["name"]: each for each in report["spans"]}


def text_of(profile, **options):
    document = analyze(profile, AnalysisOptions(**options)).document()
    return repr(document.findings) + repr(document.sections)


@pytest.fixture(params=["as written", "converted"])
def hand_written(request, tmp_path):
    if request.param == "as written":
        return perfboard.load(DATA / "hand-written.json")
    assert perfboard.convert(DATA / "hand-written.json", tmp_path / "copy.json") == []
    return perfboard.load(tmp_path / "copy.json")


def test_slices_async_events_instants_and_metadata(hand_written):
    report = answers(hand_written, deadlines_ns={"render": 16 * MS})
    render, fetch = spans_of(report)["render"], spans_of(report)["fetchUser"]
    figures = [render[key] for key in ("count", "median_us", "worst_us", "misses")]
    assert figures == [20, 2000, 40_000, 1]
    assert render["worst_args"] == render["slowest"][0]["args"] == {"component": "Chart"}
    assert (fetch["worst_us"], fetch["category"]) == (300_000, "app")
    events = [(e["name"], e["kind"], e["start_us"]) for e in report["trace"]["named_events"]]
    assert events == [("fetchUser", "async", 0), ("ready", "instant", 300_000)]
    assert report["trace"]["metadata"] == {"buildNote": "nightly 42, cold cache"}
    assert not report["warnings"]
    shown = text_of(hand_written)
    assert all(word in shown for word in ("component: Chart", "fetchUser", "ready", "nightly 42"))


def test_time_outside_the_slices_is_unknown(hand_written):
    activity = answers(hand_written)["activity"]
    assert (activity["state"], activity["is_partly_unknown"]) == (None, True)


def test_a_range_judges_whole_slices_and_may_hold_none(hand_written):
    deadlines_ns = {"render": 16 * MS, "fetchUser": MS}
    report = answers(
        hand_written, deadlines_ns=deadlines_ns, selection=Selection(start_ns=980 * MS)
    )
    assert (spans_of(report)["render"]["worst_us"], report["absent_spans"]) == (
        40_000,
        ["fetchUser"],
    )
    assert any("no 'fetchUser' in the chosen range" in each for each in report["findings"])
    with pytest.raises(InputError, match="no span is named 'draw'"):
        answers(hand_written, deadlines_ns={"draw": MS})


def test_a_browsers_slice_has_statistics_only_for_a_deadline():
    profile = read([event("X", "Layout", n * 100, n, cat="devtools.timeline") for n in (1, 2, 30)])
    assert "spans" not in answers(profile)
    assert spans_of(answers(profile, deadlines_ns={"Layout": 10_000}))["Layout"]["misses"] == 1


@given(st.permutations(range(3)))
def test_a_common_word_is_the_programs_category_unless_a_browser_wrote_the_trace(order):
    events = [event(ph, "upload", ts, cat="gpu", id=1) for ph, ts in (("b", 0), ("e", 9))]
    assert [span.name for span in read(events).spans] == ["upload"]
    events.append(event("X", "RunTask", 0, 1, cat="toplevel"))
    assert read([events[at] for at in order]).spans == []


def test_the_args_of_a_begin_and_its_end_are_joined_and_an_end_needs_no_name():
    profile = read(
        [
            event("B", "query", 0, args={"sql": "x", "rows": 0}),
            event("E", "", 5, args={"rows": 7}),
            event("b", "load", 0, cat="net", id=1),
            event("b", "step", 1, cat="net", id=1),
            *(event("e", "", ts, cat="net", id=1) for ts in (3, 8)),
        ]
    )
    spans = spans_of(answers(profile))
    assert spans["query"]["worst_args"] == {"sql": "x", "rows": 7}
    assert (spans["load"]["worst_us"], spans["step"]["worst_us"]) == (8, 2)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@given(VALUES, st.sampled_from(["note", "startTime", "otherData"]))
def test_any_args_and_metadata_survive_convert(tmp_path_factory, value, key):
    args, path = {"v": value}, tmp_path_factory.getbasetemp() / "any-args.json"
    events = [event(ph, ph, 10, 1, id=1, args=args) for ph in "XiB"]
    events += [event(ph, "b", 10, id=1, args=args) for ph in "be"]
    perfboard.convert(read({key: value, "metadata": args, "traceEvents": events}), path)
    written = json.loads(path.read_text())
    assert (written[key], written["metadata"]["v"]) == (value, value)
    copied = {e["name"]: e["args"] for e in written["traceEvents"] if e["ph"] not in "Me"}
    assert copied == dict.fromkeys("XiBb", args)


def test_what_is_beyond_the_limits_is_named(tmp_path):
    deep = json.loads("[" * 100 + "]" * 100)
    events = [event("X", "a", 0, 5, args={"v": deep}), event("i", "b", 1, args={"v": deep})]
    profile = read({"traceEvents": [*events, event("s", "flow", 2)], "dump": "x" * 2**21})
    report = answers(profile)
    assert "levels deep" in spans_of(report)["a"]["worst_args"]["(not shown)"]
    assert report["trace"]["omitted_metadata"] == ["dump"]
    warnings = " ".join(perfboard.convert(profile, tmp_path / "copy.json"))
    assert all(word in warnings for word in ("`args` over", "flow", "not copied: dump"))


@pytest.mark.parametrize("is_converted", [False, True])
def test_clangs_totals_are_summaries(tmp_path, is_converted):
    path = DATA / "clang-totals.json"
    if is_converted:
        perfboard.convert(path, path := tmp_path / "copy.json")
    report = answers(perfboard.load(path))
    assert (report["activity"]["active_us"], len(report["threads"])) == (10**6, 1)
    assert (report["functions"][0]["name"], report["functions"][0]["self_us"]) == ("Frontend", 6e5)
    assert report["trace"]["summaries"][1] == {"name": "Frontend", "count": 1, "total_us": 600_000}


def test_fractions_of_times_since_1970_nest_exactly():
    report = answers(perfboard.load(DATA / "epoch-fractions.json"))
    times = {each["name"]: each["self_us"] for each in report["functions"]}
    assert (times, report["warnings"]) == ({"b": 70, "a": 30.25, "outer": 0}, [])


@given(st.lists(st.integers(3000, 90_000), min_size=2))
def test_neighbours_whose_times_were_rounded_do_not_overlap(tmp_path_factory, lengths_ns):
    start_ns, events = 1_700_000_000 * 10**9, []
    for length_ns in lengths_ns:
        events.append(event("X", "step", start_ns / 1000, length_ns / 1000))
        start_ns += length_ns
    report = answers(profile := read(events))
    assert ([each["frames"] for each in report["stacks"]], report["warnings"]) == ([["step"]], [])
    assert perfboard.convert(profile, tmp_path_factory.getbasetemp() / "rounded.json") == []


def test_samples_with_stack_frames():
    profile = perfboard.load(DATA / "samples-and-stackframes.json")
    assert time_by_stack(profile) == {"render": 30_000, "save": 10_000, "(idle)": 10_000}
    assert ([thread.name for thread in profile.threads], profile.warnings) == (["js"], [])
    report = answers(profile)
    assert (report["duration_us"], report["activity"]["load"]) == (50_000, 0.8)


def test_a_function_is_one_wherever_it_was_sampled_and_weights_count_a_named_event():
    frames = {
        str(line): {"name": f"run(app.js:{line}:3)", "funcLine": "2", "funcColumn": "1"}
        for line in (5, 6)
    }
    samples = [{"name": "cycles", "ts": sf, "sf": sf, "weight": 40} for sf in (5, 6, 7)]
    report = answers(read({"stackFrames": frames, "samples": [*samples, {"ts": 9}]}))
    run, missing = report["functions"]
    assert (run["name"], run["file"], run["line"], run["self_weight"]) == ("run", "app.js", 2, 80)
    assert (missing["name"], len(report["warnings"])) == ("(missing node)", 2)
    with pytest.raises(InputError, match="cycle"):
        read({"stackFrames": {"1": {"parent": 1}}, "samples": [{"ts": 0, "sf": 1}]})


@pytest.mark.parametrize("category", ["node.db", "v8bridge", "toplevelMenu"])
def test_a_category_that_only_looks_like_an_engines_is_the_programs(category):
    events = [event("X", "Pool::RunTask", 0, 5, cat=category), event("i", "ready", 900, cat="ui")]
    report = answers(read(events))
    assert [each["name"] for each in report["trace"]["named_events"]] == ["ready"]
    assert (list(spans_of(report)), report["activity"]["state"]) == (["Pool::RunTask"], None)


@pytest.mark.parametrize("comes_first", [False, True])
def test_metadata_may_have_the_keys_of_a_cpuprofile(comes_first):
    facts = {"nodes": ["a", "b"], "head": {"commit": "1f"}, "samples": [1], "timestamps": ["x"]}
    events = {"traceEvents": [event("X", "a", 0, 5)], "profile": {"name": "release"}}
    profile = read(facts | events if comes_first else events | facts)
    assert answers(profile)["trace"]["metadata"] == facts | {"profile": {"name": "release"}}


@pytest.mark.parametrize("is_converted", [False, True])
@pytest.mark.parametrize("phase", "BXb")
def test_a_deadline_is_not_said_to_be_met_by_what_never_ends(tmp_path, phase, is_converted):
    events = [event(phase, name, 10, id=1, args={"n": 2}) for name in ("frame", "hang")]
    profile = read([event("X", "frame", 0, 5), *events, event("i", "last", 10**6)])
    if is_converted:
        perfboard.convert(profile, tmp_path / "copy.json")
        profile = perfboard.load(tmp_path / "copy.json")
    deadlines_ns = {"frame": MS, "hang": MS}
    report = answers(profile, deadlines_ns=deadlines_ns)
    unended = [(each["name"], each["args"]) for each in report["trace"]["unended"]]
    assert unended == [("frame", {"n": 2}), ("hang", {"n": 2})]
    assert report["findings"][0].endswith("Not judged: 1 more with no end in the trace.")
    assert report["findings"][1].startswith("Whether 'hang' met its deadline is unknown")
    later = answers(profile, deadlines_ns=deadlines_ns, selection=Selection(start_ns=MS))
    assert later["findings"][1] == report["findings"][1]


def test_what_only_touches_a_range_is_not_in_it():
    events = [event("X", "frame", ts, 1000) for ts in (0, 2000)]
    events += [event(ph, "load", ts, id=1) for ph, ts in (("b", 0), ("e", 1000))]
    selection, deadlines_ns = Selection(start_ns=MS, end_ns=2 * MS), {"frame": 1, "load": 1}
    report = answers(read(events), selection=selection, deadlines_ns=deadlines_ns)
    assert report["absent_spans"] == ["frame", "load"]


@pytest.mark.parametrize(("category", "names"), [("net", {"load"}), ("game", {"frame"})])
def test_a_category_chooses_among_async_events_too(category, names):
    events = [event(ph, "load", ts, id=1, cat="net") for ph, ts in (("b", 0), ("e", 9))]
    events += [
        event("X", "frame", 0, 5, cat="game"),
        event("X", "m", 0, 5, cat="blink.user_timing"),
    ]
    report = answers(read(events), selection=Selection(categories=category))
    assert spans_of(report).keys() == {*names, "m"}


def test_a_trace_of_async_events_alone(tmp_path):
    ends_us = enumerate([10, 10, 900])
    profile = read(
        [event(ph, "get", ts, id=n) for n, us in ends_us for ph, ts in (("b", 0), ("e", us))]
    )
    shown = text_of(profile)
    assert "Slow spans" in shown
    assert "Not running" not in shown  # nothing says what its thread did
    assert perfboard.convert(profile, tmp_path / "copy.json") == []


@pytest.mark.parametrize("name", ["Profile", "TimeStamp"])
def test_an_instant_may_have_the_name_of_a_browsers_event(name):
    profile = read([event("i", name, 1, args={"data": 5})])
    assert ([(m.name, m.args) for m in profile.marks], profile.warnings) == (
        [(name, {"data": 5})],
        [],
    )


def test_a_comparison_says_that_a_slice_with_a_deadline_never_ends():
    profile = read([event("X", "work", 0, 5), event("B", "hang", 6)])
    found = compare([profile], [profile], CompareOptions(deadlines_ns={"hang": MS})).result
    assert any("no 'hang' that ends" in warning for warning in found.warnings)
