"""The whole `perfboard analyze` process on large traces and profiles, beside Node's JSON.parse.

The inputs repeat public files from PERFBOARD_CORPUS. Each is built under build/, measured and
deleted; the largest takes 1.5 GB of disk.
"""

import gzip
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from measure import BUILD, PERFBOARD, REPOSITORY, WITH_BYTECODE, Cost, measure, print_table

CORPUS = Path(os.environ.get("PERFBOARD_CORPUS", REPOSITORY.parent / "shared" / "corpus"))
DEVTOOLS_TRACE = "trace/mcp-web-dev-with-commit.json.gz"
UNSAMPLED_TRACE = "trace/lighthouse-blocking-time-trace.json.gz"
CPUPROFILE = "cpuprofile/speedscope-65-sucrase.cpuprofile.gz"
MB = 1_000_000
RUNS = 5
PARSE = 'JSON.parse(require("fs").readFileSync(process.argv[1], "utf8"))'

Writer = Callable[[TextIO, int], int]  # given a size in bytes, returns the number of samples
compact = partial(json.dumps, separators=(",", ":"))


def source(name: str) -> Any:
    return json.loads(gzip.decompress((CORPUS / name).read_bytes()))


def write_trace(name: str, file: TextIO, size_bytes: int) -> int:
    """The same events at the same times, again and again under new PIDs."""
    events = source(name)["traceEvents"]
    pieces = re.split(r'(?<="pid":)(\d+)', compact(events)[1:-1])
    pids = list(map(int, pieces[1::2]))
    copies = round(size_bytes / sum(map(len, pieces)))
    file.write('{"traceEvents":[')
    for copy in range(copies):
        pieces[1::2] = [str(pid + copy * 100_000) for pid in pids]
        file.write("," * (copy > 0) + "".join(pieces))
    file.write("]}")
    chunks = [event["args"]["data"] for event in events if event["name"] == "ProfileChunk"]
    return copies * sum(len(chunk.get("timeDeltas", ())) for chunk in chunks)


def write_long_profile(file: TextIO, size_bytes: int) -> int:
    """One call tree, and as many samples as fill the file."""
    profile = source(CPUPROFILE)
    samples, deltas = (compact(profile[key])[1:-1] for key in ("samples", "timeDeltas"))
    copies = size_bytes // (len(samples) + len(deltas))
    file.write(f'{{"nodes":{compact(profile["nodes"])},"samples":[{",".join([samples] * copies)}')
    return finish_profile(file, profile, copies)


def write_wide_profile(file: TextIO, size_bytes: int) -> int:
    """The call tree and its samples again and again, each time under a new caller."""
    profile = source(CPUPROFILE)
    root, *nodes = profile["nodes"]
    step, all_samples = max(node["id"] for node in nodes) + 1, []
    file.write('{"nodes":[')
    while file.tell() + sum(map(len, all_samples)) * 1.6 < size_bytes:  # deltas are shorter
        shift = step * (len(all_samples) + 1)
        caller = root | {"callFrame": root["callFrame"] | {"functionName": f"task{shift}"}}
        moved = [
            node | {"id": node["id"] + shift, "children": [c + shift for c in children]}
            for node in (caller, *nodes)
            for children in [node.get("children", ())]
        ]
        file.write(compact(moved)[1:-1] + ",")
        all_samples.append(compact([sample + shift for sample in profile["samples"]])[1:-1])
    callers = [root["id"] + step * (copy + 1) for copy in range(len(all_samples))]
    file.write(f'{compact(root | {"children": callers})}],"samples":[{",".join(all_samples)}')
    return finish_profile(file, profile, len(all_samples))


def finish_profile(file: TextIO, profile: dict[str, Any], copies: int) -> int:
    deltas = ",".join([compact(profile["timeDeltas"])[1:-1]] * copies)
    end_us = copies * sum(profile["timeDeltas"])
    file.write(f'],"timeDeltas":[{deltas}],"startTime":0,"endTime":{end_us}}}')
    return copies * len(profile["samples"])


@contextmanager
def built(write: Writer, size_mb: int) -> Iterator[tuple[Path, int]]:
    path = BUILD / "analyze-input.json"
    try:
        with path.open("w") as file:
            sample_count = write(file, size_mb * MB)
        yield path, sample_count
    finally:
        path.unlink()


def analyze(path: Path, sample_count: int) -> Cost:
    with (BUILD / "analyze-report.json").open("w+") as report:
        command = [*PERFBOARD, "analyze", path, "--json"]
        cost = measure(command, stdout=report, stderr=subprocess.DEVNULL, env=WITH_BYTECODE)
        report.seek(0)
        assert json.load(report)["samples"] == sample_count
    return cost


def describe(cost: Cost) -> str:
    return f"{cost.cpu_s:.2f} s, {cost.peak_mib:.0f} MiB"


def against_node(title: str, write: Writer) -> list[str]:
    with built(write, 150) as (path, sample_count):
        analyze(path, sample_count)
        pairs = [
            (analyze(path, sample_count), measure(["node", "-e", PARSE, path])) for _ in range(RUNS)
        ]
        size_mb = path.stat().st_size / MB
    ours, node = (
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*pairs, strict=True)
    )
    ratios = (
        f"{ours.cpu_s / node.cpu_s:.2f}× the CPU, {ours.peak_mib / node.peak_mib:.2f}× the memory"
    )
    return [
        f"{title}, {size_mb:.0f} MB",
        "at most 1× Node's CPU, 0.33× its memory",
        f"{describe(ours)} ({ratios})",
        f"JSON.parse alone: {describe(node)}",
    ]


def against_a_tenth(title: str, write: Writer, size_mb: int) -> list[str]:
    cells = []
    for wanted_mb in (size_mb, size_mb // 10):
        with built(write, wanted_mb) as (path, sample_count):
            cost, actual_mb = analyze(path, sample_count), path.stat().st_size / MB
        cells.append(
            f"{actual_mb:.0f} MB: {describe(cost)}, {1000 * cost.cpu_s / actual_mb:.1f} ms/MB"
        )
    return [title, "linear time, under 1,024 MiB", *cells]


def main() -> None:
    if not CORPUS.is_dir():
        sys.exit("the public test files are absent: set PERFBOARD_CORPUS")
    BUILD.mkdir(exist_ok=True)
    devtools = partial(write_trace, DEVTOOLS_TRACE)
    print_table(
        ["Input", "Target", "Measured (CPU time, peak memory)", "Peer, or a tenth of the size"],
        [
            against_node("DevTools trace", devtools),
            against_node("Lighthouse trace, no samples", partial(write_trace, UNSAMPLED_TRACE)),
            against_a_tenth("DevTools trace", devtools, 1500),
            against_a_tenth(".cpuprofile, mostly samples", write_long_profile, 500),
            against_a_tenth(".cpuprofile, mostly nodes", write_wide_profile, 500),
        ],
    )


if __name__ == "__main__":
    main()
