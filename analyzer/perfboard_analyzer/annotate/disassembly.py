"""Machine code as instructions, by capstone."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from perfboard_converters.symbols.elf import EM_386, EM_AARCH64, EM_ARM, EM_X86_64, Elf
from perfboard_converters.symbols.elf_symbols import arm_code_marks

UNDECODED = "(unknown)"

_ARM, _THUMB, _A64, _DATA, _X86_64, _X86_32 = "a", "t", "x", "d", "x86-64", "i386"
_USUAL_SETS = {EM_X86_64: _X86_64, EM_386: _X86_32, EM_AARCH64: _A64, EM_ARM: ""}
_STEP_BYTES = {_ARM: 4, _THUMB: 2, _A64: 4, _X86_64: 1, _X86_32: 1}
_BLOCK_BYTES = 4096  # capstone decodes all that it is given, even if the start is all that is used
_CONDITION = "(?:eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
_CALL = re.compile(rf"(?:\w+ )?call|(?:blx?{_CONDITION}|blra?[ab]?z?)\b")
_DIRECT_BRANCH = re.compile(
    rf"(?:(?:\w+ )?(?:call|j)\w*|b(?:lx?)?\.?{_CONDITION}(?:\.w)?|[ct]bn?z .*,) #?(0x[0-9a-f]+)"
)
_LITERAL_LOAD = re.compile(r"(v?ldr\S*) (\w+),.* \[pc(?:, #(0x[0-9a-f]+|\d+))?\]")


class NoDisassemblerError(Exception):
    """Its arguments are the reason and the remedy."""


class Instruction(NamedTuple):
    address: int
    size_bytes: int
    text: str

    @property
    def is_call(self) -> bool:
        return bool(_CALL.match(self.text))

    @property
    def is_system_call(self) -> bool:
        return self.text.startswith(("syscall", "svc", "int $0x80"))

    @property
    def target(self) -> int | None:
        """Of a direct call or jump."""
        branch = _DIRECT_BRANCH.fullmatch(self.text)
        return int(branch[1], 16) if branch else None


_Decoder = Callable[[bytes, int], Iterable[tuple[int, int, str, str]]]


class Disassembler:
    def __init__(self, files: list[Elf]) -> None:
        """`files` are a binary and its debug files, whose symbols tell code from data."""
        machine = files[0].machine
        if machine not in _USUAL_SETS:
            reason = f"its ELF machine is {machine}, and only x86 and Arm code is disassembled"
            raise NoDisassemblerError(reason, "look the addresses up with the toolchain's objdump")
        self._decoders = _capstone_decoders()
        self._usual_set = _USUAL_SETS[machine]
        self._is_big_endian = files[0].order == ">"  # its data only: Arm code is little-endian
        self._marks = arm_code_marks(files) if machine in (EM_ARM, EM_AARCH64) else {}
        self._has_data_marks = _DATA in self._marks.values()
        self._marked = sorted(self._marks)
        self.guessed_set = ""  # "ARM" or "Thumb", once there was code that no symbol describes

    def decode(self, code: bytes, start: int, sampled: Iterable[int]) -> list[Instruction]:
        """Every byte is in one of them. One is known to start at each `sampled` address."""
        end = start + len(code)
        known_starts = sorted({at for at in sampled if start < at < end})
        inside = self._marked[
            bisect_right(self._marked, start) : bisect_right(self._marked, end - 1)
        ]
        instructions: list[Instruction] = []
        for first, after in zip([start, *inside], [*inside, end], strict=True):
            part = code[first - start : after - start]
            kind = self._kind_at(first) or self._guess_set(part, first, known_starts)
            if kind == _DATA:
                instructions += self._data(part, first)
            else:
                instructions += self._code(kind, part, first, known_starts)
        return instructions

    def _kind_at(self, address: int) -> str:
        if address in self._marks:
            return self._marks[address]
        # With only exported names, the mark before an address may be of any other function.
        before = bisect_right(self._marked, address)
        is_told = before and self._has_data_marks and not self._usual_set
        return self._marks[self._marked[before - 1]] if is_told else self._usual_set

    def _guess_set(self, code: bytes, start: int, known_starts: list[int]) -> str:
        """Most ARM instructions are unconditional, and so have 0xE in their top bits."""
        tops = code[3::4]
        is_aligned = not any(at % 4 for at in (start, *known_starts) if at < start + len(code))
        is_arm = is_aligned and 2 * sum(top >> 4 == 0xE for top in tops) > len(tops)
        self.guessed_set = "ARM" if is_arm else "Thumb"
        return _ARM if is_arm else _THUMB

    def _data(self, data: bytes, start: int) -> Iterator[Instruction]:
        for at in range(0, len(data), 4):
            word = data[at : at + 4]
            value = int.from_bytes(word, "big" if self._is_big_endian else "little")
            name = {4: ".word", 2: ".short"}.get(len(word), ".bytes")
            yield Instruction(start + at, len(word), f"{name} 0x{value:0{2 * len(word)}x}")

    def _code(
        self, kind: str, code: bytes, start: int, known_starts: list[int]
    ) -> Iterator[Instruction]:
        """After bytes that are no instruction, a sampled address puts the decoder back in step."""
        at, end = start, start + len(code)
        literals: set[int] = set()  # constants among ARM code, which symbols may not mark
        while at < end:
            began = at
            if at in literals and at not in known_starts:
                size = min(4, _room(known_starts, at, end))
                yield from self._data(code[at - start : at - start + size], at)
                at += size
                continue
            block = code[at - start : at - start + _BLOCK_BYTES]
            for _, size, mnemonic, operands in self._decoders[kind](block, at):
                if size > _room(known_starts, at, end) or (at > began and at in literals):
                    break
                instruction = Instruction(at, size, f"{mnemonic} {operands}".rstrip())
                if kind in (_ARM, _THUMB):
                    literals.update(_literals_loaded(instruction, kind))
                yield instruction
                at += size
            if at == began:
                size = min(_STEP_BYTES[kind], _room(known_starts, at, end))
                yield Instruction(at, size, f"{UNDECODED} {block[:size].hex(' ')}")
                at += size


def _room(known_starts: list[int], address: int, end: int) -> int:
    following = bisect_right(known_starts, address)
    return min([end, *known_starts[following : following + 1]]) - address


def _literals_loaded(instruction: Instruction, kind: str) -> list[int]:
    load = _LITERAL_LOAD.fullmatch(instruction.text)
    if not load:
        return []
    address = (instruction.address + (4 if kind == _THUMB else 8) & ~3) + int(load[3] or "0", 0)
    is_double = load[1].startswith("ldrd") or load[2].startswith("d")
    return [address, address + 4] if is_double else [address]


def _capstone_decoders() -> dict[str, _Decoder]:
    try:
        import capstone
    except ImportError as error:  # it has no wheel for a 32-bit board, so it is not required there
        raise NoDisassemblerError(
            "the capstone package is not installed",
            "run `pip install capstone`, or annotate on an x86-64 or arm64 host",
        ) from error
    arm = capstone.CS_ARCH_ARM
    engines = {
        _X86_64: capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64),
        _X86_32: capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_32),
        _A64: capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
        _ARM: capstone.Cs(arm, capstone.CS_MODE_ARM),
        _THUMB: capstone.Cs(arm, capstone.CS_MODE_THUMB),
    }
    for kind in (_X86_64, _X86_32):
        engines[kind].syntax = capstone.CS_OPT_SYNTAX_ATT  # as perf, gdb and objdump show it
    return {kind: engine.disasm_lite for kind, engine in engines.items()}
