"""The cost of `perfboard analyze` on recordings of the scheduler, beside `perf script`.

Needs root. It takes about five minutes and 1.5 GB in build/scheduling, on an idle machine.
"""

import json
import shutil
import subprocess
from pathlib import Path

from measure import BUILD, PERFBOARD, WITH_BYTECODE, measure, print_table

FOLDER = BUILD / "scheduling"
ROUND_TRIPS = 333_000  # each has two switches, and one or two wake-ups


def ping_pong(round_trips: int) -> list[str]:
    return ["taskset", "-c", "0", "perf", "bench", "sched", "pipe", "-l", str(round_trips)]


def record_run(name: str, round_trips: int) -> Path:
    flags = ["--latency", "--call-graph", "fp", "--conversion", "skip", "--max-size", "4096"]
    command = [*PERFBOARD, "record", *flags, "-o", name, "--", *ping_pong(round_trips)]
    subprocess.run(command, check=True, cwd=FOLDER, capture_output=True)
    return FOLDER / name


def record_by_hand(name: str, round_trips: int) -> Path:
    """With no stacks, which is what perf prints fastest."""
    events = ["-e", "sched:sched_switch", "-e", "sched:sched_waking"]
    command = ["perf", "record", "-q", "-N", "-a", "-m", "64M", *events, "-o", name]
    subprocess.run([*command, *ping_pong(round_trips)], check=True, cwd=FOLDER, capture_output=True)
    return FOLDER / name


def row(label: str, path: Path, runs: int) -> list[object]:
    data = next(path.glob("*.data")) if path.is_dir() else path
    theirs = measure(["perf", "script", "-i", data], runs, stderr=subprocess.DEVNULL)
    with open(FOLDER / "answer.json", "w") as answer:
        command = [*PERFBOARD, "analyze", "--json", path]
        measure(command, stdout=answer, env=WITH_BYTECODE)
    ours = measure(command, runs, env=WITH_BYTECODE)
    result = json.loads((FOLDER / "answer.json").read_text())
    events = sum(n for event, n in result["samples_by_event"].items() if event.startswith("sched:"))
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    figures = f"{ours.cpu_s:.1f} s", f"{ours.peak_mib:.0f} MiB", f"{theirs.cpu_s:.1f} s"
    return [label, f"{events:,}", *figures, f"{ours.cpu_s / theirs.cpu_s:.2f} ×"]


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    rows = [
        row("`--latency`", record_run("run", ROUND_TRIPS), 3),
        row("by hand, no stacks", record_by_hand("small.data", ROUND_TRIPS), 3),
        row("by hand, no stacks", record_by_hand("large.data", 10 * ROUND_TRIPS), 1),
    ]
    print_table(["Recording", "Events", "CPU time", "Memory", "`perf script`", "Ratio"], rows)


if __name__ == "__main__":
    main()
