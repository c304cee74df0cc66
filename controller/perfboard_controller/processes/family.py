"""Following a target's processes as they come and go."""

from collections.abc import Iterable

from perfboard_controller.processes import procfs
from perfboard_controller.processes.procfs import ProcessStat


class Family:
    """Some processes and all their descendants, including those that lose their parent.

    Making one reads all of /proc. A refresh reads only the members, and processes that are new.
    """

    def __init__(self, roots: Iterable[ProcessStat], adopter_pid: int | None = None) -> None:
        self.members = {root.pid: root for root in roots}
        self._adopters = [adopter_pid] if adopter_pid else []
        self._seen_pids: set[int] = set()
        self._newest_pid = ""
        self._departed_ticks = 0
        self.refresh()

    def refresh(self) -> None:
        before = self.members
        members = {
            stat.pid: stat
            for stat in procfs.read_all(before)
            if stat.start_ticks == before[stat.pid].start_ticks
        }
        for pid in before.keys() - members.keys():
            # A member that reaped it has taken over its time; otherwise we keep it.
            if before[pid].parent_pid not in before:
                self._departed_ticks += before[pid].own_ticks + before[pid].reaped_ticks
        newest_pid = procfs.read_text("/proc/loadavg").rpartition(" ")[2]
        if newest_pid != self._newest_pid or not newest_pid:
            self._newest_pid = newest_pid
            pids = procfs.list_pids()
            new = procfs.read_all(pids - self._seen_pids)
            self._seen_pids = pids
            for stat in procfs.descendants([*members, *self._adopters], new):
                members[stat.pid] = stat
        self.members = members

    def living_pids(self) -> list[int]:
        self.refresh()
        return sorted(pid for pid, stat in self.members.items() if not stat.has_exited)

    @property
    def cpu_s(self) -> float:
        ticks = sum(stat.own_ticks + stat.reaped_ticks for stat in self.members.values())
        return (ticks + self._departed_ticks) / procfs.TICKS_PER_S

    @property
    def resident_bytes(self) -> int:
        return sum(stat.resident_pages for stat in self.members.values()) * procfs.PAGE_BYTES
