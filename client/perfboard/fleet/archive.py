"""The folder of collected snapshots, and its quota.

A snapshot is fetched into a hidden folder, and one rename makes it collected. So whenever the
collector dies, a snapshot is either whole or is fetched again. Its record says whether the analysis
is still to be done. Its name is in its board's `fetched.json` before it can be removed, so that
what the quota has removed is not fetched a second time.
"""

import contextlib
import hashlib
import logging
import os
import re
import shutil
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from perfboard.fleet import records, summary
from perfboard.fleet.records import FETCHED, RECORD, Fetched, Record, read_stored, write_stored
from perfboard_controller.config import MIB
from perfboard_core.errors import PerfboardError
from perfboard_core.files import sync_folder
from perfboard_core.run_folder import folder_bytes
from perfboard_proto import perfboard_pb2 as wire

log = logging.getLogger("perfboard.fleet")

_SNAPSHOT_NAME = re.compile(r"[0-9]{1,18}-[0-9a-f]{8}")
_SCRAP = ".scrap-"  # before the name of a snapshot on its way in or out
_MAX_REMEMBERED = 4000  # twice as many as a board lists
_REFRESH_S = 30


class NoRoom(PerfboardError):
    """Snapshots that are being fetched or analyzed fill the quota, which will pass."""


def snapshot_name(run: wire.RunSummary) -> str:
    """A board that is flashed anew uses its ids again, so the time is part of the name."""
    digest = hashlib.sha256(f"{run.RunId} {run.StartedAt!r}".encode()).hexdigest()
    return f"{re.sub('[^0-9]', '', run.RunId)[:18] or 0}-{digest[:8]}"


@dataclass
class _Held:
    record: Record
    size_bytes: int
    is_busy: bool  # it is being analyzed or waits for that, and its size may be a guess


