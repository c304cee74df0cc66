"""Processes that began and ended in the recording, summed by program."""

from collections import defaultdict

from perfboard_analyzer.elapsed.lives import Lives
from perfboard_analyzer.off_cpu.schedule import Schedule
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.elapsed import Program
from perfboard_converters.model import Profile


def sum_programs(selected: Profile, schedule: Schedule) -> list[Program]:
    """The most CPU time first. Only switches show every process: samples miss the briefest."""
    threads = schedule.profile.threads
    short_lived = {
        thread.pid: index
        for index in schedule.threads_of(selected)
        if (thread := threads[index]).tid == thread.pid
        and thread.start_ns
        and thread.end_ns
        and selected.start_ns <= thread.start_ns <= thread.end_ns <= selected.end_ns
    }
    if not short_lived:
        return []
    recorded = schedule.threads_of(schedule.profile)
    lives = Lives(schedule, (index for index in recorded if threads[index].pid in short_lived))
    by_name = defaultdict(list)
    for pid, index in short_lived.items():
        by_name[lives.program(index)].append(pid)
    programs = []
    for name, pids in by_name.items():
        lengths_ns = [lives.of_process(pid).duration_ns for pid in pids]
        times_ns = sum(map(lives.cpu_ns, pids)), sum(lengths_ns), max(lengths_ns)
        programs.append(Program(name, len(pids), *map(Time, times_ns)))
    return sorted(programs, key=lambda program: (-program.cpu_ns, program.name))
