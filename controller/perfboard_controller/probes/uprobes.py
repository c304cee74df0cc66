"""Defining probes in tracefs, and removing them.

A definition changes no program: a breakpoint is there only while a perf event is open on it. But
it outlives its maker, so its group is named after that process, and anyone can tell when it is
left over.
"""

import contextlib
import os
import re
from collections.abc import Iterable

from perfboard_controller.errors import Problem
from perfboard_controller.perf import tracefs
from perfboard_controller.processes import procfs

_DEFINED = re.compile(r"(?m)^p:(perfboard_(\d+)_(\d+)_(\d+)/\w+) ")
_MACHINES = ("x86_64", "aarch64", "armv6", "armv7")


def why_unavailable() -> Problem | None:
    folder, machine = tracefs.find_folder(), os.uname().machine
    if not machine.startswith(_MACHINES):
        cause = f"perfboard probes only x86-64 and Arm code, and this board is {machine}"
        return Problem(cause, "put markers into the program instead")
    if folder is None:
        fix = "run as root, after `mount -t tracefs tracefs /sys/kernel/tracing`"
        return Problem("tracefs is not mounted, or this user may not read it", fix)
    if not (folder / "uprobe_events").exists():
        return Problem("this kernel has no uprobes", "rebuild it with CONFIG_UPROBE_EVENTS=y")
    try:
        _write("")
    except OSError as error:
        cause = f"{folder}/uprobe_events cannot be written ({error.strerror})"
        return Problem(cause, "run as root, with tracefs mounted for writing")
    return None


def _write(line: str) -> None:
    # Opening it with truncation would remove everyone's probes.
    file = os.open(f"{tracefs.find_folder()}/uprobe_events", os.O_WRONLY | os.O_APPEND)
    try:
        os.write(file, f"{line}\n".encode())
    finally:
        os.close(file)


def remove_abandoned() -> None:
    """Those of helpers that have gone. One in another PID namespace cannot be looked up."""
    folder = tracefs.find_folder()
    listing = procfs.read_text(f"{folder}/uprobe_events") if folder else ""
    for event, namespace, pid, start_ticks in set(_DEFINED.findall(listing)):
        maker = procfs.read_stat(int(pid))
        is_alive = maker and maker.start_ticks == int(start_ticks) and not maker.has_exited
        if int(namespace) == procfs.pid_namespace() and not is_alive:
            with contextlib.suppress(OSError):  # another daemon was quicker
                _write(f"-:{event}")


class Uprobes:
    """This process's definitions."""

    def __init__(self) -> None:
        own = procfs.read_stat(os.getpid())
        start_ticks = own.start_ticks if own else 0
        self._group = f"perfboard_{procfs.pid_namespace()}_{os.getpid()}_{start_ticks}"
        self._names: list[str] = []
        # Since Linux 5.4 an event can have many probes. Each event takes descriptors, and time.
        self.can_append = "Create/append/" in procfs.read_text(f"{tracefs.find_folder()}/README")

    def define(self, path: str, offsets: Iterable[int], arguments: str) -> list[str]:
        """The events, as GROUP:NAME, that together have these probes. Raises OSError."""
        names: list[str] = []
        for offset in offsets:
            if not (names and self.can_append):
                names.append(f"p{len(self._names)}")
                self._names.append(names[-1])
            _write(f"p:{self._group}/{names[-1]} {path}:{offset:#x} {arguments}")
        return [f"{self._group}:{name}" for name in names]

    def close(self) -> None:
        """Close their perf events first."""
        while self._names:
            with contextlib.suppress(OSError):
                _write(f"-:{self._group}/{self._names.pop()}")