class Archive:
    """Any thread may use it. The caller holds the folder's lock."""

    def __init__(self, path: Path, quota_bytes: int) -> None:
        self.path = path
        self.quota_bytes = quota_bytes
        self.used_bytes = 0  # as of the last change
        self._lock = threading.RLock()
        self._held: dict[Path, _Held] = {}
        self._incoming_bytes: dict[Path, int] = {}
        self._is_summary_stale = False
        summary.check_destination(path)
        for pattern in f".{summary.TEXT}", f".{summary.JSON}", f"*/.{FETCHED}":
            for leftover in path.glob(f"{pattern}.*.part"):
                leftover.unlink()
        for board_folder in path.iterdir():
            # Anything else is not ours, and may be unreadable, as lost+found is.
            if os.path.isfile(board_folder / FETCHED):
                self._take_up(board_folder)
        self._settle()

    def _take_up(self, board_folder: Path) -> None:
        names, others = [], 0
        for path in board_folder.iterdir():
            if path.name.startswith(_SCRAP):
                _discard(path)
            elif _SNAPSHOT_NAME.fullmatch(path.name) and path.is_dir() and not path.is_symlink():
                try:
                    record = read_stored(path / RECORD, Record)
                except (records.Damaged, FileNotFoundError) as error:
                    log.warning("%s: the snapshot is analyzed again", error)
                    board = unquote(board_folder.name)
                    record = Record(board=board, collected_at=path.stat().st_mtime)
                if self._board_folder(record.board) != board_folder:  # someone's copy
                    others += 1
                    continue
                self._held[path] = _Held(record, folder_bytes(path), record.glitches is None)
                names.append(path.name)
        if others:
            text = "%s has snapshots that were collected elsewhere, which are left alone: %d"
            log.info(text, board_folder, others)
        if names:
            with contextlib.suppress(OSError):  # on a full disk: it is tried before each removal
                self._remember(board_folder, names)

    def unanalyzed(self) -> dict[Path, str]:
        """Their folders, each with its board."""
        with self._lock:
            return {path: held.record.board for path, held in self._held.items() if held.is_busy}

    def _board_folder(self, board: str) -> Path:
        return self.path / records.folder_name(board)

    def fetched(self, board: str) -> set[str]:
        folder = self._board_folder(board)
        with self._lock:
            held = (path.name for path in self._held if path.parent == folder)
            return {*_read_fetched(folder), *held}

    def _remember(self, board_folder: Path, names: list[str]) -> None:
        known = _read_fetched(board_folder)
        added = sorted(set(names).difference(known), key=lambda name: (len(name), name))
        if added or not known:
            kept = [*known, *added][-_MAX_REMEMBERED:]
            write_stored(board_folder / FETCHED, Fetched(snapshots=kept))

    @contextlib.contextmanager
    def receiving(
        self, board: str, labels: dict[str, str], name: str, size_bytes: int
    ) -> Iterator[Path]:
        """A folder to fetch into, which becomes `folder_of` the snapshot if the block ends well."""
        folder = self.folder_of(board, name)
        incoming = folder.with_name(_SCRAP + name)
        wanted_bytes = min(2 * size_bytes + MIB, self.quota_bytes)  # with a guess at the analysis
        with self._lock:
            busy_bytes = sum(held.size_bytes for held in self._held.values() if held.is_busy)
            if busy_bytes + sum(self._incoming_bytes.values()) + wanted_bytes > self.quota_bytes:
                raise NoRoom("other snapshots that are on their way in fill the quota")
            self._incoming_bytes[folder] = wanted_bytes
        try:
            with self._lock:
                folder.parent.mkdir(parents=True, exist_ok=True)
                self._remember(folder.parent, [])
                self._keep_quota()
            yield incoming
            record = Record(board=board, labels=labels, collected_at=time.time())
            for path in incoming.iterdir():
                with open(path, "rb") as file:
                    os.fsync(file.fileno())
            write_stored(incoming / RECORD, record)
            with self._lock:
                incoming.rename(folder)
                self._held[folder] = _Held(record, self._incoming_bytes.pop(folder), True)
        finally:
            _discard(incoming)
            with self._lock:
                self._incoming_bytes.pop(folder, None)

    def folder_of(self, board: str, name: str) -> Path:
        return self._board_folder(board) / name

    def conclude(self, folder: Path, glitches: list[records.Glitch] | None, error: str) -> None:
        """Take in what the analysis found. One that failed is tried again at the next start."""
        with self._lock:
            held = self._held[folder]
            held.record.glitches, held.record.error, held.is_busy = glitches, error or None, False
            try:
                sync_folder(folder.parent)
                self._remember(folder.parent, [folder.name])
                write_stored(folder / RECORD, held.record)
            finally:
                held.size_bytes = folder_bytes(folder)
                self._settle()

    def refresh_forever(self) -> None:
        while True:
            time.sleep(_REFRESH_S)
            self.refresh()

    def refresh(self) -> None:
        """Catch up with snapshots that people have removed, and with a disk that has room again."""
        with self._lock:
            if self._is_summary_stale or not all(map(os.path.isdir, self._held)):
                self._settle()

    def _settle(self) -> None:
        """A full disk must not stop the collector, which serves the metrics too."""
        try:
            self._keep_quota()
            done = {
                path.relative_to(self.path).as_posix(): held.record
                for path, held in self._held.items()
                if not held.is_busy
            }
            summary.write_summary(self.path, done)
            self._is_summary_stale = False
        except OSError as error:
            if not self._is_summary_stale:
                log.warning("the summary in %s is out of date for now: %s", self.path, error)
            self._is_summary_stale = True

    def _keep_quota(self) -> None:
        """The board that holds most loses its oldest, so that a noisy one pushes out no other."""
        # People remove folders too.
        self._held = {p: held for p, held in self._held.items() if held.is_busy or p.is_dir()}
        by_board: Counter[Path] = Counter()
        for path, held in self._held.items():
            by_board[path.parent] += held.size_bytes
        for path, size_bytes in self._incoming_bytes.items():
            by_board[path.parent] += size_bytes
        own_bytes = folder_bytes(self.path, (summary.TEXT, summary.JSON))
        own_bytes += sum(folder_bytes(folder, FETCHED) for folder in by_board)
        idle: dict[Path, deque[Path]] = {}  # each board's, oldest first
        for path, held in sorted(self._held.items(), key=lambda item: item[1].record.collected_at):
            if not held.is_busy:
                idle.setdefault(path.parent, deque()).append(path)
        while any(idle.values()) and own_bytes + by_board.total() > self.quota_bytes:
            oldest = idle[max(filter(idle.get, idle), key=by_board.__getitem__)].popleft()
            self._remember(oldest.parent, [oldest.name])
            _discard(oldest.rename(oldest.with_name(_SCRAP + oldest.name)))
            by_board[oldest.parent] -= self._held.pop(oldest).size_bytes
            log.info(
                "removed %s, as the quota of %g MiB was reached", oldest, self.quota_bytes / MIB
            )
        self.used_bytes = own_bytes + by_board.total()


def _read_fetched(board_folder: Path) -> list[str]:
    try:
        return read_stored(board_folder / FETCHED, Fetched).snapshots
    except FileNotFoundError:
        return []
    except records.Damaged as error:
        log.warning("%s: snapshots that were removed here may be fetched again", error)
        return []


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
