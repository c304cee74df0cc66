"""Narrowing a profile to some threads, one event, some categories or a stretch of time."""

import dataclasses
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import TypeVar

from perfboard_converters.core_kinds import by_recorded_name, on_core_kind
from perfboard_converters.model import (
    TIME_UNIT,
    UNKNOWN,
    Profile,
    Samples,
    Slices,
    Switches,
    Thread,
)
from perfboard_converters.off_cpu_totals import only_totals
from perfboard_converters.packed_rows import rows_where
from perfboard_converters.readers.trace.categories import Author, author_of
from perfboard_converters.tables import TimedTable, take
from perfboard_converters.thread_names import keep_names, under_each_name
from perfboard_core.errors import InputError
from perfboard_core.events import OFF_CPU_TIME, EventName, EventRole, plain_name, recorded_name

_MAX_LISTED = 20
_LASTING_SAMPLES = ("cpuprofile", "trace")  # formats whose samples are stretches, not moments
_ThreadTable = TypeVar("_ThreadTable", Samples, Switches)


@dataclass(frozen=True)
class Selection:
    """What to keep. Processes and threads are ids or names, which may hold `*` and `?`."""

    processes: Sequence[int | str] = ()
    threads: Sequence[int | str] = ()
    event: str | None = None
    categories: Sequence[str] = ()  # of a trace's events
    start_ns: int | None = None  # both from the profile's start
    end_ns: int | None = None

    def __post_init__(self) -> None:
        # A lone "12" is a sequence too, and would select the processes 1 and 2.
        for name in ("processes", "threads", "categories"):
            given = getattr(self, name)
            object.__setattr__(
                self, name, (given,) if isinstance(given, str | int) else tuple(given)
            )
        for name in ("start_ns", "end_ns"):
            if isinstance(time_ns := getattr(self, name), float):
                object.__setattr__(self, name, round(time_ns))


def main_samples(profile: Profile) -> Samples | None:
    """The selected event's samples, or else those of the first event, with time preferred."""
    if profile.selected_event in profile.samples:
        return profile.samples[profile.selected_event]
    sampled = [samples for samples in profile.samples.values() if samples]
    if len(profile.samples) > 1:  # waits must not stand in for the work that a filter left out
        sampled = [samples for samples in sampled if samples.event != OFF_CPU_TIME]
    work = [samples for samples in sampled if samples.role is EventRole.MEASUREMENT]
    work = work or [samples for samples in sampled if not profile.explains_switches(samples)]
    return min(work, key=lambda samples: samples.unit != TIME_UNIT, default=None)


def select(profile: Profile, selection: Selection, *, allow_idle: bool = False) -> Profile:
    """The part that the selection keeps. Stacks and threads are shared, so indexes stay valid.

    With `allow_idle`, a time range in which nothing happened is an answer and not an error.
    """
    if selection == Selection():
        return profile
    may_be_empty = _is_empty(profile)
    if selection.event is not None:
        profile = _keep_event(profile, selection.event)
    if selection.categories:
        profile = _keep_categories(profile, selection.categories)
    if selection.processes or selection.threads:
        profile = _keep_matching_threads(profile, selection)
    if selection.start_ns is not None or selection.end_ns is not None:
        may_be_empty |= allow_idle and not _is_empty(profile)
        profile = keep_range(profile, *_absolute_range(profile, selection))
    if _is_empty(profile) and not may_be_empty:
        raise InputError(
            "nothing was recorded that passes these filters, so whatever they choose was idle: "
            "widen or drop one"
        )
    return profile


