"""Restoring the event, frames, threads and weights of samples that we wrote in V8's form."""

import dataclasses
from array import array

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import (
    COUNT_UNIT,
    IDLE_FRAME,
    NO_STACK,
    PROGRAM_FRAME,
    Frame,
    Samples,
    Slices,
    StackTable,
    Thread,
)
from perfboard_converters.provenance import Provenance
from perfboard_converters.tables import rows_by_thread, take

_FILLER_FRAMES = (IDLE_FRAME, PROGRAM_FRAME)


def restore_v8_samples(builder: ProfileBuilder, provenance: Provenance) -> None:
    builder.slices = Slices()  # one for each thread, which only DevTools needs
    samples = next(iter(builder.samples.values()), None)
    if samples is None or not provenance.sample_count:
        builder.samples = {}
        return
    nodes = {entry.node for entry in provenance.threads if entry.node}
    builder.stacks, new_stacks = _restored_stacks(builder.stacks, provenance, nodes)
    if provenance.form == "cpuprofile" and provenance.threads:
        threads = [Thread(e.pid, e.tid, e.name, e.process_name) for e in provenance.threads]
        builder.replace_threads(threads)
        samples.thread = _thread_column(provenance, len(samples))
    samples = dataclasses.replace(
        provenance.empty_samples(),
        event=provenance.event or samples.event,
        time_ns=samples.time_ns,
        thread=samples.thread,
        stack=array("i", map(new_stacks.__getitem__, samples.stack)),
        weight=samples.weight,
    )
    builder.samples = {samples.event: _weighed(builder, samples, provenance)}


def _thread_column(provenance: Provenance, length: int) -> "array[int]":
    """The threads lie end to end, in the order of the notes."""
    column = array("i")
    for index, entry in enumerate(provenance.threads):
        column += array("i", [index]) * min(entry.sample_count or 0, length - len(column))
    return column + array("i", [len(provenance.threads) - 1]) * (length - len(column))


def _restored_stacks(
    old: StackTable, provenance: Provenance, nodes: set[str]
) -> tuple[StackTable, list[int]]:
    """The table without threads' nodes, and each old stack's new index."""
    known = {_as_read(entry.frame()): entry.frame() for entry in reversed(provenance.frames)}
    table = StackTable()
    new_stacks: list[int] = []
    inner = set(old.parent)
    for stack, parent in enumerate(old.parent):
        frame = old.leaf(stack)
        if parent == NO_STACK and frame.name in nodes and stack in inner:
            new_stacks.append(NO_STACK)
            continue
        new_parent = NO_STACK if parent == NO_STACK else new_stacks[parent]
        new_stacks.append(table.add_path([known.get(frame[:5], frame)], new_parent))
    # Only an edited file has a sample on a thread's own node, but it still needs a frame.
    if NO_STACK in new_stacks:
        spare = table.add_path([PROGRAM_FRAME])
        new_stacks = [spare if stack == NO_STACK else stack for stack in new_stacks]
    return table, new_stacks


def _as_read(frame: Frame) -> tuple[object, ...]:
    column = frame.column or min(frame.line, 1)
    return frame.name, "", frame.file or frame.library, frame.line, column


def _weighed(builder: ProfileBuilder, samples: Samples, provenance: Provenance) -> Samples:
    """Lengths are whole microseconds, so take the weights from the notes where they have them."""
    listed = {(e.pid, e.tid): e.weights for e in provenance.threads if e.weights is not None}
    if provenance.form == "cpuprofile" and samples.unit == COUNT_UNIT:
        samples.weight = array("q", (weight // 1000 for weight in samples.weight))
    elif provenance.sample_weight is not None:
        stacks, each = builder.stacks, provenance.sample_weight
        has_filler = provenance.form == "samples" or provenance.wall_clock
        fillers = {
            stack
            for stack, parent in enumerate(stacks.parent)
            if has_filler and parent == NO_STACK and stacks.leaf(stack) in _FILLER_FRAMES
        }
        pairs = zip(samples.stack, samples.weight, strict=True)
        samples.weight = array("q", (weight if s in fillers else each for s, weight in pairs))
    if not listed:
        return samples
    samples.weight = array("q", samples.weight)
    dropped = set()
    for index, rows in rows_by_thread(samples.thread).items():
        thread = builder.threads[index]
        for row, weight in zip(rows, listed.get((thread.pid, thread.tid), ()), strict=False):
            samples.weight[row] = weight
            if not weight and builder.stacks.leaf(samples.stack[row]) in _FILLER_FRAMES:
                dropped.add(row)
    return take(samples, [row for row in range(len(samples)) if row not in dropped])
