"""What a recording says about the code that it sampled, before anything has a name."""

from __future__ import annotations

import enum
import os
import sys
from array import array
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from perfboard_converters.model import Frame, LocationTable, Mapping

KERNEL_PATH = "[kernel.kallsyms]"
JIT_PATH = "[jit]"
DELETED = " (deleted)"

# A call that ends a function returns into the next one, so a caller is looked up before its
# return address. Two bytes is the shortest call, and also clears Thumb's low bit.
CALL_BYTES = 2

_rows = partial(array, "i")


def shown_path(text: str) -> str:
    """A path, or a text with one in it, with U+FFFD for each byte that is not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


PROBE_PAGE = "[uprobes]"  # where the kernel runs the instruction that a probe replaced


class DsoKind(enum.Enum):
    FILE = "file"  # addressed by file offset, as is the vDSO
    VDSO = "vdso"
    JIT = "jit"  # by address, as is the kernel
    KERNEL = "kernel"
    MODULE = "module"  # by offset from where it was loaded


class Inode(NamedTuple):
    major: int
    minor: int
    number: int
    generation: int  # 0 where it is not known


@dataclass(eq=False, slots=True)
class Dso:
    """perf's word for whatever holds code. It has the clues by which the symbols are found."""

    key: str  # tells it from another that had the same path
    kind: DsoKind
    path: str
    first_mapping: Mapping
    build_id: str = ""
    inode: Inode | None = None
    anchor: str = ""  # the kernel's symbol whose address is its mapping's offset
    users: list[Mapping] = field(default_factory=list)  # a few, for looking through /proc
    is_program: bool = False
    file_path: str = ""  # for opening it: `path` has lost any bytes that are not UTF-8


@dataclass(slots=True)
class RawLocations:
    """Locations as they were decoded, and the rows that only their names can settle."""

    table: LocationTable = field(default_factory=LocationTable)  # `binary` is an index in `code`
    # A frame stands for code that has no symbols to look for, such as a BPF program.
    code: list[Dso | Frame] = field(default_factory=list)
    return_rows: array[int] = field(default_factory=_rows)  # moved back by CALL_BYTES
    link_rows: array[int] = field(default_factory=_rows)  # their caller is from the link register
    unwound_rows: array[int] = field(default_factory=_rows)  # perf unwound them, on this machine
    idle_rows: array[int] = field(default_factory=_rows)  # leaves in process 0


@dataclass(frozen=True)
class RecordingHost:
    """The machine and the time of a recording. Whatever it does not say is empty."""

    hostname: str = ""
    kernel_release: str = ""
    arch: str = ""
    written_ns: int = 0  # when the file was last changed, on the wall clock

    @property
    def may_be_here(self) -> bool:
        if sys.platform != "linux":
            return False
        here = os.uname()
        return self.hostname in ("", here.nodename) and self.arch in ("", here.machine)
