"""A helper process on the event loop: perf, the launcher or the converter."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import IO

import msgspec

from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.tasks import first_of, settle

LineHandler = Callable[[str], None]

_READ_BYTES = 64 * 1024
_MAX_LINE_LENGTH = 1024 * 1024
_KEPT_LENGTH = 4096


def python_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"perfboard_controller.{module}", *arguments]


class _Pipe:
    """Reads a child's output as it comes. Keeps its start and end, and passes on whole lines."""

    def __init__(self, file: IO[bytes], on_line: LineHandler | None) -> None:
        self._file = file
        self._on_line = on_line
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._partial = ""
        self._head = ""
        self._tail = ""
        self._loop = asyncio.get_running_loop()
        self._pause: asyncio.TimerHandle | None = None
        os.set_blocking(file.fileno(), False)
        self._listen()

    @property
    def text(self) -> str:
        return self._head + self._tail

    def _listen(self) -> None:
        self._loop.add_reader(self._file.fileno(), self._on_readable)

    def _on_readable(self) -> None:
        size = self._read()
        if size in (0, _READ_BYTES):
            self._loop.remove_reader(self._file.fileno())
        if size == _READ_BYTES:  # a flood: leave the loop time for other work
            self._pause = self._loop.call_later(0.01, self._listen)

    def _read(self) -> int | None:
        try:
            data = os.read(self._file.fileno(), _READ_BYTES)
        except BlockingIOError:
            return None
        text = self._decode(data)
        room = _KEPT_LENGTH - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_KEPT_LENGTH:]
        if self._on_line:
            *lines, partial = (self._partial + text).split("\n")
            self._partial = partial[-_MAX_LINE_LENGTH:]
            for line in lines:
                self._on_line(line)
        return len(data)

    def close(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._loop.remove_reader(self._file.fileno())
        for _ in range(32):  # bounded, in case something else still writes to it
            if not self._read():
                break
        self._file.close()


class Child:
    """Runs in a session of its own. When it ends, the rest of its process group is killed.

    Its standard input is a pipe from the daemon. Every helper stops when that closes, so none
    outlives a daemon that is killed.
    """

    def __init__(
        self,
        command: Sequence[str],
        scratch: Scratch,
        *,
        environment: Mapping[str, str] | None = None,
        on_stdout: LineHandler | None = None,
        on_stderr: LineHandler | None = None,
        piped_to: Child | None = None,
        inherited: Sequence[int] = (),
    ) -> None:
        """`piped_to` then reads this one's output, and stops when that ends."""
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=piped_to._stdin if piped_to else subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            pass_fds=inherited,
            env=environment,
            start_new_session=True,
            # SIGPIPE stays ignored, so that perf can finish its file after the daemon has died.
            restore_signals=False,
        )
        assert self._process.stdin and self._process.stderr
        if piped_to:
            piped_to.close_input()
        self.pid = self._process.pid
        self.cpu_s = 0.0  # known once it has exited
        self._stdin: IO[bytes] = self._process.stdin
        self._stdout = _Pipe(self._process.stdout, on_stdout) if self._process.stdout else None
        self._stderr = _Pipe(self._process.stderr, on_stderr)
        self._note = scratch.note_process(self.pid)
        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        threading.Thread(target=self._await_exit, daemon=True).start()

    @property
    def stderr(self) -> str:
        return self._stderr.text

    @property
    def last_error_line(self) -> str:
        return self.stderr.strip().rpartition("\n")[2]

    @property
    def problem(self) -> str:
        """Empty unless it has exited with an error."""
        status = self.exited.result() if self.exited.done() else 0
        return (self.last_error_line or f"it {describe_exit(status)}") if status else ""

    def _await_exit(self) -> None:
        # It is left unreaped, so that its PID cannot be reused while we may still signal it.
        os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._reap)

    def _reap(self) -> None:
        self.kill()
        _, status, usage = os.wait4(self.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        self.cpu_s = usage.ru_utime + usage.ru_stime
        self.close_input()
        try:
            if self._stdout:
                self._stdout.close()
            self._stderr.close()
            self._note.unlink(missing_ok=True)
        finally:
            settle(self.exited, self._process.returncode)

    def write(self, data: bytes) -> None:
        """For a few bytes, which a pipe always has room for."""
        with contextlib.suppress(BrokenPipeError, ValueError):  # `exited` reports its death
            self._stdin.write(data)

    def close_input(self) -> None:
        self._stdin.close()

    def signal(self, number: int) -> None:
        if self._process.returncode is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)

    async def finish(self, timeout_s: float) -> bool:
        """Wait for it to exit, and kill it if that takes too long. False means that it did."""
        try:
            in_time = await first_of(self.exited, timeout_s=timeout_s)
        finally:
            self.kill()
        await first_of(self.exited, timeout_s=5)
        return in_time


def helper_command(module: str, task: msgspec.Struct) -> list[str]:
    return python_command(module, msgspec.json.encode(task).decode())


async def run_helper(
    module: str, task: msgspec.Struct, scratch: Scratch, timeout_s: float
) -> tuple[str, str]:
    """The line that it printed, if any, and what went wrong, if anything."""
    lines: list[str] = []
    child = Child(helper_command(module, task), scratch, on_stdout=lines.append)
    if not await child.finish(timeout_s):
        return "", f"it took more than {timeout_s:g} s"
    return "".join(lines[-1:]), child.problem


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
