"""How often `compare --fail-over 10` is wrong, on real recordings of a fixed amount of work.

No recording is in two pairs of one row. The peer is what scripts usually do: the same limit on
the measured change, with no interval.
"""

import os
import subprocess
import sys
from pathlib import Path

from measure import measure, print_table

from perfboard_analyzer.compare import CompareOptions, Comparison, compare
from perfboard_converters.load import load
from perfboard_converters.model import Profile

REPOSITORY = Path(__file__).resolve().parent.parent
FOLDER = REPOSITORY / "build" / "compare_accuracy"
PROGRAM = FOLDER / "fixed_work"

SAME_PAIRS, SLOWER_PAIRS, RUNS_A_SIDE = 100, 20, 5
RUN_S, FREQUENCY_HZ = 0.6, 10_000
LIMIT_PERCENT, SLOWDOWN_PERCENT = 10, 30
OPTIONS = CompareOptions(fail_over_percent=LIMIT_PERCENT)

Pair = tuple[Profile, Profile]


def build() -> int:
    """Compile the program, and find how many of its rounds take RUN_S here."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    source = REPOSITORY / "tests" / "compare" / "fixed_work.c"
    subprocess.run(["gcc", "-O1", "-fno-omit-frame-pointer", source, "-o", PROGRAM], check=True)
    return round(300 * RUN_S / measure([PROGRAM, 300]).cpu_s)


def record(rounds: int, percent_more: int = 0) -> Profile:
    data = FOLDER / "perf.data"
    data.unlink(missing_ok=True)
    event = "cpu-clock" if os.geteuid() == 0 else "cpu-clock:u"
    perf = ["perf", "record", "-q", "-N", "--no-bpf-event", "-g", "-e", event, "-o", data]
    command = [*perf, "-F", FREQUENCY_HZ, "--", PROGRAM, rounds, percent_more]
    subprocess.run(list(map(str, command)), check=True)
    return load(data)


def comparisons(pairs: list[Pair], runs: int) -> list[Comparison]:
    groups = (pairs[first : first + runs] for first in range(0, len(pairs), runs))
    return [compare(*zip(*group, strict=True), OPTIONS) for group in groups]


def named(comparison: Comparison) -> set[str]:
    return {regression.name for regression in comparison.regressions}


def named_without_interval(comparison: Comparison) -> set[str]:
    assert comparison.sampled
    total = comparison.sampled.total
    least = max(total.before, total.after) * OPTIONS.material_percent / 100
    changes = {each.name: each.self_weight for each in comparison.sampled.functions}
    return {
        name
        for name, change in (changes | {"total": total}).items()
        if change.percent > LIMIT_PERCENT and max(change.before, change.after) >= least
    }


def rows(same: list[Pair], slower: list[Pair], runs: int) -> list[list[str]]:
    unchanged, changed = comparisons(same, runs), comparisons(slower, runs)
    judges = (named, named_without_interval)
    alarms = [f"{sum(bool(j(c)) for c in unchanged)} of {len(unchanged)}" for j in judges]
    found = [f"{sum('decode' in j(c) for c in changed)} of {len(changed)}" for j in judges]
    targets = ("at most 1 of 100", "at least 19 of 20") if runs == 1 else ("", "")
    return [
        [f"False alarms, {runs} a side", targets[0], *alarms],
        [f"Function {SLOWDOWN_PERCENT} % slower is named, {runs} a side", targets[1], *found],
    ]


def main() -> None:
    rounds = build()
    print(f"Recording {2 * (SAME_PAIRS + SLOWER_PAIRS)} runs of {RUN_S} s", file=sys.stderr)
    same = [(record(rounds), record(rounds)) for _ in range(SAME_PAIRS)]
    slower = [(record(rounds), record(rounds, SLOWDOWN_PERCENT)) for _ in range(SLOWER_PAIRS)]
    counts = sorted(sum(map(len, run.samples.values())) for pair in same for run in pair)
    print(
        f"A run has {counts[0]:,} to {counts[-1]:,} samples (median {counts[len(counts) // 2]:,}) "
        "in over 200 functions. The slowed one is 40 % of the work.\n"
    )
    print_table(
        ["compare --fail-over 10", "Target", "perfboard", "The same limit, no interval"],
        [*rows(same, slower, 1), *rows(same, slower, RUNS_A_SIDE)],
    )
    for comparison in comparisons(same, 1):
        if alarms := [f"{r.name} {r.change.percent:+.0f} %" for r in comparison.regressions]:
            print(f"A false alarm named: {', '.join(alarms)}.")


if __name__ == "__main__":
    main()
