"""Reading /proc. Light enough for the launcher, and for ten readings a second."""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")

_MAPPED_CODE = re.compile(r"(?m)^(\w+)-(\w+) ..x. (\w+) \S+ \S+ +(/.*)$")


class ProcessStat(NamedTuple):
    pid: int
    name: str
    state: str
    parent_pid: int
    own_ticks: int
    reaped_ticks: int  # of the children that it has waited for
    threads: int
    start_ticks: int  # with the PID, this tells a process from a later one
    resident_pages: int
    session: int = 0
    user_ticks: int = 0  # the part of both its own and its reaped ticks that was in user space

    @property
    def has_exited(self) -> bool:
        # A process whose first thread has ended shows as a zombie while the others run.
        return self.state in "ZX" and self.threads <= 1


def read_text(path: str) -> str:
    """A small file of /proc or /sys; empty if it has gone or may not be read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return (file.read() or b"").decode(errors="replace").strip()
    except OSError:
        return ""


def newest_tid() -> int:
    """That of the last thread or process to start; 0 if it is not known."""
    return int(read_text("/proc/loadavg").rpartition(" ")[2] or 0)


def pid_namespace() -> int:
    """This process's, by its inode; 0 on a kernel that has only one."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def switch_count() -> int:
    """Context switches on all CPUs since the boot."""
    return int(read_text("/proc/stat").partition("\nctxt ")[2].partition("\n")[0] or 0)


def read_stat(pid: int, folder: str = "/proc") -> ProcessStat | None:
    head, _, tail = read_text(f"{folder}/{pid}/stat").rpartition(") ")
    fields = tail.split()
    if len(fields) < 22:
        return None
    return ProcessStat(
        pid=pid,
        name=head.partition("(")[2],
        state=fields[0],
        parent_pid=int(fields[1]),
        own_ticks=int(fields[11]) + int(fields[12]),
        reaped_ticks=int(fields[13]) + int(fields[14]),
        threads=int(fields[17]),
        start_ticks=int(fields[19]),
        resident_pages=int(fields[21]),
        session=int(fields[3]),
        user_ticks=int(fields[11]) + int(fields[13]),
    )


def status_field(pid: int | str, name: str) -> list[str]:
    for line in read_text(f"/proc/{pid}/status").splitlines():
        if line.startswith(f"{name}:"):
            return line.split()[1:]
    return []


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


def mapped_code(pid: int) -> list[MappedFile]:
    return [
        MappedFile(int(start, 16), int(end, 16), int(offset, 16), path)
        for start, end, offset, path in _MAPPED_CODE.findall(read_text(f"/proc/{pid}/maps"))
    ]


def is_alive(process: ProcessStat) -> bool:
    now = read_stat(process.pid)
    return now is not None and now.start_ticks == process.start_ticks and not now.has_exited


def list_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def list_tids(pids: Iterable[int]) -> set[int]:
    tids: set[int] = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            tids.update(map(int, os.listdir(f"/proc/{pid}/task")))
    return tids


def read_all(pids: Iterable[int]) -> list[ProcessStat]:
    return [stat for pid in pids if (stat := read_stat(pid))]


def read_threads(pid: int) -> list[ProcessStat]:
    """Each has its tid as `pid`, and only its own CPU time."""
    return [stat for tid in list_tids([pid]) if (stat := read_stat(tid, f"/proc/{pid}/task"))]


def descendants(roots: Iterable[int], among: Iterable[ProcessStat]) -> list[ProcessStat]:
    children: dict[int, list[ProcessStat]] = {}
    for stat in among:
        children.setdefault(stat.parent_pid, []).append(stat)
    found: list[ProcessStat] = []
    parents = list(roots)
    while parents:
        for child in children.pop(parents.pop(), []):
            found.append(child)
            parents.append(child.pid)
    return found


def boot_id() -> str:
    return read_text("/proc/sys/kernel/random/boot_id")
