"""What is left to worker processes, so that their memory goes back and a crash harms no board."""

import json
import os
import subprocess
import threading

import msgspec
from msgspec import Struct

from perfboard.fleet.pyroscope import SECRET_VARIABLE
from perfboard.fleet.records import Glitch
from perfboard.private import module_command
from perfboard_controller.processes.child import describe_exit

_TIMEOUT_S = 600


class AnalyzeSnapshot(Struct, tag=True):
    folder: str
    symfs: list[str]


class WriteProfile(Struct, tag=True):
    folder: str
    symfs: list[str]
    output: str
    started_at: float  # Unix seconds, by this machine's clock


Task = AnalyzeSnapshot | WriteProfile


class Answer(Struct):
    error: str = ""
    glitches: list[Glitch] | None = None
    warnings: dict[str, str] = {}  # by code


class Workers:
    """A process for each task, and only a few at a time."""

    def __init__(self) -> None:
        self._slots = threading.Semaphore(min(max((os.cpu_count() or 1) // 2, 2), 8))

    def run(self, task: Task) -> Answer:
        """It waits for the answer, and raises nothing."""
        with self._slots:
            try:
                return _run_worker(task)
            except (OSError, RuntimeError, msgspec.DecodeError) as error:
                return Answer(f"the worker failed: {error}")


def _run_worker(task: Task) -> Answer:
    # Python's own encoder, as a path may not be UTF-8.
    command = [*module_command("perfboard.fleet.worker"), json.dumps(msgspec.to_builtins(task))]
    pipe = subprocess.PIPE
    environment = {name: value for name, value in os.environ.items() if name != SECRET_VARIABLE}
    # The worker ends when its input does, and Ctrl-C is for the collector to act on.
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True
    ) as worker:
        assert worker.stdout
        deadline = threading.Timer(_TIMEOUT_S, worker.kill)
        deadline.daemon = True
        deadline.start()
        output, status = worker.stdout.read(), worker.wait()
        is_overdue = not deadline.is_alive()
        deadline.cancel()
    if status:
        ending = f"took more than {_TIMEOUT_S} s" if is_overdue else describe_exit(status)
        return Answer(f"the worker {ending}")
    return msgspec.json.decode(output, type=Answer)
