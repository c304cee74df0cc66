"""A binary's bytes by their link-time addresses, read a block at a time."""

from functools import lru_cache

from perfboard_converters.symbols.elf import PT_LOAD, Elf
from perfboard_converters.unwind.rules import BadTableError

_BLOCK_BYTES = 1 << 14
_CACHED_BLOCKS = 256  # for all binaries together


class Image:
    def __init__(self, elf: Elf) -> None:
        self.elf = elf
        self._loads = [each for each in elf.programs if each.type == PT_LOAD]

    def read(self, address: int, size: int) -> bytes:
        """Fewer bytes if the segment ends first. Raises BadElfError if the file has gone."""
        for load in self._loads:
            if 0 <= (at := address - load.address) < load.file_size:
                size = min(size, load.file_size - at)
                within = at % _BLOCK_BYTES
                if within + size > _BLOCK_BYTES:
                    return self.elf.read(load.offset + at, size)
                block_size = min(_BLOCK_BYTES, load.file_size - at + within)
                block = _read_block(self.elf, load.offset + at - within, block_size)
                return block[within : within + size]
        return b""

    def read_before(self, address: int, size: int) -> bytes:
        """Fewer bytes if the segment begins later."""
        reaches = (address - load.address for load in self._loads)
        size = min(size, min((reach for reach in reaches if reach >= 0), default=0))
        return self.read(address - size, size)

    def read_all(self, address: int, size: int) -> bytes:
        data = self.read(address, size)
        if len(data) != size:
            raise BadTableError
        return data


@lru_cache(_CACHED_BLOCKS)
def _read_block(elf: Elf, offset: int, size: int) -> bytes:
    return elf.read(offset, size)
