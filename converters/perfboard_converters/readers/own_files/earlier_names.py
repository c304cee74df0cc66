"""Restoring the names that threads had before they were renamed."""

from collections import defaultdict, deque

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import EarlierName, FrameKind
from perfboard_converters.provenance import EarlierNameEntry, Provenance

_FILLERS = (FrameKind.IDLE, FrameKind.PROGRAM)


def restore_earlier_names(builder: ProfileBuilder, provenance: Provenance) -> None:
    """By counting samples, since our files do not keep their exact times."""
    samples = builder.samples.get(provenance.event or "")
    if not (samples and provenance.earlier_names):
        return
    pending: dict[int, deque[EarlierNameEntry]] = defaultdict(deque)
    for entry in provenance.earlier_names:
        pending[builder.add_thread(entry.pid, entry.tid)].append(entry)
    counts = dict.fromkeys(pending, 0)
    restored = defaultdict(list)
    for time_ns, index, stack in zip(samples.time_ns, samples.thread, samples.stack, strict=True):
        if index not in pending or builder.stacks.leaf(stack).kind in _FILLERS:
            continue
        counts[index] += 1
        if counts[index] >= pending[index][0].sample_count:
            entry, counts[index] = pending[index].popleft(), 0
            restored[index].append(EarlierName(time_ns + 1, entry.name, entry.process_name))
            if not pending[index]:
                del pending[index]
            if not pending:
                break
    for index, names in restored.items():
        builder.threads[index].earlier_names = tuple(names)
