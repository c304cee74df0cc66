"""Whether a binary's code keeps frame pointers well enough for the kernel to find its callers.

A function's unwind table says whether it sets up a frame record, so some of the binary's are
read.
"""

from perfboard_converters.symbols.elf import BadElfError, Elf
from perfboard_converters.unwind.cfi import CallFrameTable, Fde
from perfboard_converters.unwind.cfi_program import all_rules
from perfboard_converters.unwind.machines import Machine
from perfboard_converters.unwind.rules import BadTableError
from perfboard_converters.unwind.tables import UnwindTables

_FUNCTIONS_READ = 100
_KEPT_SHARE = 0.97
_STUB_BYTES = 16  # a shorter function does too little to be sampled much
_START_UP_BYTES = 512  # the compiler adds a little code that has no table


def keeps_frame_pointers(elf: Elf, has_link_register: bool) -> bool:
    tables = UnwindTables([elf], "", is_program=False)
    machine, table = tables.machine, tables.eh_frame
    if not (machine and machine.frame_record) or (machine.link and not has_link_register):
        return False
    is_go = bool(elf.section(b".gopclntab"))  # Go always keeps them, and has no table
    if table is None:
        return is_go
    try:
        if not (is_go or _covers_code(table, elf)):
            return False
        fdes = map(table.fde, range(0, len(table), len(table) // _FUNCTIONS_READ + 1))
        kept = [_keeps_frame(fde, machine) for fde in fdes if fde.end - fde.start > _STUB_BYTES]
    except (BadTableError, BadElfError):
        return False
    return sum(kept) >= _KEPT_SHARE * len(kept)


def _covers_code(table: CallFrameTable, elf: Elf) -> bool:
    """A binary that was built with no tables still has those of the C library's start-up code."""
    text = elf.section(b".text")
    if text is None:
        return len(table) >= _FUNCTIONS_READ
    first, last = text.address, text.address + text.size
    found = map(table.find, range(first, last, text.size // _FUNCTIONS_READ + 1))
    covered = [
        bool(fde) or min(end, last) - max(start, first) < _START_UP_BYTES
        for start, end, fde in found
    ]
    return sum(covered) >= _KEPT_SHARE * len(covered)


def _keeps_frame(fde: Fde, machine: Machine) -> bool:
    rules = list(all_rules(fde))
    if any(rule.is_outermost or rule.is_signal or rule.cfa_expression for rule in rules):
        return True  # the program's start, a trampoline or the PLT
    if machine.link is None:
        return any(rule.cfa_register == machine.fp for rule in rules)
    # A function that leaves its return address in the link register needs no record.
    slots = [(rule.slot_offset(machine.fp), rule.slot_offset(machine.link)) for rule in rules]
    return all(at is None or fp_at == at - machine.word_bytes for fp_at, at in slots)
