"""The last seconds of something that comes as lines, in a bounded amount of memory."""

import time
from collections import deque


class History:
    def __init__(self, keep_s: float, max_bytes: int) -> None:
        self._keep_s = keep_s
        self._max_bytes = max_bytes
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._size_bytes = 0
        self._crowded_out: deque[tuple[float, int]] = deque(maxlen=4096)

    def add(self, lines: bytes) -> None:
        now_s = time.monotonic()
        self._chunks.append((now_s, lines))
        self._size_bytes += len(lines)
        while self._chunks and (
            self._size_bytes > self._max_bytes or self._chunks[0][0] < now_s - self._keep_s
        ):
            added_s, oldest = self._chunks.popleft()
            self._size_bytes -= len(oldest)
            if added_s >= now_s - self._keep_s:
                self._crowded_out.append((added_s, len(oldest)))

    def since(self, start_s: float) -> bytes:
        return b"".join(lines for added_s, lines in self._chunks if added_s >= start_s)

    def lost_bytes_since(self, start_s: float) -> int:
        return sum(size for added_s, size in self._crowded_out if added_s >= start_s)
