"""Applying any rule to all of a frame's registers, and getting through code that has no rule."""

from perfboard_converters.model import StackCut
from perfboard_converters.symbols.dso import CALL_BYTES
from perfboard_converters.unwind.cursor import Cursor
from perfboard_converters.unwind.expressions import evaluate
from perfboard_converters.unwind.process import ProcessCode
from perfboard_converters.unwind.rules import BadTableError, Kept, Rule, Saved

_LARGEST_FRAME_BYTES = 1 << 20
_MAX_LEAF_WORDS = 64
_LARGEST_ALIGNMENT_BYTES = 64

Registers = dict[int, int]  # by DWARF's numbers; one whose value is lost is absent


class CutError(Exception):
    def __init__(self, cut: StackCut) -> None:
        self.cut = cut


class RegisterState:
    """One frame's registers. Reading beyond the copy of the stack raises IndexError."""

    def __init__(self, code: ProcessCode, stack: memoryview, registers: Registers) -> None:
        self._code = code
        self._machine = machine = code.machine
        self._stack = stack
        self._registers = registers
        self._stack_at = self.sp = registers[machine.sp]
        self.pc = registers[machine.pc]
        self.is_leaf = True  # it was interrupted, by the sample or by a signal
        self._depth = 1
        self._came_by: Rule | None = None  # if the callee had no table

    @property
    def fp(self) -> int:
        return self._registers.get(self._machine.fp, 0)

    @property
    def is_plain_return(self) -> bool:
        return not (self.is_leaf or self._came_by)

    def leave_frame(self, frames: list[int]) -> bool:
        """Catch up with the last of `frames`, and add its caller. False if it can have none."""
        try:
            while self._depth < len(frames):
                self._step()
            is_signal = self._step()
        except BadTableError:
            raise CutError(StackCut.NO_TABLE) from None
        if is_signal is None:
            return False
        # These two addresses follow no call. They are stored as if they did, as all others are.
        if is_signal and len(frames) > 1:
            frames[-1] += CALL_BYTES
        if is_signal and self._code.rule(self.pc, is_leaf=True) is StackCut.NO_CALLER:
            raise CutError(StackCut.NO_CALLER)
        frames.append(self.pc + CALL_BYTES * is_signal)
        return True

    def _step(self) -> bool | None:
        """Whether the frame that was left is a signal's; None at the thread's start."""
        rule = self._code.rule(self.pc, self.is_leaf)
        if isinstance(rule, StackCut):
            raise CutError(rule)
        has_table = rule is not None
        if rule is None:
            if self._came_by and self._came_by is self._machine.frame_record and not self.fp:
                return None
            rule = self._rule_without_table()
        elif rule.is_outermost:
            return None
        elif self._came_by:
            self._recover_stack_pointer(rule)
        self._apply(rule)
        self._came_by = None if has_table or rule.is_signal else rule
        return rule.is_signal

    def _rule_without_table(self) -> Rule:
        """Most generated code keeps frame pointers. The rest, and hand-written assembly, is a leaf
        whose return address is in the link register, or just above the registers that it pushed."""
        machine, code = self._machine, self._code
        record = machine.frame_record
        if record is None:  # the link register alone would not tell where the caller's frame is
            raise CutError(StackCut.NO_TABLE)
        record_at, is_unaligned = divmod(self.fp - self._stack_at, machine.word_bytes)
        in_record = None
        if not is_unaligned and 0 <= self.fp - self.sp < _LARGEST_FRAME_BYTES:
            in_record = next(iter(self._stack[record_at + 1 : record_at + 2]), None)
            if in_record is None and not self.is_leaf:
                raise IndexError
        if self.is_leaf:
            link = machine.link
            if link is None and in_record is not None and (found := self._realigned_record(record)):
                return found
            returned = self._word(self.sp) if link is None else self._registers.get(link, 0)
            if returned != in_record and code.is_way_back_to_tables(returned & code.address_mask):
                return machine.frameless
        elif in_record is not None and self._is_arm64_signal_frame(in_record):
            return machine.signal_returns[0][1]
        if in_record and code.may_follow_uncovered_code(in_record & code.address_mask):
            return record
        if self.is_leaf and machine.link is None:
            at = (self.sp - self._stack_at) // machine.word_bytes
            for depth, word in enumerate(self._stack[at : at + _MAX_LEAF_WORDS], 1):
                if code.is_way_back_to_tables(word):
                    return machine.frameless._replace(cfa_offset=depth * machine.word_bytes)
                if code.may_be_return_address(word):  # going on would skip this caller
                    break
        raise CutError(StackCut.NO_TABLE)

    def _realigned_record(self, record: Rule) -> Rule | None:
        """Assembly that aligns the stack for its vectors, as libjpeg-turbo's does, has the address
        of its frame record where the frame pointer points. So has a caller with a small frame,
        and only the code tells them apart."""
        record_at, word_bytes = self._word(self.fp), self._machine.word_bytes
        if not 0 < record_at - self.fp <= _LARGEST_ALIGNMENT_BYTES or record_at % word_bytes:
            return None
        if not self._code.has_realigned_stack(self.pc):
            return None
        if not self._code.is_way_back_to_tables(self._word(record_at + word_bytes)):
            return None
        return record._replace(cfa_offset=record.cfa_offset + record_at - self.fp)

    def _is_arm64_signal_frame(self, in_record: int) -> bool:
        """For when the vDSO's code is not at hand. The kernel leaves a frame record that skips the
        interrupted function. It repeats two of the saved registers, which gives it away."""
        machine = self._machine
        offset = machine.link and machine.signal_returns[0][1].slot_offset(machine.fp)
        if not offset or self.fp < self.sp + offset + 2 * machine.word_bytes:
            return False
        saved = self._word(self.sp + offset), self._word(self.sp + offset + machine.word_bytes)
        return saved == (self._word(self.fp), in_record)

    def _recover_stack_pointer(self, rule: Rule) -> None:
        """On arm64, nothing tells the size of a frame that has no table. Its caller's frame record
        gives the stack pointer instead, if that function's rule says that it keeps one."""
        machine = self._machine
        record_at = rule.slot_offset(machine.fp)
        if machine.link is None or rule.cfa_register != machine.sp or record_at is None:
            return
        sp = self.fp - record_at - rule.cfa_offset
        is_record = rule.slot_offset(machine.link) == record_at + machine.word_bytes
        if is_record and 0 < sp - self.sp < _LARGEST_FRAME_BYTES:
            self._registers[machine.sp] = self.sp = sp

    def _apply(self, rule: Rule) -> None:
        machine = self._machine
        if rule.cfa_expression:
            cfa = self._evaluate(rule.cfa_expression)
        else:
            cfa = self._register(rule.cfa_register) + rule.cfa_offset
        caller = {**self._registers, machine.sp: cfa}
        if not (self.is_leaf and rule.return_register == machine.link):
            caller.pop(rule.return_register, None)  # a call has overwritten it
        for saved in rule.saved:
            try:
                value = self._recover(saved, cfa)
            except (IndexError, CutError):
                if saved.register == rule.return_register:
                    raise
                value = None
            if value is None:
                caller.pop(saved.register, None)
            else:
                caller[saved.register] = value
        pc, sp = caller.get(rule.return_register), caller.get(machine.sp)
        if pc is None or sp is None:
            raise CutError(StackCut.NO_CALLER)
        if rule.is_signal and not 0 <= sp - self.sp < _LARGEST_FRAME_BYTES:
            raise CutError(StackCut.OTHER_STACK)
        if sp < self.sp + (not self.is_leaf):
            raise CutError(StackCut.NO_CALLER)
        caller[machine.pc] = self.pc = pc & self._code.address_mask
        self._registers, self.sp, self.is_leaf = caller, sp, rule.is_signal
        self._depth += 1

    def _recover(self, saved: Saved, cfa: int) -> int | None:
        if saved.kept is Kept.AT_OFFSET:
            if self.is_leaf and cfa + saved.offset < self.sp:  # the epilogue has popped it
                return self._registers.get(saved.register)
            return self._word(cfa + saved.offset)
        if saved.kept is Kept.AT_EXPRESSION:
            return self._word(self._evaluate(saved.expression, cfa))
        if saved.kept is Kept.AS_EXPRESSION:
            return self._evaluate(saved.expression, cfa)
        if saved.kept is Kept.IN_REGISTER:
            return self._registers.get(saved.offset)
        return cfa + saved.offset if saved.kept is Kept.AS_OFFSET else None

    def _evaluate(self, expression: bytes, *first: int) -> int:
        program = Cursor(expression, self._machine.word_bytes)
        return evaluate(program, self._register, self._word, *first)

    def _register(self, number: int) -> int:
        if number not in self._registers:
            raise CutError(StackCut.NO_CALLER)
        return self._registers[number]

    def _word(self, address: int) -> int:
        at, is_unaligned = divmod(address - self._stack_at, self._machine.word_bytes)
        if at < 0 or is_unaligned:
            raise CutError(StackCut.NO_CALLER)
        return self._stack[at]
