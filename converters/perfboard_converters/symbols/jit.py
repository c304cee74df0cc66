"""The `perf-PID.map` files in which Node, Python and Java list the code that they generate."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from perfboard_converters.model import MissingSymbols
from perfboard_converters.symbols.dso import Dso
from perfboard_converters.symbols.files import FileFinder, SymbolFiles
from perfboard_converters.symbols.ranges import listed_symbols
from perfboard_core.diagnostics import skipped

MAX_MAP_BYTES = 256 << 20
_MAX_LINE_BYTES = 1 << 16
_LINE = re.compile(rb"(?:0x)?([0-9a-fA-F]{1,16}) +(?:0x)?([0-9a-fA-F]{1,16}) +(.*\S)")


def find_jit_map(dso: Dso, files: FileFinder, saved: bool) -> SymbolFiles:
    pid = dso.first_mapping.pid
    candidates = list(files.under_symfs(f"/tmp/perf-{pid}.map"))
    # On another machine, or later, that pid is another process.
    if files.host.may_be_here and not saved:
        candidates += [*_in_container(pid), Path(f"/tmp/perf-{pid}.map")]
    for path in candidates:
        with suppress(OSError):
            status = path.lstat()  # anyone may write to /tmp, so a link is not followed
            if not stat.S_ISREG(status.st_mode):
                continue
            if status.st_size <= MAX_MAP_BYTES:
                files.used_unchecked |= saved  # a map has no build id to check it by
                return SymbolFiles([listed_symbols(_entries(path))])
            message = f"{path} was not used: it is larger than {MAX_MAP_BYTES >> 20} MiB"
            files.warn(skipped(message, "restart the process, so that it writes a new map"))
    return SymbolFiles(missing=MissingSymbols.NO_JIT_MAP)


def _in_container(pid: int) -> Iterator[Path]:
    """A contained process writes to its own /tmp, under the pid that it sees."""
    with suppress(OSError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        inner = re.search(rb"(?m)^NSpid:.*\s(\d+)$", status)
        yield Path(f"/proc/{pid}/root/tmp/perf-{int(inner[1]) if inner else pid}.map")


def _entries(path: Path) -> Iterator[tuple[int, int, str]]:
    careful = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | careful)) as stream:
        for line in iter(partial(stream.readline, _MAX_LINE_BYTES), b""):
            if entry := _LINE.match(line):
                start = int(entry[1], 16)
                yield start, start + int(entry[2], 16), entry[3].decode(errors="replace")
