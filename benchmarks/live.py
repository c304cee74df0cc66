"""What the benchmarks of the daemon share: a real one, its workloads, and reading its cost."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
import zmq
from measure import BUILD, PERFBOARD, REPOSITORY

from perfboard import Client, pairing
from perfboard_controller import keys
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import pack

MIB = 1024 * 1024


@dataclass
class Daemon:
    process: psutil.Process
    endpoint: str  # TCP on loopback, with CURVE
    board_key: str
    data_dir: Path

    def client(self) -> Client:
        return Client(self.endpoint)

    def dealer(self) -> "zmq.Socket[bytes]":
        socket, pair = zmq.Context.instance().socket(zmq.DEALER), pairing.own_pair()
        socket.linger = 0
        socket.curve_publickey = keys.to_z85(pair.public)
        socket.curve_secretkey = keys.to_z85(pair.secret)
        socket.curve_serverkey = keys.to_z85(self.board_key)
        socket.connect(self.endpoint)
        return socket

    def subscriber(self, rate_hz: int) -> "zmq.Socket[bytes]":
        socket = self.dealer()
        socket.send(pack(wire.StartUsageTransfer, wire.StartUsageTransferS(Frequency=rate_hz)))
        return socket


@contextlib.contextmanager
def running_daemon(perfboard: Sequence[str] = PERFBOARD) -> Iterator[Daemon]:
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        os.environ["PERFBOARD_HOME"] = f"{folder}/laptop"
        data_dir, log = Path(folder, "data"), Path(folder, "log")
        board_key = keys.ensure_pair(keys.board_key_path(data_dir / "keys")).public
        keys.write_list(keys.clients_path(data_dir / "keys"), {"me": pairing.own_pair().public})
        flags = ["--config", os.devnull, "--listen", "tcp://127.0.0.1:*", "--data-dir", data_dir]
        with open(log, "w") as stderr:
            process = psutil.Popen([*perfboard, "serve", *flags], stderr=stderr)
        try:
            while not (address := re.search(r"listening on (\S+),", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            pairing.remember_boards({address[1]: board_key})
            yield Daemon(process, address[1], board_key, data_dir)
        finally:
            process.terminate()
            process.wait()
        assert "Traceback" not in log.read_text(), log.read_text()


def compile_program(source: str) -> str:
    path = REPOSITORY / source
    compiler = "g++" if path.suffix == ".cpp" else "gcc"
    flags = ["-O1", "-g", "-fno-omit-frame-pointer", "-pthread"]
    subprocess.run([compiler, *flags, path, "-o", BUILD / path.stem], check=True)
    return str(BUILD / path.stem)


def cpu_s(process: psutil.Process) -> float:
    """Of all its threads, from the process's CPU clock, which is finer than ticks."""
    return time.clock_gettime((~process.pid << 3) | 2)


class Meter:
    """What the daemon, its perf and a peer use from now on."""

    def __init__(self, daemon: psutil.Process, perf: psutil.Process, peer: psutil.Process) -> None:
        self._before = {each: self._read(each) for each in (daemon, perf, peer)}

    @staticmethod
    def _read(process: psutil.Process) -> tuple[float, int]:
        return cpu_s(process), process.io_counters().write_bytes

    def rows(self, length_s: float, cpu_target: str) -> list[tuple[str, str, str, str]]:
        """For a table of the target, ours and the peer's, after that many seconds."""
        shares, written = [], []
        for process, (before_s, before_bytes) in self._before.items():
            used_s, size_bytes = self._read(process)
            shares.append((used_s - before_s) / length_s)
            written.append(size_bytes - before_bytes)
        cpu = f"{shares[0] + shares[1]:.2%} (perf {shares[1]:.2%})"
        return [
            ("Daemon and perf, of one core", cpu_target, cpu, f"{shares[2]:.2%}"),
            ("Written to disk", "0", f"{written[0] + written[1]:,} bytes", f"{written[2]:,} bytes"),
        ]


def resident_mib(process: psutil.Process) -> float:
    return float(process.memory_info().rss / MIB)
