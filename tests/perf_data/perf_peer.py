"""What perf itself makes of a recording, in a form that can be compared with ours."""

import re
import subprocess
from collections import Counter

from perfboard_converters.model import IDLE_FRAME, StackCut

_HEAD = re.compile(r" *(-?\d+)/(-?\d+) +(\d+)\.(\d{9}): +(\d+) +(\S+):(?: +[0-9a-f]+ (.*))?")
_FRAME = re.compile(r"(.*) \((.*)\)$")


def _run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def spelled(name):
    """Without what depends on the demangler, or on which symbol table was read."""
    return re.sub(r"@@?[A-Z][\w.]+| ", "", name)


def script_samples(perf, path):
    """Sorted (time, pid, tid, period, [(name, library) innermost first])."""
    fields = "pid,tid,time,period,event,ip,sym,dso"
    samples = []
    for line in _run(perf, "script", "--no-inline", "--ns", "-F", fields, "-i", path).splitlines():
        if line.startswith("\t"):
            samples[-1][4].append(_FRAME.match(line.split(None, 1)[1]).groups())
        elif head := _HEAD.match(line):
            leaf = [_FRAME.match(head[7]).groups()] if head[7] else []
            samples.append((int(head[3] + head[4]), int(head[1]), int(head[2]), int(head[5]), leaf))
    return sorted(samples, key=lambda sample: sample[:4])


def our_samples(profile):
    rows = []
    for samples in profile.samples.values():
        columns = (samples.time_ns, samples.thread, samples.weight, samples.stack)
        for time_ns, index, weight, stack in zip(*columns, strict=True):
            thread = profile.threads[index]
            rows.append((time_ns, thread.pid, thread.tid, weight, profile.stacks.path(stack)[::-1]))
    return sorted(rows, key=lambda sample: sample[:4])


def disagreements(profile, perf, path, only_pids=None):
    """Count each pair of frames that differ. Threads, times and weights must all be equal."""
    ours, theirs = our_samples(profile), script_samples(perf, path)
    assert [sample[:4] for sample in ours] == [sample[:4] for sample in theirs]
    differences = Counter()
    for (_, pid, *_, frames), (*_, printed) in zip(ours, theirs, strict=True):
        if frames == [IDLE_FRAME] or not printed or (only_pids and pid not in only_pids):
            continue
        if frames[-1] == StackCut.FRAME_LIMIT.frame and len(printed) == 127:  # perf has no mark
            frames = frames[:-1]
        if [name for name, _ in printed[-2:]] == ["_dl_sysdep_start", "_start"]:
            frames = [each for each in frames if each.name != "_dl_start"]  # perf may skip it
        if len(frames) != len(printed):
            differences[f"{len(frames)} frames in {frames[0].name}", len(printed)] += 1
        for frame, (name, library) in zip(frames, printed, strict=False):
            if not _is_same(frame, name, library):
                differences[frame.name, frame.library, name, library] += 1
    return differences


def _is_same(frame, name, library):
    if frame.name == "[unknown]":  # a stray frame pointer; with -d, perf knows the data it is in
        return name == "[unknown]"
    # perf misplaces PLT stubs, and lets the symbol before them run on over them.
    if frame.name.endswith("@plt") or name.endswith("@plt") or name == "_init":
        return library == frame.library
    # The loader's first call returns to this label, and we take an outermost address as it is.
    if (frame.name, name) == ("_dl_start_user", "_start"):
        return library == frame.library
    if name == "[unknown]" and library == "[vdso]":  # perf names it only from its own cache
        return frame.library == library
    if name == "[unknown]":
        return not frame.resolved and frame.library in (library, "[jit]", "[kernel.kallsyms]")
    return is_same_name(frame.name, name)


def is_same_name(ours, printed):
    """Some builds of perf add the return type and the parameters."""
    ours, printed = spelled(ours), spelled(printed)
    return ours == printed or bool(re.fullmatch(rf"(void|long)?{re.escape(ours)}\(.*", printed))


def report_counts(perf, path, library, our_names):
    """Samples in each of one binary's functions, as `perf report` counts them."""
    options = ["--stdio", "--no-children", "--no-inline", "-g", "none", "-t", "\t", "-q"]
    table = _run(perf, "report", *options, "-F", "sample,sym", "-d", library, "-i", path)
    counts = Counter()
    for count, name in re.findall(r"(?m)^ *(\d+) *\t\[.\] (.*?) *$", table):
        matching = [ours for ours in our_names if is_same_name(ours, name)]
        counts[max(matching, key=len, default=name)] += int(count)
    return counts
