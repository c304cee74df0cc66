"""Keeping a second daemon off a folder or a socket."""

import fcntl
import os
from pathlib import Path

from perfboard_controller.errors import SetupError


def hold_lock(path: Path, what: str, flag: str) -> None:
    """Held until the process ends, however it ends."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SetupError(
            f"another perfboard daemon is using {what}: stop it, or choose another {flag}"
        ) from None
    except OSError as error:
        raise SetupError(f"cannot use {what}: {error.strerror}; choose another {flag}") from None
