"""Compares the rules for 32-bit ARM code with the compiler's own, at every instruction.

For a survey of large binaries that were built with -g: python -m tests.unwind.arm_truth FILE...
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from perfboard_converters.symbols.elf import Elf
from perfboard_converters.unwind import cfi
from perfboard_converters.unwind.cfi_program import rule_at
from perfboard_converters.unwind.tables import UnwindTables

SP, LR = 13, 14
_INSTRUCTION = re.compile(r"(?m)^ +(\w+):\t(\w{4}(?: \w{4})?|\w{8}) +\t([a-z][\w.]*)(.*)")
_SHRINKS_FRAME = re.compile(
    r"(add|mov)(\.w|w)?\tsp,|sub(\.w)?\tsp, (r7|fp)|add.w\tr7, r7|v?pop(\.w)?\t|ldmia.w\tsp!"
)
_LEAVES = re.compile(r"(b|bx|bl|blx)(\.[nw])?\t|(pop|ldm).*pc}|ldr\S*\tpc")
_CALL = re.compile(r"blx?(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?")


def instructions(path):
    """Each one's address, size, mode and text. Padding never runs, so it is left out."""
    command = ["arm-linux-gnueabihf-objdump", "-d", "-j", ".text", path]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for address, code, name, operands in _INSTRUCTION.findall(listing):
        if not name.startswith("nop"):
            yield int(address, 16), len(code.replace(" ", "")) // 2, len(code) != 8, name, operands


def without_debug_frame(path):
    elf = Elf(Path(path).read_bytes())
    elf.sections = [each for each in elf.sections if each.name != b".debug_frame"]
    return UnwindTables([elf], "", is_program=False)


def _slots(rule):
    """Of the registers that callers depend on. One below the stack pointer has been popped."""
    lowest = -rule.cfa_offset if rule.cfa_register == SP else -sys.maxsize
    slots = map(rule.slot_offset, (rule.return_register, 7, 11))
    return [None if at is None or at < lowest else at for at in slots]


def _verdict(rule, truth):
    if rule is None:
        return "no answer"
    if _slots(rule) != _slots(truth) or rule.is_outermost:
        return "wrong"
    if rule.cfa_register != truth.cfa_register:
        return "other base"  # the frame pointer for the stack pointer, which only a run can check
    return "right" if rule.cfa_offset == truth.cfa_offset else "wrong"


def compare(path):
    """The addresses with each verdict: as sampled instructions, and as return addresses."""
    truths, tables = cfi.debug_frame(Elf(Path(path))), without_debug_frame(path)
    leaves, returns = defaultdict(list), defaultdict(list)
    stale = None  # compilers leave some steps of an epilogue out of the table
    for address, size, is_thumb, name, operands in instructions(path):
        if fde := truths.find(address)[2]:
            truth = rule_at(fde, address)[2]
            if truth != stale:
                leaves[_verdict(tables.leaf_rule(address), truth)].append(address)
            if _LEAVES.match(name + operands):
                stale = None
            elif truth == stale or _SHRINKS_FRAME.match(name + operands):
                stale = truth
            if _CALL.fullmatch(name):
                returned = address + size + is_thumb
                assert tables.follows_call(returned)
                returns[_verdict(tables.return_rule(returned), truth)].append(address + size)
    return leaves, returns


def share(verdicts, verdict):
    return len(verdicts[verdict]) / sum(map(len, verdicts.values()))


if __name__ == "__main__":
    for binary in sys.argv[1:]:
        for what, verdicts in zip(("instructions", "returns"), compare(binary), strict=True):
            counts = [
                f"{v} {len(verdicts[v])} ({share(verdicts, v):.3%})" for v in sorted(verdicts)
            ]
            print(f"{binary}, {what}: {', '.join(counts)}")
