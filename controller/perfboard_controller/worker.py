"""Converts one pass of a run, in a process of its own, whose memory then goes back to the board.

`worker_messages.py` has its argument and its output.
"""

import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from perfboard_controller.worker_messages import WorkerLine, WorkerTask
from perfboard_controller.worker_process import progress_reporter, run_worker
from perfboard_converters.model import Profile
from perfboard_converters.options import Progress, ReadOptions
from perfboard_converters.symbols.bundle import save_bundle
from perfboard_core.errors import PerfboardError
from perfboard_core.files import is_out_of_room, keeping_free
from perfboard_core.run_folder import RunFolder, remove_traces

_SMALL_BUNDLE_BYTES = 512 * 1024
_SLACK_BYTES = 256 * 1024  # each file is rounded up to whole blocks


def _work(task: WorkerTask) -> WorkerLine:
    folder = Path(os.fsdecode(task.folder))
    data = folder / RunFolder.open(folder).choose_pass(task.pass_name).data
    progress = progress_reporter()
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
    run_worker(lambda: _work(task), yields_cpu=task.yields_cpu)


if __name__ == "__main__":
    main()
