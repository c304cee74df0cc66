"""The parent of a launched command: a small process of its own, started by the daemon.

perf cannot be that parent: stopping it would kill the command and miss its grandchildren. Nor can
the daemon, because something must still stop the command after the daemon has been killed.

The launcher forks at once. The child drops its privileges, enters its directory and calls `execve`,
and is stopped before the command's first instruction. So perf attaches to the command itself, and
sees none of this interpreter. No ptrace is needed for that: `execve` closes one end of a pipe, and
the kernel has been asked to send the child SIGSTOP when that happens. One byte on the launcher's
standard input continues it. A second pipe closes on `execve` too, so anything that arrives there is
the reason why the command could not start.

A program that gains privileges, or whose interpreter does, is held before `execve` instead, blocked
on a third pipe: afterwards it may be out of this user's reach. So is one whose `execve` must be in
the recording.

The launcher is a subreaper: a descendant that loses its parent becomes the launcher's child, and
none can escape. While any of them lives, it copies their output into the log, up to a limit. When
its standard input closes, whether the run ended or the daemon died, it sends them all SIGTERM, and
SIGKILL after a grace period. Once the last has been reaped, it removes the cgroup that the daemon
may have made for them, and exits.

Its argument is the path of a JSON file that describes the command (see `LaunchedTarget`). It
reports in JSON lines: first `pid`, then `error` or `exit` with the CPU time of those that have
been reaped, and last `stopped` with `dropped_bytes`.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import stat
import sys
import time
from typing import Any, NoReturn

from perfboard_controller.processes import cgroups, procfs

GRACE_S = 2.0
_MAX_INTERPRETERS = 5  # the kernel's limits for scripts
_SCRIPT_LINE_BYTES = 256

_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_PR_CAP_AMBIENT = 47
_PR_CAP_AMBIENT_CLEAR_ALL = 4


def _prctl(option: int, argument: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (argument, 0, 0, 0)))


def _report(**facts: Any) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(facts).encode() + b"\n")


def _drop_privileges(account: dict[str, Any]) -> None:
    _prctl(_PR_CAP_AMBIENT, _PR_CAP_AMBIENT_CLEAR_ALL)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    if os.geteuid() != 0:
        return
    for capability in range(64):
        _prctl(_PR_CAPBSET_DROP, capability)
    os.setgroups(account["groups"])
    os.setgid(account["gid"])
    os.setuid(account["uid"])


def _gains_privileges(order: dict[str, Any]) -> bool:
    if order["account"]:  # it is given no new ones
        return False
    path = order["path"]
    for _ in range(_MAX_INTERPRETERS + 1):
        path = os.path.join(order["directory"], path)
        if _is_privileged(path):
            return True
        if not (path := _interpreter_of(path)):
            break
    return False


def _interpreter_of(path: str) -> str | None:
    if not os.path.isfile(path):  # opening a FIFO would block
        return None
    with contextlib.suppress(OSError), open(path, "rb") as file:
        line = file.readline(_SCRIPT_LINE_BYTES).partition(b"\0")[0]
        if line.startswith(b"#!") and (words := line[2:].split()):
            return os.fsdecode(words[0])
    return None


def _is_privileged(path: str) -> bool:
    try:
        file = os.stat(path)
        return bool(
            (file.st_mode & stat.S_ISUID and file.st_uid != os.geteuid())
            or (file.st_mode & stat.S_ISGID and file.st_gid != os.getegid())
            or not os.access(path, os.R_OK)  # the kernel hides such a program's memory too
            or (os.geteuid() != 0 and os.getxattr(path, "security.capability"))
        )
    except OSError:
        return False


def _stop_when_closed(reader: int, pid: int) -> None:
    """Have the kernel stop the process when the last writer of this pipe closes it."""
    fcntl.fcntl(reader, fcntl.F_SETOWN, pid)
    fcntl.fcntl(reader, fcntl.F_SETSIG, signal.SIGSTOP)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)


def _become_command(order: dict[str, Any], gate: int, output: int, errors: int) -> NoReturn:
    doing = "prepare"
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        if order["account"]:
            doing = f"become the user {order['account']['name']} for"
            _drop_privileges(order["account"])
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        doing = f"enter {order['directory']} for"
        os.chdir(order["directory"])
        doing = "run"
        if os.read(gate, 1):
            os.execve(order["path"], order["arguments"], order["environment"])
    except OSError as error:
        os.write(
            errors, f"cannot {doing} {order['path']}: {error.strerror}".encode(errors="replace")
        )
    finally:
        os._exit(127)


class Launcher:
    def __init__(self, order: dict[str, Any]) -> None:
        self._log = os.open(order["output"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        self._room_bytes: int = max(0, order["max_output_bytes"] - os.fstat(self._log).st_size)
        self._dropped_bytes = 0
        gate, self._gate = os.pipe()
        self._output, output = os.pipe()
        self._errors, errors = os.pipe()
        exec_notice, closed_by_exec = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            os.close(self._gate)
            _become_command(order, gate, output, errors)
        for descriptor in (gate, output, errors, closed_by_exec):
            os.close(descriptor)
        self._signals, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self._sources = [0, self._output, self._signals]
        self._is_held_by_gate = order["records_exec"] or _gains_privileges(order)
        self._awaits_stop = not self._is_held_by_gate
        if self._awaits_stop:
            _stop_when_closed(exec_notice, self._pid)
            self._open_gate()
        else:
            _report(pid=self._pid)

    def _open_gate(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(self._gate, b"!")

    def _release(self) -> None:
        if self._is_held_by_gate:
            self._open_gate()  # and no SIGCONT, which could reach the running command
        elif self._pid > 0:
            with contextlib.suppress(OSError):
                os.kill(self._pid, signal.SIGCONT)

    def serve(self) -> None:
        while 0 in self._sources and self._reap():
            self._wait(None)
        stopped = self._signal_all(signal.SIGTERM, signal.SIGCONT)
        deadline_s = time.monotonic() + GRACE_S
        while self._reap():
            if time.monotonic() > deadline_s:
                self._signal_all(signal.SIGKILL)
            self._wait(0.05)
        while self._output in self._sources and self._wait(0):
            pass
        _report(stopped=stopped, dropped_bytes=self._dropped_bytes)

    def _wait(self, timeout_s: float | None) -> bool:
        ready, _, _ = select.select(self._sources, [], [], timeout_s)
        for source in ready:
            data = os.read(source, 65536)
            if not data:
                self._sources.remove(source)
            elif source == self._output:
                self._keep_output(data)
            elif source == 0:
                self._release()
            elif signal.SIGTERM in data and 0 in self._sources:
                self._sources.remove(0)
                break
        return bool(ready)

    def _keep_output(self, data: bytes) -> None:
        written = 0
        if self._room_bytes:
            with contextlib.suppress(OSError):  # a full disk must not block the command
                written = os.write(self._log, data[: self._room_bytes])
        self._room_bytes -= written
        self._dropped_bytes += len(data) - written

    def _reap(self) -> bool:
        """Collect those that have ended. False when no descendant is left."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED * self._awaits_stop)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if os.WIFSTOPPED(status):
                self._awaits_stop = False
                _report(pid=pid)
            elif pid == self._pid:
                self._pid = -1
                error = os.read(self._errors, 8192).decode(errors="replace")
                used = resource.getrusage(resource.RUSAGE_CHILDREN)
                _report(
                    **({"error": error} if error else {"exit": os.waitstatus_to_exitcode(status)}),
                    cpu_s=used.ru_utime + used.ru_stime,
                    user_cpu_s=used.ru_utime,
                )

    def _signal_all(self, *numbers: int) -> int:
        family = procfs.descendants([os.getpid()], procfs.read_all(procfs.list_pids()))
        living = [process for process in family if not process.has_exited]
        for process in living:
            for number in numbers:
                with contextlib.suppress(OSError):
                    os.kill(process.pid, number)
        return len(living)


def main() -> None:
    with open(sys.argv[1]) as file:
        order = json.load(file)
    os.unlink(sys.argv[1])
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    Launcher(order).serve()
    if order["cgroup"]:
        cgroups.remove(order["cgroup"])


if __name__ == "__main__":
    main()
