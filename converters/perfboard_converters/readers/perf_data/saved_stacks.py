"""The user stacks that the board found for a recording, which its symbol bundle brings along."""

from __future__ import annotations

from collections.abc import Iterable

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import NO_STACK, UNKNOWN, Samples, StackCut
from perfboard_converters.readers.perf_data.call_chains import (
    CUT_ADDRESSES,
    CUTS_BY_ADDRESS,
    AddressSpace,
    ChainDecoder,
    DsoOffset,
    UserStack,
)
from perfboard_converters.readers.perf_data.mappings import Dsos
from perfboard_converters.symbols.bundle_format import Bundle, Unwound
from perfboard_converters.symbols.dso import Dso, DsoKind


class SavedStacks:
    is_checked = True

    def __init__(self, bundle: Bundle, unwound: Unwound, dsos: Dsos) -> None:
        self._keys = [binary.key for binary in bundle.binaries]
        self._dsos = dsos
        self._saved = {(tid, time): unwound.stacks[stack] for tid, time, stack in unwound.samples}

    def find(self, chains: ChainDecoder, space: AddressSpace, tid: int, time_ns: int) -> UserStack:
        return tuple(self._place(*frame) for frame in self._saved.get((tid, time_ns), ()))

    def _place(self, index: int, offset: int) -> DsoOffset | StackCut | None:
        if index < 0:
            return CUTS_BY_ADDRESS.get(offset)
        dso = self._dsos.by_key.get(self._keys[index])
        return (dso, offset) if dso else None


def to_saved(profile: ProfileBuilder, events: Iterable[Samples], dsos: list[Dso]) -> Unwound | None:
    """`dsos` are those of the profile's binaries, which the bundle lists in the same order."""
    table, cut_addresses = profile.locations, set(CUT_ADDRESSES.values())
    in_kernel = {n for n, dso in enumerate(dsos) if dso.kind in (DsoKind.KERNEL, DsoKind.MODULE)}
    stacks: dict[tuple[tuple[int, int], ...], int] = {}
    samples = []
    for event in events:
        for row, thread, time_ns in zip(event.location, event.thread, event.time_ns, strict=False):
            stack: list[tuple[int, int]] = []
            while row != NO_STACK:
                binary, offset = table.binary[row], table.offset[row]
                if binary in in_kernel:
                    stack.clear()
                else:
                    stack.append((binary, offset * (binary != UNKNOWN or offset in cut_addresses)))
                row = table.caller[row]
            if any(binary != UNKNOWN for binary, _ in stack):
                index = stacks.setdefault(tuple(stack), len(stacks))
                samples.append((profile.threads[thread].tid, time_ns, index))
    return Unwound([list(stack) for stack in stacks], samples) if samples else None
