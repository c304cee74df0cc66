"""One `perf record` or `perf stat`, from attaching to stopping, with its unwinder if it has one."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
import time
from collections.abc import Sequence

from perfboard_controller.errors import Code, Failure
from perfboard_controller.perf import commands
from perfboard_controller.perf.commands import CgroupScope
from perfboard_controller.perf.messages import explain
from perfboard_controller.processes import procfs
from perfboard_controller.processes.busy import BusyMeter
from perfboard_controller.processes.child import Child, LineHandler, describe_exit, helper_command
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.tasks import first_of, settle
from perfboard_controller.worker_messages import UnwinderTask

ATTACH_TIMEOUT_S = 30
_UNWINDER_START_S = 90  # more, as perf waits for it, and a slow board takes long to start Python
STOP_TIMEOUT_S = 60
EXIT_NOTICE_S = 0.5  # perf may see the target's exit before we do
_ATTACH_ATTEMPTS = 10
_WHOLE_PROCESS_ATTEMPTS = 3
_TASK_HAS_GONE = re.compile("No such process|Problems finding threads")
_STOP_STEP_S = 0.5
_IDLE_STEPS_BEFORE_KILL = 5
_ECHO = "perfboard: attached"

PerfScope = Family | CgroupScope | None  # -p, -a -G, or -a


class PerfRefusal(Failure):
    """perf exited instead of attaching, so another command line may do."""


class Session:
    def __init__(
        self,
        command: list[str],
        scratch: Scratch,
        on_stderr: LineHandler | None,
        unwinding: UnwinderTask | None,
    ) -> None:
        self.command = [word for word in command if word != commands.CONTROL]
        self.scope: PerfScope = None
        self.pids: list[int] | None = None
        self.tids: set[int] | None = None  # if it was attached to only these of their threads
        self.start_ns = 0
        self.end_ns: int | None = None
        self.was_asked_to_stop = False
        self.was_killed = False
        self.hurry_by_s = float("inf")  # a time after which `stop` no longer waits
        self.busy_meter = BusyMeter()  # perf and its unwinder work in bursts, as a buffer fills
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = loop.create_future()  # perf's status, once both have
        self._attached: asyncio.Future[None] = loop.create_future()
        self._unready = {"perf", "unwinder"} if unwinding else {"perf"}
        self._unwinder: Child | None = None
        if unwinding:
            helper = helper_command("unwinder", unwinding)
            self._unwinder = Child(helper, scratch, on_stdout=lambda _: self._on_ready("unwinder"))
        self._control: tuple[int, ...] = ()  # the two ends of a pipe
        try:
            if commands.CONTROL in command:
                # perf holds the writing end too, so that a daemon's death is no error to it.
                self._control = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
                command = commands.with_control(command, self._control[0])
            self._child = Child(
                command,
                scratch,
                environment=commands.environment(),
                on_stdout=lambda _: self._on_ready("perf"),
                # While its own output is a pipe, perf sends its workload's to stderr.
                on_stderr=self._await_echo if unwinding else on_stderr,
                piped_to=self._unwinder,
                inherited=self._control,
            )
        except BaseException:
            self._close_control()
            raise
        finally:
            if self._unwinder:
                self._unwinder.close_input()
        self._children = [self._child, *filter(None, [self._unwinder])]
        for child in self._children:
            self.busy_meter.add(child)
            child.exited.add_done_callback(lambda _: self._on_exit())
        self._child.write(f"{_ECHO}\n".encode())

    def flush(self) -> None:
        """Have perf write out its buffers, which it otherwise does only when one is half full."""
        if self._control:
            with contextlib.suppress(BlockingIOError):
                os.write(self._control[1], b"ping\n")  # any line wakes it, known or not

    def _close_control(self) -> None:
        ends, self._control = self._control, ()
        for descriptor in ends:
            os.close(descriptor)

    def _await_echo(self, line: str) -> None:
        if line.endswith(_ECHO):
            self._on_ready("perf")

    def _on_ready(self, who: str) -> None:
        self._unready.discard(who)
        if not self._unready:
            settle(self._attached)

    def _on_exit(self) -> None:
        self._mark_end()
        self._close_control()
        if self.unwinder_problem:
            self._child.kill()
        if all(each.exited.done() for each in self._children):
            settle(self.exited, self._child.exited.result())

    @classmethod
    async def attach(
        cls,
        options: Sequence[str],
        scope: PerfScope,
        scratch: Scratch,
        on_stderr: LineHandler | None = None,
        unwinding: UnwinderTask | None = None,
    ) -> Session:
        """Returns once perf is measuring `scope`, or with None, every CPU.

        Older perf gives up if any thread exits while it attaches. Where that keeps happening, it is
        given the threads that last, and follows those that they start.
        """
        family = scope if isinstance(scope, Family) else None
        pids = family.living_pids() if family else None
        lasting_tids: set[int] | None = None  # those that were there before every attempt
        for attempt in range(_ATTACH_ATTEMPTS):
            if pids and attempt:
                tids = await asyncio.to_thread(procfs.list_tids, pids)
                lasting_tids = tids if lasting_tids is None else lasting_tids & tids
            by_thread = lasting_tids if attempt >= _WHOLE_PROCESS_ATTEMPTS else None
            if pids == []:
                raise Failure(Code.NOT_FOUND, "the target exited before perf could attach to it")
            if isinstance(scope, CgroupScope):
                line = commands.in_cgroup(options, scope)
            elif by_thread:
                is_record = "record" in options
                line = [*options, *commands.thread_options(sorted(by_thread), is_record=is_record)]
            else:
                line = [*options, *commands.scope_options(pids)]
            line += commands.HANDSHAKE
            session = cls(line, scratch, on_stderr, unwinding)
            session.scope, session.pids, session.tids = scope, pids, by_thread or None
            if await session._await_attached():
                return session
            # perf gives up if any one process ends while it attaches: try with the survivors.
            survivors = sorted(set(pids) & set(family.living_pids())) if family and pids else None
            if survivors == pids and not (pids and _TASK_HAS_GONE.search(session.stderr)):
                break
            pids = survivors
        raise PerfRefusal(Code.FAILED, f"perf could not start: it {session.last_words()}")

    async def _await_attached(self) -> bool:
        timeout_s = ATTACH_TIMEOUT_S + (_UNWINDER_START_S if self._unwinder else 0)
        try:
            in_time = await first_of(self._attached, self.exited, timeout_s=timeout_s)
        except BaseException:  # even if it has just attached, since nobody else knows of it
            await self.abandon()
            raise
        if not self._attached.done():
            await self.abandon()
        if not in_time:
            raise Failure(
                Code.FAILED,
                f"perf hung for {timeout_s} s while starting, and was killed: "
                "run `perfboard doctor`",
            )
        self.start_ns = time.monotonic_ns()
        return self._attached.done()

    @property
    def cpu_s(self) -> float:
        return sum(each.cpu_s for each in self._children)

    @property
    def stderr(self) -> str:
        return "".join(each.stderr for each in self._children).replace(f"{_ECHO}\n", "")

    @property
    def unwinder_problem(self) -> str:
        return self._unwinder.problem if self._unwinder else ""

    def last_words(self) -> str:
        if self.unwinder_problem:
            return f"lost its unwinder: {self.unwinder_problem}"
        ending = describe_exit(self.exited.result()) if self.exited.done() else "did not stop"
        return f"{ending}: {explain(self.stderr)}"

    def early_end(self) -> Failure:
        """Why it has exited, although it was not asked to and its target lives."""
        if not self.unwinder_problem and self.pids and self.exited.result() in (0, -signal.SIGTERM):
            return Failure(
                Code.NOT_PERMITTED,
                "perf stopped while its target ran. The kernel detaches it from a program that "
                "gains privileges (setuid, setgid or file capabilities), such as sudo: start "
                "that first and attach as root, or record the whole system",
            )
        return Failure(Code.FAILED, f"perf stopped by itself: it {self.last_words()}")

    def _mark_end(self) -> None:
        self.end_ns = self.end_ns or time.monotonic_ns()

    async def abandon(self) -> None:
        """End it without letting it write."""
        await asyncio.gather(*(each.finish(0) for each in self._children))

    def kill(self) -> None:
        """For a recording that nobody will read."""
        self.ask_to_stop()
        for child in self._children:
            child.kill()

    def ask_to_stop(self) -> None:
        self.was_asked_to_stop |= not self.exited.done()
        self._mark_end()
        self._child.close_input()

    async def stop(self) -> None:
        """Ask, then insist, then kill. A perf that is busy finishing its file is given time."""
        self.ask_to_stop()
        deadline_s = time.monotonic() + STOP_TIMEOUT_S
        idle_steps, ticks = 0, -1
        while not await first_of(self.exited, timeout_s=_STOP_STEP_S):
            stats = list(procfs.read_all(e.pid for e in self._children if not e.exited.done()))
            earlier_ticks, ticks = ticks, sum(each.own_ticks for each in stats)
            is_working = ticks != earlier_ticks or any(each.state in "RD" for each in stats)
            idle_steps = 0 if is_working else idle_steps + 1
            is_late = time.monotonic() > min(deadline_s, self.hurry_by_s)
            if idle_steps >= _IDLE_STEPS_BEFORE_KILL or is_late:
                self.was_killed = True
                await self._child.finish(0)
                if self._unwinder:  # it has yet to write the samples that it holds
                    await self._unwinder.finish(_STOP_STEP_S)
                return
            # perf 5.4 and older can miss a signal, so it is repeated.
            self._child.signal(signal.SIGINT if idle_steps < 3 else signal.SIGTERM)
