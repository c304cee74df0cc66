"""Time off the CPU, in sentences and tables."""

from collections.abc import Iterator

from perfboard_analyzer.names import thread_name
from perfboard_analyzer.report import links, waits
from perfboard_analyzer.report.cells import call_chain, top_table
from perfboard_analyzer.report.document import Cell, Link, Section, Table, finding, linked
from perfboard_analyzer.report.numbers import count, duration, plural, share
from perfboard_analyzer.results.waits import LOCKS, Cause, OffCpu, ThreadStates, ThreadWait

_TITLE = "Off the CPU"
_NOTABLE_SHARE = 0.1  # of a thread's life
_NOTABLE_LOCK_SHARE = 0.01


def findings(off_cpu: OffCpu, is_path_told: bool) -> Iterator[str]:
    """A command's critical path says more than what its busiest thread waits for."""
    if not off_cpu.threads:
        return
    busiest, main_wait, summed = off_cpu.threads[0], None, _summed_waits(off_cpu)
    if sum(busiest.off_ns) > _NOTABLE_SHARE * busiest.total_ns and not is_path_told:
        main_wait = next((wait for wait in summed if wait.thread == busiest.thread), None)
        yield _describe_thread(off_cpu, busiest, main_wait)
    lock = next((wait for wait in summed if wait.cause in LOCKS), None)
    if lock and lock is not main_wait:
        alive_ns = sum(each.total_ns for each in off_cpu.threads if each.thread == lock.thread)
        if lock.total_ns > _NOTABLE_LOCK_SHARE * alive_ns:
            text = f"{thread_name(lock.thread)} is blocked for {_describe_wait(lock)}."
            yield finding(text, duration(lock.total_ns).text, links.to_wait(lock, lock.thread))


def _summed_waits(off_cpu: OffCpu) -> list[ThreadWait]:
    return [] if off_cpu.are_waits_sampled else off_cpu.waits


def _describe_thread(off_cpu: OffCpu, times: ThreadStates, main_wait: ThreadWait | None) -> str:
    name, alive_ns, off_ns = thread_name(times.thread), times.total_ns, sum(times.off_ns)
    parts = [
        f"{state} {share(time_ns, alive_ns).text}"
        for state, time_ns in zip(waits.STATE_NAMES, times.off_ns, strict=True)
        if time_ns * 100 >= alive_ns
    ]
    text = (
        f"{f'The busiest thread, {name},' if len(off_cpu.threads) > 1 else name} is off the CPU "
        f"{share(off_ns, alive_ns).text} of the time ({', '.join(parts)})."
    )
    if times.runnable_ns > _NOTABLE_SHARE * alive_ns:
        text += waits.instead_sentence(times.ran_instead or [], times.runnable_ns)
    if off_ns - times.runnable_ns > _NOTABLE_SHARE * alive_ns:
        if main_wait:
            text += f" Its main wait is {_describe_wait(main_wait)}."
        elif not _summed_waits(off_cpu) and not off_cpu.has_stacks:
            text += " Record with --off-cpu to see where it blocks."
    link = Link(thread=times.thread, is_off_cpu=True, section=_TITLE)
    return finding(text, share(off_ns, alive_ns).text, link)


def _describe_wait(wait: ThreadWait) -> str:
    details = plural(wait.count, "wait")
    if wait.waker and wait.waker.thread:
        details += f", ended by {thread_name(wait.waker.thread)}"
    return f"{duration(wait.total_ns).text}{waits.describe_wait(wait)} ({details})"


def sections(off_cpu: OffCpu, rows: int) -> Iterator[Section]:
    if not any(any(times.off_ns) for times in off_cpu.threads):
        return
    columns = ["Running", "Blocked", "Waiting for a CPU", "Off, cause unknown", "Thread"]
    threads = top_table([*columns, "In its place ran"], off_cpu.threads, rows, _thread_cells)
    section = Section(_TITLE, [threads])
    listed = _summed_waits(off_cpu)
    if off_cpu.is_system_wide and len(off_cpu.threads) > rows:
        # A board's many dormant threads would fill the table.
        shown = {times.thread for times in off_cpu.threads[:rows]}
        listed = [wait for wait in listed if wait.thread in shown or wait.cause in LOCKS]
    if listed:
        columns = ["Blocked", "Waits", "Longest", "Thread", "On", "Where"]
        section.blocks += [
            top_table(columns, listed, rows, _wait_cells, out_of=len(off_cpu.waits)),
            *_waker_table(listed, rows),
            *waits.skipped_caller_note(listed[:rows]),
        ]
    yield section


def _thread_cells(times: ThreadStates) -> list[Cell]:
    main, others = "", times.ran_instead or []
    if times.runnable_ns * 100 >= times.total_ns and waits.are_known(others, times.runnable_ns):
        named = [each for each in others if each.thread]
        named_ns = times.runnable_ns - waits.unrecorded_ns(others)
        main = waits.describe_replacements(named[:1], named_ns)
    off = (duration(time_ns) if time_ns else "" for time_ns in times.off_ns)
    return [
        duration(times.running_ns),
        *off,
        links.thread_cell(times.thread, is_off_cpu=True),
        main,
    ]


def _wait_cells(wait: ThreadWait) -> list[Cell]:
    figures = duration(wait.total_ns), count(wait.count), duration(wait.longest_ns)
    return [*figures, *_thread_and_cause(wait), call_chain(wait.stack.frames)]


def _thread_and_cause(wait: ThreadWait) -> list[Cell]:
    cause = "" if wait.cause is Cause.UNKNOWN else wait.cause.value.replace("_", " ")
    return [linked(thread_name(wait.thread), links.to_wait(wait, wait.thread)), cause]


def _waker_table(listed: list[ThreadWait], rows: int) -> Iterator[Table]:
    woken: list[list[Cell]] = [
        [
            duration(wait.total_ns),
            *_thread_and_cause(wait),
            links.thread_cell(wait.waker.thread),
            waits.waker_chain(wait.waker),
        ]
        for rank, wait in enumerate(listed)
        if (rank < rows or wait.cause in LOCKS) and wait.waker and wait.waker.thread
    ]
    if woken:
        yield top_table(["Blocked", "Thread", "On", "Woken mostly by", "From"], woken, rows, list)
