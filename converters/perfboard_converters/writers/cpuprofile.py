"""Writing a .cpuprofile."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import BinaryIO

from perfboard_converters.model import NO_STACK, TIME_UNIT, UNKNOWN, Frame, Profile, Samples, Thread
from perfboard_converters.provenance import Provenance, describe, thread_entry
from perfboard_converters.timeline.series import Series, thread_series
from perfboard_converters.timeline.waiting import waits
from perfboard_converters.writers import v8
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.json_text import number_parts, write_list

MAX_OWN_NODES = 64  # with more threads, as in a build, those of one name share a node


def write_cpuprofile(job: Job, stream: BinaryIO) -> None:
    call_frames = v8.CallFrames()
    tree = v8.NodeTree(job.profile.stacks, call_frames)
    provenance = describe(job.profile, job.samples, "cpuprofile")
    layouts, node_ids, done = [], [], 0
    line_hits = _line_hits(job.profile, job.samples)
    for thread, layout, ids in _lay_out(job, tree, provenance):
        node_ids.append(tree.add_samples(layout.stack, ids))
        for stack, line, hit_count in line_hits.get(thread, ()):
            tree.add_line_hits(ids[stack], line, hit_count)
        layout.stack = ()
        layouts.append(layout)
        done += len(node_ids[-1])
        job.report(done, len(job.samples))

    # Some tools find these keys by scanning bytes, so their order is fixed and ours comes last.
    stream.write(b'{"nodes":')
    write_list(stream, tree.with_children())
    stream.write(b',"startTime":%d,"endTime":%d' % (layouts[0].start_us, layouts[-1].end_us))
    stream.write(b',"samples":')
    write_list(stream, number_parts(node_ids))
    stream.write(b',"timeDeltas":')
    write_list(stream, number_parts(layout.delta_us for layout in layouts))
    provenance.frames = call_frames.entries()
    stream.writelines([b',"$perfboard":', *job.encode(provenance), b"}"])


def _line_hits(profile: Profile, samples: Samples) -> dict[int, list[tuple[int, int, int]]]:
    """By thread: a stack, a line and its samples. A node can name only lines of its own file."""
    by_thread = defaultdict(list)
    if profile.locations.lines and samples.location:
        places = Counter(zip(samples.thread, samples.stack, samples.location, strict=True))
        for (thread, stack, row), hit_count in places.items():
            for file, line in profile.locations.lines[row][-1:]:
                if line and file == profile.stacks.leaf(stack).file:
                    by_thread[thread].append((stack, line, hit_count))
    return by_thread


def _lay_out(
    job: Job, tree: v8.NodeTree, provenance: Provenance
) -> Iterator[tuple[int, v8.Layout, dict[int, int]]]:
    """Each thread, its layout, and the nodes that its stacks have so far."""
    profile, samples = job.profile, job.samples
    bounds_ns = (min([profile.start_ns, *samples.time_ns[:1]]), profile.end_ns)
    if not samples:  # VS Code refuses a profile without samples, so it gets idle ones
        nothing = Series(0, array("q"), array("i"), array("q"))
        yield UNKNOWN, v8.on_wall_clock(nothing, [], bounds_ns), {NO_STACK: v8.ROOT_ID}
        return
    start_us, lead_us = bounds_ns[0] // 1000, 0
    names = _node_names(profile, samples)
    waiting = Counter(names.values())
    subtrees: dict[str, dict[int, int]] = {}
    for series in thread_series(samples, timed=False):
        provenance.threads.append(thread_entry(profile, series.thread))
        is_alone = len(series.stack) == len(samples)
        if is_alone and profile.has_wall_clock and v8.fits_wall_clock(samples, series):
            own_waits = [wait for wait in waits(profile) if wait.thread == series.thread]
            layout = v8.on_wall_clock(series, own_waits, bounds_ns)
            yield series.thread, layout, {NO_STACK: v8.ROOT_ID}
            return
        ids = {NO_STACK: v8.ROOT_ID}
        if not is_alone:
            name = provenance.threads[-1].node = names[series.thread]
            provenance.threads[-1].sample_count = len(series.stack)
            ids = subtrees.pop(name, {}) or {NO_STACK: tree.add_node(Frame(name))}
            waiting[name] -= 1
            if waiting[name]:
                subtrees[name] = ids
        layout = v8.end_to_end(series, samples, start_us, lead_us)
        last_us = start_us - lead_us + sum(layout.delta_us)
        start_us, lead_us = layout.end_us, layout.end_us - last_us
        thread = series.thread
        del series  # or it would still be held while the next thread's is copied out
        yield thread, layout, ids
    provenance.wall_clock = False
    provenance.note = "The time axis is not the wall clock: samples lie end to end, by thread."
    if samples.unit != TIME_UNIT:
        provenance.note += f" One microsecond stands for one of {samples.event}."


def _node_names(profile: Profile, samples: Samples) -> dict[int, str]:
    threads = {index: profile.threads[index] for index in set(samples.thread)}
    namesakes = Counter(thread.name for thread in threads.values())

    def name(thread: Thread) -> str:
        count = namesakes[thread.name] if len(threads) > MAX_OWN_NODES else 1
        which = f"{count} threads" if count > 1 else f"{thread.pid}/{thread.tid}"
        return f"{thread.name or 'thread'} ({which})"

    return {index: name(thread) for index, thread in threads.items()}
