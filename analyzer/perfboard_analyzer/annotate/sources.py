"""Finding a source file, and telling whether it is still the one that was compiled."""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

from perfboard_analyzer.annotate.code import BinaryCode
from perfboard_analyzer.results.annotation import SourceFile, SourceState, TextLine
from perfboard_converters.options import ReadOptions
from perfboard_core.diagnostics import Action, Diagnostic, skipped

_MAX_SOURCE_BYTES = 64 << 20
_MAX_LINE_LENGTH = 1000
_CONTEXT_LINES = 2
_BEST_FIRST = get_args(SourceState)
_GIVE_SOURCES = Action("give the folder of the sources that were built", "--source-dir DIR")


class _Copy(NamedTuple):
    state: SourceState
    path: Path
    lines: list[bytes]
    doubt: str = ""


class SourceFinder:
    def __init__(self, code: BinaryCode, folders: Sequence[Path], options: ReadOptions) -> None:
        self.diagnostics: list[Diagnostic] = []
        self._code = code  # its checksums are slow to read, so only once a file was found
        self._folders = folders
        self._options = options
        files = [elf.source for elf in code.elves if isinstance(elf.source, Path)]
        self._built_ns = min((file.stat().st_mtime_ns for file in files), default=0)

    def find(self, file: str, lines: Collection[int]) -> SourceFile:
        """With the text at and around these lines."""
        best = None
        for copy in self._copies(file, max(lines)):
            if best is None or _BEST_FIRST.index(copy.state) < _BEST_FIRST.index(best.state):
                best = copy
            if not best.doubt:
                break
        if best is None:
            self.diagnostics.append(skipped(f"the source file {file} was not found", _GIVE_SOURCES))
            return SourceFile(file, "missing", [])
        if best.doubt:
            self.diagnostics.append(skipped(f"{best.path} {best.doubt}", _GIVE_SOURCES))
        excerpt = [] if best.state == "changed" else _excerpt(best.lines, lines)
        return SourceFile(file, best.state, excerpt, str(best.path))

    def _copies(self, file: str, last_line: int) -> Iterator[_Copy]:
        for path in self._local_paths(file):
            if copy := self._examine(path, file, last_line, is_dated=True):
                yield copy
        if servers := self._options.debuginfod:
            build_id = self._code.binary.build_id
            fetched = servers.find_source(build_id, file, self.diagnostics.append)
            if fetched and (copy := self._examine(fetched, file, last_line, is_dated=False)):
                yield copy

    def _local_paths(self, file: str) -> Iterator[Path]:
        parts = [part for part in file.split("/") if part not in ("", ".", "..")]
        # A project's own `string.h` must not stand for the system's.
        shortest = 2 if "/usr/include/" in file else 1
        for folder in self._folders:
            endings = (folder.joinpath(*parts[at:]) for at in range(len(parts) - shortest + 1))
            found = list(filter(os.path.isfile, endings))
            # With no checksum, a namesake higher up cannot be told from the right file.
            yield from found if found and file in self._code.source_checksums else found[:1]
        yield from (root.joinpath(*parts) for root in self._options.symfs)
        yield Path(file)

    def _examine(self, path: Path, file: str, last_line: int, *, is_dated: bool) -> _Copy | None:
        with suppress(OSError):  # only a regular file is opened: a device or a FIFO could block
            if os.path.isfile(path) and (status := path.stat()).st_size <= _MAX_SOURCE_BYTES:
                with path.open("rb") as stream:
                    content = stream.read(status.st_size)
                is_newer = is_dated and status.st_mtime_ns > self._built_ns
                checksums = self._code.source_checksums.get(file)
                return _judge(path, content, checksums, last_line, is_newer)
        return None


def _judge(
    path: Path, content: bytes, checksums: set[bytes] | None, last_line: int, is_newer: bool
) -> _Copy:
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
    changed = "has changed since it was compiled, so its text is not shown"
    if checksums:
        unix = content.replace(b"\r\n", b"\n")  # a checkout may have changed only line endings
        forms = (content, unix, unix.replace(b"\n", b"\r\n"))
        if any(hashlib.md5(each, usedforsecurity=False).digest() in checksums for each in forms):
            return _Copy("verified", path, lines)
        return _Copy("changed", path, lines, f"{changed}: its MD5 is not the one in the binary")
    if last_line > len(lines):
        reason = f"it has {len(lines):,} lines, and there is code for line {last_line:,}"
        return _Copy("changed", path, lines, f"{changed}: {reason}")
    if is_newer:
        doubt = "is newer than the binary: if it has changed, the costs are beside the wrong text"
        return _Copy("newer", path, lines, doubt)
    return _Copy("unchanged", path, lines)


def _excerpt(text: list[bytes], lines: Collection[int]) -> list[TextLine]:
    near = {line + step for line in lines for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    return [
        TextLine(line, text[line - 1].decode(errors="replace")[:_MAX_LINE_LENGTH])
        for line in sorted(near)
        if 0 < line <= len(text)
    ]
