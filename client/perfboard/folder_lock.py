"""Letting one command at a time write a folder, so that two runs' files never mix."""

import contextlib
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from perfboard_core.errors import InputError

log = logging.getLogger("perfboard")

_LOCK_FILE = ".perfboard-lock"
_RETRY_S = 0.1
_held: set[tuple[int, Path]] = set()  # by thread, which may lock a folder that it already holds


@contextlib.contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Wait until no one else is writing it. If it had to be made and stays empty, it is removed."""
    claim = (threading.get_ident(), Path(os.path.realpath(folder)))
    if claim in _held:
        yield
        return
    is_new = not folder.exists()
    try:
        descriptor = _wait_for_lock(folder)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from error
    _held.add(claim)
    try:
        yield
    finally:
        _held.remove(claim)
        if is_new:
            with contextlib.suppress(OSError):
                folder.rmdir()
        os.close(descriptor)


def _wait_for_lock(folder: Path) -> int:
    is_announced = False
    while (descriptor := try_lock(folder)) is None:
        if not is_announced:
            log.warning("another perfboard command is writing %s: waiting for it", folder)
            is_announced = True
        time.sleep(_RETRY_S)
    return descriptor


def try_lock(folder: Path) -> int | None:
    """The descriptor that holds the lock, which so ends with the process. None if it is taken."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return _lock(folder, os.O_RDONLY)
    except FileNotFoundError:  # its last holder has just removed it
        return None
    except OSError:  # Windows, for one, locks only files
        return _lock(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT)


def _lock(path: Path, flags: int) -> int | None:
    with contextlib.ExitStack() as unless_locked, contextlib.suppress(BlockingIOError):
        descriptor = os.open(path, flags, 0o666)
        unless_locked.callback(os.close, descriptor)
        _lock_descriptor(descriptor)
        # Its last holder may have removed it.
        if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
            unless_locked.pop_all()
            return descriptor
    return None


def _lock_descriptor(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            raise BlockingIOError from None
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
