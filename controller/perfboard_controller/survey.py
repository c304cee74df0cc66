"""Looks at a target's binaries: whether frame pointers will do, and how many threads may be busy.

It has a process of its own, since the daemon reads no binaries. `worker_messages.py` has its
argument and its answer.
"""

import os
import sys
from pathlib import Path

import msgspec

from perfboard_controller.processes import procfs
from perfboard_controller.worker_messages import Survey, SurveyTask
from perfboard_converters.symbols.elf import open_elf
from perfboard_converters.symbols.linking import find_linked
from perfboard_converters.unwind.frame_pointers import keeps_frame_pointers


def _mapped_files(pids: list[int]) -> list[Path]:
    """Each once, with every process's program before its libraries."""
    files: dict[str, Path] = {}
    for pid in pids:
        for *_, path in procfs.mapped_code(pid):
            files.setdefault(path, Path(f"/proc/{pid}/root{path}"))
    return list(files.values())


def _why_not_frame_pointers(files: list[Path], has_link_register: bool) -> str:
    """One binary that does without them is enough to break a chain, or to skip a caller."""
    for path in files:
        elf = open_elf(path)
        if elf is None or not keeps_frame_pointers(elf, has_link_register):
            return f"some code in '{path.name}' keeps no frame pointer"
    return "" if files else "the target's code could not be listed"


def _survey(task: SurveyTask) -> Survey:
    if not task.program:
        reason = _why_not_frame_pointers(_mapped_files(task.pids), task.has_link_register)
        return Survey(reason, len(procfs.list_tids(task.pids)))
    folders = list(filter(None, os.fsdecode(task.library_path).split(":")))
    linked = find_linked(Path(os.fsdecode(task.program)), folders)
    reason = linked.why_more_code or _why_not_frame_pointers(linked.files, task.has_link_register)
    return Survey(reason, 1 if linked.has_one_thread else 0)


def main() -> None:
    survey = _survey(msgspec.json.decode(sys.argv[1], type=SurveyTask))
    survey.why_not_frame_pointers = survey.why_not_frame_pointers.encode(errors="replace").decode()
    sys.stdout.buffer.write(msgspec.json.encode(survey) + b"\n")


if __name__ == "__main__":
    main()
