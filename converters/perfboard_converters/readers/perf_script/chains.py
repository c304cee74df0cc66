"""Turning the printed lines of a call chain into a stack."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from perfboard_converters.model import NO_STACK, Frame, FrameKind, StackTable
from perfboard_converters.readers.perf_script.lines import FrameLine, SourceLine
from perfboard_converters.symbols.demangle import Demangler

UNKNOWN_FRAME = Frame("[unknown]", resolved=False)
_MAX_REMEMBERED = 50_000

_UNNAMED = ("", "[unknown]", "unknown")
_KERNEL_LIBRARY = re.compile(r"\[(guest\.)?kernel\.|(.*/)?vmlinux[^/]*$|.*\.ko(\.\w+)?$")
_USER_AREA = re.compile(r"\[(unknown|vdso|vsyscall|vectors|sigpage|heap|stack|anon|JIT|uprobes)")
_KERNEL_ADDRESSES = range(0xFFFF_0000_0000_0000, 0xFFFF_FFFF_FF60_0000)  # up to vsyscall


class Chains:
    """Remembers each distinct line by a number, and each recent chain of such numbers."""

    def __init__(self, stacks: StackTable) -> None:
        self._stacks = stacks
        self._demangle = Demangler()
        self.lines: list[FrameLine | SourceLine] = []
        self._known_chains: dict[tuple[int, ...], int] = {}
        self._known_frames: dict[FrameLine, list[int]] = {}
        self._sources: dict[int, SourceLine] = {}

    def add_line(self, line: FrameLine | SourceLine) -> int:
        self.lines.append(line)
        return len(self.lines) - 1

    def stack(self, chain: tuple[int, ...]) -> int:
        stack = self._known_chains.get(chain)
        if stack is None:
            if len(self._known_chains) >= _MAX_REMEMBERED:
                self._known_chains.clear()
            stack = self._known_chains[chain] = self._build(chain)
        return stack

    def frames_with_sources(self) -> list[Frame] | None:
        """The table's frames, each at the first of its lines that was seen, if any were."""
        if not self._sources:
            return None
        frames = list(self._stacks.frames)
        for index, source in self._sources.items():
            frames[index] = frames[index]._replace(file=source.file, line=source.line)
        return frames

    def _build(self, chain: Sequence[int]) -> int:
        stack = NO_STACK
        for line, source in self._outermost_first(chain):
            indexes = self._known_frames.get(line)
            if indexes is None:
                frames = _frames(line, self._demangle)
                indexes = self._known_frames[line] = list(map(self._stacks.add_frame, frames))
            for index in indexes:
                stack = self._stacks.add_stack(stack, index)
            if source and source.file and self._stacks.frames[indexes[-1]].resolved:
                seen = self._sources.setdefault(indexes[-1], source)
                is_lower = source.file == seen.file and source.line < seen.line
                if source.line and (is_lower or not seen.line):
                    self._sources[indexes[-1]] = source
        return self._stacks.add_path([UNKNOWN_FRAME]) if stack == NO_STACK else stack

    def _outermost_first(
        self, chain: Sequence[int]
    ) -> Iterator[tuple[FrameLine, SourceLine | None]]:
        source, caller = None, None
        for number in reversed(chain):
            line = self.lines[number]
            if isinstance(line, SourceLine):
                source = line
                continue
            if line.inlined or (source and source.inlined):
                # perf prints no library here; it is that of the frame at the same address.
                library = caller.library if caller and caller.address == line.address else ""
                line = line._replace(inlined=True, library=line.library or library)
            yield line, source
            source, caller = None, line


def _frames(line: FrameLine, demangle: Demangler) -> list[Frame]:
    library = "" if line.library in _UNNAMED else line.library
    kind = FrameKind.KERNEL if _is_kernel(library, line.address) else FrameKind.CODE
    if line.symbol in _UNNAMED[:2]:
        place = PurePosixPath(library).name.strip("[]") or "unknown"
        return [Frame(f"[{place}]", library, kind=kind, resolved=False)]
    # Java's perf-map-agent joins a method and those inlined into it with arrows.
    is_java = library.endswith(".map") and "::" in line.symbol
    names = line.symbol.split("->") if is_java else [line.symbol]
    if not all("::" in name for name in names[1:]):
        names = [line.symbol]
    return [
        Frame(demangle(name), library, kind=kind, inlined=line.inlined or depth > 0)
        for depth, name in enumerate(names)
    ]


def _is_kernel(library: str, address: int) -> bool:
    if library.startswith("[") and not _USER_AREA.match(library):
        return True  # the kernel or a module
    return address in _KERNEL_ADDRESSES or _KERNEL_LIBRARY.match(library) is not None
