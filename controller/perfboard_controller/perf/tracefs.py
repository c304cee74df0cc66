"""Where the kernel lists its tracepoints, and the layout of each."""

import os
from pathlib import Path

from perfboard_controller.processes import procfs
from perfboard_core.tracepoints import Tracepoint, parse_tracing_data

_FOLDERS = ("/sys/kernel/tracing", "/sys/kernel/debug/tracing")


def find_folder() -> Path | None:
    """None if tracefs is not mounted, or this user may not read it."""
    return next((Path(each) for each in _FOLDERS if os.access(f"{each}/events", os.R_OK)), None)


def find_tracepoint(name: str) -> tuple[int, Tracepoint] | None:
    """The id and the format of `GROUP:NAME`, if this kernel has it."""
    folder = find_folder()
    text = procfs.read_text(f"{folder}/events/{name.replace(':', '/')}/format") if folder else ""
    return next(iter(parse_tracing_data(f"{text}\n".encode()).items()), None)
