"""Whether the memory of `perfboard ui` is flat while a live recording is watched.

Usage: ui_memory.py [MINUTES], by default 10. Python runs SQLite, JSON and zlib, and prints all the
while. One Chromium shows its flame graph and output. The peer is a second one on the list of runs,
which draws no live data. Memory is read after a garbage collection.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from measure import PERFBOARD, REPOSITORY, print_table

from perfboard.private import PrivateDaemon

WORK = [sys.executable, str(REPOSITORY / "benchmarks/shipped/python_work.py"), "1e9"]
PRINTING = "while :; do seq 1000000 1000200; sleep 0.2; done"
CHROMIUM_FLAGS = [
    *("--headless", "--window-size=1280,860", "--remote-debugging-pipe", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
READINGS = 10
MIB = 1 << 20
# From the second reading, when the charts and the output have filled, to the last.
MOST_HEAP_GROWTH_MIB = 1
MOST_PROCESS_GROWTH_MIB = 15


class Memory(NamedTuple):
    heap_mib: float
    nodes: int
    renderer_mib: float  # that no other process shares


class Chromium(contextlib.ExitStack):
    """Driven through its own pipe: under Playwright, the renderer keeps every response."""

    def __init__(self, url: str) -> None:
        super().__init__()
        profile = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        flags = [*CHROMIUM_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *flags]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self._process = subprocess.Popen([*command, f"--user-data-dir={profile}"], **pipes)
        self.enter_context(self._process)
        self.callback(self._process.terminate)
        self._session: dict[str, str] = {}
        target = self._call("Target.createTarget", url=url)
        self._session = self._call("Target.attachToTarget", **target, flatten=True)

    def _call(self, method: str, **parameters: object) -> Any:
        assert self._process.stdin and self._process.stdout
        session = {} if method.startswith("SystemInfo") else self._session
        request = {"id": 1, "method": method, "params": parameters, **session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while True:
            message = bytearray()
            while (byte := self._process.stdout.read(1)) != b"\0":
                assert byte, "chromium has ended"
                message += byte
            if "id" in (answer := json.loads(message)):
                return answer["result"]

    def text(self, selector: str) -> str:
        script = f"document.querySelector({selector!r})?.textContent ?? ''"
        return str(self._call("Runtime.evaluate", expression=script)["result"]["value"])

    def memory(self) -> Memory:
        self._call("HeapProfiler.collectGarbage")
        heap = self._call("Runtime.getHeapUsage")["usedSize"]
        nodes = self._call("Memory.getDOMCounters")["nodes"]
        processes = self._call("SystemInfo.getProcessInfo")["processInfo"]
        renderers = [each for each in processes if each["type"] == "renderer"]
        own = psutil.Process(max(renderers, key=lambda each: each["cpuTime"])["id"])
        return Memory(heap / MIB, nodes, own.memory_full_info().uss / MIB)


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


def start_recording(url: str) -> None:
    command = shlex.join(["sh", "-c", f"{shlex.join(WORK)} & {PRINTING}"])
    body = json.dumps({"form": {"command": command, "flags": "--conversion skip"}})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(url.replace("/?", "/api/start?"), body.encode()).close()


def main() -> None:
    minutes = float(sys.argv[1]) if len(sys.argv) > 1 else 10
    with (
        tempfile.TemporaryDirectory() as folder,
        served(Path(folder)) as (url, server),
        Chromium(url + "#view=recording") as live,
        Chromium(url + "#runs") as peer,
    ):
        start_recording(url)
        began_s, rows, readings = time.monotonic(), [], []
        for count in range(1, READINGS + 1):
            at_minutes = minutes * count / READINGS
            time.sleep(max(0, began_s + 60 * at_minutes - time.monotonic()))
            assert live.text(".status strong") == "Recording"
            samples = live.text(".flame-caption").partition(" ")[0]
            ours, theirs = live.memory(), peer.memory()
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
