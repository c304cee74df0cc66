"""A daemon for one command's own lifetime, so that the first run needs no set-up."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from perfboard.client import Client
from perfboard.download import Download
from perfboard.errors import BoardError
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger("perfboard")

_STOP_TIMEOUT_S = 30
_REACHABLE_PREFIX = "perfboard-watch-"
_NO_QUOTA_MIB = "1000000000"


def daemon_command(*settings: str) -> list[str]:
    if sys.platform != "linux":
        raise BoardError("the daemon runs only on Linux: pass --board HOST", "unsupported")
    # With -m alone, a queue.py in the working directory would stand in for the real one.
    if sys.version_info >= (3, 11):
        return [sys.executable, "-P", "-m", "perfboard_controller", *settings]
    start = "import sys; del sys.path[0]; from perfboard_controller.__main__ import main; main()"
    return [sys.executable, "-c", start, *settings]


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


@contextlib.contextmanager
def private_daemon(
    beside: Path | None, settings: Mapping[str, str], *, is_reachable: bool = False
) -> Iterator[Client]:
    """Its runs lie in the folder `beside`, as /tmp is often RAM on a board.

    One that `is_reachable` can be found by the same user's `perfboard snapshot`.
    """
    with contextlib.ExitStack() as stack:
        prefix = _REACHABLE_PREFIX if is_reachable else "perfboard-"
        socket_dir = stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix))
        data_dir = Path(tempfile.mkdtemp(prefix=".perfboard-", dir=beside or socket_dir)).resolve()
        fetched: set[Path] = set()
        stack.callback(_remove_unless_it_holds_recordings, data_dir, fetched)
        endpoint = f"ipc://{socket_dir}/socket"
        everything = {"private": "1", "listen": endpoint, "data_dir": data_dir, **settings}
        everything["storage.quota_mib"] = _NO_QUOTA_MIB
        daemon = subprocess.Popen(
            daemon_command(*(f"{name}={value}" for name, value in everything.items())),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for this process to act on
        )
        stack.callback(_stop, daemon)
        assert daemon.stdout
        if not daemon.stdout.readline():
            raise BoardError("the private daemon did not start; its reason is above")
        yield stack.enter_context(PrivateClient(endpoint, fetched))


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
