"""Finding the cgroup that a request names, by its path or by its systemd unit."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.processes import cgroups
from perfboard_controller.processes.cgroups import Mount

_UNIT_TYPES = ("service", "scope", "slice", "socket", "mount", "swap")  # those with processes


class FoundCgroup(NamedTuple):
    folder: str
    perf_name: str | None  # None where perf cannot follow it
    is_service: bool = False  # systemd removes its cgroup at each stop, and makes another
    parent_perf_name: str | None = None  # None also for the root, which is the whole system


def find_cgroup(path: str) -> FoundCgroup:
    """`path` is as /proc/PID/cgroup gives it, or else the cgroup's folder."""
    words = [word for word in path.split("/") if word not in ("", ".")]
    if ".." in words:
        raise Failure(Code.INVALID, f"the cgroup {quoted(path)} holds `..`", "give its own path")
    path, mounts = "/" + "/".join(words), cgroups.read_mounts()
    folders = [path] if any(mount.holds(path) for mount in mounts) else []
    for mount in cgroups.perf_mounts(mounts)[:1] + _systemd_mounts(mounts):
        folders.append(mount.point + path.rstrip("/"))
    for folder in folders:
        if os.path.exists(f"{folder}/cgroup.procs"):
            return _readable(FoundCgroup(folder, cgroups.name_for_perf(folder)))
    raise Failure(
        Code.NOT_FOUND,
        f"there is no cgroup {quoted(path)}",
        "give a path as `systemd-cgls` or /proc/PID/cgroup shows it"
        if mounts
        else "mount cgroup2 on /sys/fs/cgroup",
    )


def find_unit(name: str) -> FoundCgroup:
    """One of the system's units. Searching the tree needs neither D-Bus nor systemctl."""
    if "/" in name:
        raise Failure(Code.INVALID, f"{quoted(name)} is not a unit's name", "give it as a cgroup")
    if name.rpartition(".")[2] not in _UNIT_TYPES or "." not in name:
        name += ".service"
    for mount in _systemd_mounts(cgroups.read_mounts()):
        for folder in _unit_folders(mount.point):
            # systemd puts `_` before a name that could be taken for a controller's file.
            if os.path.basename(folder) in (name, f"_{name}"):
                parent = os.path.dirname(folder)
                return _readable(
                    FoundCgroup(
                        folder,
                        cgroups.name_for_perf(folder),
                        is_service=name.endswith(".service"),
                        parent_perf_name=(
                            None if parent == mount.point else cgroups.name_for_perf(parent)
                        ),
                    )
                )
    raise Failure(
        Code.NOT_FOUND,
        f"no systemd unit {quoted(name)} is running",
        "start it, and give the name that `systemctl status` shows; for a user's or a "
        "container's unit, give its cgroup",
    )


def _systemd_mounts(mounts: list[Mount]) -> list[Mount]:
    named = [mount for mount in mounts if mount.has(cgroups.SYSTEMD_HIERARCHY)]
    return cgroups.unified_mounts(mounts)[:1] + named[:1]


def _unit_folders(root: str) -> Iterator[str]:
    """Only slices hold units. What is below any other unit is that unit's own affair."""
    for folder, children, _ in os.walk(root):
        yield from (f"{folder}/{child}" for child in children)
        children[:] = [child for child in children if child.endswith(".slice")]


def _readable(found: FoundCgroup) -> FoundCgroup:
    if not os.access(f"{found.folder}/cgroup.procs", os.R_OK):
        raise Failure(
            Code.NOT_PERMITTED, f"{quoted(found.folder)} may not be read", "run perfboard as root"
        )
    return found
