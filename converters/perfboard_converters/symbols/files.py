"""Finding the very file that ran, and its debug files, here, under --symfs or on a server."""

from __future__ import annotations

import os
import posixpath
import struct
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from perfboard_converters.model import Mapping, MissingSymbols
from perfboard_converters.symbols.dso import DELETED, Dso, Inode, RecordingHost, shown_path
from perfboard_converters.symbols.elf import SHT_SYMTAB, Elf, Segment, open_elf, same_build
from perfboard_converters.symbols.elf_symbols import symbol_sources
from perfboard_converters.symbols.ranges import Symbol, SymbolSource, find_in_any
from perfboard_core.actions import GIVE_SYMBOLS
from perfboard_core.diagnostics import Action, Diagnostic, skipped

if TYPE_CHECKING:
    from perfboard_converters.symbols.debuginfod import Debuginfod, ElfKind

_PAGE_SIZES = (4096, 16384, 65536)
_FS_IOC_GETVERSION = 0x80007601 | struct.calcsize("l") << 16
_HERE = Path("/")
_GIVE_THE_BUILD = Action("give a folder that holds the build that ran", GIVE_SYMBOLS.flag)


@dataclass(slots=True)
class SymbolFiles:
    """The symbols that were found for a binary, and what their files say about it."""

    sources: list[SymbolSource] = field(default_factory=list)
    build_id: str = ""
    segments: list[Segment] = field(default_factory=list)
    debug_link: str = ""
    line_file: str = ""  # holds its debug information
    line_shift: int = 0  # from a kernel address to one in `line_file`
    missing: MissingSymbols | None = None
    replaced: bool = False  # the file at its path is not the one that ran
    unnamed: list[SymbolSource] = field(default_factory=list)  # as the board bounded them
    elves: list[Elf] = field(default_factory=list)  # the binary and its debug files


