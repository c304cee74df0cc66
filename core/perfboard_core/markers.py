"""The lines that a program writes about itself, one trace event to a line, and their pairing.

The flight recorder pairs them as they arrive and the reader afterwards, both through this module,
so a span that fires a rule is a span of the snapshot.
"""

from collections.abc import Hashable, Iterator
from typing import Annotated, Any, Generic, TypeVar

import msgspec

MAX_LINE_BYTES = 1 << 16
_MAX_BRACKETS = 64  # in a line; keeps its arguments within what every JSON writer can nest
_MAX_OPEN_SEARCHED = 64
_MAX_LIMITED_DEPTH = 256
_MAX_US = 4e15  # a time and a duration add up within 64 bits of nanoseconds
_PHASES = ("X", "B", "E", "b", "e", "i", "I", "n", "R", "C")

_Microseconds = Annotated[float, msgspec.Meta(ge=0, le=_MAX_US)]
_Id = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Begin = TypeVar("Begin")


class Marker(msgspec.Struct, gc=False):
    ph: str
    ts: _Microseconds | None = None  # only a metadata event (`M`) has none
    name: str = ""
    dur: _Microseconds | None = None
    pid: _Id | None = None
    tid: _Id | None = None
    id: int | str | None = None
    id2: dict[str, int | str] | None = None
    args: dict[str, Any] | None = None

    @property
    def time_ns(self) -> int:
        return round((self.ts or 0) * 1000)

    @property
    def end_ns(self) -> int:
        """Of the span that this marker ends."""
        return self.time_ns + (round((self.dur or 0) * 1000) if self.ph == "X" else 0)

    @property
    def track(self) -> Hashable:
        """What a begin and its end share: a thread, or for `b` and `e` a name and an id."""
        pid = self.tid if self.pid is None else self.pid
        if self.ph in ("B", "E"):
            return pid, pid if self.tid is None else self.tid
        ids = self.id2 or {}
        if "local" in ids:
            return self.name, str(ids["local"]), pid
        return self.name, str(ids.get("global", self.id)), None


_decode = msgspec.json.Decoder(Marker).decode


def parse_marker(line: bytes) -> Marker | None:
    """None for a line that holds no event. Raises ValueError for a bad one."""
    if len(line) > MAX_LINE_BYTES or line.count(b"{") + line.count(b"[") > _MAX_BRACKETS:
        raise ValueError("it is too long, or nested too deeply")
    if not (line := line.strip(b" \t\r\n,[]")):  # the file may be laid out as a JSON list
        return None
    try:
        marker = _decode(line)
    except msgspec.DecodeError as error:
        raise ValueError(error) from None
    if marker.ph == "M":
        return marker
    if marker.ts is None or not (marker.name or marker.ph == "E"):
        raise ValueError("it needs `name` and `ts`")
    if marker.ph not in _PHASES:
        raise ValueError(f"the phase '{marker.ph[:8]}' is none of X, B, E, b, e, i and C")
    if marker.ph == "X" and marker.dur is None:
        raise ValueError("an `X` event needs `dur`")
    return marker


class OpenSpans(Generic[Begin]):
    """The spans that have begun and not ended, by track. Give it events in time order."""

    def __init__(self, limit: int | None = None, max_depth: int = _MAX_LIMITED_DEPTH) -> None:
        """With a limit on tracks and on their depth, the oldest are forgotten."""
        self._limit = limit
        self._max_depth = max_depth
        self._tracks: dict[Hashable, list[tuple[str, Begin]]] = {}

    def __iter__(self) -> Iterator[Begin]:
        return (begin for opened in self._tracks.values() for _, begin in opened)

    def begin(self, track: Hashable, name: str, begin: Begin) -> None:
        opened = self._tracks.setdefault(track, [])
        opened.append((name, begin))
        if self._limit:
            del opened[: -min(self._limit, self._max_depth)]
            if len(self._tracks) > self._limit:
                del self._tracks[next(iter(self._tracks))]

    def end(self, track: Hashable, name: str) -> Begin | None:
        """The latest begin of this name, or of any name for an end that has none.

        So a named end passes over a begin whose own end was lost, and never takes its place.
        """
        opened = self._tracks.get(track, [])
        for at in range(len(opened) - 1, max(len(opened) - _MAX_OPEN_SEARCHED, 0) - 1, -1):
            if name in ("", opened[at][0]):
                if len(opened) == 1:
                    del self._tracks[track]
                return opened.pop(at)[1]
        return None

    def pair(self, marker: Marker, held: Begin) -> Begin | None:
        """What is held for the begin of the span that this marker ends. An `X` is both."""
        if marker.ph in ("B", "b"):
            self.begin(marker.track, marker.name, held)
        elif marker.ph in ("E", "e"):
            return self.end(marker.track, marker.name)
        return held if marker.ph == "X" else None


def pair_marker(open_spans: OpenSpans[Marker], marker: Marker) -> Marker | None:
    """The marker that began the span that this one ends, if it ends one."""
    return open_spans.pair(marker, marker)
