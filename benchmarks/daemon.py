"""What the daemon costs the board, and how promptly it answers."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from live import Daemon, compile_program, cpu_s, resident_mib, running_daemon
from measure import BUILD, print_table

from perfboard_proto import perfboard_pb2 as wire

STREAM_S = 30
SLOWDOWN_ROUNDS = 25
EMPTY_LOOP = """
import asyncio, zmq
async def main():
    while True:
        await asyncio.sleep(0.1)
asyncio.run(main())
"""
Row = tuple[str, str, str, str]


def footprint(daemon: Daemon) -> list[Row]:
    peer = psutil.Popen([sys.executable, "-c", EMPTY_LOOP])
    time.sleep(2)
    idle = ("Idle daemon, resident", "under 30 MiB", f"{resident_mib(daemon.process):.1f} MiB")
    with daemon.subscriber(10) as stream:
        stream.recv()
        before_s = cpu_s(daemon.process), cpu_s(peer)
        for _ in range(STREAM_S * 10):
            stream.recv()
        used = [
            (cpu_s(p) - s) / STREAM_S for p, s in zip((daemon.process, peer), before_s, strict=True)
        ]
    rows = [
        (*idle, f"an empty asyncio loop with pyzmq: {resident_mib(peer):.1f} MiB"),
        (
            "10 Hz usage stream, of one core",
            "under 1 %",
            f"{used[0]:.2%}",
            f"that loop at 10 Hz: {used[1]:.2%}",
        ),
    ]
    peer.terminate()
    peer.wait()
    return rows


def frame_rate(
    daemon: Daemon, rate_hz: int, when: str, goes_on: Callable[[dict, float], bool]
) -> Row:
    times_s: list[float] = []
    with daemon.subscriber(rate_hz) as stream:
        while True:
            usage = wire.SystemUsageR.FromString(wire.Envelope.FromString(stream.recv()).Body)
            times_s.append(time.monotonic())
            if not goes_on(json.loads(usage.JsonResult), times_s[-1] - times_s[0]):
                break
    length_s = times_s[-1] - times_s[0]
    lags_s = [time_s - index / rate_hz for index, time_s in enumerate(times_s)]
    tenth = max(1, len(lags_s) // 10)
    drift_s = statistics.median(lags_s[-tenth:]) - statistics.median(lags_s[:tenth])
    error = (len(times_s) - 1) / length_s / rate_hz - 1
    measured = f"{error:+.2%}, drift {drift_s * 1000:+.1f} ms in {length_s:.0f} s"
    return f"Frame rate at {rate_hz} Hz, {when}", "within 2 %", measured, ""


def status_latency_ms(daemon: Daemon) -> float:
    latencies_s = []
    with daemon.client() as client:
        for _ in range(1000):
            start_s = time.perf_counter()
            client.status()
            latencies_s.append(time.perf_counter() - start_s)
            time.sleep(0.005)
    return statistics.quantiles(latencies_s, n=100)[98] * 1000


def under_load(daemon: Daemon) -> list[Row]:
    idle_ms = status_latency_ms(daemon)
    with daemon.client() as client:
        settings = {
            "eventAnalysis": {"frequency": 20000, "duration": 0},
            "containSoftwareEvents": True,
        }
        run_id = client.start(
            2, command=[compile_program("tests/workloads/mixed.cpp"), "20"], settings=settings
        )
        time.sleep(1)
        busy_ms = status_latency_ms(daemon)
        while client.status().Run.Phase != "converting":
            time.sleep(0.02)
        converting = frame_rate(
            daemon, 100, "during a conversion", lambda frame, _: bool(frame["run"])
        )
        client.report(run_id)
    latency = "Status, 99th percentile, during a run that fills every CPU"
    return [converting, (latency, "under 20 ms", f"{busy_ms:.1f} ms", f"idle: {idle_ms:.1f} ms")]


def slowdown(daemon: Daemon) -> Row:
    program = compile_program("benchmarks/counting.c")
    settings = {"eventAnalysis": {"frequency": 1000, "duration": 0}, "containSoftwareEvents": True}
    under_perf, under_daemon = [], []
    with daemon.client() as client:
        for _ in range(SLOWDOWN_ROUNDS):
            folder = Path(client.report(client.start(2, command=program, settings=settings)).Folder)
            perf = json.loads((folder / "manifest.json").read_text())["passes"][0]["command"]
            bare = [*perf[: perf.index("-o")], "-o", str(BUILD / "bare.data"), "--", program]
            alone_s, perf_s = (
                float(subprocess.run(command, capture_output=True, check=True).stdout)
                for command in ([program], bare)
            )
            under_perf.append(perf_s / alone_s - 1)
            under_daemon.append(float((folder / "output.log").read_text()) / alone_s - 1)
    ours, theirs = statistics.median(under_daemon), statistics.median(under_perf)
    name = f"A program's slowdown at 1000 Hz, median of {SLOWDOWN_ROUNDS}"
    return name, "1 point over perf", f"{ours:.2%}", f"bare `perf record`: {theirs:.2%}"


def main() -> None:
    with running_daemon() as daemon:
        rows = footprint(daemon)
        for rate_hz in (10, 100):
            rows.append(frame_rate(daemon, rate_hz, "idle", lambda _, elapsed_s: elapsed_s < 15))
        rows += [*under_load(daemon), slowdown(daemon)]
        after = f"{resident_mib(daemon.process):.1f} MiB"
        rows.insert(1, ("The same, after all the runs below", "under 35 MiB", after, ""))
    print_table(["", "Target", "Measured", "Peer"], rows)


if __name__ == "__main__":
    main()
