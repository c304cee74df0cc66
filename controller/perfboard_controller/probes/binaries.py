"""Finding the binary that a probe means, among a target's, and the function in it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from perfboard_controller.errors import Code as ErrorCode
from perfboard_controller.errors import Failure, quoted
from perfboard_controller.probes.messages import ProbeTask
from perfboard_controller.probes.sites import Code
from perfboard_controller.processes import procfs
from perfboard_converters.symbols.dso import DELETED, RecordingHost
from perfboard_converters.symbols.elf import (
    EM_AARCH64,
    EM_ARM,
    EM_X86_64,
    SHT_SYMTAB,
    BadElfError,
    Elf,
    open_elf,
    same_build,
)
from perfboard_converters.symbols.files import FileFinder, linked_address
from perfboard_converters.symbols.functions import (
    UnusableFunctionError,
    find_function,
    is_go_binary,
    similar_names,
    was_inlined,
)
from perfboard_converters.symbols.linking import list_linked
from perfboard_core.probes import FunctionCode, HostSymbol, ProbeName

_OWN_MACHINES = {"x86_64": EM_X86_64, "aarch64": EM_AARCH64}
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{1,15}")
_LOADER = re.compile(r"ld-(linux|\d)")  # it has private copies of the C library's functions


class Binary:
    """It is held open, so the file that is read is the one that is probed, whatever its name."""

    def __init__(self, descriptor: int, name: str, elf: Elf) -> None:
        self.descriptor = descriptor
        self.name = name
        self.elf = elf
        self.path = str(elf.source)

    @cached_property
    def code(self) -> Code:
        elf, own = self.elf, os.uname().machine
        if elf.machine != _OWN_MACHINES.get(own, EM_ARM) or elf.wide == (elf.machine == EM_ARM):
            raise UnusableFunctionError(
                f"only code of the kernel's own kind ({own}) can be probed",
                "put markers into the program instead",
            )
        if elf.order != "<" or not elf.has_code:
            cause = "it is big-endian, or only a debug file"
            raise UnusableFunctionError(cause, "give the binary that runs")
        return Code(self.elf)

    @cached_property
    def files(self) -> list[Elf]:
        """With the debug files that the board has."""
        finder, build_id = FileFinder(RecordingHost(), (), lambda _: None), self.elf.build_id
        if self.elf.table(SHT_SYMTAB) or not build_id:
            return [self.elf]
        return [self.elf, *finder.matching(finder.by_build_id(build_id, ()), build_id)[0]]

    @property
    def is_stripped(self) -> bool:
        return not any(elf.table(SHT_SYMTAB) for elf in self.files)

    def find(self, function: str, host_symbols: list[HostSymbol]) -> FunctionCode | None:
        if _ADDRESS.fullmatch(function):
            return self._function_at(int(function, 16))
        for symbol in host_symbols if self.is_stripped and self.elf.build_id else ():
            if same_build(symbol.build_id, self.elf.build_id):
                if not (symbol.code and symbol.code.bodies):
                    raise UnusableFunctionError(*symbol.problem or ("the host gave no code", ""))
                self._check_extents(symbol.code)
                return symbol.code
        return find_function(self.files, function)

    def _function_at(self, address: int) -> FunctionCode:
        around = self.code.function_around(address)
        if is_go_binary(self.elf) or self.elf.machine == EM_ARM:
            cause = "an address says too little about Go or 32-bit ARM code"
            raise UnusableFunctionError(cause, "give the function's name")
        if around is None or around[0] != address:
            cause = "by the unwind table, no function starts there"
            raise UnusableFunctionError(cause, "give the address that `nm` shows for one")
        return FunctionCode((around,))

    def _check_extents(self, code: FunctionCode) -> None:
        """A probe inside an instruction would crash the program, so the host's word is checked."""
        for start, size in (*code.bodies, *code.parts):
            around = self.code.function_around(start)
            # 32-bit ARM's table has one entry for a run of functions.
            is_other = around and (around[0] != start or size > around[1])
            if (is_other and self.elf.machine != EM_ARM) or (
                start % 4 and self.elf.machine != EM_X86_64
            ):
                cause = "the host's symbols disagree with its unwind table"
                raise UnusableFunctionError(cause, "give --symfs the build that is on the board")


