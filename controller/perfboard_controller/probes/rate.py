"""Telling when a function's probes are hit too often."""

from typing import NamedTuple


class Excess(NamedTuple):
    hits_per_s: float
    limit_per_s: int
    after_s: float


class RateLimit:
    """A leaky bucket that holds a second's worth, so that a short burst is let through."""

    def __init__(self, limit_per_s: int, start_ns: int) -> None:
        self.start_ns = start_ns
        self.excess: Excess | None = None
        self._limit_per_s = limit_per_s
        self._burst_ns = 0  # when the bucket was last empty
        self._count = 0  # since then
        self._over_ns = 0

    def is_over_at(self, time_ns: int) -> bool:
        return self.excess is not None and time_ns >= self._over_ns

    def add(self, time_ns: int) -> None:
        allowed = (time_ns - self._burst_ns) * self._limit_per_s / 1e9
        if self._count <= allowed:
            self._burst_ns, self._count, allowed = time_ns, 0, 0
        self._count += 1
        if self._count > allowed + self._limit_per_s and self.excess is None:
            self._over_ns = time_ns
            hits_per_s = self._count * 1e9 / max(time_ns - self._burst_ns, 1)
            self.excess = Excess(
                hits_per_s, self._limit_per_s, max(time_ns - self.start_ns, 0) / 1e9
            )
