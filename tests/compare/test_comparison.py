import pickle
import re
from dataclasses import replace
from pathlib import Path

import pytest

from perfboard_analyzer.compare import CompareOptions, compare, conditions
from perfboard_analyzer.results.comparison import Outcome
from perfboard_converters.assessment import assess
from perfboard_converters.model import GC_FRAME, IDLE_FRAME, Frame, FrameKind, RunInfo
from perfboard_converters.select import Selection
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError
from perfboard_core.manifest import EventTotal, Manifest, Pass
from tests.compare.made_up import MS, sampled, with_counter, with_spans
from tests.schemas import validated
from tests.support import REPOSITORY

GATE = CompareOptions(fail_over_percent=10)


def one_each(before, after, options=GATE):
    return compare([sampled(before)], [sampled(after)], options)


def own(comparison):
    return {each.name: each.self_weight for each in comparison.sampled.functions}


def failed(comparison):
    return [(each.name, each.measure) for each in comparison.regressions]


def json_of(comparison):
    return validated("compare", comparison.to_json())


def warned(comparison):
    return " ".join(comparison.result.warnings)


def test_when_one_function_slows_the_others_are_not_faster():
    result = one_each({"main;a": 2000, "main;b": 2000}, {"main;a": 4000, "main;b": 2000})
    assert (own(result)["a"].percent, own(result)["a"].outcome) == (100, Outcome.SLOWER)
    assert (own(result)["b"].percent, own(result)["b"].outcome) == (0, Outcome.NOISE)
    assert failed(result) == [("active work", "total"), ("a", "self")]
    assert result.document().findings[0].startswith("Failed")


