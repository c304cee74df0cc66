"""A timeline as `X` events."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

from perfboard_converters.columns import blocks, pick
from perfboard_converters.model import NO_STACK, UNKNOWN, Frame, FrameKind, Profile
from perfboard_converters.provenance import (
    WAIT_STATES,
    FrameEntry,
    Provenance,
    ThreadEntry,
    slice_name,
    thread_entry,
)
from perfboard_converters.timeline.waiting import Wait
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.json_text import dumps, numerals
from perfboard_converters.writers.trace.folding import FOLDED_FRAME
from perfboard_converters.writers.trace.slicing import Timeline, Track

_WAKER_FRAMES_SHOWN = 8
_BLOCK_ROWS = 1024
_THREAD_ENTRY_BYTES = 150
_PLAIN_WAITS = {kind: b',"args":' + dumps({"state": state}) for kind, state in WAIT_STATES.items()}
_CHROME_KEYS = {
    "function": "functionName",
    "url": "url",
    "line": "lineNumber",
    "column": "columnNumber",
    "type": "type",
}


class SliceFormat:
    """Turns rows into text, and lists in the provenance the frames that they name."""

    def __init__(self, profile: Profile, timeline: Timeline, provenance: Provenance) -> None:
        self._profile = profile
        self._timeline = timeline
        stacks = timeline.stacks
        used_stacks = set().union(*(track.stack for track in timeline.tracks))
        frames = {stacks.frame[stack]: stacks.leaf(stack) for stack in sorted(used_stacks)}
        if provenance.form == "copied-slices":
            categories = {frame: frame.library for frame in frames.values()}
        else:
            categories = _categories(frames.values())
            provenance.frames = [FrameEntry(*frame, cat) for frame, cat in categories.items()]
        name = str if provenance.form == "copied-slices" else slice_name
        heads = {i: _head(name(frame.name), categories[frame]) for i, frame in frames.items()}
        folded = _head(FOLDED_FRAME.name, FOLDED_FRAME.kind.value)  # whose stack may come later
        self.heads = [*map(heads.get, stacks.frame, repeat(folded)), folded]  # by stack
        self._head_sizes = list(map(len, self.heads))

    def events(self, job: Job) -> Iterator[bytes]:
        total, done = sum(map(len, self._timeline.tracks)), 0
        for track in self._timeline.tracks:
            for first in range(0, len(track), _BLOCK_ROWS):
                yield self._block(track, first, first + _BLOCK_ROWS)
                job.report(done + first, total)
            done += len(track)

    def _block(self, track: Track, first: int, after: int) -> bytes:
        """These rows' events. Joining columns of text is several times faster than formatting."""
        thread, rows = self._profile.threads[track.thread], slice(first, after)
        heads = pick(self.heads, track.stack[rows])
        columns: list[Sequence[bytes] | bytes] = [
            heads,
            b',"pid":%d,"tid":%d,"ts":' % (thread.pid, thread.tid),
            _numerals(track.start_us[rows]),
            b',"dur":',
            _numerals(track.duration_us[rows]),
        ]
        if track.cpu_us is not None and UNKNOWN in (cpu_us := track.cpu_us[rows]):
            columns.append([b"" if us == UNKNOWN else b',"tdur":%d' % us for us in cpu_us])
        elif track.cpu_us is not None:
            columns += [b',"tdur":', _numerals(cpu_us)]
        if notes := track.notes:
            numbers = range(first, first + len(heads))
            columns.append([self.note(track, row) if row in notes else b"" for row in numbers])
        parts = [b"},"] * (len(heads) * (len(columns) + 1))
        for at, column in enumerate(columns):
            texts = [column] * len(heads) if isinstance(column, bytes) else column
            parts[at :: len(columns) + 1] = texts
        parts[-1] = b"}"
        return b"".join(parts)

    def note(self, track: Track, row: int) -> bytes:
        note = track.notes[row]
        if isinstance(note, bytes):  # a copied slice's own `args`
            return b',"args":' + note
        if not isinstance(note, Wait):
            return b',"args":' + dumps(_chrome_args(note))
        if note.woken_ns is None:
            return _PLAIN_WAITS[note.kind]
        return b',"args":' + dumps(self._wait_args(note))

    def size_bound(self, track: Track) -> int:
        """At least the bytes of the track's events."""
        heads = sum(sum(pick(self._head_sizes, block)) for block in blocks(track.stack))
        notes = sum(len(self.note(track, row)) for row in track.notes)
        return heads + notes + self.row_bound(track) * len(track) + _THREAD_ENTRY_BYTES

    def row_bound(self, track: Track) -> int:
        """At least the bytes of an average slice, less its head and note, with its counts."""
        thread = self._profile.threads[track.thread]
        size = len(f',"pid":{thread.pid},"tid":{thread.tid},"ts":,"dur":}},')
        size += len(str(max(track.start_us[-1:], default=0))) + _mean_digits(track.duration_us)
        if track.cpu_us is not None:
            size += len(',"tdur":') + _mean_digits(track.cpu_us)
        return size + sum(_mean_digits(c) + 1 for c in (track.samples, track.weight) if c)

    def thread_entries(self) -> Iterator[ThreadEntry]:
        """The counts are not in `args`, as speedscope takes other args for another function."""
        for track in self._timeline.tracks:
            entry = thread_entry(self._profile, track.thread)
            entry.slice_samples = track.samples
            entry.weights = track.weight
            yield entry

    def _wait_args(self, wait: Wait) -> dict[str, Any]:
        args: dict[str, Any] = {"state": WAIT_STATES[wait.kind]}
        if wait.woken_ns is not None:
            args["runnable_us"] = (wait.end_ns - wait.woken_ns) // 1000
            if wait.waker == UNKNOWN:
                args["waker"] = "an interrupt"
            else:
                waker = self._profile.threads[wait.waker]
                args["waker"] = f"{waker.name} ({waker.tid})".lstrip()
        if wait.waker_stack != NO_STACK:
            path = self._profile.stacks.path(wait.waker_stack)
            shown = [frame for frame in path if frame.kind != FrameKind.KERNEL] or path
            args["waker_stack"] = [frame.name for frame in shown[::-1][:_WAKER_FRAMES_SHOWN]]
        return args


def _numerals(numbers: array[int]) -> list[bytes]:
    return numerals(numbers.tolist()).split(b",")


def _head(name: str, category: str) -> bytes:
    return dumps({"name": name, "cat": category, "ph": "X"})[:-1]


def _mean_digits(numbers: Sequence[int]) -> int:
    """At least the mean length of these numbers, since a logarithm is concave."""
    return math.ceil(math.log10(max(sum(numbers), 0) / max(len(numbers), 1) + 2)) + 1


def _categories(frames: Iterable[Frame]) -> dict[Frame, str]:
    """Each frame's library by its file name, numbered where two frames would read the same."""
    categories, seen = {}, Counter[tuple[str, str]]()
    for frame in frames:
        place = frame.library.rpartition("/")[2].replace(",", "_") or frame.kind.value
        seen[frame.name, place] += 1
        number = seen[frame.name, place]
        categories[frame] = place if number == 1 else f"{place},{number}"
    return categories


def _chrome_args(details: dict[str, Any]) -> dict[str, Any]:
    """A copied slice's details, under the names that Chrome gives them."""
    data = {name: details[key] for key, name in _CHROME_KEYS.items() if key in details}
    # DevTools never finishes loading an event of Chrome's that is missing these keys.
    args: dict[str, Any] = {"data": data, "beginData": {}}
    if "elements" in details:
        args["elementCount"] = details["elements"]
    return args
