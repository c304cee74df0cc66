"""What reading an input found out about its binaries, kept so that a page can annotate them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from perfboard_converters.options import ReadOptions

if TYPE_CHECKING:
    from perfboard_converters.symbols.symbolizer import Symbolizer


class KeptCode:
    """Read one input with `read_options`. `symbolizer` stays None if that has no addresses."""

    def __init__(self, options: ReadOptions, source_folders: Sequence[Path] = ()) -> None:
        self.symbolizer: Symbolizer | None = None
        self.source_folders = source_folders
        self._downloads = None
        if options.debuginfod:
            from perfboard_analyzer.downloads import OptionalDownloads

            self._downloads = OptionalDownloads(options.debuginfod)
        self.read_options = dataclasses.replace(
            options, keep_symbolizer=self._keep, debuginfod=self._downloads
        )

    def _keep(self, symbolizer: Symbolizer) -> None:
        self.symbolizer = symbolizer

    def stop_downloads(self) -> None:
        """A library's debug file can take minutes, which only a question about it is worth."""
        if self._downloads:
            self._downloads.servers = None
