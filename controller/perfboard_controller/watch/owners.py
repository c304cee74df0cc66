"""Giving a process to marker lines that name none.

A snapshot records the whole board, so the reader could not tell whose they are, and would have no
samples with which to explain a span that a rule had seen.
"""

import re

from perfboard_controller.processes import procfs
from perfboard_controller.processes.family import Family
from perfboard_core.markers import parse_marker

_MAX_THREADS = 4096
# A line whose own `pid`, which is not one of its `args`, can be seen without parsing it.
_WITH_PID = re.compile(rb'^[^{\n]*\{[^{\n]*"pid":', re.MULTILINE)


class Owners:
    def __init__(self) -> None:
        self.assumed_pid: int | None = None  # set if lines had to be given to one of several
        self._pids: dict[int | None, int | None] = {}  # by tid, so that a begin and its end agree
        self._last_pid: int | None = None

    def follow(self, family: Family) -> None:
        """A program's last lines may be read after it has gone."""
        if family.members:
            self._last_pid = max(family.members.values(), key=lambda each: each.own_ticks).pid

    def complete(self, lines: bytes, family: Family | None) -> bytes:
        if len(_WITH_PID.findall(lines)) == lines.count(b"\n"):
            return lines
        if family:  # once for all of them, since each line may have a new tid
            family.refresh()
            self.follow(family)
        return b"\n".join(self._complete_line(line, family) for line in lines.split(b"\n"))

    def _complete_line(self, line: bytes, family: Family | None) -> bytes:
        try:
            marker = parse_marker(line)
        except ValueError:
            return line
        if marker is None or marker.pid is not None:
            return line
        if marker.tid not in self._pids:
            if len(self._pids) == _MAX_THREADS:
                del self._pids[next(iter(self._pids))]
            self._pids[marker.tid] = self._find_pid(marker.tid, family)
        pid = self._pids[marker.tid]
        return line if pid is None else line.replace(b"{", b'{"pid":%d,' % pid, 1)

    def _find_pid(self, tid: int | None, family: Family | None) -> int | None:
        pid = next(map(int, procfs.status_field(tid, "Tgid")), None) if tid else None
        if family is None or pid in family.members:
            return pid
        if len(family.members) > 1:
            self.assumed_pid = self._last_pid
        return self._last_pid
