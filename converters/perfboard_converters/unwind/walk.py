"""Walking one process's stacks.

Nearly every rule is of one simple kind: the frame has a fixed size, or is found from the frame
pointer, and the return address is in it. Those become a `_Step`, and the loop that takes steps
follows only the stack and frame pointers. Any other rule is left to `registers.py`, which first
brings all registers up to date.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from perfboard_converters.model import StackCut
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
        self._code = code
        self._leaf_steps: dict[int, _Step] = {}
        self._return_steps: dict[int, _Step] = {}

    def walk(
        self, stack: memoryview, pc: int, sp: int, fp: int, link: int, rest: Callable[[], Registers]
    ) -> tuple[list[int], StackCut | None]:
        """The sampled address and each return address, and why they end early if they do.

        `stack` is the words from `sp` up. `rest` gives all registers, which are seldom needed.
        """
        frames, mask, known_step = [pc], self._code.address_mask, self._return_steps.get
        add, word_bytes, at = frames.append, self.machine.word_bytes, 0
        state = None
        kind, size, return_slot, fp_slot = self._leaf_steps.get(pc) or self._new_step(pc, True)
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
                    step = known_step(state.pc) or self._new_step(state.pc, False)
                    is_plain = state.is_plain_return or (
                        step[0] == _NO_CALLER and not state.is_leaf
                    )
                    kind, size, return_slot, fp_slot = step if is_plain else _OTHER_STEP
                    continue
                if fp_slot:
                    fp = stack[at + fp_slot]
                add(pc := (stack[at + return_slot] if return_slot else link) & mask)
                kind, size, return_slot, fp_slot = known_step(pc) or self._new_step(pc, False)
        except IndexError:
            pass
        except CutError as error:
            return frames, error.cut
        return frames, StackCut.TOO_DEEP

    def _new_step(self, pc: int, is_leaf: bool) -> _Step:
        rule, machine = self._code.rule(pc, is_leaf), self.machine
        step = _OTHER_STEP
        if isinstance(rule, Rule):
            step = _to_step(rule, is_leaf, machine.word_bytes, machine.sp, machine.fp, machine.link)
        elif rule is StackCut.NO_CALLER and not is_leaf:
            step = (_NO_CALLER, 0, 0, 0)
        steps = self._leaf_steps if is_leaf else self._return_steps
        if len(steps) > _MAX_CACHED_STEPS:
            steps.clear()
        steps[pc] = step
        return step


@lru_cache(4096)
def _to_step(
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
