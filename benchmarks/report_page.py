"""How quickly the HTML report answers in Chromium, on 500,000 samples.

The profile is made up, to be harder than a real one of this size: 8 threads wander through tens of
thousands of distinct stacks, with a wait every 10 samples and a span every 16.
"""

import random
import shutil
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from measure import print_table
from playwright.sync_api import Browser, Page, sync_playwright

from perfboard_analyzer.analysis import analyze
from perfboard_analyzer.report.html import write_html
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Counter, Frame, Profile, Samples, Span, SwitchKind

PAGE = Path(__file__).resolve().parent.parent / "build" / "report_page" / "report.html"
SAMPLES, THREADS, STACKS, FUNCTIONS = 500_000, 8, 60_000, 5_000
MS = 1_000_000
TARGET_MS, OPEN_TARGET_S = 50, 2
REPEATS, OPENINGS = 20, 5
ACTIONS = {
    "Zoom the timeline": "press('wwss'[i % 4])",
    "Pan the timeline": "press(i ? 'ad'[i % 2] : 'w')",
    "Zoom the flame graph": "click(20, i % 2 ? 10 : 70)",
    "Switch to off-CPU and back": "enter('#flame select', i % 2 ? '0' : 'off-cpu', 'change')",
    "Search": "enter('.flame-search', `function_${i}`, 'input')",
}
# An action is timed until the frame after the one that shows it, so two frames are the floor.
# The panel of functions follows once the reader pauses, and is timed too.
TIME_ACTION = """async (i) => {
  const press = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key }));
  const enter = (selector, value, type) =>
    Object.assign(document.querySelector(selector), { value }).dispatchEvent(new Event(type));
  const click = (x, y) => {
    const flame = document.querySelector(".flame-canvas");
    const { left, top } = flame.getBoundingClientRect();
    flame.dispatchEvent(new MouseEvent("click", { clientX: left + x, clientY: top + y }));
  };
  const sinceStart = async () => {
    for (const _ of "ab") await new Promise(requestAnimationFrame);
    return performance.now() - start;
  };
  const followed = new Promise((resolve, reject) => {
    const observer = new MutationObserver(() => resolve(observer.disconnect()));
    observer.observe(document.getElementById("functions"), { childList: true, subtree: true });
    setTimeout(() => reject(new Error("the action changed nothing")), 10_000);
  }).then(sinceStart);
  const start = performance.now();
  ACTION;
  return [await sinceStart(), await followed];
}"""


def made_up_profile() -> Profile:
    chance, profile = random.Random(1), ProfileBuilder("perf.data")
    frames = [Frame(f"function_{n}", f"/lib/lib{n % 20}.so") for n in range(FUNCTIONS)]
    stacks = [profile.stacks.add_path(frames[:1])]
    for count in range(1, STACKS):
        caller = stacks[int(count * chance.random() ** 0.5)]
        stacks.append(profile.stacks.add_path([chance.choice(frames)], caller))
    threads = [profile.add_thread(1, tid + 1) for tid in range(THREADS)]
    samples = profile.samples["cpu-clock"] = Samples("cpu-clock", "ns", period_ns=MS)
    switches = profile.switches
    for tick in range(SAMPLES // THREADS):
        now_ns = (tick + tick // 10) * MS
        for thread in threads:
            samples.append(now_ns + thread, thread, chance.choice(stacks), MS, thread)
            if tick % 16 == 0:
                length_ns = round(5 * MS * chance.lognormvariate(0, 0.15))
                profile.spans.append(Span("frame", now_ns, length_ns, thread, thread))
        for kind, delay_ns in ((SwitchKind.BLOCKED, MS), (SwitchKind.IN, 2 * MS)):
            if tick % 10 == 9:
                switches.time_ns.extend([now_ns + delay_ns] * THREADS)
                switches.thread.extend(threads)
                switches.kind.extend([kind] * THREADS)
                switches.cpu.extend(threads)
    profile.end_ns = switches.time_ns[-1]
    for thread in threads:
        profile.counters.append(counter := Counter("CPU", f"CPU{thread}", "%"))
        counter.time_ns.extend(range(0, profile.end_ns, 100 * MS))
        counter.value.extend(chance.uniform(80, 100) for _ in counter.time_ns)
    return profile.build()


def time_action(page: Page, name: str) -> list[str]:
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")

    def cpu_ms() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "ThreadTime") * 1000

    script, started_ms = TIME_ACTION.replace("ACTION", ACTIONS[name]), cpu_ms()
    waits_ms = zip(*(page.evaluate(script, repeat) for repeat in range(REPEATS)), strict=True)
    return [f"{(cpu_ms() - started_ms) / REPEATS:.0f} ms", *map(spread, waits_ms)]


def spread(times_ms: Sequence[float]) -> str:
    worst = f"worst of {len(times_ms)}: {max(times_ms):.0f} ms"
    return f"{statistics.median(times_ms):.0f} ms ({worst})"


def open_page(browser: Browser) -> tuple[Page, float]:
    """With the milliseconds until it was drawn, in a window that holds every graph."""
    page = browser.new_page(viewport={"width": 1400, "height": 2000})
    page.goto(PAGE.as_uri())
    for _ in range(3):
        opened_ms = page.evaluate("new Promise(requestAnimationFrame)")
    return page, opened_ms


def main() -> None:
    analysis = analyze(made_up_profile())
    PAGE.parent.mkdir(parents=True, exist_ok=True)
    started_s = time.process_time()
    with open(PAGE, "wb") as stream:
        write_html(analysis, stream)
    written = f"{time.process_time() - started_s:.1f} s, for {PAGE.stat().st_size / 1e6:.1f} MB"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        openings_ms = []
        for _ in range(OPENINGS):
            for context in browser.contexts:
                context.close()
            page, opened_ms = open_page(browser)
            openings_ms.append(opened_ms)
        rows = [
            ["Write the page", "", written, "", ""],
            ["Open it", f"under {OPEN_TARGET_S} s", "", spread(openings_ms), ""],
        ]
        page.evaluate("document.getElementById('timeline').scrollIntoView()")
        rows += [[name, f"under {TARGET_MS} ms", *time_action(page, name)] for name in ACTIONS]
    title = f"{SAMPLES:,} samples, Chromium without a GPU"
    columns = ["Target", "CPU of the main thread", "Median wait", "Until the functions follow"]
    print_table([title, *columns], rows)


if __name__ == "__main__":
    main()
