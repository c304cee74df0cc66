"""Profiles for the page, with known content at known times."""

import io
import json
import re
from dataclasses import replace

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.report.html import write_html
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.load import load
from perfboard_converters.model import Frame, Mark, RunInfo, Samples, Span, SwitchKind
from perfboard_core.manifest import Manifest, Pass, Trigger
from tests.compare.made_up import MS, with_counter


def frame_loop():
    """One second, of ten frames in 100 ms slots. Each draws for 20 ms and then sleeps.

    The one at 500 ms first waits 60 ms for a lock, while the thread `loader` runs `reload`.
    """
    profile = ProfileBuilder("perf.data", end_ns=1000 * MS)
    render, loader = profile.add_thread(7, 7), profile.add_thread(7, 8)
    profile.threads[render].name, profile.threads[loader].name = "render", "loader"
    clock = profile.samples["cpu-clock"] = Samples("cpu-clock", "ns", period_ns=MS)
    leaving = profile.samples["context-switches"] = Samples("context-switches", "count")

    def stack(path):
        return profile.stacks.add_path(Frame(name, "/bin/app") for name in path.split(";"))

    def run(thread, path, start_ms, end_ms):
        for time_ms in range(start_ms, end_ms):
            clock.append(time_ms * MS, thread, stack(path), MS, 0)

    def wait(path, start_ms, end_ms):
        leaving.append(start_ms * MS, render, stack(path), 1, 0)
        for time_ms, kind in ((start_ms, SwitchKind.BLOCKED), (end_ms, SwitchKind.IN)):
            switch(profile, time_ms * MS, render, kind)

    for start_ms in range(0, 1000, 100):
        end_ms = start_ms + (80 if start_ms == 500 else 20)
        if start_ms == 500:
            run(render, "main;frame;draw", 500, 510)
            wait("main;frame;lock_scene", 510, 570)
            run(loader, "loader_main;reload", 510, 570)
            run(render, "main;frame;draw", 570, 580)
        else:
            run(render, "main;frame;draw", start_ms, end_ms)
        wait("main;nap", end_ms, start_ms + 100)
        profile.spans.append(Span("frame", start_ms * MS, (end_ms - start_ms) * MS, render, render))
    profile.wakeups.time_ns.append(570 * MS)
    profile.wakeups.waker.append(loader)
    profile.wakeups.waker_stack.append(stack("loader_main;unlock"))
    profile.wakeups.woken_tid.append(7)
    profile.marks = [Mark("ready", 200 * MS, render), Mark("trigger: span:frame>40ms", 580 * MS)]
    trigger = {"rule": "span:frame>40ms", "detail": "frame took 80 ms", "time_ns": 580 * MS}
    snapshot = RunInfo(Manifest(passes=[], trigger=Trigger(**trigger)), Pass("snapshot", ""))
    return with_counter(
        replace(profile.build(), run=snapshot), "CPU", "CPU0", "%", [20] * 6 + [80] + [20] * 3
    )


def sleeper(count):
    """One thread that sleeps so many times for 5 ms, and runs too briefly to be sampled."""
    profile = ProfileBuilder("perf.data", end_ns=count * 5 * MS)
    thread = profile.add_thread(7, 7)
    stack = profile.stacks.add_path(Frame(name, "/bin/app") for name in ("main", "nap"))
    leaving = profile.samples["context-switches"] = Samples("context-switches", "count")
    profile.samples["cpu-clock"] = Samples("cpu-clock", "ns", period_ns=MS)
    profile.samples["cpu-clock"].append(0, thread, stack, MS, 0)
    for start_ns in range(0, profile.end_ns, 5 * MS):
        leaving.append(start_ns + 1, thread, stack, 1, 0)
        switch(profile, start_ns + 1, thread, SwitchKind.BLOCKED)
        switch(profile, start_ns + 5 * MS - 10_000, thread, SwitchKind.IN)
    return profile.build()


def busy_board():
    """One second, sampled. Eleven daemons work in turn on CPU 0, each for 80 ms or more.

    The process `backup` has two threads, which together work on CPU 1 from 600 ms to 640 ms.
    """
    profile = ProfileBuilder("perf.data", end_ns=1000 * MS)
    clock = profile.samples["cpu-clock"] = Samples("cpu-clock", "ns", period_ns=MS)

    def add(time_ms, cpu, pid, tid, name, function):
        thread = profile.add_thread(pid, tid)
        profile.threads[thread].name = name
        profile.threads[thread].process_name = name.partition("-")[0]
        stack = profile.stacks.add_path(Frame(each, "/bin/app") for each in ("main", function))
        clock.append(time_ms * MS, thread, stack, MS, cpu)

    for time_ms in range(1000):
        number = time_ms % 11
        add(time_ms, 0, 100 + number, 100 + number, f"daemon{number}", "serve")
        if 600 <= time_ms < 630:
            add(time_ms, 1, 50, 50, "backup", "compress")
        elif 630 <= time_ms < 640:
            add(time_ms, 1, 50, 51, "backup-io", "flush")
    return profile.build()


def switch(profile, time_ns, thread, kind, cpu=0):
    profile.switches.time_ns.append(time_ns)
    profile.switches.thread.append(thread)
    profile.switches.kind.append(kind)
    profile.switches.cpu.append(cpu)


def trace_of(folder, *slices):
    """Each slice is a name, a start and a length in µs, and perhaps `args`."""
    keys = ("name", "ts", "dur", "args")
    events = [{"ph": "X", "pid": 1, "tid": 1, **dict(zip(keys, s, strict=False))} for s in slices]
    (folder / "trace.json").write_text(json.dumps(events))
    return load(folder / "trace.json")


def page_of(profile, **options):
    stream = io.BytesIO()
    write_html(analyze(profile, AnalysisOptions(**options)), stream)
    return stream.getvalue().decode()


def data_of(page):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])
