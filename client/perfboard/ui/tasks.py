"""What the server asks of a worker process, and how it keeps such processes."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

from perfboard.private import module_command
from perfboard.ui.views import Work
from perfboard_core.errors import PerfboardError

_AT_ONCE = 2
_IDLE_S = 60  # a worker's memory goes back this long after its last use


class Input(msgspec.Struct):
    name: str
    path_bytes: bytes  # as a path need not be UTF-8

    @property
    def path(self) -> Path:
        return Path(os.fsdecode(self.path_bytes))


class _Reading(msgspec.Struct, tag=True, kw_only=True):
    symfs: list[str]
    source_folders: list[str]
    run_pass: str = ""  # by default the main one


class Complete(_Reading):
    """Leave a fetched run as `perfboard record` would."""

    run: Input
    is_private: bool


class WritePage(_Reading):
    before: list[Input]
    after: list[Input]  # with none, it is the report of the one `before`
    page: str
    bar_html: str = ""  # with none, it is the page that works offline
    styles: str = ""
    annotation_url: str = ""


class Annotate(_Reading):
    source: Input
    function: str
    library: str


Task = Complete | WritePage | Annotate


class Answer(msgspec.Struct):
    stage: str = ""
    fraction: float | None = None
    error: str = ""
    result: bytes = b""


class Workers:
    """The last one to be used on a report stays for a while, with its analysis in memory."""

    def __init__(self) -> None:
        self._slots = threading.Semaphore(_AT_ONCE)
        self._lock = threading.Lock()
        self._all: set[subprocess.Popen[bytes]] = set()
        self._idle: tuple[object, subprocess.Popen[bytes], threading.Timer] | None = None

    def run(self, task: Task, work: Work, subject: object = None) -> bytes:
        """It waits for the result. Tasks with the same `subject` may share an analysis."""
        with self._slots, self._worker(subject) as process:
            assert process.stdin and process.stdout
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(msgspec.json.encode(task) + b"\n")
                process.stdin.flush()
            for line in process.stdout:
                answer = msgspec.json.decode(line, type=Answer)
                if answer.error:
                    raise PerfboardError(answer.error)
                if not answer.stage:
                    return answer.result
                work.text, work.fraction = answer.stage, answer.fraction
            raise PerfboardError(
                f"the analysis ended with status {process.wait()}: memory may have run out"
            )

    def close(self) -> None:
        for process in list(self._all):
            self._end(process)

    @contextlib.contextmanager
    def _worker(self, subject: object) -> Iterator[subprocess.Popen[bytes]]:
        process = (subject and self._take_idle(subject)) or subprocess.Popen(
            module_command("perfboard.ui.worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the server to act on
        )
        assert isinstance(process, subprocess.Popen)
        self._all.add(process)
        try:
            yield process
        except BaseException:
            subject = None
            raise
        finally:
            if subject:
                self._keep_idle(subject, process)
            else:
                self._end(process)

    def _take_idle(self, subject: object) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if not self._idle or self._idle[0] != subject:
                return None
            (_, process, timer), self._idle = self._idle, None
        timer.cancel()
        return process

    def _keep_idle(self, subject: object, process: subprocess.Popen[bytes]) -> None:
        timer = threading.Timer(_IDLE_S, lambda: self._end(self._take_idle(subject)))
        timer.daemon = True
        with self._lock:
            earlier, self._idle = self._idle, (subject, process, timer)
            timer.start()
        if earlier:
            earlier[2].cancel()
            self._end(earlier[1])

    def _end(self, process: subprocess.Popen[bytes] | None) -> None:
        if process:
            self._all.discard(process)
            process.kill()
            process.wait()
