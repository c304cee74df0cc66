"""The runs of one side, narrowed to what is compared, and the conditions they ran under."""

from __future__ import annotations

import dataclasses
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean

from perfboard_analyzer.compare.options import CompareOptions, Part
from perfboard_analyzer.parts import TooFewRegionsError, find_part
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.comparison import MeanTotal, Side
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_analyzer.trace import SLICE_EVENT, with_slice_samples
from perfboard_converters.model import TIME_UNIT, Profile, Samples
from perfboard_converters.select import Selection, keep_range, main_samples, select
from perfboard_core import events
from perfboard_core.errors import InputError

SIDES = ("before", "after")
_ENDED_BY_THE_CLOCK = ("duration", "trigger")


@dataclass(frozen=True)
class Run:
    profile: Profile
    samples: Samples | None
    length_ns: int
    fixed_length: bool  # ended by a clock, and not by the work being done
    ranges: Sequence[TimeRange]  # of its input
    is_cut: bool = False  # to those ranges; a span then counts only if it begins in them
    part_frames: Sequence[int] = ()  # the functions whose regions those are
    joins_marks: bool = False  # as in FoundPart

    def holds(self, time_ns: int) -> bool:
        index = bisect_right(self.ranges, time_ns, key=lambda time: time.start_ns)
        return index > 0 and time_ns < self.ranges[index - 1].end_ns


def measured(event: str, unit: str) -> str:
    """Equal for events whose weights can be set against each other."""
    is_cpu_time = unit == TIME_UNIT and event != events.OFF_CPU_TIME
    return TIME_UNIT if is_cpu_time else events.EventName.parse(event).counted


def summarize_side(index: int, runs: list[Run], options: CompareOptions) -> Side:
    samples = [run.samples for run in runs if run.samples is not None]
    is_timed = all(run.profile.has_wall_clock for run in runs)
    return Side(
        options.labels[index],
        len(runs),
        event=samples[0].event if samples else None,
        event_unit=samples[0].unit if samples else "",
        samples=sum(len(each) for each in samples if each.event != SLICE_EVENT),
        duration_ns=Time(round(fmean(run.length_ns for run in runs))) if is_timed else None,
        # An idle CPU slows down, and says nothing about the work.
        frequency_mhz=_highest_mean(runs, "MHz"),
        temperature_c=_highest_mean(runs, "°C"),
        event_totals=_mean_totals(runs) if options.parts == (None, None) else [],
    )


def _mean_totals(runs: list[Run]) -> list[MeanTotal]:
    """For the events that every run counted."""
    totals = defaultdict(list)
    for run in runs:
        for event in run.profile.run.event_totals if run.profile.run else ():
            if event.total is not None:
                totals[event.name, event.scope, event.unit].append(event.total)
    return [MeanTotal(*key, fmean(each)) for key, each in totals.items() if len(each) == len(runs)]


def _highest_mean(runs: list[Run], unit: str) -> float | None:
    """At each moment the highest of the counters in this unit, averaged over time and runs."""
    means = []
    for run in runs:
        readings = defaultdict(list)
        for counter in (each for each in run.profile.counters if each.unit == unit):
            for time_ns, value in zip(counter.time_ns, counter.value, strict=True):
                readings[time_ns].append(value)
        if readings:
            means.append(fmean(map(max, readings.values())))
    return fmean(means) if means else None


def select_runs(sides: Sequence[Sequence[Profile]], options: CompareOptions) -> list[list[Run]]:
    """`MARK#2` is the second region, as it was released. Where a mark has too few regions for that,
    numbers count marks on both sides, so that `MARK#1` and `MARK#2` are two of a kind.
    """
    try:
        return [_side_runs(*side, options, counts_marks=False) for side in enumerate(sides)]
    except TooFewRegionsError:
        return [_side_runs(*side, options, counts_marks=True) for side in enumerate(sides)]


