"""How much unwinding other programs get, where every CPU is recorded for the sake of a target."""

import time
from collections.abc import Collection

_CPU_SHARE = 0.03
_BURST_S = 0.2  # enough for the tables of a few programs


class Bystanders:
    """They matter only as causes, and must not cost the target its own stacks."""

    def __init__(self, target_pids: Collection[int]) -> None:
        self.target_pids = frozenset(target_pids)
        self._spare_s, self._time_s = _BURST_S, time.monotonic()

    def can_afford(self) -> bool:
        now_s = time.monotonic()
        self._spare_s = min(self._spare_s + (now_s - self._time_s) * _CPU_SHARE, _BURST_S)
        self._time_s = now_s
        return self._spare_s > 0

    def charge(self, cpu_s: float) -> None:
        self._spare_s -= cpu_s
