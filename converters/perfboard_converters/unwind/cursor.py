"""Reading DWARF's numbers."""

from perfboard_converters.unwind.rules import BadTableError

OMITTED, PC_RELATIVE = 0xFF, 0x10
_ULEB, _SLEB, _SIGNED = 1, 9, 8
_FIXED_BYTES = {2: 2, 3: 4, 4: 8}
_LONGEST_LEB_BITS = 70


class Cursor:
    """Reading past the end raises BadTableError."""

    __slots__ = ("address", "at", "data", "word_bytes")

    def __init__(self, data: bytes, word_bytes: int, address: int = 0) -> None:
        self.data = data
        self.word_bytes = word_bytes
        self.address = address  # of the first byte
        self.at = 0

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise BadTableError
        return self.data[start : self.at]

    def number(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def leb(self, signed: bool = False) -> int:
        if not signed and self.at < len(self.data) and (byte := self.data[self.at]) < 0x80:
            self.at += 1  # nearly all are this short
            return byte
        value = bits = 0
        while self.at < len(self.data) and bits < _LONGEST_LEB_BITS:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 0x7F) << bits
            bits += 7
            if byte < 0x80:
                return value - (1 << bits) if signed and byte & 0x40 else value
        raise BadTableError

    def block(self) -> bytes:
        return self.take(self.leb())

    def pointer(self, encoding: int) -> int:
        """In one of the encodings of .eh_frame. An indirect one is not followed."""
        here, form, base = self.address + self.at, encoding & 15, encoding & 0x70
        if form in (_ULEB, _SLEB):
            value = self.leb(form == _SLEB)
        else:
            size = _FIXED_BYTES.get(form & 7, self.word_bytes)
            value = self.number(size, bool(form & _SIGNED))
        if base not in (0, PC_RELATIVE):
            raise BadTableError
        return (value + here if base else value) & (1 << 8 * self.word_bytes) - 1