def _side_runs(
    index: int, profiles: Sequence[Profile], options: CompareOptions, counts_marks: bool
) -> list[Run]:
    name = SIDES[index]
    if not profiles:
        raise InputError(f"the {name} side has no input: give it at least one")
    runs = []
    for number, profile in enumerate(profiles, 1):
        try:
            runs.append(_make_run(profile, options.parts[index], options, counts_marks))
        except InputError as error:
            which = f"{name}, run {number}" if len(profiles) > 1 else name
            raise InputError(f"{which}: {error}") from error
    return runs


def _make_run(
    whole: Profile, part: Part | None, options: CompareOptions, counts_marks: bool
) -> Run:
    selection = options.selection
    times = Selection(start_ns=selection.start_ns, end_ns=selection.end_ns)
    if isinstance(part, tuple):
        if times != Selection():
            raise InputError("its part is a time range already: drop --start and --end")
        times = Selection(start_ns=part[0], end_ns=part[1])
    profile = select(whole, dataclasses.replace(selection, start_ns=None, end_ns=None))
    profile = with_slice_samples(profile)
    samples = main_samples(profile)
    extent = TimeRange(whole.start_ns, whole.end_ns)
    run = Run(profile, samples, extent.duration_ns, _ended_by_the_clock(whole), [extent])
    if times != Selection():
        kept = select(profile, times)
        # Neighbouring ranges must not share a sample, but the input's last one must be kept.
        time = TimeRange(kept.start_ns, kept.end_ns + (kept.end_ns == whole.end_ns))
        run = _cut(run, [time], run.fixed_length or times.end_ns is not None)
    if isinstance(part, str):
        found = find_part(
            run.profile, run.samples, part, options.bucket_ns, counts_marks=counts_marks
        )
        run = _cut(run, found.ranges, fixed_length=False)
        run = dataclasses.replace(run, part_frames=found.frames, joins_marks=found.joins_marks)
    return run


def _ended_by_the_clock(whole: Profile) -> bool:
    return whole.run is not None and whole.run.recorded.ended_by in _ENDED_BY_THE_CLOCK


def _cut(run: Run, ranges: list[TimeRange], fixed_length: bool) -> Run:
    """Only these stretches, with the spans that begin in them."""
    samples = None if run.samples is None else _within(run.profile, run.samples, ranges)
    kept = keep_range(run.profile, ranges[0].start_ns, ranges[-1].end_ns)
    length_ns = sum(time.duration_ns for time in ranges)
    cut = Run(kept, samples, length_ns, fixed_length, ranges, is_cut=True)
    spans = [span for span in kept.spans if cut.holds(span.start_ns)]
    return dataclasses.replace(cut, profile=dataclasses.replace(kept, spans=spans))


def _within(profile: Profile, samples: Samples, ranges: list[TimeRange]) -> Samples:
    scope, kept = Scope(profile, samples), Samples(samples.event, samples.unit)
    for time, rows in _rows_by_range(scope, ranges):
        for row in rows:
            start_ns, weight = samples.time_ns[row], samples.weight[row]
            if scope.samples_last:
                weight = min(start_ns + weight, time.end_ns) - max(start_ns, time.start_ns)
                start_ns = max(start_ns, time.start_ns)
            kept.append(start_ns, samples.thread[row], samples.stack[row], weight)
    return kept


def _rows_by_range(
    scope: Scope, ranges: list[TimeRange]
) -> Iterator[tuple[TimeRange, Iterable[int]]]:
    """As `scope.rows` gives them, but in one pass: there may be a range for every call."""
    times, weights = scope.samples.time_ns, scope.samples.weight
    lasting: list[int] = []
    passed = 0
    for time in ranges:
        first = bisect_left(times, time.start_ns)
        if scope.samples_last:
            earlier = chain(lasting, range(passed, first))
            lasting = [row for row in earlier if times[row] + weights[row] > time.start_ns]
        passed = first
        if time.duration_ns:
            yield time, chain(lasting, range(first, bisect_left(times, time.end_ns)))
