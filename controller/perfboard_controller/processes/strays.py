"""Ending what a killed daemon had started, and nothing else.

A helper is known by its PID and its start time. A launched command's descendants are harder: once
the launcher has been killed too, they are children of init. Three facts still tell them.

They inherit the variable that names their marker file, which is random. They are in the sessions
that the daemon last noted, and such a number can pass to a stranger only after its session has
emptied, so it counts only for a process that began by about the time of the note. And no process
can join a session, so whatever shares one with a process of ours, or descends from one, is ours.

The variable can also be handed to a stranger, by a user in a shell or by a server that runs jobs.
So it does not count in a session that is older than the launch, or whose leader is not ours.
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
    since_ticks: int = 0  # none began before this

    def owns(self, session: int, members: Sequence[ProcessStat]) -> bool:
        oldest_ticks = min(each.start_ticks for each in members)
        if session == 0 or oldest_ticks < self.since_ticks:  # 0 is led from outside a container
            return False
        if session in self.sessions and oldest_ticks <= self.until_ticks:
            return True
        leader = [each for each in members if each.pid == session and not each.has_exited]
        return any(map(self._has_variable, leader or members))

    def _has_variable(self, process: ProcessStat) -> bool:
        variables = procfs.read_text(f"/proc/{process.pid}/environ").split("\0")
        return any(each in variables for each in self.variables)


def _ticks_in(delay_s: float) -> int:
    """On the clock of processes' start times."""
    return int((time.clock_gettime(time.CLOCK_BOOTTIME) + delay_s) * procfs.TICKS_PER_S)


class LaunchNote:
    """A file in the scratch folder from which a command's processes can be found."""

    def __init__(self, folder: Path, own_variables: Iterable[tuple[str, str]] = ()) -> None:
        variables = [f"{name}={value}" for name, value in own_variables]
        self._launch = _Launch(variables, since_ticks=_ticks_in(0))
        self._path = folder / f"{procfs.boot_id()}_{os.urandom(6).hex()}.launch"
        self.update([])

    def update(self, processes: Iterable[ProcessStat]) -> None:
        self._launch.sessions = sorted({process.session for process in processes})
        self._launch.until_ticks = _ticks_in(_NOTE_HOLDS_S)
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
        by_session: dict[int, list[ProcessStat]] = {}
        for process in others:
            by_session.setdefault(process.session, []).append(process)
        for session, members in by_session.items():
            if any(each.owns(session, members) for each in launches):
                sessions.add(session)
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
