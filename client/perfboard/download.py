"""Bringing a run's files into a folder. Nothing that the board says is trusted."""

import hashlib
import itertools
import json
import os
import re
import shutil
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from perfboard.errors import BoardError
from perfboard.link import Link, body_of
from perfboard_converters.options import Progress
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_CHUNK_BYTES

MANIFEST = "manifest.json"
REPORT_PAGE = "report.html"

_CHUNKS_IN_FLIGHT = 6
# Only what a run is made of, so a board cannot plant a Makefile or a conftest.py either.
_RUN_FILE = re.compile(
    r"(manifest|usage)\.json|markers\.jsonl|output\.log"
    r"|(Trace|perf)-[\w.,=+@-]{1,200}\.(json|cpuprofile|data|zip)",
    re.ASCII,
)


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(MAX_CHUNK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def _is_complete(path: Path, file: wire.FileInfo) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    return path.stat().st_size == file.Size and _sha256(path) == file.Sha256


def _identity(manifest: Path) -> object:
    try:
        contents = json.loads(manifest.read_bytes())
        return contents["id"], contents["started_at"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def set_aside_earlier_run(folder: Path) -> Path | None:
    """Move another run's files into a subfolder, so that none is lost or mixed with the new."""
    names = [
        p.name for p in folder.iterdir() if _RUN_FILE.fullmatch(p.name) or p.name == REPORT_PAGE
    ]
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
        """`local_copy` is the run's folder where it is ours to take, as a private daemon's is."""
        files = sorted(self._report.Files, key=lambda file: file.Name != MANIFEST)
        self._check(files)
        self._staging.mkdir(parents=True, exist_ok=True)
        is_same_run = False
        for file in files:
            staged = self._staging / file.Name
            if local_copy:
                shutil.move(local_copy / file.Name, staged)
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
        if not is_same_run and (earlier := set_aside_earlier_run(self._folder)):
            notice(f"{self._folder} held an earlier run's files, which are now in {earlier}")
        for file in reversed(files):  # the manifest last, as it says that the rest is there
            if (self._staging / file.Name).exists():
                os.replace(self._staging / file.Name, self._folder / file.Name)
        shutil.rmtree(self._staging)

    def _check(self, files: Sequence[wire.FileInfo]) -> None:
        for file in files:
            if not _RUN_FILE.fullmatch(file.Name):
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
        with open(staged, "ab") as output:
            offset = asked_up_to = output.tell()
            in_flight: deque[int] = deque()
            while offset < file.Size:
                while len(in_flight) < _CHUNKS_IN_FLIGHT and asked_up_to < file.Size:
                    asked = wire.ReadFileS(
                        Run=self._report.RunId, Name=file.Name, Offset=asked_up_to
                    )
                    in_flight.append(self._link.send(wire.ReadFile, asked))
                    asked_up_to += MAX_CHUNK_BYTES
                chunk = body_of(self._link.reply_to(in_flight.popleft()), wire.FileChunkR).Data
                if len(chunk) != min(MAX_CHUNK_BYTES, file.Size - offset):
                    return  # not the file that was described, which the check of its hash will say
                offset += output.write(chunk)
                if self._progress:
                    self._progress("fetching", self._done_bytes + offset, self._total_bytes)
