"""A document's links as fragments of the page's address, which docs/report.md describes.

A link keeps only the parts that this page can show, since it would report any other as a mistake.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from perfboard_analyzer.names import full_name
from perfboard_analyzer.report.document import Link, Section
from perfboard_analyzer.report.html.frame_names import frame_names
from perfboard_analyzer.trace import SLICE_EVENT
from perfboard_converters.model import Frame
from perfboard_core.events import recorded_name
from perfboard_core.text import printable

_MOMENT_PARTS = 100  # of the recording, on each side of a moment that has no length


def section_id(number: int) -> str:
    return f"section-{number}"


def span_id(number: int) -> str:
    return f"span-{number}"


class Addresses:
    def __init__(
        self,
        recording: Mapping[str, Any],
        frames: Sequence[Frame],
        sections: Sequence[Section],
        compared_spans: Iterable[str],
    ) -> None:
        """`recording` is the page's data, or empty. `frames` are those of its flame graph."""
        self._recording = recording
        self._events = [each["name"] for each in recording.get("events", ())]
        threads = recording.get("threads", [])  # the busiest first
        self._threads = {each["id"] for each in threads}
        self._programs = {each["name"]: each["id"] for each in reversed(threads)}
        self._names = dict(zip(frames, frame_names(frames), strict=True))
        self._uses = Counter(each.full_name for each in self._names.values())
        self._sections = {each.title: section_id(n) for n, each in enumerate(sections, 1)}
        self._spans = {name: span_id(n) for n, name in enumerate(compared_spans, 1)}

    def href(self, link: Link | None) -> str:
        """Empty where it leads nowhere on this page."""
        if link is None:
            return ""
        targets = self._range(link) | self._thread(link) | self._function(link)
        if link.search and self._names:
            targets["search"] = printable(link.search)
        if targets:
            return "#" + urlencode(targets | self._settings(link), quote_via=quote, safe=":,")
        if link.histograms_of in self._spans:
            return f"#{self._spans[link.histograms_of]}"
        if link.to_flame and self._names:
            return "#flame"
        return f"#{self._sections[link.section]}" if link.section in self._sections else ""

    def _range(self, link: Link) -> dict[str, str]:
        if link.range_ns is None or not self._recording.get("hasWallClock"):
            return {}
        (start_ns, end_ns), first_ns, last_ns = link.range_ns, *self._extent_ns
        margin_ns = (last_ns - first_ns) // _MOMENT_PARTS if start_ns == end_ns else 0
        start_ns, end_ns = max(start_ns - margin_ns, first_ns), min(end_ns + margin_ns, last_ns)
        return {"range": f"{_in_ms(start_ns)}..{_in_ms(end_ns)}"} if start_ns < end_ns else {}

    @property
    def _extent_ns(self) -> tuple[int, int]:
        return self._recording["start"], self._recording["end"]

    def _thread(self, link: Link) -> dict[str, str]:
        if link.program in self._programs:
            return {"thread": self._programs[link.program]}
        thread = link.thread
        ids = (f"{thread.pid}.{thread.tid}", str(thread.tid)) if thread else ()
        return next(({"thread": each} for each in ids if each in self._threads), {})

    def _function(self, link: Link) -> dict[str, str]:
        if link.function is None or (link.event and not self._event(link)):
            return {}
        name = printable(full_name(link.function))
        known = self._names.get(link.function)
        if known and known.place and self._uses[name] > 1:
            return {"function": name, "library": known.place}
        return {"function": name} if name in self._uses else {}

    def _event(self, link: Link) -> str | None:
        return recorded_name(SLICE_EVENT if link.in_slices else link.event, self._events)

    def _settings(self, link: Link) -> dict[str, str]:
        if not self._recording:
            return {}
        event = self._event(link) if link.event or link.in_slices else None
        settings = {
            "event": event if event and event != self._events[0] else "",
            "flame": "off-cpu" if link.is_off_cpu and self._recording["waits"] else "",
            "details": "calls" if link.with_details and self._function(link) else "",
            "inactive": "1" if link.with_inactive else "",
        }
        return {name: value for name, value in settings.items() if value}


def _in_ms(ns: int) -> str:
    return f"{ns // 10**6}.{ns % 10**6:06}".rstrip("0").rstrip(".") + "ms"