def test_time_is_compared_across_sampling_rates():
    result = compare([sampled({"a": 1000})], [sampled({"a": 4000}, weight=MS // 4)])
    assert result.sampled.total.percent == 0


def test_the_gate_needs_the_whole_interval_over_the_limit():
    result = one_each({"a": 5000}, {"a": 5600})
    assert result.sampled.total.outcome is Outcome.SLOWER
    assert not result.regressions
    assert "not ruled out" in result.document().findings[1]


def test_a_small_function_fails_only_if_asked():
    before, after = {"big": 9000, "small": 20}, {"big": 9000, "small": 150}
    assert own(one_each(before, after))["small"].outcome is Outcome.SLOWER
    assert not one_each(before, after).regressions
    options = CompareOptions(fail_over_percent=10, material_percent=1)
    assert failed(one_each(before, after, options)) == [("small", "self")]


def test_a_slowdown_spread_over_many_callees_is_charged_to_their_caller():
    before = {"main;rest": 9000} | {f"main;parse;f{i}": 10 for i in range(100)}
    after = {"main;rest": 9000} | {f"main;parse;f{i}": 16 for i in range(100)}
    assert failed(one_each(before, after)) == [("parse", "total")]


def test_a_burst_of_interrupts_does_not_fail():
    def with_interrupts(count):
        outer = (Frame("work"), Frame("handle_softirqs", kind=FrameKind.KERNEL))
        inner = [Frame(f"driver{i}", kind=FrameKind.KERNEL) for i in range(10)]
        return {"work": 6000} | {(*outer, frame): count for frame in inner}

    assert not one_each(with_interrupts(3), with_interrupts(20)).regressions


def test_recursion_counts_once():
    (function,) = one_each({"f;f;f": 10}, {"f;f": 10}).sampled.functions
    assert (function.total_weight.before, function.total_weight.after) == (10 * MS, 10 * MS)


def test_idle_is_not_work_but_more_garbage_collection_fails():
    before = {"a": 1000, (IDLE_FRAME,): 100, (GC_FRAME,): 100}
    assert not one_each(before, before | {(IDLE_FRAME,): 3000}).regressions
    assert failed(one_each(before, before | {(GC_FRAME,): 400})) == [(GC_FRAME.name, "self")]


def test_new_and_vanished_functions():
    result = one_each({"a": 1000, "old": 200}, {"a": 1000, "new": 200})
    assert failed(result) == [("new", "self")]
    assert "old is seen only before: 200 ms." in result.document().findings
    functions = json_of(result)["functions"]
    new = next(each["self"] for each in functions if each["name"] == "new")
    assert (new["before_us"], new["after_us"], new["percent"]) == (0, 200_000, None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Frame("f", "/old/app", "a.c", 10), Frame("f", "/new/app2", "a.c", 14)),
        (Frame("f", "app"), Frame("f", "app", inlined=True)),
        (Frame("[app]", "/app", resolved=False), Frame("[app2]", "/app2", resolved=False)),
    ],
)
def test_a_rebuilt_function_is_the_same_function(old, new):
    result = one_each({(old,): 500}, {(new,): 500})
    assert [change.percent for change in own(result).values()] == [0]


def test_functions_that_share_a_name_stay_apart():
    def frames(folder):
        return [(Frame("init", f"{folder}/{library}"),) for library in ("a.so", "b.so")]

    before = dict(zip(frames("/v1"), (500, 500), strict=True))
    after = dict(zip(frames("/v2"), (900, 100), strict=True))
    changes = one_each(before, after).sampled.functions
    assert {each.library: each.self_weight.percent for each in changes} == {
        "/v2/a.so": 80,
        "/v2/b.so": -80,
    }


def test_anonymous_functions_whose_lines_moved_are_pooled_and_not_called_new():
    def at(*lines):
        return {(Frame("(anonymous)", file="app.js", line=line),): 400 for line in lines}

    result = one_each(at(1, 20, 30), at(1, 22, 32))
    assert {(f.line, f.self_weight.percent) for f in result.sampled.functions} == {
        (1, 0),
        (0, 0),
    }


def test_several_runs_give_their_mean_and_a_lone_run_borrows_their_spread():
    before = [sampled({"a": count}) for count in (2000, 3000, 4000)]
    result = compare(before, [sampled({"a": 4000})])
    assert (result.sampled.total.before, result.sampled.total.outcome) == (3000 * MS, Outcome.NOISE)
    assert "lone run" in " ".join(result.result.notes)


def test_regressions_can_be_returned_from_another_process():
    regressions = one_each({"a": 2000}, {"a": 4000}).regressions
    assert regressions
    assert pickle.loads(pickle.dumps(regressions)) == regressions


def test_like_runs_give_no_warning():
    def run(idle_mhz):
        profile = sampled({"a": 1000}, ended_by="exit")
        profile = with_counter(profile, "Frequency", "CPU0", "MHz", [1500, 1500])
        return with_counter(profile, "Frequency", "CPU1", "MHz", [idle_mhz, idle_mhz])

    result = compare([run(400)], [run(1200)]).result
    assert result.warnings == result.diagnostics == []


def test_an_inputs_diagnostic_is_given_once_with_the_sides_that_have_it():
    def run(*messages):
        found = [skipped(message, "fix it", subject=message[-3:]) for message in messages]
        return replace(sampled({"a": 100}), diagnostics=found)

    result = compare([run("cut off", "2 bad"), run("cut off")], [run("cut off", "9 bad")]).result
    assert result.warnings == [
        "Before and after: cut off (fix it)",
        "Before: 2 bad (fix it)",
        "After: 9 bad (fix it)",
    ]
    assert [each.remedy for each in result.diagnostics] == ["fix it"] * 3


def test_the_page_on_comparing_lists_every_code():
    modules = Path(conditions.__file__).parent.glob("*.py")
    source = "".join(module.read_text(encoding="utf-8") for module in modules)
    page = (REPOSITORY / "docs" / "compare.md").read_text(encoding="utf-8")
    codes = set(re.findall(r'\bwarning\(\s*"([a-z-]+)"', source))
    assert codes == set(re.findall(r"^\| `([a-z]+-[a-z-]+)` \|", page, re.MULTILINE))


def test_unlike_conditions_are_warned_of():
    def run(count, mhz, degrees):
        profile = sampled({"a": count}, ended_by="duration")
        profile = with_counter(profile, "Frequency", "CPU0", "MHz", [mhz, mhz])
        return with_counter(profile, "Temperature", "soc", "°C", [degrees, degrees])

    before, after = run(1000, 1500, 45), replace(run(1500, 1000, 82), lost_samples=12)
    diagnostics = json_of(compare([before], [after]))["diagnostics"]
    assert [(each["code"], each["level"]) for each in diagnostics if each["remedy"]] == [
        ("different-lengths", "warning"),
        ("fixed-length", "warning"),
        ("different-frequencies", "warning"),
        ("different-temperatures", "warning"),
        ("lost-samples", "warning"),
    ]
    text = warned(compare([before], [after]))
    assert "1,500 MHz before and 1,000 MHz after" in text
    assert "45 °C before and 82 °C after" in text
    assert "1.00 s before and 1.50 s after" in text
    assert "Both sides were cut at a fixed length" in text
    assert "After: 12 samples were lost" in text


def test_lost_samples_are_summed_and_keep_the_remedy_of_their_pass():
    whole = sampled({"a": 100})
    run = RunInfo(Manifest(passes=[]), Pass("second", ""))
    lossy = replace(whole, lost_samples=6, run=run)
    lossy = replace(lossy, diagnostics=assess(lossy))
    result = compare([whole, whole], [lossy, lossy]).result
    (lost,) = (each for each in result.diagnostics if each.code == "lost-samples")
    assert lost.message.startswith("After: 12 samples were lost")
    assert lost.remedy == "lower the frequency with --second-frequency, or use a faster disk"


def test_every_warning_gives_its_remedy():
    before = with_spans(frames_ms(4), profile=sampled({"a": 100}, ended_by="duration"))
    after = with_spans([1], "tick", with_spans(frames_ms(4)))
    result = compare([before], [after], GATE).result
    codes = {each.code for each in result.diagnostics}
    assert codes >= {"one-side-cut", "unmatched-spans", "few-spans", "only-spans"}
    for diagnostic, warning in zip(result.diagnostics, result.warnings, strict=True):
        assert diagnostic.remedy in warning


def test_different_events_are_shown_but_not_judged():
    time, cycles = sampled({"a": 100}), sampled({"a": 900}, "cycles", "count")
    result = compare([time], [cycles])
    assert "different events, cpu-clock and cycles" in warned(result)
    assert json_of(result)["total"] == {
        "before_us": 100_000,
        "after_weight": 900 * MS,
        "percent": None,
        "low_percent": None,
        "high_percent": None,
        "verdict": "not judged",
    }
    with pytest.raises(InputError, match="cannot judge cpu-clock against cycles"):
        compare([time], [cycles], GATE)
    with pytest.raises(InputError, match="before runs differ in event"):
        compare([time, cycles], [time])


@pytest.mark.parametrize(
    "parts", [((None, 1000 * MS), (3000 * MS, None)), ("load#1", "load#2")], ids=str
)
def test_two_parts_of_one_input(parts):
    profile = sampled({"load;read": 1000, "wait": 2000, "load;parse": 1000})
    result = compare([profile], [profile], CompareOptions(parts=parts))
    figures = {name: (c.before / MS, c.after / MS) for name, c in own(result).items()}
    assert figures == {"read": (1000, 0), "parse": (0, 1000), "load": (0, 0)}
    assert len(profile.samples["cpu-clock"]) == 4000


def test_a_filter_that_matches_nothing_names_the_side():
    with pytest.raises(InputError, match="before: no thread matches 'gui'"):
        one_each({"a": 1}, {"a": 1}, CompareOptions(selection=Selection(threads=["gui"])))


def frames_ms(count, slow=0):
    return [10 + index % 10 / 10 for index in range(count - slow)] + [50] * slow


DEADLINE = CompareOptions(fail_over_percent=10, deadlines_ns={"frame": 33 * MS})


def test_a_latency_regression_fails_though_cpu_time_is_unchanged():
    before = with_spans(frames_ms(1000), profile=sampled({"a": 1000}))
    after = with_spans(frames_ms(1000, slow=30), profile=sampled({"a": 1000}))
    result = compare([before], [after], DEADLINE)
    assert failed(result) == [("frame", "miss_rate"), ("frame", "p99"), ("frame", "worst")]
    (span,) = json_of(result)["spans"]
    assert span["misses"] == {"before": 0, "after": 30}
    assert (span["p99"]["before_us"], span["p99"]["after_us"]) == (10_900, 50_000)
    assert span["median"]["verdict"] == "within noise"
    assert not compare([after], [before], DEADLINE).regressions


def test_a_slower_median_fails():
    slower = [duration * 1.3 for duration in frames_ms(50)]
    assert ("frame", "median") in failed(
        compare([with_spans(frames_ms(50))], [with_spans(slower)], GATE)
    )


def test_one_outlier_is_shown_but_does_not_fail():
    result = compare([with_spans(frames_ms(1000))], [with_spans(frames_ms(1000, 1))], DEADLINE)
    assert json_of(result)["spans"][0]["worst"]["after_us"] == 50_000
    assert not result.regressions


def test_too_few_spans_are_said_to_be_so_and_the_number_advised_is_enough():
    def both(count):
        return compare([with_spans(frames_ms(count))], [with_spans(frames_ms(count))], DEADLINE)

    assert "judge their median, 99th percentile, worst case, share of missed" in warned(both(4))
    assert "(100 before, 100 after) to judge their 99th percentile." in warned(both(100))
    assert "Too few" not in warned(both(both(100).result.spans[0].needed))


def test_spans_that_cannot_be_compared():
    frames, ticks = with_spans([1, 2]), with_spans([1, 2], "tick")
    with pytest.raises(InputError, match="nothing to compare"):
        compare([frames], [ticks])
    with pytest.raises(InputError, match="no span is named 'frame'; there are only: tick"):
        compare([ticks], [ticks], DEADLINE)
    gone = compare([with_spans([1], profile=sampled({"a": 9}))], [sampled({"a": 9})], DEADLINE)
    assert "on one side only, so they are not judged: frame" in warned(gone)


def test_counted_events_stand_side_by_side():
    def counted(total):
        profile = sampled({"a": 10}, ended_by="exit")
        totals = [EventTotal("cycles", "process", total=total)]
        return replace(profile, run=replace(profile.run, event_totals=totals))

    runs = [counted(total) for total in (100, 300, None)]
    (table,) = compare(runs[:2], runs[2:]).document().sections[0].blocks
    assert table.rows[-1][:3] == ["cycles (process, whole run)", (200, "200"), ""]


def test_several_runs_of_one_measured_slice_can_fail():
    def runs(length_ms):
        return [sampled({"task": 1}, "slices", weight=(length_ms + i) * MS) for i in range(5)]

    assert ("task", "self") in failed(compare(runs(100), runs(300), GATE))
    assert not compare(runs(100), runs(102), GATE).regressions
