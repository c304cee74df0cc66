"""Telling steady growth from a start-up, a sawtooth and noise.

What counts is the floor: at each moment, the least that is held from then on. Memory that is given
back never raises it, so noise and a sawtooth barely move it, and a leak beneath them still shows.
The floor is read at the edges of equal cells of time. Growth is steady over a stretch of cells if
each fifth of the stretch adds about as much as the others, which no single allocation does. The
longest such stretch is taken, less any jump or pause at its ends.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from operator import sub
from statistics import median
from typing import NamedTuple

from perfboard_analyzer.results.memory import GrowthEnd

MIN_GROWTH_BYTES = 1 << 20
MIN_GROWTH_NS = 1_500_000_000
_MOST_CELLS = 60
_PARTS = 5
_MOST_UNEVEN = 4  # the largest part's rise, in those of the smallest
_LEAST_STEPS = 4  # the whole rise, in typical changes from one reading to the next
_JUMP = 1.5  # a rise at an end, in the largest of those further in
_EXIT_SHARE = 0.15  # of the time, in which a program that ends may free its memory


class Rise(NamedTuple):
    start_ns: int
    end_ns: int
    from_bytes: int
    size_bytes: int
    end: GrowthEnd


def find_rise(times_ns: Sequence[int], sizes: Sequence[float], *, may_exit: bool) -> Rise | None:
    """The times are in order."""
    if len(sizes) <= 2 * _PARTS:
        return None
    count = _before_exit(times_ns, sizes) if may_exit else len(sizes)
    observed_ns = times_ns[count - 1] - times_ns[0]
    count = _before_last_tooth(sizes[:count])
    floor = list(accumulate(reversed(sizes[:count]), min))[::-1]
    cells = min(_MOST_CELLS, count - 1)
    if cells < 2 * _PARTS:
        return None
    length_ns = times_ns[count - 1] - times_ns[0]
    edges_ns = (times_ns[0] + length_ns * cell // cells for cell in range(cells + 1))
    rows = [bisect_right(times_ns, edge_ns, hi=count) - 1 for edge_ns in edges_ns]
    levels = [floor[row] for row in rows]
    for first, last in _stretches(cells):
        if not _is_steady(levels[first : last + 1]):
            continue
        start, end = _without_odd_ends(levels, first, last)
        kept = levels[start : end + 1]
        if not (_is_steady(kept) and _exceeds_noise(kept, sizes[rows[start] : rows[end] + 1])):
            continue
        start_ns, end_ns = times_ns[rows[start]], times_ns[rows[end]]
        ending = _ending(kept, levels[end:])
        # What has stopped, and was not most of the time, was a start-up or one piece of work.
        least_ns = max(MIN_GROWTH_NS, observed_ns // (2 if ending == "stopped" else 3))
        if end_ns - start_ns >= least_ns:
            return Rise(start_ns, end_ns, round(kept[0]), round(kept[-1] - kept[0]), ending)
    return None


def _before_exit(times_ns: Sequence[int], sizes: Sequence[float]) -> int:
    """How many readings there are up to the last one's final fall."""
    earliest_ns = times_ns[-1] - (times_ns[-1] - times_ns[0]) * _EXIT_SHARE
    peak = row = len(sizes) - 1
    while row and times_ns[row] >= earliest_ns and sizes[row - 1] >= sizes[row]:
        row -= 1
        peak = row if sizes[row] > sizes[peak] else peak
    return peak + 1


def _before_last_tooth(sizes: Sequence[float]) -> int:
    """Leaves out a last climb that is no higher than an earlier fall: it too may be given back."""
    falls = list(map(sub, accumulate(sizes, max), sizes))
    deepest = max(falls)
    if not deepest:
        return len(sizes)
    last_fall = max(row for row, fall in enumerate(falls) if 2 * fall >= deepest)
    while last_fall and sizes[last_fall - 1] <= sizes[last_fall]:
        last_fall -= 1
    is_tooth = sizes[-1] - sizes[last_fall] <= _JUMP * deepest
    return last_fall + 1 if is_tooth else len(sizes)


def _stretches(cells: int) -> Iterator[tuple[int, int]]:
    """The longest first, and of those the latest."""
    for length in range(cells, max(2 * _PARTS, cells // 3) - 1, -1):
        for first in range(cells - length, -1, -1):
            yield first, first + length


def _part_rises(levels: Sequence[float]) -> list[float]:
    """For each cell, since the parts may differ in length by one."""
    edges = (round((len(levels) - 1) * part / _PARTS) for part in range(_PARTS + 1))
    return [(levels[last] - levels[first]) / (last - first) for first, last in pairwise(edges)]


def _is_steady(levels: Sequence[float]) -> bool:
    if len(levels) <= _PARTS or levels[-1] - levels[0] < MIN_GROWTH_BYTES:
        return False
    rises = _part_rises(levels)
    return max(rises) <= _MOST_UNEVEN * min(rises)


def _exceeds_noise(levels: Sequence[float], sizes: Sequence[float]) -> bool:
    """The floor of noise may rise by chance, and that of a sawtooth as readings slip along it."""
    step = median(abs(after - before) for before, after in pairwise(sizes))
    return levels[-1] - levels[0] >= _LEAST_STEPS * step


def _longest_pause(levels: Sequence[float]) -> int:
    """In cells."""
    is_flat = (before == after for before, after in pairwise(levels))
    return max(accumulate(is_flat, lambda run, flat: run + 1 if flat else 0, initial=0))


def _without_odd_ends(levels: Sequence[float], first: int, last: int) -> tuple[int, int]:
    """Jumps and pauses unlike those in the middle would distort the size and the rate."""
    margin = (last - first) // _PARTS
    middle = levels[first + margin : last - margin + 1]
    most = _JUMP * max(after - before for before, after in pairwise(middle))
    pause = _longest_pause(middle)
    head, tail = range(first, first + margin), range(last - margin, last)
    first = max((c + 1 for c in head if levels[c + 1] - levels[c] > most), default=first)
    last = min((c for c in tail if levels[c + 1] - levels[c] > most), default=last)
    while levels[first + pause + 1] == levels[first]:
        first += 1
    while levels[last - pause - 1] == levels[last]:
        last -= 1
    return first, last


def _ending(during: Sequence[float], afterwards: Sequence[float]) -> GrowthEnd:
    per_cell = (during[-1] - during[0]) / (len(during) - 1)
    later_cells = len(afterwards) - 1
    if later_cells > 1 and _MOST_UNEVEN * (afterwards[-1] - during[-1]) < per_cell * later_cells:
        return "stopped"
    rises = _part_rises(during)
    is_slowing = 2 * rises[-1] < rises[0] and rises[-1] < rises[_PARTS // 2] < rises[0]
    return "slowing" if is_slowing else "continuing"
