"""An event that was sampled on several kinds of core, which perf records as one for each."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, count

from perfboard_converters.columns import sort_by_time
from perfboard_converters.model import CoreKind, Samples
from perfboard_converters.tables import take
from perfboard_core.events import EventName, is_core_pmu, recorded_name

_Part = tuple[CoreKind, Samples]


def join_core_kinds(recorded: Sequence[Samples], pmus: Sequence[str] = ()) -> list[Samples]:
    """The events in their order, with those that differ only in their kind of core made one.

    `pmus` has the PMU of each, for an input that gives it apart from the name.
    """
    groups: dict[object, list[_Part]] = defaultdict(list)
    repeats: Counter[object] = Counter()
    for index, samples in enumerate(recorded):
        name = EventName.parse(samples.event)
        pmu = name.core_kind or (pmus[index] if pmus else "")
        event = (name.counted, *sorted(name.modifiers))
        repeats[event, pmu] += 1  # sampled twice on one kind of core, it must not count twice
        key = (event, repeats[event, pmu]) if is_core_pmu(pmu) else index
        groups[key].append((CoreKind(pmu, samples.event), samples))
    taken = {parts[0][1].event for parts in groups.values() if len(parts) == 1}
    joined = []
    for parts in groups.values():
        if len(parts) == 1:
            joined.append(parts[0][1])
            continue
        common = EventName.parse(parts[0][0].event).on_any_core
        names = (common, *(f"{common}#{number}" for number in range(2, len(groups) + 2)))
        joined.append(_join(next(name for name in names if name not in taken), parts))
        taken.add(joined[-1].event)
    return joined


def _join(event: str, parts: list[_Part]) -> Samples:
    """The first part's columns grow, since copies would add to the peak of memory."""
    kinds, tables = zip(*parts, strict=True)
    joined: Samples = replace(tables[0], event=event, core_kinds=kinds, core_kind=array("h"))
    for index, samples in enumerate(tables):
        joined.core_kind += array("h", [index]) * len(samples)
    for samples in tables[1:]:
        for column, more in zip(_columns(joined), _columns(samples), strict=True):
            column.extend(more)
        joined.is_complete &= samples.is_complete
        joined.user_only &= samples.user_only
    sort_by_time(*filter(None, _columns(joined)), joined.core_kind)
    return joined


def _columns(table: Samples) -> tuple["array[int]", ...]:
    return table.time_ns, table.thread, table.stack, table.location, table.weight, table.cpu


def recorded_counts(events: Iterable[Samples]) -> dict[str, int]:
    """The number of samples under each name that perf recorded."""
    counts: Counter[str] = Counter()
    for samples in filter(None, events):
        for index, kind in enumerate(samples.core_kinds):
            counts[kind.event] += samples.core_kind.count(index)
        if not samples.core_kinds:
            counts[samples.event] += len(samples)
    return dict(+counts)


def by_recorded_name(events: Iterable[Samples]) -> dict[str, tuple[Samples, int]]:
    """The names that stand for one kind of core's part of an event, for `on_core_kind`."""
    return {
        kind.event: (samples, index)
        for samples in events
        for index, kind in enumerate(samples.core_kinds)
        if EventName.parse(kind.event).core_kind
    }


def on_core_kind(samples: Samples, index: int) -> Samples:
    """Only what was sampled on one of `samples.core_kinds`, under the name that it had there."""
    rows = array("i", compress(count(), map(index.__eq__, samples.core_kind)))
    event = samples.core_kinds[index].event
    return take(replace(samples, event=event, core_kinds=(), core_kind=array("h")), rows)


def samples_asked_for(events: dict[str, Samples], asked: str) -> Samples | None:
    """What was sampled for an event as a run names it, which may be on one kind of core."""
    parts = by_recorded_name(events.values())
    name = recorded_name(asked, [*events, *parts])
    if name is None:
        return None
    return on_core_kind(*parts[name]) if name in parts else events[name]
