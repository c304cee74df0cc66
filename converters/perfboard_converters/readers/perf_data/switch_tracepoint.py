"""Switches, with priorities, and migrations, from the scheduler's own tracepoints."""

from array import array
from itertools import compress, islice
from operator import eq

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import blocks, extend, pick
from perfboard_converters.model import Migrations, Samples, Switches, SwitchKind
from perfboard_converters.readers.perf_data.kernel_logs import complete_log
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_converters.tables import gather, rows_by_thread
from perfboard_core.events import BLOCKED_STATES, MIGRATIONS, SCHEDULER_SWITCHES

_FIELDS = ("prev_pid", "prev_prio", "prev_state", "next_pid", "next_prio")
_CHECKED_ROWS = 20_000
_CHAINED_SHARE = 0.5  # a recording of one process has hardly any, and one of all CPUs nearly all
_MAX_PRIORITY = 140


def read_switches(
    profile: ProfileBuilder, logs: dict[str, Samples], tasks: Tasks
) -> dict[int, int]:
    """Replace the profile's switches, if those of whole CPUs are in `sched_switch`.

    Returns the thread that each id in the scheduler's payloads stands for. In a PID namespace,
    those ids are not the samples'.
    """
    log = complete_log(logs, SCHEDULER_SWITCHES, *_FIELDS)
    if log is None or not _has_both_sides(log):
        return {}
    left, left_priority, state, came, came_priority = (log.payload[n].column for n in _FIELDS)
    threads = _threads_by_id(profile, log, tasks)
    kinds = {
        each: SwitchKind.BLOCKED if each & BLOCKED_STATES else SwitchKind.PREEMPTED
        for each in set(state)
    }
    priorities = {p: min(max(p, -1), _MAX_PRIORITY) for p in {*left_priority, *came_priority}}
    profile.switches = Switches(
        _alternate(log.time_ns, log.time_ns),
        _alternate(_translate(left, threads, "i"), _translate(came, threads, "i")),
        _alternate(_translate(state, kinds, "b"), array("b", [SwitchKind.IN]) * len(log)),
        _alternate(log.cpu, log.cpu),
        _alternate(*(_translate(each, priorities, "h") for each in (left_priority, came_priority))),
    )
    if moves := complete_log(logs, MIGRATIONS, "pid", "orig_cpu"):
        moved, origins = (moves.payload[name].column for name in ("pid", "orig_cpu"))
        rows = [row for row, tid in enumerate(moved) if tid in threads]
        profile.migrations = Migrations(
            gather(moves.time_ns, rows),
            _translate(gather(moved, rows), threads, "i"),
            gather(origins, rows),
        )
    return threads


def _has_both_sides(log: Samples) -> bool:
    """Whether the thread that leaves a CPU is mostly the one that was last seen to get it."""
    left, came = (log.payload[name].column for name in ("prev_pid", "next_pid"))
    chained = pairs = 0
    for rows in rows_by_thread(log.cpu[:_CHECKED_ROWS]).values():
        chained += sum(map(eq, pick(came, rows), islice(pick(left, rows), 1, None)))
        pairs += len(rows) - 1
    return chained > _CHAINED_SHARE * pairs and set(came) - set(left) != {0}


def _threads_by_id(profile: ProfileBuilder, log: Samples, tasks: Tasks) -> dict[int, int]:
    left, came = (log.payload[name].column for name in ("prev_pid", "next_pid"))
    # A thread that has ended, or is outside the namespace, has no id in its sample.
    has_id = [thread.tid > 0 for thread in profile.threads]
    threads = dict(
        compress(zip(left, log.thread, strict=True), map(has_id.__getitem__, log.thread))
    )
    for ids, field in ((left, "prev_comm"), (came, "next_comm")):
        names = log.payload.get(field)
        for tid, row in dict(zip(ids, range(len(ids)), strict=True)).items():
            if tid not in threads:
                threads[tid] = tasks.thread_of(tid)
            if names and isinstance(name := names[row], str):
                tasks.name_if_unnamed(profile.threads[threads[tid]].tid, name)
    return threads


def _translate(column: "array[int]", table: object, typecode: str) -> "array[int]":
    translated = array(typecode)
    for block in blocks(column):
        extend(translated, pick(table, block))
    return translated


def _alternate(first: "array[int]", second: "array[int]") -> "array[int]":
    both = array(first.typecode, [0]) * (2 * len(first))
    both[::2], both[1::2] = first, second
    return both
