"""Rewriting perf's stream as it comes: the order of its records, and what is remembered."""

import io
import platform
import random
import struct
import tracemalloc

from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.header import read_header
from perfboard_converters.unwind_recording import unwind_stream
from tests.perf_data.crafted import FIELDS, ROUND, comm, fork, note, raw, sample, tracing_data

ALL_REGISTERS = {"x86_64": 0xFF0FFF, "aarch64": (1 << 33) - 1}.get(platform.machine(), 0xFFFF)


def stream(*parts):
    fields = FIELDS | layout.REGS_USER | layout.STACK_USER
    head = (layout.SOFTWARE, 96, 0, 1000, fields, 0, layout.SAMPLE_ID_ALL)
    attribute = struct.pack("<IIQQQQQ32xQI4x", *head, ALL_REGISTERS, 8192)
    start = b"PERFILE2" + struct.pack("<Q", 16) + raw(records.ATTRIBUTE, attribute)
    return io.BytesIO(start + b"".join(parts))


def kernel_sample(time_ns):
    """It has neither registers nor a stack."""
    return raw(records.SAMPLE, sample(time_ns, 7, 1 << 63, kernel=True)[8:] + bytes(16), 1)


def rounds_of_times(output):
    output.seek(0)
    header, data = read_header(output), output.getvalue()
    at, rounds = header.data_start, [[]]
    while at < header.data_end:
        kind, size = struct.unpack_from("<I2xH", data, at)
        if kind == records.FINISHED_ROUND:
            rounds.append([])
        else:
            time_at = at + 24 if kind == records.SAMPLE else at + size - 16
            rounds[-1] += struct.unpack_from("<Q", data, time_at)
        at += size
    return rounds


def test_no_sample_is_written_later_than_a_round_mark_promises():
    # Each sample was in a buffer that perf had already emptied when it came to the next switch.
    parts = [
        kernel_sample(n * 100 - 10) + note(records.SWITCH, n * 100 + 100, 7, b"") + ROUND
        for n in range(1, 10)
    ]
    unwind_stream(stream(*parts), output := io.BytesIO(), lambda _: None)
    rounds = rounds_of_times(output)
    assert len(rounds) > 3 and sum(map(len, rounds)) == 18
    for earlier, later in zip(rounds, rounds[2:], strict=False):
        assert max(earlier, default=0) <= min(later)


def test_memory_does_not_grow_with_processes_that_have_ended(tmp_path):
    def life(pid):
        ended = note(records.EXIT, pid, pid, struct.pack("<4iQ", pid, 7, pid, 7, pid))
        return fork(pid, pid, 7) + comm(pid, pid, "true", by_exec=True) + ended

    rounds = [b"".join(map(life, range(n, n + 100))) + ROUND for n in range(100, 3100, 100)]
    source, used = stream(comm(1, 7, "sh"), *rounds), []
    tracemalloc.start()
    try:
        with open(tmp_path / "perf.data", "wb") as output:
            unwind_stream(source, output, lambda _: used.append(tracemalloc.get_traced_memory()[0]))
    finally:
        tracemalloc.stop()
    assert used[29] - used[9] < 50 * 2000  # bytes for each process; keeping their history takes 600


class Trickle(io.RawIOBase):
    """A pipe that gives its bytes in pieces of any size."""

    def __init__(self, data, seed):
        self._source, self._random = io.BytesIO(data), random.Random(seed)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._source.readinto(buffer[: self._random.choice((1, 7, 100, 70_000))])


def test_every_whole_record_is_kept_however_the_pipe_splits_or_ends():
    formats, samples = tracing_data("x" * 300_000), [kernel_sample(n) for n in range(1, 51)]
    data = stream(formats, *samples).getvalue()
    for seed in range(20):
        missing_bytes = seed * 13
        source = io.BufferedReader(Trickle(data[: len(data) - missing_bytes], seed))

        unwind_stream(source, output := io.BytesIO(), lambda _: None)

        count = len(samples) + -missing_bytes // len(samples[0])
        assert rounds_of_times(output) == [list(range(1, count + 1))]
        assert formats[16:] in output.getvalue()
