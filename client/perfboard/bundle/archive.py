"""A bundle's archive: checking one, and finding one that is up to date."""

import gzip
import hashlib
import os
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perfboard.bundle.architectures import Architecture
from perfboard.bundle.contents import CONTENTS, FOLDER, Contents, parse_contents
from perfboard.bundle.own_code import source_sha256
from perfboard_core.errors import InputError

MAX_UNPACKED_BYTES = 1 << 30
MAX_FILES = 100_000
_DISK_BLOCK_BYTES = 4096


@dataclass(frozen=True)
class Bundle:
    path: Path
    contents: Contents
    contents_sha256: str  # which identifies it
    disk_bytes: int  # once unpacked

    @property
    def has_perf(self) -> bool:
        return "bin/perf" in self.contents.files


def archive_name(architecture: Architecture, *, has_perf: bool = True) -> str:
    return f"perfboard-{architecture.name}{'' if has_perf else '-no-perf'}.tar.gz"


def open_bundle(path: Path) -> Bundle:
    """It is read to its end, so that a damaged one never reaches a board."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            listed, found, disk_bytes = _read_members(archive)
            stream.read(tarfile.RECORDSIZE)  # its checksum is at the end
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _no_bundle(path, str(error)) from None
    if listed is None:
        raise _no_bundle(path, f"it has no {FOLDER}/{CONTENTS}")
    contents = parse_contents(listed, path)
    contents_sha256 = found.pop(CONTENTS)
    if different := found.items() ^ contents.files.items():
        raise _no_bundle(path, f"{min(different)[0]} is not as {CONTENTS} lists it")
    return Bundle(path, contents, contents_sha256, disk_bytes)


def _read_members(archive: tarfile.TarFile) -> tuple[bytes | None, dict[str, str], int]:
    listed, found, disk_bytes = None, {}, 0
    for count, member in enumerate(archive):
        top, *parts = member.name.split("/")
        if top != FOLDER or ".." in parts or not (member.isfile() or member.isdir()):
            raise tarfile.TarError(f"it holds {member.name!r}")
        disk_bytes += max(1, -(-member.size // _DISK_BLOCK_BYTES)) * _DISK_BLOCK_BYTES
        if disk_bytes > MAX_UNPACKED_BYTES or count >= MAX_FILES:
            raise tarfile.TarError(f"it holds over 1 GiB or {MAX_FILES:,} files")
        if file := archive.extractfile(member):
            data, name = file.read(), "/".join(parts)
            found[name] = hashlib.sha256(data).hexdigest()
            listed = data if name == CONTENTS else listed
    return listed, found, disk_bytes


def _no_bundle(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} is not a whole perfboard bundle ({reason}): copy it again, or build one with "
        "`make bundle`"
    )


def find_or_build(architecture: Architecture, on_step: Callable[[str], None]) -> Bundle:
    """One with exactly this code: `make bundle`'s, or else one in the user's cache."""
    from perfboard.bundle.build import build_bundle

    name, wanted = archive_name(architecture), (architecture.name, source_sha256())
    checkout = Path(__file__).resolve().parents[3]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "perfboard")
    folders = dict.fromkeys((checkout / "dist", Path("dist").absolute(), cache))  # each once
    for path in filter(Path.is_file, (folder / name for folder in folders)):
        try:
            bundle = open_bundle(path)
        except InputError as error:
            on_step(f"passing over a file: {error}")
            continue
        if (bundle.contents.architecture, bundle.contents.source_sha256) == wanted:
            return bundle
    on_step(f"building the {architecture.name} bundle, as there is none with this version's code")
    build_bundle(architecture, cache / name, on_step, has_perf=True)
    return open_bundle(cache / name)
