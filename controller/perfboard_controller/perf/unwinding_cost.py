"""What a sample with a copy of the stack costs on this board, by timing the like of that work."""

import os
import time
from collections.abc import Callable
from functools import cache

BUDGET_SHARE = 0.09  # of one core, for perf and the unwinder; the daemon has the rest of a tenth
_TRIES = 5
_PIPE_BYTES = 4096  # what the smallest pipe holds
_PIPE_ROUNDS = 32
_STEPS = 2000
# Set by benchmarks/unwinding.py, which prints the estimate beside what a recording really took.
_STEPS_FOR_A_SAMPLE = 250
_PIPE_PASSES = 1.5


def sample_cost_s(stack_bytes: int) -> float:
    """The CPU time of perf and the unwinder, for a stack of about 20 frames."""
    return _STEPS_FOR_A_SAMPLE * _step_s() + _PIPE_PASSES * copy_cost_s(stack_bytes)


def copy_cost_s(stack_bytes: int) -> float:
    """An upper estimate of the kernel's time for copying so much."""
    return stack_bytes * _pipe_byte_s()


def _least_s(work: Callable[[], None]) -> float:
    """Whatever else is running can only add to it."""
    times_s = []
    for _ in range(_TRIES):
        start_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)


@cache
def _step_s() -> float:
    sizes = {address: (address & 7, 0) for address in range(1 << 40, (1 << 40) + _STEPS)}

    def walk() -> None:
        frames, at = [], 0
        for address in sizes:
            size, slot = sizes[address]
            at += size + slot
            frames.append(address & -1)

    return _least_s(walk) / _STEPS


@cache
def _pipe_byte_s() -> float:
    (reader, writer), block = os.pipe(), bytes(_PIPE_BYTES)

    def pass_through() -> None:
        for _ in range(_PIPE_ROUNDS):
            os.write(writer, block)
            os.read(reader, _PIPE_BYTES)

    try:
        return _least_s(pass_through) / (_PIPE_ROUNDS * _PIPE_BYTES)
    finally:
        os.close(reader)
        os.close(writer)
