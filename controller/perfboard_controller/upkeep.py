"""Making the daemon's folders and local sockets again when someone removes them.

The kernel signals a removal (dnotify), so an idle daemon need not look. Where it cannot, the next
request that uses perf looks instead.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import signal
from pathlib import Path

from perfboard_controller.errors import SetupError
from perfboard_controller.locks import Lock, LockTaken
from perfboard_controller.services import Services
from perfboard_controller.transport.endpoints import Endpoints

log = logging.getLogger(__name__)

_SETTLE_S = 0.5  # `rm -r` fails on a folder that fills again while it is at work


class Upkeep:
    def __init__(
        self, services: Services, lock: Lock, endpoints: Endpoints, stop: asyncio.Future[None]
    ) -> None:
        """`stop` gets an error if another daemon has moved in meanwhile."""
        self._services = services
        self._lock = lock
        self._endpoints = endpoints
        self._stop = stop
        self._had_keys = services.config.keys_path.exists()
        self._watched: list[int] = []
        self._due: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._loop.add_signal_handler(signal.SIGIO, self._restore_soon)
        self._watch()

    def close(self) -> None:
        _close_all(self._watched)
        if self._due:
            self._due.cancel()

    def restore(self) -> None:
        """With nothing missing, this only looks up a few names."""
        self._watch()  # a watch signals only once, and a removal from here on must not be missed
        try:
            self._lock.renew()
            self._endpoints.restore()
            self._services.store.restore()
            self._restore_scratch()
        except LockTaken as error:
            if not self._stop.done():
                self._stop.set_exception(error)
        except (SetupError, OSError) as error:
            log.error("a folder was removed, and cannot be made again: %s", error)
        self._notice_lost_keys()
        self._watch()  # the folders that were made again

    def _restore_soon(self) -> None:
        if self._due:
            self._due.cancel()
        self._due = self._loop.call_later(_SETTLE_S, self.restore)

    def _restore_scratch(self) -> None:
        folder = self._services.scratch.path
        if not os.path.lexists(folder):
            folder.mkdir(mode=0o700)
        elif folder.lstat().st_uid != os.geteuid():  # it lies where anyone may write
            raise LockTaken(f"another user has replaced {folder}: remove it, and start again")
        link = self._services.config.data_path / "scratch"
        if not link.is_symlink():
            with contextlib.suppress(OSError):  # on a full disk, as at the start
                link.symlink_to(folder)

    def _notice_lost_keys(self) -> None:
        """They are not brought back, since removing them is a way to revoke them."""
        path = self._services.config.keys_path
        had_keys, self._had_keys = self._had_keys, path.exists()
        if had_keys and not self._had_keys:
            log.warning(
                "%s was removed, so no client is admitted over TCP: run `perfboard keys init`, "
                "restart the daemon, and pair again",
                path,
            )

    def _watch(self) -> None:
        earlier, self._watched = self._watched, []
        folders: set[Path] = {self._services.config.data_path, *self._endpoints.folders}
        for folder in folders:
            with contextlib.suppress(OSError):
                self._watched.append(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                fcntl.fcntl(self._watched[-1], fcntl.F_NOTIFY, fcntl.DN_DELETE)
        _close_all(earlier)


def _close_all(descriptors: list[int]) -> None:
    while descriptors:
        os.close(descriptors.pop())
