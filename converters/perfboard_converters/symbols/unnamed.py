"""Telling a stripped binary's functions apart, by the bounds that its unwind tables give."""

from perfboard_converters.symbols.elf import BadElfError, Elf
from perfboard_converters.symbols.ranges import Symbol
from perfboard_converters.unwind.rules import BadTableError
from perfboard_converters.unwind.tables import UnwindTables


class UnnamedFunctions:
    """By link-time address. A name is how far the function is from the image's start: `+0x4f10`.

    For a library, or a program that is position-independent, that is the address that nm shows.
    """

    def __init__(self, tables: UnwindTables, elf: Elf) -> None:
        self._tables = tables
        self._base = elf.image_base

    def find(self, address: int) -> Symbol:
        try:
            start, end, function = self._tables.function_at(address)
        except (BadTableError, BadElfError):
            return address, address + 1, ""
        return start, end, "" if function is None else f"+{function - self._base:#x}"
