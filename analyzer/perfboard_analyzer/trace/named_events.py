"""The events that the program named itself, and those that are listed apart from the slices."""

from collections.abc import Iterator
from typing import Any

from perfboard_analyzer.results.base import ThreadInfo, Time
from perfboard_analyzer.results.trace import NamedEvent, Summary, UnendedSlice
from perfboard_converters.json_values import shown_args
from perfboard_converters.model import UNKNOWN, Mark, Profile, Span
from perfboard_converters.readers.trace.categories import Author, author_of


def named_events(profile: Profile, origin_ns: int) -> tuple[list[NamedEvent], list[NamedEvent]]:
    """User timing, and the others: timers, and async and instant events. Both in time order."""

    def entry(event: Mark | Span) -> NamedEvent:
        time_ns, duration_ns = event[1:3] if isinstance(event, Span) else (event.time_ns, 0)
        thread = None if event.thread == UNKNOWN else profile.threads[event.thread]
        kinds = ("mark", "measure") if event.category is None else ("instant", "async")
        if author_of(event.category) is Author.CONSOLE:
            kinds = ("instant", "timer")
        return NamedEvent(
            event.name,
            ts_ns=Time(time_ns),
            dur_ns=Time(duration_ns),
            start_ns=Time(time_ns - origin_ns),
            kind=kinds[isinstance(event, Span)],
            pid=thread.pid if thread else None,
            tid=thread.tid if thread else None,
            category=event.category,
            args=None if event.category is None else event.args,
        )

    events: list[Mark | Span] = [*profile.marks, *profile.spans]
    entries = sorted(map(entry, events), key=lambda each: (each.ts_ns, each.name))
    others = [each for each in entries if each.category is not None]
    return [each for each in entries if each.category is None], others


def unended_slices(profile: Profile, origin_ns: int) -> Iterator[UnendedSlice]:
    for each in profile.trace.unended:
        times = Time(each.time_ns), Time(each.time_ns - origin_ns)
        args = None if profile.trace.is_engines else shown_args(each.args)
        yield UnendedSlice(each.name, *times, ThreadInfo.of(profile, each.thread), args)


def summaries(profile: Profile) -> Iterator[Summary]:
    for each in profile.trace.summaries:
        count = (shown_args(each.args) or {}).get("count")
        name = each.name.removeprefix("Total ")
        yield Summary(name, count if isinstance(count, int) else None, Time(each.duration_ns))


def metadata(profile: Profile) -> dict[str, Any]:
    """Of an engine's, only the plain facts: the rest is large, and for its own viewer."""
    members = dict(profile.trace.members)
    if profile.trace.is_engines and isinstance(facts := members.get("metadata"), dict):
        members["metadata"] = {k: v for k, v in facts.items() if not isinstance(v, dict | list)}
    return members
