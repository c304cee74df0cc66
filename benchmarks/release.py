"""This checkout beside the latest release, on the other benchmarks' workloads.

The two take turns on the same inputs, so that a change in the machine's load reaches both. It
needs what convert.py and analyze.py need, and takes about twenty minutes. Arguments choose among
the parts: convert, analyze and daemon.
"""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import analyze
import convert
import daemon
import psutil
from live import compile_program, cpu_s, resident_mib, running_daemon
from measure import BUILD, PERFBOARD, REPOSITORY, WITH_BYTECODE, measure, print_table

RUNS = 3
STREAM_S = 20
LIMIT = 1.1

Command = list[str]
Figures = dict[str, float]  # by name and unit; less is better
Row = tuple[str, str, str, str]


def released_command() -> Command:
    script = [sys.executable, REPOSITORY / "scripts" / "releases.py"]
    folder = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    return [f"{folder.splitlines()[-1]}/venv/bin/python", "-m", "perfboard"]


def in_turns(title: str, work: Callable[[Command], Figures], runs: int = RUNS) -> Iterator[Row]:
    sides = (released_command(), PERFBOARD)
    rounds = [[work(side) for side in sides] for _ in range(runs)]
    for name in rounds[0][0]:
        old, new = (statistics.median(each[side][name] for each in rounds) for side in (0, 1))
        ratio = f"{new / old:.2f}" if new <= LIMIT * old else f"**{new / old:.2f}**"
        yield f"{title}, {name}", f"{old:.3g}", f"{new:.3g}", ratio


def run(*arguments: object) -> Callable[[Command], Figures]:
    def work(perfboard: Command) -> Figures:
        cost = measure([*perfboard, *arguments], stderr=subprocess.DEVNULL, env=WITH_BYTECODE)
        return {"CPU s": cost.cpu_s, "peak MiB": cost.peak_mib}

    return work


def converting() -> Iterator[Row]:
    folder = convert.FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    mixed = convert.record_mixed("mixed", convert.MIXED_SECONDS)
    for title, path, runs in (
        ("mixed.cpp", mixed, 5),
        ("A build", convert.record_build(), 5),
        ("mixed.cpp ten times", convert.record_mixed("long", 10 * convert.MIXED_SECONDS), 1),
    ):
        for suffix in (".cpuprofile", ".json"):
            work = run("convert", path, "-o", folder / f"output{suffix}")
            yield from in_turns(f"{title} to {suffix}", work, runs)
    yield from in_turns("mixed.cpp to a page", run("analyze", mixed, "--html", folder / "p.html"))
    yield from in_turns("mixed.cpp compared", run("compare", mixed, mixed))
    shutil.rmtree(folder)


def analyzing() -> Iterator[Row]:
    for title, write in (
        ("DevTools trace", partial(analyze.write_trace, analyze.DEVTOOLS_TRACE)),
        ("Lighthouse trace", partial(analyze.write_trace, analyze.UNSAMPLED_TRACE)),
        (".cpuprofile of samples", analyze.write_long_profile),
        (".cpuprofile of nodes", analyze.write_wide_profile),
    ):
        with analyze.built(write, 150) as (path, _):
            yield from in_turns(f"{title}, 150 MB", run("analyze", path, "--json"))


def core_percent(processes: list[psutil.Process], meanwhile: Callable[[], object]) -> float:
    before_s, started_s = sum(map(cpu_s, processes)), time.monotonic()
    meanwhile()
    return 100 * (sum(map(cpu_s, processes)) - before_s) / (time.monotonic() - started_s)


def serve(perfboard: Command) -> Figures:
    with running_daemon(perfboard) as served, served.client() as client:
        time.sleep(1)
        figures = {"idle MiB": resident_mib(served.process)}
        with served.subscriber(10) as stream:
            stream.recv()
            figures["10 Hz stream, % of a core"] = core_percent(
                [served.process], lambda: [stream.recv() for _ in range(10 * STREAM_S)]
            )
        figures["status p99 ms"] = daemon.status_latency_ms(served)
        for _ in range(5):
            client.report(client.start(2, command="true"))
        figures["MiB after runs"] = resident_mib(served.process)

        client.watch(["span:frame>10s", "memory>99"], frequency_hz=99)
        armed = [served.process, *served.process.children()]
        program = psutil.Popen([compile_program("examples/frame_loop.c"), "0", "0", "0"])
        try:
            figures["armed, % of a core"] = core_percent(armed, lambda: time.sleep(STREAM_S))
            figures["armed MiB"] = sum(map(resident_mib, armed))
        finally:
            program.terminate()
            program.wait()
    return figures


def main() -> None:
    BUILD.mkdir(exist_ok=True)
    parts = {
        "convert": converting,
        "analyze": analyzing,
        "daemon": partial(in_turns, "The daemon", serve),
    }
    for name in sys.argv[1:] or parts:
        print_table(("", "Release", "This checkout", f"Ratio, at most {LIMIT}"), parts[name]())


if __name__ == "__main__":
    main()