def keep_threads(profile: Profile, threads: Collection[int]) -> Profile:
    """Only what these threads did, and the wake-ups that they received."""
    tids = {profile.threads[thread].tid for thread in threads}
    pids = {None, *(profile.threads[thread].pid for thread in threads)}
    return dataclasses.replace(
        profile,
        samples={
            event: take(samples, _rows_in(samples.thread, threads))
            for event, samples in profile.samples.items()
        },
        gaps=[gap for gap in profile.gaps if gap.thread in threads],
        trace=profile.trace.keeping(lambda thread, *_: thread in threads),
        switches=take(profile.switches, _rows_in(profile.switches.thread, threads)),
        wakeups=take(profile.wakeups, _rows_in(profile.wakeups.woken_tid, tids)),
        slices=_take_slices(profile.slices, _rows_in(profile.slices.thread, threads)),
        spans=rows_where(profile.spans, lambda s: s.thread in threads or s.end_thread in threads),
        marks=rows_where(profile.marks, lambda m: m.thread in threads or m.thread == UNKNOWN),
        counters=[counter for counter in profile.counters if counter.pid in pids],
    )


def keep_range(profile: Profile, start_ns: int, end_ns: int) -> Profile:
    """Only this stretch of the profile's own clock. Slices are cut to it; spans stay whole."""
    samples = {event: _between(s, start_ns, end_ns) for event, s in profile.samples.items()}
    for event, all_samples in profile.samples.items():
        if event == OFF_CPU_TIME:  # totals of the whole recording, which no stretch has a part of
            samples[event] = take(all_samples, range(0))
        elif _shows_waits(profile, all_samples) and event != profile.selected_event:
            samples[event] = _with_state_at_start(all_samples, start_ns, end_ns)
        elif all_samples.unit == TIME_UNIT and profile.source_format in _LASTING_SAMPLES:
            samples[event] = _cut_samples(all_samples, start_ns, end_ns)
    return dataclasses.replace(
        profile,
        start_ns=start_ns,
        end_ns=end_ns,
        samples=samples,
        gaps=[gap for gap in profile.gaps if gap.start_ns < end_ns and gap.end_ns > start_ns],
        trace=profile.trace.keeping(lambda _, first, last: first <= end_ns and last >= start_ns),
        switches=_with_state_at_start(profile.switches, start_ns, end_ns),
        wakeups=_between(profile.wakeups, start_ns, end_ns),
        interrupts=_between(profile.interrupts, start_ns, end_ns),
        slices=_cut_slices(profile.slices, start_ns, end_ns),
        spans=rows_where(
            profile.spans, lambda s: _meets(s.start_ns, s.duration_ns, start_ns, end_ns)
        ),
        marks=rows_where(profile.marks, lambda mark: start_ns <= mark.time_ns <= end_ns),
        counters=[_between(counter, start_ns, end_ns) for counter in profile.counters],
    )


def _meets(at_ns: int, length_ns: int, start_ns: int, end_ns: int) -> bool:
    """What ends as the range starts, or starts as it ends, has no part in it."""
    return start_ns - length_ns < at_ns < end_ns if length_ns else start_ns <= at_ns <= end_ns


def _shows_waits(profile: Profile, samples: Samples) -> bool:
    return samples.role is EventRole.SWITCH and profile.explains_switches(samples)


def _is_empty(profile: Profile) -> bool:
    if profile.selected_event is not None:
        return not main_samples(profile)
    tables = (profile.slices, profile.switches, profile.spans, profile.marks)
    return not any(profile.samples.values()) and not any(tables)


def _no_match(what: str, wanted: object, choices: Iterable[str]) -> InputError:
    names = list(dict.fromkeys(choices))
    more = f", and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    listed = ", ".join(names[:_MAX_LISTED]) or "none"
    return InputError(f"no {what} matches '{wanted}'; the input has: {listed}{more}")


def _keep_event(profile: Profile, wanted: str) -> Profile:
    chosen = _find_event(profile, wanted)
    if chosen.event == OFF_CPU_TIME:
        return only_totals(profile)
    samples = {
        # The samples taken at switches say where threads waited, whichever event is shown.
        **{event: each for event, each in profile.samples.items() if _shows_waits(profile, each)},
        chosen.event: chosen,
    }
    return dataclasses.replace(profile, samples=samples, selected_event=chosen.event)


