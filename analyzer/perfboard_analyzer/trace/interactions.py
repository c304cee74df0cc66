"""Input latency: from a user's key or click to the frame that shows its effect.

The figures are those of DevTools' Interactions track. One press sends several events, which end
with the same frame. They are one interaction, named after the earliest, or after the slowest of
those that came at once. Its processing runs from its first handler to its last.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator

from perfboard_analyzer.results.base import ThreadInfo, Time
from perfboard_analyzer.results.trace import Interaction
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.pages import Pages
from perfboard_analyzer.trace.tasks import describe_tasks
from perfboard_converters.model import Profile
from perfboard_converters.trace_model import InputEvent

_KEY_TYPES = ("keydown", "keypress", "keyup")
_POINTER_TYPES = (
    "pointerdown",
    "pointerup",
    "mousedown",
    "mouseup",
    "touchstart",
    "touchend",
    "click",
)
_DEVICES = dict.fromkeys(_KEY_TYPES, "keyboard") | dict.fromkeys(_POINTER_TYPES, "pointer")
_MOST_EXPLAINED = 50


def interactions(index: SliceIndex, whole: Profile, pages: Pages) -> list[Interaction]:
    """The slowest first. Filters choose them, but cut neither them nor the tasks behind them."""
    events = sorted(_merged(index.profile.trace.inputs), key=lambda e: e.time_ns - e.end_ns)
    if not events:
        return []
    if index.slices is not whole.slices:
        index = SliceIndex(whole, index.origin_ns)
    blockers = [_longest_in_delay(index, event) for event in events[:_MOST_EXPLAINED]]
    tasks = iter(describe_tasks(index, pages, [row for row, overlap_ns in blockers if overlap_ns]))
    found = [
        Interaction(
            type=event.type,
            interaction_id=event.interaction_id,
            ts_ns=Time(event.time_ns),
            start_ns=Time(event.time_ns - index.origin_ns),
            dur_ns=Time(event.end_ns - event.time_ns),
            delay_ns=Time(event.processing_start_ns - event.time_ns),
            processing_ns=Time(event.processing_end_ns - event.processing_start_ns),
            presentation_ns=Time(event.end_ns - event.processing_end_ns),
            thread=(thread := ThreadInfo.of(index.profile, event.thread)),
            page=pages.url(thread.pid, event.time_ns),
        )
        for event in events
    ]
    for interaction, (_, overlap_ns) in zip(found, blockers, strict=False):
        if overlap_ns:
            interaction.delayed_by, interaction.delayed_by_ns = next(tasks), Time(overlap_ns)
    return found


def _merged(in_time_order: Iterable[InputEvent]) -> Iterator[InputEvent]:
    presses: dict[tuple[int, str | None, int], list[InputEvent]] = defaultdict(list)
    for event in in_time_order:
        presses[event.thread, _DEVICES.get(event.type), event.end_ns].append(event)
    for events in presses.values():
        start = (events[0].time_ns, events[0].interaction_id)
        earliest = (each for each in events if (each.time_ns, each.interaction_id) == start)
        yield max(earliest, key=_processing_ns)._replace(
            processing_start_ns=min(each.processing_start_ns for each in events),
            processing_end_ns=max(each.processing_end_ns for each in events),
        )


def _processing_ns(event: InputEvent) -> int:
    return event.processing_end_ns - event.processing_start_ns


def _longest_in_delay(index: SliceIndex, event: InputEvent) -> tuple[int, int]:
    """The task that took most of the wait for the handlers, and how much of it; or no time."""
    tops, start_of = index.tops.get(event.thread, ()), index.slices.start_ns.__getitem__
    since_ns, until_ns = event.time_ns, event.processing_start_ns
    first = max(bisect_right(tops, since_ns, key=start_of) - 1, 0)
    overlaps = [
        (row, min(index.end_ns(row), until_ns) - max(start_of(row), since_ns))
        for row in tops[first : bisect_left(tops, until_ns, key=start_of)]
        # The task that runs the handlers is no cause, unless it was running already.
        if index.end_ns(row) <= until_ns or start_of(row) < since_ns
    ]
    return max([(0, 0), *overlaps], key=lambda pair: pair[1])
