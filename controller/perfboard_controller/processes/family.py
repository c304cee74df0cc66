"""Following a target's processes as they come and go."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from perfboard_controller.processes import cgroups, procfs
from perfboard_controller.processes.procfs import ProcessStat

_MAX_ROOTS = 65536  # a watch may last for months


class CpuTime(NamedTuple):
    """By the kernel's accounting."""

    total_s: float = 0
    user_s: float = 0  # most kernels estimate this share from their tick

    def since(self, earlier: "CpuTime") -> "CpuTime":
        return CpuTime(max(0, self.total_s - earlier.total_s), max(0, self.user_s - earlier.user_s))


class Family:
    """Some processes and all their descendants, including those that lose their parent.

    Making one reads all of /proc. A refresh reads only the members, and processes that are new.
    """

    def __init__(self, roots: Iterable[ProcessStat], adopter_pid: int | None = None) -> None:
        self.members = {root.pid: root for root in roots}
        self._adopters = [adopter_pid] if adopter_pid else []
        self._seen_pids: set[int] = set()
        self._newest_pid = 0
        self._departed_ticks = self._departed_user_ticks = 0
        self.refresh()

    def refresh(self) -> None:
        before = self.members
        members = {
            stat.pid: stat
            for stat in procfs.read_all(before)
            if stat.start_ticks == before[stat.pid].start_ticks
        }
        newest_pid = procfs.newest_tid()
        if newest_pid != self._newest_pid or not newest_pid:
            self._newest_pid = newest_pid
            pids = procfs.list_pids()
            new = procfs.read_all(pids - self._seen_pids)
            self._seen_pids = pids
            for stat in procfs.descendants([*members, *self._adopters], new):
                members[stat.pid] = stat
        self._replace_members(members)

    def _replace_members(self, members: dict[int, ProcessStat]) -> None:
        before = self.members
        for pid in before.keys() - members.keys():
            # A member that reaped it has taken over its time; otherwise we keep it.
            if before[pid].parent_pid not in before:
                self._departed_ticks += before[pid].own_ticks + before[pid].reaped_ticks
                self._departed_user_ticks += before[pid].user_ticks
        self.members = members

    def living_pids(self) -> list[int]:
        self.refresh()
        return sorted(pid for pid, stat in self.members.items() if not stat.has_exited)

    @property
    def cpu_s(self) -> float:
        ticks = sum(stat.own_ticks + stat.reaped_ticks for stat in self.members.values())
        return (ticks + self._departed_ticks) / procfs.TICKS_PER_S

    @property
    def cpu_time(self) -> CpuTime:
        user_ticks = sum(stat.user_ticks for stat in self.members.values())
        return CpuTime(self.cpu_s, (user_ticks + self._departed_user_ticks) / procfs.TICKS_PER_S)

    @property
    def resident_bytes(self) -> int:
        return sum(stat.resident_pages for stat in self.members.values()) * procfs.PAGE_BYTES


class CgroupFamily(Family):
    """The processes of a cgroup and of those below it, also after it has been made anew."""

    def __init__(self, folder: str) -> None:
        # Of members, past and present, that no member started.
        self.root_pids: deque[int] = deque(maxlen=_MAX_ROOTS)
        self._folder = folder
        self._identity: int | None = None
        self._accounted_s: float | None = None  # by the present cgroup, if it keeps an account
        self._earlier_s = 0.0  # by those that it replaced
        super().__init__(())

    def refresh(self) -> None:
        members = {stat.pid: stat for stat in procfs.read_all(cgroups.list_pids(self._folder))}
        for pid in members.keys() - self.members.keys():
            stat = members[pid]
            if stat.parent_pid not in members:
                self.root_pids.append(pid)
                # It may have been moved in, with time that it spent elsewhere.
                self._departed_ticks -= stat.own_ticks + stat.reaped_ticks
                self._departed_user_ticks -= stat.user_ticks
        self._replace_members(members)
        identity, accounted_s = cgroups.identity(self._folder), cgroups.read_cpu_s(self._folder)
        if accounted_s is not None and identity == cgroups.identity(self._folder):
            if identity != self._identity:
                self._earlier_s += self._accounted_s or 0
            self._identity, self._accounted_s = identity, accounted_s

    @property
    def cpu_s(self) -> float:
        if self._accounted_s is None:
            return super().cpu_s
        return self._earlier_s + self._accounted_s
