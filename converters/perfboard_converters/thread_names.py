"""The names that threads had when they were sampled, before an exec or a prctl changed them.

A renamed thread stays one thread, with one timeline. What is shown or chosen by name is divided.
Off-CPU totals have no time, and count under the last name, as in perf.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, count, repeat
from operator import getitem, lt

from perfboard_converters.model import EarlierName, Profile, Samples, Switches, Thread
from perfboard_converters.packed_rows import rows_where
from perfboard_converters.tables import take
from perfboard_core.events import OFF_CPU_TIME

Renaming = tuple[int, str]  # a time, and the name that ended then
# For each thread, the times at which its names ended. A *stretch* is numbered by how many of them
# have passed. A pool may rename a thread for every task, so rows are placed by bisection, in C.
_Ends = Sequence[Sequence[int]]

_NEVER_NS, _FOREVER_NS = -(2**63), 2**63


def set_earlier_names(
    threads: Sequence[Thread],
    events: Collection[Samples],
    of_tid: Mapping[int, list[Renaming]],
    of_pid: Mapping[int, list[Renaming]],
) -> None:
    """For a reader, once its threads have their last names and its samples are in time order."""
    by_tid, by_pid = ({key: _unzipped(each) for key, each in of.items()} for of in (of_tid, of_pid))
    own = [by_tid.get(t.tid, ((), ())) for t in threads]
    process = [(by_tid if t.tid == t.pid else by_pid).get(t.pid, ((), ())) for t in threads]
    own_ends, process_ends = ([ends for ends, _ in each] for each in (own, process))
    last_ends = [sorted((*a[-1:], *b[-1:])) for a, b in zip(own_ends, process_ends, strict=True)]
    sampled: set[tuple[int, int, int]] = set()
    for samples in (each for each in events if each.event != OFF_CPU_TIME):
        rows = _earlier_rows(last_ends, samples)
        stretches = (_stretches(ends, *rows) for ends in (own_ends, process_ends))
        sampled.update(zip(rows[0], *stretches, strict=True))
    found = defaultdict(list)
    for index, own_number, process_number in sorted(sampled):
        thread = threads[index]
        until_ns, name = _ending(own[index], own_number, thread.name)
        also_ns, process_name = _ending(process[index], process_number, thread.process_name)
        found[index].append(EarlierName(min(until_ns, also_ns), name, process_name))
    for index, names in found.items():
        threads[index].earlier_names = tuple(names)


def _unzipped(renamings: list[Renaming]) -> tuple[Sequence[int], Sequence[str]]:
    in_order = sorted(renamings, key=lambda renaming: renaming[0])
    return [time_ns for time_ns, _ in in_order], [name for _, name in in_order]


def _ending(renamings: tuple[Sequence[int], Sequence[str]], number: int, last: str) -> Renaming:
    ends, names = renamings
    return (ends[number], names[number]) if number < len(ends) else (_FOREVER_NS, last)


def _earlier_rows(ends: _Ends, samples: Samples) -> tuple["array[int]", "array[int]"]:
    """The threads and times of the samples that were taken before their thread's last end."""
    last_ns = [each[-1] if each else _NEVER_NS for each in ends]
    times_ns = samples.time_ns[: bisect_left(samples.time_ns, max(last_ns, default=_NEVER_NS))]
    is_earlier = bytes(map(lt, times_ns, map(last_ns.__getitem__, samples.thread)))
    threads = array("i", compress(samples.thread, is_earlier))
    return threads, array("q", compress(times_ns, is_earlier))


def _stretches(ends: _Ends, threads: Iterable[int], times_ns: Iterable[int]) -> Iterator[int]:
    return map(bisect_right, map(ends.__getitem__, threads), times_ns)


def _ends(threads: Sequence[Thread]) -> _Ends:
    return [[each.until_ns for each in thread.earlier_names] for thread in threads]


def last_earlier_samples(ends: _Ends, samples: Samples) -> dict[tuple[int, int], int]:
    """By thread and stretch, the time of the last sample in each stretch that ended."""
    threads, times_ns = _earlier_rows(ends, samples)
    keys = zip(threads, _stretches(ends, threads, times_ns), strict=True)
    return dict(zip(keys, times_ns, strict=True))


