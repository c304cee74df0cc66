"""Samples as `Profile` and `ProfileChunk` events."""

from collections.abc import Iterator

from perfboard_converters.model import NO_STACK, Thread
from perfboard_converters.provenance import Provenance, thread_entry
from perfboard_converters.timeline.series import sampling_period_ns, thread_series, waits_by_thread
from perfboard_converters.writers import v8
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.json_text import blocks, dumps

_CATEGORY = "disabled-by-default-v8.cpu_profiler"
_CHUNK_SAMPLES = 10_000
_CHUNK_NODES = 500


def profile_events(job: Job, provenance: Provenance) -> Iterator[bytes]:
    profile, samples = job.profile, job.samples
    call_frames, waits = v8.CallFrames(), waits_by_thread(profile)
    period_ns, done = sampling_period_ns(samples), 0
    for number, series in enumerate(thread_series(samples), 1):
        nominal_ns = None if v8.fits_wall_clock(samples, series) else period_ns
        # Filler closes the last sample, to which speedscope would otherwise give no time.
        end_ns = series.time_ns[-1] + 3 * (nominal_ns or series.weight[-1])
        own_waits = waits.get(series.thread, [])
        layout = v8.on_wall_clock(series, own_waits, (series.time_ns[0], end_ns), nominal_ns)
        entry = thread_entry(profile, series.thread)
        entry.weights = layout.weight
        provenance.threads.append(entry)
        tree = v8.NodeTree(profile.stacks, call_frames)
        thread = profile.threads[series.thread]
        yield from _thread_events(thread, number, layout, tree, provenance.origin_ns // 1000)
        done += len(series.time_ns)
        job.report(done, len(samples))
    provenance.frames = call_frames.entries()


def _thread_events(
    thread: Thread, number: int, layout: v8.Layout, tree: v8.NodeTree, origin_us: int
) -> Iterator[bytes]:
    start_us, end_us = layout.start_us - origin_us, layout.end_us - origin_us
    place = {"pid": thread.pid, "tid": thread.tid}

    def event(name: str, time_us: int, data: bytes) -> bytes:
        head = {"name": name, "cat": _CATEGORY, "ph": "P", "id": hex(number), **place}
        return b'%s,"ts":%d,"args":{"data":{%s}}}' % (dumps(head)[:-1], time_us, data)

    # DevTools shows samples only inside a slice, and can hang on a thread that has none.
    extent = {"ts": start_us - 1, "dur": end_us - start_us + 2}
    yield dumps({"name": thread.name or "thread", "cat": "thread", "ph": "X", **place, **extent})
    yield event("Profile", start_us, b'"startTime":%d' % start_us)
    node_ids = tree.add_samples(layout.stack, {NO_STACK: v8.ROOT_ID})
    for nodes in blocks(tree.with_parents(), _CHUNK_NODES):
        data = b'"cpuProfile":{"nodes":[%s],"samples":[]},"timeDeltas":[]' % b",".join(nodes)
        yield event("ProfileChunk", start_us, data)
    time_us = start_us
    for first in range(0, len(node_ids), _CHUNK_SAMPLES):
        rows = slice(first, first + _CHUNK_SAMPLES)
        ids, deltas_us = node_ids[rows].tolist(), layout.delta_us[rows].tolist()
        time_us += sum(deltas_us)
        data = b'"cpuProfile":{"samples":%s},"timeDeltas":%s' % (dumps(ids), dumps(deltas_us))
        end = b',"endTime":%d' % end_us if rows.stop >= len(node_ids) else b""
        yield event("ProfileChunk", time_us, data + end)
