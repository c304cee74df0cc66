"""A run's folder and its manifest, for the daemon that fills it and the host that reads it.

The methods that write wait for the flash, so the daemon's event loop calls them in a thread.
"""

import contextlib
import os
import re
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from perfboard_core import usage_file
from perfboard_core.diagnostics import Origin, skipped
from perfboard_core.errors import InputError
from perfboard_core.files import keeping_free, sha256_of, write_durably
from perfboard_core.manifest import FORMAT, Manifest, Pass, StoredFile
from perfboard_core.markers import MAX_LINE_BYTES
from perfboard_core.migration import upgrade_diagnostics
from perfboard_core.run_files import FRAMES, MANIFEST, MARKERS, OUTPUT, PARTIAL, USAGE, trace_name

_MAX_MANIFEST_BYTES = 16 << 20
_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)
_DESCRIPTIVE_KEYS = {"quality", "target", "event_totals", "request", "files"}
_RESERVE = ".reserve"
_RESERVE_BYTES = 256 * 1024


def describe_file(path: Path, *, sync: bool = False) -> StoredFile:
    return StoredFile(path.name, path.stat().st_size, sha256_of(path, sync=sync))


def folder_bytes(path: Path, prefix: str | tuple[str, ...] = "") -> int:
    sizes = {}  # by inode, as a file may have two names
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        for entry in (entry for entry in entries if entry.name.startswith(prefix)):
            with contextlib.suppress(OSError):  # renamed meanwhile
                sizes[entry.inode()] = entry.stat(follow_symlinks=False).st_size
    return sum(sizes.values())


def remove_traces(folder: Path, pass_name: str) -> None:
    """A pass's Trace files, and the temporary ones of a converter that was killed."""
    pattern = trace_name(pass_name, ".*")
    for path in (*folder.glob(pattern), *folder.glob(f".{pattern}")):
        path.unlink(missing_ok=True)


def _cut_torn_line(path: Path) -> None:
    """A power cut or a full disk may have left half of one."""
    with open(path, "r+b") as file:
        tail_start = file.seek(max(0, path.stat().st_size - MAX_LINE_BYTES - 1))
        file.truncate(tail_start + file.read().rfind(b"\n") + 1)


def _file_in(folder: Path, name: str) -> Path | None:
    path = folder / name
    if not path.is_file():
        return None
    if path.resolve().parent != folder.resolve():
        raise InputError(f"{path} is a link that leads out of the run's folder: copy the file in")
    return path


def _convert(stored: dict[str, Any]) -> Manifest:
    """Damage to a part that only describes the run does not keep its recording from opening."""
    damaged = []
    for key in _DESCRIPTIVE_KEYS & stored.keys():
        try:
            msgspec.convert({"passes": [], key: stored[key]}, Manifest)
        except msgspec.ValidationError:
            damaged.append(key)
    manifest = msgspec.convert({k: v for k, v in stored.items() if k not in damaged}, Manifest)
    for key in sorted(damaged):
        message = f"the manifest's `{key}` is damaged, and was left out"
        manifest.add_diagnostic(skipped(message, "fetch the run again", origin=Origin.RECORDING))
    return manifest


def _read_manifest(path: Path) -> tuple[Manifest, dict[str, Any]]:
    if path.stat().st_size > _MAX_MANIFEST_BYTES:
        raise InputError(
            f"{path} is over {_MAX_MANIFEST_BYTES >> 20} MiB, so it is no run's manifest"
        )
    try:
        stored = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
        if stored.get("format") != FORMAT:
            raise InputError(
                f"{path} has format {stored.get('format')!r:.20}, and this perfboard reads format "
                f"{FORMAT}: if it is a run's manifest, upgrade perfboard"
            )
        manifest = _convert(stored)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}): fetch the run again") from error
    for name in (name for each in manifest.passes for name in (each.name, each.data)):
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(f"{path} names {name!r:.80}, which is not a plain name in its folder")
    upgrade_diagnostics(manifest)
    return manifest, stored


