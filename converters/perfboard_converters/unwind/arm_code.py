"""Working out a rule from 32-bit ARM code, which mostly ships with no unwind table.

From the instruction in question, the code is followed through its branches to a return, keeping
track of the stack pointer and of what is popped. That needs no symbols, and is as right in a
prologue as in a loop. A call may never return, and what follows it may then be data or another
function, so the path with the fewest calls is taken. For a function that has no way out, the code
is instead followed from the nearest prologue before the instruction.

The walk checks that each return address found in this way follows a call.
"""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from perfboard_converters.unwind import arm_instructions as arm
from perfboard_converters.unwind.arm_instructions import LR, PC, SP
from perfboard_converters.unwind.image import Image
from perfboard_converters.unwind.machines import ARM
from perfboard_converters.unwind.rules import Rule, stored_at

_MAX_INSTRUCTIONS = 4000  # for one search
_MAX_PROLOGUE_DISTANCE = 16384
_MAX_SPILL_DISTANCE = 14
_MAX_REMEMBERED = 50_000
_FRAME_POINTERS = (7, 11)


class _Value(NamedTuple):
    """What a register held at the start, plus an offset; or the word at that address."""

    register: int
    offset: int = 0
    is_loaded: bool = False


class _End(enum.Enum):
    """Why a path is not followed further."""

    RETURN = enum.auto()
    JUMP = enum.auto()  # through a register: a tail call, a switch or a computed goto
    PROLOGUE = enum.auto()  # the next instruction pushes the link register
    KNOWN = enum.auto()  # the next instruction's rule is known
    GOAL = enum.auto()
    LIMIT = enum.auto()  # the search has taken too long


@dataclass
class _Path:
    address: int
    values: dict[int, _Value | None]  # of the registers that have changed
    stored: dict[_Value, _Value | None] = field(default_factory=dict)
    # The instructions that it reached with the frame as at the start, which so have the same rule.
    alike: list[int] = field(default_factory=list)
    has_moved: bool = False

    def __getitem__(self, register: int) -> _Value | None:
        return self.values.get(register, _Value(register))

    def fork(self, address: int) -> _Path:
        return _Path(address, self.values.copy(), self.stored.copy(), self.alike[:], self.has_moved)

    def set(self, register: int, source: int | None, amount: int) -> None:
        value = None if source is None or source == PC else self[source]
        if value and amount:
            value = None if value.is_loaded else _Value(value.register, value.offset + amount)
        self.values[register] = value
        self.has_moved |= register == SP or register in _FRAME_POINTERS

    def transfer(self, effect: arm.Transfer) -> None:
        sp = self[SP]
        for slot, register in enumerate(effect.registers):
            place = sp and _Value(sp.register, sp.offset + effect.offset + 4 * slot, True)
            if effect.is_load:
                self.values[register] = place and self.stored.get(place, place)
            elif place:
                self.stored[place] = self[register]
        if effect.step or LR in effect.registers:
            self.set(SP, SP, effect.step)


