"""One event's samples, taken apart by thread."""

from __future__ import annotations

import statistics
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple, TypeAlias

from perfboard_converters.columns import BLOCK_ROWS
from perfboard_converters.model import TIME_UNIT, Profile, Samples
from perfboard_converters.tables import gather, rows_by_thread
from perfboard_converters.timeline.waiting import Wait, waits

_DEFAULT_PERIOD_NS = 1_000_000
_SPACINGS_MEASURED = 5000

Column: TypeAlias = "array[int] | memoryview"


class Series(NamedTuple):
    """One thread's samples."""

    thread: int
    time_ns: Column
    stack: Column
    weight: Column


def thread_series(samples: Samples, *, timed: bool = True) -> Iterator[Series]:
    """Each thread's samples, copied out one thread at a time, and only as far as is needed.

    Unless `timed`, only a thread that is alone has its times.
    """
    if samples and is_constant(samples.thread):
        yield Series(samples.thread[0], samples.time_ns, samples.stack, samples.weight)
        return
    is_uniform = uniform_weight(samples) is not None
    rows_of = rows_by_thread(samples.thread)
    for thread in list(rows_of):
        yield _series(samples, thread, rows_of.pop(thread), timed, is_uniform)


def _series(
    samples: Samples, thread: int, rows: array[int], timed: bool, is_uniform: bool
) -> Series:
    return Series(
        thread,
        gather(samples.time_ns, rows if timed else ()),
        gather(samples.stack, rows),
        memoryview(samples.weight)[: len(rows)] if is_uniform else _weights(samples, rows),
    )


def _weights(samples: Samples, rows: array[int]) -> array[int]:
    """Few weights need 64 bits, and this copy is held at a conversion's peak of memory."""
    try:
        return gather(samples.weight, rows, "i")
    except struct.error:
        return gather(samples.weight, rows)


def waits_by_thread(profile: Profile) -> dict[int, list[Wait]]:
    by_thread = defaultdict(list)
    for wait in waits(profile):
        by_thread[wait.thread].append(wait)
    return dict(by_thread)


def uniform_weight(samples: Samples) -> int | None:
    """The weight of every sample, if they all have the same."""
    weights = samples.weight
    return weights[0] if weights and is_constant(weights) else None


def is_constant(column: Column) -> bool:
    """Compares bytes, which is many times faster than comparing numbers."""
    view = memoryview(column)
    same = view[:1].tobytes() * BLOCK_ROWS
    starts = range(0, len(view), BLOCK_ROWS)
    return all(same.startswith(view[start : start + BLOCK_ROWS]) for start in starts)


def sampling_period_ns(samples: Samples) -> int:
    """The usual time between a busy thread's samples: as recorded, or else as observed."""
    if samples.period_ns:
        return samples.period_ns
    step = len(samples) // _SPACINGS_MEASURED + 1
    if samples.unit == TIME_UNIT:
        spacings = list(samples.weight[::step])
    else:
        spacings = [
            samples.time_ns[after] - samples.time_ns[before]
            for rows in rows_by_thread(samples.thread).values()
            for before, after in islice(pairwise(rows), 0, None, step)
        ]
    return statistics.median_low(spacings or [0]) or _DEFAULT_PERIOD_NS
