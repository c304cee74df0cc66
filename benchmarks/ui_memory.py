"""Whether the memory of `perfboard ui` is flat while a live recording is watched.

Usage: ui_memory.py [MINUTES], by default 10. Python runs SQLite, JSON and zlib, and prints all the
while. One Chromium shows its flame graph and output. The peer is a second one on the list of runs,
which draws no live data. Memory is read after a garbage collection.
"""

import contextlib
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from measure import PERFBOARD, REPOSITORY, print_table
from playwright.sync_api import Browser, Page, sync_playwright

from perfboard.private import PrivateDaemon

WORK = [sys.executable, str(REPOSITORY / "benchmarks/shipped/python_work.py"), "1e9"]
PRINTING = "while :; do seq 1000000 1000200; sleep 0.2; done"
READINGS = 10
MIB = 1 << 20
# From the second reading, when the charts and the output have filled, to the last.
MOST_HEAP_GROWTH_MIB = 1
MOST_PROCESS_GROWTH_MIB = 15


class Memory(NamedTuple):
    heap_mib: float
    nodes: int
    renderer_mib: float  # resident


def memory_of(browser: Browser, page: Page) -> Memory:
    session, whole = page.context.new_cdp_session(page), browser.new_browser_cdp_session()
    session.send("HeapProfiler.collectGarbage")
    heap = session.send("Runtime.getHeapUsage")["usedSize"]
    nodes = session.send("Memory.getDOMCounters")["nodes"]
    processes = whole.send("SystemInfo.getProcessInfo")["processInfo"]
    renderers = [psutil.Process(each["id"]) for each in processes if each["type"] == "renderer"]
    session.detach()
    whole.detach()
    return Memory(heap / MIB, nodes, max(each.memory_info().rss for each in renderers) / MIB)


@contextlib.contextmanager
def served(folder: Path) -> Iterator[tuple[str, psutil.Process]]:
    with PrivateDaemon(folder, {"storage.max_recording_mib": "4096"}) as daemon:
        command = [*PERFBOARD, "ui", "--no-open", "--board", daemon.endpoint]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                yield server.stdout.readline().strip(), psutil.Process(server.pid)
            finally:
                server.send_signal(signal.SIGINT)
        with daemon.client() as client:
            if run_id := client.cancel():
                client.report(run_id)
                client.remove(run_id)


def start_recording(page: Page) -> None:
    script = f"{shlex.join(WORK)} & {PRINTING}"
    page.get_by_label("Command to launch").fill(shlex.join(["sh", "-c", script]))
    page.get_by_label("Other flags").fill("--conversion skip")
    page.get_by_role("button", name="Start recording").click()
    page.locator(".hottest li").first.wait_for()


def main() -> None:
    minutes = float(sys.argv[1]) if len(sys.argv) > 1 else 10
    with (
        tempfile.TemporaryDirectory() as folder,
        served(Path(folder)) as (url, server),
        sync_playwright() as playwright,
    ):
        path = shutil.which("chromium")
        browsers = [playwright.chromium.launch(executable_path=path) for _ in range(2)]
        live, peer = (each.new_page(viewport={"width": 1280, "height": 720}) for each in browsers)
        live.goto(url)
        peer.goto(url + "#runs")
        start_recording(live)
        began_s, rows, readings = time.monotonic(), [], []
        for count in range(1, READINGS + 1):
            at_minutes = minutes * count / READINGS
            live.wait_for_timeout(max(0, began_s + 60 * at_minutes - time.monotonic()) * 1000)
            assert live.locator(".status strong").text_content() == "Recording"
            samples = (live.locator(".flame-caption").text_content() or "").split()[0]
            ours, theirs = map(memory_of, browsers, (live, peer))
            server_mib = server.memory_info().rss / MIB
            readings.append((ours.heap_mib, ours.renderer_mib, server_mib))
            figures = (f"{each:.1f}" for each in (*readings[-1], theirs[0], theirs[2]))
            rows.append([f"{at_minutes:g}", samples, ours.nodes, *figures])
    columns = ["Minute", "Samples", "DOM nodes", "Heap, MiB", "Renderer, MiB", "Server, MiB"]
    print_table([*columns, "Peer's heap, MiB", "Peer's renderer, MiB"], rows)
    heap, renderer, host = (
        last - early for early, last in zip(readings[1], readings[-1], strict=True)
    )
    is_flat = heap <= MOST_HEAP_GROWTH_MIB and max(renderer, host) <= MOST_PROCESS_GROWTH_MIB
    print(
        f"From the second reading on: heap {heap:+.2f} MiB, renderer {renderer:+.1f} MiB, server "
        f"{host:+.1f} MiB. The target is at most {MOST_HEAP_GROWTH_MIB} MiB of heap and "
        f"{MOST_PROCESS_GROWTH_MIB} MiB a process: {'met' if is_flat else 'MISSED'}."
    )


if __name__ == "__main__":
    main()
