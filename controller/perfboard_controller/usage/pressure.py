"""Pressure stall information: the share of the time in which tasks waited for a resource."""

import re
from pathlib import Path

from perfboard_controller.processes.procfs import read_text

Shares = dict[str, float | None]

# The file and the line of each figure. For the whole board, the CPU's `full` is undefined.
_NAMES = {
    "cpu": {"some": "cpu"},
    "memory": {"some": "memory", "full": "memory_full"},
    "io": {"some": "io", "full": "io_full"},
}
_TOTAL = re.compile(r"^(some|full) .*\btotal=(\d+)$", re.MULTILINE)


def parse_stalls_us(text: str) -> dict[str, int]:
    """Since boot, by `some` and `full`. The kernel's averages lag by ten seconds or more."""
    return {line: int(total) for line, total in _TOTAL.findall(text)}


class Pressure:
    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._stalls_us: dict[str, int] = {}

    def read(self, elapsed_s: float | None) -> Shares:
        """Percentages of the time since the last reading; unknown if that time is None.

        It is empty without CONFIG_PSI, and with `psi=0`, under which the files cannot be read.
        """
        before, self._stalls_us = self._stalls_us, {}
        for file, names in _NAMES.items():
            found = parse_stalls_us(read_text(f"{self._folder}/{file}"))
            self._stalls_us |= {name: found[line] for line, name in names.items() if line in found}
        shares: Shares = dict.fromkeys(self._stalls_us)
        for name, stall_us in self._stalls_us.items():
            if elapsed_s and stall_us >= before.get(name, stall_us + 1):
                shares[name] = round(min(100.0, (stall_us - before[name]) / 1e4 / elapsed_s), 1)
        return shares
