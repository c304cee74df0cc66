"""Many runs with random cancels beside many subscribers, and the speed of `fetch`."""

import collections
import hashlib
import json
import os
import random
import shutil
import sys
import time

import psutil
import zmq
from live import MIB, Daemon, compile_program, resident_mib, running_daemon
from measure import measure, print_table

from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import pack

RUNS = 200
WARM_UP_RUNS = 10
SUBSCRIBERS = 50
FETCH = "import sys, perfboard; perfboard.Client(sys.argv[1]).fetch('latest', sys.argv[2])"


class Soak:
    def __init__(self, daemon: Daemon) -> None:
        self.reports: collections.Counter[tuple[str, str]] = collections.Counter()
        self.expected: set[tuple[str, str]] = set()
        self.statuses: collections.Counter[str] = collections.Counter()
        self._random = random.Random(5)
        self._program = compile_program("tests/workloads/duty.c")
        self._clients = {"owner": daemon.dealer(), "other": daemon.dealer()}
        self._poller = zmq.Poller()
        subscribers = [daemon.subscriber(10) for _ in range(SUBSCRIBERS)]
        self._deaf = subscribers[:5]  # these never read
        for socket in (*self._clients.values(), *subscribers[5:]):
            self._poller.register(socket, zmq.POLLIN)

    def run_once(self) -> None:
        short = {"duration": 0.2}
        settings = dict.fromkeys(("firstAnalysis", "secondAnalysis", "eventAnalysis"), short)
        request = wire.RunPerfRecordS(
            RunMode=self._random.randint(1, 3),
            RunCMD=f"{self._program} 1000",
            RunAdvancedSettings=json.dumps(settings),
        )
        self._clients["owner"].send(pack(wire.RunPerfRecord, request, 1))
        known = set(self.expected)
        self.listen(self._random.uniform(0, 1.5))
        if self._random.random() < 0.7:
            self._random.choice(list(self._clients.values())).send(
                pack(wire.CancelAnalysis, None, 2)
            )
        deadline_s = time.monotonic() + 60
        while self.expected == known or self.expected - self.reports.keys():
            assert time.monotonic() < deadline_s, f"lost: {self.expected - self.reports.keys()}"
            self.listen(0.02)

    def listen(self, seconds: float) -> None:
        """Whoever got an Ack for a run is owed exactly one final report of it."""
        end_s = time.monotonic() + seconds
        names = {socket: name for name, socket in self._clients.items()}
        while (left_s := end_s - time.monotonic()) > 0:
            for socket, _ in self._poller.poll(left_s * 1000 + 1):
                message = wire.Envelope.FromString(socket.recv())
                if message.Type == wire.Ack:
                    self.expected.add((names[socket], wire.AckR.FromString(message.Body).RunId))
                elif message.Type == wire.ReportToFront:
                    report = wire.ReportToFrontR.FromString(message.Body)
                    if report.JsonType > 1:
                        self.reports[names[socket], report.RunId] += 1
                        self.statuses[report.Status] += names[socket] == "owner"


def soak(daemon: Daemon) -> list[tuple[str, ...]]:
    trial = Soak(daemon)
    for _ in range(WARM_UP_RUNS):
        trial.run_once()
    trial.statuses.clear()
    before_mib, before_descriptors = resident_mib(daemon.process), daemon.process.num_fds()
    for _ in range(RUNS):
        trial.run_once()
    trial.listen(1)
    lost = len(trial.expected - trial.reports.keys())
    doubled = sum(count - 1 for count in trial.reports.values())
    outcomes = ", ".join(f"{count} {status}" for status, count in trial.statuses.most_common())
    descriptors = daemon.process.num_fds() - before_descriptors
    return [
        (f"{RUNS} runs beside {SUBSCRIBERS} subscribers", "", outcomes, ""),
        ("Reports lost, and doubled", "0, 0", f"{lost}, {doubled}", ""),
        (
            "Child processes left, and descriptors",
            "0, 0",
            f"{len(daemon.process.children())}, {descriptors}",
            "",
        ),
        (
            f"Growth, after {WARM_UP_RUNS} runs to warm up",
            "under 5 MiB",
            f"{resident_mib(daemon.process) - before_mib:.1f} MiB",
            "",
        ),
    ]


def fetch(daemon: Daemon, size_mib: int) -> tuple[str, ...]:
    with daemon.client() as client:
        run_id = client.report(client.start(2, command="true")).RunId
    folder, output = daemon.data_dir / "runs" / run_id, daemon.data_dir.parent / "fetched"
    data, block, digest = folder / "perf-large.data", os.urandom(MIB), hashlib.sha256()
    with open(data, "wb") as file:
        for _ in range(size_mib):
            file.write(block)
            digest.update(block)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"].append(
        {"name": data.name, "size": size_mib * MIB, "sha256": digest.hexdigest()}
    )
    (folder / "manifest.json").write_text(json.dumps(manifest))

    cost = measure([sys.executable, "-c", FETCH, daemon.endpoint, output])
    peer = measure(["sh", "-c", 'cp "$0" "$1" && sha256sum "$1"', data, output / "copy"])
    shutil.rmtree(output)
    speed, peer_speed = (size_mib * MIB / each.wall_s / 1e6 for each in (cost, peer))
    memory = f"client {cost.peak_mib:.0f} MiB, daemon {peak_mib(daemon.process):.0f} MiB at peak"
    name = f"Fetching {size_mib} MiB with CURVE"
    return (
        name,
        "50 MB/s",
        f"{speed:.0f} MB/s; {memory}",
        f"`cp` and `sha256sum`: {peer_speed:.0f} MB/s",
    )


def peak_mib(process: psutil.Process) -> float:
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def main() -> None:
    with running_daemon() as daemon:
        rows = [fetch(daemon, 100), fetch(daemon, 800)]
    with running_daemon() as daemon:
        rows += soak(daemon)
    print_table(["", "Target", "Measured", "Peer"], rows)


if __name__ == "__main__":
    main()
