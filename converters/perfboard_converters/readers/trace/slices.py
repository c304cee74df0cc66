"""Synchronous events: `X`, and `B` with `E`, which `edges.py` pairs."""

from __future__ import annotations

import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import compress, count
from operator import add
from typing import Any

import msgspec

from perfboard_converters import columns, json_values
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import UNKNOWN, SliceLabel
from perfboard_converters.readers.cpuprofile.times import EXACT_US, to_ns
from perfboard_converters.readers.trace.details import DETAILED_NAMES, DetailReader
from perfboard_converters.readers.trace.edges import Edges, Pairing
from perfboard_converters.readers.trace.event import (
    UNNAMED,
    Event,
    ThreadIndexes,
    args_text,
    args_texts,
)
from perfboard_converters.trace_model import NO_ARGS, LooseSlice
from perfboard_core.diagnostics import skipped

MAX_ARGS_BYTES = 512 << 20  # of all slices together
_COMMIT = "CommitLoad"  # the one slice that says which page a renderer holds


def is_summary(event: Event) -> bool:
    """LLVM's `-ftime-trace` adds a slice for each name's total, on a thread of its own."""
    is_named_so = event.ts == 0 and (event.name or "").startswith("Total ")
    return is_named_so and event.dur is not None and b'"avg ms"' in bytes(event.args)


class _Labels:
    def __init__(self, labels: list[SliceLabel]) -> None:
        self._labels = labels
        self._indexes: dict[str | None, dict[str | None, int]] = {}  # by category, then name
        self.detailed: set[int] = set()

    def index(self, event: Event) -> int:
        by_name = self._indexes.setdefault(event.cat, {})
        if event.name not in by_name:
            by_name[event.name] = len(self._labels)
            if event.name in DETAILED_NAMES or event.name == _COMMIT:
                self.detailed.add(len(self._labels))
            self._labels.append(SliceLabel(event.name or UNNAMED, event.cat or ""))
        return by_name[event.name]

    def indexes(self, events: list[Event]) -> list[int]:
        known = self._indexes
        try:
            return [known[e.cat][e.name] for e in events]
        except KeyError:
            return list(map(self.index, events))


