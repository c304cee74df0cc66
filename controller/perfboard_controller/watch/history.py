"""The last seconds of something that comes as lines, in a bounded amount of memory."""

import time
from collections import deque


class History:
    """What it keeps has no gaps, across which a begin would be paired with the wrong end."""

    def __init__(self, keep_s: float, max_bytes: int) -> None:
        self._keep_s = keep_s
        self._max_bytes = max_bytes
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._size_bytes = 0
        self._crowded_out: deque[tuple[float, int]] = deque(maxlen=4096)
        self._trigger_ns: int | None = None
        self._after_trigger_bytes = 0
        self._is_full = False

    def add(self, lines: bytes, *, trigger_ns: int | None = None) -> float:
        """Returns the time of their arrival.

        The oldest lines make room. After a trigger (at `trigger_ns`) they give up only half of it,
        and then the newest are dropped, so what stays is nearest to the trigger.
        """
        now_s = time.monotonic()
        if trigger_ns != self._trigger_ns:
            if self._is_full:
                self._chunks.clear()
                self._size_bytes = 0
            self._after_trigger_bytes, self._is_full = 0, False
            self._trigger_ns = trigger_ns
        if trigger_ns is not None:
            self._after_trigger_bytes += len(lines)
            self._is_full |= (
                self._after_trigger_bytes > self._max_bytes // 2
                and self._size_bytes + len(lines) > self._max_bytes
            )
        if self._is_full:
            self._crowded_out.append((now_s, len(lines)))
            return now_s
        self._chunks.append((now_s, lines))
        self._size_bytes += len(lines)
        while self._chunks and (
            self._size_bytes > self._max_bytes or self._chunks[0][0] < now_s - self._keep_s
        ):
            added_s, oldest = self._chunks.popleft()
            self._size_bytes -= len(oldest)
            if added_s >= now_s - self._keep_s:
                self._crowded_out.append((added_s, len(oldest)))
        return now_s

    def since(self, start_s: float) -> bytes:
        return b"".join(lines for added_s, lines in self._chunks if added_s >= start_s)

    def extent_since(self, start_s: float) -> tuple[float, float]:
        """When the first and the last lines of `since` arrived."""
        times_s = [added_s for added_s, _ in self._chunks if added_s >= start_s]
        return (times_s[0], times_s[-1]) if times_s else (0, 0)

    def lost_bytes_since(self, start_s: float) -> int:
        return sum(size for added_s, size in self._crowded_out if added_s >= start_s)
