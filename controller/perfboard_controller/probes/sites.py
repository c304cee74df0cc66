"""Where in a binary the probes of a function go.

A return probe would be one for all exits, but it replaces the return address, which aborts a C++
program at its next exception and a Go program when its stack grows. So there is a plain probe on
the entry and on each `ret`.

A tail call leaves the function before the call is over: its caller waits until the other function
returns. That may be anywhere, even behind a pointer, so such a call's end is seen where it arrives,
on the instruction after the `call`.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from perfboard_controller.probes.instructions import Flow, Instruction, decode
from perfboard_converters.symbols.elf import EM_AARCH64, EM_X86_64, Elf
from perfboard_converters.symbols.functions import UnusableFunctionError
from perfboard_converters.unwind.image import Image
from perfboard_converters.unwind.machines import MACHINES, direct_call_distance
from perfboard_converters.unwind.rules import BadTableError
from perfboard_converters.unwind.tables import UnwindTables
from perfboard_core.probes import FunctionCode

MAX_SITES = 256  # of one kind, for one function
_MAX_FUNCTION_BYTES = 1 << 20
_KEPT_FUNCTIONS = 256
_LOOK_AHEAD_BYTES = 64
_SCAN_BYTES = 1 << 20
# A byte that may be a direct call's, and how far after it the call ends.
_CALL_BYTES = {EM_X86_64: (re.compile(rb"\xe8"), 5), EM_AARCH64: (re.compile(rb"[\x94-\x97]"), 1)}
_LOCK_PREFIX = b"\xf0"
_PROBE_ANOTHER = "probe its caller, or put markers into it"


class Sites(NamedTuple):
    """Link-time addresses."""

    entries: list[int]
    exits: dict[int, int]  # each with the bytes that are still to be taken off the stack
    restarts: list[int]  # jumps to an entry, which begin no new call: a loop, or Go's stack growth
    may_end_elsewhere: bool


class Code:
    """One binary's. Its methods raise UnusableFunctionError."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._image = Image(elf)
        self._tables = UnwindTables([elf], "", is_program=False)
        self._calls_in = lru_cache(_KEPT_FUNCTIONS)(self._find_calls)

    def file_offset(self, address: int) -> int:
        for segment in self._elf.segments:
            if 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        raise UnusableFunctionError(f"there is no code at {address:#x}", "check its symbols")

    def function_around(self, address: int) -> tuple[int, int] | None:
        """Its start and size by the unwind table, which stripping leaves."""
        with contextlib.suppress(BadTableError):
            _, end, start = self._tables.function_at(address)
            return None if start is None else (start, end - start)
        return None

    def find_sites(self, function: FunctionCode) -> Sites:
        runs = [
            self._decode(*extent, function.data) for extent in (*function.bodies, *function.parts)
        ]
        starts = [start for start, _ in function.bodies]
        runs = _sparing_tables(runs, starts)
        by_address = {each.address: each for run in runs for each in run}
        jumps = [each for each in by_address.values() if each.flow in (Flow.JUMP, Flow.BRANCH)]
        for jump in jumps:
            self._check_target(jump, by_address, runs)
        entries = [_first_site(run) for run in runs[: len(function.bodies)]]
        if None in entries:
            cause = "the kernel cannot safely probe its first instruction"
            raise UnusableFunctionError(cause, _PROBE_ANOTHER)
        probed = list(filter(None, entries))
        heads = {
            at for pair in zip(starts, probed, strict=True) for at in range(pair[0], pair[1] + 1)
        }
        restarts = [jump for jump in jumps if jump.target in heads]
        returns = [each for each in by_address.values() if each.flow is Flow.RETURN]
        exits = {each.address: each.popped_bytes for each in returns if each.takes_probe}
        if not all(each.takes_probe for each in restarts) or len(exits) + len(restarts) > MAX_SITES:
            cause = "it has more exits, or stranger loops, than can be probed"
            raise UnusableFunctionError(cause, _PROBE_ANOTHER)
        may_end_elsewhere = (
            not exits
            or len(exits) < len(returns)
            or any(jump.target not in by_address for jump in jumps)
            or any(run[-1].flow in (Flow.ON, Flow.BRANCH) for run in runs)
        )
        return Sites(probed, exits, [each.address for each in restarts], may_end_elsewhere)

    def _decode(self, start: int, size: int, data: Sequence[tuple[int, int]]) -> list[Instruction]:
        self.file_offset(start)
        if not size and (around := self.function_around(start)) and around[0] == start:
            size = around[1]
        if not 0 < size <= _MAX_FUNCTION_BYTES:
            cause = "its symbol has no size, or one of over a megabyte"
            raise UnusableFunctionError(cause, f"give it a `.size`, or {_PROBE_ANOTHER}")
        run = decode(self._elf.machine, self._image.read(start, size), start)
        end = run[-1].end if run else start
        if end != start + size:
            cause = (
                f"the bytes at {end:#x} are data, or an instruction that perfboard does not know"
            )
            raise UnusableFunctionError(cause, _PROBE_ANOTHER)
        return [
            Instruction(each.address, each.size_bytes, Flow.STOP, takes_probe=False)
            if any(0 <= each.address - at < length for at, length in data)
            else each
            for each in run
        ]

    def _check_target(
        self, jump: Instruction, by_address: dict[int, Instruction], runs: list[list[Instruction]]
    ) -> None:
        """A jump into an instruction shows that data was taken for code."""
        target = jump.target
        if target is None or target in by_address:
            return
        is_inside = any(target - run[0].address > 0 and target < run[-1].end for run in runs)
        skips_lock = target - 1 in by_address and self._image.read(target - 1, 1) == _LOCK_PREFIX
        if is_inside and not skips_lock:
            cause = f"its instructions cannot be told apart for sure, at {target:#x}"
            raise UnusableFunctionError(cause, _PROBE_ANOTHER)

    def call_before(self, returned: int) -> Instruction | None:
        """The call that has this return address, if there is one for sure."""
        around = self.function_around(returned - 1)
        if around is None or returned == sum(around):  # then the callee does not return
            return None
        extent = around if self._elf.machine == EM_X86_64 else (returned - 4, 4)
        return self._calls_in(*extent).get(returned)

    def _find_calls(self, start: int, size: int) -> dict[int, Instruction]:
        """By their return addresses."""
        code = self._image.read(start, min(size, _MAX_FUNCTION_BYTES))
        run = decode(self._elf.machine, code, start)
        return {each.end: each for each in run if each.flow is Flow.CALL}

    def arrival_site(self, call: Instruction) -> int | None:
        code = self._image.read(call.end, _LOOK_AHEAD_BYTES)
        return _first_site(decode(self._elf.machine, code, call.end))

    def calls_of(self, callees: set[int]) -> Iterator[Instruction]:
        """The direct ones."""
        return filter(
            None, map(self.call_before, self._apparent_returns(callees) if callees else ())
        )

    def _apparent_returns(self, callees: set[int]) -> Iterator[int]:
        machine = MACHINES[self._elf.machine]
        pattern, rest_bytes = _CALL_BYTES[self._elf.machine]
        for segment in self._elf.segments:
            for start in range(segment.address, segment.address + segment.size, _SCAN_BYTES):
                code = self._image.read(start, _SCAN_BYTES + 4)
                for found in pattern.finditer(code):
                    end = found.start() + rest_bytes
                    if 5 <= end <= len(code) and (rest_bytes > 1 or not (start + end) % 4):
                        distance = direct_call_distance(machine, code[end - 5 : end])
                        if distance is not None and start + end + distance in callees:
                            yield start + end


def _sparing_tables(runs: list[list[Instruction]], starts: list[int]) -> list[list[Instruction]]:
    """Assembly may keep a table among its code, in which a probe would change a value.

    So a function that takes an address within itself is probed only where it is sure to be code.
    """
    by_address = {each.address: each for run in runs for each in run}
    taken = {
        at
        for each in by_address.values()
        if (at := each.operand_address) is not None and at not in starts
        if any(run[0].address <= at < run[-1].end for run in runs)
    }
    if not taken:
        return runs
    reached: set[int] = set()
    ahead: list[int | None] = [*starts]
    while ahead:
        at = ahead.pop()
        if at in by_address and at not in reached and at not in taken:
            reached.add(at)
            each = by_address[at]
            if each.flow in (Flow.JUMP, Flow.BRANCH):
                ahead.append(each.target)
            if each.flow in (Flow.ON, Flow.CALL, Flow.BRANCH):
                ahead.append(each.end)
    return [
        [each if each.address in reached else each._replace(takes_probe=False) for each in run]
        for run in runs
    ]


def _first_site(run: list[Instruction]) -> int | None:
    for each in run:
        if each.takes_probe:
            return each.address
        if not each.can_be_passed:
            break
    return None
