"""What a caller can ask of a reader."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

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
