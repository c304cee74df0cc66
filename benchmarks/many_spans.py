"""The worker's memory on a run whose markers reached their cap, for each kind of marker."""

import base64
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
from measure import PERFBOARD, measure, print_table

from perfboard_controller.runs.journal import MAX_MARKER_BYTES
from perfboard_controller.worker_messages import WorkerTask
from perfboard_core.run_files import MARKERS, trace_name
from perfboard_core.run_folder import RunFolder


def line(phase: str, name: str, time_us: int, rest: str = "") -> str:
    return f'{{"ph":"{phase}","name":"{name}","pid":7,"tid":7,"ts":{time_us}{rest}}}\n'


def noise() -> str:
    return base64.b64encode(random.randbytes(300)).decode()


KINDS: dict[str, Callable[[int], str]] = {
    "Nested `X`": lambda t: line("X", "in", t + 1, ',"dur":2') + line("X", "out", t, ',"dur":5'),
    "`B` and `E`, a third never ended": lambda t: (
        line("B", "frame", t) + line("B", "leak", t + 1) + line("E", "frame", t + 5)
    ),
    "Overlapping `b` and `e`, each with its own name": lambda t: (
        line("b", f"job {t}", t, ',"id":1') + line("e", f"job {t}", t + 25, ',"id":1')
    ),
    "A counter": lambda t: line("C", "queue", t, f',"args":{{"depth":{t % 97}}}'),
    "Marks, each with its own name": lambda t: line("i", f"step {t}", t),
    "`X` with 400 random bytes of `args`": lambda t: line(
        "X", "frame", t, f',"dur":5,"args":{{"key":"{noise()}"}}'
    ),
}


def fill(folder: Path, lines_at: Callable[[int], str]) -> None:
    run = RunFolder.open(folder)
    recorded = run.manifest.passes[0]
    time_us = (recorded.start_ns or 0) // 1000 + 1
    with open(folder / MARKERS, "w") as markers:
        size = 0
        while size < MAX_MARKER_BYTES:
            size += markers.write(lines_at(time_us))
            time_us += 10
    recorded.end_ns = (time_us + 100) * 1000
    run.save()


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(
            [*PERFBOARD, "record", "-o", folder, "--", "sleep", "1"],
            check=True,
            capture_output=True,
        )
        task = WorkerTask(
            folder=bytes(folder),
            pass_name="process",
            perf=b"perf",
            writes_traces=True,
            floor_bytes=0,
            yields_cpu=False,
        )
        worker = [sys.executable, "-m", "perfboard_controller.worker"]
        daemons_pipe, _ = os.pipe()  # the worker ends when it closes
        for kind, lines_at in KINDS.items():
            fill(folder, lines_at)
            command = [*worker, msgspec.json.encode(task).decode()]
            cost = measure(command, stdin=daemons_pipe)
            trace_mb = (folder / trace_name("process")).stat().st_size / 1e6
            figures = f"{cost.peak_mib:.0f} MiB", f"{cost.cpu_s:.1f} s", f"{trace_mb:.0f} MB"
            rows.append([kind, "under 100 MiB", *figures])
    print_table(["64 MiB of markers", "Target", "Peak memory", "CPU time", "Trace"], rows)


if __name__ == "__main__":
    main()
