"""Many spans are held compressed, and behave as the list that few would be."""

import io
import json
import pickle
import tracemalloc

import pytest

from perfboard_converters import export, packed_rows
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Span
from perfboard_converters.packed_rows import PackedRows
from perfboard_converters.readers.markers import read_markers
from perfboard_converters.select import keep_range, keep_threads
from perfboard_converters.writers.trace.lanes import MAX_NAMED_LANES


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few thousand rows are many."""
    monkeypatch.setattr(packed_rows, "_BLOCK_BYTES", 1500)
    monkeypatch.setattr(packed_rows, "_RUN_BLOCKS", 8)
    monkeypatch.setattr(packed_rows, "_FEW_BLOCKS", 4)


def markers(frames):
    def events(t):
        yield {"ph": "X", "name": f"step {t}", "ts": t + 1, "dur": 2, "args": {"n": 2**63 + t}}
        yield {"ph": "E", "name": "frame", "ts": t + 5}
        yield {"ph": "B", "name": "frame", "ts": t}
        yield {"ph": "b", "name": "job", "ts": t, "id": t}
        yield {"ph": "e", "name": "job", "ts": t + 25, "id": t}
        yield {"ph": "i", "name": "tick", "ts": t}

    lines = (json.dumps({**each, "pid": 7}) for n in range(frames) for each in events(10 * n))
    return io.BytesIO("\n".join(lines).encode())


def read(stream):
    builder = ProfileBuilder("perf.data")
    read_markers(stream, builder, 0, 10**12)
    return builder.build()


def trace_of(profile):
    export.write(profile, stream := io.BytesIO(), "trace")
    return stream.getvalue()


@pytest.mark.parametrize("count", [0, 1, 1000])
def test_packed_rows_are_a_list(small_blocks, seeded_random, count):
    random = seeded_random(1)
    rows = [Span("\udc80", random.randrange(50), n, 0, 0, args={"n": [n]}) for n in range(count)]
    packed = PackedRows(Span._make, rows)
    for each in (rows, packed):
        each.sort(key=lambda span: span.start_ns)
        each.append(Span("last", 0, 0, 0, 0))
        each[count // 2] = Span("middle", 0, 0, 0, 0)
    assert (list(packed), len(packed), list(reversed(packed))) == (rows, count + 1, rows[::-1])
    assert (packed[0], packed[-1], packed[3:900:7]) == (rows[0], rows[-1], rows[3:900:7])
    assert pickle.loads(pickle.dumps(packed)) == rows != PackedRows(Span._make, rows[1:])
    with pytest.raises(IndexError):
        packed[count + 1]


def test_many_spans_give_the_same_profile_and_trace_as_few(request):
    few = read(markers(300))
    request.getfixturevalue("small_blocks")
    many = read(markers(300))
    assert (type(few.spans), type(many.spans), len(many.spans)) == (list, PackedRows, 900)
    assert (many.spans, many.marks, many.warnings) == (few.spans, few.marks, [])
    assert trace_of(many) == trace_of(few)
    narrowed = [keep_threads(keep_range(each, 10**5, 2 * 10**6), {0}) for each in (few, many)]
    assert (type(narrowed[1].spans), narrowed[1].spans) == (PackedRows, narrowed[0].spans)


def test_reading_and_writing_spans_takes_less_memory_than_their_text(small_blocks):
    stream = markers(2000)
    tracemalloc.start()
    try:
        export.pass_files_bytes(read(stream))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < len(stream.getvalue())


def test_asynchronous_spans_of_very_many_names_share_lanes():
    builder = ProfileBuilder("perf.data")
    thread = builder.add_thread(7, 7)
    builder.spans += [Span(f"job {n}", n * 1000, 1500, thread, thread, True) for n in range(3000)]
    events = json.loads(trace_of(builder.build()))["traceEvents"]
    lanes = [event["tid"] for event in events if event["ph"] == "X"]
    assert (len(lanes), len(set(lanes))) == (3000, MAX_NAMED_LANES + 2)