class FileFinder:
    def __init__(
        self,
        host: RecordingHost,
        symfs: Iterable[Path],
        warn: Callable[[Diagnostic], None],
        debuginfod: Debuginfod | None = None,
    ) -> None:
        self.host = host
        self.symfs = tuple(symfs)
        self.warn = warn
        self._debuginfod = debuginfod
        self.used_unchecked = False  # a file with no build id to check it by

    def find(self, dso: Dso, known: SymbolFiles | None) -> SymbolFiles:
        """`known` is what the board saved about the binary; this machine may be another."""
        path = (dso.file_path or dso.path).removesuffix(DELETED)
        if known:
            found = SymbolFiles([], known.build_id, known.segments, known.debug_link)
            files = [] if known.build_id else self._unverified_files(dso, path, known.segments)
        else:
            found, files = self._identify(dso, path)
        if files:
            found.build_id = files[0].build_id
        self._add_matching_files(dso, path, found, files)
        describe_files(dso.first_mapping, found, files)
        return found

    def find_lines(self, found: SymbolFiles) -> bool:
        """Where the names are already here, a debug file is downloaded only for its lines."""
        if found.elves and not found.line_file:
            found.elves = [*found.elves, *self._download(found.build_id, "debuginfo")]
            found.line_file = _line_file(found.elves)
        return bool(found.line_file)

    def _download(self, build_id: str, kind: ElfKind) -> list[Elf]:
        elf = self._debuginfod.find_elf(build_id, kind, self.warn) if self._debuginfod else None
        return [elf] if elf else []

    def _identify(self, dso: Dso, path: str) -> tuple[SymbolFiles, list[Elf]]:
        """The recorded build id if it can be believed, and otherwise the file itself."""
        replaced = self._replaced_while_recording(dso, path)
        if dso.build_id and not replaced:
            return SymbolFiles(build_id=dso.build_id), []
        files = self._files_that_ran(dso, path) or self._unverified_files(dso, path)
        if files or not (self.host.may_be_here and open_elf(Path(path))):
            return SymbolFiles(), files
        self.warn_of_change(dso, f"{shown_path(path)} has changed since it ran")
        return SymbolFiles(replaced=True), []

    def by_build_id(self, build_id: str, cached_names: Iterable[str]) -> Iterator[Path]:
        """Where distributions, and perf's own cache, keep files by build id."""
        for spelling in dict.fromkeys((build_id, build_id.removesuffix("0" * 8), build_id[:16])):
            entry = f".build-id/{spelling[:2]}/{spelling[2:]}"
            for root in (*self.symfs, _HERE):
                for folder in ("usr/lib/debug/", ""):
                    yield root / f"{folder}{entry}.debug"
                    yield root / f"{folder}{entry}"
            yield from (Path(os.path.expanduser("~"), ".debug", entry, n) for n in cached_names)

    def matching(self, candidates: Iterable[Path], build_id: str) -> tuple[list[Elf], list[Elf]]:
        """The ELF files that have this build id, and those that do not."""
        right: list[Elf] = []
        wrong: list[Elf] = []
        for elf in filter(None, map(open_elf, dict.fromkeys(candidates))):
            (right if same_build(elf.build_id, build_id) else wrong).append(elf)
        return right, wrong

    def warn_of_mismatch(self, elf: Elf, build_id: str) -> None:
        message = (
            f"{_name(elf)} was not used: its build id is {elf.build_id or 'missing'}, and the "
            f"file that ran had {build_id}"
        )
        self.warn(skipped(message, _GIVE_THE_BUILD))

    def warn_of_change(self, dso: Dso, fact: str) -> None:
        """The board and the host may each notice it, and it is one cause."""
        message = f"{fact}, so only the build that ran can name its functions"
        self.warn(skipped(message, _GIVE_THE_BUILD, "record again", subject=f"{dso.path} changed"))

    def under_symfs(self, path: str) -> Iterator[Path]:
        for root in self.symfs:
            yield from _within(root, [*_usr_spellings(path), posixpath.basename(path)])

    def _add_matching_files(
        self, dso: Dso, path: str, found: SymbolFiles, files: list[Elf]
    ) -> None:
        if not found.build_id:
            if files:
                files += self._linked_debug_files(dso, path, files[0])
            return
        copies = [*self.under_symfs(path), *_local_paths(dso, path)]
        right, wrong = self.matching(copies, found.build_id)
        if any(elf.table(SHT_SYMTAB) and elf.has_lines and elf.has_code for elf in files + right):
            files += right
            return
        link = next((elf.debug_link for elf in right if elf.debug_link), found.debug_link)
        debug_paths = [
            *self._debug_paths(dso, path, link),
            *self.by_build_id(found.build_id, ("debug", "elf")),
        ]
        debug, wrong_debug = self.matching(debug_paths, found.build_id)
        files += right + debug
        if not any(elf.table(SHT_SYMTAB) for elf in files):
            files += self._download(found.build_id, "debuginfo")
        if not any(elf.has_code for elf in files):
            files += self._download(found.build_id, "executable")
        if any(elf.table(SHT_SYMTAB) for elf in files):
            return
        for elf in wrong + wrong_debug:
            offered = any(root in Path(str(elf.source)).parents for root in self.symfs)
            # Another machine's own libc is no surprise, and no news.
            if offered or (self.host.may_be_here and not files):
                self.warn_of_mismatch(elf, found.build_id)
                found.replaced = not files
                break

    def _debug_paths(self, dso: Dso, path: str, link: str) -> Iterator[Path]:
        name = posixpath.basename(path)
        names = [each for each in (link, f"{name}.debug", name) if each]
        folders = [
            pattern.format(posixpath.dirname(spelling))
            for spelling in _usr_spellings(path)
            for pattern in ("{}", "{}/.debug", "/usr/lib/debug{}")
        ]
        paths = [f"{folder}/{each}" for folder in folders for each in names]
        for root in self.symfs:
            yield from _within(root, [*paths, *names, *(f".debug/{each}" for each in names)])
        for root in (_HERE, *(Path(f"/proc/{user.pid}/root") for user in dso.users[-1:])):
            yield from _within(root, paths)

    def _linked_debug_files(self, dso: Dso, path: str, elf: Elf) -> list[Elf]:
        """Without a build id, a debug file is known by the checksum in the debug link."""
        if not elf.debug_link or elf.table(SHT_SYMTAB):
            return []
        for candidate in dict.fromkeys(self._debug_paths(dso, path, elf.debug_link)):
            debug = open_elf(candidate)
            if debug and debug.table(SHT_SYMTAB) and _crc(candidate) == elf.debug_crc:
                return [debug]
        return []

    def _files_that_ran(self, dso: Dso, path: str) -> list[Elf]:
        """Without a build id, a local file is trusted if it is the mapped inode, unchanged."""
        if not self.host.may_be_here:
            return []
        for candidate in _local_paths(dso, path):
            if (elf := open_elf(candidate)) and (status := _status(candidate)):
                # A file from the future only shows that the board's clock is not set.
                changed = self.host.written_ns < status.st_mtime_ns <= time.time_ns()
                same = _is_inode(candidate, status, dso.inode) if dso.inode else True
                if same and not changed and (dso.inode or self.host.hostname):
                    return [elf]
        return []

    def _unverified_files(
        self, dso: Dso, path: str, segments: list[Segment] | None = None
    ) -> list[Elf]:
        """The user's word is all there is, though the board may have noted the code's extent."""
        candidates = [*self.under_symfs(path)]
        candidates += [
            candidate
            for candidate in self._debug_paths(dso, path, "")
            if any(root in candidate.parents for root in self.symfs)
        ]
        files = [elf for elf in map(open_elf, dict.fromkeys(candidates)) if elf]
        for elf in sorted(files, key=lambda elf: not elf.table(SHT_SYMTAB)):
            if segments and [each[1:] for each in elf.segments] != [each[1:] for each in segments]:
                message = f"{_name(elf)} was not used: its code is not the size of what ran"
                self.warn(skipped(message, _GIVE_THE_BUILD))
                continue
            message = (
                f"{_name(elf)} was used unchecked, as no build id was recorded for it: "
                "if it is not the build that ran, its names are wrong"
            )
            self.used_unchecked = True
            remedy = "link with -Wl,--build-id, and let perf record build ids"
            self.warn(skipped(message, "make sure that it is that build", remedy))
            return [elf, *(other for other in files if other.has_code and _same_code(elf, other))]
        return []

    def _replaced_while_recording(self, dso: Dso, path: str) -> bool:
        """perf reads build ids as it ends, from whatever is at each path by then."""
        if not (dso.build_id and dso.inode and self.host.hostname):
            return False
        status = _status(Path(path)) if self.host.may_be_here else None
        if sys.platform != "linux" or status is None:
            return False
        return (
            status.st_ctime_ns <= self.host.written_ns
            and (os.major(status.st_dev), os.minor(status.st_dev)) == dso.inode[:2]
            and not _is_inode(Path(path), status, dso.inode)
            and bool(self.matching([Path(path)], dso.build_id)[0])
        )