def _find_event(profile: Profile, wanted: str) -> Samples:
    """By its name, however that is spelt, or without modifiers, or as perf was asked for it."""
    parts = by_recorded_name(profile.samples.values())
    names, asked = [*profile.samples, *parts], EventName.parse(wanted)
    found = (
        [name for name in names if name == wanted]
        or [name for name in profile.samples if asked.covers(EventName.parse(name))]
        or [name for name in parts if asked.covers(EventName.parse(name))]
        or [name for name in profile.samples if plain_name(name) == wanted]
        or list(filter(None, [recorded_name(wanted, names)]))
    )
    if not found:
        raise _no_match("sampled event", wanted, names)
    if len(found) > 1:
        raise InputError(f"the event '{wanted}' could be {' or '.join(found)}: name one of them")
    return on_core_kind(*parts[found[0]]) if found[0] in parts else profile.samples[found[0]]


def _keep_categories(profile: Profile, patterns: Sequence[str]) -> Profile:
    """User timing and timers stay, since they name the regions and milestones of any category."""
    slices, unended = profile.slices, profile.trace.unended
    tables = (slices.labels, profile.spans, profile.marks, unended)
    categories = {each.category for table in tables for each in table if each.category is not None}
    kept: set[str] = set()
    for pattern in patterns:
        found = {c for c in categories if any(_name_matches(n, pattern) for n in c.split(","))}
        if not found:
            known = {name for category in categories for name in category.split(",") if name}
            raise _no_match("category", pattern, sorted(known))
        kept |= found
    labels = {index for index, label in enumerate(slices.labels) if label.category in kept}
    named = {None, *kept, *(c for c in categories if author_of(c) is Author.CONSOLE)}
    return dataclasses.replace(
        profile,
        slices=_take_slices(slices, _rows_in(slices.label, labels)),
        spans=rows_where(profile.spans, lambda span: span.category in named),
        marks=rows_where(profile.marks, lambda mark: mark.category in named),
        trace=dataclasses.replace(
            profile.trace, unended=[e for e in unended if e.category in kept]
        ),
    )


def _keep_matching_threads(profile: Profile, selection: Selection) -> Profile:
    """A thread that was renamed is kept for as long as its names match."""
    stretches = [
        (index, number, each)
        for index, thread in enumerate(profile.threads)
        for number, each in enumerate(under_each_name(thread))
    ]
    matching: dict[int, list[int]] = defaultdict(list)
    for found in sorted(_matching_threads([each for *_, each in stretches], selection)):
        index, number, _ = stretches[found]
        matching[index].append(number)
    partly = {
        index: kept
        for index, kept in matching.items()
        if len(kept) <= len(profile.threads[index].earlier_names)
    }
    profile = keep_threads(profile, matching)
    return keep_names(profile, partly) if partly else profile


def _matching_threads(threads: list[Thread], selection: Selection) -> set[int]:
    candidates = dict(enumerate(threads))
    if selection.processes:
        names = {index: (t.pid, t.process_name) for index, t in candidates.items()}
        found = _matching("process", names, selection.processes)
        candidates = {index: t for index, t in candidates.items() if index in found}
    if selection.threads:
        names = {index: (t.tid, t.name) for index, t in candidates.items()}
        return _matching("thread", names, selection.threads)
    return set(candidates)


def _matching(
    what: str, names: dict[int, tuple[int, str]], patterns: Sequence[int | str]
) -> set[int]:
    matching: set[int] = set()
    for pattern in map(str, patterns):
        found = {index for index, (number, _) in names.items() if str(number) == pattern}
        found = found or {i for i, (_, name) in names.items() if _name_matches(name, pattern)}
        if not found:
            choices = (f"{name} ({number})".lstrip() for number, name in names.values())
            raise _no_match(what, pattern, choices)
        matching |= found
    return matching


