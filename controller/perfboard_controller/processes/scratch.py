"""The daemon's folder in RAM, and its record of what to clear away if it is killed."""

import contextlib
import logging
import mmap
import os
import shutil
from pathlib import Path

from perfboard_controller.processes import cgroups, procfs, strays

log = logging.getLogger(__name__)

_PREFIX = "perfboard-scratch-"


def memory_folder() -> Path:
    usable = os.access("/dev/shm", os.W_OK | os.X_OK)
    return Path("/dev/shm" if usable else os.environ.get("TMPDIR", "/tmp"))


def free_pages(file: int, start: int, end: int) -> int:
    """Give back the memory of a file in RAM, from a page's start to the last whole page.

    Returns the offset up to which it is now free, which is `start` if that could not be done.
    """
    end -= end % mmap.ALLOCATIONGRANULARITY
    if end <= start:
        return start
    try:
        with mmap.mmap(file, end - start, offset=start) as view:
            view.madvise(mmap.MADV_REMOVE)
    except (OSError, ValueError, OverflowError):
        return start
    return end


class Scratch:
    """The data folder holds a link to it, by which the next daemon finds a dead one's."""

    def __init__(self, data_dir: Path) -> None:
        self._link = data_dir / "scratch"
        self._clear()
        self.path = memory_folder() / f"{_PREFIX}{os.urandom(8).hex()}"
        self.path.mkdir(mode=0o700)
        self._boot_id = procfs.boot_id()
        try:
            self._link.symlink_to(self.path)
        except OSError as error:  # a full disk must not keep its owner from removing runs
            log.warning("cannot write in %s: %s", data_dir, error.strerror)

    def new_path(self, suffix: str) -> Path:
        return self.path / f"{os.urandom(6).hex()}{suffix}"

    def can_free_pages(self) -> bool:
        path = self.new_path(".trial")
        try:
            with open(path, "w+b") as file:
                file.truncate(mmap.ALLOCATIONGRANULARITY)
                return free_pages(file.fileno(), 0, mmap.ALLOCATIONGRANULARITY) > 0
        finally:
            path.unlink(missing_ok=True)

    def note_process(self, pid: int) -> Path:
        """Remove the returned note once the process has ended."""
        stat = procfs.read_stat(pid)
        note = self.path / f"{self._boot_id}_{pid}_{stat.start_ticks if stat else 0}.process"
        with contextlib.suppress(OSError):
            note.touch()
        return note

    def note_file(self, path: str, inode: int) -> Path:
        note = self.path / f"{inode}_{os.urandom(4).hex()}.file"
        with contextlib.suppress(OSError):
            note.symlink_to(path)
        return note

    def note_cgroup(self, folder: str) -> Path:
        note = self.new_path(".cgroup")
        with contextlib.suppress(OSError):
            note.symlink_to(folder)
        return note

    def close(self) -> None:
        self._clear()
        shutil.rmtree(self.path, ignore_errors=True)

    def _clear(self) -> None:
        with contextlib.suppress(OSError):
            folder = Path(os.readlink(self._link))
            self._link.unlink()
            status = folder.lstat()
            # After a reboot anyone could have made a folder of that name.
            is_ours = status.st_uid == os.geteuid() and not status.st_mode & 0o077
            if is_ours and folder.name.startswith(_PREFIX):
                strays.kill_noted(folder)
                _remove_noted(folder)
                shutil.rmtree(folder, ignore_errors=True)


def _remove_noted(folder: Path) -> None:
    for note in folder.glob("*.file"):
        with contextlib.suppress(OSError):
            path = note.readlink()
            if path.lstat().st_ino == int(note.stem.split("_")[0]):
                path.unlink()
    for note in folder.glob("*.cgroup"):
        with contextlib.suppress(OSError):
            cgroups.remove(os.readlink(note))
