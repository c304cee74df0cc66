"""Unwinds a recording on its way to the flash, in a process of its own.

`worker_messages.py` has its argument and its output. It reads `perf record -o -` until that ends,
so it finishes its file even if the daemon has been killed. Or else it reads a snapshot in RAM.
"""

import contextlib
import fcntl
import gc
import os
import signal
import sys
import time
from pathlib import Path
from typing import BinaryIO

import msgspec

from perfboard_controller.worker_messages import TOO_MANY_WAITS, UNWINDER_NAME, UnwinderTask
from perfboard_converters.unwind_recording import Round, unwind_snapshot, unwind_stream
from perfboard_core.errors import PerfboardError

_PIPE_BYTES = 1 << 20  # the most that any user may ask for
_BURST_S = 3  # of waits at the highest rate, which may all come at once


class _WaitLimit:
    """Ends the process if waits come faster than they may be unwound, or any is lost."""

    def __init__(self, most_per_s: float) -> None:
        self._most_per_s = most_per_s
        self._spare = _BURST_S * most_per_s
        self._count, self._time_s = 0, time.monotonic()

    def check(self, so_far: Round) -> None:
        now_s = time.monotonic()
        self._spare += (now_s - self._time_s) * self._most_per_s - (so_far.wait_count - self._count)
        self._spare = min(self._spare, _BURST_S * self._most_per_s)
        self._count, self._time_s = so_far.wait_count, now_s
        if self._spare < 0 or so_far.has_lost:
            sys.exit(TOO_MANY_WAITS)


def _unwind_live(task: UnwinderTask, output: BinaryIO) -> None:
    with contextlib.suppress(OSError):
        fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(UNWINDER_NAME)
    limit = _WaitLimit(task.most_waits_per_s) if task.most_waits_per_s else None
    with contextlib.suppress(BrokenPipeError):
        os.write(1, b"ready\n")
    on_round = limit.check if limit else lambda _: None
    with open(0, "rb", closefd=False) as source:
        unwind_stream(source, output, on_round, task.target_pids)


def main() -> None:
    task = msgspec.json.decode(sys.argv[1], type=UnwinderTask)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # perf gets it too, and then ends the stream
    gc.freeze()
    os.umask(0o077)  # as perf makes its own files
    try:
        with open(task.output, "wb") as output:
            if task.snapshot:
                from perfboard_converters.assessment.coverage import rings_whole_from_ns

                rings = unwind_snapshot(Path(os.fsdecode(task.snapshot)), output)
                print(rings_whole_from_ns(rings.to_metadata(), task.ring_bytes))
            else:
                _unwind_live(task, output)
    except (PerfboardError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
