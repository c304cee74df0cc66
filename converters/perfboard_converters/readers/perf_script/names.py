"""The names of processes, of which the text shows only those of their threads."""

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.thread_names import Renaming, last_earlier_samples, set_earlier_names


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
    threads = builder.threads
    pids = {t.pid for t in threads if t.tid != t.pid} & of_tid.keys()
    shown = {pid: sorted(of_tid[pid], key=lambda renaming: renaming[0]) for pid in pids}
    ends = {pid: [time_ns for time_ns, _ in each] for pid, each in shown.items()}
    by_thread = [ends.get(thread.pid, ()) for thread in threads]
    last_ns: dict[tuple[int, int], int] = {}  # by pid and the number of its name
    for samples in builder.samples.values():
        for (index, number), time_ns in last_earlier_samples(by_thread, samples).items():
            thread = threads[index]
            if thread.tid == thread.pid or thread.name == shown[thread.pid][number][1]:
                key = (thread.pid, number)
                last_ns[key] = max(last_ns.get(key, time_ns), time_ns)
    return {
        pid: [
            (last_ns[pid, n] + 1, name) for n, (_, name) in enumerate(each) if (pid, n) in last_ns
        ]
        for pid, each in shown.items()
    }
