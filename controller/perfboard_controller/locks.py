"""Keeping a second daemon off a folder or a socket."""

import contextlib
import fcntl
import os
from pathlib import Path

from perfboard_controller.errors import SetupError


class Lock:
    """Held until the process ends, however it ends."""

    def __init__(self, path: Path, what: str, flag: str) -> None:
        self._path = path
        self._what = what
        self._flag = flag
        self._descriptor = self._take()

    def renew(self) -> None:
        """If its file has been removed, make it and its folder again."""
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(self._descriptor), self._path.lstat()):
                return
        removed, self._descriptor = self._descriptor, self._take()
        os.close(removed)

    def _take(self) -> int:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockTaken(
                f"another perfboard daemon is using {self._what}: stop it, or choose another "
                f"{self._flag}"
            ) from None
        except OSError as error:
            raise SetupError(
                f"cannot use {self._what}: {error.strerror}; choose another {self._flag}"
            ) from None
        return descriptor


class LockTaken(SetupError):
    """Another daemon holds it."""
