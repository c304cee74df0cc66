"""The folder that `perf record --threads` makes: `data`, and a `data.N` for each CPU's buffer.

`data` has the header and what perf noted itself. The others hold only records.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from perfboard_converters.readers.perf_data.header import Header
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_core.diagnostics import Diagnostic, skipped
from perfboard_core.errors import InputError

_PART = re.compile(r"data\.(0|[1-9]\d{0,5})", re.ASCII)
_COPY_ALL = "copy the whole folder, and name that"


@contextmanager
def open_parts(
    path: Path, header: Header, warn: Callable[[Diagnostic], None]
) -> Iterator[list[RecordScanner]]:
    """A scanner for each part beside this `data`. There are none for an ordinary recording.

    Missing parts are reported at the end, since a record of `data` says how many there were.
    """
    parts = _find_parts(path.parent) if header.has_parts else {}
    with ExitStack() as files:
        scanners = []
        for part in parts.values():
            try:
                stream = files.enter_context(part.open("rb"))
            except OSError as error:
                raise InputError(f"cannot read {part.name}: {error.strerror}") from error
            extent = replace(header, data_start=0, data_end=part.stat().st_size)
            scanners.append(RecordScanner(stream, extent))
        yield scanners
    expected = max(header.buffer_count, max(parts, default=-1) + 1)
    if missing := expected - len(parts):
        first = next(number for number in range(expected) if number not in parts)
        more = f" and {missing - 1} more" if missing > 1 else ""
        message = f"some CPUs' samples are missing, as the folder has no data.{first}{more}"
        warn(skipped(message, _COPY_ALL, subject="missing parts"))


def _find_parts(folder: Path) -> dict[int, Path]:
    found = {
        int(m[1]): p for p in folder.iterdir() if (m := _PART.fullmatch(p.name)) and p.is_file()
    }
    if not found:
        raise InputError(
            "it is from `perf record --threads`, and the files data.0, data.1 and so on, which "
            f"hold its samples, are not beside it: {_COPY_ALL}"
        )
    return dict(sorted(found.items()))
