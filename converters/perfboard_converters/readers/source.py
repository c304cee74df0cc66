"""Opening an input as people save it: gzipped, piped, or in another Unicode encoding."""

import codecs
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import accumulate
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
# A bracket alone is not enough: perf script text may begin with a thread named `[ET_NET 0]`.
# Nor are two, where a thread id and then a time or a padded period follow them.
_SAMPLE_START = rb".{1,16} {1,8}[\d/]+ {1,8}(?:\[\d+\] )? {0,9}(?:\d+\.\d{6,9}| \d+ \S{1,99}): "
JSON_START = re.compile(rb"(?!" + _SAMPLE_START + rb')\s*(\{\s*["}]|\[\s*[{\]]|[\[{]\s*$)')
HEAD_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 17  # stays in the CPU's cache while it is checked and copied

# A gzip may unpack to this much, and to so many times its own size on top. Gzip can reach 1,000
# times. Real JSON stays under 25, but a deep recursion gave 100 as perf.data and 230 as text.
FREE_UNPACKED_BYTES = 64 << 20
_USUAL_RATIO, _PERF_DATA_RATIO, _DEEP_STACKS_RATIO = 100, 200, 300
_DEEP_STACK_LINES = 16
_SUSPECT_RATIO, _SUSPECT_BYTES = 40, 1 << 20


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
            head, chunks = _look_ahead(_gunzipped_within_limit(file, chunks, warn))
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


def _gunzipped_within_limit(
    file: BinaryIO, packed: Iterator[bytes], warn: Callable[[Diagnostic], None]
) -> Iterator[bytes]:
    """Refuses a small file that unpacks without end, before a reader has spent much on it.

    One stretch says little: an idle profile's node ids shrink to nothing, and its times do not. So
    a suspect file is first unpacked to its end, only to be measured. A pipe is judged as it comes.
    """
    packed_bytes = unpacked_bytes = 0

    def counted() -> Iterator[bytes]:
        nonlocal packed_bytes
        for chunk in packed:
            for start in range(0, len(chunk), io.DEFAULT_BUFFER_SIZE):
                packed_bytes += io.DEFAULT_BUFFER_SIZE
                yield chunk[start : start + io.DEFAULT_BUFFER_SIZE]

    head, chunks = _look_ahead(_gunzipped(counted(), warn))
    ratio = _allowed_ratio(head)
    for chunk in chunks:
        unpacked_bytes += len(chunk)
        yield chunk
        if not file.seekable():
            _check_unpacked(unpacked_bytes, packed_bytes, ratio)
        elif unpacked_bytes > _SUSPECT_BYTES + _SUSPECT_RATIO * packed_bytes:
            _check_whole_file(file, ratio)
            yield from chunks


def _allowed_ratio(head: bytes) -> int:
    if head.startswith(PERF_DATA_MAGICS):
        return _PERF_DATA_RATIO
    # perf script indents frames, which cost a reader little, and puts two lines between stacks.
    frames = head.count(b"\n\t")
    is_deep = frames > _DEEP_STACK_LINES / 2 * (head.count(b"\n") - frames)
    return _DEEP_STACKS_RATIO if is_deep and not JSON_START.match(head) else _USUAL_RATIO


def _check_whole_file(file: BinaryIO, ratio: int) -> None:
    position, packed_bytes = file.tell(), file.seek(0, os.SEEK_END)
    file.seek(0)
    # Damage is reported when the reader comes to it.
    chunks = _gunzipped(_file_chunks(file, None), warn=lambda damage: None)
    for unpacked_bytes in accumulate(map(len, chunks)):
        _check_unpacked(unpacked_bytes, packed_bytes, ratio)
    file.seek(position)


def _check_unpacked(unpacked_bytes: int, packed_bytes: int, ratio: int) -> None:
    if unpacked_bytes > FREE_UNPACKED_BYTES + ratio * packed_bytes:
        raise InputError(
            f"the gzip file unpacks to more than the limit of {FREE_UNPACKED_BYTES >> 20} MiB plus "
            f"{ratio} times its own size, far more than a real profile does; if you trust it, "
            "unpack it with gunzip and give that file"
        )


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
