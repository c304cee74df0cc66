"""Bringing a run's files into a folder. Nothing that the board says is trusted."""

import itertools
import json
import os
import shutil
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from perfboard.errors import BoardError
from perfboard.folder_lock import locked_folder
from perfboard.link import Link, body_of
from perfboard_converters.options import Progress
from perfboard_core.errors import InputError
from perfboard_core.files import sha256_of
from perfboard_core.run_files import MANIFEST, REPORT_PAGE, is_run_file
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_CHUNK_BYTES

_CHUNKS_IN_FLIGHT = 6
_FIRST_CHUNK_BYTES = 16 * 1024
_QUICK_S = 2


def _is_complete(path: Path, file: wire.FileInfo) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    return path.stat().st_size == file.Size and sha256_of(path) == file.Sha256


def _identity(manifest: Path) -> object:
    try:
        contents = json.loads(manifest.read_bytes())
        return contents["id"], contents["started_at"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _link_or_copy(source: Path, destination: Path) -> None:
    destination.unlink(missing_ok=True)
    try:
        os.link(source, destination)
    except OSError:  # FAT has no links
        shutil.copyfile(source, destination)


def check_destination(folder: Path) -> None:
    if os.path.lexists(folder / MANIFEST) and _identity(folder / MANIFEST) is None:
        raise InputError(f"{folder} has a {MANIFEST} that is not a run's: choose another folder")


def _set_aside(folder: Path, incoming: set[str]) -> Path | None:
    """Move another run's files, or any that would be overwritten, into a subfolder."""
    names = [path.name for path in folder.iterdir()]
    if MANIFEST in names:
        incoming = incoming.union(filter(is_run_file, names))
    names = [name for name in names if name in incoming or name == REPORT_PAGE]
    if not names:
        return None
    places = (folder / f"earlier-{number}" for number in itertools.count(1))
    earlier = next(place for place in places if not os.path.lexists(place))
    earlier.mkdir()
    for name in names:
        (folder / name).rename(earlier / name)
    return earlier


class Download:
    """Files wait in a hidden folder until all have come, so a cut-off fetch can be resumed."""

    def __init__(
        self, link: Link, report: wire.ReportToFrontR, folder: Path, progress: Progress | None
    ):
        self._link = link
        self._report = report
        self._folder = folder
        self._staging = folder / ".fetching"
        self._progress = progress
        self._total_bytes = sum(file.Size for file in report.Files)
        self._done_bytes = 0

    def run(self, notice: Callable[[str], None], local_copy: Path | None = None) -> None:
        """`local_copy` is the run's folder on this machine, as a private daemon's is."""
        files = sorted(self._report.Files, key=lambda file: file.Name != MANIFEST)
        self._check(files)
        with locked_folder(self._folder):
            self._bring(files, notice, local_copy)

    def _bring(
        self, files: list[wire.FileInfo], notice: Callable[[str], None], local_copy: Path | None
    ) -> None:
        check_destination(self._folder)
        self._staging.mkdir(exist_ok=True)
        is_same_run = False
        for file in files:
            staged = self._staging / file.Name
            if local_copy:
                _link_or_copy(local_copy / file.Name, staged)
            elif file.Name == MANIFEST or not (
                is_same_run and _is_complete(self._folder / file.Name, file)
            ):
                self._fetch_verified(file, staged)
            else:
                staged.unlink(missing_ok=True)
            if file.Name == MANIFEST:
                identity = _identity(staged)
                is_same_run = identity is not None and identity == _identity(
                    self._folder / MANIFEST
                )
            self._done_bytes += file.Size
        if not is_same_run and (earlier := _set_aside(self._folder, {file.Name for file in files})):
            notice(f"{self._folder} held files with a run's names, which are now in {earlier}")
        for file in reversed(files):  # the manifest last, as it says that the rest is there
            if (self._staging / file.Name).exists():
                os.replace(self._staging / file.Name, self._folder / file.Name)
        shutil.rmtree(self._staging)

    def _check(self, files: Sequence[wire.FileInfo]) -> None:
        for file in files:
            # So that a board cannot plant a Makefile or a conftest.py either.
            if not is_run_file(file.Name):
                raise BoardError(
                    f"the board offers {file.Name!r}, which is no name for a run's file, so "
                    "nothing was fetched: check that both sides run the same perfboard release",
                    "invalid",
                )
        if not files or files[0].Name != MANIFEST:
            raise BoardError(f"run {self._report.RunId} has no files to fetch", "not-found")

    def _fetch_verified(self, file: wire.FileInfo, staged: Path) -> None:
        if staged.is_symlink() or (staged.exists() and staged.stat().st_size > file.Size):
            staged.unlink()
        # What was there may be a part of some other file, so a mismatch gets one fresh try.
        for _ in range(2):
            self._link.persistently(lambda: self._fetch_rest(file, staged))
            if _is_complete(staged, file):
                return
            staged.unlink()
        raise BoardError(
            f"{file.Name} does not match its SHA-256: it has changed or been damaged on the board",
            "failed",
        )

    def _fetch_rest(self, file: wire.FileInfo, staged: Path) -> None:
        # Only a whole message is a sign of life, so on a slow link the chunks must be small.
        chunk_bytes = _FIRST_CHUNK_BYTES
        with open(staged, "ab") as output:
            offset = asked_up_to = output.tell()
            in_flight: deque[tuple[int, int, float]] = deque()
            while offset < file.Size:
                while len(in_flight) < _CHUNKS_IN_FLIGHT and asked_up_to < file.Size:
                    length = min(chunk_bytes, file.Size - asked_up_to)
                    asked = wire.ReadFileS(
                        Run=self._report.RunId, Name=file.Name, Offset=asked_up_to, Length=length
                    )
                    in_flight.append(
                        (self._link.send(wire.ReadFile, asked), length, time.monotonic())
                    )
                    asked_up_to += length
                request_id, length, asked_s = in_flight.popleft()
                chunk = body_of(self._link.reply_to(request_id), wire.FileChunkR).Data
                if len(chunk) != length:
                    return  # not the file that was described, which the check of its hash will say
                offset += output.write(chunk)
                is_quick = time.monotonic() - asked_s < _QUICK_S
                chunk_bytes = (
                    min(2 * length, MAX_CHUNK_BYTES)
                    if is_quick
                    else max(length // 2, _FIRST_CHUNK_BYTES)
                )
                if self._progress:
                    self._progress("fetching", self._done_bytes + offset, self._total_bytes)
