"""Samples as V8 stores them: a tree of nodes, and a node and a time delta for each sample.

The nodes come first in the file, so every sample's node and delta are held until the tree is whole.
They take the fewest bytes that fit, usually 6 and not 12, and go nowhere but into the text.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, count, islice, pairwise, repeat
from operator import sub

from perfboard_converters import columns
from perfboard_converters.model import (
    IDLE_FRAME,
    NO_STACK,
    PROGRAM_FRAME,
    TIME_UNIT,
    Frame,
    Samples,
    StackTable,
)
from perfboard_converters.provenance import FrameEntry
from perfboard_converters.timeline.series import Series, is_constant
from perfboard_converters.timeline.waiting import Wait
from perfboard_converters.writers.json_text import blocks, dumps, numerals

ROOT_ID = 1
_NODE = b'{"id":%d,"callFrame":%s,"hitCount":%d,"children":[%s]%s}'
_BLOCK_NODES = 512
_ROOT_FRAME = Frame("(root)")
# In a layout's stacks, the samples that only fill time.
IDLE, PROGRAM = -2, -3
_FILLER_FRAMES = {IDLE: IDLE_FRAME, PROGRAM: PROGRAM_FRAME}


def url_of(frame: Frame) -> str:
    return frame.file or frame.library


@dataclass(slots=True)
class Layout:
    """One thread's samples. Each lasts until the next, and the last until `end_us`."""

    start_us: int
    end_us: int
    stack: Sequence[int]
    delta_us: array[int]
    weight: array[int] | None = None  # where the lengths do not tell it


def fits_wall_clock(samples: Samples, series: Series) -> bool:
    """Whether each sample can last for its weight. The idle task runs on many CPUs at once."""
    if samples.unit != TIME_UNIT:
        return False
    span_ns = series.time_ns[-1] - series.time_ns[0]
    return sum(series.weight) <= span_ns * 1.1 + 4 * max(series.weight)


