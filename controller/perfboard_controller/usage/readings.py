"""CPU and memory, read from files that stay open: opening them costs more than the rest."""

import os
import time
from pathlib import Path
from typing import NamedTuple

_FRESH_S = 0.004


class Reading(NamedTuple):
    time_s: float
    cpu_ticks: dict[int, tuple[int, int]]  # busy and total, by CPU number; only those online
    memory_total_bytes: int
    memory_used_bytes: int


def parse_cpu_ticks(stat: bytes) -> dict[int, tuple[int, int]]:
    ticks = {}
    for line in stat.split(b"\n")[1:]:
        if not line.startswith(b"cpu"):
            break
        name, *fields = line.split()
        # Guest time, which follows these, is already part of user time.
        user, nice, system, idle, iowait, irq, softirq, steal = map(int, fields[:8])
        busy = user + nice + system + irq + softirq
        ticks[int(name[3:])] = (busy, busy + idle + iowait + steal)
    return ticks


def parse_memory_bytes(meminfo: bytes) -> tuple[int, int]:
    """The total, and the part that is not available to programs."""
    words = meminfo.split(None, 15)
    kib = dict(zip(words[0:15:3], map(int, words[1:15:3]), strict=True))
    available = kib.get(b"MemAvailable:")
    if available is None:  # before Linux 3.14
        available = kib[b"MemFree:"] + kib[b"Buffers:"] + kib[b"Cached:"]
    return kib[b"MemTotal:"] * 1024, (kib[b"MemTotal:"] - available) * 1024


class Readings:
    """Consumers that ask at the same moment share one reading."""

    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._stat = os.open(proc / "stat", os.O_RDONLY)
        self._meminfo = os.open(proc / "meminfo", os.O_RDONLY)
        self._stat_bytes = 256 * ((os.cpu_count() or 1) + 64)
        self._latest: Reading | None = None

    def take(self) -> Reading:
        now_s = time.monotonic()
        if self._latest is None or now_s - self._latest.time_s > _FRESH_S:
            ticks = parse_cpu_ticks(os.pread(self._stat, self._stat_bytes, 0))
            self._latest = Reading(
                now_s, ticks, *parse_memory_bytes(os.pread(self._meminfo, 512, 0))
            )
        return self._latest
