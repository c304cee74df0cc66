"""The names that threads had when they were sampled, before an exec or a prctl changed them.

A renamed thread stays one thread, with one timeline. What is shown or chosen by name is divided.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress, count, pairwise
from operator import itemgetter, lt

from perfboard_converters.model import EarlierName, Profile, Samples, Switches, Thread
from perfboard_converters.tables import take

Renaming = tuple[int, str]  # a time, and the name that ended then

_NEVER_NS, _FOREVER_NS = -(2**63), 2**63


def set_earlier_names(
    threads: Sequence[Thread],
    events: Collection[Samples],
    of_tid: Mapping[int, list[Renaming]],
    of_pid: Mapping[int, list[Renaming]],
) -> None:
    """For a reader, once its threads have their last names and its samples are in time order."""
    for thread in threads:
        own, process = sorted(of_tid.get(thread.tid, ())), sorted(of_pid.get(thread.pid, ()))
        if thread.tid == thread.pid:
            process = own
        thread.earlier_names = tuple(
            EarlierName(
                until_ns,
                _name_before(until_ns, own, thread.name),
                _name_before(until_ns, process, thread.process_name),
            )
            for until_ns in sorted({time_ns for time_ns, _ in own + process})
        )
    sampled = {found[1:] for samples in events for found in _earlier_samples(threads, samples)}
    for index, thread in enumerate(threads):
        kept = (each for n, each in enumerate(thread.earlier_names) if (index, n) in sampled)
        thread.earlier_names = tuple(kept)


def _name_before(time_ns: int, renamings: list[Renaming], last_name: str) -> str:
    index = bisect_left(renamings, time_ns, key=itemgetter(0))
    return renamings[index][1] if index < len(renamings) else last_name


def _earlier_samples(threads: Sequence[Thread], samples: Samples) -> Iterator[tuple[int, int, int]]:
    """The row, the thread and the number of its earlier name. Other samples cost no Python step."""
    last_ns = [t.earlier_names[-1].until_ns if t.earlier_names else _NEVER_NS for t in threads]
    rows = bisect_left(samples.time_ns, max(last_ns, default=_NEVER_NS))
    is_earlier = map(lt, samples.time_ns, map(last_ns.__getitem__, samples.thread))
    for row in compress(range(rows), is_earlier):
        thread = samples.thread[row]
        names = threads[thread].earlier_names
        yield row, thread, bisect_right(names, samples.time_ns[row], key=itemgetter(0))


def count_earlier_samples(
    threads: Sequence[Thread], samples: Samples
) -> Iterator[tuple[Thread, EarlierName, int]]:
    """Each earlier name that has some of these samples, and how many."""
    counts = Counter(found[1:] for found in _earlier_samples(threads, samples))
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
    named, column = list(threads), array("i", samples.thread)
    indexes: dict[tuple[int, str, str], int] = {}
    for row, index, number in _earlier_samples(threads, samples):
        thread = threads[index]
        _, name, process_name = thread.earlier_names[number]
        if (name, process_name) != (thread.name, thread.process_name):
            column[row] = indexes.setdefault((index, name, process_name), len(named))
            if column[row] == len(named):
                named.append(Thread(thread.pid, thread.tid, name, process_name))
    return named, replace(samples, thread=column)


def keep_names(profile: Profile, kept: Mapping[int, list[Thread]]) -> Profile:
    """Of each of these threads, only what it did in the given items of `under_each_name`."""
    threads, bounds_ns = list(profile.threads), {}
    for index, stretches in kept.items():
        whole = threads[index]
        edges_ns = [_NEVER_NS, *(each.until_ns for each in whole.earlier_names), _FOREVER_NS]
        pairs = zip(under_each_name(whole), pairwise(edges_ns), strict=True)
        bounds_ns[index] = [range(*edges) for each, edges in pairs if each in stretches]
        earlier = tuple(
            each for each in whole.earlier_names if each.until_ns < bounds_ns[index][-1].stop
        )
        threads[index] = replace(
            stretches[-1], start_ns=stretches[0].start_ns, earlier_names=earlier
        )

    def is_kept(thread: int, time_ns: int) -> bool:
        return thread not in bounds_ns or any(time_ns in each for each in bounds_ns[thread])

    def rows(table: Samples | Switches) -> "array[int]":
        return array("i", compress(count(), map(is_kept, table.thread, table.time_ns)))

    return replace(
        profile,
        threads=threads,
        samples={event: take(each, rows(each)) for event, each in profile.samples.items()},
        switches=take(profile.switches, rows(profile.switches)),
        spans=[span for span in profile.spans if is_kept(span.thread, span.start_ns)],
        marks=[mark for mark in profile.marks if is_kept(mark.thread, mark.time_ns)],
    )
