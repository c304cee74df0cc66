"""A browser's pages, input latency and layout shifts."""

import io

import pytest

import perfboard
from perfboard_analyzer.report.text import write_text
from perfboard_converters.select import Selection
from tests.traces.files import DATA, event, read, thread_name
from tests.traces.test_own_traces import MS, answers

TIMELINE = "devtools.timeline"


def data(name, ts, ph="I", pid=1, **values):
    return event(ph, name, ts, 1, cat=TIMELINE, pid=pid, args={"data": values})


def renderer(pid, url, *tasks_ms):
    tasks = [
        event("X", "RunTask", n * 10**6, ms * 1000, pid=pid, cat=TIMELINE)
        for n, ms in enumerate(tasks_ms, 1)
    ]
    return [
        thread_name("CrRendererMain", pid=pid),
        data("CommitLoad", 0, "X", pid, url=url),
        *tasks,
    ]


def timing(kind, start_ms, first_ms, last_ms, end_ms, interaction=7):
    values = {"timeStamp": start_ms, "processingStart": first_ms, "processingEnd": last_ms}
    values |= {"type": kind, "interactionId": interaction, "duration": end_ms - start_ms}
    begin = data("EventTiming", start_ms * 1000, "b", **values) | {"id": kind}
    return [begin, data("EventTiming", end_ms * 1000, "e") | {"id": kind}]


def test_input_latency_is_split_and_names_the_task_before_it():
    report = answers(perfboard.load(DATA / "input-delay.json"))
    (key,) = report["trace"]["input"]["interactions"]
    parts = [key[f"{part}_us"] for part in ("dur", "delay", "processing", "presentation")]
    assert parts == [380_000, 361_000, 6000, 13_000]
    assert (key["delayed_by"]["dur_us"], key["delayed_by_us"]) == (400_000, 360_000)
    assert "361 ms waiting" in report["findings"][0]


def test_the_events_of_one_press_are_one_interaction():
    events = [*timing("pointerdown", 10, 12, 13, 90), *timing("click", 11, 20, 70, 90)]
    events += [
        *timing("mousemove", 1, 2, 3, 900, interaction=0),
        timing("keyup", 95, 96, 97, 99)[0],
    ]
    found = answers(read(events))["trace"]["input"]["interactions"]
    assert [(e["type"], e["dur_us"], e["processing_us"]) for e in found] == [
        ("pointerdown", 80_000, 58_000),
        ("keyup", 4000, 1000),
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_a_press_that_is_named_after_a_later_handler_keeps_the_earlier_ones(order):
    pairs = [timing("keydown", 10, 12, 15, 90), timing("keypress", 10, 15, 70, 90)][::order]
    (key,) = answers(read([*pairs[0], *pairs[1]]))["trace"]["input"]["interactions"]
    assert (key["type"], key["delay_us"], key["processing_us"]) == ("keypress", 2000, 58_000)


def test_renderers_are_named_and_the_browsers_own_are_apart():
    inspected = data("TracingStartedInBrowser", 0, frames=[{"processId": 2, "url": "about:blank"}])
    events = [inspected, *renderer(2, "https://shop.test/?q=1", 60, 70)]
    events += [*renderer(3, "chrome://omnibox/", 900), *renderer(4, "https://other.test/", 500)]
    report = answers(read(events))
    pages = [task["page"] for task in report["trace"]["long_tasks"]]
    assert pages == ["https://other.test/", *["https://shop.test/?q=1"] * 2]
    assert [task["dur_us"] for task in report["trace"]["browser_long_tasks"]] == [900_000]
    assert report["findings"][0].startswith(
        "2 long tasks held the main thread of https://shop.test/ "
    )
    assert "1 in other pages and 1 in the browser's own" in report["findings"][0]


def test_the_browsers_own_page_can_be_the_subject():
    (task,) = answers(read(renderer(3, "chrome://settings/", 90)))["trace"]["long_tasks"]
    assert task["page"] == "chrome://settings/"


def test_cumulative_layout_shift_is_the_worst_burst_of_unexpected_shifts():
    def shift(time_s, score, **more):
        return data("LayoutShift", time_s * 10**6, weighted_score_delta=score, **more)

    events = [
        shift(1, 0.1),
        shift(1.5, 0.2),
        shift(1.6, 0.9, had_recent_input=True),
        shift(3, 0.25),
    ]
    report = answers(read([*renderer(1, "https://shop.test/"), *events]))
    assert report["trace"]["layout_shifts"]["cls"] == pytest.approx(0.3)
    assert "CLS is 0.30" in report["findings"][0]


def test_the_findings_fit_one_screen_and_the_worst_leads():
    events = [*renderer(1, "https://shop.test/", 400), *timing("keydown", 1040, 1401, 1407, 1420)]
    for name in "abcdef":
        lengths = enumerate([1000, 1000, 1000, 1000, 90_000])
        measure = {"cat": "blink.user_timing", "tid": ord(name)}
        events += [event("X", name * 70, n * 10**5, us, **measure) for n, us in lengths]
    analysis, screen = perfboard.analyze(read(events)), io.StringIO()
    write_text(analysis.document(), screen, width=80)
    head = "\n\n".join(screen.getvalue().split("\n\n")[:2]).splitlines()
    assert len(head) <= 24
    assert "`keydown`" in head[3]
    assert "more findings" in head[-1]
    assert analysis.document(5).findings == analysis.result.findings


@pytest.mark.parametrize("selection", [Selection(start_ns=300 * MS), Selection(end_ns=100 * MS)])
def test_a_range_does_not_shorten_the_task_behind_an_input(selection):
    report = answers(perfboard.load(DATA / "input-delay.json"), selection=selection)
    (key,) = report["trace"]["input"]["interactions"]
    assert (key["delayed_by"]["dur_us"], key["delayed_by_us"]) == (400_000, 360_000)
