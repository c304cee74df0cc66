"""A file in RAM to which programs append marker lines.

The daemon makes the file itself and reads only through that descriptor, so no program can get it
to read anything else.
"""

import contextlib
import fcntl
import os
import re
import stat

from perfboard_controller.processes import procfs
from perfboard_controller.processes.scratch import Scratch, free_pages, memory_folder

NAME_PREFIX = "perfboard-markers."
MAX_LINE_BYTES = 4096
READ_BYTES = 256 * 1024
MAX_BACKLOG_BYTES = 32 * 1024 * 1024

_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY
_TASK_ID = re.compile(rb'("[pt]id"\s*:\s*)(\d{1,10})')


def _open_memory_folder(pid: int | None) -> tuple[int, str]:
    """/dev/shm as that process sees it, and a path to it."""
    if pid is None or os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt"):
        return os.open(memory_folder(), _FOLDER_FLAGS), str(memory_folder())
    folder = os.open(f"/proc/{pid}/root", _FOLDER_FLAGS)
    for name in ("dev", "shm"):
        parent = folder
        try:
            # A link in a container would be followed from our root, not its own.
            folder = os.open(name, _FOLDER_FLAGS | os.O_NOFOLLOW, dir_fd=parent)
        finally:
            os.close(parent)
    return folder, f"/proc/{pid}/root/dev/shm"


def _remove_if_abandoned(folder: int, name: str) -> None:
    """Raises BlockingIOError if another daemon is collecting through it."""
    with contextlib.suppress(FileNotFoundError):
        if stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
            old = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                fcntl.flock(old, fcntl.LOCK_EX | fcntl.LOCK_NB)
            finally:
                os.close(old)
        os.unlink(name, dir_fd=folder)


class MarkerFile:
    def __init__(self, suffix: str, scratch: Scratch, *, uid: int | None, pid: int | None = None):
        """Only the user `uid` may write to it; with None, anyone may."""
        self._name = NAME_PREFIX + suffix
        self._pid = pid if pid and len(procfs.status_field(pid, "NSpid")) > 1 else None
        self._outer_ids: dict[bytes, bytes] = {}
        self._offset = 0
        self._freed = 0
        self._partial = b""
        self.skipped_bytes = 0
        with contextlib.ExitStack() as cleanup:
            self._folder, folder_path = _open_memory_folder(pid)
            cleanup.callback(os.close, self._folder)
            _remove_if_abandoned(self._folder, self._name)
            flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
            self._file = os.open(self._name, flags, 0o600, dir_fd=self._folder)
            cleanup.callback(os.close, self._file)
            cleanup.callback(self._unlink)
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.fchmod(self._file, 0o622 if uid is None else 0o600)
            if uid is not None and uid != os.geteuid():
                os.fchown(self._file, uid, -1)
            self.path = f"{folder_path}/{self._name}"
            note = scratch.note_file(self.path, os.fstat(self._file).st_ino)
            cleanup.callback(note.unlink, missing_ok=True)
            self.close = cleanup.pop_all().close

    def _unlink(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._name, dir_fd=self._folder)
            os.ftruncate(self._file, 0)  # an idle program may hold it open for long

    def read_lines(self) -> tuple[bytes, bool]:
        """Whole new lines, and whether more are waiting."""
        size = os.fstat(self._file).st_size
        if size < self._offset:  # a program opened it with truncation
            self._offset = self._freed = 0
        if size - self._offset > MAX_BACKLOG_BYTES:
            self.skipped_bytes += size - self._offset
            self._offset = size
        data = os.pread(self._file, READ_BYTES, self._offset) if size > self._offset else b""
        self._offset += len(data)
        self._freed = free_pages(self._file, self._freed, self._offset)
        lines, newline, rest = (self._partial + data).rpartition(b"\n")
        self._partial = rest[: MAX_LINE_BYTES + 1]  # still too long, so it is counted as bad
        return self._with_outer_ids(lines + newline), self._offset < size

    def _with_outer_ids(self, lines: bytes) -> bytes:
        """A program in a container writes its own PIDs, and perf records the board's."""
        if self._pid is None or not lines:
            return lines
        with contextlib.suppress(OSError):
            for tid in os.listdir(f"/proc/{self._pid}/task"):
                for inner in procfs.status_field(f"{self._pid}/task/{tid}", "NSpid")[-1:]:
                    self._outer_ids[inner.encode()] = tid.encode()
        return _TASK_ID.sub(lambda id_: id_[1] + self._outer_ids.get(id_[2], id_[2]), lines)