def _name_matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _absolute_range(profile: Profile, selection: Selection) -> tuple[int, int]:
    length_ns = profile.end_ns - profile.start_ns
    start_ns = max(selection.start_ns or 0, 0)
    if not profile.has_wall_clock:
        raise InputError(
            "this input's time axis is not the wall clock, so a time range has no meaning: "
            "use the recording, its trace, or one thread's .cpuprofile"
        )
    if selection.end_ns is not None and selection.end_ns <= start_ns:
        raise InputError("the time range is empty: its end must come after its start")
    if start_ns > length_ns:
        raise InputError(
            f"the time range starts at {start_ns / 1e9:g} s, "
            f"but the input is only {length_ns / 1e9:g} s long"
        )
    end_ns = length_ns if selection.end_ns is None else min(selection.end_ns, length_ns)
    return profile.start_ns + start_ns, profile.start_ns + end_ns


def _rows_in(column: Sequence[int], wanted: Collection[int]) -> Sequence[int]:
    return array("i", (row for row, value in enumerate(column) if value in wanted))


def _between(table: TimedTable, start_ns: int, end_ns: int) -> TimedTable:
    rows = range(bisect_left(table.time_ns, start_ns), bisect_right(table.time_ns, end_ns))
    return table if len(rows) == len(table.time_ns) else take(table, rows)


def _with_state_at_start(table: _ThreadTable, start_ns: int, end_ns: int) -> _ThreadTable:
    """The rows in the range, led by each thread's last earlier one: a wait may be under way."""
    first: int = bisect_left(table.time_ns, start_ns)
    carried: list[int] = _last_rows(table.thread, first)
    kept = take(table, [*carried, *range(first, bisect_right(table.time_ns, end_ns))])
    for row in range(len(carried)):
        kept.time_ns[row] = start_ns
    return kept


def _cut_samples(samples: Samples, start_ns: int, end_ns: int) -> Samples:
    times, weights = samples.time_ns, samples.weight
    first, after = bisect_left(times, start_ns), bisect_left(times, end_ns)
    carried = [r for r in _last_rows(samples.thread, first) if times[r] + weights[r] > start_ns]
    kept = take(samples, array("i", chain(carried, range(first, after))))
    for row in range(len(carried)):
        kept.weight[row] -= start_ns - kept.time_ns[row]
        kept.time_ns[row] = start_ns
    for row in _last_rows(kept.thread, len(kept)):
        kept.weight[row] = min(kept.weight[row], end_ns - kept.time_ns[row])
    return kept


def _last_rows(threads: Sequence[int], before: int) -> list[int]:
    """Each thread's last row before this one."""
    return sorted(dict(zip(threads, range(before), strict=False)).values())


def _take_slices(slices: Slices, rows: Sequence[int]) -> Slices:
    kept = take(slices, rows)
    details, uncut_ns = slices.details, slices.uncut_ns
    kept.details = {new: details[old] for new, old in enumerate(rows) if old in details}
    kept.uncut_ns = {new: uncut_ns[old] for new, old in enumerate(rows) if old in uncut_ns}
    return kept


def _cut_slices(slices: Slices, start_ns: int, end_ns: int) -> Slices:
    extents = enumerate(zip(slices.start_ns, slices.duration_ns, strict=True))
    rows = [  # as `_meets`, without a call for each slice
        row
        for row, (start, length) in extents
        if (start_ns - length < start < end_ns if length else start_ns <= start <= end_ns)
    ]
    # Slices that are cut to the same bounds nest in row order, so parents must come first.
    rows.sort(key=lambda row: (slices.start_ns[row], -slices.duration_ns[row]))
    kept = _take_slices(slices, rows)
    for row, (start, length) in enumerate(zip(kept.start_ns, kept.duration_ns, strict=True)):
        if start < start_ns or start + length > end_ns:
            kept.uncut_ns.setdefault(row, (start, length))
            kept.start_ns[row] = max(start, start_ns)
            kept.duration_ns[row] = min(start + length, end_ns) - max(start, start_ns)
            kept.cpu_ns[row] = UNKNOWN  # how it divides between the parts was not recorded
    return kept