class SliceReader:
    def __init__(
        self,
        builder: ProfileBuilder,
        threads: ThreadIndexes,
        add_commit: Callable[[Event, float], None],
    ) -> None:
        self._builder = builder
        self._slices = builder.slices
        self._threads = threads
        self._add_commit = add_commit
        self._labels = _Labels(builder.slices.labels)
        self._details = DetailReader()
        self._edges: dict[int, Edges] = defaultdict(Edges)
        self._edge_details: list[dict[str, Any]] = [{}]
        self._pairing = Pairing(builder.slices.labels)
        self._unended: list[LooseSlice] = []
        self._summaries: list[LooseSlice] = []
        self._lost_args_count = 0

    def add_complete(self, events: list[Any], own: Collection[str | None]) -> tuple[int, int]:
        """Add `X` events that have a `ts`, and return the earliest start and the latest end.

        Those of the `own` categories keep their `args`.
        """
        slices, detailed = self._slices, self._labels.detailed
        first_row = len(slices)
        durations_ns = [-1 if e.dur is None else e.dur * 1000 for e in events]
        if min(durations_ns) < 0:
            return self._add_some_unended(events, own)
        labels = self._labels.indexes(events)
        columns.extend(slices.label, labels)
        columns.extend(slices.thread, self._threads.of_each(events))
        starts_ns = [e.ts * 1000 for e in events]
        if max(abs(events[0].ts), abs(events[-1].ts)) > EXACT_US:
            starts_ns = [to_ns(e.ts) for e in events]
        starts_ns = _extend_ns(slices.start_ns, starts_ns)
        durations_ns = _extend_ns(slices.duration_ns, durations_ns)
        _extend_ns(slices.cpu_ns, [UNKNOWN if e.tdur is None else e.tdur * 1000 for e in events])
        for at in compress(count(), map(detailed.__contains__, labels)):
            if events[at].name == _COMMIT:
                self._add_commit(events[at], events[at].ts)
            else:
                slices.details[first_row + at] = self._details.read(events[at])
        if own and any(texts := args_texts(events, own)):
            self._pad_args(first_row)
            fits = slices.args_table.size_bytes + sum(map(len, texts)) <= MAX_ARGS_BYTES
            args = slices.args_table.extend(texts) if fits else list(map(self._keep_args, texts))
            columns.extend(slices.args, args)
        return min(starts_ns), max(map(add, starts_ns, durations_ns))

    def _add_some_unended(self, events: list[Any], own: Collection[str | None]) -> tuple[int, int]:
        ended, times_ns = [], []
        for event in events:
            if event.dur is not None and event.dur >= 0:
                ended.append(event)
            else:
                self._unended.append(self._loose(event))
                times_ns.append(to_ns(event.ts))
        times_ns += self.add_complete(ended, own) if ended else ()
        return min(times_ns), max(times_ns)

    def add_summaries(self, events: list[Any]) -> None:
        self._summaries += (self._loose(e)._replace(duration_ns=to_ns(e.dur)) for e in events)

    def _loose(self, event: Any) -> LooseSlice:
        thread, name = self._threads[event.pid, event.tid], event.name or UNNAMED
        return LooseSlice(to_ns(event.ts), thread, name, event.cat or "", args_text(event))

    def _keep_args(self, text: bytes) -> int:
        table = self._slices.args_table
        if text and table.size_bytes + len(text) <= MAX_ARGS_BYTES:
            return table.add(text)
        self._lost_args_count += bool(text)
        return NO_ARGS

    def _pad_args(self, rows: int) -> None:
        self._slices.args += array("i", [NO_ARGS]) * (rows - len(self._slices.args))

    def add_edge(self, event: Any, is_own: bool) -> None:
        edges = self._edges[self._threads[event.pid, event.tid]]
        edges.time_ns.append(to_ns(event.ts))
        is_end = event.ph == "E"
        edges.label.append(self._pairing.end_label(event) if is_end else self._labels.index(event))
        edges.cpu_clock_ns.append(UNKNOWN if event.tts is None else to_ns(event.tts))
        edges.args.append(self._keep_args(args_text(event)) if is_own else NO_ARGS)
        details = self._details.read(event) if event.name in DETAILED_NAMES else None
        edges.detail.append(len(self._edge_details) if details else 0)
        if details:
            self._edge_details.append(details)

    def finish(self, is_own: Callable[[str], bool]) -> None:
        slices, builder = self._slices, self._builder
        while self._edges:
            self._add_pairs(*self._edges.popitem())
        if slices.args:
            self._pad_args(len(slices))
        labels = enumerate(slices.labels)
        slices.own_labels = frozenset(index for index, label in labels if is_own(label.category))
        summaries = sorted(self._summaries, key=lambda each: (-each.duration_ns, each.name))
        builder.trace = replace(builder.trace, unended=sorted(self._unended), summaries=summaries)
        builder.diagnostics += self._pairing.diagnostics(len(self._unended))
        if self._lost_args_count:
            message = (
                f"the slices' `args` take more than {MAX_ARGS_BYTES >> 20} MiB, so those of "
                f"{self._lost_args_count:,} were left out"
            )
            builder.warn(skipped(message, "write smaller ones", subject="many args"))

    def _add_pairs(self, thread: int, edges: Edges) -> None:
        slices, ends = self._slices, self._pairing.pair(edges)
        for begin, end in enumerate(ends):
            label, start_ns = edges.label[begin], edges.time_ns[begin]
            if label < 0:
                continue
            if end == UNKNOWN:
                args = slices.args_table[edges.args[begin]]
                self._unended.append(LooseSlice(start_ns, thread, *slices.labels[label], args))
                continue
            if edges.detail[begin] or edges.detail[end]:
                first, last = (self._edge_details[edges.detail[at]] for at in (begin, end))
                slices.details[len(slices)] = first | last if first and last else first or last
            if edges.args[begin] or edges.args[end]:
                self._pad_args(len(slices))
                slices.args.append(self._joined_args(edges.args[begin], edges.args[end]))
            cpu_start_ns, cpu_end_ns = edges.cpu_clock_ns[begin], edges.cpu_clock_ns[end]
            has_cpu_time = 0 <= cpu_start_ns <= cpu_end_ns
            slices.label.append(label)
            slices.thread.append(thread)
            slices.start_ns.append(start_ns)
            slices.duration_ns.append(edges.time_ns[end] - start_ns)
            slices.cpu_ns.append(cpu_end_ns - cpu_start_ns if has_cpu_time else UNKNOWN)

    def _joined_args(self, of_begin: int, of_end: int) -> int:
        if not (of_begin and of_end):
            return of_begin or of_end
        try:
            first, last = (
                json_values.decode_args(self._slices.args_table[index]) or {}
                for index in (of_begin, of_end)
            )
        except ValueError:
            self._lost_args_count += 1
            return of_begin
        return self._keep_args(msgspec.json.encode(first | last))


def _extend_ns(column: array[int], values_ns: list[Any]) -> list[int]:
    try:
        columns.extend(column, values_ns)
    except struct.error:  # the trace has fractions of a microsecond
        return _extend_ns(column, list(map(round, values_ns)))
    return values_ns
