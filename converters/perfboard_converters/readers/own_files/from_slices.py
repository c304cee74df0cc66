"""Turning the slices that we merged from samples back into samples and switches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import le

from perfboard_converters import columns
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.merging import merge_samples, pack_rows
from perfboard_converters.model import (
    COUNT_UNIT,
    NO_STACK,
    UNKNOWN,
    Frame,
    FrameKind,
    Samples,
    Slices,
    SwitchKind,
)
from perfboard_converters.provenance import WAIT_STATES, Provenance, slice_name
from perfboard_converters.tables import gather, in_time_order, rows_by_thread
from perfboard_core.errors import InputError
from perfboard_core.events import SWITCHES, EventRole, role_of

MAX_SAMPLES = 50_000_000  # a few bytes of counts must not ask for many gigabytes
_KINDS = {state: kind for kind, state in WAIT_STATES.items()}
_FOREVER_NS = 2**63


@dataclass(slots=True)
class _Open:
    stack: int
    end_ns: int
    count: int
    weight: int
    since_ns: int  # the end of its latest callee
    own_time: list[tuple[int, int]] = field(default_factory=list)  # starts and lengths


def restore_from_slices(builder: ProfileBuilder, provenance: Provenance) -> None:
    """Counts, weights and stacks come back exactly; times are spread over each slice's own."""
    entries = {(entry.pid, entry.tid): entry for entry in provenance.threads}
    if sum(sum(entry.slice_samples or ()) for entry in entries.values()) > MAX_SAMPLES:
        raise InputError(f"the trace claims more than {MAX_SAMPLES:,} samples, so it is damaged")
    tracks = []
    for index, rows in rows_by_thread(builder.slices.thread).items():
        entry = entries.get((builder.threads[index].pid, builder.threads[index].tid))
        counts = (entry.slice_samples if entry else None) or ()
        weights = entry and entry.weights
        weights = weights or [count * (provenance.sample_weight or 0) for count in counts]
        if not len(rows) == len(counts) == len(weights) or not _are_ordered(builder.slices, rows):
            return  # it has been edited, so only the slices' own times can be believed
        tracks.append((index, zip(rows, counts, weights, strict=True)))
    restorer = _Restorer(builder, provenance)
    try:
        parts = [restorer.samples(*track) for track in tracks]
    except OverflowError as error:
        raise InputError("the trace's weights do not fit in 64 bits, so it is damaged") from error
    streams = ([pack_rows(parts.pop(0))] for _ in range(len(parts)))  # frees each as it goes
    samples = merge_samples(streams, provenance.empty_samples())
    builder.samples = {samples.event: samples} if samples else {}
    if restorer.leaving and role_of(samples.event) is not EventRole.SWITCH:
        builder.samples[SWITCHES] = in_time_order(restorer.leaving)
    builder.switches = in_time_order(builder.switches)
    builder.slices = Slices()


def _are_ordered(slices: Slices, rows: Sequence[int]) -> bool:
    starts_ns = gather(slices.start_ns, rows)
    return all(map(le, starts_ns, starts_ns[1:]))


class _Restorer:
    def __init__(self, builder: ProfileBuilder, provenance: Provenance) -> None:
        self._builder = builder
        self._provenance = provenance
        known = {(slice_name(e.name), e.cat): e.frame() for e in provenance.frames}
        self._frames = [
            builder.stacks.add_frame(known.get(label) or Frame(*label))
            for label in builder.slices.labels
        ]
        self.leaving = Samples(SWITCHES, COUNT_UNIT, is_complete=not provenance.off_cpu_sampled)

    def samples(self, thread: int, rows: Iterable[tuple[int, int, int]]) -> Samples:
        samples = Samples("", "")
        for closed in self._walk(thread, rows):
            if closed.count == 1 and closed.own_time:
                samples.append(closed.own_time[0][0], thread, closed.stack, closed.weight)
            elif closed.count:
                each, extra = divmod(closed.weight, closed.count)
                for number, time_ns in enumerate(_spread(closed)):
                    samples.append(time_ns, thread, closed.stack, each + (number < extra))
        columns.sort_by_time(samples.time_ns, samples.stack, samples.weight)
        return samples

    def _walk(self, thread: int, rows: Iterable[tuple[int, int, int]]) -> Iterator[_Open]:
        """Each slice as it closes. We wrote them in order, with callers first."""
        slices, stacks = self._builder.slices, self._builder.stacks
        starts, durations = slices.start_ns, slices.duration_ns
        opened = [_Open(NO_STACK, _FOREVER_NS, 0, 0, 0)]
        for row, count, weight in rows:
            start_ns, details = starts[row], slices.details.get(row) or {}
            while opened[-1].end_ns <= start_ns:
                yield _closed(opened.pop())
            caller, end_ns = opened[-1], start_ns + durations[row]
            if caller.count and start_ns > caller.since_ns:
                caller.own_time.append((caller.since_ns, start_ns - caller.since_ns))
            caller.since_ns = end_ns
            stack = stacks.add_stack(caller.stack, self._frames[slices.label[row]])
            opened.append(_Open(stack, end_ns, count, weight, start_ns))
            if "state" in details and stacks.leaf(stack).kind is FrameKind.OFF_CPU:
                self._add_wait(thread, start_ns, end_ns, details["state"], caller.stack)
        yield from map(_closed, opened[:0:-1])

    def _add_wait(self, thread: int, start_ns: int, end_ns: int, state: str, stack: int) -> None:
        switches = self._builder.switches
        switches.time_ns.extend((start_ns, end_ns))
        switches.thread.extend((thread, thread))
        switches.kind.extend((_KINDS.get(state, SwitchKind.OUT), SwitchKind.IN))
        switches.cpu.extend((UNKNOWN, UNKNOWN))
        if self._provenance.off_cpu_stacks and stack != NO_STACK:
            self.leaving.append(start_ns, thread, stack, 1)


def _closed(slice_: _Open) -> _Open:
    if slice_.count and (slice_.end_ns > slice_.since_ns or not slice_.own_time):
        slice_.own_time.append((slice_.since_ns, max(slice_.end_ns - slice_.since_ns, 1)))
    return slice_


def _spread(slice_: _Open) -> Iterator[int]:
    """Times for the slice's samples, evenly over the stretches in which no callee ran."""
    total_ns = sum(length_ns for _, length_ns in slice_.own_time)
    stretches = iter(slice_.own_time)
    start_ns, length_ns = next(stretches)
    passed_ns = 0
    for number in range(slice_.count):
        offset_ns = total_ns * number // slice_.count
        while offset_ns >= passed_ns + length_ns:
            passed_ns += length_ns
            start_ns, length_ns = next(stretches)
        yield start_ns + offset_ns - passed_ns
