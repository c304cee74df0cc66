"""Profiles written by hand. Times are in milliseconds, and a stack is `main;work;leaf`."""

import io

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.report.text import write_text
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import (
    COUNT_UNIT,
    GC_FRAME,
    IDLE_FRAME,
    NO_STACK,
    OFF_CPU_FRAME,
    PROGRAM_FRAME,
    TIME_UNIT,
    UNKNOWN,
    Frame,
    FrameKind,
    Samples,
    Span,
    SwitchKind,
)
from tests.schemas import validated

MS = 1_000_000
LIBC = "/usr/lib/libc.so.6"
_SPECIAL = {frame.name: frame for frame in (IDLE_FRAME, PROGRAM_FRAME, GC_FRAME, OFF_CPU_FRAME)}


def frame(name):
    """`k:` marks the kernel's functions, and `c:` the C library's."""
    if name.startswith("k:"):
        return Frame(name[2:], "[kernel.kallsyms]", kind=FrameKind.KERNEL)
    if name.startswith("c:"):
        return Frame(name[2:], LIBC, resolved=not name.endswith("]"))
    return _SPECIAL.get(name) or Frame(name, "/opt/app")


def path(stack):
    return [frame(name) for name in stack.split(";") if name]


class Builder:
    """Each thread is its own process, and is known by its name."""

    def __init__(self, source_format="perf.data"):
        self.profile = ProfileBuilder(source_format)
        self._tids = {"swapper": 0}
        self._samples = {}
        self._switches = []
        self._wakeups = []

    def thread(self, name):
        tid = self._tids.setdefault(name, 99 + len(self._tids))
        index = self.profile.add_thread(tid, tid)
        self.profile.threads[index].name = self.profile.threads[index].process_name = name
        return index

    def _stack(self, stack):
        return self.profile.stacks.add_path(path(stack))

    def sample(self, at, stack, weight=MS, thread="app", event="cpu-clock"):
        row = (round(at * MS), self.thread(thread), self._stack(stack), weight)
        self._samples.setdefault(event, []).append(row)
        return self

    def run(self, start, end, stack, thread="app"):
        """A sample every millisecond."""
        for at in range(start, end):
            self.sample(at, stack, thread=thread)
        return self

    def span(self, name, start, end, thread="app", end_thread=None):
        threads = self.thread(thread), self.thread(end_thread or thread)
        self.profile.spans.append(
            Span(name, round(start * MS), round((end - start) * MS), *threads)
        )
        return self

    def switch(self, at, thread, kind, cpu=0):
        self._switches.append((round(at * MS), self.thread(thread), kind, cpu))
        return self

    def wait(self, start, end, stack="", thread="app", kind=SwitchKind.BLOCKED, cpu=0):
        if stack:
            self.sample(start, stack, 1, thread, "context-switches")
        return self.switch(start, thread, kind, cpu).switch(end, thread, SwitchKind.IN, cpu)

    def wake(self, at, waker, stack, thread="app"):
        self.thread(thread)
        waker = self.thread(waker) if waker else UNKNOWN
        stack = self._stack(stack) if stack else NO_STACK
        self._wakeups.append((round(at * MS), waker, stack, self._tids[thread]))
        return self

    def build(self, end=None):
        profile = self.profile
        for event, rows in self._samples.items():
            unit = TIME_UNIT if event == "cpu-clock" else COUNT_UNIT
            profile.samples[event] = samples = Samples(event, unit)
            samples.is_complete = event == "context-switches"
            for row in sorted(rows, key=lambda row: row[0]):
                samples.append(*row)
        for table, names, rows in (
            (profile.switches, ("time_ns", "thread", "kind", "cpu"), self._switches),
            (profile.wakeups, ("time_ns", "waker", "waker_stack", "woken_tid"), self._wakeups),
        ):
            for row in sorted(rows, key=lambda row: row[0]):
                for name, value in zip(names, row, strict=True):
                    getattr(table, name).append(value)
        ends = [samples.time_ns[-1] + MS for samples in profile.samples.values()]
        ends += [span.start_ns + span.duration_ns for span in profile.spans]
        profile.end_ns = max(ends, default=0) if end is None else end * MS
        return profile.build()


def answers(profile, **options):
    return validated("analyze", analyze(profile, AnalysisOptions(**options)).to_json())


def findings(profile, **options):
    return "\n".join(answers(profile, **options)["findings"])


def report(profile, rows=None, **options):
    """The terminal report, with its spacing squeezed out."""
    stream = io.StringIO()
    write_text(analyze(profile, AnalysisOptions(**options)).document(rows), stream, width=200)
    return " ".join(stream.getvalue().split())


def named(entries):
    return {entry["name"]: entry for entry in entries}
