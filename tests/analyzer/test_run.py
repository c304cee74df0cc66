import dataclasses

import msgspec

from perfboard_converters.model import Counter, RunInfo
from perfboard_converters.select import Selection
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.manifest import EventTotal, Manifest, Pass
from tests.analyzer.building import MS, Builder, answers, named, report


def total(name, value, scope="process", **rest):
    return {"name": name, "scope": scope, "total": value, "unit": "count", **rest}


def run_with(*totals, **manifest):
    profile = Builder().run(0, 1000, "main").build()
    stored = msgspec.convert({"id": "0007", "passes": [], **manifest}, Manifest)
    run = RunInfo(stored, Pass("process", ""), msgspec.convert(totals, list[EventTotal]))
    return dataclasses.replace(profile, run=run, diagnostics=stored.quality.findings)


def test_ratios_join_only_events_of_one_scope_and_level():
    profile = run_with(
        total("cycles", 2000, top_functions=[{"name": "heavy", "library": "", "share": 0.75}]),
        total("instructions", 1000),
        total("instructions", 9000, "system"),
        total("cache-references", 400, counted_share=0.5),
        total("cache-misses", 100),
        total("branches:u", 50),
        total("branch-misses", 5),
        total("LLC-loads", 0),
        total("LLC-load-misses", 0),
        total("dTLB-loads", 10),
        total("dTLB-load-misses", None, reason="this CPU has no such event"),
    )
    derived = [(r["name"], r["value"], r["estimated"]) for r in answers(profile)["derived"]]
    assert derived == [("instructions per cycle", 0.5, False), ("cache miss rate", 0.25, True)]
    text = report(profile)
    assert "In the target: instructions per cycle 0.50, cache miss rate about 25.0 %." in text
    assert "cycles process 2,000 heavy 75.0 %" in text
    assert "dTLB-load-misses process unavailable this CPU has no such event" in text


def test_top_functions_of_the_pass_that_was_read_come_from_its_samples():
    stored = {"sampled": True, "top_functions": [{"name": "[app]", "library": "", "share": 1}]}
    profile = run_with(total("cpu-clock", 5, **stored), total("cpu-clock", 9, "system", **stored))
    events = answers(profile)["events"]
    assert [event["top_functions"][0]["name"] for event in events] == ["main", "[app]"]


def test_whole_run_counts_are_not_shown_under_a_filter():
    profile, half = run_with(total("cycles", 2000)), Selection(end_ns=500 * MS)
    assert "events" not in answers(profile, selection=half)
    assert "a filter leaves them out" in report(profile, selection=half)


def test_a_bare_recording_has_totals_from_its_samples():
    builder = Builder().sample(0, "a", 300, event="cycles:P").sample(1, "b", 100, event="cycles:P")
    result = answers(builder.sample(0, "a", 800, event="instructions").build())
    assert named(result["events"])["cycles:P"]["top_functions"][0]["share"] == 0.75
    assert [(r["value"], r["estimated"]) for r in result["derived"]] == [(2, True)]


def test_the_trigger_leads_and_only_warnings_are_findings():
    entries = [
        {"code": "profiler-cpu", "level": "note", "message": "perf used 1 %", "remedy": ""},
        {"code": "lost-samples", "message": "records were lost", "remedy": "lower the frequency"},
    ]
    trigger = {"rule": "cpu>90", "detail": "CPU1 at 97 %", "time_ns": 600 * MS}
    profile = run_with(quality={"findings": entries}, trigger=trigger)
    result = answers(profile)
    assert result["findings"][0] == "Snapshot triggered at 0.600 s by cpu>90: CPU1 at 97 %."
    assert "records were lost" in result["findings"][-1]
    assert "perf used" not in str(result["findings"])
    assert result["run"]["trigger"]["at_us"] == 600_000
    assert report(profile).endswith("Note: perf used 1 %.")


def test_a_note_in_this_pass_does_not_hide_the_warning_of_another():
    cause = {"code": "unknown-symbols", "remedy": "give symbols", "origin": "reading"}
    profile = run_with(quality={"findings": [cause | {"message": "22%", "passes": ["system"]}]})
    note = msgspec.convert(cause | {"message": "2%", "level": "note"}, Diagnostic)
    findings = answers(dataclasses.replace(profile, diagnostics=[note]))["findings"]
    assert findings[-1] == "Caution: 22% (give symbols)."


def test_a_run_that_failed_says_so_first():
    first = answers(run_with(status="failed", error="perf died"))["findings"][0]
    assert "failed (perf died)" in first


def test_usage_over_time():
    counter = Counter("CPU", "CPU0", "%")
    counter.time_ns.extend(at * MS for at in (100, 400, 600, 900))
    counter.value.extend((0, 0, 100, 60))
    profile = dataclasses.replace(run_with(), counters=[counter])
    [usage] = answers(profile)["usage"]
    assert (usage["mean"], usage["max"], usage["max_at_us"]) == (40, 100, 600_000)
    assert "40.0 % 100 % 0.600 s CPU0 ▁▁█▅" in report(profile)