def end_to_end(series: Series, samples: Samples, start_us: int, lead_us: int) -> Layout:
    """Each sample as long as its weight, with no gaps. `lead_us` is the first one's delta."""
    divisor = 1000 if samples.unit == TIME_UNIT else 1
    weights, is_uniform = series.weight, is_constant(series.weight)
    heaviest = weights[0] if is_uniform else max(weights)
    lengths = array(_typecode(max(heaviest // divisor + 1, lead_us)), [lead_us])
    if is_uniform and heaviest % divisor == 0:
        lengths += array(lengths.typecode, [heaviest // divisor]) * len(weights)
    else:  # round the running sum, so that errors do not add up
        total = 0
        for block in blocks(weights):
            sums = list(accumulate(block, initial=total))
            ends, total = [end // divisor for end in sums], sums[-1]
            columns.extend(lengths, list(map(sub, ends[1:], ends)))
    end_us = start_us + sum(lengths) - lead_us
    lengths.pop()
    return Layout(start_us, end_us, series.stack, lengths)


def _typecode(largest: int) -> str:
    return "i" if largest < 2**31 else "q"


def on_wall_clock(
    series: Series,
    waits: Sequence[Wait],
    bounds_ns: tuple[int, int],
    period_ns: int | None = None,
) -> Layout:
    """Each sample near its true time, with filler in the gaps.

    A sample lasts for its weight, or with a `period_ns` for that long or until the next.
    """
    now_ns, last_ns = bounds_ns
    now_us = now_ns // 1000
    longest_ns = max(last_ns, *series.time_ns[-1:], 0) - now_ns + max(series.weight, default=0)
    stacks, deltas = array("i"), array(_typecode((longest_ns + (period_ns or 0) * 2) // 1000 + 1))
    weights = None if period_ns is None else array("q")
    add_stack, add_delta = stacks.append, deltas.append
    wait_ends_ns = [wait.end_ns for wait in waits]

    def fill(until_ns: int) -> None:
        """Two fillers, since some tools give a delta to the sample after it and some before."""
        nonlocal now_us
        stack = PROGRAM if _mostly_running(waits, wait_ends_ns, now_ns, until_ns) else IDLE
        for time_us in sorted({now_ns // 1000, max(until_ns // 1000 - 1, now_ns // 1000)}):
            add_stack(stack)
            add_delta(time_us - now_us)
            now_us = time_us
            if weights is not None:
                weights.append(0)

    lengths = series.weight if period_ns is None else _lengths_ns(series, period_ns)
    length_ns = 0
    for time_ns, stack, weight, next_length_ns in zip(*series[1:], lengths, strict=True):
        if time_ns - now_ns > length_ns // 2:
            fill(time_ns)
            now_ns = time_ns
        time_us = now_ns // 1000
        add_stack(stack)
        add_delta(time_us - now_us)
        if weights is not None:
            weights.append(weight)
        now_us, length_ns = time_us, next_length_ns
        now_ns += length_ns
    if last_ns - now_ns > length_ns // 2 or not stacks:
        fill(last_ns)
        now_ns = max(now_ns, last_ns)
    return Layout(bounds_ns[0] // 1000, now_ns // 1000, stacks, deltas, weights)


def _lengths_ns(series: Series, period_ns: int) -> Iterator[int]:
    steps = (after - before for before, after in pairwise(series.time_ns))
    return chain((step if step < 2 * period_ns else period_ns for step in steps), [period_ns])


def _mostly_running(
    waits: Sequence[Wait], ends_ns: Sequence[int], start_ns: int, end_ns: int
) -> bool:
    """Whether switches show the thread on a CPU for most of a gap, as in unsampled kernel code."""
    if not waits or start_ns < waits[0].start_ns or end_ns > ends_ns[-1]:
        return False
    off_cpu_ns = 0
    for row in range(bisect_right(ends_ns, start_ns), len(waits)):
        if waits[row].start_ns >= end_ns:
            break
        off_cpu_ns += min(waits[row].end_ns, end_ns) - max(waits[row].start_ns, start_ns)
    return 2 * off_cpu_ns < end_ns - start_ns


class CallFrames(dict[Frame, bytes]):
    """The `callFrame` of each frame that was asked for."""

    def __init__(self) -> None:
        self._script_ids = {"": 0}

    def __missing__(self, frame: Frame) -> bytes:
        url = url_of(frame)
        call_frame = {
            "functionName": frame.name,
            "scriptId": str(self._script_ids.setdefault(url, len(self._script_ids))),
            "url": url,
            "lineNumber": frame.line - 1,
            "columnNumber": frame.column - 1 if frame.column or not frame.line else 0,
        }
        text = self[frame] = dumps(call_frame)
        return text

    def entries(self) -> list[FrameEntry]:
        """The frames of which a `callFrame` does not tell everything."""
        return [
            FrameEntry(*frame)
            for frame in self
            if frame != Frame(frame.name, "", frame.file, frame.line, frame.column)
            or (frame.line and not frame.column)
        ]


class NodeTree:
    """Nodes, numbered from ROOT_ID with each parent before its children."""

    def __init__(self, stacks: StackTable, call_frames: CallFrames) -> None:
        self._stacks = stacks
        self._call_frames = call_frames
        self._texts = [b"", call_frames[_ROOT_FRAME]]  # these two by id
        self._parents = array("i", [0, 0])
        self._hits = array("q")  # by id, up to the last node that has any
        self._text_of_frame: dict[int, bytes] = {}
        self._line_hits: dict[int, Counter[int]] = defaultdict(Counter)  # by id, then by line

    def add_node(self, frame: Frame, parent_id: int = ROOT_ID) -> int:
        self._texts.append(self._call_frames[frame])
        self._parents.append(parent_id)
        return len(self._texts) - 1

    def add_samples(self, sampled_stacks: Sequence[int], ids: dict[int, int]) -> array[int]:
        """Add the nodes that these samples need, and return each sample's node.

        `ids` holds the node of each stack so far, from that of NO_STACK, which they hang from.
        """
        counts = Counter(sampled_stacks)
        distinct = set(counts)
        self._add_stacks(distinct.difference(ids).difference(_FILLER_FRAMES), ids)
        for filler in sorted(distinct.intersection(_FILLER_FRAMES)):
            self._add_filler(filler, ids)
        node_ids = array("H" if len(self._texts) <= 2**16 else "i")
        for start in range(0, len(sampled_stacks), columns.BLOCK_ROWS):
            block = sampled_stacks[start : start + columns.BLOCK_ROWS]
            columns.extend(node_ids, columns.pick(ids, block))
        hits = self._hits
        hits.frombytes(bytes(hits.itemsize * (len(self._texts) - len(hits))))
        for stack, hit_count in counts.items():
            hits[ids[stack]] += hit_count
        return node_ids

    def add_line_hits(self, node_id: int, line: int, hit_count: int) -> None:
        self._line_hits[node_id][line] += hit_count

    def _position_ticks(self, node_id: int) -> bytes:
        if node_id not in self._line_hits:
            return b""
        hits = sorted(self._line_hits[node_id].items())
        return b',"positionTicks":' + dumps([{"line": line, "ticks": n} for line, n in hits])

    def _add_stacks(self, wanted: set[int], ids: dict[int, int]) -> None:
        table, texts, callers = self._stacks, self._text_of_frame, wanted
        while callers := {table.parent[stack] for stack in callers}.difference(ids) - wanted:
            wanted |= callers
        stacks = sorted(wanted)  # a parent's index is below its child's
        ids.update(zip(stacks, count(len(self._texts)), strict=False))
        frames = [table.frame[stack] for stack in stacks]
        for frame in set(frames).difference(texts):
            texts[frame] = self._call_frames[table.frames[frame]]
        self._texts += [texts[frame] for frame in frames]
        self._parents.extend([ids[table.parent[stack]] for stack in stacks])

    def _add_filler(self, filler: int, ids: dict[int, int]) -> None:
        table, frame = self._stacks, _FILLER_FRAMES[filler]
        outermost = (s for s in ids if s >= 0 and table.parent[s] == NO_STACK)
        recorded = next((ids[s] for s in outermost if table.leaf(s) == frame), None)
        ids[filler] = recorded or self.add_node(frame, ids[NO_STACK])

    def with_children(self) -> Iterator[bytes]:
        """The nodes of a .cpuprofile, several at a time."""
        first_child = array("i", [0]) * len(self._parents)  # lists would take far more memory
        next_sibling = array("i", first_child)
        for node_id in range(len(self._parents) - 1, ROOT_ID, -1):
            parent_id = self._parents[node_id]
            next_sibling[node_id] = first_child[parent_id]
            first_child[parent_id] = node_id

        def children(child: int) -> bytes:
            if not next_sibling[child]:
                return b"%d" % child
            found = [child]
            while child := next_sibling[child]:
                found.append(child)
            return numerals(found)

        lists = (children(child) if child else b"" for child in first_child)
        ticks = map(self._position_ticks, count()) if self._line_hits else repeat(b"")
        rows = zip(count(), self._texts, chain(self._hits, repeat(0)), lists, ticks, strict=False)
        return map(b",".join, blocks(map(_NODE.__mod__, islice(rows, ROOT_ID, None)), _BLOCK_NODES))

    def with_parents(self) -> Iterator[bytes]:
        """The nodes of a ProfileChunk."""
        for node_id in range(ROOT_ID, len(self._texts)):
            parent = b',"parent":%d' % self._parents[node_id] if node_id != ROOT_ID else b""
            yield b'{"id":%d,"callFrame":%s%s}' % (node_id, self._texts[node_id], parent)
