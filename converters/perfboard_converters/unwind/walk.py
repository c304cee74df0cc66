"""Walking one process's stacks.

Nearly every rule is of one simple kind: the frame has a fixed size, or is found from the frame
pointer, and the return address is in it. Those become a `_Step`, and the loop that takes steps
follows only the stack and frame pointers. Any other rule is left to `registers.py`, which first
brings all registers up to date.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache

from perfboard_converters.model import StackCut
from perfboard_converters.symbols.ranges import Ranges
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


class Walker:
    """Make a new one when the process's mappings change."""

    def __init__(self, code: ProcessCode) -> None:
        self.machine = code.machine
        self._word_bytes = code.machine.word_bytes
        self._code = code
        self._leaf_steps: Ranges[_Step | None] = Ranges(None)
        self._return_steps: dict[int, _Step] = {}

    def walk(
        self, stack: memoryview, pc: int, sp: int, fp: int, link: int, rest: Callable[[], Registers]
    ) -> tuple[list[int], StackCut | None]:
        """The sampled address and each return address, and why they end early if they do.

        `stack` is the words from `sp` up. `rest` gives all registers, which are seldom needed.
        """
        frames, mask, known_step = [pc], self._code.address_mask, self._return_steps.get
        leaves, word_bytes, at, state = self._leaf_steps, self._word_bytes, 0, None
        step = leaves.values[bisect_right(leaves.bounds, pc)] or self._new_leaf_step(pc)
        kind, size, return_slot, fp_slot = step
        try:
            for _ in range(MAX_FRAMES):
                if kind == _FROM_SP:
                    at += size
                elif kind == _FROM_FP and (fp_at := (fp - sp) // word_bytes) >= at:
                    at = fp_at + size
                elif kind == _OUTERMOST:
                    return frames, None
                elif kind == _NO_CALLER:
                    return frames[:-1], StackCut.NO_CALLER
                else:
                    state = state or RegisterState(self._code, stack, rest())
                    if not state.leave_frame(frames):
                        return frames, None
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
            return frames, error.cut
        return frames, StackCut.TOO_DEEP

    def _step_from(self, state: RegisterState) -> _Step:
        if state.is_leaf:
            return _OTHER_STEP
        step = self._return_steps.get(state.pc) or self._new_return_step(state.pc)
        return step if state.is_plain_return or step[0] == _NO_CALLER else _OTHER_STEP

    def _new_leaf_step(self, pc: int) -> _Step:
        step = self._to_step(self._code.rule(pc, is_leaf=True), is_leaf=True)
        if len(self._leaf_steps.bounds) > _MAX_CACHED_STEPS:
            self._leaf_steps = Ranges(None)
        self._leaf_steps.insert(*self._code.extent_of_leaf_rule(pc), step)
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
        and not (size | return_at | fp_at) % word_bytes
    )
    if rule.cfa_register == sp and is_leaf and size + fp_at < 0:
        fp_at = 0  # the epilogue has popped it
    if not is_simple or size + fp_at < 0:
        return _OTHER_STEP
    kind = _FROM_SP if rule.cfa_register == sp else _FROM_FP
    return kind, size // word_bytes, return_at // word_bytes, fp_at // word_bytes
