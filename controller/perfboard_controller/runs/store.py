"""The stored runs: numbering, finding, reading and removing them. Call it from a thread."""

import contextlib
import logging
import os
import re
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from perfboard_controller.config import MIB, Storage
from perfboard_controller.errors import Code, Failure, quoted
from perfboard_core.errors import InputError
from perfboard_core.files import sync_folder, write_durably
from perfboard_core.manifest import Manifest
from perfboard_core.run_files import MANIFEST, is_run_file, trace_name
from perfboard_core.run_folder import RunFolder, folder_bytes

log = logging.getLogger(__name__)

_RUN_ID = re.compile(r"[0-9]{1,18}")
_REMOVED = ".removed"
_MIN_ROOM_BYTES = 1 * MIB


def _is_of_converted_pass(name: str, manifest: Manifest) -> bool:
    """Such a file is final, although the run may go on."""
    return is_run_file(name) and any(
        name.startswith((trace_name(each.name, "."), f"{Path(each.data).stem}."))
        for each in manifest.passes
        if each.converted
    )


def removed_failure(folder: RunFolder) -> Failure:
    return Failure(
        Code.FAILED, f"{folder.path} was removed while the run was in progress", "record again"
    )


class Store:
    def __init__(self, data_dir: Path, limits: Storage) -> None:
        self.path = data_dir / "runs"
        self.restore()
        self.limits = limits
        self.floor_bytes = int(limits.min_free_mib * MIB)
        self.in_use: dict[str, RunFolder] = {}  # being recorded or converted
        self._background_id = ""  # of the one background run, which counts toward no limit
        self._counter = data_dir / "last-run"
        self._last_number = 0
        self._lock = threading.RLock()
        for leftover in self.path.glob(f"*{_REMOVED}"):
            shutil.rmtree(leftover, ignore_errors=True)

    def restore(self) -> None:
        """Make the folder if it is missing, since clearing a disk with `rm -rf` is no fault."""
        if not self.path.is_dir():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.mkdir(mode=0o700, exist_ok=True)

    def run_ids(self) -> list[str]:
        """Oldest first."""
        self.restore()
        names = (
            entry.name for entry in os.scandir(self.path) if entry.is_dir(follow_symlinks=False)
        )
        return sorted(filter(_RUN_ID.fullmatch, names), key=int)

    def _own_ids(self) -> list[str]:
        return [run_id for run_id in self.run_ids() if run_id != self._background_id]

    def remove_background(self, reason: str) -> None:
        with contextlib.suppress(Failure):  # there is none, or it is in progress
            self.remove(self._background_id, reason)

    def create(self, describe: Callable[[str], Manifest], is_background: bool = False) -> RunFolder:
        with self._lock:
            if is_background:
                self.remove_background("the next background run replaces it")
            if self.make_room(_MIN_ROOM_BYTES, is_background) < _MIN_ROOM_BYTES:
                raise Failure(Code.NO_SPACE, f"there is no room for a run: {self.room_advice()}")
            run_id = self._next_id()
            folder = RunFolder(self.path / run_id, describe(run_id))
            if is_background:
                self._background_id = run_id
            try:
                write_durably(self._counter, [run_id.encode()])
                folder.path.mkdir()
                folder.reserve_room()
                folder.save()
                sync_folder(self.path)
            except OSError as error:
                shutil.rmtree(folder.path, ignore_errors=True)
                raise Failure(
                    Code.NO_SPACE, f"cannot write in {self.path}: {error.strerror}; check data_dir"
                ) from None
            self.in_use[run_id] = folder
            return folder

    def seal(self, folder: RunFolder, status: str) -> None:
        """A run whose folder was removed gets it back, for a manifest that says so."""
        self.restore()
        folder.path.mkdir(exist_ok=True)
        folder.seal(status)

    def _next_id(self) -> str:
        # The counter outlives removed runs, so that an id never names two.
        numbers = [self._last_number, *map(int, self.run_ids())]
        with contextlib.suppress(OSError, ValueError):
            numbers.append(int(self._counter.read_text()))
        self._last_number = max(numbers) + 1
        return f"{self._last_number:04d}"

    def resolve(self, reference: str) -> tuple[str, str]:
        """A run's id, and a file's name if the reference is a file's path."""
        run_ids = self.run_ids()
        run, name = reference, ""
        if reference.startswith(f"{self.path}/"):
            run, _, name = reference.removeprefix(f"{self.path}/").partition("/")
        if run == "latest" and (own_ids := self._own_ids()):
            return own_ids[-1], name
        if _RUN_ID.fullmatch(run) and f"{int(run):04d}" in run_ids:
            return f"{int(run):04d}", name
        raise Failure(
            Code.NOT_FOUND, f"there is no run {quoted(reference)}: `perfboard runs` lists them"
        )

    def open(self, run_id: str) -> RunFolder:
        try:
            return self.in_use.get(run_id) or RunFolder.open(self.path / run_id)
        except (OSError, InputError) as error:
            raise Failure(
                Code.FAILED,
                f"the manifest of run {run_id} is damaged or from a later release ({error}): "
                f"its files are in {self.path / run_id}; `perfboard rm {run_id}` removes them",
            ) from None

    def each(self) -> Iterator[tuple[str, RunFolder | None]]:
        """Every run, oldest first, with None for one whose manifest cannot be read."""
        for run_id in self._own_ids():
            try:
                yield run_id, self.open(run_id)
            except Failure:
                yield run_id, None

    def read(self, reference: str, name: str, offset: int, length: int) -> tuple[bytes, int]:
        """Some bytes of a file that the run has finished writing, and the file's size."""
        run_id, name_in_path = self.resolve(reference)
        name = name or name_in_path
        manifest = self.open(run_id).manifest
        if run_id in self.in_use and _is_of_converted_pass(name, manifest):
            listed = [name]
        else:
            self._refuse_if_in_use(run_id)
            listed = [MANIFEST, *(file.name for file in manifest.files)]
        missing = Failure(
            Code.NOT_FOUND, f"run {run_id} has no file {quoted(name)}: its report lists its files"
        )
        if name not in listed or "/" in name:
            raise missing
        try:
            descriptor = os.open(
                self.path / run_id / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            )
        except OSError:
            raise missing from None
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise missing
            return os.pread(descriptor, length, min(offset, status.st_size)), status.st_size
        finally:
            os.close(descriptor)

    def set_keep(self, reference: str, keep: bool) -> str:
        with self._lock:
            folder = self.open(self.resolve(reference)[0])
            if keep and folder.manifest.background:
                cause = f"run {folder.manifest.id} is a background run, which cannot be kept"
                raise Failure(Code.INVALID, cause, "fetch it")
            folder.manifest.keep = keep
            folder.save()
            return folder.manifest.id

    def remove(self, reference: str, reason: str) -> str:
        with self._lock:
            run_id, name = self.resolve(reference)
            if name:
                raise Failure(Code.INVALID, f"only a whole run can be removed: name it as {run_id}")
            self._refuse_if_in_use(run_id)
            # Renamed first, so that a power cut leaves no run with half of its files.
            doomed = (self.path / run_id).rename(self.path / (run_id + _REMOVED))
            size_mib = folder_bytes(doomed) / MIB
            shutil.rmtree(doomed)
            log.info("removed run %s (%.1f MiB): %s", run_id, size_mib, reason)
            return run_id

    def _refuse_if_in_use(self, run_id: str) -> None:
        if run_id in self.in_use:
            raise Failure(Code.BUSY, f"run {run_id} is in progress: wait for it, or cancel it")

    def free_bytes(self) -> int:
        """What may be written before the floor of free space is reached."""
        self.restore()
        return shutil.disk_usage(self.path).free - self.floor_bytes

    def _background_bytes(self) -> int:
        """They count as free, since no run may be lost for their sake."""
        return folder_bytes(self.path / self._background_id) if self._background_id else 0

    def make_room(self, needed_bytes: int, is_background: bool = False) -> int:
        """Remove the oldest runs until that much may be written, and return how much may be."""
        if is_background:
            return self.free_bytes()
        with self._lock:
            if self.free_bytes() < needed_bytes:
                self.remove_background("storage.min_free_mib was reached")
            sizes = {run_id: folder_bytes(self.path / run_id) for run_id in self._own_ids()}
            under_quota = int(self.limits.quota_mib * MIB) - sum(sizes.values())
            above_floor = self.free_bytes() + self._background_bytes()
            room = min(under_quota, above_floor)
            if room >= needed_bytes:
                return room
            removable = [
                run_id
                for run_id, folder in self.each()
                if folder and not folder.manifest.keep and run_id not in self.in_use
            ]
            if above_floor + sum(sizes[run_id] for run_id in removable) < needed_bytes:
                return room  # something else has filled the disk; losing runs would not fix it
            limit = "storage.quota_mib" if under_quota < above_floor else "storage.min_free_mib"
            for run_id in removable:
                if room < needed_bytes:
                    self.remove(run_id, f"it was the oldest, and {limit} was reached")
                    room += sizes[run_id]
            return room

    def clear_disk_for(self, needed_bytes: int) -> bool:
        """Whether that much fits above the floor. The active run may pass the quota to finish."""
        self.make_room(needed_bytes)
        return self.free_bytes() + self._background_bytes() >= needed_bytes

    def room_advice(self) -> str:
        return (
            f"free some space in {self.path} (`perfboard rm`), or change storage.quota_mib "
            f"({self.limits.quota_mib:g}) or storage.min_free_mib ({self.limits.min_free_mib:g})"
        )
