"""32-bit ARM's exception tables: .ARM.exidx, and the .ARM.extab that it points into.

An entry undoes a function's whole prologue, so it is right at calls but not in the prologue or the
epilogue. The linker joins neighbours whose entries are equal.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator

from perfboard_converters.symbols.elf import Program
from perfboard_converters.symbols.ranges import BEYOND
from perfboard_converters.unwind.cfi import MAX_TABLE_BYTES
from perfboard_converters.unwind.cursor import Cursor
from perfboard_converters.unwind.image import Image
from perfboard_converters.unwind.machines import ARM
from perfboard_converters.unwind.rules import BadTableError, Rule, stored_at

_CANNOT_UNWIND = 1
_COMPACT = 1 << 31
_FINISH = 0xB0
_LINK = 14


class ExidxTable:
    def __init__(self, image: Image, program: Program) -> None:
        if program.file_size > MAX_TABLE_BYTES:
            raise BadTableError
        self._image = image
        self._address = program.address
        self._words = array("I", image.read_all(program.address, program.file_size // 8 * 8))

    def find(self, address: int) -> tuple[int, int, int | None]:
        """The start and end of the code that one entry covers, and its index unless it is a gap."""
        count = len(self._words) // 2
        after = bisect_right(range(count), address, key=self._start)
        start = self._start(after - 1) if after else -BEYOND
        end = self._start(after) if after < count else BEYOND
        if not start <= address < end:
            raise BadTableError
        is_gap = not after or self._words[2 * after - 1] == _CANNOT_UNWIND
        return start, end, None if is_gap else after - 1

    def rule(self, index: int) -> Rule | None:
        """None where the entry refuses to unwind."""
        return _run(Cursor(self._instructions(index), ARM.word_bytes))

    def _start(self, index: int) -> int:
        return self._target(2 * index) & ~1

    def _target(self, word: int) -> int:
        """A word holds a signed 31-bit distance from itself."""
        distance = (self._words[word] & 0x7FFFFFFF ^ 1 << 30) - (1 << 30)
        return self._address + 4 * word + distance

    def _instructions(self, index: int) -> bytes:
        word = self._words[2 * index + 1]
        if word & _COMPACT:
            return word.to_bytes(4, "big")[1:]
        address = self._target(2 * index + 1)
        first = self._image.read_all(address, 4)[::-1]
        if first[0] == 0x80:
            return first[1:]
        if first[0] > 0x80:
            first = first[1:]
        else:  # the address of a personality routine; GCC's and Clang's have this layout
            address += 4
            first = self._image.read_all(address, 4)[::-1]
        more = array("I", self._image.read_all(address + 4, 4 * first[0]) if first[0] else b"")
        more.byteswap()
        return first[1:] + more.tobytes()


def _run(program: Cursor) -> Rule | None:
    base, offset = ARM.sp, 0
    popped: dict[int, int] = {}  # each register's offset from the base
    while program.at < len(program.data) and (code := program.number(1)) != _FINISH:
        if code < 0x80:
            offset += (4 + 4 * (code & 0x3F)) * (-1 if code & 0x40 else 1)
        elif code >> 4 == 9:
            if popped:
                raise BadTableError
            base, offset = code & 15, 0
        elif code >> 4 in (8, 10) or code == 0xB1:
            registers = list(_popped_registers(code, program))
            if not registers:
                return None
            popped |= {register: offset + 4 * slot for slot, register in enumerate(registers)}
            offset += 4 * len(registers)
        else:
            offset += _skipped_bytes(code, program)
    saved = stored_at({register: at - offset for register, at in popped.items()})
    returns_by = ARM.pc if ARM.pc in popped else _LINK
    return Rule(base, offset, returns_by, saved, is_signal={ARM.sp, ARM.pc} <= popped.keys())


def _popped_registers(code: int, program: Cursor) -> Iterator[int]:
    if code == 0xB1:
        mask = program.number(1) & 15
    elif code >> 4 == 8:
        mask = (code & 15) << 12 | program.number(1) << 4
    else:
        mask = (2 << (code & 7)) - 1 << 4 | (code & 8) << _LINK - 3
    return (register for register in range(16) if mask >> register & 1)


def _skipped_bytes(code: int, program: Cursor) -> int:
    """For a large frame, and for registers that unwinding never needs: VFP's and iWMMXt's."""
    if code == 0xB2:
        return 0x204 + 4 * program.leb()
    if code in (0xB3, 0xC6, 0xC8, 0xC9):
        return 8 + 8 * (program.number(1) & 15) + 4 * (code == 0xB3)
    if code == 0xC7:
        return 4 * program.number(1).bit_count()
    if code & 0xF8 in (0xB8, 0xD0) or 0xC0 <= code <= 0xC5:
        return 8 + 8 * (code & 7) + 4 * (code < 0xC0)
    raise BadTableError
