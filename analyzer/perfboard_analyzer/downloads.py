"""debuginfod's servers, in a form that can be turned off after the symbolizer was given them."""

from pathlib import Path

from perfboard_converters.symbols.debuginfod import Debuginfod, ElfKind, Warn
from perfboard_converters.symbols.elf import Elf


class OptionalDownloads(Debuginfod):
    def __init__(self, servers: Debuginfod) -> None:
        self.servers: Debuginfod | None = servers

    def find_elf(self, build_id: str, kind: ElfKind, warn: Warn) -> Elf | None:
        return self.servers.find_elf(build_id, kind, warn) if self.servers else None

    def find_source(self, build_id: str, file: str, warn: Warn) -> Path | None:
        return self.servers.find_source(build_id, file, warn) if self.servers else None
