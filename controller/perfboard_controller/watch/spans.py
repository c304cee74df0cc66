"""Noticing, as marker lines arrive, a span that took too long."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import msgspec

from perfboard_controller.runs.manifest import Trigger
from perfboard_controller.watch.rules import SpanRule

_MAX_OPEN = 4096  # spans that never end must not fill the board's memory
_MAX_DEPTH = 256

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class _Marker(msgspec.Struct):
    ph: str
    ts: float
    name: str = ""
    dur: float = 0
    pid: int = 0
    tid: int = 0
    id: int | str = 0


def _trim(table: dict[Key, Value]) -> None:
    if len(table) > _MAX_OPEN:
        del table[next(iter(table))]


class SpanWatcher:
    def __init__(self, rules: Sequence[SpanRule]) -> None:
        self._rules = rules
        self._decode = msgspec.json.Decoder(_Marker).decode
        self._nested: dict[tuple[int, int], list[_Marker]] = {}
        self._crossing: dict[tuple[str, str], _Marker] = {}

    def check(self, lines: bytes, now_ns: int) -> list[Trigger]:
        triggers = []
        for line in lines.splitlines() if self._rules else ():
            try:
                marker = self._decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                continue  # the converter counts bad lines
            begin = self._beginning_of(marker)
            if begin is None:
                continue
            end_us = marker.ts + (marker.dur if marker is begin else 0)
            for rule in self._rules:
                if rule.name == begin.name and end_us - begin.ts > rule.limit_us:
                    detail = f"{rule.name} took {(end_us - begin.ts) / 1000:.1f} ms"
                    # A time far from now is on another clock, and would mark the wrong moment.
                    is_on_our_clock = now_ns - 60e9 < end_us * 1000 <= now_ns
                    triggers.append(
                        Trigger(
                            rule.text, detail, int(end_us * 1000) if is_on_our_clock else now_ns
                        )
                    )
        return triggers

    def _beginning_of(self, marker: _Marker) -> _Marker | None:
        """The marker that began the span that this one ends."""
        thread, pair = (marker.pid, marker.tid), (marker.name, str(marker.id))
        if marker.ph == "X":
            return marker
        if marker.ph == "B":
            stack = self._nested.setdefault(thread, [])
            stack.append(marker)
            del stack[:-_MAX_DEPTH]
            _trim(self._nested)
        elif marker.ph == "E" and self._nested.get(thread):
            return self._nested[thread].pop()
        elif marker.ph == "b":
            self._crossing[pair] = marker
            _trim(self._crossing)
        elif marker.ph == "e":
            return self._crossing.pop(pair, None)
        return None
