"""What a program will load when it is run, found without running anything."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from perfboard_converters.symbols.elf import (
    PT_DYNAMIC,
    PT_INTERP,
    BadElfError,
    Elf,
    open_elf,
    string_at,
)
from perfboard_converters.unwind.image import Image

_MAX_STRINGS_BYTES = 1 << 24
_MAX_FILES = 500
_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 15, 29
_RUNS_OTHER_CODE = re.compile(rb"\0(dlm?open|f?exec[lv]\w*|posix_spawnp?|system|popen)\0")
_STARTS_TASKS = re.compile(rb"\0(pthread_create|thrd_create|v?fork|clone|daemon|syscall)\0")
_C_LIBRARY = re.compile(r"(ld|libc|libdl|libpthread)[-.]")
_LIBRARY_FOLDERS = ("/usr/local/lib", "/lib64", "/usr/lib64", "/lib", "/usr/lib")


@dataclass
class LinkedProgram:
    files: list[Path] = field(default_factory=list)  # the program, then its libraries
    why_more_code: str = ""  # a clause, if those may not be all the code that it runs
    has_one_thread: bool = True  # it has no way to start another, or a process


def find_linked(program: Path, library_path: Sequence[str]) -> LinkedProgram:
    """It stops looking once other code may run."""
    found = LinkedProgram()
    for path, strings, has_libraries in _walk(program, library_path):
        if strings is None:
            return LinkedProgram([], f"'{path.name}' is a script, or cannot be read", False)
        if not _C_LIBRARY.match(path.name):
            if _RUNS_OTHER_CODE.search(strings):
                return LinkedProgram([], f"'{path.name}' may load or start other code", False)
            found.has_one_thread &= has_libraries and not _STARTS_TASKS.search(strings)
        found.files.append(path)
    return found


def list_linked(program: Path, library_path: Sequence[str]) -> list[Path]:
    """The program and those of its libraries that can be found, whatever else it may load."""
    return [path for path, strings, _ in _walk(program, library_path) if strings is not None]


def needed_libraries(path: Path) -> list[str]:
    """The names that this one file gives; none if it is no ELF file."""
    elf = open_elf(path)
    return _dependencies(elf, path.parent)[1] if elf else []


def _walk(program: Path, library_path: Sequence[str]) -> Iterator[tuple[Path, bytes | None, bool]]:
    """Each file, its dynamic strings unless it is unreadable, and whether it needs any others."""
    files, seen = [program], {program.name}
    folders = [*library_path, *_LIBRARY_FOLDERS]
    for path in files:  # it grows
        try:
            elf = open_elf(path)
            if elf is None or len(files) > _MAX_FILES:
                raise BadElfError
            folders += _loader_folders(elf)
            strings, needed, own_folders = _dependencies(elf, path.resolve().parent)
        except BadElfError:
            yield path, None, False
            continue
        yield path, strings, bool(needed)
        for name in sorted(set(needed) - seen):
            seen.add(name)
            candidates = (Path(folder, name) for folder in (*own_folders, *folders))
            files.append(next(filter(os.path.isfile, candidates), Path("/", name)))


def _loader_folders(elf: Elf) -> Iterator[str]:
    """Where the dynamic loader really is, which is beside the system's libraries."""
    if loader := elf.program(PT_INTERP):
        path = os.fsdecode(elf.read(loader.offset, loader.file_size).partition(b"\0")[0])
        yield os.path.dirname(os.path.realpath(path))


def _dependencies(elf: Elf, origin: Path) -> tuple[bytes, list[str], list[str]]:
    """Its dynamic strings, the libraries that it needs, and its own folders to find them in."""
    dynamic = elf.program(PT_DYNAMIC)
    if dynamic is None:
        return b"", [], []
    row = struct.Struct("<qQ" if elf.wide else "<iI")
    entries = list(
        row.iter_unpack(elf.read(dynamic.offset, dynamic.file_size // row.size * row.size))
    )
    tags = dict(entries)
    size = min(tags.get(_DT_STRSZ, 0), _MAX_STRINGS_BYTES)
    strings = Image(elf).read(tags.get(_DT_STRTAB, 0), size)

    def texts(*wanted: int) -> list[str]:
        return [os.fsdecode(string_at(strings, at)) for tag, at in entries if tag in wanted]

    folders = ":".join(texts(_DT_RPATH, _DT_RUNPATH)).replace("$ORIGIN", str(origin))
    return strings, texts(_DT_NEEDED), list(filter(None, folders.split(":")))
