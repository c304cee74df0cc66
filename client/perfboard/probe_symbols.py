"""Finding probed functions under --symfs, for binaries that are stripped on the board.

Only the board knows which builds its target runs. So every file that has the function is offered,
with its build id, and the board takes the one that matches.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from perfboard.errors import BoardError
from perfboard_converters.symbols.dso import shown_path
from perfboard_converters.symbols.elf import SHT_SYMTAB, BadElfError, Elf, open_elf
from perfboard_converters.symbols.functions import UnusableFunctionError, find_function
from perfboard_core.probes import MAX_HOST_SYMBOLS, HostSymbol, parse_probe


def find_host_symbols(probes: Iterable[str], symfs: Sequence[Path]) -> tuple[HostSymbol, ...]:
    names = list(map(parse_probe, probes))
    found: dict[tuple[str, str], HostSymbol] = {}
    for elf in _files_with_symbols(symfs):
        file = shown_path(os.path.basename(str(elf.source)))
        for name in names:
            symbol = HostSymbol(name.function, file, elf.build_id)
            with contextlib.suppress(BadElfError):
                try:
                    symbol.code = find_function([elf], name.function)
                except UnusableFunctionError as error:
                    symbol.problem = error.args
                if symbol.code or symbol.problem:
                    found.setdefault((name.function, elf.build_id), symbol)
    if len(found) > MAX_HOST_SYMBOLS:
        raise BoardError(
            f"--symfs has {len(found)} builds with the probed functions, and the limit is "
            f"{MAX_HOST_SYMBOLS}: give a folder with only the binaries that are probed"
        )
    return tuple(found.values())


def _files_with_symbols(symfs: Sequence[Path]) -> Iterator[Elf]:
    for root in symfs:
        for folder, _, files in os.walk(root):
            for name in sorted(files):
                elf = open_elf(Path(folder, name))
                # The board could not match a file with no build id, and would refuse the request.
                if elf and elf.build_id and elf.segments and elf.table(SHT_SYMTAB):
                    yield elf
