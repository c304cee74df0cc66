"""A snapshot's process list, format 1: names and maps for processes that exit before perf stops."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from perfboard_core.errors import InputError
from perfboard_core.files import write_durably

FORMAT = 1
_MAX_BYTES = 64 << 20


class SavedProcess(msgspec.Struct):
    pid: int
    ppid: int = 0
    threads: dict[int, str] = {}  # names, by tid
    maps: str = ""  # the executable lines of /proc/PID/maps


class _ProcessList(msgspec.Struct):
    format: int
    processes: list[SavedProcess]


def write_process_list(path: Path, processes: Iterable[SavedProcess]) -> None:
    write_durably(path, [msgspec.json.encode(_ProcessList(FORMAT, list(processes)))])


def read_process_list(path: Path) -> list[SavedProcess]:
    """Raises InputError, whose text is a clause that says why the file cannot be used."""
    try:
        with path.open("rb") as stream:
            listing = msgspec.json.decode(stream.read(_MAX_BYTES), type=_ProcessList)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"it is damaged: {error}") from error
    if listing.format != FORMAT:
        raise InputError("its format needs a newer perfboard")
    return listing.processes
