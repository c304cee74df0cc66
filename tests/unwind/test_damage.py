"""Damaged tables and random stacks give a marked stack: no traceback, loop or huge allocation."""

import tracemalloc

import pytest

from perfboard_converters.model import StackCut
from perfboard_converters.symbols.elf import Elf
from perfboard_converters.unwind.tables import UnwindTables
from tests.support import EXAMPLES
from tests.unwind.binaries import symbols
from tests.unwind.damage import BUILDS, Subject, run_expression
from tests.unwind.processes import MACHINES, X86, new_walker, walk


@pytest.mark.parametrize("build", BUILDS)
def test_random_stacks_in_a_damaged_binary_are_marked(compile_for, seeded_random, build):
    triplet, *flags = BUILDS[build]
    data = compile_for(triplet, "odd_frames.c", *flags).read_bytes()
    subject, random = Subject(MACHINES[triplet], data), seeded_random(1)

    cuts = [cut for _ in range(EXAMPLES) for cut in subject.unwind(random.randrange)]

    assert len(set(cuts)) >= 3
    # An address that is drawn from the program's code may be its entry point's.
    assert cuts.count(None) < 0.1 * len(cuts)


def test_an_index_that_claims_to_be_huge_allocates_nothing(compile_for):
    program = compile_for(X86, "odd_frames.c")
    data, index = bytearray(program.read_bytes()), Elf(program).section(b".eh_frame_hdr")
    for count in (7_000_000, 0xFFFFFFFF):
        data[index.offset + 8 : index.offset + 12] = count.to_bytes(4, "little")
        walker = new_walker(MACHINES[X86], UnwindTables([Elf(bytes(data))], "", True))
        pc = symbols(X86, program)["spin"]
        tracemalloc.start()
        found = walk(walker, [1, 2, 3], pc)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

        assert found == ([], StackCut.NO_TABLE)
        assert peak_bytes < 1 << 20


def test_random_expressions_give_a_word_or_are_refused(seeded_random):
    random = seeded_random(1)
    codes = [*range(0x06, 0x34), 0x70, 0x92, 0x94, 0x96, 0xFF]
    programs = (bytes(random.choices(codes, k=random.randrange(8))) for _ in range(60 * EXAMPLES))

    values = {run_expression(program, random.choice([4, 8])) for program in programs}

    assert len(values) > 20
    assert run_expression(b"\x2f\xfd\xff", 8) is None  # it jumps to itself
