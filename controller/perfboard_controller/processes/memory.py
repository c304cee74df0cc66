"""How much memory a target's processes hold."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from perfboard_controller.processes import procfs
from perfboard_controller.processes.procfs import ProcessStat

_SIZE = re.compile(r"\n(VmRSS|RssAnon|VmSwap):\s+(\d+) kB")


class HeldMemory(NamedTuple):
    resident_bytes: int
    anonymous_bytes: int | None  # in RAM or swapped out; a kernel before 4.5 does not say


def parse_held_memory(status: str) -> HeldMemory | None:
    """None for a kernel thread, and for a thread that has ended."""
    sizes = {name: int(kib) * 1024 for name, kib in _SIZE.findall(status)}
    if "VmRSS" not in sizes:
        return None
    anonymous = sizes["RssAnon"] + sizes.get("VmSwap", 0) if "RssAnon" in sizes else None
    return HeldMemory(sizes["VmRSS"], anonymous)


def _read(process: ProcessStat) -> HeldMemory | None:
    held = parse_held_memory(procfs.read_text(f"/proc/{process.pid}/status"))
    if held is None and process.threads > 1:  # its first thread has ended, and others go on
        paths = (f"/proc/{process.pid}/task/{t}/status" for t in procfs.list_tids([process.pid]))
        return next(filter(None, map(parse_held_memory, map(procfs.read_text, paths))), None)
    return held


class MemoryGauge:
    """`status` is slow to read, so it is read only when a process's `stat` hints at a change."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, ...], HeldMemory | None] = {}

    def total(self, processes: Iterable[ProcessStat]) -> HeldMemory | None:
        """None if none of them is left."""
        before, self._known = self._known, {}
        for each in processes:
            # At a limit, new pages only displace others: hence also after each second of CPU time.
            cpu_s = each.own_ticks // procfs.TICKS_PER_S
            hint = (each.pid, each.start_ticks, each.resident_pages, cpu_s)
            is_known = hint in before and each.resident_pages
            self._known[hint] = before[hint] if is_known else _read(each)
        held = [each for each in self._known.values() if each]
        if not held:
            return None
        anonymous = [each.anonymous_bytes for each in held if each.anonymous_bytes is not None]
        resident_bytes = sum(each.resident_bytes for each in held)
        return HeldMemory(resident_bytes, sum(anonymous) if anonymous else None)
