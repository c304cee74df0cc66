"""Whether a program's code keeps frame pointers well enough for the kernel to find its callers.

A function's unwind table says whether it sets up a frame record, so some of each binary's are
read. One binary that does without is enough to break or skip callers.
"""

import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from perfboard_converters.symbols.elf import (
    PT_DYNAMIC,
    PT_INTERP,
    BadElfError,
    Elf,
    open_elf,
    string_at,
)
from perfboard_converters.unwind.cfi import Fde
from perfboard_converters.unwind.cfi_program import all_rules
from perfboard_converters.unwind.image import Image
from perfboard_converters.unwind.machines import Machine
from perfboard_converters.unwind.rules import BadTableError
from perfboard_converters.unwind.tables import UnwindTables

_FUNCTIONS_READ = 100
_KEPT_SHARE = 0.97
_STUB_BYTES = 16  # a shorter function does too little to be sampled much
_MAX_STRINGS_BYTES = 1 << 24
_DT_NEEDED, _DT_STRTAB, _DT_STRSZ, _DT_RPATH, _DT_RUNPATH = 1, 5, 10, 15, 29
_RUNS_OTHER_CODE = re.compile(rb"\0(dlm?open|f?exec[lv]\w*|posix_spawnp?|system|popen)\0")
_C_LIBRARY = re.compile(r"(ld|libc|libdl|libpthread)[-.]")
_LIBRARY_FOLDERS = ("/usr/local/lib", "/lib64", "/usr/lib64", "/lib", "/usr/lib")


def why_not_in_files(paths: Iterable[Path], has_link_register: bool) -> str:
    """A clause that names a binary without frame pointers; empty if they all keep them."""
    for path in paths:
        elf = open_elf(path)
        if elf is None or not _keeps_frames(elf, has_link_register):
            return f"some code in '{path.name}' keeps no frame pointer"
    return ""


def why_not_in_program(path: Path, library_path: Sequence[str], has_link_register: bool) -> str:
    """The same for a program that is about to run, with the libraries that it is linked to."""
    waiting, seen, folders = [path], {path.name}, [*library_path, *_LIBRARY_FOLDERS]
    for each in waiting:  # it grows
        elf = open_elf(each)
        if elf is None:
            return f"'{each.name}' is a script, or cannot be read"
        if reason := why_not_in_files([each], has_link_register):
            return reason
        try:
            folders += _loader_folders(elf)
            strings, needed, own_folders = _dependencies(elf, each.resolve().parent)
        except (BadElfError, BadTableError):
            return f"'{each.name}' is damaged"
        if _RUNS_OTHER_CODE.search(strings) and not _C_LIBRARY.match(each.name):
            return f"'{each.name}' may load or start other code"
        for name in set(needed) - seen:
            seen.add(name)
            found = (Path(folder, name) for folder in (*own_folders, *folders))
            waiting.append(next(filter(os.path.isfile, found), Path("/", name)))
    return ""


def _keeps_frames(elf: Elf, has_link_register: bool) -> bool:
    tables = UnwindTables([elf], "", is_program=False)
    machine, table = tables.machine, tables.eh_frame
    if not (machine and machine.frame_record) or (machine.link and not has_link_register):
        return False
    if table is None:
        return bool(elf.section(b".gopclntab"))  # Go always keeps them
    try:
        fdes = map(table.fde, range(0, len(table), len(table) // _FUNCTIONS_READ + 1))
        kept = [_keeps_frame(fde, machine) for fde in fdes if fde.end - fde.start > _STUB_BYTES]
    except (BadTableError, BadElfError):
        return False
    return sum(kept) >= _KEPT_SHARE * len(kept)


def _keeps_frame(fde: Fde, machine: Machine) -> bool:
    rules = list(all_rules(fde))
    if any(rule.is_outermost or rule.is_signal or rule.cfa_expression for rule in rules):
        return True  # the program's start, a trampoline or the PLT
    if machine.link is None:
        return any(rule.cfa_register == machine.fp for rule in rules)
    # A function that leaves its return address in the link register needs no record.
    slots = [(rule.slot_offset(machine.fp), rule.slot_offset(machine.link)) for rule in rules]
    return all(at is None or fp_at == at - machine.word_bytes for fp_at, at in slots)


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
