"""Walking one process's stacks.

Nearly every rule is of one simple kind: the frame has a fixed size, or is found from the frame
pointer, and the return address is in it. Those become a `_Step`, and the loop that takes steps
follows only the stack and frame pointers. Any other rule is left to `registers.py`, which first
brings all registers up to date. Most samples need neither, as `earlier_walks.py` knows them.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from perfboard_converters.model import StackCut
from perfboard_converters.symbols.ranges import Ranges
from perfboard_converters.unwind.earlier_walks import EarlierWalk, EarlierWalks, slot_reader
from perfboard_converters.unwind.process import ProcessCode
from perfboard_converters.unwind.registers import CutError, Registers, RegisterState
from perfboard_converters.unwind.rules import Rule

MAX_FRAMES = 4000
_MAX_CACHED_STEPS = 50_000

_FROM_SP, _FROM_FP, _OUTERMOST, _NO_CALLER, _OTHER = range(5)
_Step = tuple[int, int, int, int]
"""A kind, then in words: from its base to the CFA, and from there to the return address and to the
saved frame pointer. One that is still in its register has 0."""
_OTHER_STEP = (_OTHER, 0, 0, 0)


class Sample(NamedTuple):
    """What a full walk needs."""

    stack: memoryview  # the words from the stack pointer up
    pc: int
    sp: int
    fp: int
    link: int
    all_registers: Callable[[], Registers]  # seldom needed


class Walker:
    """Make a new one when the process's mappings change.

    Callers are given as return addresses in 64-bit words, innermost first.
    """

    def __init__(self, code: ProcessCode, earlier: EarlierWalks) -> None:
        self.machine = code.machine
        self._word_bytes = code.machine.word_bytes
        self._read_word = struct.Struct(f"<{code.machine.word_format}").unpack_from
        self._code = code
        self._earlier = earlier
        self._key = object()  # so that its walks do not keep it alive
        self._leaf_ranges: Ranges[_Step | None] = Ranges(None)
        self._leaf_steps: dict[int, _Step] = {}
        self._return_steps: dict[int, _Step] = {}

    def recall(
        self, data: bytes, start: int, size_bytes: int, pc: int, sp: int, fp: int, link: int
    ) -> bytes:
        """The callers, or nothing if no earlier walk had them. The stack is at `data[start:]`."""
        kind, size, return_slot, fp_slot = self._leaf_steps.get(pc) or self._new_leaf_step(pc)
        word_bytes = self._word_bytes
        frame_at = size * word_bytes
        if kind == _FROM_FP and fp >= sp and not (fp - sp) % word_bytes:
            frame_at += fp - sp
        elif kind != _FROM_SP:
            return b""
        if (size_bytes := size_bytes - frame_at) < 0:
            return b""
        start += frame_at
        if return_slot:
            (link,) = self._read_word(data, start + return_slot * word_bytes)
        walks = self._earlier.by_frame.get((self._key, sp + frame_at, link))
        for walk in walks or ():
            read, needed_bytes, words, used_fp, callers = walk
            if needed_bytes > size_bytes or read(data, start) != words:
                continue
            if used_fp is not None and fp_slot:
                (fp,) = self._read_word(data, start + fp_slot * word_bytes)
            if used_fp is None or fp == used_fp:
                if walks and walks[0] is not walk:  # the next sample is likely to be the same
                    walks.sort(key=lambda each: each is not walk)
                return callers
        return b""

    def walk(self, sample: Sample) -> tuple[bytes, StackCut | None]:
        """The callers, and why they end early if they do."""
        frames = [sample.pc]
        cut, is_all_steps = self._add_callers(frames, sample)
        callers = _packer(len(frames) - 1)(*frames[1:])
        if is_all_steps and callers:
            self._remember(frames, sample, callers)
        return callers, cut

    def _add_callers(self, frames: list[int], sample: Sample) -> tuple[StackCut | None, bool]:
        """Also returns whether steps alone led to the thread's start."""
        stack, pc, sp, fp, link, all_registers = sample
        mask, known_step = self._code.address_mask, self._return_steps.get
        word_bytes, at, state = self._word_bytes, 0, None
        kind, size, return_slot, fp_slot = self._leaf_steps.get(pc) or self._new_leaf_step(pc)
        try:
            for _ in range(MAX_FRAMES):
                if kind == _FROM_SP:
                    at += size
                elif kind == _FROM_FP and (fp_at := (fp - sp) // word_bytes) >= at:
                    at = fp_at + size
                elif kind == _OUTERMOST:
                    return None, state is None
                elif kind == _NO_CALLER:
                    frames.pop()
                    return StackCut.NO_CALLER, False
                else:
                    state = state or RegisterState(self._code, stack, all_registers())
                    if not state.leave_frame(frames):
                        return None, False
                    at, fp = (state.sp - sp) // word_bytes, state.fp
                    kind, size, return_slot, fp_slot = self._step_from(state)
                    continue
                if fp_slot:
                    fp = stack[at + fp_slot]
                frames.append(pc := (stack[at + return_slot] if return_slot else link) & mask)
                kind, size, return_slot, fp_slot = known_step(pc) or self._new_return_step(pc)
        except IndexError:
            pass
        except CutError as error:
            return error.cut, False
        return StackCut.TOO_DEEP, False

    def _step_from(self, state: RegisterState) -> _Step:
        if state.is_leaf:
            return _OTHER_STEP
        step = self._return_steps.get(state.pc) or self._new_return_step(state.pc)
        return step if state.is_plain_return or step[0] == _NO_CALLER else _OTHER_STEP

    def _remember(self, frames: list[int], sample: Sample, callers: bytes) -> None:
        """Takes the same steps again, to note which words they read."""
        stack, pc, sp, fp, link, _ = sample
        kind, first_at, return_slot, fp_slot = self._leaf_steps.get(pc) or self._new_leaf_step(pc)
        first_at += (fp - sp) // self._word_bytes if kind == _FROM_FP else 0
        if first_at > len(stack):  # a leaf's frame ends beyond the copy, which `recall` refuses
            return
        returned = stack[first_at + return_slot] if return_slot else link
        fp = stack[first_at + fp_slot] if fp_slot else fp
        slots, at, fp_at, used_fp = set(), first_at, None, None
        for pc in frames[1:-1]:
            kind, size, return_slot, fp_slot = self._return_steps.get(pc) or self._new_return_step(
                pc
            )
            if kind == _FROM_FP:
                if fp_at is None:
                    used_fp = fp
                else:
                    slots.add(fp_at - first_at)
                    fp = stack[fp_at]
                at = (fp - sp) // self._word_bytes
            at += size
            slots.add(at + return_slot - first_at)
            fp_at = at + fp_slot if fp_slot else fp_at
        reader, frame_at = slot_reader(slots, stack.format), first_at * self._word_bytes
        words = reader.unpack_from(stack, frame_at)
        walk = EarlierWalk(reader.unpack_from, reader.size, words, used_fp, callers)
        self._earlier.add((self._key, sp + frame_at, returned), walk)

    def _new_leaf_step(self, pc: int) -> _Step:
        if len(self._leaf_steps) > _MAX_CACHED_STEPS:
            self._leaf_steps, self._leaf_ranges = {}, Ranges(None)
        step = self._leaf_ranges.at(pc)
        if step is None:
            step = self._to_step(self._code.rule(pc, is_leaf=True), is_leaf=True)
            self._leaf_ranges.insert(*self._code.extent_of_leaf_rule(pc), step)
        self._leaf_steps[pc] = step
        return step

    def _new_return_step(self, pc: int) -> _Step:
        if len(self._return_steps) > _MAX_CACHED_STEPS:
            self._return_steps.clear()
        rule = self._code.rule(pc, is_leaf=False)
        step = (_NO_CALLER, 0, 0, 0) if rule is StackCut.NO_CALLER else self._to_step(rule, False)
        self._return_steps[pc] = step
        return step

    def _to_step(self, rule: Rule | StackCut | None, is_leaf: bool) -> _Step:
        if not isinstance(rule, Rule):
            return _OTHER_STEP
        machine = self.machine
        return _simplified(rule, is_leaf, machine.word_bytes, machine.sp, machine.fp, machine.link)


@cache
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}Q").pack


