"""User stacks that only perf can find: by LBR, deferred ones, and DWARF on other architectures.

perf gives binaries and offsets, and we name those.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from perfboard_converters.assessment.stacks import UNWINDING
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data.call_chains import (
    AddressSpace,
    ChainDecoder,
    DsoOffset,
    UserStack,
)
from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.perf_process import PerfFailedError, perf_script
from perfboard_converters.symbols.dso import DsoKind
from perfboard_core.actions import USE_FRAME_POINTERS
from perfboard_core.diagnostics import skipped

_Printed = tuple[tuple[int, str], ...]  # what perf printed for each frame: a number and a path
_ENOUGH_TO_JUDGE = 20  # samples
_SAMPLE_LINE = re.compile(rb" *(-?\d+) +(\d+)\.(\d{9}):")
# In pipe mode perf adds the symbol, unasked.
_FRAME_LINE = re.compile(rb"\t *([0-9a-f]{1,16}).*? \(([/\[].*)\)$")
_KERNEL_CODE = re.compile(r"\[kernel\.|\.ko(\.\w+)?$|/vmlinux[^/]*$|/kcore$|^bpf_prog_")


def unwind_with_perf(
    path: Path, header: Header, options: ReadOptions, profile: ProfileBuilder
) -> PerfStacks:
    stacks = PerfStacks()
    if options.progress:
        options.progress("Unwinding with perf", 0, None)
    # Given a symfs, perf looks nowhere else, and the board itself has every binary.
    roots = () if header.host(path).may_be_here else options.symfs[:1]
    is_whole = header.piped or not (header.unfinished or header.missing_bytes or header.notes_lost)
    try:
        stacks.run(options.perf, path, None if is_whole else header, roots)
    except PerfFailedError as error:
        stacks.failed = True
        message = f"callers in user code are missing: perf must unwind them, but {error}"
        rebuild = replace(USE_FRAME_POINTERS, text="build with frame pointers and record")
        elsewhere = "convert the file where perf can unwind it"
        profile.warn(skipped(message, elsewhere, rebuild, subject=UNWINDING))
    return stacks


class PerfStacks:
    is_checked = False

    def __init__(self) -> None:
        self.failed = False
        self._printed: dict[tuple[int, int], _Printed] = {}
        self._prints_offsets = False
        self._sample_count = 0

    def run(self, perf: str, path: Path, unfinished: Header | None, symfs: Iterable[Path]) -> None:
        """Raises PerfFailedError, after keeping whatever perf printed."""
        arguments = ["-F", "tid,time,ip,dso", *(f"--symfs={root}" for root in symfs)]
        try:
            with perf_script(perf, path, arguments, unfinished) as text:
                self._parse(text)
        except PerfFailedError:
            if not (unfinished and self._printed):  # its last record is cut short
                raise
        has_callers = any(len(stack) > 1 for stack in self._printed.values())
        if self._sample_count >= _ENOUGH_TO_JUDGE and not has_callers:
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
                self._printed[sample] = stacks.setdefault(stack, stack)
            head = _SAMPLE_LINE.match(line)
            self._sample_count += bool(head)
            sample, frames = (int(head[1]), int(head[2] + head[3])) if head else None, []

    def find(self, chains: ChainDecoder, space: AddressSpace, tid: int, time_ns: int) -> UserStack:
        """Some versions of perf print addresses, and others offsets in the file."""
        printed = self._printed.get((tid, time_ns))
        if printed is None:
            return ()
        by_address = [chains.locate(space, number) for number, _ in printed]
        paths = [path for _, path in printed]
        if not self._prints_offsets and all(map(_is_in, by_address, paths)):
            return tuple(by_address)
        by_path = {dso.path: dso for dso in chains.mapped(space)}
        frames = list(zip(printed, by_address, strict=True))
        self._prints_offsets |= any(path in by_path and not place for (_, path), place in frames)
        return tuple(
            (by_path[path], number) if path in by_path else place
            for (number, path), place in frames
        )


def _user_frame(line: bytes) -> tuple[int, str] | None:
    frame = _FRAME_LINE.match(line.rstrip(b"\n"))
    if frame is None:
        return None
    number, path = int(frame[1], 16), frame[2].decode(errors="replace")
    in_kernel = number >> 63 or _KERNEL_CODE.search(path)
    is_module = path.startswith("[") and path not in ("[vdso]", "[unknown]", "[vectors]", "[stack]")
    return None if in_kernel or (is_module and not path.startswith("[anon")) else (number, path)


def _is_in(place: DsoOffset | None, path: str) -> bool:
    if not path.startswith(("/", "[vdso]")) or (place and place[0].kind is DsoKind.JIT):
        return True
    return place is not None and place[0].path == path
