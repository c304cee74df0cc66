"""Control groups, as folders of the cgroup file systems. Light enough for the launcher.

perf follows the cgroups of one hierarchy: the version 1 hierarchy that has the `perf_event`
controller, or else the unified one, where that controller needs no enabling.
"""

import contextlib
import errno
import os
import re
import time
from typing import NamedTuple

from perfboard_controller.processes import procfs
from perfboard_core.text import mount_path

PERF_CONTROLLER = "perf_event"
SYSTEMD_HIERARCHY = "name=systemd"
_REMOVAL_ATTEMPTS = 50
_REMOVAL_PAUSE_S = 0.02


class Mount(NamedTuple):
    point: str
    root: str  # the cgroup that appears at `point`
    options: tuple[str, ...] | None  # of a version 1 hierarchy; they include its controllers

    def holds(self, folder: str) -> bool:
        return _is_within(folder, self.point)

    def has(self, controller: str) -> bool:
        return controller in (self.options or ())


def _is_within(path: str, parent: str) -> bool:
    return f"{path}/".startswith(parent.rstrip("/") + "/")


def read_mounts() -> list[Mount]:
    """Outermost first."""
    by_point = {}  # of mounts on one point, the last hides the others
    for line in procfs.read_text("/proc/self/mountinfo").splitlines():
        place, _, filesystem = line.partition(" - ")
        kind, options = filesystem.partition(" ")[0], filesystem.rpartition(" ")[2]
        if kind in ("cgroup", "cgroup2"):
            root, point = map(mount_path, place.split(" ")[3:5])
            by_point[point] = Mount(
                point, root, tuple(options.split(",")) if kind == "cgroup" else None
            )
    return sorted(by_point.values(), key=lambda mount: len(mount.point))


def unified_mounts(mounts: list[Mount]) -> list[Mount]:
    return [mount for mount in mounts if mount.options is None]


def perf_mounts(mounts: list[Mount]) -> list[Mount]:
    return [mount for mount in mounts if mount.has(PERF_CONTROLLER)] or unified_mounts(mounts)


def name_for_perf(folder: str) -> str | None:
    """What `-G` calls this cgroup. None if perf cannot follow it."""
    mounts = perf_mounts(read_mounts())
    if not any(mount.holds(folder) for mount in mounts) or not re.fullmatch("[^,;\n]+", folder):
        return None  # those characters separate perf's cgroups, and its counts
    if len(mounts) == 1:
        return folder.removeprefix(mounts[0].point) or "/"
    # perf appends the name to a mount point: the first before 5.12, and the last since. A service's
    # sandbox adds mounts, so this name leads to the same folder from any of them.
    return "/.." * max(mount.point.count("/") for mount in mounts) + folder


def own_folder() -> str | None:
    """This process's cgroup in perf's hierarchy, if that is mounted."""
    mounts = perf_mounts(read_mounts())
    for controllers, path in _memberships():
        for mount in mounts:
            is_same = PERF_CONTROLLER in controllers if mount.options else not controllers
            if is_same and _is_within(path, mount.root) and ".." not in path.split("/"):
                return os.path.normpath(f"{mount.point}/{path.removeprefix(mount.root)}")
    return None


def controllers_below(folder: str) -> list[str]:
    """Those that would give a new child of this process's cgroup limits or a share of its own."""
    names = procfs.read_text(f"{folder}/cgroup.subtree_control").split()
    names += (name for each, _ in _memberships() if PERF_CONTROLLER in each for name in each)
    return [name for name in names if name != PERF_CONTROLLER]


def _memberships() -> list[tuple[list[str], str]]:
    """This process's path in each hierarchy, after that hierarchy's version 1 controllers."""
    rows = (line.split(":", 2) for line in procfs.read_text("/proc/self/cgroup").splitlines())
    return [(names.split(",") if names else [], path) for _, names, path in rows]


def identity(folder: str) -> int | None:
    """Tells a cgroup from a later one of the same name. None if there is none."""
    try:
        return os.stat(folder).st_ino
    except OSError:
        return None


def list_pids(folder: str) -> set[int]:
    """With those of the cgroups below it."""
    lists = (procfs.read_text(f"{each}/cgroup.procs") for each, _, _ in os.walk(folder))
    return {int(pid) for text in lists for pid in text.split()} - {0}  # 0 is in another namespace


def read_cpu_s(folder: str) -> float | None:
    """None in version 1, and before Linux 4.15."""
    found = re.search(r"usage_usec (\d+)", procfs.read_text(f"{folder}/cpu.stat"))
    return int(found[1]) / 1e6 if found else None


def move(pid: int, folder: str) -> None:
    """The kernel may take tens of milliseconds over it."""
    with open(f"{folder}/cgroup.procs", "wb", buffering=0) as file:
        file.write(b"%d" % pid)


def remove(folder: str) -> bool:
    """With any below it. A process that is left goes back to the parent. May wait for a second."""
    for _ in range(_REMOVAL_ATTEMPTS):
        for pid in list_pids(folder):
            with contextlib.suppress(OSError):
                move(pid, os.path.dirname(folder))
        try:
            for each, _, _ in os.walk(folder, topdown=False):
                os.rmdir(each)
        except OSError as error:
            if error.errno != errno.EBUSY:  # which it is until a killed process has gone
                break
            time.sleep(_REMOVAL_PAUSE_S)
        else:
            break
    return identity(folder) is None
