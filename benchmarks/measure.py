"""What the benchmarks share: the cost of a whole process, and a Markdown table."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

REPOSITORY = Path(__file__).resolve().parent.parent
BUILD = REPOSITORY / "build"
PERFBOARD = [sys.executable, "-m", "perfboard"]

# An installed package has its bytecode, so the runs may keep theirs.
WITH_BYTECODE = {
    **os.environ,
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(BUILD / "bytecode"),
}

# Linux starts a child's peak memory at its parent's, so a small fresh process does the forking.
_LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as report:
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    cpu_s: float  # user and system, with the children that it waited for
    wall_s: float
    peak_mib: float  # resident; never below the launcher's own, about 8 MiB


def measure(command: Sequence[object], runs: int = 1, **options: Any) -> Cost:
    """The median cost of a command, which must succeed. `options` go to `subprocess.run`."""
    costs = [_measure_once(command, options) for _ in range(runs)]
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def _measure_once(command: Sequence[object], options: dict[str, Any]) -> Cost:
    with tempfile.NamedTemporaryFile("r") as report:
        launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, report.name, *map(str, command)]
        started = time.perf_counter()
        subprocess.run(launch, check=True, **{"stdout": subprocess.DEVNULL, **options})
        wall_s = time.perf_counter() - started
        cpu_s, peak_kib = report.read().split()
    return Cost(float(cpu_s), wall_s, int(peak_kib) / 1024)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
