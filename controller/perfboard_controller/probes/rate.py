"""Telling when probes are hit too often: one function's, or those of all together."""

from collections import Counter
from typing import NamedTuple

_JOINT_FACTOR = 2


class Excess(NamedTuple):
    hits_per_s: float
    limit_per_s: int
    after_s: float
    is_joint: bool = False  # the figures are those of all functions, of which it was the busiest


class _Bucket:
    """It leaks at the limit, and holds a second's worth, so that a short burst is let through."""

    def __init__(self, limit_per_s: int) -> None:
        self.limit_per_s = limit_per_s
        self.count = 0  # since it was last empty
        self._burst_ns = 0

    def add(self, time_ns: int) -> float | None:
        """The hits a second, if it overflows."""
        leaked = (time_ns - self._burst_ns) * self.limit_per_s / 1e9
        if self.count <= leaked:
            self._burst_ns, self.count, leaked = time_ns, 0, 0
        self.count += 1
        if self.count <= leaked + self.limit_per_s:
            return None
        return self.count * 1e9 / max(time_ns - self._burst_ns, 1)


class RateLimit:
    def __init__(self, limit_per_s: int, start_ns: int) -> None:
        self.start_ns = start_ns
        self.excess: Excess | None = None
        self._bucket = _Bucket(limit_per_s)
        self._over_ns = 0

    def is_over_at(self, time_ns: int) -> bool:
        return self.excess is not None and time_ns >= self._over_ns

    def add(self, time_ns: int) -> None:
        if self.excess is None and (hits_per_s := self._bucket.add(time_ns)):
            self.exceed(time_ns, hits_per_s, self._bucket.limit_per_s, is_joint=False)

    def exceed(self, time_ns: int, hits_per_s: float, limit_per_s: int, *, is_joint: bool) -> None:
        self._over_ns = time_ns
        after_s = max(time_ns - self.start_ns, 0) / 1e9
        self.excess = Excess(hits_per_s, limit_per_s, after_s, is_joint)


class JointLimit:
    """Many probes can slow a program so much that none of them reaches its own limit."""

    def __init__(self, own_limit_per_s: int) -> None:
        self._bucket = _Bucket(_JOINT_FACTOR * own_limit_per_s)
        self._shares: Counter[RateLimit] = Counter()  # of what is in the bucket

    def add(self, rate: RateLimit, time_ns: int) -> None:
        """Counts a hit against both limits."""
        bucket = self._bucket
        rate.add(time_ns)
        if rate.excess:
            bucket.count -= self._shares.pop(rate, 0)
            return
        hits_per_s = bucket.add(time_ns)
        if bucket.count == 1:
            self._shares.clear()
        self._shares[rate] += 1
        if hits_per_s:
            ((busiest, _),) = self._shares.most_common(1)
            busiest.exceed(time_ns, hits_per_s, bucket.limit_per_s, is_joint=True)
            bucket.count -= self._shares.pop(busiest)
