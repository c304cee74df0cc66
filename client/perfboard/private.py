"""A daemon for one command's own lifetime, so that the first run needs no set-up."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from perfboard.client import Client
from perfboard.download import Download
from perfboard.errors import BoardError
from perfboard.folder_lock import try_lock
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger("perfboard")

_STOP_TIMEOUT_S = 30
_REACHABLE_PREFIX = "perfboard-watch-"
_HANDED_ON_PREFIX = ".perfboard-ui-"
_NO_QUOTA_MIB = "1000000000"


def daemon_command(*settings: str) -> list[str]:
    if sys.platform != "linux":
        raise BoardError("the daemon runs only on Linux: pass --board HOST", "unsupported")
    return [*module_command("perfboard_controller"), *settings]


def module_command(module: str) -> list[str]:
    # With -m alone, a queue.py in the working directory would stand in for the real one.
    if sys.version_info >= (3, 11):
        return [sys.executable, "-P", "-m", module]
    run = f"runpy.run_module({module!r}, run_name='__main__')"
    return [sys.executable, "-c", f"import sys; del sys.path[0]; import runpy; {run}"]


class PrivateClient(Client):
    """Its daemon's runs are its own, so they are linked rather than copied."""

    def __init__(self, endpoint: str, fetched: set[Path]) -> None:
        super().__init__(endpoint, patience_s=0)
        self._fetched = fetched

    def _download(self, download: Download, report: wire.ReportToFrontR) -> None:
        download.run(log.warning, local_copy=Path(report.Folder))
        self._fetched.add(Path(report.Folder))


def reachable_endpoint() -> str | None:
    """The socket of this user's newest `perfboard watch` that has a private daemon."""
    listening = []
    for path in Path(tempfile.gettempdir()).glob(f"{_REACHABLE_PREFIX}*/socket"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            if path.parent.lstat().st_uid == os.geteuid():
                probe.connect(str(path))
                listening.append((path.stat().st_mtime, path))
    return f"ipc://{max(listening)[1]}" if listening else None


class PrivateDaemon(contextlib.ExitStack):
    """Its runs lie in the folder `beside`, as /tmp is often RAM on a board.

    One that `is_reachable` can be found by the same user's `perfboard snapshot`. One that
    `takes_over` goes on with the folder of one whose owner was killed, and so has its runs.
    """

    def __init__(
        self,
        beside: Path | None,
        settings: Mapping[str, str],
        *,
        is_reachable: bool = False,
        takes_over: bool = False,
    ) -> None:
        super().__init__()
        self._command = daemon_command()
        self._claim: list[int] = []  # a lock, which lasts until both processes have ended
        self._process: subprocess.Popen[bytes] | None = None
        self._fetched: set[Path] = set()
        with contextlib.ExitStack() as stack:
            prefix = _REACHABLE_PREFIX if is_reachable else "perfboard-"
            socket_dir = stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix))
            parent = beside or Path(socket_dir)
            if takes_over:
                data_dir, lock = _claim_data_dir(parent)
                stack.callback(os.close, lock)
                self._claim = [lock]
            else:
                data_dir = Path(tempfile.mkdtemp(prefix=".perfboard-", dir=parent))
            data_dir = data_dir.resolve()
            stack.callback(_remove_unless_it_holds_recordings, data_dir, self._fetched)
            self.endpoint = f"ipc://{socket_dir}/socket"
            everything = {"private": "1", "listen": self.endpoint, "data_dir": data_dir, **settings}
            everything["storage.quota_mib"] = _NO_QUOTA_MIB
            self._command += (f"{key}={value}" for key, value in everything.items())
            stack.callback(lambda: _stop(self._process) if self._process else None)
            self.ensure_running()
            self.push(stack.pop_all())

    def ensure_running(self) -> None:
        """One that has died is started again, and then recovers its runs."""
        if self._process and self._process.poll() is None:
            return
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=self._claim,
            start_new_session=True,  # Ctrl-C is for this process to act on
        )
        assert self._process.stdout
        if not self._process.stdout.readline():
            raise BoardError("the private daemon did not start; its reason is above")

    def client(self) -> Client:
        return PrivateClient(self.endpoint, self._fetched)


@contextlib.contextmanager
def private_daemon(
    beside: Path | None, settings: Mapping[str, str], *, is_reachable: bool = False
) -> Iterator[Client]:
    daemon = PrivateDaemon(beside, settings, is_reachable=is_reachable)
    with daemon, daemon.client() as client:
        yield client


def _claim_data_dir(parent: Path) -> tuple[Path, int]:
    """One of this user's that nobody holds, and its lock."""
    for path in sorted(parent.glob(f"{_HANDED_ON_PREFIX}*")):
        with contextlib.suppress(FileNotFoundError):
            status = path.lstat()
            is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid()
            if is_own and (lock := try_lock(path)) is not None:
                return path, lock
    while True:  # another may claim a new one first
        path = Path(tempfile.mkdtemp(prefix=_HANDED_ON_PREFIX, dir=parent))
        if (lock := try_lock(path)) is not None:
            return path, lock


def _stop(daemon: subprocess.Popen[bytes]) -> None:
    try:
        daemon.communicate(timeout=_STOP_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        daemon.kill()
        daemon.wait()


def _remove_unless_it_holds_recordings(data_dir: Path, fetched: set[Path]) -> None:
    left = sorted({path.parent for path in data_dir.glob("runs/*/perf-*.data*")} - fetched)
    for folder in left:
        log.warning("what was recorded is kept in %s", os.path.relpath(folder))
    if not left:
        shutil.rmtree(data_dir, ignore_errors=True)
