"""The runs and files on this machine that the page can open."""

import contextlib
import hashlib
import os
import shutil
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perfboard.ui.views import RunView
from perfboard_core.errors import InputError
from perfboard_core.run_files import MANIFEST, is_run_file
from perfboard_core.run_folder import RunFolder, folder_bytes
from perfboard_core.text import printable

Origin = Literal["fetched", "given", "uploaded"]

_RESCAN_S = 2


def run_key(*identity: object) -> str:
    """A run's id and start give the same key on its board and here, also in a later session."""
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Entry:
    path: Path
    view: RunView
    version: object  # changes when its contents do
    passes: tuple[str, ...] = ()  # of a run, the main one first


class Library:
    """The folders in `parent`, where `record` puts runs too, and whatever was added."""

    def __init__(self, parent: Path) -> None:
        self.parent = parent
        self._added: dict[Path, Origin] = {}
        self._entries: dict[str, Entry] = {}
        self._scanned_s = -float("inf")
        self._lock = threading.RLock()

    def add(self, path: Path, origin: Origin) -> str:
        """Returns its key."""
        try:
            path.stat()
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise InputError(f"cannot open {path}: {reason}") from None
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} can be read only once: save it to a file first")
        with self._lock:
            self._added.setdefault(path := path.resolve(), origin)
            return next(key for key, each in self.entries(0).items() if each.path == path)

    def remove(self, entry: Entry) -> None:
        """A file that the user named is only taken off the list."""
        with self._lock:
            if entry.view.origin == "fetched":
                shutil.rmtree(entry.path)
            elif entry.view.origin == "uploaded":
                shutil.rmtree(entry.path.parent)
            self._added.pop(entry.path, None)
            self.entries(0)

    def entries(self, max_age_s: float = _RESCAN_S) -> dict[str, Entry]:
        with self._lock:
            if time.monotonic() - self._scanned_s >= max_age_s:
                self._entries, self._scanned_s = self._scan(), time.monotonic()
            return self._entries

    def _scan(self) -> dict[str, Entry]:
        known = {entry.path: entry for entry in self._entries.values()}
        origins: dict[Path, Origin] = {**self._added, **dict.fromkeys(self._runs(), "fetched")}
        entries: dict[str, Entry] = {}
        # Those that are known come first, so that a copy of a run does not take its key.
        for path in sorted(origins, key=lambda path: (path not in known, path)):
            entry, version = known.get(path), _version(path)
            if not entry or entry.version != version:
                entry = _describe(path, origins[path], version)
            if entry.view.key in entries:
                entry.view.key = run_key(path)
            entries[entry.view.key] = entry
        return entries

    def _runs(self) -> Iterator[Path]:
        with contextlib.suppress(OSError):
            for path in self.parent.resolve().iterdir():
                if not path.is_symlink() and _is_run(path):
                    yield path


def _is_run(path: Path) -> bool:
    """The page may delete it, so another program's manifest.json is not enough."""
    with contextlib.suppress(OSError, InputError):
        names = list(filter(is_run_file, os.listdir(path)))
        return MANIFEST in names and (len(names) > 1 or bool(RunFolder.open(path).manifest.id))
    return False


def _version(path: Path) -> object:
    with contextlib.suppress(OSError):
        status = (path / MANIFEST if os.path.lexists(path / MANIFEST) else path).stat()
        return status.st_mtime_ns, status.st_size
    return None


def _describe(path: Path, origin: Origin, version: object) -> Entry:
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    view = RunView(key=run_key(path), name=printable(path.name), origin=origin)
    view.path = "" if origin == "uploaded" else printable(str(shown))
    passes: list[str] = []
    try:
        status = path.stat()
        view.started_s = status.st_mtime
        view.size_bytes = folder_bytes(path) if path.is_dir() else status.st_size
        if os.path.lexists(path / MANIFEST):
            manifest = RunFolder.open(path).manifest
            view.key = run_key(manifest.id, float(manifest.started_at))
            view.status, view.started_s = printable(manifest.status), manifest.started_at or None
            view.target = printable(manifest.target.description)
            view.hostname = printable(manifest.board.hostname or "")
            passes = [each.name for each in manifest.passes]
            passes.sort(key=lambda name: name != manifest.main_pass)
            if trigger := manifest.trigger:
                view.trigger = printable(": ".join(filter(None, (trigger.rule, trigger.detail))))
    except FileNotFoundError:
        view.status = "missing"
    except (InputError, OSError):  # opening it gives the reason
        view.status = "damaged"
    return Entry(path, view, version, tuple(passes))
