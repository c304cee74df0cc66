"""A command's elapsed time and its short-lived processes, in sentences and tables."""

from collections.abc import Iterator

from perfboard_analyzer.names import thread_name
from perfboard_analyzer.report import links, waits
from perfboard_analyzer.report.cells import call_chain, top_table
from perfboard_analyzer.report.document import Cell, Link, Note, Section, finding, linked
from perfboard_analyzer.report.numbers import count, duration, plural, share
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.elapsed import Elapsed, PathPart, PathState, Program
from perfboard_analyzer.results.waits import Cause

STATE_NAMES = {
    PathState.RUNNING: "running",
    PathState.RUNNABLE: "waiting for a CPU",
    PathState.BLOCKED: "blocked",
    PathState.OFF: "blocked or preempted",
    PathState.BRIEF: "in waits too brief to follow",
}
PATH_TITLE = "Elapsed time, along the critical path"
_PROGRAMS = "Short-lived processes"
_NOTABLE_SHARE = 0.1
_MOST_NAMED = 3
_MANY_RUNS = 10
_LOST = "Some context switches were lost, so this may be wrong."


def leading_findings(result: AnalysisResult) -> Iterator[str]:
    """What matters more than where the CPU time went."""
    if result.elapsed and mostly_waits(result.elapsed):
        yield _describe_path(result.elapsed)
    # CPU time that is spread over many processes stands out nowhere else.
    threads = result.off_cpu.threads if result.off_cpu else []
    least_ns = _NOTABLE_SHARE * sum(each.running_ns for each in threads)
    repeated = [p for p in result.programs if p.count >= _MANY_RUNS and p.cpu_ns >= least_ns]
    if repeated:
        text = f"{_PROGRAMS}: {'; '.join(map(_describe_runs, repeated[:_MOST_NAMED]))}."
        yield finding(text, plural(repeated[0].count, "run"), Link(section=_PROGRAMS))


def later_findings(result: AnalysisResult) -> Iterator[str]:
    """A notable wait of a command that does not mostly wait, or that may wait for its own work."""
    elapsed = result.elapsed
    if not elapsed or mostly_waits(elapsed) or not _has_several_processes(elapsed):
        return
    if any(part.is_blocked for part in _notable(elapsed)):
        yield _describe_path(elapsed)


def tells_of_processes(result: AnalysisResult) -> bool:
    """Whether a finding follows the waits of a parent into its children."""
    elapsed = result.elapsed
    return bool(elapsed and mostly_waits(elapsed) and _has_several_processes(elapsed))


def mostly_waits(elapsed: Elapsed) -> bool:
    busy_ns = sum(part.others_busy_ns or 0 for part in elapsed.critical_path)
    return 2 * (elapsed.blocked_ns - busy_ns) > elapsed.total_ns


def _has_several_processes(elapsed: Elapsed) -> bool:
    parts = elapsed.critical_path
    names = {name for part in parts for name in (part.program, *part.may_wait_for)}
    return len(names) > 1 or any(part.processes > 1 for part in parts)


def _notable(elapsed: Elapsed) -> list[PathPart]:
    least_ns = _NOTABLE_SHARE * elapsed.total_ns
    return [part for part in elapsed.critical_path[:_MOST_NAMED] if part.total_ns >= least_ns]


def _describe_path(elapsed: Elapsed) -> str:
    total = duration(elapsed.total_ns).text
    text = (
        f"The command took {total}"
        if elapsed.ran_to_end
        else f"The command was recorded for {total}"
    )
    if mostly_waits(elapsed):
        text += ", and mostly waited"
    named = _notable(elapsed) or elapsed.critical_path[:_MOST_NAMED]
    text += f": {'; '.join(map(_describe_part, named))}."
    blocked = [part for part in named if part.is_blocked]
    if doubtful := next((part for part in blocked if part.may_wait_for), None):
        names = (
            f"another thread of {n}" if n == doubtful.program else n for n in doubtful.may_wait_for
        )
        text += (
            f" The recording cannot tell whether {doubtful.program} waited for "
            f"{' or '.join(names)}."
        )
    if any(part.wait is None for part in blocked):
        text += " Record with --off-cpu to see what each wait was for."
    link = (_to_part(named[0]) if named and named[0].wait else Link())._replace(section=PATH_TITLE)
    return finding(f"{text} {_LOST}" if elapsed.has_lost_switches else text, total, link)


def _to_part(part: PathPart) -> Link:
    if part.wait and part.wait.stack.frames:
        return links.to_wait(part.wait)
    return Link(program=part.program, is_off_cpu=part.state is not PathState.RUNNING)


def _describe_part(part: PathPart) -> str:
    """`3.00 s in sleep, blocked (2 processes)`."""
    state = STATE_NAMES[part.state]
    if part.wait:
        on = waits.describe_wait(part.wait)
        state = on.lstrip() if part.wait.cause in (Cause.SLEEP, Cause.LOCK) else state + on
    details = [plural(part.processes, "process", "processes")] if part.processes > 1 else []
    is_one_wait = (part.longest_ns or 0) >= (1 - _NOTABLE_SHARE) * part.total_ns
    if part.waits > part.processes and not is_one_wait:
        details.append(plural(part.waits, "wait"))
    if part.wait and part.wait.waker and part.wait.waker.thread:
        details.append(f"ended by {thread_name(part.wait.waker.thread)}")
    place = f"{'probably ' * _is_inferred(part)}in {part.program}"
    text = f"{duration(part.total_ns).text} {place}, {state}"
    return f"{text} ({', '.join(details)})" if details else text


def _is_inferred(part: PathPart) -> bool:
    return 2 * (part.inferred_ns or 0) > part.total_ns


def _describe_runs(program: Program) -> str:
    return (
        f"{program.name} ran {program.count:,} times, for {duration(program.cpu_ns).text} of CPU "
        f"time and {duration(program.elapsed_ns).text} elapsed in all"
    )


def sections(result: AnalysisResult, rows: int) -> Iterator[Section]:
    elapsed = result.elapsed
    if elapsed and (mostly_waits(elapsed) or _has_several_processes(elapsed)):
        yield _path_section(elapsed, rows)
    if result.programs:
        columns = ["Runs", "CPU time", "Elapsed", "Longest", "Program"]
        yield Section(_PROGRAMS, [top_table(columns, result.programs, rows, _cells)])


def _cells(program: Program) -> list[Cell]:
    name = linked(program.name, Link(program=program.name))
    times_ns = program.cpu_ns, program.elapsed_ns, program.longest_ns
    return [count(program.count), *map(duration, times_ns), name]


def _path_section(elapsed: Elapsed, rows: int) -> Section:
    def cells(part: PathPart) -> list[Cell]:
        wait = part.wait
        cause = wait.cause if wait else Cause.UNKNOWN
        return [
            duration(part.total_ns),
            share(part.total_ns, elapsed.total_ns),
            count(part.processes),
            linked(part.program + " (probably)" * _is_inferred(part), _to_part(part)),
            STATE_NAMES[part.state],
            "" if cause is Cause.UNKNOWN else cause.value.replace("_", " "),
            ", ".join(part.may_wait_for),
            call_chain(wait.stack.frames) if wait else "",
        ]

    columns = ["Time", "%", "Processes", "Program", "State", "On", "Perhaps for", "Where"]
    parts = elapsed.critical_path
    section = Section(PATH_TITLE, [top_table(columns, parts, rows, cells)])
    section.blocks += waits.skipped_caller_note(part.wait for part in parts[:rows] if part.wait)
    if elapsed.has_lost_switches:
        section.blocks.append(Note(_LOST))
    return section
