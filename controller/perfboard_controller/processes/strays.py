"""Ending what a killed daemon had started, and nothing else.

A helper is known by its PID and its start time. A launched command's descendants are harder: once
the launcher has been killed too, they are children of init. Three facts still tell them.

They inherit the variable that names their marker file, which is random. They are in the sessions
that the daemon last noted, and such a number can pass to a stranger only after its session has
emptied, so it counts only for a process that began by about the time of the note. And no process
can join a session, so whatever shares one with a process of ours, or descends from one, is ours.
"""

import contextlib
import logging
import os
import signal
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from perfboard_controller.processes import procfs
from perfboard_controller.processes.procfs import ProcessStat

log = logging.getLogger(__name__)

NOTE_PERIOD_S = 0.5
_NOTE_HOLDS_S = 2 * NOTE_PERIOD_S
_KILL_ROUNDS = 10  # one may fork before it is killed


class _Launch(msgspec.Struct):
    variables: list[str]  # as NAME=VALUE; no other launch has any of them
    sessions: list[int] = []
    until_ticks: int = 0  # a process of those sessions that began by then is the command's

    def includes(self, process: ProcessStat) -> bool:
        if process.session in self.sessions and process.start_ticks <= self.until_ticks:
            return True
        variables = procfs.read_text(f"/proc/{process.pid}/environ").split("\0")
        return any(each in variables for each in self.variables)


class LaunchNote:
    """A file in the scratch folder from which a command's processes can be found."""

    def __init__(self, folder: Path, own_variables: Iterable[tuple[str, str]] = ()) -> None:
        self._launch = _Launch([f"{name}={value}" for name, value in own_variables])
        self._path = folder / f"{procfs.boot_id()}_{os.urandom(6).hex()}.launch"
        self.update([])

    def update(self, processes: Iterable[ProcessStat]) -> None:
        until_s = time.clock_gettime(time.CLOCK_BOOTTIME) + _NOTE_HOLDS_S
        self._launch.sessions = sorted({process.session for process in processes})
        self._launch.until_ticks = int(until_s * procfs.TICKS_PER_S)
        draft = self._path.with_suffix(".draft")
        with contextlib.suppress(OSError):
            draft.write_bytes(msgspec.json.encode(self._launch))
            draft.replace(self._path)

    def kill_all(self) -> None:
        _kill(set(), [self._launch])

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def kill_noted(folder: Path) -> None:
    """Those of the notes in a dead daemon's scratch folder."""
    helpers, launches = set(), []
    for note in folder.glob(f"{procfs.boot_id()}_*.process"):
        _, pid, start_ticks = note.stem.split("_")
        helpers.add((int(pid), int(start_ticks)))
    for note in folder.glob(f"{procfs.boot_id()}_*.launch"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            launches.append(msgspec.json.decode(note.read_bytes(), type=_Launch))
    if helpers or launches:
        _kill(helpers, launches)


def _kill(helpers: set[tuple[int, int]], launches: Sequence[_Launch]) -> None:
    """`helpers` are pairs of a PID and a start time."""
    killed: set[int] = set()
    sessions: set[int] = set()
    for _ in range(_KILL_ROUNDS):
        # This daemon may itself have been started by the command.
        others = [p for p in procfs.read_all(procfs.list_pids()) if p.session != os.getsid(0)]
        sessions |= {p.session for p in others if any(each.includes(p) for each in launches)}
        ours = [p for p in others if p.session in sessions or (p.pid, p.start_ticks) in helpers]
        ours += procfs.descendants([process.pid for process in ours], others)
        strays = {p.pid: p for p in ours if not p.has_exited and p.pid not in killed}
        if not strays:
            return
        for stray in strays.values():
            log.warning("stopping the stray process %d (%r)", stray.pid, stray.name)
            with contextlib.suppress(OSError):
                os.kill(stray.pid, signal.SIGKILL)
        killed.update(strays)
