"""Writing folded stacks, the input of flamegraph.pl and its kin."""

from collections import Counter
from typing import BinaryIO

from perfboard_converters.model import NO_STACK, Frame, StackTable
from perfboard_converters.thread_names import split_by_name
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.totals import totals
from perfboard_core.text import printable


def write_folded(job: Job, stream: BinaryIO) -> None:
    profile = job.profile
    # The format knows only names, so stacks that read the same must become one line.
    named = StackTable()
    frames = [named.add_frame(_named(frame.name)) for frame in profile.stacks.frames]
    weights: Counter[int] = Counter()
    threads, samples = split_by_name(profile.threads, job.samples)
    for total in totals(samples):
        path, stack = [], total.stack
        while stack != NO_STACK:
            path.append(frames[profile.stacks.frame[stack]])
            stack = profile.stacks.parent[stack]
        thread = threads[total.thread]
        stack = named.add_path([_named(thread.name or str(thread.tid))])
        for frame in reversed(path):
            stack = named.add_stack(stack, frame)
        weights[stack] += total.weight
    for stack, weight in weights.items():
        stream.write(f"{';'.join(frame.name for frame in named.path(stack))} {weight}\n".encode())


def _named(name: str) -> Frame:
    one_line = printable(name).replace("\u2028", " ").replace("\u2029", " ")
    return Frame(one_line.replace(";", ":"))