class Binaries:
    def __init__(self, task: ProbeTask) -> None:
        self._task = task
        self._by_inode: dict[tuple[int, int], Binary] = {}

    def open(self, name: str, *paths: str | Path) -> Binary | None:
        """The first of the paths that is an ELF file."""
        for path in filter(os.path.isfile, paths):
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            except OSError:
                continue
            status = os.fstat(descriptor)
            inode = status.st_dev, status.st_ino
            if inode not in self._by_inode and (
                elf := open_elf(Path(f"/proc/self/fd/{descriptor}"))
            ):
                self._by_inode[inode] = Binary(descriptor, os.path.basename(name), elf)
            else:
                os.close(descriptor)
            if inode in self._by_inode:
                return self._by_inode[inode]
        return None

    def open_mapped(self, pid: int, mapping: procfs.MappedFile) -> Binary | None:
        """Also one that has been replaced since, or is in a container."""
        by_address = f"/proc/{pid}/map_files/{mapping.start:x}-{mapping.end:x}"
        name = mapping.path.removesuffix(DELETED)
        return self.open(name, by_address, f"/proc/{pid}/root{mapping.path}")

    def locate(self, pid: int, address: int) -> tuple[Binary, int] | None:
        """The binary at an address of a process, and the link-time address there."""
        for mapping in procfs.mapped_code(pid):
            if mapping.start <= address < mapping.end and (
                binary := self.open_mapped(pid, mapping)
            ):
                linked = linked_address(
                    binary.elf.segments, address - mapping.start + mapping.offset
                )
                return None if linked is None else (binary, linked)
        return None

    @cached_property
    def programs(self) -> list[Binary]:
        if self._task.program:
            program = os.fsdecode(self._task.program)
            return list(filter(None, [self.open(program, program)]))
        links = [f"/proc/{pid}/exe" for pid in self._task.pids]
        opened = (self.open(os.path.realpath(link).removesuffix(DELETED), link) for link in links)
        return list(dict.fromkeys(filter(None, opened)))

    def _loaded(self, pids: list[int], name: str = "") -> list[Binary]:
        """All that the processes have loaded or will, or only those of this name."""

        def is_meant(path: str | Path) -> bool:
            own = os.path.basename(path).removesuffix(DELETED)
            return bool(re.match(rf"{re.escape(name)}($|\.so|-\d|\.\d)", own)) if name else True

        def opened() -> Iterator[Binary | None]:
            if self._task.program:
                folders = os.fsdecode(self._task.library_path).split(":")
                preloaded = re.findall(r"[^: ]+", os.fsdecode(self._task.preloaded))
                linked = list_linked(
                    Path(os.fsdecode(self._task.program)), [*filter(None, folders)]
                )
                for path in filter(is_meant, [*preloaded, *map(str, linked)]):
                    yield self.open(str(path), os.path.join(self._directory, path))
            for pid in pids:
                for mapping in procfs.mapped_code(pid):
                    if is_meant(mapping.path):
                        yield self.open_mapped(pid, mapping)

        return list(dict.fromkeys(filter(None, opened())))

    @property
    def _directory(self) -> str:
        return os.fsdecode(self._task.directory)

    def _candidates(self, name: str) -> list[list[Binary]]:
        """In groups, of which the first that has the function counts."""
        task = self._task
        pids = [] if task.program else task.pids
        if not name:
            libraries = [each for each in self._loaded(pids) if not _LOADER.match(each.name)]
            return [self.programs, [each for each in libraries if each not in self.programs]]
        if "/" in name:
            path = os.path.join(self._directory, name)
            mapped = (
                self.open_mapped(pid, mapping)
                for pid in pids
                for mapping in procfs.mapped_code(pid)
                if mapping.path.removesuffix(DELETED) in (path, os.path.realpath(path))
            )
            found = list(dict.fromkeys(filter(None, mapped)))
            return [found or list(filter(None, [self.open(name, path)]))]
        everyone = sorted(procfs.list_pids()) if task.is_wide and not task.cgroup else pids
        folders = os.fsdecode(task.search_path) or None
        paths = [os.path.join(self._directory, name), shutil.which(name, path=folders) or ""]
        return [self._loaded(everyone, name) or list(filter(None, [self.open(name, *paths)]))]

    def find(self, probe: ProbeName) -> tuple[Binary, FunctionCode]:
        """Raises the Failure with which to refuse it."""
        host_symbols = [each for each in self._task.host_symbols if each.function == probe.function]
        groups = self._candidates(probe.binary)
        for group in groups:
            found = []
            for binary in group:
                try:
                    if code := binary.find(probe.function, host_symbols):
                        found.append((binary, code))
                except BadElfError:
                    cause = f"{quoted(binary.name)} is damaged, or changed while it was read"
                    raise Failure(ErrorCode.FAILED, cause, "install it again") from None
                except UnusableFunctionError as error:
                    raise unusable(probe, binary, error) from None
            if len(found) > 1:
                names = ", ".join(quoted(binary.name) for binary, _ in found[:8])
                cause = f"{quoted(probe.function)} is in {len(found)} binaries ({names})"
                raise Failure(ErrorCode.INVALID, cause, "choose one, as PATH:FUNCTION")
            if found:
                return found[0]
        raise _not_found(probe, groups[0], host_symbols)


