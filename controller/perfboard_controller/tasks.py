"""Small pieces of asyncio that the daemon needs in several places."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

from perfboard_core import limits

log = logging.getLogger(__name__)


class TaskSet:
    """Background work that is kept alive, logged if it fails, and can be waited for."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("unexpected failure", exc_info=task.exception())

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def wait(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)


class Ticker:
    """Calls a function at a steady rate, without drift. Ticks that are long overdue are skipped."""

    _MAX_LAG_S = 0.25

    def __init__(self, period_s: float, tick: Callable[[], None], first_s: float | None = None):
        self._period_s = period_s
        self._tick = tick
        self._has_skipped = False
        self._loop = asyncio.get_running_loop()
        self._due_s = self._loop.time() + (period_s if first_s is None else first_s)
        self._timer = self._loop.call_at(self._due_s, self._fire)

    def _fire(self) -> None:
        self._due_s += self._period_s
        now_s = time.monotonic()
        if now_s - self._due_s > self._MAX_LAG_S:
            self._due_s = now_s + self._period_s
        self._timer = self._loop.call_at(self._due_s, self._fire)
        try:
            self._tick()
        except OSError as error:
            if not (found := limits.exhausted(error)):
                raise
            if not self._has_skipped:  # a shortage that passes costs only these ticks
                log.warning("some readings are skipped, as %s", found[0])
            self._has_skipped = True

    @property
    def remaining_s(self) -> float:
        return self._due_s - time.monotonic()

    def stop(self) -> None:
        self._timer.cancel()


async def first_of(*futures: asyncio.Future[Any] | None, timeout_s: float | None = None) -> bool:
    """Wait until one is done, and cancel none. False means that the time ran out."""
    given = [future for future in futures if future is not None]
    done, _ = await asyncio.wait(given, timeout=timeout_s, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)


async def all_of(*work: Coroutine[Any, Any, None]) -> None:
    """Do these together, each to its end, and only then raise the first failure."""
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


async def unless_stopped(stop: asyncio.Future[Any], work: Coroutine[Any, Any, None]) -> None:
    """Do the work, but cancel it, and wait for it to tidy up, as soon as `stop` is done."""
    task = asyncio.create_task(work)
    try:
        await first_of(task, stop)
    finally:
        task.cancel()
        await first_of(task)
    if not task.cancelled():
        task.result()


def settle(future: asyncio.Future[Any], value: Any = None) -> None:
    """Give a future its result, unless an earlier one won."""
    if not future.done():
        future.set_result(value)