class RunFolder:
    def __init__(self, path: Path, manifest: Manifest, stored: dict[str, Any] | None = None):
        """`stored` is the manifest as it was read: saving keeps the keys of a later release."""
        self.path = path
        self.manifest = manifest
        self._stored = stored or {"passes": []}
        self._lock = threading.RLock()

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        manifest_path = _file_in(path, MANIFEST)
        if manifest_path is None:
            raise InputError(
                f"{path} is a folder with no {MANIFEST}, so it is not a run: name a run's own "
                "folder, or a file"
            )
        return cls(path, *_read_manifest(manifest_path))

    def file(self, name: str) -> Path | None:
        """The folder's file of this name, if there is one."""
        return _file_in(self.path, name)

    def choose_pass(self, name: str | None) -> Pass:
        """The pass of this name, or by default the main one."""
        manifest = self.manifest
        if not manifest.passes:
            cause = f": {manifest.error}" if manifest.error else ""
            raise InputError(f"the run in {self.path} recorded nothing{cause}")
        if name is None:
            # A run that was cancelled early never reached its main pass.
            return manifest.find_pass(manifest.main_pass) or manifest.passes[-1]
        if chosen := manifest.find_pass(name):
            return chosen
        names = ", ".join(dict.fromkeys(each.name for each in manifest.passes))
        raise InputError(f"the run has no pass '{name}'; it has: {names}")

    def save(self) -> None:
        with self._lock:
            values = self._stored | msgspec.to_builtins(self.manifest)
            stored_passes = {each["name"]: each for each in self._stored["passes"]}
            values["passes"] = [stored_passes.get(p["name"], {}) | p for p in values["passes"]]
            text = msgspec.json.format(msgspec.json.encode(values), indent=1)
            write_durably(self.path / MANIFEST, [text, b"\n"])

    def save_converted(self, written: Iterable[Path]) -> None:
        """Bring a sealed run's usage.json and manifest up to date with a new conversion."""
        changed = list(written)
        if usage := self.file(USAGE):
            usage_file.update_totals(usage, self.manifest.event_totals)
            changed.append(usage)
        files = {file.name: file for file in (*self.manifest.files, *map(describe_file, changed))}
        self.manifest.files = [files[name] for name in sorted(files)]
        self.save()

    def partial(self, name: str) -> Path:
        return self.path / (name + PARTIAL)

    def reserve_room(self) -> None:
        """Hold back enough of the disk to write the manifest after something else has filled it."""
        with open(self.path / _RESERVE, "wb") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
            except OSError:
                file.write(os.urandom(_RESERVE_BYTES))  # random, as flash file systems compress

    def append(self, name: str, data: bytes) -> None:
        with self._lock, open(self.partial(name), "ab") as file:
            file.write(data)

    def complete(self, name: str) -> bool:
        """Give a file that has stopped growing its real name. False if there is no such file."""
        with contextlib.suppress(FileNotFoundError):
            if self.partial(name).stat().st_size or name == OUTPUT:
                self.partial(name).rename(self.path / name)
        return (self.path / name).exists()

    def publish_so_far(self, floor_bytes: int) -> None:
        """Write what a conversion reads beside the recording, while the run may still go on."""
        with self._lock:
            self.save()
            with keeping_free(floor_bytes):
                self._write_usage()
                if self.partial(MARKERS).exists():
                    self._publish_markers()

    def _publish_markers(self) -> None:
        """They may be most of the run, so they are copied only where there is no other way."""
        growing, published = self.partial(MARKERS), self.path / MARKERS
        _cut_torn_line(growing)
        published.unlink(missing_ok=True)
        if self.manifest.status != "recording":
            growing.rename(published)
            return
        try:
            os.link(growing, published)
        except OSError:  # FAT has no links
            write_durably(published, self._whole_lines(MARKERS))

    def sealing_bytes(self) -> int:
        """The room that `seal` needs beyond its reserve, to write usage.json anew."""
        return folder_bytes(self.path, FRAMES)

    def seal(self, status: str) -> None:
        """Make every file final and durable, and only then say so in the manifest."""
        with self._lock:
            try:
                (self.path / _RESERVE).unlink(missing_ok=True)
                self._finalize_files()
            finally:
                self.manifest.status = status
                self.save()

    def _finalize_files(self) -> None:
        for name in (OUTPUT, MARKERS, *(each.data for each in self.manifest.passes)):
            self.complete(name)
        for path in self.path.iterdir():
            is_leftover = path.name.startswith(".") or path.suffix == PARTIAL
            if is_leftover and path != self.partial(FRAMES) and not path.is_dir():
                path.unlink()
        with contextlib.suppress(OSError):  # with no room, the frames stay in their own file
            self._write_usage()
            if not self.manifest.conversion_pending:
                self.partial(FRAMES).unlink(missing_ok=True)
        self.manifest.files = [
            describe_file(path, sync=True)
            for path in sorted(self.path.iterdir())
            if path.name != MANIFEST and path.suffix != PARTIAL and path.is_file()
        ]

    def _whole_lines(self, name: str) -> Iterator[bytes]:
        with contextlib.suppress(FileNotFoundError), open(self.partial(name), "rb") as file:
            yield from (line for line in file if line.endswith(b"\n"))

    def _write_usage(self) -> None:
        if self.partial(FRAMES).exists() or not (self.path / USAGE).exists():
            frames = self._whole_lines(FRAMES)
            usage_file.write_usage(self.path / USAGE, self.manifest.event_totals, frames)
