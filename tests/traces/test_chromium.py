"""A trace fresh from Chromium, of a page whose faults are known."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support import REPOSITORY, require, run_cli

pytestmark = pytest.mark.browser

CATEGORIES = [
    "devtools.timeline",
    "blink.user_timing",
    "blink.console",
    "loading",
    "v8.execute",
    "v8",
    "cppgc",
    "disabled-by-default-devtools.timeline",
    "disabled-by-default-devtools.timeline.stack",
    "disabled-by-default-v8.cpu_profiler",
]
SCRIPT = """const box = document.querySelector("button");
function thrash() { for (let i = 30; i--;) { box.style.width = 99 + i + "px"; box.offsetTop; } }
function stall() { for (let t = Date.now(); Date.now() - t < 300;) for (let i = 1e6; i--;); }
box.onclick = function onClick() {
  performance.mark("code/willClick");
  thrash();
  console.time("ct");
  stall();
  console.timeEnd("ct");
  performance.measure("click", "code/willClick");
  gc();
};
function hog() { stall(); }
function shift() { box.style.marginTop = "200px"; }
// A press is named after its slowest handler, so one of them is made slow.
document.onkeypress = function onKey() { performance.mark("key"); stall(); };
"""
SHIFT = """new Promise((seen) => {
  new PerformanceObserver(() => seen()).observe({type: "layout-shift"});
  shift();
})"""
ENGINE = """
import {analyzeTrace} from "@paulirish/trace_engine/analyze-trace.mjs";
const {data} = (await analyzeTrace(process.env.TRACE)).parsedTrace;
console.log(JSON.stringify({
  cls: data.LayoutShifts.sessionMaxScore,
  interactions: data.UserInteractions.interactionEventsWithNoNesting.map(
    (e) => [e.type, e.ts, e.dur, e.inputDelay, e.mainThreadHandling, e.presentationDelay]),
}));
"""


@pytest.fixture(scope="module")
def trace_file(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    require(shutil.which("chromium"), "chromium is not installed")
    folder = tmp_path_factory.mktemp("page")
    (folder / "app.js").write_text(SCRIPT)
    (folder / "page.html").write_text('<button>Go</button><script src="app.js"></script>')
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--js-flags=--expose-gc"]
        )
        page = browser.new_page()
        browser.start_tracing(page=page, path=folder / "trace.json", categories=CATEGORIES)
        page.goto((folder / "page.html").as_uri())
        page.wait_for_function("performance.getEntriesByType('paint').length")
        page.evaluate(SHIFT)
        page.click("button")
        page.evaluate("setTimeout(hog)")
        page.keyboard.press("a")
        page.wait_for_timeout(2000)  # samples are written a hundred at a time
        browser.stop_tracing()
    return folder / "trace.json"


@pytest.fixture(scope="module")
def report(trace_file):
    result = run_cli("analyze", trace_file, "--json", "--region", "ct", check=True)
    return json.loads(result.stdout)


def test_the_slow_click_is_explained(report):
    trace = report["trace"]
    (click,) = [handler for handler in trace["input"]["slow"] if handler["type"] == "click"]
    tasks = [task for task in trace["long_tasks"] if task["thread"] == click["thread"]]
    (task,) = [t for t in tasks if 0 <= click["ts_us"] - t["ts_us"] <= t["dur_us"]]
    (stall,) = [function for function in task["functions"] if function["name"] == "stall"]
    assert stall["line"] == 3
    assert stall["self_us"] > 200_000
    (call,) = [call for call in trace["function_calls"] if call.get("function") == "onClick"]
    assert (call["url"].rpartition("/")[2], call["line"]) == ("app.js", 4)


def test_forced_layout_names_its_script(report):
    forced = max(report["trace"]["forced_layouts"], key=lambda task: task["layouts"])
    assert forced["layouts"] == 30
    assert (forced["script"]["function"], forced["script"]["line"]) == ("thrash", 2)


def test_user_timing_roles_and_garbage(report):
    trace = report["trace"]
    timing = {entry["name"]: entry for entry in trace["user_timing"]}
    assert timing["click"]["dur_us"] > 299_000
    assert timing["code/willClick"]["kind"] == "mark"
    assert {"Browser", "Renderer"} <= {process["role"] for process in trace["process_times"]}
    assert trace["gc"]["by_kind"]["MajorGC"]["count"] >= 1
    assert trace["gc"]["by_kind"]["cppgc"]["count"] >= 1


def test_input_latency_and_layout_shifts_are_those_of_devtools(trace_file, report):
    viewers = REPOSITORY / "tests" / "viewers"
    require(
        (viewers / "node_modules" / "@paulirish").is_dir(), "run `npm install` in tests/viewers"
    )
    command = ["node", "--input-type=module", "-e", ENGINE]
    environment = os.environ | {"TRACE": str(trace_file)}
    theirs = json.loads(subprocess.check_output(command, cwd=viewers, env=environment))
    ours = sorted(report["trace"]["input"]["interactions"], key=lambda each: each["ts_us"])
    assert {"keypress", "pointerdown"} <= {each["type"] for each in ours}
    keys = ("ts_us", "dur_us", "delay_us", "processing_us", "presentation_us")
    for each, (kind, *times_us) in zip(ours, theirs["interactions"], strict=True):
        assert each["type"] == kind
        assert [each[key] for key in keys] == pytest.approx(times_us, abs=1)
    assert report["trace"]["layout_shifts"]["cls"] == pytest.approx(theirs["cls"])
    assert theirs["cls"] > 0


def test_the_page_is_named_and_its_timer_is_a_region(trace_file, report):
    page = trace_file.with_name("page.html").as_uri()
    assert max(report["trace"]["long_tasks"], key=lambda task: task["dur_us"])["page"] == page
    (timer,) = [each for each in report["trace"]["named_events"] if each["kind"] == "timer"]
    (region,) = report["regions"]
    assert (report["patterns"], region["duration_us"]) == ({"ct": ["ct"]}, timer["dur_us"])
    assert timer["dur_us"] > 299_000
