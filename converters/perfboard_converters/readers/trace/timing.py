"""User timing: the marks and measures that a program named itself."""

from collections import defaultdict
from typing import Any, NamedTuple

from perfboard_converters.model import Mark, Profile, Span
from perfboard_converters.readers.cpuprofile.timeline import to_ns
from perfboard_converters.readers.trace.event import (
    ANY_ARGS,
    Event,
    ThreadIndexes,
    decode_args,
    second_id_of,
)

_CATEGORIES = frozenset({"blink.user_timing", "node.perf.usertiming"})
_MAX_OPEN_SEARCHED = 256
_MAX_ARGS_BYTES = 4096
_MAX_ARGS_BRACKETS = 64  # keeps them within the nesting that every JSON writer allows


def is_user_timing(category: str | None) -> bool:
    """`rail` marks are the browser's own milestones."""
    parts = (category or "").split(",")
    return not _CATEGORIES.isdisjoint(parts) and "rail" not in parts


class _Edge(NamedTuple):
    time_ns: int
    is_begin: bool
    thread: int
    args: dict[str, Any] | None


class _Pairing(NamedTuple):
    name: str
    is_asynchronous: bool
    scope: object


class TimingReader:
    def __init__(self, profile: Profile, threads: ThreadIndexes) -> None:
        self._profile = profile
        self._threads = threads
        self._edges: dict[_Pairing, list[_Edge]] = defaultdict(list)

    def add(self, event: Event, time_us: float) -> None:
        name, time_ns, args = event.name or "(unnamed)", to_ns(time_us), _small_args(event)
        thread = self._threads[event.pid, event.tid]
        if event.ph == "X":
            duration_ns = max(to_ns(event.dur or 0), 0)
            self._profile.spans.append(
                Span(name, time_ns, duration_ns, thread, thread, False, args)
            )
        elif event.ph in ("R", "I", "i", "n"):
            self._profile.marks.append(Mark(name, time_ns, thread, args))
        elif event.ph in ("b", "e", "S", "F", "B", "E"):
            is_asynchronous = event.ph not in "BE"
            pairing = _Pairing(name, is_asynchronous, _scope(event) if is_asynchronous else thread)
            self._edges[pairing].append(_Edge(time_ns, event.ph in "bSB", thread, args))

    def finish(self) -> None:
        unpaired = sum(self._pair(pairing, edges) for pairing, edges in self._edges.items())
        if unpaired:
            self._profile.warn(f"Measures with no start or no end were skipped: {unpaired:,}.")
        self._profile.spans.sort(key=lambda span: (span.start_ns, -span.duration_ns))
        self._profile.marks.sort(key=lambda mark: mark.time_ns)

    def _pair(self, pairing: _Pairing, edges: list[_Edge]) -> int:
        """Add the spans, and return how many edges are left over."""
        opened: list[_Edge] = []
        early_ends: list[_Edge] = []
        for edge in sorted(edges, key=lambda edge: (edge.time_ns, edge.is_begin)):
            if not edge.is_begin and opened:
                self._add_span(pairing, opened.pop(self._partner(opened, edge)), edge)
            elif not edge.is_begin:
                early_ends.append(edge)
            elif early_ends and early_ends[-1].time_ns == edge.time_ns:
                self._add_span(pairing, edge, early_ends.pop())
            else:
                opened.append(edge)
        return len(opened) + len(early_ends)

    def _partner(self, opened: list[_Edge], end: _Edge) -> int:
        """The latest begin, of the same process if there is one: two pages may use one id."""
        threads = self._profile.threads
        recent = range(-1, -min(len(opened), _MAX_OPEN_SEARCHED) - 1, -1)
        pid = threads[end.thread].pid
        return next((at for at in recent if threads[opened[at].thread].pid == pid), -1)

    def _add_span(self, pairing: _Pairing, begin: _Edge, end: _Edge) -> None:
        span = Span(
            pairing.name,
            begin.time_ns,
            end.time_ns - begin.time_ns,
            begin.thread,
            end.thread,
            pairing.is_asynchronous,
            {**(begin.args or {}), **(end.args or {})} or None,
        )
        self._profile.spans.append(span)


def _scope(event: Event) -> object:
    """An id may pair events of two processes, unless it says that it is local."""
    second_id = second_id_of(event)
    return (event.pid if '"local"' in second_id else None, event.id, second_id)


def _small_args(event: Event) -> dict[str, Any] | None:
    if len(event.args) > _MAX_ARGS_BYTES:
        return None
    text = bytes(event.args)
    if text.count(b"{") + text.count(b"[") > _MAX_ARGS_BRACKETS:
        return None
    return decode_args(event, ANY_ARGS) or None
