"""Function times from slices, for traces that hold no samples."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

from perfboard_analyzer.trace.index import SliceIndex
from perfboard_converters.merging import ROW_WORDS, merge_samples, pack_words, thread_word
from perfboard_converters.model import (
    GC_FRAME,
    NO_STACK,
    OFF_CPU_FRAME,
    TIME_UNIT,
    Frame,
    Profile,
    Samples,
    StackTable,
)
from perfboard_converters.trace_model import ROUNDING_NS, nests
from perfboard_core.diagnostics import skipped

SLICE_EVENT = "slices"
GC_NAMES = ("MinorGC", "MajorGC")

# The engine's own slices around a script, which would take all of the function's self time.
_SCRIPT_WRAPPERS = ("V8.Execute", "v8.run", "v8.callFunction")
_FOREVER_NS = 2**64
_BLOCK_ROWS = 128  # the merge holds a block of each of what may be many threads


def with_slice_samples(profile: Profile, index: SliceIndex | None = None) -> Profile:
    """A trace without samples gains an event with one for each stretch of a slice's self time."""
    if not profile.slices or any(profile.samples.values()):
        return profile
    index = index or SliceIndex(profile)
    nesting = Nesting(index, profile.stacks.copy())
    streams = map(nesting.packed_rows, index.by_thread)
    samples = merge_samples(streams, Samples(SLICE_EVENT, TIME_UNIT))
    diagnostics = list(profile.diagnostics)
    if count := nesting.overlap_count:
        message = (
            f"Slices that overlap an earlier one without nesting in it: {count:,}. "
            "The shared time is counted once, for the later slice"
        )
        remedy = "write work that overlaps as async events, or on threads of its own"
        diagnostics.append(skipped(message, remedy, subject="overlapping slices"))
    return dataclasses.replace(
        profile, stacks=nesting.stacks, samples={SLICE_EVENT: samples}, diagnostics=diagnostics
    )


class Nesting:
    """Turns slices into stacks."""

    def __init__(self, index: SliceIndex, stacks: StackTable) -> None:
        self._index = index
        self.stacks = stacks
        self.overlap_count = 0
        self._gc_stacks: set[int] = set()
        self._known: dict[int, dict[object, int]] = {}  # stacks, by caller and slice

    def packed_rows(self, thread: int) -> Iterator[bytes]:
        for words in self._stretches(self._index.nested_order(thread), thread_word(thread)):
            packed = pack_words(words)
            words.clear()  # or every waiting thread would hold its block twice
            yield packed

    def self_times(self, ordered_rows: Sequence[int]) -> dict[int, int]:
        """By stack."""
        times_ns: dict[int, int] = defaultdict(int)
        for words in self._stretches(ordered_rows, 0):
            for weight, stack in zip(words[1::ROW_WORDS], words[2::ROW_WORDS], strict=True):
                times_ns[stack] += weight
        return times_ns

    def _stretches(self, ordered_rows: Sequence[int], thread: int) -> Iterator[list[int]]:
        """Where each slice is the innermost, as blocks of the words of the merge's rows."""
        slices, known = self._index.slices, self._known
        starts, durations, labels = slices.start_ns, slices.duration_ns, slices.label
        details = slices.details
        callers: list[tuple[int, int]] = []
        stack, until_ns, now_ns = NO_STACK, _FOREVER_NS, 0
        for first in range(0, len(ordered_rows), _BLOCK_ROWS):
            words: list[int] = []
            for row in ordered_rows[first : first + _BLOCK_ROWS]:
                if not (duration_ns := durations[row]):
                    continue
                start_ns = starts[row]
                end_ns = start_ns + duration_ns
                while callers:  # each open slice runs until it ends or this one begins
                    next_ns = until_ns if until_ns < start_ns else start_ns
                    if next_ns > now_ns:
                        words += (now_ns, next_ns - now_ns, thread + stack)
                        now_ns = next_ns
                    if until_ns > start_ns:
                        if end_ns <= until_ns or end_ns - until_ns <= ROUNDING_NS:
                            break
                        self.overlap_count += nests(start_ns, end_ns, until_ns)
                    stack, until_ns = callers.pop()
                callers.append((stack, until_ns))
                # Equal details are one object.
                key = (labels[row], id(details[row])) if row in details else labels[row]
                try:
                    stack = known[stack][key]
                except KeyError:
                    callees = known.setdefault(stack, {})
                    stack = callees[key] = self._call(stack, row)
                now_ns = start_ns
                if end_ns < until_ns:
                    until_ns = end_ns
            yield words
        while callers:
            if until_ns > now_ns:
                yield [now_ns, until_ns - now_ns, thread + stack]
                now_ns = until_ns
            stack, until_ns = callers.pop()

    def _call(self, caller: int, row: int) -> int:
        """The stack of this slice. The steps of a collection all count as the collector."""
        if caller in self._gc_stacks:
            return caller
        is_wrapper = self._index.name(row) in _SCRIPT_WRAPPERS
        if is_wrapper and caller != NO_STACK and self.stacks.leaf(caller).file:
            return caller
        frame = self._frame(row)
        stack = self.stacks.add_path([frame], caller)
        if frame == GC_FRAME:
            self._gc_stacks.add(stack)
        return stack

    def _frame(self, row: int) -> Frame:
        name, details = self._index.name(row), self._index.details(row)
        if name in GC_NAMES:
            return GC_FRAME
        if name == OFF_CPU_FRAME.name:
            return OFF_CPU_FRAME
        if name == "FunctionCall" and (details.get("function") or details.get("url")):
            name = details.get("function") or "(anonymous)"
        elif name != "EvaluateScript":
            return Frame(name)
        line, column = (max(details.get(key, 0), 0) for key in ("line", "column"))
        return Frame(name, "", details.get("url", ""), line, column)
