"""Converts one pass of a run, in a process of its own, whose memory then goes back to the board.

`worker_messages.py` has its argument and its output.
"""

import contextlib
import os
import shutil
import signal
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from perfboard_controller.worker_messages import WorkerLine, WorkerTask
from perfboard_converters.model import Profile
from perfboard_converters.options import Progress, ReadOptions
from perfboard_converters.symbols.bundle import save_bundle
from perfboard_core import faults, limits
from perfboard_core.errors import PerfboardError
from perfboard_core.files import is_out_of_room, keeping_free
from perfboard_core.run_folder import RunFolder, remove_traces

NICENESS = 10
_PROGRESS_INTERVAL_S = 0.5
_SMALL_BUNDLE_BYTES = 512 * 1024
_SLACK_BYTES = 256 * 1024  # each file is rounded up to whole blocks


def _tell(message: WorkerLine) -> None:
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
            text = f"{stage} {min(1, done / total):.0%}" if total else stage
            _tell(WorkerLine(progress=_text(text)))

    return report


def _step_aside(*, yields_cpu: bool) -> None:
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


def _work(task: WorkerTask) -> WorkerLine:
    folder = Path(os.fsdecode(task.folder))
    data = folder / RunFolder.open(folder).choose_pass(task.pass_name).data
    progress = _progress_reporter()
    options = ReadOptions(perf=os.fsdecode(task.perf), progress=progress)
    # Only the board can name the recording's functions, so a small bundle is always kept.
    bundle_floor_bytes = min(task.floor_bytes, shutil.disk_usage(folder).free - _SMALL_BUNDLE_BYTES)
    try:
        with keeping_free(max(0, bundle_floor_bytes)):
            if not task.writes_traces:
                save_bundle(data, options)
                return WorkerLine()
            profile = _load(folder, replace(options, run_pass=task.pass_name, save_symbols=True))
    except (PerfboardError, OSError) as error:
        if not is_out_of_room(error):
            raise
        return WorkerLine(needed_bytes=data.stat().st_size)  # a bundle is smaller than that
    return _write_traces(profile, folder, task, progress)


def _load(folder: Path, options: ReadOptions) -> Profile:
    # These and the writers are imported late, as a board that only saves symbols needs none.
    from perfboard_converters.load import load
    from perfboard_converters.locations import without_locations

    return without_locations(load(folder, options))


def _write_traces(
    profile: Profile, folder: Path, task: WorkerTask, progress: Progress
) -> WorkerLine:
    """All of them, or none."""
    from perfboard_converters.export import pass_files_bytes
    from perfboard_converters.run_export import convert_pass

    try:
        with keeping_free(task.floor_bytes):
            return WorkerLine(summary=convert_pass(profile, folder, progress=progress)[1])
    except (PerfboardError, OSError) as error:
        if not is_out_of_room(error):
            raise
    remove_traces(folder, task.pass_name)
    return WorkerLine(needed_bytes=pass_files_bytes(profile, progress) + _SLACK_BYTES)


def main() -> None:
    task = msgspec.json.decode(sys.argv[1], type=WorkerTask)
    _step_aside(yields_cpu=task.yields_cpu)
    try:
        limits.fit_address_space()
        threading.Thread(target=_die_with_daemon, daemon=True).start()
        _tell(_work(task))
    except Exception as error:
        faults.release_frames(error)
        if found := limits.exhausted(error):
            _tell(WorkerLine(error=f"on the board, {found[0]}"))
        elif isinstance(error, PerfboardError | OSError):
            _tell(WorkerLine(error=_text(str(error))))
        else:
            raise
        sys.exit(1)


if __name__ == "__main__":
    main()
