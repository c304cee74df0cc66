"""What following a run at 1000 Hz costs the board. The argument is how many seconds to record: 30.

Each workload keeps one core busy, and is recorded once with no follower and once with one. The
added cost is the live worker's CPU time, with its start-up, and the difference in the daemon's and
perf's. The unwinder does the same work either way, and its own spread would hide the rest.
"""

import os
import subprocess
import sys
import threading
import time
from typing import Any, NamedTuple

import psutil
from live import Daemon, compile_program, cpu_s, resident_mib, running_daemon
from measure import REPOSITORY, WITH_BYTECODE, print_table

from perfboard_proto import perfboard_pb2 as wire

FREQUENCY_HZ = 1000


class Usage(NamedTuple):
    others_s: float  # the daemon and perf
    worker_s: float
    worker_mib: float
    first_functions_s: float | None  # from the request to record


def record(
    daemon: Daemon, mode: int, settings: dict[str, Any], length_s: float, *, follows: bool
) -> Usage:
    timing = {"eventAnalysis": {"duration": 0, "frequency": FREQUENCY_HZ}, "conversion": "skip"}
    first_s, stop = None, threading.Event()
    with daemon.client() as client:
        before_s, started_s = cpu_s(daemon.process), time.monotonic()
        run_id = client.start(mode, settings=timing | settings)
        news = client.follow(run_id, stop=stop)
        if not follows:
            time.sleep(length_s)
        for message in news if follows else ():
            if isinstance(message, wire.LiveProfileR) and message.Functions:
                first_s = first_s or time.monotonic() - started_s
            if time.monotonic() - started_s >= length_s:
                break
        helpers = daemon.process.children()
        workers = [each for each in helpers if each.name() == "perfboard-live"]
        perfs = [each for each in helpers if each.name() == "perf"]
        usage = Usage(
            cpu_s(daemon.process) - before_s + sum(map(cpu_s, perfs)),
            sum(map(cpu_s, workers)),
            sum(map(resident_mib, workers)),
            first_s,
        )
        client.cancel(run_id)
        client.remove(client.report(run_id).RunId)
    return usage


def perf_top_share(options: list[str], length_s: float) -> float:
    command = ["perf", "top", "--stdio", "-d", "1", "-e", "cpu-clock", "-F", str(FREQUENCY_HZ)]
    quiet = subprocess.DEVNULL
    peer = psutil.Popen([*command, *options], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
    try:
        time.sleep(length_s)
        assert peer.poll() is None, "perf top has ended"
        return cpu_s(peer) / length_s
    finally:
        peer.kill()
        peer.communicate()


def measure_case(
    daemon: Daemon, command: list[str], call_graph: str, length_s: float, *, is_system: bool
) -> list[str]:
    program = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    try:
        settings: dict[str, Any] = {"containSoftwareEvents": True, "callGraph": call_graph}
        settings |= {} if is_system else {"pids": [program.pid]}
        alone, followed = (
            record(daemon, 3 if is_system else 2, settings, length_s, follows=each)
            for each in (False, True)
        )
        scope = ["-a"] if is_system else ["-p", str(program.pid)]
        peer = perf_top_share([*scope, "--call-graph", call_graph], length_s)
    finally:
        program.kill()
        program.wait()
    added_s = followed.worker_s + followed.others_s - alone.others_s
    return [
        f"{followed.first_functions_s:.1f} s",
        f"{added_s / length_s:.2%} (worker {followed.worker_s / length_s:.2%})",
        f"{followed.worker_mib:.0f} MiB",
        f"{peer:.2%}",
    ]


def main() -> None:
    length_s = float(sys.argv[1]) if len(sys.argv) > 1 else 30
    os.environ.update(WITH_BYTECODE)
    simple = [compile_program("tests/workloads/two_callers.c"), "1000000"]
    python = [sys.executable, str(REPOSITORY / "benchmarks/shipped/python_work.py"), "1e6"]
    cases = {
        "A C program, frame pointers": (simple, "fp", False),
        "Python and SQLite, unwound": (python, "dwarf", False),
        "The whole system during that, frame pointers": (python, "fp", True),
    }
    rows = [["Target", "2 s", "2 %", "", ""]]
    with running_daemon() as daemon:
        warm_up = {"containSoftwareEvents": True, "callGraph": "dwarf"}
        record(daemon, 3, warm_up, 4, follows=True)  # for the trials of perf, and the bytecode
        for name, (command, call_graph, is_system) in cases.items():
            figures = measure_case(daemon, command, call_graph, length_s, is_system=is_system)
            rows.append([name, *figures])
    columns = ["First functions", "Added, of one core", "Worker's memory", "Peer: `perf top`"]
    print_table([f"Following for {length_s:g} s at {FREQUENCY_HZ} Hz", *columns], rows)


if __name__ == "__main__":
    main()