@lru_cache(4096)
def _simplified(
    rule: Rule, is_leaf: bool, word_bytes: int, sp: int, fp: int, link: int | None
) -> _Step:
    if rule.is_outermost:
        return (_OUTERMOST, 0, 0, 0)
    size, returns_by = rule.cfa_offset, rule.return_register
    return_at, fp_at = rule.slot_offset(returns_by) or 0, rule.slot_offset(fp) or 0
    in_memory = {register for register, at in ((returns_by, return_at), (fp, fp_at)) if at}
    is_simple = (
        rule.cfa_register in (sp, fp)
        and not (rule.is_signal or rule.cfa_expression)
        and all(each[0] in in_memory for each in rule.saved if each[0] in (sp, fp, returns_by))
        and (return_at < 0 or (is_leaf and not return_at and returns_by == link))
        and size >= -return_at
        and fp_at <= 0
        and not (size | return_at | fp_at) % word_bytes
    )
    if rule.cfa_register == sp and is_leaf and size + fp_at < 0:
        fp_at = 0  # the epilogue has popped it
    if not is_simple or size + fp_at < 0:
        return _OTHER_STEP
    kind = _FROM_SP if rule.cfa_register == sp else _FROM_FP
    return kind, size // word_bytes, return_at // word_bytes, fp_at // word_bytes
