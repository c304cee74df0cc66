"""A cgroup of its own for a launched command, so that perf can sample it for each CPU.

A timer that follows a thread starts afresh in each new thread, and so never fires in one that lives
less than a period. A cgroup has one timer on each CPU, which runs whenever any of its threads does.

The cgroup is a child of the daemon's, and has no controllers. So the command keeps the limits that
it would have had, and systemd still counts it, and stops it, as part of the service.
"""

import errno
import logging
import os
from pathlib import Path

from perfboard_controller.processes import cgroups
from perfboard_controller.processes.scratch import Scratch

log = logging.getLogger(__name__)

USE_CGROUP_KERNEL = (
    "use a kernel with CONFIG_CGROUP_PERF, and mount cgroup2 or perf_event's cgroups"
)


class LaunchCgroup:
    def __init__(self, scratch: Scratch) -> None:
        self.perf_name: str | None = None  # set once the command is in it
        self.remedy = ""  # what would let the command have one, where it has none
        self._scratch = scratch
        self._note: Path | None = None
        parent = cgroups.own_folder()
        self.folder = parent and f"{parent}/perfboard-{os.urandom(6).hex()}"

    def admit(self, pid: int) -> None:
        """Make it, and move the process in, where that is allowed. It blocks."""
        if not self.folder or not (perf_name := cgroups.name_for_perf(self.folder)):
            self.remedy = USE_CGROUP_KERNEL
            return
        parent = os.path.dirname(self.folder)
        if controllers := cgroups.controllers_below(parent):
            self.remedy = (
                "run perfboard in a cgroup whose children have no controllers, such as a systemd "
                f"service's (those of {parent} have {', '.join(controllers)})"
            )
            return
        self._note = self._scratch.note_cgroup(self.folder)
        try:
            os.mkdir(self.folder)
            cgroups.move(pid, self.folder)
        except OSError as error:
            is_denied = error.errno in (errno.EACCES, errno.EPERM) and os.geteuid() != 0
            self.remedy = (
                "run perfboard as root"
                if is_denied
                else f"let perfboard make a cgroup in {parent} ({error.strerror})"
            )
        else:
            self.perf_name = perf_name

    def remove(self) -> None:
        """It blocks."""
        if self.folder and self._note:
            if cgroups.remove(self.folder):
                self._note.unlink(missing_ok=True)
            else:
                log.warning("the cgroup %s could not be removed", self.folder)
