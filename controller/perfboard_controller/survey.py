"""Says why frame pointers will not do for a target, or prints nothing if they will.

It has a process of its own, since the daemon reads no binaries. `worker_messages.py` has its
argument.
"""

import os
import re
import sys
from pathlib import Path

import msgspec

from perfboard_controller.processes import procfs
from perfboard_controller.worker_messages import SurveyTask
from perfboard_converters.unwind.frame_pointers import why_not_in_files, why_not_in_program

_MAPPED_FILE = re.compile(r"(?m)^\S+ ..x. \S+ \S+ \S+ +(/.*)$")


def _mapped_files(pids: list[int]) -> list[Path]:
    """Each once, with every process's program before its libraries."""
    files: dict[str, Path] = {}
    for pid in pids:
        for path in _MAPPED_FILE.findall(procfs.read_text(f"/proc/{pid}/maps")):
            files.setdefault(path, Path(f"/proc/{pid}/root{path}"))
    return list(files.values())


def main() -> None:
    task = msgspec.json.decode(sys.argv[1], type=SurveyTask)
    if task.program:
        folders = list(filter(None, os.fsdecode(task.library_path).split(":")))
        program = Path(os.fsdecode(task.program))
        reason = why_not_in_program(program, folders, task.has_link_register)
    elif files := _mapped_files(task.pids):
        reason = why_not_in_files(files, task.has_link_register)
    else:
        reason = "the target's code could not be listed"
    if reason:
        print(ascii(reason)[1:-1])


if __name__ == "__main__":
    main()
