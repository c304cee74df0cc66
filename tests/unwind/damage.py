"""Unwinding through a damaged binary and a made-up stack, as a list of numbers decides."""

from contextlib import suppress

from perfboard_converters.symbols.elf import open_elf
from perfboard_converters.symbols.unnamed import UnnamedFunctions
from perfboard_converters.unwind.cursor import Cursor
from perfboard_converters.unwind.expressions import evaluate
from perfboard_converters.unwind.frame_pointers import keeps_frame_pointers
from perfboard_converters.unwind.rules import BadTableError
from perfboard_converters.unwind.tables import UnwindTables
from perfboard_converters.unwind.walk import MAX_FRAMES
from tests.unwind.processes import ARM64, ARMHF, GENERATED, SP, X86, new_walker, walk

BUILDS = {
    "x86-64": (X86,),
    "arm64": (ARM64,),
    "arm64-debug-frame": (ARM64, "-g1", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
    "thumb": (ARMHF, "-mthumb"),
    "arm": (ARMHF, "-marm"),
    "exidx": (ARMHF, "-funwind-tables"),
}
TARGETS = (b".eh_frame", b".eh_frame_hdr", b".debug_frame", b".ARM.exidx", b".ARM.extab", b".text")


class Subject:
    def __init__(self, machine, data):
        self._machine, self._data = machine, data
        elf = open_elf(data)
        self._text = elf.section(b".text")
        self._places = [
            range(s.offset, s.offset + s.size) for s in elf.sections if s.name in TARGETS
        ]
        self._places.append(range(16, 640))  # the file's and the program headers

    def unwind(self, below):
        """`below(n)` draws a number. Returns each walk's cut; anything raised is a fault."""
        data = bytearray(self._data)
        for _ in range(below(12)):
            place = self._places[below(len(self._places))]
            first = place[below(len(place))]
            for at in range(first, first + 1 + below(4)):
                data[at] = below(256)
        elf = open_elf(bytes(data))
        if elf is None:
            return []
        tables = UnwindTables([elf], "", is_program=True)
        walker, draw = new_walker(self._machine, tables), lambda: self._word(below)
        words, cuts = [draw() for _ in range(below(80))], []
        for _ in range(4):
            pc = self._text.address + below(self._text.size)
            callers, cut = walk(walker, words, pc, draw(), draw(), draw())
            assert len(callers) <= MAX_FRAMES
            start, end, _ = UnnamedFunctions(tables, elf).find(pc)
            assert start <= pc < end
            cuts.append(cut)
        if not below(8):
            keeps_frame_pointers(elf, has_link_register=True)
        return cuts

    def _word(self, below):
        size = self._machine.word_bytes
        kinds = [
            (self._text.address, self._text.size, 1),
            (SP, 90, size),
            (GENERATED.start, 2, 1),
            (0, 256, (1 << 8 * size) // 255),
        ]
        start, count, step = kinds[below(len(kinds))]
        return start + below(count) * step


def run_expression(program, word_bytes):
    with suppress(BadTableError):
        value = evaluate(Cursor(program, word_bytes), lambda n: n, lambda at: at * 3, 7)
        assert 0 <= value < 1 << 8 * word_bytes
        return value
    return None
