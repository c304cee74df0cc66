"""Records that say which code is at which address."""

import os
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from perfboard_converters.model import Mapping
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.records import MMAP
from perfboard_converters.symbols.dso import JIT_PATH, KERNEL_PATH, Dso, DsoKind, Inode, shown_path
from perfboard_converters.symbols.kernel import module_name

_TIMED_OUT, _IS_DATA, _HAS_BUILD_ID = 1 << 12, 1 << 13, 1 << 14
_KERNEL_MODE, _GUEST_MODES = 1, (4, 5)
_MAX_USERS = 4
_ANONYMOUS = ("//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap]", "[stack", "[anon")
_GENERATED = re.compile(r"(?i)^/memfd:.*(jit|orc)|/orcexec\.\w{6}\b")  # ORC is GStreamer's compiler
_INJECTED = re.compile(r"/jitted-\d+-\d+\.so$")
_MAPS_LINE = re.compile(
    r"(?m)^([0-9a-f]{1,16})-([0-9a-f]{1,16}) ..x. ([0-9a-f]{1,16}) "
    r"([0-9a-f]+):([0-9a-f]+) (\d{1,20}) *(.*)$"
)


class MappedCode(NamedTuple):
    mapping: Mapping
    path: str  # as the file system knows it
    in_kernel: bool = False
    inode: Inode | None = None
    build_id: str = ""


def parse_mmap(kind: int, record: bytes) -> MappedCode | None:
    """None for data, and for the code of a virtual machine."""
    misc, pid, start, size, offset = struct.unpack_from("<4xH2xi4xQQQ", record)
    if misc & _IS_DATA or misc & 7 in _GUEST_MODES:
        return None
    in_kernel = misc & 7 == _KERNEL_MODE
    if not in_kernel:  # the kernel's `offset` is an address
        size = min(size, (1 << 64) - offset)  # so that any offset in the file fits a word
    mapping = Mapping(pid, start, size, offset)
    if kind == MMAP:
        return MappedCode(mapping, _path_at(record, 40), in_kernel)
    inode = Inode(*struct.unpack_from("<IIQQ", record, 40))
    path = _path_at(record, 72)
    if _INJECTED.search(path):  # `perf inject --jit` writes 1, whatever the file's generation is
        inode = inode._replace(generation=0)
    if misc & _HAS_BUILD_ID:
        return MappedCode(mapping, path, in_kernel, None, record[44:64][: record[40]].hex())
    return MappedCode(mapping, path, in_kernel, inode if inode.number else None)


def _path_at(record: bytes, start: int) -> str:
    return os.fsdecode(record[start:].partition(b"\0")[0])


def without_generation(record: bytes) -> bytes:
    """For an MMAP2 record made from /proc, where perf 5.4 and older leave garbage in it."""
    has_build_id = struct.unpack_from("<4xH", record)[0] & _HAS_BUILD_ID  # in the inode's place
    return record if has_build_id else record[:56] + bytes(8) + record[64:]


def timed_out_pid(record: bytes) -> int | None:
    """The process, if this is the mapping at which perf gave up listing them."""
    misc, pid = struct.unpack_from("<4xH2xi", record)
    return pid if misc & _TIMED_OUT else None


def parse_proc_maps(pid: int, text: str) -> Iterator[MappedCode]:
    for *numbers, inode, path in _MAPS_LINE.findall(text):
        start, end, offset, major, minor = (int(number, 16) for number in numbers)
        identity = Inode(major, minor, int(inode), 0) if int(inode) else None
        mapping = Mapping(pid, start, min(end - start, (1 << 64) - offset), offset)
        yield MappedCode(mapping, path or "//anon", False, identity)


class Dsos:
    """One Dso for each distinct file, however many processes map it."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.by_key: dict[str, Dso] = {}
        self.kernel = self._add(KERNEL_PATH, DsoKind.KERNEL, KERNEL_PATH, Mapping(-1, 0, 0, 0))

    def add(self, code: MappedCode) -> tuple[Dso, int]:
        """The Dso, and what to add to an address to get its offset there."""
        file_path, code = code.path, code._replace(path=shown_path(code.path))
        mapping, path = code.mapping, code.path
        if code.in_kernel:
            return self._add_in_kernel(code)
        if path.startswith(_ANONYMOUS) or _GENERATED.search(path):
            return self._add(f"{JIT_PATH} {mapping.pid}", DsoKind.JIT, JIT_PATH, mapping), 0
        if path == "[vdso]":
            narrow = mapping.start >> 32 == 0
            key = "[vdso] 32" if narrow else path
            dso = self._add(key, DsoKind.VDSO, path, mapping, code.build_id)
            if narrow:
                dso.build_id = self._header.build_ids.get("[vdso32]", dso.build_id)
            return dso, -mapping.start
        dso = self._add(self._file_key(code), DsoKind.FILE, path, mapping, code.build_id)
        dso.inode, dso.file_path = dso.inode or code.inode, file_path
        dso.users[_MAX_USERS - 1 :] = [mapping]  # the first few, and the latest
        return dso, mapping.offset - mapping.start

    def _file_key(self, code: MappedCode) -> str:
        inode = code.inode
        if inode is None:
            return f"{code.path} {code.build_id}"
        key = f"{code.path} {inode.major}:{inode.minor}:{inode.number}"
        # What perf copies from /proc has no generation; a file made anew may reuse a number.
        earlier = self.by_key.get(key)
        generation = earlier.inode.generation if earlier and earlier.inode else 0
        if generation and inode.generation not in (0, generation):
            return f"{key}:{inode.generation}"
        return key

    def _add_in_kernel(self, code: MappedCode) -> tuple[Dso, int]:
        if code.path.startswith(("[kernel.", "[kernel]")):
            self.kernel.first_mapping = code.mapping
            self.kernel.anchor = code.path.partition("]")[2]
            self.kernel.build_id = code.build_id or self._header.build_ids.get(KERNEL_PATH, "")
            return self.kernel, 0
        if not code.path.startswith(("/", "[")):  # a piece of the kernel, such as a trampoline
            return self.kernel, 0
        key = f"[{module_name(code.path)}] {code.mapping.start:x}"
        module = self._add(key, DsoKind.MODULE, code.path, code.mapping, code.build_id)
        return module, -code.mapping.start

    def _add(self, key: str, kind: DsoKind, path: str, mapping: Mapping, build_id: str = "") -> Dso:
        dso = self.by_key.get(key)
        if dso is None:
            dso = self.by_key[key] = Dso(key, kind, path, mapping, build_id)
        dso.build_id = dso.build_id or self._header.build_ids.get(path, "")
        return dso
