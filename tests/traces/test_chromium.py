"""A trace fresh from Chromium, of a page whose faults are known."""

import json
import shutil

import pytest

from tests.support import require, run_cli

pytestmark = pytest.mark.browser

CATEGORIES = [
    "devtools.timeline",
    "blink.user_timing",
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
  stall();
  performance.measure("click", "code/willClick");
  gc();
};
"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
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
        page.click("button")
        page.wait_for_timeout(2000)  # samples are written a hundred at a time
        browser.stop_tracing()
    result = run_cli("analyze", folder / "trace.json", "--json", check=True)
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