def unusable(probe: ProbeName, binary: Binary, error: UnusableFunctionError) -> Failure:
    cause, fix = error.args
    what = f"{quoted(probe.function)} in {quoted(binary.name)}"
    return Failure(ErrorCode.UNSUPPORTED, f"{what} cannot be probed, as {cause}", fix)


def _not_found(probe: ProbeName, binaries: list[Binary], host_symbols: list[HostSymbol]) -> Failure:
    function = quoted(probe.function)
    if not binaries and probe.binary:
        cause = f"the target has no binary {quoted(probe.binary)} in which to probe {function}"
        return Failure(ErrorCode.NOT_FOUND, cause, "give its full path on the board")
    by_path = "if another file has it, give PATH:FUNCTION"
    if not binaries:
        cause = (
            f"{function} is looked for in the target's program, and a script or a system has none"
        )
        return Failure(ErrorCode.NOT_FOUND, cause, "name the binary, as PATH:FUNCTION")
    where = ", ".join(quoted(each.name) for each in binaries[:8])
    cause = f"there is no function {function} in {where}"
    cause += "" if probe.binary else " or its libraries"
    fix = f"spell it as a profile does; {by_path}"
    stripped = [each for each in binaries if each.is_stripped]
    similar = filter(None, (similar_names(each.files, probe.function) for each in binaries))
    if names := next(similar, ""):
        fix = f"give its whole name, such as {names}"
    elif stripped and host_symbols:
        own, given = stripped[0], host_symbols[0]
        cause += (
            f", and {quoted(given.file)} is another build: its build id is "
            f"{quoted(given.build_id or 'missing')}, and the board's "
            f"{quoted(own.elf.build_id or 'missing')}"
        )
        fix = "give --symfs the build that is on the board, linked with -Wl,--build-id"
    elif stripped:
        cause += f", and {quoted(stripped[0].name)} is stripped"
        fix = (
            "give its whole name, as a profile shows it, and a folder with the unstripped build or "
            f"debug file as --symfs; {by_path}"
        )
    elif any(was_inlined(each.files, probe.function) for each in binaries):
        cause += ", though its debug information has the name, so it was probably inlined"
        fix = "probe its caller, or mark it __attribute__((noinline))"
    return Failure(ErrorCode.NOT_FOUND, cause, fix)
