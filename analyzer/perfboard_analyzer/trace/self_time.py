"""Function times from slices, for traces that hold no samples."""

from __future__ import annotations

from collections.abc import Iterable

from perfboard_analyzer.trace.index import SliceIndex
from perfboard_converters import columns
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

SLICE_EVENT = "slices"
GC_NAMES = ("MinorGC", "MajorGC")

# The engine's own slices around a script, which would take all of the function's self time.
_SCRIPT_WRAPPERS = ("V8.Execute", "v8.run", "v8.callFunction")
_ROUNDING_NS = 2000  # `ts` and `dur` are each rounded, so a child may seem to outlast its parent
_FOREVER_NS = 2**64


def samples_from_slices(profile: Profile) -> Samples | None:
    """Give a trace without samples an event with one for each stretch of a slice's self time."""
    if not profile.slices or any(profile.samples.values()):
        return profile.samples.get(SLICE_EVENT)
    index = SliceIndex(profile)
    nesting = Nesting(index, profile.stacks)
    parts = [nesting.samples(thread, index.nested_order(thread)) for thread in index.by_thread]
    samples = Samples(SLICE_EVENT, TIME_UNIT)
    columns.merge_samples(parts, samples)
    if nesting.overlap_count:
        profile.warn(
            f"Slices that overlap an earlier one without nesting in it: {nesting.overlap_count:,}. "
            "The shared time is counted once, for the later slice."
        )
    profile.samples = {SLICE_EVENT: samples}
    return samples


class Nesting:
    """Turns slices into stacks."""

    def __init__(self, index: SliceIndex, stacks: StackTable) -> None:
        self._index = index
        self.stacks = stacks
        self.overlap_count = 0
        self._gc_stacks: set[int] = set()
        self._known: dict[tuple[int, int, int], int] = {}

    def samples(self, thread: int, ordered_rows: Iterable[int]) -> Samples:
        slices, known = self._index.slices, self._known
        starts, durations, labels = slices.start_ns, slices.duration_ns, slices.label
        details = slices.details
        samples = Samples(SLICE_EVENT, TIME_UNIT)
        times, stacks, weights = samples.time_ns, samples.stack, samples.weight
        callers: list[tuple[int, int]] = []
        stack, until_ns, now_ns = NO_STACK, _FOREVER_NS, 0

        def run_until(time_ns: int) -> None:
            nonlocal now_ns
            if stack != NO_STACK and time_ns > now_ns:
                times.append(now_ns)
                stacks.append(stack)
                weights.append(time_ns - now_ns)
            now_ns = time_ns

        for row in ordered_rows:
            start_ns = starts[row]
            end_ns = start_ns + durations[row]
            if end_ns == start_ns:
                continue
            while until_ns <= start_ns or until_ns + _ROUNDING_NS < end_ns:
                if until_ns > start_ns:
                    self.overlap_count += 1
                    until_ns = start_ns
                run_until(until_ns)
                stack, until_ns = callers.pop()
            run_until(start_ns)
            callers.append((stack, until_ns))
            key = (stack, labels[row], id(details.get(row)))  # equal details are one object
            stack = known[key] if key in known else known.setdefault(key, self._call(stack, row))
            if end_ns < until_ns:
                until_ns = end_ns
        while callers:
            run_until(until_ns)
            stack, until_ns = callers.pop()
        samples.thread.append(thread)
        samples.thread *= len(samples)
        return samples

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
