"""Writing a file so that a crash or a power cut leaves the old one or the new one, never a part."""

import errno
import io
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

_BLOCK_BYTES = 256 * 1024
_ROUNDING_BYTES = 16 * 1024  # a file system hands out whole blocks, and keeps records of them
_floor_bytes: ContextVar[int] = ContextVar("floor_bytes", default=0)


@contextmanager
def keeping_free(floor_bytes: int) -> Iterator[None]:
    """In this block, an atomic file fails as on a full disk rather than leave less than this."""
    token = _floor_bytes.set(floor_bytes)
    try:
        yield
    finally:
        _floor_bytes.reset(token)


def is_out_of_room(error: BaseException | None) -> bool:
    """Whether this error, or the one behind it, is of a full disk or of the floor."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return True
    return error is not None and is_out_of_room(error.__cause__)


class _FileAboveFloor(io.FileIO):
    def write(self, data: Any, /) -> int:
        if floor_bytes := _floor_bytes.get():
            free_bytes = shutil.disk_usage(os.path.dirname(os.path.abspath(self.name))).free
            if free_bytes - len(data) - _ROUNDING_BYTES < floor_bytes:
                raise OSError(errno.ENOSPC, "the disk is at its floor of free space")
        return super().write(data)


@contextmanager
def atomic_file(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A stream whose content replaces the file once the block has ended without an error."""
    temporary = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        file = _FileAboveFloor(temporary, "x", opener=partial(os.open, mode=mode))
        with io.BufferedWriter(file, _BLOCK_BYTES) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def write_durably(path: Path, chunks: Iterable[bytes], mode: int = 0o666) -> None:
    with atomic_file(path, mode) as stream:
        stream.writelines(chunks)


def sync_folder(folder: Path) -> None:
    if os.name == "posix" and os.access(folder, os.R_OK):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sha256_of(path: Path, *, sync: bool = False) -> str:
    import hashlib  # OpenSSL costs megabytes that a daemon that has made no run need not hold

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
        if sync:
            os.fsync(file.fileno())
    return digest.hexdigest()
