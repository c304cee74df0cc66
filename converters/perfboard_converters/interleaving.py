"""Samples that were read thread by thread, and are merged only when something needs that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from perfboard_converters import columns
from perfboard_converters.model import TIME_UNIT, Samples

_COLUMNS = ("time_ns", "thread", "stack", "weight", "cpu")


class _Interleaved(Samples):
    """Its columns are absent until the first is read. Sums never need them."""

    by_thread: Mapping[int, Samples] = {}

    def __len__(self) -> int:
        return sum(map(len, self.by_thread.values())) or len(self.time_ns)

    def __getattr__(self, name: str) -> Any:
        if name not in _COLUMNS:
            raise AttributeError(name)
        merged = Samples(self.event, self.unit)
        columns.merge_samples(list(self.by_thread.values()), merged)
        self.by_thread = {}
        for column in _COLUMNS:
            setattr(self, column, getattr(merged, column))
        return getattr(merged, name)


def interleave(event: str, parts: list[Samples]) -> Samples:
    """One table of times from parts that each hold some samples of one thread. It takes them."""
    samples = _Interleaved(event, TIME_UNIT)
    by_thread = {part.thread[0]: part for part in parts}
    if len(by_thread) < len(parts):
        columns.merge_samples(parts, samples)
    else:
        samples.by_thread = by_thread
        for column in _COLUMNS:
            delattr(samples, column)
    return samples


def unmerged(samples: Samples) -> Mapping[int, Samples]:
    """Each thread's samples if they are still apart, else nothing.

    Reading a column of `samples` empties the parts, so do not keep them.
    """
    return samples.by_thread if isinstance(samples, _Interleaved) else {}