class ArmCode:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._known: dict[int, Rule] = {}  # by address, with the low bit set for Thumb

    def is_thumb(self, address: int) -> bool:
        if address & 2:
            return True
        half, image = arm.MODE_WINDOW_BYTES // 2, self._image
        before = image.read_before(address, half).rjust(half)
        return arm.looks_like_thumb(before + image.read(address, half))

    def rule(self, address: int, is_thumb: bool, is_leaf: bool) -> Rule | None:
        """`address` is the next instruction to run. Only a leaf still has its link register."""
        rule = self._known.get(address | is_thumb)
        if rule and (is_leaf or rule.slot_offset(LR) is not None):
            return rule
        tail_call, prologue_at = None, None
        for path, end in self._paths(_Path(address, {} if is_leaf else {LR: None}), is_thumb):
            if end is _End.PROLOGUE:
                prologue_at = path.address
            elif end is _End.JUMP:
                tail_call = tail_call or _rule_at_return(path)
            elif end is _End.LIMIT:
                tail_call = None
            elif rule := self._rule_at(path, end, is_thumb):
                if len(self._known) > _MAX_REMEMBERED:
                    self._known.clear()
                self._known |= {each | is_thumb: rule for each in path.alike}
                return rule
        if prologue_at is None:
            return self._rule_from_prologue(address, is_thumb, is_leaf, tail_call)
        start = self._with_spill(prologue_at, is_thumb)
        if not start < address <= prologue_at:
            return ARM.frameless
        return self._rule_by_way_of(start, address, is_thumb, is_leaf, None)

    def _rule_at(self, path: _Path, end: _End, is_thumb: bool) -> Rule | None:
        if end is _End.RETURN:
            return _rule_at_return(path)
        known = self._known[path.address | is_thumb]
        return known if path[LR] == _Value(LR) or known.slot_offset(LR) is not None else None

    def _rule_from_prologue(
        self, address: int, is_thumb: bool, is_leaf: bool, tail_call: Rule | None
    ) -> Rule | None:
        start = self._prologue_before(address, is_thumb)
        if start is None:  # unless the segment began, the function is too large to search
            searched = self._image.read_before(address, _MAX_PROLOGUE_DISTANCE)
            return tail_call if len(searched) < _MAX_PROLOGUE_DISTANCE else None
        return self._rule_by_way_of(start, address, is_thumb, is_leaf, tail_call)

    def _rule_by_way_of(
        self, start: int, address: int, is_thumb: bool, is_leaf: bool, otherwise: Rule | None
    ) -> Rule | None:
        """`otherwise` holds if the address is surely outside the function that begins there."""
        for path, end in self._paths(_Path(start, {}), is_thumb, goal=address):
            if end is _End.GOAL:
                return _rule_since_entry(path, is_leaf)
            if end is _End.LIMIT or (end is _End.JUMP and path[SP] != _Value(SP)):
                otherwise = None
        return otherwise

    def _prologue_before(self, address: int, is_thumb: bool) -> int | None:
        code = self._image.read_before(address, _MAX_PROLOGUE_DISTANCE)
        for distance in arm.distances_to_pushes(code, is_thumb):
            if _pushes_link(self._decode(at := address - distance, is_thumb)[1]):
                return self._with_spill(at, is_thumb)
        return None

    def _with_spill(self, push_at: int, is_thumb: bool) -> int:
        """Before a function pushes the link register, it may put arguments on the stack."""
        step = 2 if is_thumb else 4
        for at in range(push_at - step, push_at - _MAX_SPILL_DISTANCE, -step):
            effect = self._decode(at, is_thumb)[1]
            if isinstance(effect, arm.Transfer) and effect.step:
                return at if effect.step < 0 and max(effect.registers) < 4 else push_at
            if isinstance(effect, arm.Set) and effect.target in (SP, PC):
                return at if effect.source == SP and -16 <= effect.amount < 0 else push_at
        return push_at

    def _decode(self, address: int, is_thumb: bool) -> tuple[int, arm.Effect]:
        code = self._image.read(address, 4)
        if len(code) < 4:
            return 4, arm.Trap()
        if is_thumb:
            return arm.thumb_size(code), arm.decode_thumb(address, code)
        return 4, arm.decode_arm(address, code)

    def _end_of_conditionals(self, address: int, is_thumb: bool) -> int | None:
        """Where to go on if a run of instructions with one condition begins here and is skipped."""
        read = self._image.read
        if is_thumb:
            count = arm.thumb_conditional_count(read(address, 2).ljust(2))
            for _ in range(count and count + 1):
                address += arm.thumb_size(read(address, 2).ljust(2))
            return address if count else None
        condition = arm.arm_condition(read(address, 4))
        if condition is None:
            return None
        ends = range(address + 4, address + 40, 4)
        return next((at for at in ends if arm.arm_condition(read(at, 4)) != condition), ends[-1])

    def _paths(
        self, first: _Path, is_thumb: bool, goal: int | None = None
    ) -> Iterator[tuple[_Path, _End]]:
        """Each path as it ends. One that meets a prologue is reported, and then goes on."""
        waiting, seen = deque([first]), set[int]()
        while waiting:
            path, skipped_to = waiting.popleft(), 0
            while path.address not in seen:
                address = path.address
                if len(seen) > _MAX_INSTRUCTIONS:
                    yield path, _End.LIMIT
                    return
                if address == goal:
                    yield path, _End.GOAL
                    return
                if not (goal or path.has_moved) and address | is_thumb in self._known:
                    yield path, _End.KNOWN
                    break
                size, effect = self._decode(address, is_thumb)
                if _pushes_link(effect):
                    if path[LR] != _Value(LR):  # the last call never returns
                        break
                    yield path, _End.PROLOGUE
                seen.add(address)
                if not path.has_moved:
                    path.alike.append(address)
                if not address < skipped_to <= address + 36 and (
                    skipped_to := self._end_of_conditionals(address, is_thumb) or 0
                ):
                    waiting.appendleft(path.fork(skipped_to))
                path.address += size
                if isinstance(effect, arm.Trap):
                    break
                if isinstance(effect, arm.Call):
                    path.values[LR] = None
                    following = self._image.read(path.address, 10)
                    if not (is_thumb and arm.begins_literals(path.address, following)):
                        waiting.append(path)
                    break
                if isinstance(effect, arm.Literal):
                    seen.update((effect.address, effect.address + 2))
                waiting.extendleft(self._apply(effect, path))
                if PC in path.values:
                    is_jump = isinstance(effect, arm.Set) and effect.source != LR
                    if is_jump and self._stays_in_function(path, address, is_thumb, goal):
                        del path.values[PC]
                        waiting.append(path)
                    else:
                        yield _leaving(path)
                    break

    def _stays_in_function(
        self, path: _Path, jump_at: int, is_thumb: bool, goal: int | None
    ) -> bool:
        """For a jump through a register. If so, the path is moved to one of its targets."""
        before = self._image.read(jump_at - 6, 6).rjust(6)
        if is_thumb and arm.is_thumb_word_switch(before):
            table = jump_at + 5 & ~3
            offset = int.from_bytes(self._image.read(table, 4), "little", signed=True)
            path.address = table + offset & ~1
            return not goal  # which another case may lead to
        # Without a return address it is no tail call, and one of its labels follows it.
        if is_thumb and arm.is_computed_goto(before[2:]):
            path.values[LR] = None
        return not goal and path[LR] is None

    def _apply(self, effect: arm.Effect, path: _Path) -> Iterator[_Path]:
        """Yields the other ways that the code may go."""
        if isinstance(effect, arm.Set) and effect.target == PC and effect.source != LR:
            path.values[PC] = None
        elif isinstance(effect, arm.Set):
            path.set(*effect)
        elif isinstance(effect, arm.Transfer):
            path.transfer(effect)
        elif isinstance(effect, arm.Jump) and effect.is_conditional:
            yield path.fork(effect.target)
        elif isinstance(effect, arm.Jump):
            path.address = effect.target
        elif isinstance(effect, arm.JumpTable):
            table, size, read = path.address, effect.entry_bytes, self._image.read
            count = arm.thumb_case_count(read(table - 12, 8).rjust(8), effect.index_register)
            entries = read(table, count * size).ljust(count * size, b"\0")
            offsets = memoryview(entries).cast("B" if size == 1 else "H")
            path.address, *others = (table + 2 * offset for offset in dict.fromkeys(offsets))
            yield from map(path.fork, others)


