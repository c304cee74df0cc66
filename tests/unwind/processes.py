"""A made-up process with one binary, and samples of it, for machines that cannot run here."""

import struct

from perfboard_converters.model import StackCut
from perfboard_converters.unwind.earlier_walks import EarlierWalks
from perfboard_converters.unwind.machines import AARCH64, ARM, X86_64
from perfboard_converters.unwind.process import Code, ProcessCode, address_bits
from perfboard_converters.unwind.walk import Sample, Walker

X86, ARM64, ARMHF = "x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"
MACHINES = {X86: X86_64, ARM64: AARCH64, ARMHF: ARM}
GENERATED = range(0x20_0000, 0x21_0000)  # code with no file; the binary is below it
SP = 0x7000_0000


def new_walker(machine, tables, load_at=0):
    def find(address):
        if address - load_at in GENERATED:
            return Code(None, address)
        is_mapped = 0 < address - load_at < GENERATED.start
        return Code(tables, address - load_at) if is_mapped else StackCut.NO_CALLER

    bits = address_bits(machine, [load_at, load_at + GENERATED.stop])
    return Walker(ProcessCode(machine, find, bits), EarlierWalks())


def pack(machine, words):
    return struct.pack(f"<{len(words)}{machine.word_format}", *words)


def walk(walker, words, pc, fp=0, link=0, others=0):
    """The callers and the cut. An earlier walk that is recalled must give the same."""
    machine = walker.machine
    data = pack(machine, words)
    registers = dict.fromkeys(range(machine.pc), others)
    registers |= {machine.link or 0: link, machine.sp: SP, machine.fp: fp, machine.pc: pc}
    recalled = walker.recall(data, 0, len(data), pc, SP, fp, link)
    stack = memoryview(data).cast(machine.word_format)
    callers, cut = walker.walk(Sample(stack, pc, SP, fp, link, registers.copy))
    assert not recalled or (recalled, None) == (callers, cut)
    return list(memoryview(callers).cast("Q")), cut
