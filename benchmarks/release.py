"""This checkout beside the latest release, on the other benchmarks' workloads.

A shared machine's speed can change by half from one second to the next. So the two run at once on
one core, which gives both the same speed, and CPU times are compared round by round. The daemons
take turns. It needs what convert.py and analyze.py need, and takes about twenty minutes. Arguments
choose among the parts: convert, analyze and daemon.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import analyze
import convert
import daemon
import psutil
from live import compile_program, cpu_s, resident_mib, running_daemon
from measure import BUILD, PERFBOARD, REPOSITORY, WITH_BYTECODE, measure, print_table

RUNS = 5
DAEMON_RUNS = 3
STREAM_S = 20
LIMIT = 1.1

Command = list[str]
Figures = dict[str, float]  # by name and unit; less is better
Row = tuple[str, str, str, str]


def released_command() -> Command:
    script = [sys.executable, REPOSITORY / "scripts" / "releases.py"]
    folder = subprocess.run(script, check=True, capture_output=True, text=True).stdout
    return [f"{folder.splitlines()[-1]}/venv/bin/python", "-m", "perfboard"]


def compared(title: str, rounds: list[list[Figures]]) -> Iterator[Row]:
    """Each round has the release's figures and then this checkout's."""
    for name in rounds[0][0]:
        old, new = (statistics.median(each[side][name] for each in rounds) for side in (0, 1))
        ratio = statistics.median(after[name] / before[name] for before, after in rounds)
        shown = f"{ratio:.2f}" if ratio <= LIMIT else f"**{ratio:.2f}**"
        yield f"{title}, {name}", f"{old:.3g}", f"{new:.3g}", shown


def on_one_core(title: str, *arguments: object, runs: int = RUNS) -> Iterator[Row]:
    """Each side has its own folder, for the files that it writes."""
    pin = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]

    def work(perfboard: Command) -> Figures:
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            command = [*pin, *perfboard, *arguments]
            cost = measure(command, stderr=subprocess.DEVNULL, env=WITH_BYTECODE, cwd=folder)
        return {"CPU s": cost.cpu_s, "peak MiB": cost.peak_mib}

    sides = (released_command(), PERFBOARD)
    with ThreadPoolExecutor(len(sides)) as pool:
        return compared(title, [list(pool.map(work, sides)) for _ in range(runs)])


def converting() -> Iterator[Row]:
    folder = convert.FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    mixed = convert.record_mixed("mixed", convert.MIXED_SECONDS)
    for title, path, runs in (
        ("mixed.cpp", mixed, RUNS),
        ("A build", convert.record_build(), RUNS),
        ("mixed.cpp ten times", convert.record_mixed("long", 10 * convert.MIXED_SECONDS), 1),
    ):
        for suffix in (".cpuprofile", ".json"):
            arguments = ("convert", path, "-o", f"output{suffix}")
            yield from on_one_core(f"{title} to {suffix}", *arguments, runs=runs)
    yield from on_one_core("mixed.cpp to a page", "analyze", mixed, "--html", "page.html")
    yield from on_one_core("mixed.cpp compared", "compare", mixed, mixed)
    shutil.rmtree(folder)


def analyzing() -> Iterator[Row]:
    for title, write in (
        ("DevTools trace", partial(analyze.write_trace, analyze.DEVTOOLS_TRACE)),
        ("Lighthouse trace", partial(analyze.write_trace, analyze.UNSAMPLED_TRACE)),
        (".cpuprofile of samples", analyze.write_long_profile),
        (".cpuprofile of nodes", analyze.write_wide_profile),
    ):
        with analyze.built(write, 150) as (path, _):
            yield from on_one_core(f"{title}, 150 MB", "analyze", path, "--json")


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


def serving() -> Iterator[Row]:
    sides = (released_command(), PERFBOARD)
    return compared("The daemon", [list(map(serve, sides)) for _ in range(DAEMON_RUNS)])


def main() -> None:
    BUILD.mkdir(exist_ok=True)
    parts = {"convert": converting, "analyze": analyzing, "daemon": serving}
    for name in sys.argv[1:] or parts:
        print_table(("", "Release", "This checkout", f"Ratio, at most {LIMIT}"), parts[name]())


if __name__ == "__main__":
    main()
