"""A trace's events that are neither slices nor user timing, written back as they came."""

from collections.abc import Iterator
from typing import Any

import msgspec

from perfboard_converters.model import Profile
from perfboard_converters.trace_model import LooseSlice


def own_threads(profile: Profile) -> Iterator[int]:
    for span in profile.spans:
        yield from () if span.category is None else (span.thread, span.end_thread)
    yield from (mark.thread for mark in profile.marks if mark.category is not None)
    yield from (each.thread for each in profile.trace.unended)


def own_events(profile: Profile, origin_ns: int) -> Iterator[dict[str, Any]]:
    def event(phase: str, name: str, category: str, thread: int, time_ns: int) -> dict[str, Any]:
        ids = {"pid": profile.threads[thread].pid, "tid": profile.threads[thread].tid}
        time_us = (time_ns - origin_ns) // 1000
        return {"name": name, "cat": category, "ph": phase, **ids, "ts": time_us, "args": {}}

    def loose(phase: str, each: LooseSlice) -> dict[str, Any]:
        # DevTools never finishes loading an event of Chrome's that is missing these keys.
        empty: dict[str, Any] = {"data": {}, "beginData": {}} if profile.trace.is_engines else {}
        written = event(phase, each.name, each.category, each.thread, each.time_ns)
        return written | {"args": msgspec.Raw(each.args) if each.args else empty}

    for number, span in enumerate(profile.spans):
        if span.category is not None:
            head, end_ns = (span.name, span.category), span.start_ns + span.duration_ns
            pair = {"id": hex(number + 1)}
            yield event("b", *head, span.thread, span.start_ns) | pair | {"args": span.args or {}}
            yield event("e", *head, span.end_thread, end_ns) | pair
    for mark in profile.marks:
        if mark.category is not None:
            written = event("I", mark.name, mark.category, mark.thread, mark.time_ns)
            yield written | {"s": "t", "args": mark.args or {}}
    for number, each in enumerate(profile.trace.unended, len(profile.spans) + 1):
        yield loose("b", each) | {"id": hex(number)} if each.is_asynchronous else loose("B", each)
    for each in profile.trace.summaries:
        yield loose("X", each) | {"ts": 0, "dur": each.duration_ns // 1000}