def count_earlier_samples(
    threads: Sequence[Thread], samples: Samples
) -> Iterator[tuple[Thread, EarlierName, int]]:
    """Each earlier name that has some of these samples, and how many."""
    ends = _ends(threads)
    rows = _earlier_rows(ends, samples)
    counts = Counter(zip(rows[0], _stretches(ends, *rows), strict=True))
    for (index, number), sample_count in counts.items():
        yield threads[index], threads[index].earlier_names[number], sample_count


def under_each_name(thread: Thread) -> Iterator[Thread]:
    """The thread once for each of its names in turn, living for as long as that lasted."""
    if not thread.earlier_names:
        yield thread
        return
    start_ns = thread.start_ns
    for end_ns, name, process_name in thread.earlier_names:
        yield Thread(
            thread.pid, thread.tid, name, process_name, start_ns, end_ns, thread.parent_pid
        )
        start_ns = end_ns
    yield replace(thread, start_ns=start_ns, earlier_names=())


def split_by_name(threads: list[Thread], samples: Samples) -> tuple[list[Thread], Samples]:
    """The threads and then one more for each earlier name, and samples that refer to those."""
    if not any(thread.earlier_names for thread in threads):
        return threads, samples
    named, by_stretch = list(threads), []
    for index, thread in enumerate(threads):
        last = (thread.name, thread.process_name)
        names = [(each.name, each.process_name) for each in thread.earlier_names]
        indexes = {last: index}
        for each in names:
            if indexes.setdefault(each, len(named)) == len(named):
                named.append(Thread(thread.pid, thread.tid, *each))
        by_stretch.append([indexes[each] for each in (*names, last)])
    ends, column = _ends(threads), array("i", samples.thread)
    # Most often the last renaming is an exec at the very start.
    early = column[: bisect_left(samples.time_ns, max(each[-1] for each in ends if each))]
    stretches = _stretches(ends, early, samples.time_ns)
    column[: len(early)] = array("i", map(getitem, map(by_stretch.__getitem__, early), stretches))
    return named, replace(samples, thread=column)


def keep_names(profile: Profile, kept: Mapping[int, Sequence[int]]) -> Profile:
    """Of each of these threads, only what it did in the items of `under_each_name` so numbered."""
    threads = list(profile.threads)
    # Kept time lies after an odd number of a thread's edges. The extra thread is UNKNOWN (-1).
    edges = [[_NEVER_NS]] * (len(threads) + 1)
    for index, numbers in kept.items():
        whole = threads[index]
        bounds_ns = [_NEVER_NS, *(each.until_ns for each in whole.earlier_names), _FOREVER_NS]
        edges[index] = [edge_ns for n in numbers for edge_ns in bounds_ns[n : n + 2]]
        stretches = list(under_each_name(whole))
        threads[index] = replace(
            stretches[numbers[-1]],
            start_ns=stretches[numbers[0]].start_ns,
            earlier_names=tuple(whole.earlier_names[number] for number in numbers[:-1]),
        )

    def is_kept(thread: int, time_ns: int) -> bool:
        return bisect_right(edges[thread], time_ns) % 2 == 1

    def rows(table: Samples | Switches) -> "array[int]":
        is_total = isinstance(table, Samples) and table.event == OFF_CPU_TIME
        times_ns = repeat(_FOREVER_NS - 1) if is_total else table.time_ns
        passed = _stretches(edges, table.thread, times_ns)
        return array("i", compress(count(), map((1).__and__, passed)))

    return replace(
        profile,
        threads=threads,
        samples={event: take(each, rows(each)) for event, each in profile.samples.items()},
        switches=take(profile.switches, rows(profile.switches)),
        spans=rows_where(profile.spans, lambda span: is_kept(span.thread, span.start_ns)),
        marks=rows_where(profile.marks, lambda mark: is_kept(mark.thread, mark.time_ns)),
    )


def kept_stretches(kept: Thread, whole: Thread) -> list[Thread]:
    """The items of `under_each_name(whole)` that `keep_names` left, or the thread if it has all."""
    if len(kept.earlier_names) == len(whole.earlier_names):
        return [whole]
    ends_ns = {kept.end_ns, *(each.until_ns for each in kept.earlier_names)}
    return [each for each in under_each_name(whole) if each.end_ns in ends_ns]
