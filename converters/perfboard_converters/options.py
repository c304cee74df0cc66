"""What a caller can ask of a reader."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perfboard_converters.symbols.debuginfod import Debuginfod
    from perfboard_converters.symbols.symbolizer import Symbolizer

Progress = Callable[[str, int, int | None], None]
"""Called now and then with a stage's name, the work done, and the whole if it is known."""


@dataclass(frozen=True)
class ReadOptions:
    symfs: tuple[Path, ...] = ()  # roots that hold the board's binaries or debug files
    lines: bool = False  # add source files, lines and inlined frames
    perf: str = "perf"  # for recordings that only `perf script` can decode
    run_pass: str | None = None  # which pass of a run folder; by default its main one
    progress: Progress | None = None
    save_symbols: bool = False  # on the board: write the symbol bundle beside a perf.data file
    updated_bundle_folder: Path | None = None  # for a copy of the bundle with the names found here
    debuginfod: Debuginfod | None = None  # for files that are not here; never set by the daemon
    keep_symbolizer: Callable[[Symbolizer], None] | None = None  # given it, for later look-ups


def host_debuginfod() -> Debuginfod | None:
    """The servers in DEBUGINFOD_URLS. Without any, no HTTP library is even imported."""
    if not os.environ.get("DEBUGINFOD_URLS", "").strip():
        return None
    from perfboard_converters.symbols.debuginfod import Debuginfod

    return Debuginfod(os.environ)
