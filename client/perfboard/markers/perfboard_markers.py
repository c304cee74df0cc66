# SPDX-License-Identifier: Apache-2.0
"""A program's own spans, for perfboard. Copy this file anywhere: it needs only Python 3.8.

    with span("frame", number=7): ...
    @span("decode")
    def decode(): ...
    instant("vsync")
    counter("queue", 3)
    async_begin("photo", 7)  # one span across tasks, threads or processes
    async_end("photo", 7)

Nothing is written unless perfboard is recording. The calls never block, print or raise, and may be
made from any thread and after fork.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import stat
import sys
import threading
from time import monotonic, monotonic_ns
from typing import Any, Callable, TypeVar, cast  # noqa: UP035

__all__ = ["async_begin", "async_end", "counter", "instant", "is_recording", "span"]

_Function = TypeVar("_Function", bound=Callable[..., Any])

_LOOK_EVERY_S = 0.1
_MAX_LINE_BYTES = 4096
_MAX_NAME_LENGTH = 256
_CO_COROUTINE = 0x80  # as in inspect, which is slow to import
_LAUNCHED, _ATTACHED, _ALL, _NONE = range(4)  # a lower one wins

_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=str).encode


class _File:
    """Closed only when the last thread lets go, so that none writes to a reused descriptor."""

    def __init__(self, fd: int, source: int) -> None:
        self.fd = fd
        self.source = source
        self._fstat, self._close = os.fstat, os.close  # still needed as Python shuts down
        self.opened = os.fstat(fd)

    def status(self) -> os.stat_result | None:
        """None if the program has closed the descriptor."""
        try:
            now = self._fstat(self.fd)
        except OSError:
            return None
        is_ours = (now.st_dev, now.st_ino) == (self.opened.st_dev, self.opened.st_ino)
        return now if is_ours else None

    def __del__(self) -> None:
        if self.status():
            self._close(self.fd)


def _open(source: int) -> _File | None:
    if sys.platform != "linux":
        return None
    path = (
        os.environ.get("PERFBOARD_MARKERS", ""),
        f"/dev/shm/perfboard-markers.{os.getpid()}",
        "/dev/shm/perfboard-markers.all",
    )[source]
    flags = os.O_WRONLY | os.O_APPEND | os.O_CLOEXEC | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    try:
        file = _File(os.open(path, flags), source)
    except OSError:
        return None
    is_trusted = source == _LAUNCHED or file.opened.st_uid in (0, os.geteuid())
    return file if is_trusted and stat.S_ISREG(file.opened.st_mode) else None


class _Recorder:
    def __init__(self) -> None:
        self.file: _File | None = None
        self.next_look_s = 0.0

    def look(self) -> None:
        file = self.file
        status = file.status() if file else None
        if not status or not status.st_nlink:
            file = None
        better = map(_open, range(file.source if file else _NONE))
        self.file = next(filter(None, better), file)
        self.next_look_s = monotonic() + _LOOK_EVERY_S  # last, so that no thread skips ahead

    def look_again_soon(self) -> None:
        self.next_look_s = 0.0


_recorder = _Recorder()
if sys.platform == "linux":  # a child may close every descriptor
    os.register_at_fork(after_in_child=_recorder.look_again_soon)


def is_recording() -> bool:
    """Whether anybody is recording: for skipping the work of building a name or a value."""
    if monotonic() >= _recorder.next_look_s:
        _recorder.look()
    return _recorder.file is not None


def _write(phase: str, name: str, time_ns: int, more: str, args: dict[str, Any]) -> None:
    file = _recorder.file
    if file is None:
        return
    with contextlib.suppress(Exception):  # marking must never break the program
        line = (
            f'{{"ph":"{phase}","name":{_to_json(str(name)[:_MAX_NAME_LENGTH])},"pid":{os.getpid()},'
            f'"tid":{threading.get_native_id()},"ts":{time_ns // 1000}.{time_ns % 1000:03}{more}'
        )
        if args:
            line += _args_member(args, _MAX_LINE_BYTES - len(line) - 2)
        os.write(file.fd, f"{line}}}\n".encode())


def _args_member(args: dict[str, Any], room: int) -> str:
    """Nothing for arguments that cannot be written, so that the event itself is kept."""
    try:
        member = f',"args":{_to_json(args)}'
    except Exception:
        return ""
    return member if len(member) <= room else ""


class span:
    """A stretch of this thread's time: use it once in a `with`, or as a decorator."""

    __slots__ = ("_args", "_name", "_start_ns")

    def __init__(self, name: str, /, **args: Any) -> None:
        self._name = name
        self._args = args

    def __enter__(self) -> None:
        self._start_ns = monotonic_ns() if is_recording() else 0

    def __exit__(self, *exception: object) -> None:
        if self._start_ns:
            duration = f',"dur":{(monotonic_ns() - self._start_ns) / 1000:.3f}'
            if is_recording():
                _write("X", self._name, self._start_ns, duration, self._args)

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with span(self._name, **self._args):
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
            call_id = f"{os.getpid()}.{id(kwargs)}"  # calls overlap on one thread
            async_begin(self._name, call_id, **self._args)
            try:
                return await function(*args, **kwargs)
            finally:
                async_end(self._name, call_id)

        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
        return cast(_Function, timed_coroutine if flags & _CO_COROUTINE else timed)


def instant(name: str, /, **args: Any) -> None:
    if is_recording():
        _write("i", name, monotonic_ns(), "", args)


def counter(name: str, value: float) -> None:
    if is_recording():
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            _write("C", name, monotonic_ns(), f',"args":{{"value":{_to_json(float(value))}}}', {})


def async_begin(name: str, pair_id: int | str, /, **args: Any) -> None:
    """Begin a span that `async_end` with the same name and id ends, in any process."""
    _write_edge("b", name, pair_id, args)


def async_end(name: str, pair_id: int | str, /, **args: Any) -> None:
    _write_edge("e", name, pair_id, args)


def _write_edge(phase: str, name: str, pair_id: int | str, args: dict[str, Any]) -> None:
    if is_recording():
        with contextlib.suppress(Exception):
            _write(phase, name, monotonic_ns(), f',"id":{_to_json(pair_id)}', args)
