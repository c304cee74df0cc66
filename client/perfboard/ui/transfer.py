"""Files that go between the browser and this machine: uploads, and a run's folder as a ZIP."""

import io
import re
import shutil
import zipfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from perfboard_core.errors import InputError
from perfboard_core.run_files import MANIFEST

MAX_UPLOAD_BYTES = 2 << 30
_CHUNK_BYTES = 1 << 20
_BATCH = re.compile(r"[0-9a-f]{8,64}")
_NAME = re.compile(r"(?!\.\.?$)[^/\\:\0]{1,255}")


class Uploads:
    """A batch is one file, or one folder of files. Each has a folder of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path_of(self, batch: str, name: str) -> Path:
        """`name` is FILE, or FOLDER/FILE."""
        parts = name.split("/")
        if not (_BATCH.fullmatch(batch) and len(parts) <= 2 and all(map(_NAME.fullmatch, parts))):
            raise InputError(f"'{name}' is no name for a file: rename it, or open it by its path")
        return self._folder.joinpath(batch, *parts)

    async def receive(self, batch: str, name: str, size: int, body: AsyncIterator[bytes]) -> None:
        """The server has checked that the body is no longer than `size`."""
        path = self.path_of(batch, name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            others = sum(each.stat().st_size for each in path.parent.iterdir())
            if size + others > MAX_UPLOAD_BYTES:
                raise InputError(
                    f"{name} is over the limit of {MAX_UPLOAD_BYTES >> 30} GiB for an upload: open "
                    "it by its path, which has no limit"
                )
            with open(path, "xb") as file:
                async for chunk in body:
                    await run_in_threadpool(file.write, chunk)
        except BaseException:
            shutil.rmtree(self._folder / batch, ignore_errors=True)
            raise


class _Pipe(io.RawIOBase):
    """Holds what a ZIP writer has written, until it is taken."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._chunks.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def zipped(folder: Path) -> Iterator[bytes]:
    """Its own files, as they are compressed. A link could lead anywhere, and is left out."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(folder.iterdir(), key=lambda path: path.name != MANIFEST):
            if path.is_file() and not path.is_symlink() and not path.name.startswith("."):
                name = f"{folder.name}/{path.name}".encode(errors="replace").decode()
                with open(path, "rb") as file, archive.open(name, "w", force_zip64=True) as member:
                    while chunk := file.read(_CHUNK_BYTES):
                        member.write(chunk)
                        yield pipe.take()
    yield pipe.take()
