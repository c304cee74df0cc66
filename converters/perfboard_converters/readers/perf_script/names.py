"""The names of processes, of which the text shows only those of their threads."""

from bisect import bisect_left

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.thread_names import Renaming, set_earlier_names


def settle_names(builder: ProfileBuilder, of_tid: dict[int, list[Renaming]]) -> None:
    """Once the threads have their last names, and the samples are in time order."""
    _name_processes(builder)
    of_pid = _process_renamings(builder, of_tid)
    set_earlier_names(builder.threads, builder.samples.values(), of_tid, of_pid)


def _name_processes(builder: ProfileBuilder) -> None:
    names: dict[int, str] = {}
    for thread in builder.threads:
        if thread.name and (thread.tid == thread.pid or thread.pid not in names):
            names[thread.pid] = thread.name
    for thread in builder.threads:
        thread.process_name = names.get(thread.pid, "")


def _process_renamings(
    builder: ProfileBuilder, of_tid: dict[int, list[Renaming]]
) -> dict[int, list[Renaming]]:
    """A new name shows only at the main thread's next sample, which may come long after.

    So for its other threads, the old name ends when any of them last had it.
    """
    threads, renamings = builder.threads, {}
    for pid in {t.pid for t in threads if t.tid != t.pid} & of_tid.keys():
        renamings[pid] = [
            (_last_sample_ns(builder, pid, name, before_ns) + 1, name)
            for before_ns, name in of_tid[pid]
        ]
    return renamings


def _last_sample_ns(builder: ProfileBuilder, pid: int, name: str, before_ns: int) -> int:
    threads = enumerate(builder.threads)
    bearers = {i for i, t in threads if t.pid == pid and (t.tid == pid or t.name == name)}
    last_ns = -1
    for samples in builder.samples.values():
        rows = reversed(range(bisect_left(samples.time_ns, before_ns)))
        found = (samples.time_ns[row] for row in rows if samples.thread[row] in bearers)
        last_ns = max(last_ns, next(found, -1))
    return last_ns