def _pushes_link(effect: arm.Effect) -> bool:
    return isinstance(effect, arm.Transfer) and effect.step < 0 and LR in effect.registers


def _leaving(path: _Path) -> tuple[_Path, _End]:
    """A jump through a register is a tail call if the frame is gone. It may also be a switch."""
    target, link = path[PC], path[LR]
    if target and (target.is_loaded or target == _Value(LR)):
        return path, _End.RETURN
    path.values[PC] = link
    return path, _End.RETURN if link and link.is_loaded and _rule_at_return(path) else _End.JUMP


def _rule_at_return(path: _Path) -> Rule | None:
    """The rule where the path began."""
    sp, target = path[SP], path[PC]
    if sp is None or target is None or sp.is_loaded or sp.register not in (SP, *_FRAME_POINTERS):
        return None
    offsets = {
        register: value.offset - sp.offset
        for register, value in {**path.values, LR: target}.items()
        if value and value.is_loaded and value.register == sp.register and 4 <= register <= LR
    }
    offsets = {register: at for register, at in offsets.items() if at < 0}
    is_sound = (LR in offsets or target == _Value(LR)) and (sp.register != SP or sp.offset >= 0)
    return Rule(sp.register, sp.offset, LR, stored_at(offsets)) if is_sound else None


def _rule_since_entry(path: _Path, is_leaf: bool) -> Rule | None:
    """The rule where the path ended, if it began with its function."""
    offsets = {
        saved.register: place.offset
        for place, saved in reversed(path.stored.items())
        if saved and saved == _Value(saved.register) and 4 <= saved.register != SP
    }
    if LR in offsets or (is_leaf and path[LR] == _Value(LR)):
        for register in (SP, *_FRAME_POINTERS):
            value = path[register]
            if value and value.register == SP and not value.is_loaded:
                return Rule(register, -value.offset, LR, stored_at(offsets))
    return None
