"""Chromium's records of its pages, of input, of layout shifts and of when tracing began."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Annotated

import msgspec

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Mark
from perfboard_converters.readers.cpuprofile.times import MAX_US, to_ns
from perfboard_converters.readers.trace.event import (
    Event,
    ThreadIndexes,
    decode_args,
    second_id_of,
)
from perfboard_converters.trace_model import InputEvent, LayoutShift, Page
from perfboard_core.diagnostics import skipped

CONSOLE_CATEGORY = "blink.console"
_STARTS = ("TracingStartedInBrowser", "TracingStartedInPage")
_COMMITS = ("FrameCommittedInBrowser", "CommitLoad", "navigationStart")
BROWSER_NAMES = frozenset({*_STARTS, *_COMMITS, "EventTiming", "LayoutShift", "TimeStamp"})
_SHORTEST_INTERACTION_MS = 1  # as in DevTools

_Milliseconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_US / 1000)] | None


class _Data(msgspec.Struct, rename="camel", gc=False):
    frames: list[_Data] = []
    url: str = ""
    loader_url: str = msgspec.field(default="", name="documentLoaderURL")
    process_id: int | None = None
    parent: object = None
    is_main_frame: bool = True
    is_loading_main_frame: bool = True
    is_outermost_main_frame: bool = True
    type: str = ""
    interaction_id: int = 0
    time_stamp: _Milliseconds = None  # these three are on the page's own clock
    processing_start: _Milliseconds = None
    processing_end: _Milliseconds = None
    duration: _Milliseconds = None
    score: float = 0
    weighted_score: float | None = msgspec.field(default=None, name="weighted_score_delta")
    follows_input: bool = msgspec.field(default=False, name="had_recent_input")
    message: str = ""


class _Args(msgspec.Struct, gc=False):
    data: _Data = msgspec.field(default_factory=_Data)


_ARGS = msgspec.json.Decoder(_Args, strict=False)


class BrowserReader:
    def __init__(self, builder: ProfileBuilder, threads: ThreadIndexes) -> None:
        self._builder = builder
        self._threads = threads
        self._starts_ns: list[int] = []
        self._pages: list[Page] = []
        self._shifts: list[LayoutShift] = []
        # By id: the time and thread of each begin, with its data, and of each end.
        self._timings: dict[object, list[tuple[int, int, _Data | None]]] = defaultdict(list)
        self._unreadable_count = 0

    def add(self, event: Event, time_us: float) -> None:
        """Takes the events of BROWSER_NAMES."""
        time_ns, args = to_ns(time_us), decode_args(event, _ARGS)
        data = args.data if args else _Data()
        if event.name in _STARTS:
            self._starts_ns.append(time_ns)
            for frame in data.frames:
                self._add_page(event, time_ns, frame)
        elif event.name in _COMMITS:
            self._add_page(event, time_ns, data)
        elif args is None:
            self._unreadable_count += 1
        elif event.name == "EventTiming" and event.ph in ("b", "e"):
            edge = (time_ns, self._threads[event.pid, event.tid], data if event.ph == "b" else None)
            self._timings[event.pid, event.id, second_id_of(event)].append(edge)
        elif event.name == "LayoutShift":
            score = data.score if data.weighted_score is None else data.weighted_score
            thread = self._threads[event.pid, event.tid]
            self._shifts.append(LayoutShift(time_ns, thread, score, data.follows_input))
        elif event.name == "TimeStamp" and data.message:
            thread = self._threads[event.pid, event.tid]
            self._builder.marks.append(Mark(data.message, time_ns, thread, None, CONSOLE_CATEGORY))

    def _add_page(self, event: Event, time_ns: int, frame: _Data) -> None:
        if url := frame.url or frame.loader_url:
            pid = self._threads.number(event.pid if frame.process_id is None else frame.process_id)
            flags = (
                frame.is_main_frame,
                frame.is_loading_main_frame,
                frame.is_outermost_main_frame,
            )
            # Only the tab that is being recorded reports its frames to the browser's process.
            is_inspected = event.name not in ("CommitLoad", "navigationStart")
            is_main = all(flags) and not frame.parent
            self._pages.append(Page(time_ns, pid, url, is_main, is_inspected))

    def finish(self) -> None:
        builder = self._builder
        inputs = [each for edges in self._timings.values() for each in self._pair(edges)]
        builder.trace = replace(
            builder.trace,
            started_ns=min(self._starts_ns, default=None),
            pages=sorted(self._pages, key=lambda page: page.time_ns),
            layout_shifts=sorted(self._shifts),
            inputs=sorted(inputs, key=lambda e: (e.time_ns, -e.end_ns, e.processing_start_ns)),
        )
        if self._unreadable_count:
            message = f"incomplete input or layout events were skipped: {self._unreadable_count:,}"
            builder.warn(skipped(message, "record the trace again", subject="browser events"))

    def _pair(self, edges: list[tuple[int, int, _Data | None]]) -> list[InputEvent]:
        """An event whose end is missing still has its own `duration`, though a rounded one."""
        begun: list[tuple[int, int, _Data]] = []
        events = []
        for time_ns, thread, data in sorted(edges, key=lambda edge: edge[0]):
            if data:
                begun.append((time_ns, thread, data))
            elif begun:
                events.append(self._input(*begun.pop(), time_ns))
        events += (self._input(*begin, None) for begin in begun)
        return list(filter(None, events))

    def _input(
        self, time_ns: int, thread: int, data: _Data, end_ns: int | None
    ) -> InputEvent | None:
        """None for an event that is no part of an interaction, such as a mouse's move."""
        is_short = data.duration is not None and data.duration < _SHORTEST_INTERACTION_MS
        if not data.interaction_id or is_short:
            return None
        if end_ns is None and data.duration is not None:
            end_ns = time_ns + to_ns(data.duration * 1000)
        stamp_ms, first_ms, last_ms = data.time_stamp, data.processing_start, data.processing_end
        if end_ns is None or stamp_ms is None or first_ms is None or last_ms is None:
            self._unreadable_count += 1
            return None
        first_ns = min(max(time_ns + to_ns((first_ms - stamp_ms) * 1000), time_ns), end_ns)
        last_ns = min(max(time_ns + to_ns((last_ms - stamp_ms) * 1000), first_ns), end_ns)
        kind = data.type or "(unknown)"
        return InputEvent(time_ns, thread, kind, data.interaction_id, first_ns, last_ns, end_ns)
