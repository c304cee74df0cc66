"""What differs between architectures: registers, calls, and the frames that the kernel builds."""

import re
from typing import Literal, NamedTuple

from perfboard_converters.symbols.elf import EM_AARCH64, EM_ARM, EM_X86_64
from perfboard_converters.unwind.rules import Rule, stored_at


class Machine(NamedTuple):
    """Registers have DWARF's numbers."""

    elf_machine: int
    word_bytes: int
    sp: int
    fp: int
    pc: int
    link: int | None  # None where a call pushes the return address
    # Code with no table, by its first bytes: each way of returning from a signal handler.
    signal_returns: tuple[tuple[bytes, Rule], ...]
    frameless: Rule  # for a function that has not touched the stack
    frame_record: Rule | None  # for one that keeps a frame pointer
    plt_header: tuple[bytes, int, Rule] | None = None  # its push, its size, and the rule after that

    @property
    def word_format(self) -> Literal["Q", "I"]:
        return "Q" if self.word_bytes == 8 else "I"


def _signal_frame(sp: int, pc: int, word_bytes: int, first_at: int, order: range | bytes) -> Rule:
    """The kernel saves the interrupted registers in this order, above the handler's frame."""
    offsets = {register: first_at + word_bytes * slot for slot, register in enumerate(order)}
    return Rule(sp, 0, pc, stored_at(offsets), is_signal=True)


_X86_SIGNAL = _signal_frame(7, 16, 8, 40, bytes([*range(8, 16), 5, 4, 6, 3, 1, 0, 2, 7, 16]))
X86_64 = Machine(
    EM_X86_64,
    word_bytes=8,
    sp=7,
    fp=6,
    pc=16,
    link=None,
    signal_returns=((bytes.fromhex("48c7c00f000000 0f05"), _X86_SIGNAL),),
    frameless=Rule(7, 8, 16, stored_at({16: -8})),
    frame_record=Rule(6, 16, 16, stored_at({6: -16, 16: -8})),
)

AARCH64 = Machine(
    EM_AARCH64,
    word_bytes=8,
    sp=31,
    fp=29,
    pc=32,
    link=30,
    signal_returns=(
        (bytes.fromhex("681180d2 010000d4"), _signal_frame(31, 32, 8, 312, range(33))),
    ),
    frameless=Rule(31, 0, 30),
    frame_record=Rule(29, 16, 30, stored_at({29: -16, 30: -8})),
    plt_header=(bytes.fromhex("f07bbfa9"), 20, Rule(31, 16, 30, stored_at({30: -8}))),
)

_ARM_SIGNAL, _ARM_RT_SIGNAL = (_signal_frame(13, 15, 4, at, range(16)) for at in (32, 160))
ARM = Machine(
    EM_ARM,
    word_bytes=4,
    sp=13,
    fp=7,  # Thumb's. The few ARM functions that need one use r11
    pc=15,
    link=14,
    signal_returns=tuple(
        (bytes.fromhex(code.format(system_call)), rule)
        for system_call, rule in (("77", _ARM_SIGNAL), ("ad", _ARM_RT_SIGNAL))
        for code in ("{}70a0e3 000000ef", "{}27 00df", "4ff0{}07 00df")
    ),
    frameless=Rule(13, 0, 14),
    frame_record=None,  # compilers disagree on its layout, and Thumb code has none
    plt_header=(bytes.fromhex("04e02de5"), 16, Rule(13, 4, 14, stored_at({14: -4}))),
)

MACHINES = {machine.elf_machine: machine for machine in (X86_64, AARCH64, ARM)}

LONGEST_CALL_BYTES = 8
# `call rel32`, then `call r/m64` by the length of its operand.
_X86_CALL = re.compile(
    rb"(\xe8....|\xff([\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x53\x55-\x57].|\x54.."
    rb"|[\x15\x90-\x93\x95-\x97]....|[\x14\x94].....))\Z",
    re.DOTALL,
)


def direct_call_distance(machine: Machine, code: bytes) -> int | None:
    """From the end of these 5 bytes to the function that they call. Only for 64-bit machines."""
    last = int.from_bytes(code[1:], "little", signed=True)
    if machine is X86_64 and code.startswith(b"\xe8"):
        return last
    if machine is AARCH64 and last >> 26 & 63 == 0b100101:
        return 4 * ((last & 0x1FFFFFF) - (last & 0x2000000)) - 4
    return None


def ends_in_call(machine: Machine, code: bytes, is_thumb: bool) -> bool:
    """Whether the last instruction of these LONGEST_CALL_BYTES is a call."""
    if machine is X86_64:
        return bool(_X86_CALL.search(code))
    last, before = (int.from_bytes(code[at : at + 4], "little") for at in (4, 0))
    if machine is AARCH64:  # bl, and blr with or without authentication
        return last >> 26 == 0b100101 or last & 0xFEFFF000 == 0xD63F0000
    if is_thumb:  # bl and blx, or blx with a register
        return last & 0xC000F800 == 0xC000F000 or last >> 16 & 0xFF87 == 0x4780
    is_direct = last >> 24 & 15 == 11 or last >> 25 == 0x7D
    return is_direct or last & 0x0FFFFFF0 == 0x012FFF30 or before & 0x0FFFFFFF == 0x01A0E00F
