"""Opening an input as people save it: gzipped, piped, or in another Unicode encoding."""

import codecs
import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from perfboard_converters.options import Progress
from perfboard_core.diagnostics import Diagnostic, skipped
from perfboard_core.errors import InputError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STDIN = Path("-")
PERF_DATA_MAGICS = (b"PERFILE2", b"2ELIFREP", b"PERFFILE")
GZIP_MAGIC = b"\x1f\x8b"
HEAD_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 17  # stays in the CPU's cache while it is checked and copied


def _refuse(damage: Diagnostic) -> None:
    raise InputError(damage.text)


@contextmanager
def open_input(
    path: Path,
    *,
    warn: Callable[[Diagnostic], None] = _refuse,
    progress: Progress | None = None,
) -> Iterator[io.BufferedReader]:
    """The content of a file, or of standard input for `-`, unpacked and, if text, as valid UTF-8.

    The stream cannot seek, but its first `peek()` gives HEAD_BYTES or all that there is.
    """
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        head, chunks = _look_ahead(_file_chunks(file, progress))
        if head.startswith(GZIP_MAGIC):
            head, chunks = _look_ahead(_gunzipped(chunks, warn))
        yield _as_stream(chunks if head.startswith(PERF_DATA_MAGICS) else _as_utf8(head, chunks))


def valid_utf8(stream: BinaryIO) -> io.BufferedReader:
    """For text that does not come through `open_input`, such as a child process's output."""
    return _as_stream(_as_utf8(*_look_ahead(_file_chunks(stream, None))))


def _as_utf8(head: bytes, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Text in any Unicode encoding as UTF-8, with no BOM and with U+FFFD for each stray byte.

    No reader of text deals with encodings itself. This gives bytes because the JSON decoder takes
    those, and whatever a reader cuts from them at ASCII characters decodes without an error.
    """
    text = codecs.iterdecode(chunks, json.detect_encoding(head), errors="replace")
    return _look_ahead(map(str.encode, text))[1]


def _file_chunks(file: BinaryIO, progress: Progress | None) -> Iterator[bytes]:
    size = (os.fstat(file.fileno()).st_size or None) if progress else None
    done = 0
    while chunk := file.read(_CHUNK_BYTES):
        done += len(chunk)
        if progress:
            progress("Reading", done, size)
        yield chunk


def _gunzipped(chunks: Iterator[bytes], warn: Callable[[Diagnostic], None]) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=_as_stream(chunks)) as packed:
            while chunk := packed.read1(_CHUNK_BYTES):
                yield chunk
    except EOFError:
        warn(skipped("the gzip file is cut off, so only its beginning was read", "copy it again"))
    except (gzip.BadGzipFile, zlib.error) as error:
        message = f"the gzip file is damaged ({error}): what was read may be wrong"
        warn(skipped(message, "copy it again", subject="damaged gzip"))


def _look_ahead(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, and all the chunks again with those bytes as the first."""
    head = b""
    while len(head) < HEAD_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk

    def again() -> Iterator[bytes]:
        yield head
        yield from chunks

    return head, again()


def _as_stream(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(chunks), _CHUNK_BYTES)


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        target = memoryview(buffer)
        size = min(len(target), len(self._rest))
        target[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size
