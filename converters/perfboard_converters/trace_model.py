"""What only a trace has, beside its slices, spans and marks."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, count, islice
from typing import Any, NamedTuple

NO_ARGS = 0
ROUNDING_NS = 2000  # `ts` and `dur` are each rounded, so slices may seem to overlap by this much


def nests(start_ns: int, end_ns: int, other_end_ns: int) -> bool:
    """Whether a slice begins within an earlier one, rather than as that one ends."""
    only_touches = other_end_ns - start_ns <= ROUNDING_NS < end_ns - other_end_ns
    return start_ns < other_end_ns and not only_touches


class ArgsTable:
    """The `args` of slices, as the JSON text that they came in. Few are ever decoded."""

    def __init__(self) -> None:
        self._text = bytearray()
        self._ends = array("q", [0])

    @property
    def size_bytes(self) -> int:
        return len(self._text)

    def add(self, text: bytes) -> int:
        self._text += text
        self._ends.append(len(self._text))
        return len(self._ends) - 1

    def extend(self, texts: list[bytes]) -> list[int]:
        """The index of each, without a Python call for it. An empty one has NO_ARGS."""
        kept, first = list(filter(None, texts)), len(self._ends)
        self._ends.extend(islice(accumulate(map(len, kept), initial=len(self._text)), 1, None))
        self._text += b"".join(kept)
        indexes = count(first)
        return [next(indexes) if text else NO_ARGS for text in texts]

    def __getitem__(self, index: int) -> bytes:
        """Empty for NO_ARGS."""
        return bytes(self._text[self._ends[index - 1] : self._ends[index]]) if index else b""


class LooseSlice(NamedTuple):
    """An event that is written as a slice, but is no known stretch of a thread's time."""

    time_ns: int
    thread: int
    name: str
    category: str
    args: bytes = b""  # JSON text
    duration_ns: int = 0
    is_asynchronous: bool = False  # so it holds no thread


class InputEvent(NamedTuple):
    """One event of a user's interaction, from the input to the frame that shows its effect."""

    time_ns: int
    thread: int
    type: str
    interaction_id: int
    processing_start_ns: int
    processing_end_ns: int
    end_ns: int


class LayoutShift(NamedTuple):
    time_ns: int
    thread: int
    score: float  # weighted by the frame's share of the viewport
    follows_input: bool  # so the user expected it


class Page(NamedTuple):
    """A document that a renderer process held from some time on."""

    time_ns: int
    pid: int
    url: str
    is_main_frame: bool
    is_inspected: bool  # in the tab that was being recorded


@dataclass(frozen=True, slots=True)
class TraceRecords:
    """Each list is in time order."""

    is_engines: bool = False  # a browser or Node wrote it, and not a program's own code
    # It was converted from a file that says nothing of some time, which now looks idle.
    hides_unknown_time: bool = False
    started_ns: int | None = None  # when tracing began; older events were left in a buffer
    unended: Sequence[LooseSlice] = ()
    summaries: Sequence[LooseSlice] = ()  # sums of other slices, as in clang's `Total` rows
    inputs: Sequence[InputEvent] = ()
    layout_shifts: Sequence[LayoutShift] = ()
    pages: Sequence[Page] = ()
    members: Mapping[str, Any] = field(default_factory=dict)  # the file's other top-level keys
    omitted_members: Sequence[str] = ()  # too large to keep
    source_maps: Mapping[str, bytes] = field(default_factory=dict)  # JSON text, by script's URL

    def keeping(self, wanted: Callable[[int, int, int], bool]) -> TraceRecords:
        """Only the records whose thread, start and end pass the test."""
        # A browser loses the ends of short slices. A program's own may well be open still.
        open_ns = 0 if self.is_engines else 2**63
        return replace(
            self,
            unended=[e for e in self.unended if wanted(e.thread, e.time_ns, e.time_ns + open_ns)],
            summaries=(),  # they are of the whole trace
            inputs=[e for e in self.inputs if wanted(e.thread, e.time_ns, e.end_ns)],
            layout_shifts=[e for e in self.layout_shifts if wanted(e.thread, e.time_ns, e.time_ns)],
        )
