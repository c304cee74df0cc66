"""Sharing marker files between a run and the flight recorder: a program writes to only one."""

from __future__ import annotations

import asyncio
import dataclasses
import os
import re
from collections.abc import Awaitable, Callable

from perfboard_controller.errors import Problem
from perfboard_controller.markers.file import MAX_BACKLOG_BYTES, READ_BYTES, MarkerFile
from perfboard_controller.processes import procfs
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.launch_policy import Command
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.tasks import Ticker

VARIABLE = "PERFBOARD_MARKERS"
_POLL_S = 0.2
_MAX_ATTACHED_FILES = 64
_EVERYONE = "all"
_PID = re.compile(rb'"pid"\s*:\s*(\d{1,10})')


class MarkerHub:
    def __init__(self, scratch: Scratch) -> None:
        self.scratch = scratch
        self.files: dict[str, MarkerFile] = {}
        # Other sources of lines, which hand them to a collector themselves.
        self.flushers: list[Callable[[], Awaitable[None]]] = []
        self._collectors: list[Collector] = []
        self._ticker: Ticker | None = None
        self._catch_up: asyncio.Handle | None = None

    def collect(self, on_lines: Callable[[bytes], None]) -> Collector:
        collector = Collector(self, on_lines)
        self._collectors.append(collector)
        self._ticker = self._ticker or Ticker(_POLL_S, self._poll)
        return collector

    def release(self, collector: Collector) -> None:
        self._collectors.remove(collector)
        self._close_unused(collector.keys)
        if self._ticker and not self._collectors:
            self._ticker.stop()
            self._ticker = None

    def retire(self, collector: Collector, keys: set[str]) -> None:
        """For the files of processes that have gone. One that is not yet read to its end stays."""
        if keys and not self._read_once():
            collector.keys -= keys
            self._close_unused(keys)

    def _close_unused(self, keys: set[str]) -> None:
        for key in keys.difference(*(other.keys for other in self._collectors)):
            self.files.pop(key).close()

    async def drain(self) -> None:
        """Pass on all that has been written so far."""
        for flush in list(self.flushers):
            await flush()
        for _ in range(MAX_BACKLOG_BYTES // READ_BYTES):
            if not self._read_once():
                return
            await asyncio.sleep(0)

    def _poll(self) -> None:
        if self._catch_up:
            self._catch_up.cancel()
        is_behind = self._read_once()
        self._catch_up = (
            asyncio.get_running_loop().call_later(0.005, self._poll) if is_behind else None
        )

    def _read_once(self) -> bool:
        is_behind = False
        for key, file in self.files.items():
            lines, has_more = file.read_lines()
            is_behind |= has_more
            for collector in self._collectors:
                collector.receive(key, lines, file.skipped_bytes)
            file.skipped_bytes = 0
        return is_behind


class Collector:
    """What one run or watch gets: its own files' lines, and its target's lines from the others."""

    def __init__(self, hub: MarkerHub, on_lines: Callable[[bytes], None]) -> None:
        self.keys: set[str] = set()
        self.family: Family | None = None
        self.problems: list[Problem] = []
        self.skipped_bytes = 0
        self._hub = hub
        self.on_lines = on_lines
        self._followed_pids: set[int] = set()

    def from_command(self, command: Command) -> Command:
        """The command, with the variable that says where to write."""
        key = f"run-{os.urandom(8).hex()}"
        file = self._open(key, key, command.account.uid if command.account else os.geteuid())
        added = {VARIABLE: file.path} if file else {}
        return dataclasses.replace(command, environment={**command.environment, **added})

    def from_processes(self, pids: list[int]) -> None:
        for pid in pids[:_MAX_ATTACHED_FILES]:
            uids = procfs.status_field(pid, "Uid")
            own_pid = (procfs.status_field(pid, "NSpid") or [str(pid)])[-1]
            if uids:
                self._open(str(pid), own_pid, int(uids[1]), pid)

    def follow_processes(self, pids: list[int]) -> None:
        """Called again and again, with those that are the target's by then."""
        pids = pids[:_MAX_ATTACHED_FILES]
        self._hub.retire(self, self.keys.difference(map(str, pids)))
        self.from_processes([pid for pid in pids if pid not in self._followed_pids])
        self._followed_pids = set(pids)
        self.problems = list(dict.fromkeys(self.problems))

    def from_everyone(self) -> None:
        self._open(_EVERYONE, _EVERYONE, None)

    def _open(
        self, key: str, suffix: str, uid: int | None, pid: int | None = None
    ) -> MarkerFile | None:
        try:
            if key not in self._hub.files:
                self._hub.files[key] = MarkerFile(suffix, self._hub.scratch, uid=uid, pid=pid)
        except BlockingIOError:
            cause = "another perfboard daemon is collecting them"
            self.problems.append(Problem(cause, "record with one daemon at a time"))
        except OSError as error:
            if pid is None or os.path.exists(f"/proc/{pid}/exe"):  # not gone, nor a kernel thread
                cause = f"their file in /dev/shm cannot be made ({error.strerror})"
                self.problems.append(Problem(cause, "give the program a writable /dev/shm"))
        if key in self._hub.files:
            self.keys.add(key)
        return self._hub.files.get(key)

    def receive(self, key: str, lines: bytes, skipped_bytes: int) -> None:
        if key in self.keys or self.family is None:
            self.skipped_bytes += skipped_bytes
        else:
            lines = b"".join(
                line
                for line in lines.splitlines(keepends=True)
                if (pid := _PID.search(line)) and int(pid[1]) in self.family.members
            )
        if lines:
            self.on_lines(lines)

    async def close(self) -> None:
        await self._hub.drain()
        self._hub.release(self)
