"""One run's folder. Its methods write to flash, so the event loop calls them in a thread."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import msgspec

from perfboard_controller.durable import write_durably
from perfboard_controller.runs import manifest
from perfboard_controller.runs.manifest import Manifest, StoredFile

USAGE = "usage.json"
MARKERS = "markers.jsonl"
OUTPUT = "output.log"
FRAMES = "frames.jsonl"  # becomes part of usage.json
PARTIAL = ".part"  # the suffix of a file that is still growing

_RESERVE = ".reserve"
_RESERVE_BYTES = 256 * 1024
_BLOCK_BYTES = 256 * 1024


def describe_file(path: Path, *, sync: bool = False) -> StoredFile:
    import hashlib  # OpenSSL costs megabytes that a daemon that has made no run need not hold

    digest, size = hashlib.sha256(), 0
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
            size += len(block)
        if sync:
            os.fsync(file.fileno())
    return StoredFile(path.name, size, digest.hexdigest())


def folder_bytes(path: Path, prefix: str = "") -> int:
    total = 0
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        for entry in (entry for entry in entries if entry.name.startswith(prefix)):
            with contextlib.suppress(OSError):  # renamed meanwhile
                total += entry.stat(follow_symlinks=False).st_size
    return total


class RunFolder:
    def __init__(self, path: Path, contents: Manifest) -> None:
        self.path = path
        self.manifest = contents
        self._lock = threading.RLock()

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        data = (path / manifest.FILE_NAME).read_bytes()
        return cls(path, msgspec.json.decode(data, type=Manifest))

    def partial(self, name: str) -> Path:
        return self.path / (name + PARTIAL)

    def reserve_room(self) -> None:
        """Hold back enough of the disk to write the manifest after something else has filled it."""
        with open(self.path / _RESERVE, "wb") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, _RESERVE_BYTES)
            except OSError:
                file.write(os.urandom(_RESERVE_BYTES))  # random, as flash file systems compress

    def save(self) -> None:
        with self._lock:
            text = msgspec.json.format(msgspec.json.encode(self.manifest), indent=1)
            write_durably(self.path / manifest.FILE_NAME, [text, b"\n"])

    def append(self, name: str, data: bytes) -> None:
        with self._lock, open(self.partial(name), "ab") as file:
            file.write(data)

    def complete(self, name: str) -> bool:
        """Give a file that has stopped growing its real name. False if there is no such file."""
        with contextlib.suppress(FileNotFoundError):
            if self.partial(name).stat().st_size or name == OUTPUT:
                self.partial(name).rename(self.path / name)
        return (self.path / name).exists()

    def publish_so_far(self) -> None:
        """Write what a conversion reads beside the recording, while the run may still go on."""
        with self._lock:
            self._write_usage()
            if self.partial(MARKERS).exists():
                write_durably(self.path / MARKERS, self._whole_lines(MARKERS))
            self.save()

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
            if path.name != manifest.FILE_NAME and path.suffix != PARTIAL and path.is_file()
        ]

    def _whole_lines(self, name: str) -> Iterator[bytes]:
        with contextlib.suppress(FileNotFoundError), open(self.partial(name), "rb") as file:
            yield from (line for line in file if line.endswith(b"\n"))

    def _write_usage(self) -> None:
        if self.partial(FRAMES).exists() or not (self.path / USAGE).exists():
            write_durably(self.path / USAGE, self._usage_chunks())

    def _usage_chunks(self) -> Iterator[bytes]:
        yield b'{"format":1,"events":' + msgspec.json.encode(self.manifest.event_totals)
        yield b',"frames":['
        separator = b"\n"
        for line in self._whole_lines(FRAMES):
            try:
                msgspec.json.decode(line, type=msgspec.Raw)
            except msgspec.DecodeError:
                continue  # torn by a power cut or a full disk
            yield separator + line.rstrip()
            separator = b",\n"
        yield b"]}\n"
