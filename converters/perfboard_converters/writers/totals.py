"""Samples summed by thread and stack, for the formats that have no time axis."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from perfboard_converters.model import Samples
from perfboard_converters.timeline.series import thread_series, uniform_weight


class Total(NamedTuple):
    thread: int
    stack: int
    samples: int
    weight: int


def totals(samples: Samples) -> Iterator[Total]:
    each = uniform_weight(samples)
    for series in thread_series(samples, timed=False):
        counts = Counter(series.stack)
        weights = {stack: count * (each or 0) for stack, count in counts.items()}
        if each is None:
            for stack, weight in zip(series.stack, series.weight, strict=True):
                weights[stack] += weight
        for stack, count in counts.items():
            yield Total(series.thread, stack, count, weights[stack])
