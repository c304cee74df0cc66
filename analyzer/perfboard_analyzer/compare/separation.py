"""Keeping other work out of the parts that are compared, and saying where that cannot be done.

A function's part is a stretch of time, so it also holds what other threads did meanwhile and what
ran between the function's calls. That may be the very function that it is compared with.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, product

from perfboard_analyzer.compare.conditions import warning
from perfboard_analyzer.compare.options import Part
from perfboard_analyzer.compare.sides import SIDES, Run
from perfboard_analyzer.regions import matching_rows
from perfboard_analyzer.report.numbers import duration, weight
from perfboard_analyzer.scope import Scope, TimeRange
from perfboard_converters.model import Profile
from perfboard_converters.tables import take
from perfboard_core.diagnostics import Action, Diagnostic

_NOTABLE_SHARE = 0.1  # of a part's work


def separate_parts(
    runs: Sequence[list[Run]], parts: Sequence[Part | None]
) -> tuple[list[list[Run]], list[Diagnostic]]:
    """The runs of both sides without the work that is not their part's, and the warnings."""
    shared_ns = max(_shared_ns(*pair) for pair in product(*runs))
    sides, found = [], []
    if shared_ns:
        found.append(_overlap_warning(shared_ns, runs))
    for name, side, part in zip(SIDES, runs, parts, strict=True):
        if any(run.joins_marks for run in side):
            found.append(_joined_marks_warning(name, str(part)))
        if not all(run.part_frames for run in side):
            sides.append(side)
        elif shared_ns:
            sides.append(list(map(_own_samples, side)))
        else:
            sides.append(list(map(_own_threads, side)))
            found += _check_other_work(name, str(part), side, sides[-1])
    return sides, found


def _shared_ns(before: Run, after: Run) -> int:
    if not _is_same_input(before.profile, after.profile):
        return 0
    shared_ns = 0
    others: Iterator[TimeRange] = iter(after.ranges)
    other = next(others, None)
    for time in before.ranges:
        while other:
            shared_ns += time.overlap_ns(other)
            if other.end_ns > time.end_ns:
                break
            other = next(others, None)
    return shared_ns


def _is_same_input(one: Profile, other: Profile) -> bool:
    if one.source_path and other.source_path:
        return one.source_path.resolve() == other.source_path.resolve()
    return one.threads is other.threads  # every part of a profile shares them


def _overlap_warning(shared_ns: int, runs: Sequence[list[Run]]) -> Diagnostic:
    effect = "so what ran then counts on both sides"
    if all(run.part_frames for side in runs for run in side):
        effect = "so each side counts only the samples that have its function on their stack"
        if any(_calls_the_other(*pair) for pair in product(*runs)):
            effect += ". Some have both, and count on both sides"
    elif any(all(run.part_frames for run in side) for side in runs):
        effect = "so the function's samples may count on both sides. Its own side has only those"
    return warning(
        "overlapping-parts",
        f"The parts overlap for {duration(shared_ns).text}, {effect}",
        "choose parts that follow each other",
    )


def _joined_marks_warning(name: str, part: str) -> Diagnostic:
    return warning(
        "joined-marks",
        f"On the {name} side, '{part}' counts regions, and marks that lie close share one",
        "give a shorter --bucket to part them",
        f"start at that very mark with '{part}..END'",
        subject=name,
    )


def _calls_the_other(before: Run, after: Run) -> bool:
    scope = Scope(before.profile, before.samples)
    wanted = {after.profile.stacks.frames[frame] for frame in after.part_frames}
    frames = compress(count(), map(wanted.__contains__, before.profile.stacks.frames))
    own, other = scope.tree.holding(before.part_frames), scope.tree.holding(frames)
    return any(own[stack] and other[stack] for stack in scope.whole.weight)


def _own_rows(run: Run) -> Iterator[int]:
    return matching_rows(Scope(run.profile, run.samples), run.part_frames)


def _own_samples(run: Run) -> Run:
    return _with_rows(run, _own_rows(run))


def _own_threads(run: Run) -> Run:
    assert run.samples is not None
    column = run.samples.thread
    threads = set(map(column.__getitem__, _own_rows(run)))
    return _with_rows(run, compress(count(), map(threads.__contains__, column)))


def _with_rows(run: Run, rows: Iterable[int]) -> Run:
    assert run.samples is not None
    return dataclasses.replace(run, samples=take(run.samples, list(rows)))


def _check_other_work(
    name: str, part: str, whole: list[Run], kept: list[Run]
) -> Iterator[Diagnostic]:
    everything, on_threads, own = map(_mean_work, (whole, kept, list(map(_own_samples, kept))))
    unit = Scope(kept[0].profile, kept[0].samples).unit
    if everything - on_threads > _NOTABLE_SHARE * on_threads:
        yield warning(
            "other-threads",
            f"The {name} side has only the threads that ran '{part}'. Others did "
            f"{weight(everything - on_threads, unit).text} of work meanwhile, which is left out",
            "give a time range or X..Y as the part to count every thread",
            subject=name,
        )
    if on_threads - own > _NOTABLE_SHARE * on_threads:
        yield warning(
            "work-between-calls",
            f"Only {weight(own, unit).text} of the {name} side's {weight(on_threads, unit).text} "
            f"is in '{part}' and its callees. The rest ran between its calls",
            Action("count only the calls", "--bucket 1us"),
            subject=name,
        )


def _mean_work(runs: list[Run]) -> float:
    return sum(Scope(run.profile, run.samples).active.total for run in runs) / len(runs)
