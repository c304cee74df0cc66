"""What `perfboard fleet` costs its server, for real daemons on loopback, with CURVE.

The peer is the least that could do the job: one thread that takes the same usage frames, and sets
prometheus_client's gauges. Give the numbers of daemons as arguments, to try others.
"""

import contextlib
import os
import re
import statistics
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil
from live import Daemon, compile_program, cpu_s, resident_mib, running_daemon
from measure import BUILD, PERFBOARD, print_table

from perfboard import pairing
from perfboard_controller import keys

SIZES = (10, 50, 100)
LENGTH_S = 30
SCRAPE_EVERY_S = 5
WATCHED_EVERY = 10  # one daemon in so many watches a program with spans
PEER = """
import json, sys, zmq, prometheus_client
from perfboard import pairing
from perfboard_controller.keys import to_z85
from perfboard_proto import envelope, perfboard_pb2 as wire
gauge = prometheus_client.Gauge("perfboard_usage", "", ["board", "name", "part"])
port = prometheus_client.start_http_server(0, "127.0.0.1")[0].server_port
print(f"metrics are at http://127.0.0.1:{port}/metrics", file=sys.stderr, flush=True)
poller, boards, pair = zmq.Poller(), {}, pairing.own_pair()
for endpoint in sys.argv[1:]:
    socket = zmq.Context.instance().socket(zmq.DEALER)
    socket.curve_publickey, socket.curve_secretkey = to_z85(pair.public), to_z85(pair.secret)
    socket.curve_serverkey = to_z85(pairing.board_key(endpoint))
    socket.connect(endpoint)
    socket.send(envelope.pack(wire.StartUsageTransfer, wire.StartUsageTransferS(Frequency=1)))
    poller.register(socket, zmq.POLLIN)
    boards[socket] = endpoint
while True:
    for socket, _ in poller.poll():
        usage = wire.SystemUsageR.FromString(wire.Envelope.FromString(socket.recv()).Body)
        for each in json.loads(usage.JsonResult)["system"]:
            for part, value in zip(each["product"], each["series"]):
                gauge.labels(boards[socket], each["name"], part).set(value or 0)
"""


@contextlib.contextmanager
def serving(command: Sequence[str]) -> Iterator[tuple[psutil.Process, str]]:
    with tempfile.NamedTemporaryFile("w") as log:
        process = psutil.Popen(command, stderr=log)
        try:
            while not (url := re.search(r"are at (\S+)\n", Path(log.name).read_text())):
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.05)
            yield process, url[1]
        finally:
            process.terminate()
            process.wait()


def scrape(url: str) -> tuple[float, str]:
    start_s = time.perf_counter()
    with urllib.request.urlopen(url, timeout=30) as response:
        page = response.read()
    return (time.perf_counter() - start_s) * 1000, page.decode()


def measure_size(daemons: Sequence[Daemon]) -> list[list[object]]:
    endpoints = [daemon.endpoint for daemon in daemons]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        ours = [*PERFBOARD, "fleet", "--metrics", "0", "--collect", folder, "--label", "rack=a"]
        served = {
            "`perfboard fleet --collect`": stack.enter_context(serving([*ours, *endpoints])),
            "peer": stack.enter_context(serving([sys.executable, "-c", PEER, *endpoints])),
        }
        time.sleep(8)
        start_s = time.monotonic()
        before_s = {name: cpu_s(process) for name, (process, _) in served.items()}
        scrapes: dict[str, list[tuple[float, str]]] = {name: [] for name in served}
        while time.monotonic() - start_s < LENGTH_S:
            for name, (_, url) in served.items():
                scrapes[name].append(scrape(url))
            time.sleep(SCRAPE_EVERY_S)
        rows: list[list[object]] = []
        for name, (process, _) in served.items():
            share = (cpu_s(process) - before_s[name]) / (time.monotonic() - start_s)
            times_ms, pages = zip(*scrapes[name], strict=True)
            for page in pages:
                fresh = re.findall(r'(?m)^perfboard_\w*usage\w*\{board="([^"]+)"', page)
                assert len(set(fresh)) == len(daemons), f"{name} has lost a board"
            series = pages[-1].count("\nperfboard_")
            scraping = f"{statistics.median(times_ms):.0f} ms, at most {max(times_ms):.0f}"
            memory = f"{resident_mib(process):.0f} MiB"
            rows.append([len(daemons), name, f"{share:.1%}", memory, scraping, series])
        return rows


def cost_to_a_board(program: str) -> None:
    rows = []
    with running_daemon() as daemon, daemon.client() as client:
        client.watch(["span:frame>10s"], command=[program])
        own = [daemon.process, *(x for x in daemon.process.children() if x.name() == "perf")]
        collector = serving([*PERFBOARD, "fleet", "--metrics", "0", daemon.endpoint])
        for name, context in (("alone", contextlib.nullcontext()), ("with a collector", collector)):
            with context:
                time.sleep(3)
                before_s = sum(map(cpu_s, own))
                time.sleep(LENGTH_S)
                rows.append([name, f"{(sum(map(cpu_s, own)) - before_s) / LENGTH_S:.2%}"])
    print_table(["An armed recorder, with 60 spans a second", "Of one core (target: 1 %)"], rows)


def main() -> None:
    sizes = list(map(int, sys.argv[1:])) or SIZES
    BUILD.mkdir(exist_ok=True)
    cost_to_a_board(program := compile_program("benchmarks/empty_frames.c"))
    print(f"Targets for 50: under 10 % of a core, 100 MiB and 200 ms. {os.cpu_count()} CPUs.\n")
    with contextlib.ExitStack() as stack:
        daemons: list[Daemon] = []
        for size in sorted(sizes):
            for index in range(len(daemons), size):
                daemons.append(daemon := stack.enter_context(running_daemon()))
                if index % WATCHED_EVERY == 0:
                    with daemon.client() as client:
                        client.watch(["span:frame>10s"], command=[program], buffer_mib=1)
            # Each daemon has come with a home of its own, and the last of those is now ours.
            pairing.remember_boards({each.endpoint: each.board_key for each in daemons})
            for each in daemons:
                clients = keys.clients_path(each.data_dir / "keys")
                keys.write_list(clients, {"me": pairing.own_pair().public})
            columns = ["Daemons", "Collector", "Of one core", "Resident", "A scrape", "Series"]
            print_table(columns, measure_size(daemons))


if __name__ == "__main__":
    main()
