"""Where a trace's slices leave open whether a thread was at work."""

from bisect import bisect_right
from collections import defaultdict
from itertools import compress, count

from perfboard_analyzer.scope import TimeRange
from perfboard_converters.model import Profile

_TASK_NAMES = ("RunTask", "ProcessTaskFromWorkQueue")


def untraced_times(profile: Profile) -> list[TimeRange] | None:
    """For each slice with no end, until its thread's next task. None if that is all the time.

    Only where the message loop was traced is the time between slices known to be idle.
    """
    slices, is_engines = profile.slices, profile.trace.is_engines
    tasks = {
        index
        for index, label in enumerate(slices.labels)
        if (label.name.endswith(_TASK_NAMES) if is_engines else label.name in _TASK_NAMES)
        or "toplevel" in label.category.split(",")
    }
    if not tasks:
        return None
    starts_ns: dict[int, list[int]] = defaultdict(list)
    unended = [each for each in profile.trace.unended if not each.is_asynchronous]
    if threads := {each.thread for each in unended}:
        for row in compress(count(), map(threads.__contains__, slices.thread)):
            if slices.label[row] in tasks:
                starts_ns[slices.thread[row]].append(slices.start_ns[row])
    for times_ns in starts_ns.values():
        times_ns.sort()
    earliest: dict[tuple[int, int], TimeRange] = {}  # of the slices that were open together
    for each in unended:
        later = starts_ns[each.thread]
        at = bisect_right(later, each.time_ns)
        end_ns = later[at] if at < len(later) else profile.end_ns
        earliest.setdefault((each.thread, end_ns), TimeRange(each.time_ns, end_ns))
    return list(earliest.values())
