"""What the daemon's workers share: stepping aside, telling their progress, and dying with it."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from perfboard_controller.worker_messages import WorkerLine
from perfboard_converters.options import Progress
from perfboard_core import faults, limits
from perfboard_core.errors import PerfboardError

NICENESS = 10
_PROGRESS_INTERVAL_S = 0.5
# Nobody knows beforehand how many steps there are, so each counts for this much of what is left.
_STEP_SHARE = 0.4


def tell(message: msgspec.Struct) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.flush()


def _text(name: str) -> str:
    return name[:1000].encode(errors="backslashreplace").decode()


def progress_reporter() -> Progress:
    next_s = time.monotonic() + _PROGRESS_INTERVAL_S
    last_stage, last_done, left = "", 0, 1.0

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal next_s, last_stage, last_done, left
        if last_stage and (stage != last_stage or done < last_done):
            left *= 1 - _STEP_SHARE
        last_stage, last_done = stage, done
        if time.monotonic() >= next_s:
            next_s = time.monotonic() + _PROGRESS_INTERVAL_S
            part = min(1, done / total) if total else 0
            text = f"{stage} {part:.0%}" if total else stage
            tell(WorkerLine(progress=_text(text), fraction=1 - left * (1 - _STEP_SHARE * part)))

    return report


def step_aside(*, yields_cpu: bool) -> None:
    """Be the first to be killed if memory runs out and, if asked, the first to yield the CPU."""
    settings = {"oom_score_adj": 1000}
    if yields_cpu:
        os.nice(NICENESS)
        settings["autogroup"] = NICENESS
    for setting, value in settings.items():
        with contextlib.suppress(OSError):
            Path("/proc/self", setting).write_text(str(value))


def _die_with_daemon() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def run_worker(work: Callable[[], WorkerLine], *, yields_cpu: bool) -> None:
    """Print the work's result, or else its error and exit with 1."""
    step_aside(yields_cpu=yields_cpu)
    try:
        limits.fit_address_space()
        threading.Thread(target=_die_with_daemon, daemon=True).start()
        tell(work())
    except Exception as error:
        faults.release_frames(error)
        if found := limits.exhausted(error):
            tell(WorkerLine(error=f"on the board, {found[0]}"))
        elif isinstance(error, PerfboardError | OSError):
            tell(WorkerLine(error=_text(str(error))))
        else:
            raise
        sys.exit(1)
