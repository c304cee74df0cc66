"""What a recording says about the code that it sampled, and where that was."""

import enum
import os
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from perfboard_converters.symbols.elf import Segment
from perfboard_converters.symbols.ranges import SymbolSource

KERNEL_PATH = "[kernel.kallsyms]"
JIT_PATH = "[jit]"
DELETED = " (deleted)"


class BinaryKind(enum.Enum):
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


class Mapping(NamedTuple):
    pid: int
    start: int
    size: int
    offset: int


@dataclass(eq=False, slots=True)
class Binary:
    key: str  # tells it from another that had the same path
    kind: BinaryKind
    path: str
    first_mapping: Mapping
    build_id: str = ""
    inode: Inode | None = None
    anchor: str = ""  # the kernel's symbol whose address is its mapping's offset
    users: list[Mapping] = field(default_factory=list)  # a few, for looking through /proc


@dataclass(slots=True)
class Found:
    """The outcome of looking for a binary's symbols."""

    sources: list[SymbolSource] = field(default_factory=list)
    build_id: str = ""
    segments: list[Segment] = field(default_factory=list)
    debug_link: str = ""
    line_file: str = ""  # holds its debug information
    line_shift: int = 0  # from a kernel address to one in `line_file`
    lack: str = ""  # why names may be missing, in a few words
    replaced: bool = False  # the file at its path is not the one that ran


@dataclass(frozen=True)
class Origin:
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
