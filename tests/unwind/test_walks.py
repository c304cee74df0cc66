"""Stacks laid out by hand from real binaries' rules, for what this machine cannot record."""

from itertools import pairwise

import pytest

from perfboard_converters.model import StackCut
from perfboard_converters.symbols.dso import CALL_BYTES
from perfboard_converters.symbols.elf import Elf
from perfboard_converters.unwind.machines import AARCH64, ARM, X86_64
from tests.unwind.binaries import calls, symbols, tables_of
from tests.unwind.processes import (
    ARM64,
    ARMHF,
    GENERATED,
    MACHINES,
    SP,
    X86,
    new_walker,
    pack,
    walk,
)

SIGNED = ("-mbranch-protection=pac-ret",)


class Program:
    """odd_frames.c, with the return addresses from `in_signal` out to the entry point."""

    def __init__(self, compile_for, triplet, *flags):
        self.path = compile_for(triplet, "odd_frames.c", *flags)
        self.machine, self.tables = MACHINES[triplet], tables_of(self.path)
        self.symbols, self.calls = symbols(triplet, self.path), calls(triplet, self.path)
        self.start = next(at for (caller, _), at in self.calls.items() if caller == "_start")
        links = [("in_signal", "await_signal"), ("run", "in_signal"), ("main", "run")]
        is_thumb = self.machine is ARM
        self.chain = [at + is_thumb for at in (*map(self.calls.get, links), self.start)]

    def frames(self, chain, stored=lambda address: address):
        """The words of each function's frame, which holds the next return address."""
        words, size = [], self.machine.word_bytes
        for returned, following in pairwise(chain):
            rule = self.tables.return_rule(returned)
            words += [0] * (rule.cfa_offset // size)
            words[rule.slot_offset(rule.return_register) // size] = stored(following)
        return words


@pytest.mark.parametrize("bits", [39, 48])
def test_signed_return_addresses_are_stripped(compile_for, bits):
    program, load_at = Program(compile_for, ARM64, *SIGNED), (1 << bits) - (1 << 30)
    signature = 0x7F_FFFF_FFFF_FFFF >> bits << bits
    words = program.frames(program.chain, stored=lambda at: at + load_at | signature)
    walker, pc = new_walker(AARCH64, program.tables, load_at), program.symbols["await_signal"]

    for _ in ("walked", "recalled"):
        found = walk(walker, words, load_at + pc, link=program.chain[0] + load_at | signature)
        assert found == ([at + load_at for at in program.chain], None)


@pytest.mark.parametrize(("triplet", "pushed"), [(ARM64, [0]), (ARMHF, [])])
def test_the_plts_stubs_and_its_header_have_callers(compile_for, triplet, pushed):
    program = Program(compile_for, triplet)
    plt, chain = Elf(program.path).section(b".plt"), program.chain
    walker, words = new_walker(program.machine, program.tables), program.frames(chain)

    assert walk(walker, words, plt.address + plt.size - 4, link=chain[0]) == (chain, None)
    assert walk(walker, words, plt.address, link=chain[0]) == (chain, None)
    assert walk(walker, [*pushed, chain[0], *words], plt.address + 8) == (chain, None)


def test_an_arm64_signal_frame_is_known_without_the_vdsos_code(compile_for):
    program, trampoline = Program(compile_for, ARM64), GENERATED.start + 8
    chain, interrupted = program.chain, program.symbols["interrupted"]
    frame = [0] * 588
    frame[39 + 29 : 39 + 33] = 0x1234, chain[0], SP + 8 * len(frame), interrupted
    frame[-2:] = 0x1234, chain[0]
    walker, record_at = new_walker(AARCH64, program.tables), SP + 8 * len(frame) - 16

    words = frame + program.frames(chain)
    found = walk(walker, words, program.symbols["handler"], record_at, link=trampoline)

    assert found == ([trampoline + CALL_BYTES, interrupted + CALL_BYTES, *chain], None)


@pytest.mark.parametrize("triplet", [X86, ARM64])
def test_a_frame_record_that_would_skip_callers_is_not_taken(compile_for, triplet):
    """The code with no table kept no record, so the frame pointer is still `in_signal`'s."""
    program = Program(compile_for, triplet)
    words = [0, 0, 0, program.chain[1], *program.frames(program.chain[1:])]
    walker = new_walker(program.machine, program.tables)

    assert walk(walker, words, GENERATED.start, fp=SP + 16) == ([], StackCut.NO_TABLE)


def test_a_leafs_frame_may_end_beyond_the_stack_copy(compile_for):
    """Its caller is in the link register and begins the thread, so no word is needed."""
    program = Program(compile_for, ARM64)
    text, walker = Elf(program.path).section(b".text"), new_walker(AARCH64, program.tables)
    rules = {
        pc: program.tables.leaf_rule(pc) for pc in range(text.address, text.address + text.size, 4)
    }
    leaves = [
        pc
        for pc, rule in rules.items()
        if rule and rule.cfa_register == AARCH64.sp and rule.cfa_offset and not rule.saved
    ]

    assert leaves
    for pc in leaves:
        assert walk(walker, [], pc, link=program.start) == ([program.start], None)


def test_the_size_of_an_arm_frame_is_never_guessed(compile_for):
    program = Program(compile_for, ARMHF)
    walker, words = new_walker(ARM, program.tables), program.frames(program.chain)

    assert walk(walker, words, GENERATED.start, link=program.chain[0]) == ([], StackCut.NO_TABLE)


@pytest.mark.parametrize("triplet", MACHINES)
def test_a_stack_that_changes_is_never_recalled_as_it_was(compile_for, seeded_random, triplet):
    """`walk` checks each recall. Without frame pointers and with them, one word is changed."""
    random = seeded_random(1)
    for flags in ((), ("-O0",)):
        program = Program(compile_for, triplet, *flags)
        machine, chain, size = program.machine, program.chain, program.machine.word_bytes
        words, fp = with_frame_pointers(program, chain)
        walker, pc = new_walker(machine, program.tables), program.symbols["await_signal"]
        places = [SP + size * at for at in range(len(words))]
        assert walk(walker, words, pc, fp, chain[0]) == (chain, None)
        data = pack(machine, words)
        assert walker.recall(data, 0, len(data), pc, SP, fp, chain[0])
        for _ in range(300):
            changed = [fp, chain[0], *words]
            changed[random.randrange(len(changed))] = random.choice(random.choice([chain, places]))
            del changed[random.choice([len(changed), random.randrange(2, len(changed))]) :]
            callers, cut = walk(walker, changed[2:], pc, *changed[:2])
            assert cut or callers[-1] == chain[-1]


def with_frame_pointers(program, chain):
    """The stack as a function is entered from `chain[0]`, and the frame pointer then."""
    machine, size = program.machine, program.machine.word_bytes
    words, pointers, slots = [chain[0]] * (machine is X86_64), [], []
    for returned, following in pairwise(chain):
        rule = program.tables.return_rule(returned)
        words += [0] * (rule.cfa_offset // size + 2 * (rule.cfa_register == machine.fp))
        words[rule.slot_offset(rule.return_register) // size] = following
        pointers.append(SP + size * len(words) - rule.cfa_offset)
        slot = rule.slot_offset(machine.fp)
        slots.append(slot and len(words) + slot // size)
    for slot, pointer in zip(slots, pointers[1:], strict=False):
        if slot is not None:
            words[slot] = pointer
    return words, pointers[0]