class ByFileOffset:
    """Symbols that go by link-time address. They are read when they are first needed."""

    def __init__(self, read: Callable[[], list[SymbolSource]], segments: list[Segment]) -> None:
        self._read = read
        self._segments = segments

    @cached_property
    def _sources(self) -> list[SymbolSource]:
        return self._read()

    def find(self, address: int) -> Symbol:
        for offset, linked, size in self._segments:
            if offset <= address < offset + size:
                shift, segment = linked - offset, (linked, linked + size, "")
                start, end, name = find_in_any(self._sources, address + shift, segment)
                return start - shift, end - shift, name
        return address, address + 1, ""


def linked_address(segments: list[Segment], offset: int) -> int | None:
    for segment in segments:
        if segment.offset <= offset < segment.offset + segment.size:
            return offset - segment.offset + segment.address
    return None


def describe_files(mapping: Mapping, found: SymbolFiles, files: list[Elf]) -> None:
    if not files:
        found.missing = MissingSymbols.OTHER_BUILD if found.replaced else MissingSymbols.NOT_FOUND
        return
    found.elves = files
    with_code = next((elf for elf in files if elf.has_code), None)
    if with_code:
        found.segments, found.debug_link = with_code.segments, with_code.debug_link
    found.segments = found.segments or _segments_from_mapping(files[0], mapping)
    found.sources = [ByFileOffset(partial(symbol_sources, files), found.segments)]
    found.line_file = _line_file(files)
    if not any(elf.table(SHT_SYMTAB) for elf in files):
        found.missing = MissingSymbols.STRIPPED
    elif not found.segments:
        found.missing = MissingSymbols.ONLY_DEBUG_FILE


def _line_file(files: list[Elf]) -> str:
    on_disk = [elf for elf in files if isinstance(elf.source, Path)]
    return next((str(elf.source) for elf in on_disk if elf.has_lines), "")


def _segments_from_mapping(debug_file: Elf, mapping: Mapping) -> list[Segment]:
    """A debug file has no file offsets, but a mapping of exactly a segment's pages gives them."""
    for segment in debug_file.segments:
        for page in _PAGE_SIZES:
            lead = segment.address % page
            if mapping.size == -(-(lead + segment.size) // page) * page:
                return [segment._replace(offset=mapping.offset + lead)]
    return []


def _name(elf: Elf) -> str:
    return shown_path(str(elf.source))


def _same_code(first: Elf, second: Elf) -> bool:
    extents = [[segment[1:] for segment in elf.segments] for elf in (first, second)]
    return first.build_id == second.build_id and extents[0] == extents[1]


def _local_paths(dso: Dso, path: str) -> Iterator[Path]:
    """The path itself, then where a living process keeps a contained or deleted file."""
    if sys.platform != "linux" or not path.startswith("/"):
        return
    yield Path(path)
    for pid, start, size, _ in dso.users:
        yield Path(f"/proc/{pid}/root{path}")
        yield Path(f"/proc/{pid}/map_files/{start:x}-{start + size:x}")


def _usr_spellings(path: str) -> list[str]:
    """/lib may be a link to /usr/lib on the board and a folder in the sysroot, or the reverse."""
    return [path, path[4:] if path.startswith("/usr/") else f"/usr{path}"]


def _within(root: Path, paths: Iterable[str]) -> Iterator[Path]:
    return (root / posixpath.normpath(f"/{path}").lstrip("/") for path in paths)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


def _is_inode(path: Path, status: os.stat_result, inode: Inode) -> bool:
    # overlayfs may put a layer's number in the high bits.
    if (status.st_ino ^ inode.number) & 0xFFFFFFFF:
        return False
    if sys.platform != "linux" or not inode.generation or not os.path.isfile(path):
        return True
    import fcntl

    try:  # a rebuilt file often gets the old one's number back, but never its generation
        with path.open("rb") as stream:
            answer = fcntl.ioctl(stream, _FS_IOC_GETVERSION, bytes(8))
    except OSError:
        return True
    return struct.unpack_from("I", answer)[0] in (0, inode.generation & 0xFFFFFFFF)


def _crc(path: Path) -> int:
    crc = 0
    with path.open("rb") as stream:
        for block in iter(partial(stream.read, 1 << 20), b""):
            crc = zlib.crc32(block, crc)
    return crc
