"""Converts one pass of a run, in a process of its own, whose memory then goes back to the board.

Arguments: the run's folder, the pass, perf's path, and `convert` or `symbols`. It prints JSON
lines: `progress` now and then, and last `summary` or `error`.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from perfboard_converters.load import load
from perfboard_converters.locations import without_locations
from perfboard_converters.options import Progress, ReadOptions
from perfboard_converters.run_export import convert_pass
from perfboard_converters.symbols.bundle import save_bundle
from perfboard_core.errors import PerfboardError
from perfboard_core.manifest import PassSummary
from perfboard_core.run_folder import RunFolder

NICENESS = 10
_PROGRESS_INTERVAL_S = 0.5


def _tell(**message: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.flush()


def _text(name: str) -> str:
    return name[:1000].encode(errors="backslashreplace").decode()


def _progress_reporter() -> Progress:
    next_s = time.monotonic() + _PROGRESS_INTERVAL_S

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal next_s
        if time.monotonic() >= next_s:
            next_s = time.monotonic() + _PROGRESS_INTERVAL_S
            _tell(progress=_text(f"{stage} {min(1, done / total):.0%}" if total else stage))

    return report


def _step_aside() -> None:
    """Be the first to yield the CPU and, if memory runs out, the first to be killed."""
    os.nice(NICENESS)
    for setting, value in (("oom_score_adj", 1000), ("autogroup", NICENESS)):
        with contextlib.suppress(OSError):
            Path("/proc/self", setting).write_text(str(value))


def _die_with_daemon() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _work(folder: Path, name: str, options: ReadOptions, *, write: bool) -> PassSummary | None:
    if not write:
        save_bundle(folder / RunFolder.open(folder).choose_pass(name).data, options)
        return None
    profile = without_locations(load(folder, replace(options, run_pass=name, save_symbols=True)))
    return convert_pass(profile, folder)[1]


def main() -> None:
    folder, name, perf, task = sys.argv[1:]
    _step_aside()
    threading.Thread(target=_die_with_daemon, daemon=True).start()
    options = ReadOptions(perf=perf, progress=_progress_reporter())
    try:
        _tell(summary=_work(Path(folder), name, options, write=task == "convert"))
    except (PerfboardError, OSError) as error:
        _tell(error=_text(str(error)))
        sys.exit(1)
    except MemoryError:
        _tell(error="the board ran out of memory")
        sys.exit(1)


if __name__ == "__main__":
    main()
