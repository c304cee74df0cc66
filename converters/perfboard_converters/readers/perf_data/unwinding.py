"""User stacks of DWARF recordings: perf unwinds them to binaries and offsets, and we name those."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from perfboard_converters.readers.perf_data.mappings import Binaries
from perfboard_converters.readers.perf_data.perf_process import (
    PerfFailedError,
    Recording,
    perf_script,
)
from perfboard_converters.readers.perf_data.places import Placed
from perfboard_converters.readers.perf_data.stacks import AddressSpace
from perfboard_converters.symbols.binary import BinaryKind
from perfboard_converters.symbols.symbolizer import Symbolizer

if TYPE_CHECKING:
    from perfboard_converters.symbols.bundle_format import Bundle, Unwound

UserStack = tuple[Placed | None, ...]  # innermost first
_Printed = tuple[tuple[int, str], ...]  # what perf printed for each frame: a number and a path
_ENOUGH_TO_JUDGE = 20  # samples
_SAMPLE_LINE = re.compile(rb" *(-?\d+) +(\d+)\.(\d{9}):")
# In pipe mode perf adds the symbol, unasked.
_FRAME_LINE = re.compile(rb"\t *([0-9a-f]+).*? \(([/\[].*)\)$")
_KERNEL_CODE = re.compile(r"\[kernel\.|\.ko(\.\w+)?$|/vmlinux[^/]*$|/kcore$|^bpf_prog_")


class UserStacks(Protocol):
    def find(self, space: AddressSpace, tid: int, time_ns: int) -> UserStack | None: ...


class SavedStacks:
    """Those in a bundle."""

    def __init__(self, bundle: Bundle, unwound: Unwound, binaries: Binaries) -> None:
        self._keys = [binary.key for binary in bundle.binaries]
        self._binaries = binaries
        self._stacks = unwound.stacks
        self._samples = {(tid, time_ns): stack for tid, time_ns, stack in unwound.samples}

    def find(self, space: AddressSpace, tid: int, time_ns: int) -> UserStack | None:
        index = self._samples.get((tid, time_ns))
        if index is None:
            return None
        return tuple(self._placed(binary, offset) for binary, offset in self._stacks[index])

    def _placed(self, index: int, offset: int) -> Placed | None:
        binary = self._binaries.by_key.get(self._keys[index]) if index >= 0 else None
        return (binary, offset) if binary else None


class PerfStacks:
    """Those that `perf script` prints."""

    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self.printed: dict[tuple[int, int], _Printed] = {}
        self._prints_offsets = False
        self._sample_count = 0

    def run(self, perf: str, recording: Recording, extra_arguments: list[str]) -> None:
        """Raises PerfFailedError, after keeping whatever perf printed."""
        try:
            with perf_script(perf, recording, ["-F", "tid,time,ip,dso", *extra_arguments]) as text:
                self._parse(text)
        except PerfFailedError:
            if not (recording.unfinished and self.printed):  # its last record is cut short
                raise
        if self._sample_count >= _ENOUGH_TO_JUDGE and all(
            len(s) < 2 for s in self.printed.values()
        ):
            raise PerfFailedError(
                "it found none (it needs libunwind or libdw, and binaries with .eh_frame_hdr)"
            )

    def _parse(self, lines: Iterable[bytes]) -> None:
        frames_by_line: dict[bytes, tuple[int, str] | None] = {}
        stacks: dict[_Printed, _Printed] = {}
        sample, frames = None, []
        for line in lines:
            if line.startswith(b"\t"):
                if line not in frames_by_line:
                    frames_by_line[line] = _user_frame(line)
                if frame := frames_by_line[line]:
                    frames.append(frame)
                continue
            if sample and frames:
                stack = tuple(frames)
                self.printed[sample] = stacks.setdefault(stack, stack)
            head = _SAMPLE_LINE.match(line)
            self._sample_count += bool(head)
            sample, frames = (int(head[1]), int(head[2] + head[3])) if head else None, []

    def find(self, space: AddressSpace, tid: int, time_ns: int) -> UserStack | None:
        printed = self.printed.get((tid, time_ns))
        if printed is None:
            return None
        stack: list[Placed | None] = []
        for placed in self._place(space, printed):
            stack.append(placed)
            # perf does not check the file that it unwinds through; beyond it, all is guesswork.
            if placed and self._symbolizer.symbols(placed[0]).found.replaced:
                break
        return tuple(stack)

    def _place(self, space: AddressSpace, printed: _Printed) -> list[Placed | None]:
        """Some versions of perf print addresses, and others offsets in the file."""
        if not self._prints_offsets:
            by_address = [space.place(number) for number, _ in printed]
            if all(map(_is_in, by_address, (path for _, path in printed))):
                return by_address
        mapped = (region[1].binary for region in space.code.values)
        by_path = {binary.path: binary for binary in mapped if binary}
        by_offset = [
            (by_path[path], number) if path in by_path else space.place(number)
            for number, path in printed
        ]
        self._prints_offsets |= any(
            path in by_path and space.place(number) is None for number, path in printed
        )
        return by_offset


def _user_frame(line: bytes) -> tuple[int, str] | None:
    frame = _FRAME_LINE.match(line.rstrip(b"\n"))
    if frame is None:
        return None
    number, path = int(frame[1], 16), frame[2].decode(errors="replace")
    in_kernel = number >> 63 or _KERNEL_CODE.search(path)
    is_module = path.startswith("[") and path not in ("[vdso]", "[unknown]", "[vectors]", "[stack]")
    return None if in_kernel or (is_module and not path.startswith("[anon")) else (number, path)


def _is_in(placed: Placed | None, path: str) -> bool:
    if not path.startswith(("/", "[vdso]")) or (placed and placed[0].kind is BinaryKind.JIT):
        return True
    return placed is not None and placed[0].path == path


class NotedStacks:
    """Passes stacks on, and keeps them for the bundle."""

    def __init__(self, source: UserStacks) -> None:
        self._source = source
        self._stacks: dict[UserStack, int] = {}
        self._samples: dict[tuple[int, int], int] = {}

    def find(self, space: AddressSpace, tid: int, time_ns: int) -> UserStack | None:
        stack = self._source.find(space, tid, time_ns)
        if stack:
            self._samples[tid, time_ns] = self._stacks.setdefault(stack, len(self._stacks))
        return stack

    def to_saved(self, keys: Iterable[str]) -> Unwound | None:
        from perfboard_converters.symbols.bundle_format import Unwound

        indexes = {key: index for index, key in enumerate(keys)}
        stacks = [
            [(indexes[placed[0].key], placed[1]) if placed else (-1, 0) for placed in stack]
            for stack in self._stacks
        ]
        samples = [(*sample, stack) for sample, stack in self._samples.items()]
        return Unwound(stacks, samples) if samples else None
